"""The routes that sort whole rows and then take the best k or the ranks, and those that tile short rows."""

from __future__ import annotations

from typing import ClassVar, NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.dtypes import F32, I32, Array
from ptokit.selection.plans import Best, Job, Problem
from ptokit.selection.targets.ascend import block_merge, estimates, merge_sort, picks, short_rows
from ptokit.selection.targets.ascend.launch import arrays_of, cores_of, spec_for, spec_of, target_of, teams_for
from ptokit.selection.targets.ascend.teams import NOTE_WIDTH

SMALL_BLOCK = 2048


class MergeSort(NamedTuple):
    """Sort each row on one core: TSORT32, then four-way merges between two buffers."""

    target: str
    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if problem.n > spec_for(problem).block:
            return None
        return cls(target_of(problem), min(cores_of(problem), problem.rows))

    def run(self, device: Device, job: Job) -> None:
        device.launch(merge_sort.merge_sort, self.cores, *arrays_of(job), spec=spec_of(self.target, job))

    def steps(self, problem: Problem) -> estimates.Steps:
        return estimates.merge_sort(problem, self.cores)


class BlockMerge(NamedTuple):
    """A team of cores sorts blocks of each row, then merges them through global memory with a barrier per level."""

    target: str
    teams: int
    team: int  # The cores in each.
    block: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        teams, team = teams_for(problem)
        block = SMALL_BLOCK if problem.n <= team * SMALL_BLOCK else spec_for(problem).block
        return cls(target_of(problem), teams, team, block)

    def run(self, device: Device, job: Job) -> None:
        spec, cores, n = spec_of(self.target, job), self.teams * self.team, job.x.shape[2]
        notes = device.allocate((2, cores, NOTE_WIDTH), I32)
        runs, orders = device.allocate((self.teams, 2, 2 * n), F32), device.allocate((self.teams, 2, n), I32)
        arguments = (*arrays_of(job), notes, runs, orders, self.team, self.block)
        device.launch(block_merge.block_merge, cores, *arguments, spec=spec)

    def steps(self, problem: Problem) -> estimates.Steps:
        return estimates.block_merge(problem, self.teams, self.team, self.block)


def _one_plane(array: Array) -> Array:
    return array.reshape(1, array.shape[0] * array.shape[1], array.shape[2])


class _Tiling(NamedTuple):
    target: str
    cores: int
    height: int  # The rows in a tile.


class Rows32(_Tiling):
    """Sort up to 128 rows of at most 32 elements with one TSORT32."""

    width: ClassVar[int] = 32
    across: ClassVar[bool] = False

    @classmethod
    def grid(cls, outer: int, inner: int) -> tuple[int, int]:
        """A tile's rows lie along the second of these."""
        return (outer, inner) if cls.across or inner >= outer else (inner, outer)

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if max(problem.n, problem.results) > cls.width or problem.dtype.itemsize > 4:
            return None
        return cls.tiled(problem, short_rows.TILE // cls.width)

    @classmethod
    def tiled(cls, problem: Problem, tallest: int) -> Self:
        (planes, rows), cores = cls.grid(problem.outer, problem.inner), cores_of(problem)
        height = min(-(-rows // max(cores // planes, 1)), tallest)
        return cls(target_of(problem), min(cores, planes * -(-rows // height)), height)

    def arrays(self, job: Job) -> list[Array]:
        values, indices, x, given = arrays_of(job)
        arrays = [values, indices, x, given]
        if self.across:
            arrays[:3] = [array.transpose(0, 2, 1) for array in arrays[:3]]
        elif self.grid(*x.shape[:2]) != x.shape[:2]:
            merges = all(array.flags.c_contiguous for array in arrays)
            arrays = [_one_plane(array) if merges else array.transpose(1, 0, 2) for array in arrays]
        return arrays

    def run(self, device: Device, job: Job) -> None:
        constants = {"spec": spec_of(self.target, job), "width": self.width, "across": self.across}
        device.launch(short_rows.short_rows, self.cores, *self.arrays(job), self.height, **constants)

    def tiles(self, problem: Problem) -> int:
        planes, rows = self.grid(problem.outer, problem.inner)
        return planes * -(-rows // self.height)

    def steps(self, problem: Problem) -> estimates.Steps:
        return estimates.short_rows(problem, self.cores, self.tiles(problem))


class Rows128(Rows32):
    """Sort up to 32 rows of at most 128 elements with one TSORT32 and one TMRGSORT."""

    width = 128


class Rows512(Rows32):
    """Sort up to 8 rows of at most 512 elements with one TSORT32 and two TMRGSORTs."""

    width = 512


class RepeatedArgmax(Rows32):
    """For a small k, search up to 64 short rows at once for their best, strike those out, and search again."""

    width = picks.WIDTHS[-1]

    @staticmethod
    def width_for(n: int) -> int:
        return next(width for width in picks.WIDTHS if width >= n)

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal, order = problem.goal, spec_for(problem).order
        if not (isinstance(goal, Best) and goal.ordered and goal.k <= picks.MOST):
            return None
        if problem.n > cls.width or order.last >= picks.TAKEN:
            return None
        return cls.tiled(problem, picks.TILE // cls.width_for(problem.n))

    def run(self, device: Device, job: Job) -> None:
        constants = {"spec": spec_of(self.target, job), "width": self.width_for(job.x.shape[2])}
        device.launch(picks.repeated_argmax, self.cores, *self.arrays(job), self.height, **constants)

    def steps(self, problem: Problem) -> estimates.Steps:
        return estimates.repeated_argmax(problem, self.cores, self.tiles(problem))


class Axis32(Rows32):
    """For an axis of at most 32 that is not the last: load 128 neighbouring rows, transpose them on chip and sort."""

    across = True


class Axis128(Axis32):
    """For an axis of at most 128 that is not the last: load 32 neighbouring rows, transpose them on chip and sort."""

    width = 128
