"""The GPU routes that select by radix. Top-k's winners come out in row order, and are then sorted if need be."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.dtypes import I64, U32
from ptokit.selection.contract import Nans, order_of
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem
from ptokit.selection.targets.cuda import select, sorts, split_select
from ptokit.selection.targets.cuda.digits import digit_count
from ptokit.selection.targets.cuda.launching import WARP_ROW, cores_for, has_route
from ptokit.selection.targets.cuda.sorting import MergeSort, capacity_for
from ptokit.selection.targets.cuda.tile_sort import BINS

CHUNK = 4096
_BLOCKS_PER_PROCESSOR = 6
_MOST_SEGMENTS = 1024


def _select_then_sort(device: Device, job: Job, choose: Callable[[Job], None]) -> None:
    goal, shape, dtype = job.goal, job.values.shape, job.x.dtype
    if not isinstance(goal, Best) or not goal.ordered or goal.k == 1:
        choose(job)
    elif capacity := capacity_for(goal.k, dtype):
        choose(job)
        cores = cores_for(shape[0] * shape[1])
        device.launch(sorts.sort_winners, cores, job.values, job.indices, descending=goal.descending, capacity=capacity)
    else:
        winners, origins = device.allocate(shape, dtype, "winners"), device.allocate(shape, I64, "origins")
        choose(job._replace(values=winners, indices=origins))
        MergeSort().run(device, job._replace(x=winners, given=WHOLE_ROWS), origins)


def _select_whole_rows(device: Device, job: Job, chunk: int) -> None:
    def choose(job: Job) -> None:
        goal, arrays, cores = job.goal, (job.values, job.indices, job.x), cores_for(job.x.shape[0] * job.x.shape[1])
        if isinstance(goal, Best):
            device.launch(select.select_best, cores, *arrays, job.given, descending=goal.descending, chunk=chunk)
        else:
            device.launch(select.select_rank, cores, *arrays, job.given.item(), nans=goal.nans, chunk=chunk)

    _select_then_sort(device, job, choose)


class WarpSelect(NamedTuple):
    """A warp runs radix select on each row, and stops at the first byte of the key that settles it."""

    chunk: int = WARP_ROW

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls() if has_route(problem) else None

    def run(self, device: Device, job: Job) -> None:
        _select_whole_rows(device, job, self.chunk)


class BlockSelect(NamedTuple):
    """A block runs radix select on each row, and stops at the first byte of the key that settles it."""

    chunk: int = CHUNK

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls() if has_route(problem) else None

    def run(self, device: Device, job: Job) -> None:
        _select_whole_rows(device, job, self.chunk)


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

    def run(self, device: Device, job: Job) -> None:
        _select_then_sort(device, job, lambda job: self._choose(device, job))

    def _choose(self, device: Device, job: Job) -> None:
        goal, x, best = job.goal, job.x, isinstance(job.goal, Best)
        rows, segments, digits = x.shape[0] * x.shape[1], -(-x.shape[2] // self.span), digit_count(order_of(x.dtype))
        totals = device.allocate((rows, digits + 1, BINS), U32, "totals")
        parts = device.allocate((rows, digits, segments, BINS), U32, "parts")
        rank, lengths = (goal.k - 1, job.given) if best else (job.given.item(), WHOLE_ROWS)
        order = {"descending": best and goal.descending, "nans": Nans.ORDERED if best else goal.nans}
        inputs, cores = (totals, parts, x, lengths), cores_for(rows * segments)
        device.launch(split_select.clear, cores_for(rows), totals)
        for digit in range(digits):
            device.launch(
                split_select.count_digit, cores, *inputs, rank, self.span, digit, **order, best=best, chunk=self.chunk
            )
        arguments = (job.values, job.indices, *inputs, self.span)
        if best:
            device.launch(split_select.write_best, cores, *arguments, descending=goal.descending, chunk=self.chunk)
        else:
            device.launch(split_select.write_rank, cores, *arguments, rank, nans=goal.nans, chunk=self.chunk)
