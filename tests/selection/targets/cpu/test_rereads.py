"""An input that is rewritten between a route's reads gives indices inside the row, or an error that says so."""

import contextlib

import numpy as np
import pytest
from support.selection import make_rows

from ptokit.backends.device import Cpu, InputChanged
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu import long_ranks, long_sort, partitions, sides, sliced_sort

N, UNWRITTEN = 70_000, -7


class Rewriting(Cpu):
    """Replaces the input just before one launch, as another thread might."""

    def __init__(self, x, replacement, launches_before):
        self.x, self.replacement, self.left = x, replacement, launches_before

    def launch(self, *arguments, **constants):
        if self.left == 0:
            self.x[...] = self.replacement
        self.left -= 1
        super().launch(*arguments, **constants)


def by_route(route, goal, given=WHOLE_ROWS):
    def call(device, x, values, indices):
        route.fit(Problem(goal, *x.shape, x.dtype, 3)).run(device, Job(goal, values, indices, x, given))

    return goal[0], call


CALLS = {
    "sort": by_route(long_sort.RadixSort, Best(N)),
    "slices": by_route(sliced_sort.SlicedSort, Best(N)),
    "large k": by_route(long_sort.RadixSort, Best(N // 3)),
    "unsorted": by_route(sides.Extract, Best(N // 3, ordered=False)),
    "median": by_route(long_ranks.SplitBand, Ranks(), np.array([[[N // 2]]])),
    "partition": (
        N,
        lambda device, x, values, indices: partitions._by_segments(device, values, indices, x[0, 0], [N // 2], 3),
    ),
}


@pytest.mark.sampled
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("pattern", ["normal", "constant", "special"])
def test_before_any_launch(name, pattern):
    (count, call), rng = CALLS[name], np.random.default_rng(0)
    for launches_before in range(100):
        x = make_rows(rng, "normal", (1, 1, N), np.float32)
        device = Rewriting(x, make_rows(rng, pattern, x.shape, x.dtype), launches_before)
        indices = np.full((1, 1, count), UNWRITTEN)
        with contextlib.suppress(InputChanged):
            call(device, x, np.empty(indices.shape, x.dtype), indices)
            assert indices.min() >= 0 and indices.max() < N
        if device.left >= 0:
            break
    assert 1 < launches_before < 99


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["normal", "ascending"])
def test_a_row_that_was_nearly_in_order(pattern):
    rng, (_, call) = np.random.default_rng(0), CALLS["sort"]
    for launches_before in range(7):
        x = make_rows(rng, "ascending", (1, 1, N), np.float32)
        x[..., ::150] = x[..., ::-150]
        device, indices = (
            Rewriting(x, make_rows(rng, pattern, x.shape, x.dtype), launches_before),
            np.full(x.shape, UNWRITTEN),
        )
        with contextlib.suppress(InputChanged):
            call(device, x, np.empty_like(x), indices)
            assert indices.min() >= 0 and indices.max() < N
