"""The routes of topk and sort for results that fit on chip."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import DType
from ptokit.selection import threshold, tile_sort
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem
from ptokit.selection.targets.cpu.sharing import GRAIN, cores_for, segments_for

LONGEST_SEGMENT = 1 << 30  # Positions within one are 32-bit.
SORT_COST = 32  # Of sorting an element, in reads of one.


def sort_capacity(dtype: DType) -> int:
    """The longest sort on chip. A 16-bit key shares 32 bits with its column, and 64-bit ones need most room."""
    return {4: 1 << 18, 8: 1 << 17}.get(dtype.itemsize, 1 << 16)


def threshold_sizes(dtype: DType) -> threshold.Sizes:
    return threshold.Sizes(most=min(sort_capacity(dtype) // 2, 1 << 16), chunk=8192)


class TileSort(NamedTuple):
    """Sort each row on chip, and keep the first k."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not isinstance(problem.goal, Best) or not problem.goal.ordered or problem.n > sort_capacity(problem.dtype):
            return None
        return cls(cores_for(problem.rows * problem.n * SORT_COST, problem.rows, problem.cores))

    def run(self, device: Device, job: Job) -> None:
        goal, values, indices, x, lengths = job
        arguments, capacity = (values, indices, x, lengths), sort_capacity(x.dtype)
        device.launch(tile_sort.sort_rows, self.cores, *arguments, descending=goal.descending, capacity=capacity)


class Threshold(NamedTuple):
    """Read each row once against a bound from a sample, then radix select and sort the few that pass."""

    cores: int
    sample: tuple[int, int, int]

    @classmethod
    def fit(cls, problem: Problem, segments: int = 1) -> Self | None:
        goal, length = problem.goal, problem.n // segments
        if (
            not isinstance(goal, Best)
            or goal.k > min(threshold_sizes(problem.dtype).most, length)
            or length > LONGEST_SEGMENT
        ):
            return None
        tasks = problem.rows * segments
        work = tasks * (length + SORT_COST * (goal.k + 32))
        return cls(cores_for(work, tasks, problem.cores), threshold.sample_plan(length, goal.k))

    def run(self, device: Device, job: Job) -> None:
        goal, values, indices, x, lengths = job
        arguments = (values, indices, x, lengths, goal.k, *self.sample, goal.ordered)
        device.launch(
            threshold.top_k, self.cores, *arguments, descending=goal.descending, sizes=threshold_sizes(x.dtype)
        )


class SplitThreshold(NamedTuple):
    """Cut each row into segments that the cores share, take the best k of each, then the best k of those."""

    segments: int
    first: Threshold
    second: Threshold

    @classmethod
    def fit(cls, problem: Problem, segments: int | None = None) -> Self | None:
        if not isinstance(problem.goal, Best):
            return None
        k = problem.goal.k
        segments = segments or max(useful_segments(problem), 2)
        first, second = Threshold.fit(problem, segments), Threshold.fit(problem._replace(n=segments * k))
        return cls(segments, first, second) if first and second else None

    def run(self, device: Device, job: Job) -> None:
        shape = (*job.x.shape[:2], self.segments * job.goal.k)
        candidates, origins = np.empty(shape, job.x.dtype), np.empty(shape, np.int64)
        self.first.run(device, Job(job.goal._replace(ordered=False), candidates, origins, job.x, job.given))
        self.second.run(device, job._replace(x=candidates, given=WHOLE_ROWS))
        job.indices[...] = np.take_along_axis(origins, job.indices, 2)


def useful_segments(problem: Problem) -> int:
    """A segment must be long enough to repay selecting from its k again."""
    assert isinstance(problem.goal, Best)
    shortest = 4 * GRAIN + 2 * SORT_COST * problem.goal.k
    return max(segments_for(problem.rows, problem.n, problem.cores, shortest), -(-problem.n // LONGEST_SEGMENT))
