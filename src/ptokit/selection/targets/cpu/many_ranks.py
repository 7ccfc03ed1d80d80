"""More ranks than are worth selecting one by one."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import I64
from ptokit.selection.contract import Nans, canonical, rank_among
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu.batches import batches
from ptokit.selection.targets.cpu.nans import count_nans
from ptokit.selection.targets.cpu.sliced_sort import sort_plan


class SortThenPick(NamedTuple):
    """Sort each row and read the ranks off it, which bounds the cost however many there are."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Ranks) else None

    def run(self, device: Device, job: Job) -> None:
        n = job.x.shape[2]
        for at in batches(job, self.cores):
            goal, values, indices, x, ranks = job.of_rows(at)
            ordered = Job(Best(n), device.allocate(x.shape, x.dtype), device.allocate(x.shape, I64), x, WHOLE_ROWS)
            sort_plan(Problem(Best(n), x.shape[0], x.shape[1], n, x.dtype, self.cores)).run(device, ordered)
            if goal.nans is not Nans.ORDERED:
                ranks = rank_among(goal.nans, ranks, n, n - count_nans(device, x, self.cores)[..., None], np.where)
            picked = np.take_along_axis(ordered.values, ranks, 2)
            values[...] = picked if goal.with_indices else canonical(picked)
            if goal.with_indices:
                indices[...] = np.take_along_axis(ordered.indices, ranks, 2)
