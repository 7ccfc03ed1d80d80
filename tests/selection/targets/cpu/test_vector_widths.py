"""Sorts, partitions and networks with the vectors of other processors, and their code for AVX-512."""

import numpy as np
import pytest
from support.machines import AVX512, VBMI2, runnable
from support.selection import PATTERNS, assert_same, bits, check_route, expected_best, make_rows, stable_order

from ptokit.backends import cpu
from ptokit.backends.device import Checked
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu.best import Threshold
from ptokit.selection.targets.cpu.many_ranks import SortThenPick
from ptokit.selection.targets.cpu.partitions import partition
from ptokit.selection.targets.cpu.short_rows import Network, Tournament
from ptokit.selection.targets.cpu.tile_sort import TileSort

pytestmark = pytest.mark.slow


def sort_values(device, x):
    goal, values = Best(x.shape[2], with_indices=False), np.zeros_like(x)
    TileSort.fit(Problem(goal, *x.shape, x.dtype, 1)).run(device, Job(goal, values, NO_INDICES, x, WHOLE_ROWS))
    np.testing.assert_array_equal(bits(values), bits(expected_best(x, goal)[0]))


def sort(device, x):
    assert check_route(TileSort, device, x, Best(x.shape[2], True))


def split(device, x):
    values, indices, rank = np.zeros_like(x), np.zeros(x.shape, np.int64), x.shape[2] // 3
    partition(device, values, indices, x, [rank], 1)
    wanted = stable_order(x)
    assert_same((values, indices), (np.take_along_axis(x, indices, 2), indices))
    for side in (slice(rank), slice(rank, rank + 1), slice(rank + 1, None)):
        np.testing.assert_array_equal(np.sort(indices[..., side]), np.sort(wanted[..., side]))


def many_ranks(device, x):
    ranks = np.arange(0, x.shape[2], 401)[None, None]
    assert check_route(SortThenPick, device, x, Ranks(ranks.size, with_indices=False), ranks)


def network(device, x):
    assert check_route(Network, device, x, Ranks(), np.array([[[x.shape[2] // 2]]]))


def top_5(device, x):
    assert check_route(Tournament, device, x, Best(5, True))


def top_1(device, x):
    assert check_route(Threshold, device, x, Best(1, True))


CASES = pytest.mark.parametrize(
    ("check", "dtype", "shape"),
    [
        (sort_values, "f2", (1, 1, 9001)),
        (sort, "f8", (1, 1, 9001)),
        (split, "u1", (1, 2, 9001)),
        (many_ranks, "f4", (1, 1, 9001)),
        (network, "i2", (1, 131, 37)),
        (top_5, "i8", (1, 131, 77)),
        (top_1, "f4", (1, 2, 9001)),
    ],
)


@CASES
@pytest.mark.parametrize("name", ["sse4", "512 bits"])
def test_against_a_stable_sort(name, check, dtype, shape):
    device, rng = Checked("cpu", isa=runnable(name)), np.random.default_rng(0)
    for pattern in PATTERNS:
        check(device, make_rows(rng, pattern, shape, dtype))


@CASES
def test_they_compile_for_avx512(check, dtype, shape):
    """LLVM aborts on what it cannot select. VBMI2 changes only how lanes of one or two bytes are packed."""
    x, recording = (
        make_rows(np.random.default_rng(0), "bits", shape, dtype),
        Checked("cpu", isa=runnable("512 bits")).record(),
    )
    check(recording, x)
    (launch,) = recording.launches
    program, _ = launch.kernel.bind(*launch.arguments, **launch.constants)
    for machine in (AVX512, VBMI2) if x.itemsize <= 2 else (AVX512,):
        assert "zmm" in cpu.assembly(program, machine)
