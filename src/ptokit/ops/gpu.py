"""An operator's call on a GPU: on the caller's own device and stream, or on a copy of a host array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ptokit.arrays import Adapted, Place, addressable, element_type
from ptokit.arrays.gpu import as_default_integers, check_library, clamped, empty_beside, working_beside
from ptokit.backends.cuda import staging
from ptokit.backends.cuda.device import Gpu
from ptokit.device_arrays import DeviceArray, from_dlpack
from ptokit.dtypes import I64, Array
from ptokit.ops.requests import Request, Shape
from ptokit.selection import planner, rows
from ptokit.selection.plans import Best, Job, Problem


def select(backend: str | None, request: Request, source: Adapted, lengths: Any) -> tuple[Any, Any]:
    """Values and indices, in the memory that the input is in."""
    if source.place is Place.GPU and backend not in (None, "cuda"):
        raise ValueError(f"an array on a GPU needs backend='cuda' or None, not {backend!r}; or copy it to the host")
    if source.valid is not None:
        raise TypeError("backend='cuda' cannot heed a mask or nulls; leave out backend")
    x, axis = (source.array.reshape(-1), 0) if request.axis is None else (source.array, request.axis)
    given = request.given() if lengths is None else lengths
    shape = (*x.shape[:axis], request.width, *x.shape[axis + 1 :])
    if source.place is Place.HOST:
        values, indices = _of_host_array(request, addressable(x), axis, shape, given)
    else:
        values, indices = _of_device_array(request, x, axis, shape, given)
    if shape != request.shape:
        values, indices = values.reshape(request.shape), indices.reshape(request.shape)
    return values, as_default_integers(indices)


def clamped_lengths(lengths: Any, shape: Shape, request: Request) -> DeviceArray:
    """Lengths for rows of a shape, with the axes (outer, inner). To refuse a value would take a wait for the GPU."""
    split = rows.outer_axes(len(shape) + 1, request.axis or 0)
    check_library(lengths)
    with working_beside(lengths):
        if from_dlpack(lengths, "lengths").dtype.kind not in "iu":
            raise TypeError(f"lengths must be integers, not {lengths.dtype}")
        spread = clamped(lengths, request.n, shape)
        return from_dlpack(spread.reshape(math.prod(shape[:split]), math.prod(shape[split:])), "lengths")


def _of_host_array(request: Request, x: Array, axis: int, shape: Shape, given: Array) -> tuple[Array, Array]:
    results = np.empty(shape, x.dtype), np.empty(shape, I64)
    with staging.queue_for(()) as queue:
        if math.prod(shape):
            device, dense = Gpu(queue), np.ascontiguousarray(x)
            outputs = [device.allocate(shape, result.dtype) for result in results]
            _run(device, request, axis, given, *outputs, *staging.uploaded(queue, [dense]))
            for result, output in zip(results, outputs, strict=True):
                staging.download(queue, result, output)
    return results


def _of_device_array(request: Request, x: Any, axis: int, shape: Shape, given: Any) -> tuple[Any, Any]:
    """Torch and CuPy reuse memory in stream order, so arrays may be dropped while launches still wait to use them."""
    with working_beside(x):
        source = from_dlpack(x, "x")
        results = empty_beside(x, shape, element_type(source.dtype)), empty_beside(x, shape, I64)
        if not math.prod(shape):
            return results
        if rows.device_rows(source, axis) is None:
            source = from_dlpack(x.reshape(-1).reshape(source.shape), "x")
        outputs = [from_dlpack(result, "a result") for result in results]
        with staging.queue_for((source, given)) as queue:
            device = Gpu(queue, lambda shape, dtype, name: from_dlpack(empty_beside(x, shape, dtype), name))
            _run(device, request, axis, given, *outputs, source)
            if source.foreign or getattr(given, "foreign", False):
                queue.synchronise()
    return results


def _run(device: Gpu, request: Request, axis: int, given: Any, *values_indices_x: DeviceArray) -> None:
    values, indices, x = (rows.device_rows(array, axis) for array in values_indices_x)
    assert values and indices and x
    goal = request.goal
    if isinstance(goal, Best) and isinstance(given, np.ndarray) and given.size:
        (given,) = staging.uploaded(device.queue, [given])
    outer, inner, n = x.shape
    plan = planner.choose(Problem(goal, outer, inner, n, x.dtype, device.queue.device.processors, "cuda")).plan
    plan.run(device, Job._make((goal, values, indices, x, given)))
