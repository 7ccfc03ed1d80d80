"""The routes of topk for results that fit on chip."""

from __future__ import annotations

from typing import NamedTuple, Self

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.backends.notes import one_step
from ptokit.dtypes import I64
from ptokit.selection import extreme, threshold
from ptokit.selection.layouts import PLAIN, Layout
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem
from ptokit.selection.rows import my_rows
from ptokit.selection.targets.cpu import sizes
from ptokit.selection.targets.cpu.sizes import GRAIN, LONGEST_ROW, SORT_COST, cores_for, segments_for


class Threshold(NamedTuple):
    """Read each row once against a bound from a sample, then radix select and sort the few that pass."""

    cores: int
    sample: threshold.Sample

    @classmethod
    def fit(cls, problem: Problem, segments: int = 1) -> Self | None:
        goal, length = problem.goal, problem.n // segments
        if not isinstance(goal, Best) or goal.k > min(sizes.most_k(problem.dtype), length) or length > LONGEST_ROW:
            return None
        tasks = problem.rows * segments
        work = tasks * (length + SORT_COST * (goal.k + 32))
        return cls(cores_for(work, tasks, problem.cores), threshold.sample_for(length, goal.k))

    def run(self, device: Device, job: Job, most_k: int = 0, layout: Layout = PLAIN) -> None:
        """Results that are not sorted may be more than a tile can sort, and then come with a `most_k` of their own."""
        goal, tuning = job.goal, sizes.for_thresholds(most_k or sizes.most_k(job.x.dtype))
        arguments = (*job[1:], *layout, goal.k, *self.sample, goal.ordered)
        device.launch(threshold.top_k, self.cores, *arguments, descending=goal.descending, tuning=tuning)


class Extreme(Threshold):
    """Read each row once for the block that holds its best element, then look for that in the block."""

    @classmethod
    def fit(cls, problem: Problem, segments: int = 1) -> Self | None:
        return super().fit(problem, segments) if problem.results == 1 else None

    def run(self, device: Device, job: Job, most_k: int = 0, layout: Layout = PLAIN) -> None:
        if layout.is_plain:
            device.launch(extreme.top_1, self.cores, *job[1:], descending=job.goal.descending)
        else:
            super().run(device, job, most_k, layout)


@pto.kernel
def trace_origins(indices: pto.Tensor, origins: pto.Tensor) -> None:
    """Turn the candidates' numbers into positions in the input. A slot with no candidate keeps its -1."""
    for at in my_rows(indices):
        for slot in range(indices.shape[2]):
            if indices[at][slot] >= 0:
                indices[at][slot] = origins[at][indices[at][slot]]


class SegmentThreshold(NamedTuple):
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
        each = Extreme if k == 1 else Threshold
        first, second = each.fit(problem, segments), each.fit(problem._replace(n=segments * k))
        return cls(segments, first, second) if first and second else None

    def run(self, device: Device, job: Job, layout: Layout = PLAIN) -> None:
        shape = (*job.x.shape[:2], self.segments * job.goal.k)
        candidates, origins = device.allocate(shape, job.x.dtype), device.allocate(shape, I64)
        self.first.run(
            device, Job(job.goal._replace(ordered=False), candidates, origins, job.x, job.given), layout=layout
        )
        # A slot that one segment could not fill must not win a tie with an element of a later one.
        filled = PLAIN if layout.marks is None or origins.min() >= 0 else Layout(origins >= 0)
        self.second.run(device, job._replace(x=candidates, given=WHOLE_ROWS), layout=filled)
        device.launch(trace_origins, self.second.cores, job.indices, origins)
        one_step(3, (candidates, origins))


def useful_segments(problem: Problem) -> int:
    """A segment must be long enough to repay selecting from its k again."""
    assert isinstance(problem.goal, Best)
    grain = GRAIN // 2 if problem.dtype.itemsize == 8 else GRAIN
    shortest = (2 if problem.rows * problem.n >= 8 * grain else 4) * grain + 2 * SORT_COST * problem.goal.k
    return max(segments_for(problem.rows, problem.n, problem.cores, shortest), -(-problem.n // LONGEST_ROW))
