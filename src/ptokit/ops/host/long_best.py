"""The routes whose results do not fit on chip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ptokit.dtypes import Array
from ptokit.kernels import counting, long_sort, radix
from ptokit.kernels.band import Nans
from ptokit.kernels.keys import order_of
from ptokit.kernels.tile_sort import RECORD_BITS
from ptokit.ops.host.best import TILE, TileSort
from ptokit.ops.host.long_ranks import canonical, rank_plan
from ptokit.ops.host.sharing import cores_for, segments_for
from ptokit.ops.nans import count_nans
from ptokit.ops.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem, Ranks, Runner

BLOCK = 2048
CHUNK = 8192
_BATCH = 1 << 18  # Elements whose workspace stays in cache.


def _batches(job: Job, size: int) -> Iterator[tuple[int, slice]]:
    outer, inner, n = job.x.shape
    step = max(size // n, 1)
    return ((at, slice(start, start + step)) for at in range(outer) for start in range(0, inner, step))


def _each_prefix(job: Job) -> Iterator[Job]:
    """A job for each row's valid prefix, after padding the slots that it cannot fill."""
    order = order_of(job.x.dtype)
    if order.infinity:
        worst: float = -np.inf if job.goal.descending else np.nan
    else:
        offset = -order.sign if job.x.dtype.kind == "u" and job.x.itemsize > 1 else 0
        worst = (order.first if job.goal.descending else order.last) + offset
    for at in np.ndindex(job.given.shape):
        length = int(job.given[at])
        k = min(job.goal.k, length)
        values, indices, x = (array[at][None, None] for array in job[1:4])
        values[..., k:], indices[..., k:] = worst, -1
        if k:
            yield Job(job.goal._replace(k=k), values[..., :k], indices[..., :k], x[..., :length], WHOLE_ROWS)


class MergeSort(NamedTuple):
    """Sort blocks on chip, then merge them through memory, with all cores sharing each merge."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Best) and problem.goal.ordered else None

    def run(self, runner: Runner, job: Job) -> None:
        for part in _each_prefix(job) if job.given.size else (job,):
            for at in _batches(part, _BATCH * self.cores):
                self._sort(runner, part.values[at], part.indices[at], part.x[at], job.goal.descending)

    def _sort(self, runner: Runner, values: Array, indices: Array, x: Array, descending: bool) -> None:
        rows, n = x.shape
        cores = cores_for(8 * x.size, rows * -(-n // BLOCK), self.cores)
        order, column_bits = order_of(x.dtype, descending), (n - 1).bit_length()
        digit_bits, low, high = RECORD_BITS - column_bits, order.first, order.last
        if (high - low).bit_length() > digit_bits:
            extremes = np.empty((cores, 2), np.int64)
            runner(long_sort.key_range, cores, extremes, x, descending=descending, block=BLOCK)
            low, high = int(extremes[:, 0].min()), int(extremes[:, 1].max())
        shifts = range(0, max(radix.distance(low, high).bit_length(), 1), digit_bits)
        records, spare, origins = np.empty(x.shape, np.int64), np.empty(x.shape, np.int64), WHOLE_ROWS
        for shift in shifts:
            runner(
                long_sort.sort_blocks, cores, records, x, low, shift, column_bits, descending=descending, block=BLOCK
            )
            for level in range(((n - 1) // BLOCK).bit_length()):
                runner(long_sort.merge_runs, cores, spare, records, BLOCK << level, block=BLOCK)
                records, spare = spare, records
            results = (values, indices) if shift == shifts[-1] else (np.empty(x.shape, x.dtype), np.empty_like(records))
            runner(long_sort.permute, cores, *results, records, x, origins, column_bits, block=BLOCK)
            x, origins = results


def sort_plan(problem: Problem) -> TileSort | MergeSort:
    """The better of the two sorting routes."""
    whole_cores = problem.n <= TILE // 2 or problem.rows >= problem.cores
    return (TileSort.fit(problem) if whole_cores else None) or MergeSort(problem.cores)


def sides(runner: Runner, x: Array, rank: int, descending: bool, cores: int) -> tuple[Array, Array]:
    """Each row's value at a rank, and for each of its segments how many come before it, tie, and come after."""
    outer, inner, n = x.shape
    goal, thresholds = Ranks(with_indices=False), np.empty((outer, inner, 1), x.dtype)
    ranks = np.array([[[n - 1 - rank if descending else rank]]], np.int64)
    rank_plan(Problem(goal, outer, inner, n, x.dtype, cores)).run(runner, Job(goal, thresholds, NO_INDICES, x, ranks))
    counts = np.empty((outer, inner, segments_for(outer * inner, n, cores), 3), np.int64)
    launched = cores_for(x.size, counts.size // 3, cores)
    runner(counting.count_sides, launched, counts, x, thresholds[..., 0], descending=descending, chunk=CHUNK)
    return thresholds[..., 0], counts


class SelectThenSort(NamedTuple):
    """Find the k-th value, extract what beats it and its first ties, and sort only those."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Best) else None

    def run(self, runner: Runner, job: Job) -> None:
        for part in _each_prefix(job) if job.given.size else (job,):
            for outer, inner in _batches(part, 16 * _BATCH * self.cores):
                self._select(runner, Job(part.goal, *(array[outer, None, inner] for array in part[1:4]), WHOLE_ROWS))

    def _select(self, runner: Runner, job: Job) -> None:
        goal, x, shape = job.goal, job.x, job.values.shape
        thresholds, counts = sides(runner, x, goal.k - 1, goal.descending, self.cores)
        better, ties = counts[..., 0], counts[..., 1]
        quotas = np.clip(goal.k - better.sum(2, keepdims=True) - (ties.cumsum(2) - ties), 0, ties)
        starts = (better + quotas).cumsum(2) - (better + quotas)
        best, origins = (np.empty(shape, x.dtype), np.empty(shape, np.int64)) if goal.ordered else job[1:3]
        cores = cores_for(2 * x.size, starts.size, self.cores)
        arguments = (best, origins, x, thresholds, starts, quotas)
        runner(counting.extract_best, cores, *arguments, descending=goal.descending, chunk=CHUNK)
        if goal.ordered:
            sort_plan(Problem(goal, *shape, x.dtype, self.cores)).run(runner, job._replace(x=best))
            job.indices[...] = np.take_along_axis(origins, job.indices, 2)


class SortThenPick(NamedTuple):
    """Sort each row and read the ranks off it, which bounds the cost however many there are."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Ranks) else None

    def run(self, runner: Runner, job: Job) -> None:
        n, every_rank = job.x.shape[2], np.broadcast_to(job.given, job.values.shape)
        for outer, inner in _batches(job, _BATCH * self.cores):
            at = (slice(outer, outer + 1), inner)
            x, ranks = job.x[at], every_rank[at]
            values, indices = np.empty(x.shape, x.dtype), np.empty(x.shape, np.int64)
            plan = sort_plan(Problem(Best(n), *x.shape, x.dtype, self.cores))
            plan.run(runner, Job(Best(n), values, indices, x, WHOLE_ROWS))
            if job.goal.nans is not Nans.ORDERED:
                numbers = n - count_nans(runner, x, self.cores)[..., None]
                median = job.goal.nans is Nans.MEDIAN_OF_REST
                ranks = np.maximum(numbers - 1, 0) // 2 if median else np.where(numbers < n, numbers, ranks)
            picked = np.take_along_axis(values, ranks, 2)
            job.values[at] = picked if job.goal.with_indices else canonical(picked)
            if job.goal.with_indices:
                job.indices[at] = np.take_along_axis(indices, ranks, 2)
