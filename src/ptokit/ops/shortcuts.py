"""Small calls on the CPU, which would spend most of their time on being planned.

When a call turns out to be one launch on the caller's own arrays, later calls like it go straight to that launch.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.dtypes import I64, Array
from ptokit.ops import rows
from ptokit.ops.plans import Job
from ptokit.ops.runners import cpu_launch, run_on_cpu

MOST_ELEMENTS = 1 << 13
_MOST_REMEMBERED = 1024
_AS_ROWS = {1: (None, None), 2: None}
_remembered: dict[tuple[Any, ...], tuple[Any, ...]] = {}
_empty = np.empty


def again(goal: Any, x: Array, given: Array) -> tuple[Array, Array] | None:
    """The results along the last axis of an aligned array, if a call like this one has been checked and run."""
    dtype = x.dtype
    shortcut = _remembered.get((goal, x.shape, x.strides, dtype))
    if shortcut is None:
        return None
    launch, shape, lift, scalars = shortcut
    values, indices = _empty(shape, dtype), _empty(shape, I64)
    launch(1, values[lift], indices[lift], x[lift], given, *scalars)
    return values, indices


def along(goal: Any, x: Array, axis: int, count: int, given: Array) -> tuple[Array, Array]:
    """`rows.along` on the CPU. Only the contents of `given` may vary between calls with one goal."""
    if x.size > MOST_ELEMENTS or x.ndim > 2 or axis + 1 < x.ndim:
        return rows.along(run_on_cpu, goal, x, axis, count, given)
    return again(goal, x, given) or _run_and_remember(goal, x, count, given)


def _run_and_remember(goal: Any, x: Array, count: int, given: Array) -> tuple[Array, Array]:
    shape, lift, calls = (*x.shape[:-1], count), _AS_ROWS[x.ndim], []
    values, indices = np.empty(shape, x.dtype), np.empty(shape, I64)
    job = Job(goal, values[lift], indices[lift], x[lift], given)

    def runner(kernel: Any, cores: int, /, *arguments: Any, **constants: Any) -> None:
        calls.append((kernel, cores, arguments, constants))
        run_on_cpu(kernel, cores, *arguments, **constants)

    rows.run(runner, job)
    if len(calls) == 1:
        kernel, cores, arguments, constants = calls[0]
        arrays, scalars = arguments[:4], arguments[4:]
        own_arrays = list(map(id, arrays)) == list(map(id, job[1:])) and np.ndarray not in map(type, scalars)
        if cores == 1 and own_arrays:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[goal, x.shape, x.strides, x.dtype] = (
                cpu_launch(kernel, arguments, constants),
                shape,
                lift,
                scalars,
            )
    return values, indices
