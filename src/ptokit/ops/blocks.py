"""The operators on a view whose other axes do not merge, which is copied a block of rows at a time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptokit import arrays
from ptokit.arrays import Adapted, Place
from ptokit.dtypes import I64, Array
from ptokit.ops.requests import Request, in_place_of
from ptokit.selection import views
from ptokit.selection.rows import as_rows

OnHost = Callable[[str | None, Request, Adapted, Array | None], tuple[Array, Array]]


def are_needed(request: Request, source: Adapted) -> bool:
    has_many_axes = source.place is Place.HOST and source.array.ndim > 3
    return has_many_axes and request.axis is not None and views.needs_blocks(source.array, (request.axis,), True)


def select(
    on_host: OnHost, backend: str | None, request: Request, source: Adapted, lengths: Array | None
) -> tuple[Array, Array]:
    """What `on_host` would give for the whole view."""
    x, valid, axis = arrays.addressable(source.array), source.valid, request.axis
    assert axis is not None
    shape = in_place_of(x.shape, axis, request.width)
    values, indices = np.empty(shape, x.dtype), np.empty(shape, I64)
    for at in views.blocks(x, (axis,), request.width * (x.itemsize + I64.itemsize)):
        part = Adapted(x[at], valid=None if valid is None else valid[at])
        own = None if lengths is None else as_rows(lengths.reshape(in_place_of(x.shape, axis, 1))[at], axis)[..., 0]
        values[at], indices[at] = on_host(backend, request._replace(shape=values[at].shape), part, own)
    return values.reshape(request.shape), indices.reshape(request.shape)
