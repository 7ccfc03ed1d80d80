"""The route of kthvalue, the medians and the quantiles for rows that one core takes."""

from __future__ import annotations

from typing import NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.selection import band
from ptokit.selection.layouts import PLAIN, Layout
from ptokit.selection.plans import Job, Problem, Ranks
from ptokit.selection.targets.cpu.sizes import BAND, LONGEST_ROW, cores_for


class Band(NamedTuple):
    """Read each row once, keeping a band of keys around the rank that a sample picks; then close in on it."""

    cores: int
    sample: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not isinstance(problem.goal, Ranks) or problem.n > LONGEST_ROW:
            return None
        sample = band.sample_size_for(problem.n, BAND.chunk)
        work = problem.rows * (2 * problem.n + 4096) * ((problem.goal.count + 1) // 2)
        return cls(cores_for(work, problem.rows, problem.cores), sample)

    def run(self, device: Device, job: Job, layout: Layout = PLAIN) -> None:
        device.launch(band.select_ranks, self.cores, *job[1:], *layout, self.sample, nans=job.goal.nans, tuning=BAND)
