"""The GPU routes that select by radix. Top-k's winners come out in row order, and are then sorted if need be."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.dtypes import I64, U32
from ptokit.selection import radix
from ptokit.selection.contract import Nans, order_of
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem
from ptokit.selection.targets.cuda import block_select, block_sort, split_select
from ptokit.selection.targets.cuda.sizes import (
    CHUNK,
    MOST_SEGMENTS,
    WARP_ROW,
    capacity_for,
    cores_for,
    has_route,
    tiles_of,
)
from ptokit.selection.targets.cuda.sorting import GridSort, launch_by_rows

_BLOCKS_PER_PROCESSOR = 6


def _select_then_sort(device: Device, job: Job, select: Callable[[Device, Job], None]) -> None:
    goal, shape, dtype = job.goal, job.values.shape, job.x.dtype
    if not isinstance(goal, Best) or not goal.ordered or goal.k == 1:
        select(device, job)
    elif capacity := capacity_for(goal.k, dtype):
        select(device, job)
        constants = {"descending": goal.descending, "tuning": tiles_of(capacity)}
        device.launch(block_sort.sort_winners, cores_for(shape), job.values, job.indices, **constants)
    else:
        winners, origins = device.allocate(shape, dtype, "winners"), device.allocate(shape, I64, "origins")
        select(device, job._replace(values=winners, indices=origins))
        GridSort().run(device, job._replace(x=winners, given=WHOLE_ROWS), origins)


class BlockSelect(NamedTuple):
    """A block runs radix select on each row, and stops at the first byte of the key that settles it."""

    chunk: int = CHUNK

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls() if has_route(problem) else None

    def run(self, device: Device, job: Job) -> None:
        _select_then_sort(device, job, self._select)

    def _select(self, device: Device, job: Job) -> None:
        launch_by_rows(device, job, block_select.select_best, block_select.select_rank, self.chunk)


class WarpSelect(BlockSelect):
    """A warp runs radix select on each row, and stops at the first byte of the key that settles it."""

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(WARP_ROW) if has_route(problem) else None


def useful_segments(problem: Problem) -> int:
    """Enough to fill the GPU, if each then has at least two chunks to read."""
    wanted = -(-_BLOCKS_PER_PROCESSOR * problem.cores // problem.rows)
    return max(min(wanted, problem.n // (2 * CHUNK), MOST_SEGMENTS), 1)


class SplitSelect(NamedTuple):
    """Each row is cut into segments of a block each, which add up their histograms in a launch for each byte."""

    span: int
    chunk: int = CHUNK

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(-(-problem.n // (useful_segments(problem) * CHUNK)) * CHUNK) if has_route(problem) else None

    def run(self, device: Device, job: Job) -> None:
        _select_then_sort(device, job, self._select)

    def _select(self, device: Device, job: Job) -> None:
        goal, x, best, tuning = job.goal, job.x, isinstance(job.goal, Best), tiles_of(self.chunk)
        rows, segments = x.shape[0] * x.shape[1], -(-x.shape[2] // self.span)
        rounds, cores = radix.most_rounds(order_of(x.dtype), tuning.digit_bits), cores_for(x.shape, segments)
        totals = device.allocate((rows, rounds, split_select.EDGES), U32, "totals")
        parts = device.allocate((rows, rounds, segments, split_select.EDGES), U32, "parts")
        rank, lengths = (goal.k - 1, job.given) if best else (job.given.item(), WHOLE_ROWS)
        order = {"descending": best and goal.descending, "nans": Nans.ORDERED if best else goal.nans}
        inputs, outputs = (x, lengths, totals, parts, self.span), (job.values, job.indices)
        device.launch(split_select.clear, cores_for(x.shape), totals)
        for number in range(rounds):
            device.launch(split_select.count_digit, cores, *inputs, rank, number, **order, best=best, tuning=tuning)
        if best:
            device.launch(split_select.write_best, cores, *outputs, *inputs, descending=goal.descending, tuning=tuning)
        else:
            device.launch(split_select.write_rank, cores, *outputs, *inputs, rank, nans=goal.nans, tuning=tuning)
