"""Groups along an axis of a Dask array, with labels in memory."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import dask.array
import numpy as np

from ptokit import arrays
from ptokit.backends.threads import one_thread
from ptokit.dtypes import I64, Array, DType
from ptokit.float_mode import in_default_float_mode
from ptokit.ops.groups import operators
from ptokit.ops.groups import quantiles as host_quantiles
from ptokit.ops.groups.arguments import Grouping
from ptokit.ops.quantiles.reduction import type_with_gaps, with_gaps_at
from ptokit.ops.quantiles.statistic import Statistic
from ptokit.ops.requests import Request, Shape
from ptokit.selection import calls
from ptokit.selection.plans import Best
from ptokit.selection.rows import other_axes
from ptokit.selection.targets.cpu.groups.labels import Labels

_OfBlock = Callable[[Grouping, Array, Array | None], Array]


def select(request: Request, by: Grouping, x: Any) -> tuple[Any, Any]:
    """Lazy values and indices."""
    pair = np.dtype([("value", arrays.element_type(x.dtype)), ("index", I64)])
    is_best = isinstance(request.goal, Best)
    if is_best and request.axis is not None and x.numblocks[request.axis] > 1:
        found = _best_over_chunks(request, by, x, pair)
    else:
        trailing = (request.width,) if is_best else ()
        found = _by_blocks(functools.partial(_selected, request, pair, 0), by, x, pair, (), trailing)
    return found["value"], found["index"]


def quantiles(statistic: Statistic, leading: Shape, by: Grouping, x: Any) -> Any:
    (dtype,) = statistic.layout(arrays.element_type(x.dtype))[1]
    if dtype != type_with_gaps(dtype):
        used = np.zeros(by.labels.groups, bool)
        used[by.labels.array[by.labels.array >= 0]] = True
        dtype = dtype if used.all() and type(x._meta) is np.ndarray else type_with_gaps(dtype)
    return _by_blocks(functools.partial(_quantiles, statistic, leading, dtype), by, x, dtype, leading, ())


def _quantiles(
    statistic: Statistic, leading: Shape, dtype: DType, by: Grouping, x: Array, valid: Array | None
) -> Array:
    """Masked elements may leave a group empty in one chunk alone, and yet all chunks must have one type."""
    found = host_quantiles.of_block(statistic, leading, by, x, valid)
    return found if found.dtype == dtype else with_gaps_at(found, False)


def _by_blocks(function: _OfBlock, by: Grouping, x: Any, dtype: DType, leading: Shape, trailing: Shape) -> Any:
    """Answer for each chunk by itself, which must hold whole rows."""
    if split := {axis: -1 for axis in by.axes if x.numblocks[axis] > 1}:
        raise ValueError(
            "this call with groups= needs each row of a Dask array in one chunk, since a group's ranks depend on all of"
            f" it; pass x.rechunk({split})"
        )
    last, kept, given = by.axes[-1] if by.axes else 0, other_axes(x.ndim, by.axes), _axis_names(x)
    ones = {f"{given[at]} kept": 1 for at in by.axes[:-1] if by.keepdims}
    first = {f"q {at}": extent for at, extent in enumerate(leading)}
    own = dict(zip(("group", "k"), (by.labels.groups, *trailing), strict=False))
    before = [given[at] if at in kept else f"{given[at]} kept" for at in range(last) if by.keepdims or at in kept]
    names, extents = [*first, *before, *own, *given[last + 1 :]], ones | first | own
    inputs = (x, given, _lazy_labels(by, -1), ["label"])
    task = functools.partial(_on_chunk, function, _without_labels(by))
    meta = np.empty((0,) * len(names), dtype)
    return dask.array.blockwise(task, names, *inputs, new_axes=extents, concatenate=True, meta=meta, token="groups")


def _best_over_chunks(request: Request, by: Grouping, x: Any, pair: DType) -> Any:
    """Each chunk's best of each group, and then the best of those, a few chunks at a time."""
    axis, sizes = by.axes[0], x.chunks[by.axes[0]]
    starts = dask.array.from_array(np.cumsum((0, *sizes[:-1])), chunks=1)
    given = _axis_names(x)
    names, along = [*given[:axis], "group", *given[axis:]], given[axis]
    meta = np.empty((0,) * len(names), pair)
    candidates = dask.array.blockwise(
        functools.partial(_best_of_chunk, request, pair, _without_labels(by)),
        names,
        *(x, given, _lazy_labels(by, (sizes,)), [along], starts, [along]),
        new_axes={"group": by.labels.groups},
        adjust_chunks={along: request.width},
        align_arrays=False,
        meta=meta,
        token="groups",
    )
    merge = functools.partial(_merged, request.goal, by.device)
    options = {"axis": axis + 1, "keepdims": True, "output_size": request.width, "dtype": pair, "meta": meta}
    return dask.array.reduction(candidates, _as_it_is, merge, combine=merge, name="groups", **options)


def _axis_names(x: Any) -> list[str]:
    return [f"axis {at}" for at in range(x.ndim)]


def _lazy_labels(by: Grouping, chunks: Any) -> Any:
    return dask.array.from_array(by.labels.array, chunks=chunks)


def _without_labels(by: Grouping) -> Grouping:
    """Labels travel as chunks of their own, and not inside every task."""
    return by._replace(labels=by.labels._replace(array=np.empty(0, I64)))


def _on_chunk(function: _OfBlock, by: Grouping, x: Any, labels: Array) -> Array:
    chunk = arrays.adapt(x, "each chunk of x").on_host("each chunk of x")
    with one_thread():
        return function(by._replace(labels=Labels(labels, *by.labels[1:])), chunk.array, chunk.valid)


def _selected(request: Request, pair: DType, start: int, by: Grouping, x: Array, valid: Array | None) -> Array:
    values, indices = operators.of_block(request, by, x, None if valid is None else request.rows_of_input(valid))
    return _paired(pair, values, np.where(indices < 0, -1, indices + start))


def _best_of_chunk(request: Request, pair: DType, by: Grouping, x: Any, labels: Array, start: Array) -> Array:
    return _on_chunk(functools.partial(_selected, request, pair, start.item()), by, x, labels)


def _paired(pair: DType, values: Array, indices: Array) -> Array:
    found = np.empty(values.shape, pair)
    found["value"], found["index"] = values, indices
    return found


def _as_it_is(candidates: Array, axis: Any, keepdims: bool) -> Array:
    return candidates


@in_default_float_mode
def _merged(goal: Any, device: Any, candidates: Array, axis: tuple[int], keepdims: bool) -> Array:
    """Candidates are in the order of their chunks, so that of two ties the earlier still wins."""
    values, origins = candidates["value"].copy(), candidates["index"]
    with one_thread():
        values, slots = calls.along(device, Best(goal.k, goal.descending), values, axis[0], goal.k, valid=origins >= 0)
    return _paired(candidates.dtype, values, np.where(slots < 0, -1, np.take_along_axis(origins, slots, axis[0])))
