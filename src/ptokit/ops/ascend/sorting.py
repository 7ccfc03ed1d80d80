"""The routes that sort whole rows."""

from __future__ import annotations

from typing import NamedTuple, Self

from ptokit.kernels.ascend import merge_sort
from ptokit.kernels.ascend.spec import Spec
from ptokit.ops.ascend.launch import arrays_of, cores_of, spec_of, target_of
from ptokit.ops.plans import Job, Problem, Runner


class MergeSort(NamedTuple):
    """Sort each row on one core: TSORT32, then four-way merges between two buffers."""

    target: str
    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if problem.n > Spec(target_of(problem), problem.dtype).block:
            return None
        return cls(target_of(problem), min(cores_of(problem), problem.rows))

    def run(self, runner: Runner, job: Job) -> None:
        runner(merge_sort.merge_sort, self.cores, *arrays_of(job), spec=spec_of(self.target, job))
