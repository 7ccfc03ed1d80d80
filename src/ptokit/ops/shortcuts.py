"""The short path for a call on the CPU that repeats an earlier one, but for the contents of its array.

It is not checked again. If it was small, and turned out to be one launch on the caller's own arrays, it is not
planned again either, but goes straight to that launch.
"""

from __future__ import annotations

import operator
import sys
from typing import Any, NamedTuple

import numpy as np

from ptokit import ir
from ptokit.arrays import is_list_of_numbers
from ptokit.arrays.tensors import is_plain
from ptokit.backends.device import CPU, InputChanged, RecordedLaunch, load_on_cpu, loaded
from ptokit.dtypes import I64, Array
from ptokit.errors import KernelError
from ptokit.float_mode import in_default_float_mode
from ptokit.ops.requests import Call, Request, Shape, in_place_of
from ptokit.selection import calls
from ptokit.selection.plans import Job, Selection
from ptokit.selection.rows import axis_last

_SMALL = 1 << 13  # Elements. Up to here no plan depends on the number of threads.
_MOST_REMEMBERED = 1024

# Looking these up would be a measurable part of a call.
_modules, _ndarray, _empty = sys.modules, np.ndarray, np.empty
_new = tuple.__new__  # Makes a named tuple in half the time that its own constructor takes.


class _Shortcut(NamedTuple):
    launch: ir.Launch  # Takes the number of cores, the values, the indices, the input and `last_arguments`.
    shape: Shape  # Of the results.
    input_index: Any  # Gives the view of the input that `launch` takes.
    result_index: Any
    last_arguments: tuple[Any, ...]


_remembered: dict[tuple[Any, ...], tuple[Any, ...]] = {}


def repeated(call: Call, x: Any) -> Selection | None:
    """The results for a NumPy array, a short list or a plain tensor, if a call like this one has been run."""
    if "torch._dynamo" in _modules and _modules["torch"].compiler.is_dynamo_compiling():  # `is_compiling`, inlined.
        return None
    try:
        if type(x) is _ndarray:
            array, torch = x, None
        elif type(x) is list and len(x) <= _SMALL and is_list_of_numbers(x):
            array, torch = np.asarray(x), None
        elif (torch := _modules.get("torch")) and is_plain(x) and x.is_cpu:
            array = x.numpy()
        else:
            return None
        dtype = array.dtype
        launch, shape, input_index, result_index, last_arguments = _remembered[call, array.shape, array.strides, dtype]
    except (AttributeError, KeyError, RuntimeError, TypeError):  # Whatever is wrong, the long way will say so.
        return None
    if not array.flags.aligned:
        return None
    values, indices = _empty(shape, dtype), _empty(shape, I64)
    try:
        launch(1, values[result_index], indices[result_index], array[input_index], *last_arguments)
    except KernelError as fault:
        raise InputChanged from fault
    if torch:
        from_numpy = torch.from_numpy
        return _new(Selection, (from_numpy(values), from_numpy(indices)))
    return _new(Selection, (values, indices) if shape else (values[()], indices[()]))


def select(call: Call, request: Request, x: Array) -> tuple[Array, Array]:
    """The results of a call that has been checked, which is remembered."""
    if found := repeated(call, x):
        return (found[0], found[1]) if request.shape else (np.asarray(found[0]), np.asarray(found[1]))
    values, indices = np.empty(request.shape, x.dtype), np.empty(request.shape, I64)
    job = request.job(values, indices, x, request.given())
    launch, last_arguments = _first_run(job)
    input_index, result_index = _added_axes(x.shape, job.x.shape), _added_axes(request.shape, job.values.shape)
    if request.axis not in (None, x.ndim - 1) or input_index is ... or result_index is ...:
        launch, input_index, result_index = _on_rows(launch, request, x.shape, job), ..., ...
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    shortcut = _Shortcut(launch, request.shape, input_index, result_index, last_arguments)
    _remembered[call, x.shape, x.strides, x.dtype] = tuple(shortcut)  # A plain tuple unpacks faster.
    return values, indices


@in_default_float_mode
def _first_run(job: Job) -> tuple[ir.Launch, tuple[Any, ...]]:
    """Do a job, and find the quickest way to do another like it."""
    if job.x.size > _SMALL:  # A record would keep every workspace alive.
        calls.run(CPU, job)
    else:
        calls.run(recording := CPU.record(), job)
        if len(recording.launches) == 1 and _takes_only_the_job(recording.launches[0], job):
            kernel, _, arguments, constants = recording.launches[0]
            last_arguments = tuple(argument for argument in arguments[3:] if argument is not None)
            return loaded(load_on_cpu, kernel, arguments, constants), last_arguments
    return _plan_and_run, (job.given, job.goal)


def _takes_only_the_job(launch: RecordedLaunch, job: Job) -> bool:
    own_arrays = all(map(operator.is_, launch.arguments, (job.values, job.indices, job.x, job.given)))
    return launch.cores == 1 and own_arrays and np.ndarray not in map(type, launch.arguments[4:])


@in_default_float_mode
def _plan_and_run(_: int, /, *arguments: Any) -> None:
    values, indices, x, given, goal = arguments
    calls.run(CPU, Job(goal, values, indices, x, given))


def _added_axes(shape: Shape, rows: Shape) -> Any:
    """The index that gives an array the shape `rows` by only adding axes, or `...` if there is none."""
    added = (None,) * (3 - len(shape))
    if (1,) * len(added) + shape == rows:
        return None if len(added) == 1 else added
    return (*added[1:], ..., None) if (1,) * len(added[1:]) + shape + (1,) == rows else ...


def _on_rows(launch: ir.Launch, request: Request, shape: Shape, job: Job) -> ir.Launch:
    """A launch that first makes the views that `job` has, with their shapes worked out once."""
    with_axis = in_place_of(shape, request.axis, request.width)
    moved = axis_last(len(shape), request.axis) if request.axis is not None else None
    input_rows, result_rows = job.x.shape, job.values.shape

    def on_rows(cores: int, /, *arguments: Any) -> None:
        values, indices, x, *others = arguments
        if moved:
            values, indices = values.reshape(with_axis).transpose(moved), indices.reshape(with_axis).transpose(moved)
            x = x.transpose(moved)
        launch(cores, values.reshape(result_rows), indices.reshape(result_rows), x.reshape(input_rows), *others)

    return on_rows
