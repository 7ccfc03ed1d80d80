"""The routes that select without sorting the whole row."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from ptokit.dtypes import I32
from ptokit.kernels.ascend import radix, radix_routes
from ptokit.kernels.ascend.spec import Spec
from ptokit.kernels.ascend.tiles import CELL
from ptokit.ops.ascend.launch import LONGEST_ROW, arrays_of, cores_of, spec_of, target_of
from ptokit.ops.plans import Best, Job, Problem, Runner


def _radix_fits(problem: Problem) -> bool:
    goal, spec = problem.goal, Spec(target_of(problem), problem.dtype)
    too_many = isinstance(goal, Best) and goal.ordered and goal.k > spec.block
    return spec.words == 1 and problem.n <= LONGEST_ROW and not too_many


def _run_radix(runner: Runner, job: Job, target: str, teams: int, team: int, resident: bool, shared: bool) -> None:
    spec, cores = spec_of(target, job), teams * team
    lines = cores if shared else 1
    notes = np.empty((2, lines, CELL), I32)
    histograms = np.empty((2, lines, 1 << radix.DIGIT_BITS[target]), radix.COUNT_TYPES[target])
    arguments, constants = (*arrays_of(job), notes, histograms), {"spec": spec, "resident": resident, "shared": shared}
    if isinstance(job.goal, Best):
        candidates = np.empty((teams, 2, 1 if spec.by_position else job.goal.k), I32)
        runner(radix_routes.radix_top_k, cores, *arguments, candidates, team, **constants)
    else:
        runner(radix_routes.radix_ranks, cores, *arguments, team, **constants)


class ResidentRadix(NamedTuple):
    """Radix select on one core for each row, with the row's keys kept on chip."""

    target: str
    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not _radix_fits(problem) or problem.n > radix.RESIDENT[target_of(problem)]:
            return None
        return cls(target_of(problem), min(cores_of(problem), problem.rows))

    def run(self, runner: Runner, job: Job) -> None:
        _run_radix(runner, job, self.target, self.cores, 1, resident=True, shared=False)


class StreamingRadix(NamedTuple):
    """Radix select on one core for each row, reading the row again in each round until its survivors fit on chip."""

    target: str
    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(target_of(problem), min(cores_of(problem), problem.rows)) if _radix_fits(problem) else None

    def run(self, runner: Runner, job: Job) -> None:
        _run_radix(runner, job, self.target, self.cores, 1, resident=False, shared=False)


class SplitRadix(NamedTuple):
    """Radix select with a team of cores on each row, which add up their histograms at a barrier in each round."""

    target: str
    teams: int
    team: int
    resident: bool

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not _radix_fits(problem):
            return None
        cores, target = cores_of(problem), target_of(problem)
        team = min(max(cores // problem.rows, 2), cores)
        return cls(target, min(cores // team, problem.rows), team, problem.n <= team * radix.RESIDENT[target])

    def run(self, runner: Runner, job: Job) -> None:
        _run_radix(runner, job, self.target, self.teams, self.team, self.resident, shared=True)
