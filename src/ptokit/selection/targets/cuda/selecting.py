"""The GPU routes that select."""

from __future__ import annotations

import math
from typing import NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.dtypes import I64, U32
from ptokit.lang import Kernel
from ptokit.selection.contract import Nans
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem
from ptokit.selection.targets.cuda import best, ranks, search, split_select
from ptokit.selection.targets.cuda.sizes import (
    LONG_ROWS,
    LONGEST,
    Sizes,
    capacity_for,
    cores_for,
    has_route,
    most_segments,
    span_for,
    tiles_of,
)
from ptokit.selection.targets.cuda.sorting import GridSort, asked_of, launch_for_ranks

_ELEMENTS_PER_WINNER = 16  # In a segment, at the least. Each winner is read twice more, and again by the last launch.
_FEWEST_SEGMENTS = 3  # That are worth a second launch.


def _launch_on_chip(device: Device, job: Job, kernel: Kernel, tuning: Sizes) -> None:
    arguments = job.values, job.indices, job.x, job.given, int(job.goal.ordered)
    device.launch(kernel, cores_for(job.x.shape), *arguments, descending=job.goal.descending, tuning=tuning)


class Knockout(NamedTuple):
    """A row is held in registers, and its best element is found and knocked out k times."""

    capacity: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal, capacity = problem.goal, capacity_for(problem.n)
        is_few = isinstance(goal, Best) and goal.k <= best.KNOCKED_OUT
        return cls(capacity) if is_few and capacity and capacity < LONG_ROWS.capacity else None

    def run(self, device: Device, job: Job) -> None:
        _launch_on_chip(device, job, best.knock_out, tiles_of(self.capacity))


class BlockSelect(NamedTuple):
    """A block holds each row in shared memory, runs radix select there, and sorts the winners."""

    capacity: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(capacity) if (capacity := capacity_for(problem.n)) else None

    def run(self, device: Device, job: Job) -> None:
        if isinstance(job.goal, Best):
            _launch_on_chip(device, job, best.select_best, tiles_of(self.capacity))
        else:
            launch_for_ranks(device, job, ranks.select_ranks, tiles_of(self.capacity), job.x)


class Threshold(NamedTuple):
    """A block reads each `span` of a row once against a sampled bound, and selects among what passes in shared memory.

    If a row has several spans, a second launch takes the best of their results.
    """

    span: int
    tuning: Sizes = LONG_ROWS

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal, n = problem.goal, problem.n
        if not isinstance(goal, Best) or goal.k > best.most_pooled(LONG_ROWS.capacity) or not has_route(problem):
            return None
        if problem.rows * -(-n // LONGEST) > LONGEST:
            return None
        # Past the square root, the last block would have more to read than the others.
        segments = min(
            most_segments(problem, problem.rows), n // (_ELEMENTS_PER_WINNER * goal.k), math.isqrt(n // goal.k)
        )
        return cls(span_for(n, max(segments if segments >= _FEWEST_SEGMENTS else 1, -(-n // LONGEST))))

    def run(self, device: Device, job: Job) -> None:
        (k, descending, ordered, *_), x, lengths, origins = job.goal, job.x, job.given, NO_INDICES
        segments, constants = -(-x.shape[2] // self.span), {"descending": descending, "tuning": self.tuning}
        rows = x.shape[0] * x.shape[1]
        if segments > 1:
            shape = (*x.shape[:2], segments * k)
            winners, origins = device.allocate(shape, x.dtype, "winners"), device.allocate(shape, I64, "origins")
            arguments = winners, origins, x, lengths, NO_INDICES, k, self.span, segments, rows * segments, 0
            device.launch(best.pool_best, cores_for(shape, segments), *arguments, **constants)
            x, lengths = winners, WHOLE_ROWS  # Padding has the last key and comes last, so it stays there.
        arguments = job.values, job.indices, x, lengths, origins, k, x.shape[2], 1, rows, int(ordered)
        device.launch(best.pool_best, cores_for(x.shape), *arguments, **constants)


class Band(NamedTuple):
    """A block takes each row. A sample brackets the rank, radix rounds narrow that until it fits, and it is pooled."""

    tuning: Sizes = LONG_ROWS

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        is_short = max(problem.n, problem.rows, problem.results) <= LONGEST
        return cls() if is_short and not isinstance(problem.goal, Best) else None

    def run(self, device: Device, job: Job) -> None:
        launch_for_ranks(device, job, ranks.band_ranks, self.tuning, job.x)


class SplitSelect(NamedTuple):
    """A sample brackets the rank, and the blocks of a row add up their histograms in a launch for each 11 bits."""

    span: int
    tuning: Sizes = LONG_ROWS

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        tasks = problem.rows * (1 if isinstance(problem.goal, Best) else problem.results)
        segments = min(most_segments(problem, tasks), split_select.MOST_SEGMENTS)
        return cls(span_for(problem.n, segments)) if has_route(problem) else None

    def run(self, device: Device, job: Job) -> None:
        goal, shape, dtype = job.goal, job.values.shape, job.x.dtype
        if not isinstance(goal, Best) or not goal.ordered:
            self._select(device, job)
            return
        winners, origins = device.allocate(shape, dtype, "winners"), device.allocate(shape, I64, "origins")
        self._select(device, job._replace(values=winners, indices=origins))
        GridSort().run(device, job._replace(x=winners, given=WHOLE_ROWS), origins)

    def _select(self, device: Device, job: Job) -> None:
        goal, x, is_best, tuning = job.goal, job.x, isinstance(job.goal, Best), self.tuning
        slots, segments = 1 if is_best else goal.count, -(-x.shape[2] // self.span)
        tasks, rounds = x.shape[0] * x.shape[1] * slots, search.most_rounds(tuning.order(x.dtype), tuning)
        states = device.allocate((tasks, rounds, split_select.STATE_WORDS), I64, "states")
        totals = device.allocate((tasks, rounds, search.edge_count(tuning)), U32, "totals")
        parts = device.allocate((tasks, segments, search.edge_count(tuning)), U32, "parts")
        asked = (job.given, NO_INDICES, goal.k - 1) if is_best else (WHOLE_ROWS, *asked_of(job))
        order = {"descending": is_best and goal.descending, "nans": Nans.ORDERED if is_best else goal.nans}
        device.launch(
            split_select.propose, cores_for(x.shape, slots), x, *asked, states, totals, **order, tuning=tuning
        )
        cores, inputs = cores_for(x.shape, slots * segments), (x, *asked, states, totals, parts, self.span)
        for number in range(rounds):
            device.launch(split_select.count_round, cores, *inputs, number, **order, best=is_best, tuning=tuning)
        device.launch(split_select.write, cores, job.values, job.indices, *inputs, **order, best=is_best, tuning=tuning)
