"""An operator's call on a GPU: on the caller's own device and stream, or on a copy of a host array."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ptokit.backends.cuda import staging
from ptokit.backends.cuda.device import Gpu
from ptokit.device_arrays import DeviceArray, from_dlpack, library_of, on_own_device
from ptokit.dtypes import I64, Array, DType
from ptokit.ops import arrays
from ptokit.selection import planner, rows
from ptokit.selection.plans import Best, Job, Problem, Ranks


def _empty_like(x: Any, shape: tuple[int, ...], dtype: DType) -> Any:
    library = library_of(x)
    if library == "torch":
        return x.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    if library == "cupy":
        return sys.modules["cupy"].empty(shape, dtype)
    return sys.modules["jax"].numpy.zeros(shape, dtype, device=x.device)


def _run(device: Gpu, goal: Best | Ranks, axis: int, given: Any, *values_indices_x: DeviceArray) -> None:
    values, indices, x = (rows.device_rows(array, axis) for array in values_indices_x)
    assert values and indices and x
    if isinstance(goal, Best) and isinstance(given, np.ndarray) and given.size:
        (given,) = staging.uploaded(device.queue, [given])
    outer, inner, n = x.shape
    plan = planner.choose(Problem(goal, outer, inner, n, x.dtype, device.queue.device.processors, "cuda")).plan
    plan.run(device, Job._make((goal, values, indices, x, given)))


def _with_count(shape: Sequence[int], axis: int, count: int) -> tuple[int, ...]:
    return (*shape[:axis], count, *shape[axis + 1 :])


def _along_host_array(goal: Best | Ranks, x: Array, axis: int, count: int, given: Array) -> tuple[Array, Array]:
    results = [np.empty(_with_count(x.shape, axis, count), dtype) for dtype in (x.dtype, I64)]
    with staging.queue_for(()) as queue:
        if results[0].size:
            device, dense = Gpu(queue), np.ascontiguousarray(x)
            outputs = [device.allocate(result.shape, result.dtype) for result in results]
            _run(device, goal, axis, given, *outputs, *staging.uploaded(queue, [dense]))
            for result, output in zip(results, outputs, strict=True):
                staging.download(queue, result, output)
    return results[0], results[1]


def plain(x: Any) -> Any:
    """A caller's device array, as DLPack can describe it."""
    library = library_of(x)
    if library is None:
        raise TypeError(
            f"on a GPU ptokit takes torch, CuPy and JAX arrays, not {type(x).__name__}; use their from_dlpack"
        )
    return x.detach().resolve_neg() if library == "torch" else x


def _wide_integers(x: Any) -> contextlib.AbstractContextManager[Any]:
    return sys.modules["jax"].enable_x64(True) if library_of(x) == "jax" else contextlib.nullcontext()


def lengths_on_gpu(lengths: Any, shape: tuple[int, ...], axis: int) -> DeviceArray:
    """The lengths with the axes (outer, inner). To refuse a value would take a wait, so they are clamped instead."""
    lengths, others = plain(lengths), (*shape[:axis], *shape[axis + 1 :])
    if from_dlpack(lengths, "lengths").dtype.kind not in "iu":
        raise TypeError(f"lengths must be integers, not {lengths.dtype}")
    try:
        np.broadcast_to(np.broadcast_to(0, lengths.shape), others)
    except ValueError:
        raise ValueError(f"lengths has shape {tuple(lengths.shape)}, but the rows have shape {others}") from None
    split, library = rows.outer_axes(len(shape), axis), library_of(lengths)
    module = sys.modules["jax.numpy" if library == "jax" else str(library)]
    with on_own_device(lengths), _wide_integers(lengths):
        wide = lengths.long() if library == "torch" else lengths.astype(I64)
        spread = module.broadcast_to(wide.clip(0, shape[axis]), others)
        return from_dlpack(spread.reshape(math.prod(others[:split]), math.prod(others[split:])), "lengths")


def _along_device_array(goal: Best | Ranks, x: Any, axis: int, count: int, given: Any) -> tuple[Any, Any]:
    """Torch and CuPy reuse memory in stream order, so arrays may be dropped while launches still wait to use them."""
    with on_own_device(x), _wide_integers(x):
        source = from_dlpack(x, "x")
        dtype, shape = arrays.element_type(source.dtype), _with_count(source.shape, axis, count)
        results = _empty_like(x, shape, dtype), _empty_like(x, shape, I64)
        if not math.prod(shape):
            return results
        if rows.device_rows(source, axis) is None:
            source = from_dlpack(x.reshape(-1).reshape(source.shape), "x")
        outputs = [from_dlpack(result, "a result") for result in results]
        with staging.queue_for((source, given)) as queue:
            device = Gpu(queue, lambda shape, dtype, name: from_dlpack(_empty_like(x, shape, dtype), name))
            _run(device, goal, axis, given, *outputs, source)
            if source.foreign or getattr(given, "foreign", False):
                queue.synchronise()
    return results


def along(backend: str | None, goal: Best | Ranks, x: Any, axis: int, count: int, given: Any) -> tuple[Any, Any]:
    """As `calls.along`, for a host array or for what `plain` returned."""
    if type(x) is np.ndarray:
        return _along_host_array(goal, x, axis, count, given)
    if backend not in (None, "cuda"):
        raise ValueError(f"an array on a GPU needs backend='cuda' or None, not {backend!r}; or copy it to the host")
    values, indices = _along_device_array(goal, x, axis, count, given)
    # JAX has no use for int64 unless it is set up for it.
    return values, indices.astype(int) if library_of(x) == "jax" else indices
