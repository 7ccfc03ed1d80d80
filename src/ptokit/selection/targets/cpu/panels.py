"""Long rows that lie side by side in memory, where every element of a row is on a cache line of its own."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import Array, unsigned
from ptokit.selection import planner
from ptokit.selection.plans import Best, Job, Problem
from ptokit.selection.targets.cpu.sharing import cores_for
from ptokit.selection.targets.cpu.transpose import transpose

_CACHED_BYTES = 1 << 21
_LINE_BYTES = 64


class Panels(NamedTuple):
    """Copy a few neighbouring rows at a time into a workspace where each is contiguous, and plan for that."""

    rows: int
    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal, n, itemsize = problem.goal, problem.n, problem.dtype.itemsize
        results = goal.k if isinstance(goal, Best) else goal.count
        staged_bytes = n * itemsize + results * (itemsize + 8) * _worth_turning(results, n)
        wanted = max(_CACHED_BYTES // (n * itemsize), 4 * _LINE_BYTES // itemsize)
        affordable = max(2 * _CACHED_BYTES, problem.rows * n * itemsize // 6) // staged_bytes
        rows = min(wanted, affordable, problem.inner)
        return cls(rows, problem.cores) if rows > 1 else None

    def run(self, device: Device, job: Job) -> None:
        outer, inner, n = job.x.shape
        turned = [at for at in (1, 2) if job[at].size and _worth_turning(job[at].shape[2], n)]
        spaces = {at: np.empty((1, self.rows, job[at].shape[2]), job[at].dtype) for at in (*turned, 3)}
        for plane in range(outer):
            for start in range(0, inner, self.rows):
                count = min(self.rows, inner - start)
                part = Job(job.goal, *(_rows_of(array, plane, start, count) for array in job[1:]))
                staged = Job(*(spaces[at][:, :count] if at in spaces else array for at, array in enumerate(part)))
                self._transpose(device, staged.x[0], part.x[0].T)
                planner.choose(Problem(job.goal, 1, count, n, job.x.dtype, self.cores)).plan.run(device, staged)
                for at in turned:
                    self._transpose(device, part[at][0].T, staged[at][0])

    def _transpose(self, device: Device, dst: Array, src: Array) -> None:
        bits = unsigned(src.dtype)
        device.launch(
            transpose, cores_for(4 * src.size, src.size >> 12, self.cores), dst.view(bits), src.view(bits), side=64
        )


def _worth_turning(results: int, n: int) -> bool:
    """Results nearly as long as the rows are staged too, and turned back the same way."""
    return 16 * results > n


def _rows_of(array: Array, plane: int, start: int, count: int) -> Array:
    """Some rows of an array of the job, which may be empty or have one row for all."""
    array = array[plane : plane + 1] if array.shape[0] > 1 else array
    return array[:, start : start + count] if array.shape[1] > 1 else array
