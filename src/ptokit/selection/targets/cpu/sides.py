"""Split rows at the value of a rank: an unsorted top-k that does not fit on chip.

One read counts each segment's elements on either side, which tells a second read where to write them.
"""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device, InputChanged
from ptokit.dtypes import I64, Array
from ptokit.selection import radix, threshold
from ptokit.selection.contract import Order, ceiling, keys_of, order_of, sieve
from ptokit.selection.plans import NO_INDICES, Best, Job, Problem, Ranks
from ptokit.selection.rows import Results, Row, my_segments
from ptokit.selection.targets.cpu.batches import each_prefix
from ptokit.selection.targets.cpu.best import Threshold
from ptokit.selection.targets.cpu.long_ranks import rank_plan
from ptokit.selection.targets.cpu.sizes import CHUNK, LONGEST_ROW, cores_for, segments_for

MOST_COLLECTED = 1 << 20
_BYTES_PER_RESULT = 80  # Of candidates and workspace, when they are collected in one read.


def _key_of(order: Order, pivot: pto.Tensor) -> int:
    return int(keys_of(order, pto.load(pivot, 1))[0, 0])


def sides_of(order: Order, row: Row, low: int, high: int) -> tuple[int, int, int]:
    """How many of a row's keys are below a range, in it and above it."""
    test, before, within = sieve(order, low, high), 0, 0
    for _, values in row.chunks(CHUNK):
        below, inside = (side.sum(axis=1) for side in test.sides(values))
        before, within = before + below[0, 0], within + inside[0, 0]
    return before, within, row.length - before - within


@pto.kernel
def count_sides(counts: pto.Tensor, x: pto.Tensor, pivots: pto.Tensor, descending: pto.Const[bool]) -> None:
    """counts[outer, inner, segment] = how many come before the row's pivot, tie with it, and come after."""
    order = order_of(x.dtype, descending)
    for at, number, segment in my_segments(x, counts.shape[2]):
        key = _key_of(order, pivots[at])
        for side, count in enumerate(sides_of(order, segment, key, key)):
            counts[at][number, side] = count


@pto.kernel
def extract_best(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    pivots: pto.Tensor,
    bounds: pto.Tensor,
    quotas: pto.Tensor,
    descending: pto.Const[bool],
) -> None:
    """Fill each segment's slots, between two `bounds`, with what beats the pivot and its quota of ties."""
    order = order_of(x.dtype, descending)
    for at, number, segment in my_segments(x, quotas.shape[2]):
        key, slot, quota = _key_of(order, pivots[at]), bounds[at][number], quotas[at][number]
        for part in segment.parts(CHUNK):
            if quota == 0 and key == order.first:
                break
            test, read = ceiling(order, key - (quota == 0)), part.values(CHUNK)
            found = pto.arange_like(read)[test.admits(read)]
            if quota:
                keys = keys_of(order, part.gather(found))
                ties = pto.arange_like(keys)[keys == key]
                if ties.valid_cols > quota:
                    found = found[radix.not_after(keys, key, ties[0, quota - 1])]
                quota -= min(quota, ties.valid_cols)
            Results(values[at], indices[at]).take(slot, part, found)
            slot += found.valid_cols
        assert slot == bounds[at][number + 1], "two counts of one segment differ"


def _sides(device: Device, x: Array, rank: int, descending: bool, cores: int) -> tuple[Array, Array]:
    """Each row's value at a rank, and for each of its segments how many come before it, tie, and come after."""
    outer, inner, n = x.shape
    goal, pivots = Ranks(with_indices=False), device.allocate((outer, inner, 1), x.dtype)
    ranks = np.array([[[n - 1 - rank if descending else rank]]], I64)
    rank_plan(Problem(goal, outer, inner, n, x.dtype, cores)).run(device, Job(goal, pivots, NO_INDICES, x, ranks))
    counts = device.allocate((outer, inner, segments_for(outer * inner, n, cores), 3), I64)
    device.launch(count_sides, cores_for(x.size, counts.size // 3, cores), counts, x, pivots, descending=descending)
    return pivots, counts


class Extract(NamedTuple):
    """Gather the best k in the row's order: against a sampled bound if they are few, or else against the k-th value."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Best) and not problem.goal.ordered else None

    def run(self, device: Device, job: Job) -> None:
        for part in each_prefix(job):
            k, n = part.goal.k, part.x.shape[2]
            few = k <= MOST_COLLECTED and _BYTES_PER_RESULT * k <= n * part.x.itemsize // 4
            (self._collect if few and n <= LONGEST_ROW else self._extract)(device, part)

    def _collect(self, device: Device, job: Job) -> None:
        outer, inner, n = job.x.shape
        cores = cores_for(job.x.size, outer * inner, self.cores)
        Threshold(cores, threshold.sample_for(n, job.goal.k)).run(device, job, MOST_COLLECTED)

    def _extract(self, device: Device, job: Job) -> None:
        """Three reads, but no memory for candidates."""
        goal, values, indices, x, _ = job
        pivots, counts = _sides(device, x, goal.k - 1, goal.descending, self.cores)
        better, ties = counts[..., 0], counts[..., 1]
        quotas = np.clip(goal.k - better.sum(2, keepdims=True) - (ties.cumsum(2) - ties), 0, ties)
        bounds = np.insert((better + quotas).cumsum(2), 0, 0, 2)
        if (bounds[..., -1] != goal.k).any():
            raise InputChanged
        cores = cores_for(2 * x.size, quotas.size, self.cores)
        device.launch(extract_best, cores, values, indices, x, pivots, bounds, quotas, descending=goal.descending)
