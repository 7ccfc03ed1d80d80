"""topk, sort, kthvalue and the medians under JAX's transforms, and whatever else only rearranges a row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from ptokit import arrays
from ptokit.arrays.jax_arrays import is_traced
from ptokit.dtypes import I32, I64, Array
from ptokit.ops import derivatives, operators, requests
from ptokit.ops.groups.arguments import grouping
from ptokit.ops.groups.operators import operate, request_for
from ptokit.ops.jax import callbacks
from ptokit.ops.jax.callbacks import JAX, Layout, Operation, Traced
from ptokit.ops.requests import Call, Request, Shape
from ptokit.ops.shortcuts import shortest
from ptokit.selection.plans import Best, Selection


@dataclass(frozen=True)
class _Select(Operation):
    """Of x, lengths and labels."""

    call: Call
    groups: int | None
    backend: str | None
    per_row = 1

    def _request(self, shape: Shape) -> Request:
        if self.groups is None:
            return requests.checked(self.call, shape)
        request, is_topk = request_for(self.call, shape), self.call[0] == "topk"
        own: Shape = (self.groups, request.width) if is_topk else (self.groups,)
        if request.axis is None and not is_topk and self.call[-1]:
            own = (*(1,) * (len(shape) - 1), *own)
        width = Best(self.groups * request.width)
        return request._replace(goal=width, shape=requests.in_place_of(shape, request.axis, *own))

    def describe(self, x: Traced, *others: Any) -> Sequence[Layout]:
        shape = self._request(x.shape).shape
        return (shape, x.dtype), (shape, I64)

    def compute(self, batched: int, x: Array, *others: Any) -> Sequence[Array]:
        if not batched:
            return shortest(_selected, x, self.call, *others, self.backend)
        batch, request = x.shape[:batched], self._request(x.shape[batched:])
        rows, axis = (x.reshape(*batch, -1), batched) if request.axis is None else (x, batched + request.axis)
        at = 2 if self.call[0] in ("topk", "kthvalue") else 1
        found = shortest(_selected, rows, (*self.call[:at], axis, *self.call[at + 1 :]), *others, self.backend)
        return [result.reshape(*batch, *request.shape) for result in found]

    def row_axes(self, x: Traced, *others: Any) -> tuple[int, int]:
        return self._request(x.shape).axis or 0, 0

    def differentiated(self, arguments: Sequence[Any], tangents: Sequence[Any]) -> tuple[Sequence[Traced], Traced]:
        results = callbacks.differentiable(self, *arguments)
        return results, derivatives.picked(JAX, tangents[0], self._request(arguments[0].shape), results[1])


def _selected(x: Array, call: Call, lengths: Array | None, labels: Array | None, backend: str | None) -> Selection:
    if labels is not None:
        return operate(call, x, lengths, labels, backend)  # type: ignore[no-any-return]
    return operators.select(call, arrays.Adapted(x), None if lengths is None else arrays.Adapted(lengths), backend)


def select(x: Any, call: Call, lengths: Any, groups: Any, backend: str | None) -> Selection:
    x, call, count = callbacks.as_operand(x, "x"), requests.normalised(call, _static_integer), None
    request = requests.checked(call, x.shape) if groups is None else request_for(call, x.shape)
    if groups is not None:
        axes = tuple(range(x.ndim)) if request.axis is None else (request.axis,)
        groups, count = labels_and_count(groups, x.shape, axes, request.width, backend)
    if lengths is not None:
        if not is_traced(lengths):  # Checked before JAX narrows them.
            requests.row_lengths(arrays.adapt_bare(lengths, "lengths"), x.shape, request)
        lengths = callbacks.as_operand(lengths, "lengths")
        if lengths.dtype.kind not in "iu" and lengths.size:
            raise TypeError(f"lengths must be integers, not {lengths.dtype}")
        lengths = jnp.broadcast_to(lengths, requests.rows_shape(lengths.shape, x.shape, request.axis))
    return Selection(*callbacks.run(_Select(call, count, backend), x, lengths, groups))


def _static_integer(name: str, value: Any) -> int:
    if is_traced(value):
        raise TypeError(f"{name} cannot be traced by JAX; make it a constant, or name it in jit's static_argnames")
    return requests.integer(name, value)


def labels_and_count(
    groups: Any, shape: Shape, axes: tuple[int, ...], width: int, backend: str | None
) -> tuple[Array, int]:
    """The checked labels, in a type that JAX does not narrow, and the number of groups."""
    if is_traced(groups):
        raise TypeError(
            "groups cannot be traced by JAX, since the greatest label decides the result's shape; let the function"
            " close over the labels, and not take them as an argument"
        )
    labels = grouping(groups, arrays.Adapted(np.broadcast_to(0, shape)), axes, False, width, backend).labels
    return np.where(labels.array < 0, I32.type(-1), labels.array).astype(I32), labels.groups


@dataclass(frozen=True)
class _Rearrange(Operation):
    """Of x and, for a partition, kth."""

    values_by: Callable[..., Array]
    indices_by: Callable[..., Array]
    wants_indices: bool
    axis: int | None

    def describe(self, x: Traced, *others: Any) -> Sequence[Layout]:
        return (((x.size,) if self.axis is None else x.shape, I64 if self.wants_indices else x.dtype),)

    def compute(self, batched: int, x: Array, *others: Any) -> Sequence[Array]:
        rows = x.reshape(*x.shape[:batched], -1) if self.axis is None else x
        return ((self.indices_by if self.wants_indices else self.values_by)(rows, *others, batched + (self.axis or 0)),)

    def row_axes(self, x: Traced, *others: Any) -> tuple[int, int]:
        return self.axis or 0, 0

    def differentiated(self, arguments: Sequence[Any], tangents: Sequence[Any]) -> tuple[Sequence[Traced], Traced]:
        (indices,) = callbacks.on_host(replace(self, wants_indices=True), *arguments)
        request = requests.sort(arguments[0].shape, self.axis, False)
        values, change = (derivatives.picked(JAX, x, request, indices) for x in (arguments[0], tangents[0]))
        return (values,), change


def rearrange(
    functions: tuple[Callable[..., Array], Callable[..., Array]], wants_indices: bool, a: Any, axis: Any, *kth: Any
) -> Traced:
    """One of two of NumPy's functions: the first gives a row's elements in some order, the second their indices."""
    a, ranks = callbacks.as_operand(a, "a"), [callbacks.known_or_traced(one, "kth") for one in kth]
    axis = None if axis is None else _static_integer("axis", axis)
    # The function itself checks its arguments, on an array of no rows.
    no_rows = np.empty((0, a.size) if axis is None else (0, *a.shape), a.dtype) if a.ndim else np.empty((), a.dtype)
    known = [np.asarray(one) if isinstance(one, callbacks.Known) else np.zeros(one.shape, one.dtype) for one in ranks]
    along = requests.sort(a.shape, axis, False).axis
    functions[wants_indices](no_rows, *known, 1 + (along or 0) if a.ndim else axis)
    return callbacks.run(_Rearrange(*functions, wants_indices, along), a, *ranks)[0]
