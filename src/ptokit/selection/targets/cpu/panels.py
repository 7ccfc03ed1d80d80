"""Long rows that lie side by side in memory, where every element of a row is on a cache line of its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Self

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import Array, unsigned
from ptokit.selection import planner
from ptokit.selection.plans import Job, Problem
from ptokit.selection.rows import share
from ptokit.selection.targets.cpu.batches import blocks_of_rows
from ptokit.selection.targets.cpu.sizes import cores_for

_CACHED_BYTES = 1 << 21
_LINE_BYTES = 64
_SIDE = 64


@pto.kernel
def transpose(dst: pto.Tensor, src: pto.Tensor) -> None:
    across = (src.shape[1] + _SIDE - 1) // _SIDE
    for task in range(*share((src.shape[0] + _SIDE - 1) // _SIDE * across)):
        top, left = task // across * _SIDE, task % across * _SIDE
        rows, cols = slice(top, min(top + _SIDE, src.shape[0])), slice(left, min(left + _SIDE, src.shape[1]))
        pto.store(dst[cols, rows], pto.load(src[rows, cols], (_SIDE, _SIDE)).T)


class Panels(NamedTuple):
    """Copy a few neighbouring rows at a time into a workspace where each is contiguous, and plan for that."""

    rows: int
    cores: int

    @staticmethod
    def pays(problem: Problem) -> bool:
        far_apart = problem.side_by_side and problem.inner * problem.dtype.itemsize >= 32 and problem.n > 16
        return far_apart and problem.n * problem.inner >= 1 << 14

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        n, itemsize, results = problem.n, problem.dtype.itemsize, problem.results
        staged_bytes = n * itemsize + results * (itemsize + 8) * _worth_turning(results, n)
        wanted = max(_CACHED_BYTES // (n * itemsize), 4 * _LINE_BYTES // itemsize)
        affordable = max(2 * _CACHED_BYTES, problem.rows * n * itemsize // 6) // staged_bytes
        rows = min(wanted, affordable, problem.inner)
        return cls(rows, problem.cores) if rows > 1 else None

    def run(self, device: Device, job: Job) -> None:
        for staged in self.staged(device, job):
            _, count, n = staged.x.shape
            planner.choose(Problem(job.goal, 1, count, n, job.x.dtype, self.cores)).plan.run(device, staged)

    def staged(self, device: Device, job: Job) -> Iterator[Job]:
        """Jobs on contiguous rows, which together do this one. Each is to be run before the next is asked for."""
        arrays, n = job._asdict(), job.x.shape[2]
        turned = [name for name in ("values", "indices") if _worth_turning(arrays[name].shape[2], n)]
        spaces = {
            name: device.allocate((1, self.rows, arrays[name].shape[2]), arrays[name].dtype) for name in (*turned, "x")
        }
        for at in blocks_of_rows(job, self.rows):
            part = job.of_rows(at)
            count = part.x.shape[1]
            staged = part._replace(**{name: space[:, :count] for name, space in spaces.items()})
            self._transpose(device, staged.x[0], part.x[0].T)
            yield staged
            for name in turned:
                self._transpose(device, getattr(part, name)[0].T, getattr(staged, name)[0])

    def _transpose(self, device: Device, dst: Array, src: Array) -> None:
        bits, cores = unsigned(src.dtype), cores_for(4 * src.size, src.size >> 12, self.cores)
        device.launch(transpose, cores, dst.view(bits), src.view(bits))


def _worth_turning(results: int, n: int) -> bool:
    """Results nearly as long as the rows are staged too, and turned back the same way."""
    return 16 * results > n
