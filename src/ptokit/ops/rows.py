"""The operators on NumPy arrays whose arguments have been checked."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import I64, Array, DType
from ptokit.ops import planner
from ptokit.ops.plans import NO_INDICES, Best, Job, Plan, Problem, Ranks, Runner


def outer_axes(rank: int, axis: int) -> int:
    """How many of the other axes make up `outer`. An array of up to three axes then never needs a copy."""
    return axis if axis + 1 < rank and (axis or rank != 3) else max(rank - 2, 0)


@functools.lru_cache(maxsize=1024)
def _grid(shape: tuple[int, ...], axis: int) -> tuple[int, int]:
    """How rows are numbered, as (outer, inner)."""
    split = outer_axes(len(shape), axis)
    others = shape[:axis] + shape[axis + 1 :]
    return math.prod(others[:split]), math.prod(others[split:])


def as_rows(x: Array, axis: int) -> Array:
    """The array with the axes (outer, inner, along the row): a view, unless its strides allow none."""
    rank = x.ndim
    if axis + 1 == rank:
        return x[None, None] if rank == 1 else x[None] if rank == 2 else x.reshape(*_grid(x.shape, axis), x.shape[-1])
    return x.transpose(*range(axis), *range(axis + 1, rank), axis).reshape(*_grid(x.shape, axis), x.shape[axis])


@functools.lru_cache(maxsize=1024, typed=True)
def _plan(goal: Best | Ranks, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType, cores: int) -> Plan:
    side_by_side = shape[1] > 1 and abs(strides[1]) < abs(strides[2])
    return planner.choose(Problem(goal, shape[0], shape[1], shape[2], dtype, cores, None, side_by_side)).plan


def run(runner: Runner, job: Job) -> None:
    """Plan a job and do it."""
    if job.values.size:
        x = job.x
        _plan(job.goal, x.shape, x.strides, x.dtype, get_num_threads()).run(runner, job)


def along(runner: Runner, goal: Any, x: Array, axis: int, count: int, given: Array) -> tuple[Array, Array]:
    """Values and indices, with `count` results in place of the axis."""
    shape = list(x.shape)
    shape[axis] = count
    values, indices = np.empty(shape, x.dtype), np.empty(shape, I64)
    run(runner, Job(goal, as_rows(values, axis), as_rows(indices, axis), as_rows(x, axis), given))
    return values, indices


def order_statistics(runner: Runner, rows: Array, ranks: Array, goal: Ranks) -> Array:
    """The values at `ranks` (see `Job`) of rows from `as_rows`, with the axes (rank, outer, inner).

    Neighbouring ranks that are listed next to each other share their work.
    """
    values = np.empty((goal.count, *rows.shape[:2]), rows.dtype)
    run(runner, Job(goal, values.transpose(1, 2, 0), NO_INDICES, rows, ranks))
    return values
