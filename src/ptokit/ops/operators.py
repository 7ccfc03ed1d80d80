"""topk, kthvalue, median, nanmedian and sort: adapt the array, check the arguments, plan, run, hand back."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit import arrays
from ptokit.arrays import Adapted, Place, tensors
from ptokit.arrays.columns import Column
from ptokit.arrays.gpu import check_library
from ptokit.arrays.jax_arrays import is_traced
from ptokit.backends.device import CPU
from ptokit.backends.notes import repeatable
from ptokit.dtypes import I64, Array
from ptokit.float_mode import in_default_float_mode
from ptokit.ops import blocks, requests, running
from ptokit.ops.requests import Call, Request, integer
from ptokit.ops.shortcuts import shortest
from ptokit.selection import calls
from ptokit.selection.layouts import layout_of_column
from ptokit.selection.plans import Selection

__all__ = ["Selection", "kthvalue", "median", "nanmedian", "select", "sort", "topk"]


def topk(
    x: Any,
    k: int,
    axis: int | None = -1,
    *,
    largest: bool = True,
    sorted: bool = True,
    lengths: Any = None,
    groups: Any = None,
    backend: str | None = None,
) -> Selection:
    """The k largest or smallest elements along an axis, best first.

    NaN is the greatest value, and among ties the lower index comes first. With `sorted=False` the same elements
    come in an unspecified order. `lengths` gives each row's valid prefix. Masked and null elements take no part.
    Slots that a row cannot fill get index -1 and the dtype's worst value.

    `groups` has an integer label for each position along the axis, from 0, or negative for no group. The axis then
    becomes one for the groups and one for k, and indices are still positions along the input's axis.
    """
    return shortest(_operate, x, ("topk", k, axis, largest, sorted), lengths, groups, backend)


def sort(x: Any, axis: int | None = -1, *, descending: bool = False, backend: str | None = None) -> Selection:
    """A stable sort along an axis. NaN is the greatest value, and masked and null elements come last."""
    return shortest(_operate, x, ("sort", axis, descending), None, None, backend)


def kthvalue(
    x: Any, k: int, axis: int | None = -1, *, keepdims: bool = False, groups: Any = None, backend: str | None = None
) -> Selection:
    """The k-th smallest element along an axis, counting from 1, as a stable sort would place it.

    With `groups`, as in `topk`, the axis becomes one for the groups.
    """
    return shortest(_operate, x, ("kthvalue", k, axis, keepdims), None, groups, backend)


def median(
    x: Any, axis: int | None = -1, *, keepdims: bool = False, groups: Any = None, backend: str | None = None
) -> Selection:
    """The lower middle element along an axis. For a row with a NaN, its first NaN. `groups` is as in `kthvalue`."""
    return shortest(_operate, x, ("median", axis, keepdims), None, groups, backend)


def nanmedian(
    x: Any, axis: int | None = -1, *, keepdims: bool = False, groups: Any = None, backend: str | None = None
) -> Selection:
    """The lower middle of the elements along an axis that are not NaN. For a row of NaNs, the first of them."""
    return shortest(_operate, x, ("nanmedian", axis, keepdims), None, groups, backend)


def _operate(x: Any, call: Call, lengths: Any, groups: Any, backend: str | None) -> Selection:
    """Where torch has to see the call, it becomes a custom op, whose kernel comes back to `select`."""
    if groups is not None:
        from ptokit.ops.groups.operators import operate

        return operate(call, x, lengths, groups, backend)  # type: ignore[no-any-return]
    running.check_backend(backend)
    if tensors.needs_custom_op(x, lengths):
        from ptokit.ops.torch.operators import dispatch

        return dispatch(call, x, lengths, backend)
    if tensors.in_compiled_region():
        from ptokit.arrays import uncompiled

        return uncompiled.call(_operate, x, call, lengths, None, backend)  # type: ignore[no-any-return]
    if is_traced(x, lengths, call):
        from ptokit.ops.jax import operators

        return operators.select(x, call, lengths, None, backend)
    source = arrays.adapt_in_place(x) if backend in (None, "cpu") else arrays.adapt(x)
    return select(call, source, None if lengths is None else arrays.adapt_bare(lengths, "lengths"), backend)


def select(call: Call, source: Adapted, lengths: Adapted | None, backend: str | None) -> Selection:
    """An operator on arrays that have been adapted."""
    if source.place is Place.GPU:
        check_library(source.array)
    call = requests.normalised(call, integer)
    request = requests.checked(call, tuple(source.array.shape))
    if source.place is Place.DASK:
        from ptokit.ops.chunked import dask_operators

        values, indices = dask_operators.select(running.device_for(backend), request, source.array, lengths)
    elif source.place is Place.GPU:
        from ptokit.ops.gpu import operators as gpu

        values, indices = gpu.select(backend, request, source.array, _lengths(lengths, source, request))
    elif source.place is Place.COLUMN:
        values, indices = _of_column(request, source.array, _lengths(lengths, source, request))
    elif blocks.are_needed(request, source, lengths, backend):
        values, indices = blocks.select(_on_host, backend, request, source, _lengths(lengths, source, request))
    else:
        values, indices = _on_host(backend, request, source, _lengths(lengths, source, request))
    return Selection(source.as_values(values), source.as_indices(indices))


def _lengths(lengths: Adapted | None, source: Adapted, request: Request) -> Any:
    """Each row's length with the axes (outer, inner), or None. On the host it is checked, and int64."""
    if lengths is None:
        return None
    if source.place is lengths.place is Place.GPU:
        from ptokit.ops.gpu import operators as gpu

        shape = requests.rows_shape(tuple(lengths.array.shape), tuple(source.array.shape), request.axis)
        return gpu.spread_lengths(lengths.array, shape, request)
    return requests.row_lengths(lengths, tuple(source.array.shape), request)


@in_default_float_mode
def _on_host(backend: str | None, request: Request, source: Adapted, lengths: Array | None) -> tuple[Array, Array]:
    x = arrays.addressable(source.array)
    valid = None if source.valid is None else request.rows_of_input(source.valid)
    values, indices = np.empty(request.shape, x.dtype), np.empty(request.shape, I64)
    job = request.job(values, indices, x, request.given(valid is not None) if lengths is None else lengths)
    running.run(backend, job, valid, request.missing_last)
    if valid is None and lengths is None:
        repeatable(1, (values, indices), (job.given,))
    return values, indices


@in_default_float_mode
def _of_column(request: Request, column: Column, lengths: Array | None) -> tuple[Array, Array]:
    values, indices = np.empty(request.shape, column.dtype), np.empty(request.shape, I64)
    job = request.job(values, indices, column.elements, request.given(True) if lengths is None else lengths)
    calls.run(CPU, job, layout_of_column(column), request.missing_last)
    return values, indices


for _operator in (topk, sort, kthvalue, median, nanmedian):  # What a kernel inlines when it calls one on a tile.
    vars(_operator)["on_tiles"] = f"ptokit.selection.tiles:{_operator.__name__}"
