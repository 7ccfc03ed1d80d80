"""What the passes shared with the CPU make of masks, transposed views and addresses, against the simulator."""

import numpy as np
import pytest
from support import fused_kernels
from support.aliasing_kernels import BYTES, views_of_one_buffer, with_its_buffer_exposed
from support.random_kernels import random_kernel

from ptokit.backends import cuda, sim

slow = pytest.mark.slow
RNG = np.random.default_rng(0)
SMALL, WIDE = RNG.integers(-9, 9, (3, 37), np.int8), RNG.standard_normal((3, 37))
CASES = {
    "sums_of_chosen": (np.zeros((3, 1)), SMALL, WIDE, 0),
    "stored_complement": (np.zeros((3, 5), np.uint8), SMALL),
    "carried_mask": (np.zeros((2, 3, 37), np.int8), np.stack([SMALL, SMALL[::-1]])),
    "through_transposed_views": (np.zeros((37, 3)), WIDE.T.copy()),
    "halves_swapped": (np.zeros((3, 40)), RNG.standard_normal((3, 40)), WIDE[:, :1].copy()),
}


def assert_matches_simulator(kernel, *arguments):
    results = []
    for options in ({"backend": "sim"}, {"backend": "cuda", "threads": 64}):
        copies = [value.copy() if isinstance(value, np.ndarray) else value for value in arguments]
        kernel.run(*copies, **options)
        results.append([value.tobytes() for value in copies if isinstance(value, np.ndarray)])
    assert results[0] == results[1]


@pytest.mark.sampled
@pytest.mark.parametrize("name", CASES)
def test_fused_kernels(gpu, name):
    assert_matches_simulator(getattr(fused_kernels, name), *CASES[name])


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in range(1, 12))])
def test_random_views_of_one_buffer(gpu, seed):
    x = np.random.default_rng(seed).integers(0, 256, BYTES, np.uint8)
    assert_matches_simulator(views_of_one_buffer(seed)[0], np.zeros(1, np.int64), x, 96)


@slow
@pytest.mark.parametrize("seed", range(3, 70, 8))
def test_random_kernels_whose_tiles_all_lie_at_their_addresses(gpu, seed):
    case = random_kernel(seed)
    program, size = with_its_buffer_exposed(case.kernel.bind(*case.arguments())[0])
    results = []
    for launch in (sim.load(program, checks=False), cuda.load(program, threads=32)):
        results.append(case.arguments())
        launch(1, *case.kernel.bind(*results[-1])[1], np.zeros(size, np.uint8))
    assert not case.differences(*results), case.source
