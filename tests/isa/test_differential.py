"""The simulator's references against the CPU's expansions, on random kernels."""

import numpy as np
import pytest
from support.kernel_recipes import recipe_for
from support.one_instruction import BACKENDS
from support.random_kernels import FORMS, FORMS_IN_TURN, random_kernel

import ptokit.lang as pto

# Enough seeds that every form has its turn.
SEEDS = range(-(-len(FORMS) // FORMS_IN_TURN))
CASES = [pytest.param(seed, None, marks=[pytest.mark.portable] * (seed % 5 == 0)) for seed in SEEDS]


@pytest.mark.sampled
@pytest.mark.parametrize(("seed", "target"), [*CASES, (1, "a5"), (2, "a2a3")])
def test_simulator_and_cpu_agree(seed, target):
    case = random_kernel(seed, target)
    assert not case.differences(case.run("sim"), case.run("cpu")), case.source


def test_the_quick_seeds_use_every_form():
    assert not [form for form in FORMS if recipe_for(form) is None], "add a recipe to support/kernel_recipes.py"
    assert set().union(*(random_kernel(seed).forms for seed in SEEDS)) == set(FORMS)


def test_one_changed_bit_is_a_difference():
    case = random_kernel(0)
    expected, actual = case.run("sim"), case.run("sim")
    assert not case.differences(expected, actual)
    changed = next(array for array in reversed(actual) if isinstance(array, np.ndarray) and array.size)
    changed.view(f"u{changed.itemsize}")[0, 0, 0] ^= 1
    assert len(case.differences(expected, actual)) == 1


@pto.kernel
def scatter_and_gather(scattered: pto.Tensor, gathered: pto.Tensor, values: pto.Tensor):
    x, moved, offsets = (pto.Tile(np.uint32, (1, 128)) for _ in range(3))
    pto.TLOAD(x, values)
    pto.TCI(offsets, 0)
    pto.TMULS(offsets, offsets, 7)
    pto.TREMS(offsets, offsets, 128)
    pto.TSCATTER(moved, x, offsets)
    pto.TSTORE(scattered, moved)
    pto.TGATHER(moved, moved, offsets)
    pto.TSTORE(gathered, moved)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_gather_undoes_a_scatter_by_the_same_offsets(backend):
    values = np.random.default_rng(0).integers(0, 2**32, 128, np.uint32)
    scattered, gathered = np.zeros_like(values), np.zeros_like(values)
    scatter_and_gather.run(scattered, gathered, values, backend=backend)
    assert (scattered[7 * np.arange(128) % 128] == values).all()
    assert (gathered == values).all()
