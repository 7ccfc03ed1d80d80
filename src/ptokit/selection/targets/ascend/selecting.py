"""The routes that select without sorting the whole row."""

from __future__ import annotations

from typing import ClassVar, NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.dtypes import F32, I32, U32
from ptokit.selection.plans import Best, Job, Problem
from ptokit.selection.radix import HISTOGRAM_BITS
from ptokit.selection.targets.ascend import direct, estimates, radix_routes, running
from ptokit.selection.targets.ascend.launch import arrays_of, cores_of, spec_for, spec_of, target_of, teams_for
from ptokit.selection.targets.ascend.search import count_type
from ptokit.selection.targets.ascend.teams import NOTE_WIDTH


class _Teams(NamedTuple):
    target: str
    teams: int
    team: int  # The cores in each.


class _Selecting(_Teams):
    shared: ClassVar[bool] = False  # Whether a team's cores share each row, and meet at barriers.
    resident: ClassVar[bool] = False

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal, target = problem.goal, target_of(problem)
        fewest = -(-problem.n // spec_for(problem).resident) if cls.resident else 1
        sorts_too_many = isinstance(goal, Best) and goal.ordered and goal.k > spec_for(problem).block
        if sorts_too_many or fewest > (cores_of(problem) if cls.shared else 1):
            return None
        if cls.shared:
            return cls(target, *teams_for(problem, max(fewest, 2)))
        return cls(target, min(cores_of(problem), problem.rows), 1)


class StreamingRadix(_Selecting):
    """Radix select on one core for each row, which it reads again in each round until the survivors fit on chip."""

    def run(self, device: Device, job: Job) -> None:
        spec, cores = spec_of(self.target, job), self.teams * self.team
        lines = cores if self.shared else 1
        notes = device.allocate((2, lines, NOTE_WIDTH), I32)
        histograms = device.allocate((2, lines, 1 << spec.digit_bits), count_type(spec))
        spills = device.allocate(
            (self.teams, job.x.shape[2] if spec.is_long and not self.resident else 1), count_type(spec)
        )
        kernel, arrays = radix_routes.radix_ranks, [*arrays_of(job), notes, histograms, spills]
        if isinstance(job.goal, Best):
            kernel, shape = radix_routes.radix_top_k, (self.teams, 1 if spec.by_position else job.goal.k)
            arrays += [device.allocate(shape, spec.bits_type), device.allocate(shape, I32)]
        device.launch(kernel, cores, *arrays, self.team, spec=spec, resident=self.resident, shared=self.shared)

    def steps(self, problem: Problem) -> estimates.Steps:
        return estimates.radix_select(problem, self.teams, self.team, self.resident)


class DirectRadix(_Selecting):
    """Radix top-k on the bits of float32 as they are, on one core for each row. Only some rows need keys."""

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        spec = spec_for(problem)
        takes = isinstance(problem.goal, Best) and problem.goal.k <= spec.block and problem.dtype == F32
        return super().fit(problem) if takes and spec.digit_bits == HISTOGRAM_BITS else None

    def run(self, device: Device, job: Job) -> None:
        values, indices, x, lengths = arrays_of(job)
        spec = spec_of(self.target, job)
        device.launch(direct.direct_top_k, self.teams, values, indices, x.view(U32), lengths, spec=spec)

    def steps(self, problem: Problem) -> estimates.Steps:
        return estimates.direct_radix(problem, self.teams)


class ResidentRadix(StreamingRadix):
    """Radix select on one core for each row, with the row's keys kept on chip."""

    resident = True


class SplitStreamingRadix(StreamingRadix):
    """Streaming radix select with a team of cores on each row, which add up their counts at a barrier per round."""

    shared = True


class SplitResidentRadix(StreamingRadix):
    """Radix select with each row's keys kept on a team of cores, which add up their counts at a barrier per round."""

    shared = resident = True


class RunningThreshold(_Selecting):
    """Read each row once on one core, and sort only what beats the k-th best so far."""

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        takes = isinstance(problem.goal, Best) and problem.goal.k <= running.MOST and not spec_for(problem).is_long
        return super().fit(problem) if takes else None

    def run(self, device: Device, job: Job) -> None:
        lists = device.allocate((2, self.teams, 2, self.team * job.goal.k if self.shared else 1), I32)
        arguments, spec = (*arrays_of(job), lists, self.team), spec_of(self.target, job)
        device.launch(running.running_top_k, self.teams * self.team, *arguments, spec=spec, shared=self.shared)

    def steps(self, problem: Problem) -> estimates.Steps:
        return estimates.running_threshold(problem, self.teams, self.team, self.shared)


class SplitThreshold(RunningThreshold):
    """A team of cores takes the best k of each segment against a running threshold, then one the best of those."""

    shared = True
