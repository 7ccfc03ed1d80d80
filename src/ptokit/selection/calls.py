"""The operators on NumPy arrays whose arguments have been checked."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ptokit.backends.device import Device
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import I64, Array, DType
from ptokit.selection import planner
from ptokit.selection.plans import NO_INDICES, Best, Job, Plan, Problem, Ranks
from ptokit.selection.rows import as_rows


@functools.lru_cache(maxsize=1024, typed=True)
def _plan(goal: Best | Ranks, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType, cores: int) -> Plan:
    side_by_side = shape[1] > 1 and abs(strides[1]) < abs(strides[2])
    return planner.choose(Problem(goal, shape[0], shape[1], shape[2], dtype, cores, None, side_by_side)).plan


def run(device: Device, job: Job) -> None:
    """Plan a job and do it."""
    if job.values.size:
        x = job.x
        _plan(job.goal, x.shape, x.strides, x.dtype, get_num_threads()).run(device, job)


def along(device: Device, goal: Any, x: Array, axis: int, count: int, given: Array) -> tuple[Array, Array]:
    """Values and indices, with `count` results in place of the axis."""
    shape = list(x.shape)
    shape[axis] = count
    values, indices = np.empty(shape, x.dtype), np.empty(shape, I64)
    run(device, Job(goal, as_rows(values, axis), as_rows(indices, axis), as_rows(x, axis), given))
    return values, indices


def order_statistics(device: Device, rows: Array, ranks: Array, goal: Ranks) -> Array:
    """The values at `ranks` (see `Job`) of rows from `as_rows`, with the axes (rank, outer, inner).

    Neighbouring ranks that are listed next to each other share their work.
    """
    values = np.empty((goal.count, *rows.shape[:2]), rows.dtype)
    run(device, Job(goal, values.transpose(1, 2, 0), NO_INDICES, rows, ranks))
    return values
