"""The routes that select without sorting the whole row. They take elements of up to 32 bits."""

from __future__ import annotations

from typing import ClassVar, NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import I32
from ptokit.selection.plans import Best, Job, Problem
from ptokit.selection.targets.ascend import estimates, radix, radix_routes, running
from ptokit.selection.targets.ascend.launch import (
    LONGEST_ROW,
    arrays_of,
    cores_of,
    spec_for,
    spec_of,
    target_of,
    teams_for,
)
from ptokit.selection.targets.ascend.tiles import CELL


def _selectable(problem: Problem) -> bool:
    spec = spec_for(problem)
    sorts_too_many = isinstance(problem.goal, Best) and problem.goal.ordered and problem.goal.k > spec.block
    return spec.words == 1 and problem.n <= LONGEST_ROW and not sorts_too_many


def _run_radix(device: Device, job: Job, target: str, teams: int, team: int, resident: bool, shared: bool) -> None:
    spec, cores = spec_of(target, job), teams * team
    lines = cores if shared else 1
    notes = np.empty((2, lines, CELL), I32)
    histograms = np.empty((2, lines, 1 << radix.DIGIT_BITS[target]), radix.COUNT_TYPES[target])
    arguments, constants = (*arrays_of(job), notes, histograms), {"spec": spec, "resident": resident, "shared": shared}
    if isinstance(job.goal, Best):
        candidates = np.empty((teams, 2, 1 if spec.by_position else job.goal.k), I32)
        device.launch(radix_routes.radix_top_k, cores, *arguments, candidates, team, **constants)
    else:
        device.launch(radix_routes.radix_ranks, cores, *arguments, team, **constants)


def _run_threshold(device: Device, job: Job, target: str, teams: int, team: int, shared: bool) -> None:
    lists = np.empty((2, teams, 2, team * job.goal.k if shared else 1), I32)
    device.launch(
        running.running_top_k, teams * team, *arrays_of(job), lists, team, spec=spec_of(target, job), shared=shared
    )


class _Alone(NamedTuple):
    target: str
    cores: int


class _InTeams(NamedTuple):
    target: str
    teams: int
    team: int  # The cores in each.


class StreamingRadix(_Alone):
    """Radix select on one core for each row, which it reads again in each round until the survivors fit on chip."""

    resident: ClassVar[bool] = False

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not _selectable(problem) or (cls.resident and problem.n > radix.RESIDENT[target_of(problem)]):
            return None
        return cls(target_of(problem), min(cores_of(problem), problem.rows))

    def run(self, device: Device, job: Job) -> None:
        _run_radix(device, job, self.target, self.cores, 1, self.resident, shared=False)

    def cycles(self, problem: Problem) -> float:
        return estimates.radix_select(problem, self.cores, 1, self.resident, shared=False)


class ResidentRadix(StreamingRadix):
    """Radix select on one core for each row, with the row's keys kept on chip."""

    resident = True


class SplitStreamingRadix(_InTeams):
    """Streaming radix select with a team of cores on each row, which add up their counts at a barrier per round."""

    resident: ClassVar[bool] = False

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        smallest = -(-problem.n // radix.RESIDENT[target_of(problem)]) if cls.resident else 1
        if not _selectable(problem) or smallest > cores_of(problem):
            return None
        return cls(target_of(problem), *teams_for(problem, max(smallest, 2)))

    def run(self, device: Device, job: Job) -> None:
        _run_radix(device, job, self.target, self.teams, self.team, self.resident, shared=True)

    def cycles(self, problem: Problem) -> float:
        return estimates.radix_select(problem, self.teams, self.team, self.resident, shared=True)


class SplitResidentRadix(SplitStreamingRadix):
    """Radix select with each row's keys kept on a team of cores, which add up their counts at a barrier per round."""

    resident = True


def _small_k(problem: Problem) -> bool:
    return isinstance(problem.goal, Best) and problem.goal.k <= running.MOST and _selectable(problem)


class RunningThreshold(_Alone):
    """Read each row once on one core, and sort only what beats the k-th best so far."""

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(target_of(problem), min(cores_of(problem), problem.rows)) if _small_k(problem) else None

    def run(self, device: Device, job: Job) -> None:
        _run_threshold(device, job, self.target, self.cores, 1, shared=False)

    def cycles(self, problem: Problem) -> float:
        return estimates.running_threshold(problem, self.cores, 1, shared=False)


class SplitThreshold(_InTeams):
    """A team of cores takes the best k of each segment against a running threshold, then one the best of those."""

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(target_of(problem), *teams_for(problem, 2)) if _small_k(problem) else None

    def run(self, device: Device, job: Job) -> None:
        _run_threshold(device, job, self.target, self.teams, self.team, shared=True)

    def cycles(self, problem: Problem) -> float:
        return estimates.running_threshold(problem, self.teams, self.team, shared=True)
