"""The short path for small calls on the CPU, which would spend most of their time on being checked and planned.

When a call turns out to be one launch on the caller's own arrays, later calls like it go straight to that launch.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptokit import ir
from ptokit.arrays.tensors import is_compiling, is_plain
from ptokit.backends.device import CPU, load_on_cpu, loaded
from ptokit.dtypes import I64, Array
from ptokit.float_mode import in_default_float_mode
from ptokit.ops.requests import Call, Request, Selection, Shape
from ptokit.selection import calls
from ptokit.selection.plans import Job
from ptokit.selection.rows import as_rows

_MOST_ELEMENTS = 1 << 13
_MOST_REMEMBERED = 1024

# Looking these up would be a measurable part of a call.
_modules, _ndarray, _empty = sys.modules, np.ndarray, np.empty
_new = tuple.__new__  # Makes a named tuple in half the time that its own constructor takes.


class _Shortcut(NamedTuple):
    launch: ir.Launch
    shape: Shape  # Of the results.
    input_rows: Callable[[Array], Array]
    result_rows: Callable[[Array], Array]
    last_arguments: tuple[Any, ...]


_remembered: dict[tuple[Any, ...], tuple[Any, ...]] = {}


def is_small(x: Array) -> bool:
    return x.size <= _MOST_ELEMENTS


def repeated(call: Call, x: Any) -> Selection | None:
    """The results for a NumPy array or a plain tensor, if a call like this one has been checked and run."""
    if "torch._dynamo" in _modules and is_compiling():
        return None
    if type(x) is _ndarray:
        array = x
    elif type(x) is getattr(_modules.get("torch"), "Tensor", None) and is_plain(x) and x.is_cpu:
        try:
            array = x.numpy()
        except (TypeError, RuntimeError):
            return None
    else:
        return None
    dtype = array.dtype
    shortcut = _remembered.get((call, array.shape, array.strides, dtype))
    if shortcut is None or not array.flags.aligned:
        return None
    launch, shape, input_rows, result_rows, last_arguments = shortcut
    values, indices = _empty(shape, dtype), _empty(shape, I64)
    launch(1, result_rows(values), result_rows(indices), input_rows(array), *last_arguments)
    if array is not x:
        from_numpy = _modules["torch"].from_numpy
        return _new(Selection, (from_numpy(values), from_numpy(indices)))
    return _new(Selection, (values, indices) if shape else (values[()], indices[()]))


def select(call: Call, request: Request, x: Array) -> tuple[Array, Array]:
    """The results of a checked call on a small array, which is remembered if it can be."""
    found = repeated(call, x)
    return (np.asarray(found[0]), np.asarray(found[1])) if found else _run_and_remember(call, request, x)


@in_default_float_mode
def _run_and_remember(call: Call, request: Request, x: Array) -> tuple[Array, Array]:
    axis = request.axis
    others = () if axis is None else x.shape[:axis] + x.shape[axis + 1 :]
    input_rows = _view_as_rows(x.shape, others, axis, request.n)
    result_rows = _view_as_rows(request.shape, others, axis, request.width)
    values, indices, recording = np.empty(request.shape, x.dtype), np.empty(request.shape, I64), CPU.record()
    job = Job(request.goal, result_rows(values), result_rows(indices), input_rows(x), request.given())
    calls.run(recording, job)
    if len(recording.launches) == 1:
        kernel, cores, arguments, constants = recording.launches[0]
        on_the_jobs_arrays = all(map(operator.is_, arguments, (job.values, job.indices, job.x, job.given)))
        if cores == 1 and on_the_jobs_arrays and np.ndarray not in map(type, arguments[4:]):
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            launch = loaded(load_on_cpu, kernel, arguments, constants)
            shortcut = _Shortcut(launch, request.shape, input_rows, result_rows, arguments[3:])
            _remembered[call, x.shape, x.strides, x.dtype] = tuple(shortcut)  # A plain tuple unpacks faster.
    return values, indices


def _view_as_rows(shape: Shape, others: Shape, axis: int | None, length: int) -> Callable[[Array], Array]:
    """What gives an array of this shape the axes (outer, inner, along the row). Adding axes is the quickest way."""
    at = axis or 0
    if at == len(others) <= 2:
        before = (None,) * (2 - at)
        if shape == (*others, length):
            return operator.itemgetter(before[0] if len(before) == 1 else before)
        if shape == others:
            return operator.itemgetter((*before, ..., None))
    return functools.partial(_reshaped_as_rows, (*others[:at], length, *others[at:]), at)


def _reshaped_as_rows(shape: Shape, axis: int, array: Array) -> Array:
    return as_rows(array.reshape(shape), axis)
