"""An operator's call on a GPU: on the caller's own device and stream, or on a copy of a host array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ptokit.arrays import element_type
from ptokit.arrays.gpu import as_default_integers, check_library, clamped, empty_beside, working_beside
from ptokit.backends.cuda import staging
from ptokit.backends.cuda.device import Gpu
from ptokit.backends.device import CPU
from ptokit.backends.threads import get_num_threads
from ptokit.device_arrays import DeviceArray, from_dlpack
from ptokit.dtypes import I64, Array
from ptokit.ops.requests import Request, Shape, in_place_of
from ptokit.selection import planner, rows
from ptokit.selection.layouts import Layout
from ptokit.selection.plans import Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu.masks import packed_jobs


def select(backend: str | None, request: Request, x: Any, lengths: Any) -> tuple[Any, Any]:
    """Values and indices for an array on a GPU, as arrays of its own library."""
    if backend not in (None, "cuda"):
        raise ValueError(f"an array on a GPU needs backend='cuda' or None, not {backend!r}; or copy it to the host")
    x, axis = (x.reshape(-1), 0) if request.axis is None else (x, request.axis)
    shape = in_place_of(tuple(x.shape), axis, request.width)
    values, indices = _of_device_array(request.goal, x, axis, shape, request.given() if lengths is None else lengths)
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


def run_on_copy(job: Job, valid: Array | None, missing_last: bool) -> None:
    """As `calls.run`, but on a GPU. The valid elements of a row are packed on the host, where its mask is."""
    whole = valid is None or not job.values.size
    for packed in [job] if whole else packed_jobs(CPU, job, Layout(valid), missing_last, get_num_threads()):
        if isinstance(packed.goal, Best) or packed.given.size <= 1:
            _there_and_back(packed)
            continue
        for rank in np.unique(packed.given):  # A launch takes one rank for all of its rows.
            chosen = packed.given[..., 0] == rank
            values, indices, x = (array[chosen][None] for array in (packed.values, packed.indices, packed.x))
            _there_and_back(Job(packed.goal, values, indices, x, np.array(rank, ndmin=3)))
            packed.values[chosen], packed.indices[chosen] = values[0], indices[0]


def _there_and_back(job: Job) -> None:
    with staging.queue_for(()) as queue:
        if job.values.size:
            device, results = Gpu(queue), (job.values, job.indices)
            outputs = [device.allocate(result.shape, result.dtype) for result in results]
            _run(device, job.goal, 2, job.given, *outputs, *staging.uploaded(queue, [np.ascontiguousarray(job.x)]))
            for result, output in zip(results, outputs, strict=True):
                dense = result if result.flags.c_contiguous else np.empty(result.shape, result.dtype)
                staging.download(queue, dense, output)
                if dense is not result:
                    result[...] = dense


def _of_device_array(goal: Best | Ranks, x: Any, axis: int, shape: Shape, given: Any) -> tuple[Any, Any]:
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
            _run(device, goal, axis, given, *outputs, source)
            if source.foreign or getattr(given, "foreign", False):
                queue.synchronise()
    return results


def _run(device: Gpu, goal: Best | Ranks, axis: int, given: Any, *values_indices_x: DeviceArray) -> None:
    values, indices, x = (rows.device_rows(array, axis) for array in values_indices_x)
    assert values and indices and x
    if isinstance(goal, Best) and isinstance(given, np.ndarray) and given.size:
        (given,) = staging.uploaded(device.queue, [given])
    outer, inner, n = x.shape
    plan = planner.choose(Problem(goal, outer, inner, n, x.dtype, device.queue.device.processors, "cuda")).plan
    plan.run(device, Job._make((goal, values, indices, x, given)))
