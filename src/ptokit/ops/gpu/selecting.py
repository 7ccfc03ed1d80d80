"""The GPU routes that select by radix. Top-k's winners come out in row order, and are then sorted if need be."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Self

from ptokit.dtypes import I64, U32
from ptokit.kernels.gpu import select, sorts, split_select
from ptokit.kernels.gpu.digits import digit_count
from ptokit.kernels.keys import order_of
from ptokit.kernels.nans import Nans
from ptokit.kernels.radix import BINS
from ptokit.ops.gpu.launching import WARP_ROW, cores_for, has_route, workspace
from ptokit.ops.gpu.sorting import MergeSort, capacity_for
from ptokit.ops.plans import WHOLE_ROWS, Best, Job, Problem, Runner

CHUNK = 4096
_BLOCKS_PER_PROCESSOR = 6
_MOST_SEGMENTS = 1024


def _select_then_sort(runner: Runner, job: Job, choose: Callable[[Job], None]) -> None:
    goal, shape, dtype = job.goal, job.values.shape, job.x.dtype
    if not isinstance(goal, Best) or not goal.ordered or goal.k == 1:
        choose(job)
    elif capacity := capacity_for(goal.k, dtype):
        choose(job)
        cores = cores_for(shape[0] * shape[1])
        runner(sorts.sort_winners, cores, job.values, job.indices, descending=goal.descending, capacity=capacity)
    else:
        winners, origins = workspace(runner, "winners", shape, dtype), workspace(runner, "origins", shape, I64)
        choose(job._replace(values=winners, indices=origins))
        MergeSort().run(runner, job._replace(x=winners, given=WHOLE_ROWS), origins)


def _select_whole_rows(runner: Runner, job: Job, chunk: int) -> None:
    def choose(job: Job) -> None:
        goal, arrays, cores = job.goal, (job.values, job.indices, job.x), cores_for(job.x.shape[0] * job.x.shape[1])
        if isinstance(goal, Best):
            runner(select.select_best, cores, *arrays, job.given, descending=goal.descending, chunk=chunk)
        else:
            runner(select.select_rank, cores, *arrays, job.given.item(), nans=goal.nans, chunk=chunk)

    _select_then_sort(runner, job, choose)


class WarpSelect(NamedTuple):
    """A warp runs radix select on each row, and stops at the first byte of the key that settles it."""

    chunk: int = WARP_ROW

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls() if has_route(problem) else None

    def run(self, runner: Runner, job: Job) -> None:
        _select_whole_rows(runner, job, self.chunk)


class BlockSelect(NamedTuple):
    """A block runs radix select on each row, and stops at the first byte of the key that settles it."""

    chunk: int = CHUNK

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls() if has_route(problem) else None

    def run(self, runner: Runner, job: Job) -> None:
        _select_whole_rows(runner, job, self.chunk)


def useful_segments(problem: Problem) -> int:
    """Enough to fill the GPU, if each then has at least two chunks to read."""
    wanted = -(-_BLOCKS_PER_PROCESSOR * problem.cores // problem.rows)
    return max(min(wanted, problem.n // (2 * CHUNK), _MOST_SEGMENTS), 1)


class SplitSelect(NamedTuple):
    """Each row is cut into segments of a block each, which add up their histograms in a launch for each byte."""

    span: int
    chunk: int = CHUNK

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(-(-problem.n // (useful_segments(problem) * CHUNK)) * CHUNK) if has_route(problem) else None

    def run(self, runner: Runner, job: Job) -> None:
        _select_then_sort(runner, job, lambda job: self._choose(runner, job))

    def _choose(self, runner: Runner, job: Job) -> None:
        goal, x, best = job.goal, job.x, isinstance(job.goal, Best)
        rows, segments, digits = x.shape[0] * x.shape[1], -(-x.shape[2] // self.span), digit_count(order_of(x.dtype))
        totals = workspace(runner, "totals", (rows, digits + 1, BINS), U32)
        parts = workspace(runner, "parts", (rows, digits, segments, BINS), U32)
        rank, lengths = (goal.k - 1, job.given) if best else (job.given.item(), WHOLE_ROWS)
        order = {"descending": best and goal.descending, "nans": Nans.ORDERED if best else goal.nans}
        inputs, cores = (totals, parts, x, lengths), cores_for(rows * segments)
        runner(split_select.clear, cores_for(rows), totals)
        for digit in range(digits):
            runner(
                split_select.count_digit, cores, *inputs, rank, self.span, digit, **order, best=best, chunk=self.chunk
            )
        arguments = (job.values, job.indices, *inputs, self.span)
        if best:
            runner(split_select.write_best, cores, *arguments, descending=goal.descending, chunk=self.chunk)
        else:
            runner(split_select.write_rank, cores, *arguments, rank, nans=goal.nans, chunk=self.chunk)
