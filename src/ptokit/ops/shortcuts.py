"""Small calls on the CPU, which would spend most of their time on being planned.

When a call turns out to be one launch on the caller's own arrays, later calls like it go straight to that launch.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.backends.device import CPU, load_on_cpu, loaded
from ptokit.dtypes import I64, Array
from ptokit.selection import calls
from ptokit.selection.plans import Job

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
    """`calls.along` on the CPU. Only the contents of `given` may vary between calls with one goal."""
    if x.size > MOST_ELEMENTS or x.ndim > 2 or axis + 1 < x.ndim:
        return calls.along(CPU, goal, x, axis, count, given)
    return again(goal, x, given) or _run_and_remember(goal, x, count, given)


def _run_and_remember(goal: Any, x: Array, count: int, given: Array) -> tuple[Array, Array]:
    shape, lift, recording = (*x.shape[:-1], count), _AS_ROWS[x.ndim], CPU.record()
    values, indices = np.empty(shape, x.dtype), np.empty(shape, I64)
    job = Job(goal, values[lift], indices[lift], x[lift], given)

    calls.run(recording, job)
    if len(recording.launches) == 1:
        kernel, cores, arguments, constants = recording.launches[0]
        arrays, scalars = arguments[:4], arguments[4:]
        own_arrays = list(map(id, arrays)) == list(map(id, job[1:])) and np.ndarray not in map(type, scalars)
        if cores == 1 and own_arrays:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[goal, x.shape, x.strides, x.dtype] = (
                loaded(load_on_cpu, kernel, arguments, constants),
                shape,
                lift,
                scalars,
            )
    return values, indices
