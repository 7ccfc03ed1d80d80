"""More ranks than are worth selecting one by one."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device
from ptokit.selection.contract import Nans
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu.batches import BATCH, batches
from ptokit.selection.targets.cpu.long_ranks import canonical
from ptokit.selection.targets.cpu.long_sort import sort_plan
from ptokit.selection.targets.cpu.nans import count_nans


class SortThenPick(NamedTuple):
    """Sort each row and read the ranks off it, which bounds the cost however many there are."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Ranks) else None

    def run(self, device: Device, job: Job) -> None:
        n, every_rank = job.x.shape[2], np.broadcast_to(job.given, job.values.shape)
        for outer, inner in batches(job, BATCH * self.cores):
            at = (slice(outer, outer + 1), inner)
            x, ranks = job.x[at], every_rank[at]
            values, indices = np.empty(x.shape, x.dtype), np.empty(x.shape, np.int64)
            plan = sort_plan(Problem(Best(n), 1, x.shape[1], n, x.dtype, self.cores))
            plan.run(device, Job(Best(n), values, indices, x, WHOLE_ROWS))
            if job.goal.nans is not Nans.ORDERED:
                numbers = n - count_nans(device, x, self.cores)[..., None]
                median = job.goal.nans is Nans.MEDIAN_OF_REST
                ranks = np.maximum(numbers - 1, 0) // 2 if median else np.where(numbers < n, numbers, ranks)
            picked = np.take_along_axis(values, ranks, 2)
            job.values[at] = picked if job.goal.with_indices else canonical(picked)
            if job.goal.with_indices:
                job.indices[at] = np.take_along_axis(indices, ranks, 2)
