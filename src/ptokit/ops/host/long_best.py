"""The routes whose results do not fit on chip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ptokit.dtypes import Array
from ptokit.kernels import counting, distribution, long_sort, radix
from ptokit.kernels.band import Nans
from ptokit.kernels.keys import order_of
from ptokit.ops.host.best import SORT_COST, TILE, TileSort
from ptokit.ops.host.long_ranks import canonical, rank_plan
from ptokit.ops.host.sharing import GRAIN, cores_for, segments_for
from ptokit.ops.nans import count_nans
from ptokit.ops.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem, Ranks, Runner

BLOCK = 4096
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


class RadixSort(NamedTuple):
    """Split each row by the leading digit of its keys until the parts fit on chip, and sort those there."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Best) and problem.goal.ordered else None

    def run(self, runner: Runner, job: Job) -> None:
        for part in _each_prefix(job) if job.given.size else (job,):
            for at in _batches(part, _BATCH * self.cores):
                x, values, indices = part.x[at], part.values[at], part.indices[at]
                if values.shape == x.shape:
                    self._sort(runner, values, indices, x, WHOLE_ROWS, job.goal.descending)
                else:
                    whole = np.empty(x.shape, x.dtype), np.empty(x.shape, np.int64)
                    self._sort(runner, *whole, x, WHOLE_ROWS, job.goal.descending)
                    values[...], indices[...] = (array[:, : part.goal.k] for array in whole)

    def _sort(self, runner: Runner, values: Array, indices: Array, x: Array, origins: Array, descending: bool) -> None:
        rows, n = x.shape
        segments = segments_for(rows, n, self.cores, GRAIN // 8)
        cores = cores_for(8 * x.size, rows * segments, self.cores)
        extremes = np.empty((cores, 2), np.int64)
        runner(long_sort.key_range, cores, extremes, x, descending=descending, block=BLOCK)
        low = int(extremes[:, 0].min())
        key_bits = radix.distance(low, int(extremes[:, 1].max())).bit_length()
        bits = (
            key_bits if key_bits <= distribution.MOST_BITS else min(max(n.bit_length() - 10, 8), distribution.MOST_BITS)
        )
        shift, counts = key_bits - bits, np.empty((rows, segments, 1 << bits), np.int64)
        runner(distribution.count_digits, cores, counts, x, low, shift, descending=descending, chunk=BLOCK)
        starts, sizes = places(counts), counts.sum(1)
        arguments = (values, indices, x, origins, starts, low, shift)
        runner(distribution.distribute, cores, *arguments, descending=descending, chunk=BLOCK)
        if shift:
            cores = cores_for(SORT_COST * x.size, sizes.size, self.cores)
            runner(
                distribution.sort_parts,
                cores,
                values,
                indices,
                starts[:, 0],
                sizes,
                descending=descending,
                capacity=TILE,
            )
            for row, digit in np.argwhere(sizes > TILE).tolist():
                start = starts[row, 0, digit]
                part = [array[row : row + 1, start : start + sizes[row, digit]] for array in (values, indices)]
                self._sort(runner, part[0], part[1], part[0].copy(), part[1].copy(), descending)


def places(counts: Array) -> Array:
    """Where each segment's share of each class starts, given counts whose last axes are (segment, class)."""
    by_class = counts.swapaxes(-1, -2)
    ends = by_class.reshape(*counts.shape[:-2], -1).cumsum(-1).reshape(by_class.shape)
    return (ends - by_class).swapaxes(-1, -2)


def sort_plan(problem: Problem) -> TileSort | RadixSort:
    """The better of the two sorting routes."""
    whole_cores = problem.n <= 4 * BLOCK or problem.rows >= problem.cores
    return (TileSort.fit(problem) if whole_cores else None) or RadixSort(problem.cores)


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
                values, indices, x = (array[outer, None, inner] for array in part[1:4])
                self._select(runner, Job(part.goal, values, indices, x, WHOLE_ROWS))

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
            sort_plan(Problem(goal, shape[0], shape[1], goal.k, x.dtype, self.cores)).run(runner, job._replace(x=best))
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
            plan = sort_plan(Problem(Best(n), 1, x.shape[1], n, x.dtype, self.cores))
            plan.run(runner, Job(Best(n), values, indices, x, WHOLE_ROWS))
            if job.goal.nans is not Nans.ORDERED:
                numbers = n - count_nans(runner, x, self.cores)[..., None]
                median = job.goal.nans is Nans.MEDIAN_OF_REST
                ranks = np.maximum(numbers - 1, 0) // 2 if median else np.where(numbers < n, numbers, ranks)
            picked = np.take_along_axis(values, ranks, 2)
            job.values[at] = picked if job.goal.with_indices else canonical(picked)
            if job.goal.with_indices:
                job.indices[at] = np.take_along_axis(indices, ranks, 2)
