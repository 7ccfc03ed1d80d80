"""Sorting of rows that do not fit on chip."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from ptokit.dtypes import Array
from ptokit.kernels import radix
from ptokit.kernels.host import distribution
from ptokit.ops.host.batches import BATCH, batches, each_prefix
from ptokit.ops.host.best import SORT_COST, TILE, TileSort
from ptokit.ops.host.sharing import GRAIN, cores_for, segments_for
from ptokit.ops.plans import WHOLE_ROWS, Best, Job, Problem, Runner

BLOCK = 4096


class RadixSort(NamedTuple):
    """Split each row by the leading digit of its keys until the parts fit on chip, and sort those there."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Best) and problem.goal.ordered else None

    def run(self, runner: Runner, job: Job) -> None:
        for part in each_prefix(job) if job.given.size else (job,):
            for at in batches(part, BATCH * self.cores):
                x, values, indices = part.x[at], part.values[at], part.indices[at]
                if values.shape == x.shape:
                    self.sort(runner, values, indices, x, WHOLE_ROWS, job.goal.descending)
                else:
                    whole = np.empty(x.shape, x.dtype), np.empty(x.shape, np.int64)
                    self.sort(runner, *whole, x, WHOLE_ROWS, job.goal.descending)
                    values[...], indices[...] = (array[:, : part.goal.k] for array in whole)

    def sort(self, runner: Runner, values: Array, indices: Array, x: Array, origins: Array, descending: bool) -> None:
        """Sort the rows of a matrix. The indices are the elements' `origins` or, if that is empty, their positions."""
        rows, n = x.shape
        segments = segments_for(rows, n, self.cores, GRAIN // 8)
        cores = cores_for(8 * x.size, rows * segments, self.cores)
        extremes = np.empty((cores, 2), np.int64)
        runner(distribution.key_range, cores, extremes, x, descending=descending, chunk=BLOCK)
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
                self.sort(runner, part[0], part[1], part[0].copy(), part[1].copy(), descending)


def places(counts: Array) -> Array:
    """Where each segment's share of each class starts, given counts whose last axes are (segment, class)."""
    by_class = counts.swapaxes(-1, -2)
    ends = by_class.reshape(*counts.shape[:-2], -1).cumsum(-1).reshape(by_class.shape)
    return (ends - by_class).swapaxes(-1, -2)


def sort_plan(problem: Problem) -> TileSort | RadixSort:
    """The better of the two sorting routes."""
    whole_cores = problem.n <= 4 * BLOCK or problem.rows >= problem.cores
    return (TileSort.fit(problem) if whole_cores else None) or RadixSort(problem.cores)
