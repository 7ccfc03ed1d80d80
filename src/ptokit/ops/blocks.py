"""The operators on a view whose axes do not merge, which is copied a block of rows, or a part of one row, at a time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptokit import arrays
from ptokit.arrays import Adapted, Place
from ptokit.backends.device import CPU
from ptokit.dtypes import I64, Array
from ptokit.ops.requests import Request, in_place_of
from ptokit.selection import views
from ptokit.selection.rows import as_rows

OnHost = Callable[[str | None, Request, Adapted, Array | None], tuple[Array, Array]]


def are_needed(request: Request, source: Adapted, lengths: object, backend: str | None) -> bool:
    x = source.array
    if source.place is not Place.HOST or x.ndim < 2:
        return False
    if request.axis is not None:
        return x.ndim > 3 and views.needs_blocks(x, (request.axis,), in_order=True)
    is_plain = lengths is None and backend in (None, "cpu") and 0 < 16 * request.width < request.n
    return is_plain and views.needs_parts(x, tuple(range(x.ndim)), in_order=True)


def select(
    on_host: OnHost, backend: str | None, request: Request, source: Adapted, lengths: Array | None
) -> tuple[Array, Array]:
    """What `on_host` would give for the whole view."""
    x, valid, axis = arrays.addressable(source.array), source.valid, request.axis
    if axis is None:
        from ptokit.ops.chunked import questions, strided

        values, indices = strided.answer(questions.question_for(CPU, request), x, valid)
        return values.reshape(request.shape), indices.reshape(request.shape)
    shape = in_place_of(x.shape, axis, request.width)
    values, indices = np.empty(shape, x.dtype), np.empty(shape, I64)
    for at in views.blocks(x, (axis,), request.width * (x.itemsize + I64.itemsize)):
        part = Adapted(x[at], valid=None if valid is None else valid[at])
        own = None if lengths is None else as_rows(lengths.reshape(in_place_of(x.shape, axis, 1))[at], axis)[..., 0]
        values[at], indices[at] = on_host(backend, request._replace(shape=values[at].shape), part, own)
    return values.reshape(request.shape), indices.reshape(request.shape)
