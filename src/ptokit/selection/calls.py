"""The operators on NumPy arrays whose arguments have been checked."""

from __future__ import annotations

import functools

import numpy as np

from ptokit.backends.device import Device
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import I64, Array, DType
from ptokit.selection import planner
from ptokit.selection.layouts import Layout, layout_of
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Plan, Problem, Ranks
from ptokit.selection.rows import as_rows
from ptokit.selection.views import slide_of


@functools.lru_cache(maxsize=1024, typed=True)
def _plan(goal: Best | Ranks, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType, cores: int) -> Plan:
    side_by_side = shape[1] > 1 and abs(strides[1]) < abs(strides[2])
    slide = slide_of(shape, strides, 2, dtype.itemsize)
    return planner.choose(Problem(goal, shape[0], shape[1], shape[2], dtype, cores, None, side_by_side, slide)).plan


def run(device: Device, job: Job, valid: Array | Layout | None = None, missing_last: bool = False) -> None:
    """Plan a job and do it.

    `valid` is a layout, or bools of the rows' shape that are False for the elements that take no part. Ranks count
    among the others, and may then be MIDDLE. A slot that nothing can fill gets the worst value, and index -1 or, with
    `missing_last`, a missing one's position.
    """
    if not (job.values.size or job.indices.size):
        return
    x, threads = job.x, get_num_threads()
    if valid is None:
        _plan(job.goal, x.shape, x.strides, x.dtype, threads).run(device, job)
        return
    from ptokit.selection.targets.cpu import masks

    layout = layout_of(valid)
    if not masks.ran_in_place(device, plan_for(job.goal, x, layout), job, layout, missing_last):
        for packed in masks.packed_jobs(device, job, layout, missing_last, threads):
            run(device, packed)


def plan_for(goal: Best | Ranks, x: Array, layout: Layout) -> Plan:
    return _plan(goal, layout.shape_of(x), x.strides, x.dtype, get_num_threads())


def along(
    device: Device,
    goal: Best | Ranks,
    x: Array,
    axis: int,
    count: int,
    given: Array = WHOLE_ROWS,
    valid: Array | None = None,
    missing_last: bool = False,
) -> tuple[Array, Array]:
    """Values and indices, with `count` results in place of the axis. `valid` has the shape of x; see `run`."""
    shape = list(x.shape)
    shape[axis] = count
    values, indices = np.empty(shape, x.dtype), np.empty(shape, I64)
    job = Job(goal, as_rows(values, axis), as_rows(indices, axis), as_rows(x, axis), given)
    run(device, job, None if valid is None else as_rows(valid, axis), missing_last)
    return values, indices


def order_statistics(
    device: Device, rows: Array, ranks: Array, goal: Ranks, valid: Array | Layout | None = None
) -> Array:
    """The values at `ranks` (see `Job`) of rows from `as_rows`, with the axes (rank, outer, inner).

    Neighbouring ranks that are listed next to each other share their work.
    """
    values = np.empty((goal.count, *rows.shape[:2]), rows.dtype)
    run(device, Job(goal, values.transpose(1, 2, 0), NO_INDICES, rows, ranks), valid)
    return values
