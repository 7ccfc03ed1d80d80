"""topk, kthvalue and the medians of each group."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit import arrays
from ptokit.arrays import Adapted, Place, tensors
from ptokit.arrays.jax_arrays import is_traced
from ptokit.dtypes import Array
from ptokit.float_mode import in_default_float_mode
from ptokit.ops import requests, running
from ptokit.ops.groups.arguments import Grouping, grouping
from ptokit.ops.requests import Call, Request, Shape
from ptokit.selection.plans import Best, Selection
from ptokit.selection.targets.cpu.groups import operators


@tensors.outside_graphs  # The results' shape depends on the labels' values.
def operate(call: Call, x: Any, lengths: Any, groups: Any, backend: str | None) -> Selection:
    running.check_backend(backend)
    if is_traced(x, lengths, groups, call):
        from ptokit.ops.jax.operators import select

        return select(x, call, lengths, groups, backend)
    differentiated = tensors.is_only_differentiated(x)
    source, call = arrays.adapt(x.detach() if differentiated else x), requests.normalised(call, requests.integer)
    shape, is_topk = tuple(source.array.shape), call[0] == "topk"
    request = request_for(call, shape)
    axes = tuple(range(len(shape))) if request.axis is None else (request.axis,)
    by = grouping(groups, source, axes, not is_topk and call[-1], request.width, backend)
    if source.place is Place.DASK:
        from ptokit.ops.groups import dask_groups

        if lengths is not None:
            raise TypeError("topk of a Dask array takes no lengths; give the rest of the axis negative labels")
        return Selection(*dask_groups.select(request, by, source.array))
    values, indices = of_block(request, by, source.array, _valid(source, lengths, request))
    found = Selection(source.as_values(values), source.as_indices(indices))
    if differentiated:
        from ptokit.ops.torch.operators import with_derivative

        width = Best(by.labels.groups * request.width)
        return with_derivative(x, request._replace(goal=width, shape=values.shape), found)
    return found


def request_for(call: Call, shape: Shape) -> Request:
    """An empty axis has no groups, and so lacks no median."""
    if call[0] in ("median", "nanmedian"):
        return requests.checked(call, tuple(max(extent, 1) for extent in shape))
    return requests.checked(call, shape)


def _valid(source: Adapted, lengths: Any, request: Request) -> Array | None:
    """Which elements take part, with the axes (outer, inner, along the row)."""
    valid = None if source.valid is None else request.rows_of_input(source.valid)
    if lengths is None:
        return valid
    ends = requests.row_lengths(arrays.adapt_bare(lengths, "lengths"), tuple(source.array.shape), request)
    inside: Array = np.arange(request.n) < ends[..., None]
    return inside if valid is None else inside & valid


@in_default_float_mode
def of_block(request: Request, by: Grouping, x: Array, valid: Array | None = None) -> tuple[Array, Array]:
    rows = request.rows_of_input(arrays.addressable(x))
    values, indices = operators.select(by.device, request.goal, request.rank, rows, valid, by.labels)
    trailing = (request.width,) if isinstance(request.goal, Best) else ()
    return by.in_place(values, x.shape, (), trailing), by.in_place(indices, x.shape, (), trailing)
