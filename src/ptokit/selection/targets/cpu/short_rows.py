"""The routes for many short rows, which take a row in each vector lane."""

from __future__ import annotations

import functools
from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device
from ptokit.backends.notes import as_tables
from ptokit.dtypes import F64, I64, Array
from ptokit.selection import network, planner
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu import lanes, tournament
from ptokit.selection.targets.cpu.sizes import GRAIN, cores_for
from ptokit.selection.views import LEAST_LANES, Planes, planes_of, slide_in

_TABLE_BYTES = 1 << 17  # It stays in the second level of cache, with long lines that read memory in long runs.
_SORT_PAYS = {1: 1024, 2: 512, 4: 48, 8: 40}  # The longest contiguous row, by the size of an element.
_NETWORK_PAYS = {4: 448, 8: 192}  # The longest contiguous row for one rank, by the size of an element.


def _lanes_on_outer(problem: Problem) -> bool:
    return problem.inner < min(problem.outer, LEAST_LANES if problem.side_by_side else 4 * LEAST_LANES)


def _arrays(job: Job, lanes_on_outer: bool) -> list[Array]:
    return [array.swapaxes(0, 1) if lanes_on_outer else array for array in job[1:]]


@functools.lru_cache(maxsize=64)
def _each_position(n: int) -> Array:
    return np.arange(n, dtype=I64)


def _distinct(ranks: Array) -> tuple[int, ...]:
    return tuple(sorted(set(ranks.ravel().tolist())))


class Network(NamedTuple):
    """Sort many short rows at once with a min/max network, a row to each lane, as far as the ranks need."""

    cores: int
    lanes_on_outer: bool
    width: int  # Rows at a time.

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal, n = problem.goal, problem.n
        is_plain_sort = isinstance(goal, Best) and not (goal.with_indices or goal.descending)
        if not (isinstance(goal, Ranks) or is_plain_sort) or n > lanes.LONGEST_ROW:
            return None
        line_bytes = min((_TABLE_BYTES << problem.side_by_side) // n, lanes.LINE_BYTES) & -network.STRIP_BYTES
        width = line_bytes // max(problem.dtype.itemsize, 1 + goal.with_indices)
        cores = cores_for(problem.rows * (n + 8) * n.bit_length(), problem.rows // width, problem.cores)
        return cls(cores, _lanes_on_outer(problem), width)

    @staticmethod
    def pays(problem: Problem) -> bool:
        """Its cost for an element grows with n, and with the element's size, but hardly with the number of ranks."""
        longest = _NETWORK_PAYS.get(problem.dtype.itemsize, lanes.LONGEST_ROW) << (problem.dtype == F64)
        enough = max(problem.outer, problem.inner) >= LEAST_LANES << (problem.n > 128)
        if isinstance(problem.goal, Best):
            return enough and problem.n <= _SORT_PAYS[problem.dtype.itemsize] << 3 * problem.side_by_side
        return enough and problem.n <= longest * problem.results << problem.side_by_side

    def run(self, device: Device, job: Job) -> None:
        goal, (values, indices, x, ranks), n = job.goal, _arrays(job, self.lanes_on_outer), job.x.shape[2]
        if isinstance(goal, Best):
            device.launch(
                lanes.sort_across, self.cores, values, x, *as_tables(network.steps_for(n, range(n))), self.width
            )
            return
        wanted = range(n) if ranks.size > ranks.shape[2] else _distinct(ranks)
        steps = network.steps_for(n, range(n // 2 + 1) if goal.nans is Nans.MEDIAN_OF_REST else wanted)
        found, offsets = (indices, None) if goal.with_indices else (None, self._offsets(x))
        arguments = (values, found, x, ranks, *as_tables(offsets, steps), self.width)
        device.launch(lanes.select_across, self.cores, *arguments, nans=goal.nans)

    def blend(
        self,
        device: Device,
        results: Array,
        empties: Array | None,
        x: Array,
        ranks: Array,
        weights: Array | None,
        offsets: Array | None,
    ) -> None:
        """Launch `lanes.blend_across`."""
        n = x.shape[2] if offsets is None else len(offsets)
        steps = network.steps_for(n, _distinct(ranks) if empties is None else range(int(ranks.max()) + 1))
        tables = as_tables(self._offsets(x) if offsets is None else offsets, steps)
        arguments = (results, empties, x, ranks, weights, *tables, self.width)
        device.launch(lanes.blend_across, self.cores, *arguments, paired=len(ranks) > results.shape[2])

    @staticmethod
    def _offsets(x: Array) -> Array | None:
        """Rows that lie side by side need no copy before the network."""
        return _each_position(x.shape[2]) if abs(x.strides[1]) <= abs(x.strides[2]) else None


def in_lanes(x: Array, axes: tuple[int, ...], count: int, cores: int) -> tuple[Planes, Network] | None:
    """How to find `count` quantiles of each row along some axes with `Network.blend`, if that is the best way."""
    if len(axes) == x.ndim or slide_in(x, axes):
        return None
    planes = planes_of(x.shape, x.strides, axes)
    outer, inner = planes.outer.extent, planes.inner.extent
    side_by_side = len(planes.window) > 1 or abs(planes.inner.stride) <= planes.window[0].stride
    plan = planner.choose(
        Problem(Ranks(count, with_indices=False), outer, inner, planes.n, x.dtype, cores, None, side_by_side)
    ).plan
    is_launched_rarely = outer * inner * planes.n >= min(x.size, GRAIN // 4)
    return (planes, plan) if isinstance(plan, Network) and is_launched_rarely else None


class Tournament(NamedTuple):
    """Keep the best few of many short rows at once with min/max networks, a row to each lane."""

    cores: int
    lanes_on_outer: bool
    grouped: bool
    width: int  # Rows at a time.

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal, n = problem.goal, problem.n
        if not isinstance(goal, Best) or goal.k > tournament.MOST_K or n > tournament.LONGEST_ROW:
            return None
        width = 64 if problem.side_by_side or problem.dtype.itemsize <= 2 else 32
        cores = cores_for(4 * problem.rows * (n + 8 * goal.k), problem.rows // width, problem.cores)
        return cls(cores, _lanes_on_outer(problem), 2 * n >= 7 * tournament.GROUP * goal.k, width)

    def pays(self, problem: Problem) -> bool:
        """Its time goes with how often a record meets a bank, and with whole blocks of rows."""
        n, k, size = problem.n, problem.results, problem.dtype.itemsize
        merges = (n // tournament.GROUP + tournament.GROUP * k if self.grouped else n) * -(-k // network.WAYS)
        enough = max(problem.outer, problem.inner) >= (LEAST_LANES if n <= 16 else 3 * self.width // 4)
        is_one_read = k == 1 and n * size >= 256 and not problem.side_by_side  # Another route needs no more.
        return (
            enough
            and not is_one_read
            and merges <= (384 if problem.side_by_side or size <= 2 else 256 if size == 4 else 80)
        )

    def run(self, device: Device, job: Job) -> None:
        goal, (values, indices, x, lengths) = job.goal, _arrays(job, self.lanes_on_outer)
        arguments = (values, indices, x, lengths if lengths.size else None, goal.k, self.grouped, goal.ordered)
        device.launch(tournament.top_k_across, self.cores, *arguments, descending=goal.descending, width=self.width)
