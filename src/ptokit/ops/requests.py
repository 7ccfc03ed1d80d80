"""The operators' arguments, checked against the input's shape and turned into what is to be selected.

Under torch's tracers an extent or k may be a symbol. A comparison with one is not `True`, and so is left for the
call on real tensors to check.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ptokit.arrays.adapted import Adapted
from ptokit.dtypes import I64, Array
from ptokit.selection.contract import MIDDLE, Nans, lower_middle
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Ranks
from ptokit.selection.rows import as_rows

Shape: TypeAlias = tuple[int, ...]
# An operator's name, and then the arguments that follow `shape` in its function below.
Call: TypeAlias = tuple[Any, ...]


class Request(NamedTuple):
    goal: Best | Ranks
    axis: int | None  # Counted from 0. None if the whole array is one row.
    n: int  # Elements in a row.
    shape: Shape  # Of the results.
    rank: int | None = None  # For Ranks, counted from 0. None for the lower middle.
    missing_last: bool = False  # Slots that no element fills get the positions of the missing ones.

    @property
    def width(self) -> int:
        """Results in a row."""
        return self.goal.k if isinstance(self.goal, Best) else 1

    def rows_of_input(self, x: Array) -> Array:
        """The input, or its mask, with the axes (outer, inner, along the row)."""
        return x.reshape(1, 1, -1) if self.axis is None else as_rows(x, self.axis)

    def job(self, values: Array, indices: Array, x: Array, given: Array) -> Job:
        """The job that fills dense arrays of the results' shape."""
        if self.axis is None:
            values, indices = values.reshape(1, 1, -1), indices.reshape(1, 1, -1)
        else:
            if values.ndim < x.ndim:
                with_axis = (*values.shape[: self.axis], 1, *values.shape[self.axis :])
                values, indices = values.reshape(with_axis), indices.reshape(with_axis)
            values, indices = as_rows(values, self.axis), as_rows(indices, self.axis)
        return Job(self.goal, values, indices, self.rows_of_input(x), given)

    def given(self, with_layout: bool = False) -> Array:
        """What `Job.given` holds, unless there are lengths."""
        if isinstance(self.goal, Best):
            return WHOLE_ROWS
        if self.rank is not None:
            return np.array(self.rank, I64, ndmin=3)
        return np.array(MIDDLE if with_layout else lower_middle(self.n), I64, ndmin=3)


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def _row(shape: Shape, axis: int | None) -> tuple[int | None, int]:
    """The axis counted from 0, and its length. An array with no axes is one row of one element."""
    if axis is not None and not -(len(shape) or 1) <= axis < (len(shape) or 1):
        raise np.exceptions.AxisError(axis, len(shape))
    return (None, math.prod(shape)) if axis is None or not shape else (axis % len(shape), shape[axis])


def in_place_of(shape: Shape, axis: int | None, *extents: int) -> Shape:
    """The shape with these extents for the axis, or for all axes if that is None."""
    return extents if axis is None else (*shape[:axis], *extents, *shape[axis + 1 :])


def topk(shape: Shape, k: int, axis: int | None, largest: bool, ordered: bool) -> Request:
    along, n = _row(shape, axis)
    if (k < 0) is True or (k > n) is True:
        raise ValueError(f"k must be from 0 to {n}, the length of the axis, not {k}")
    return Request(Best(k, largest, ordered), along, n, in_place_of(shape, along, k))


def sort(shape: Shape, axis: int | None, descending: bool) -> Request:
    along, n = _row(shape, axis)
    return Request(Best(n, descending), along, n, (n,) if axis is None else shape, missing_last=True)


def _one_rank(name: str, shape: Shape, axis: int | None, keepdims: bool, nans: Nans) -> Request:
    along, n = _row(shape, axis)
    if (n == 0) is True:
        raise ValueError(f"{name} needs at least one element, but axis {axis} of shape {shape} is empty")
    kept = () if not keepdims else (1,) * (len(shape) if along is None else 1)
    return Request(Ranks(1, nans), along, n, in_place_of(shape, along, *kept))


def kthvalue(shape: Shape, k: int, axis: int | None, keepdims: bool) -> Request:
    request = _one_rank("kthvalue", shape, axis, keepdims, Nans.ORDERED)
    if (k < 1) is True or (k > request.n) is True:
        raise ValueError(f"k counts from 1 and must be at most {request.n}, the length of the axis, not {k}")
    return request._replace(rank=k - 1)


def median(shape: Shape, axis: int | None, keepdims: bool) -> Request:
    return _one_rank("median", shape, axis, keepdims, Nans.PROPAGATE)


def nanmedian(shape: Shape, axis: int | None, keepdims: bool) -> Request:
    return _one_rank("nanmedian", shape, axis, keepdims, Nans.MEDIAN_OF_REST)


OPERATORS: dict[str, Callable[..., Request]] = {
    function.__name__: function for function in (topk, sort, kthvalue, median, nanmedian)
}


def normalised(call: Call, as_integer: Callable[[str, Any], Any]) -> Call:
    """The call with integers for k and the axis, and bools for the options, which come after them."""
    name, *options = call
    k = [as_integer("k", options.pop(0))] if name in ("topk", "kthvalue") else []
    axis, *flags = options
    return (name, *k, None if axis is None else as_integer("axis", axis), *map(bool, flags))


@functools.lru_cache(maxsize=256)
def checked(call: Call, shape: Shape) -> Request:
    """What a normalised call asks of an array of a shape."""
    return OPERATORS[call[0]](shape, *call[1:])


def rows_shape(lengths: Shape, shape: Shape, axis: int | None) -> Shape:
    """The input's shape without the axis, to which the shape of `lengths` must broadcast."""
    rows = in_place_of(shape, axis)
    mismatched = [(a != 1) is True and (a != b) is True for a, b in zip(lengths[::-1], rows[::-1], strict=False)]
    if len(lengths) > len(rows) or True in mismatched:
        raise ValueError(f"lengths has shape {lengths}, but the rows have shape {rows}")
    return rows


def row_lengths(lengths: Adapted, of_input: Shape, request: Request) -> Array:
    """Each row's length as int64 on the host, with the axes (outer, inner)."""
    shape = rows_shape(tuple(lengths.array.shape), of_input, request.axis)
    given, axis = lengths.on_host("lengths").array, request.axis or 0
    if given.dtype.kind not in "iu" and given.size:
        raise TypeError(f"lengths must be integers, not {given.dtype}")
    checked = np.empty(shape, given.dtype)  # A copy, which no other thread can change.
    checked[...] = given
    if checked.size and not 0 <= checked.min() <= checked.max() <= request.n:
        wrong = checked.min() if checked.min() < 0 else checked.max()
        raise ValueError(f"lengths must be from 0 to {request.n}, not {wrong}")
    return as_rows(checked.astype(I64, copy=False).reshape(*shape[:axis], 1, *shape[axis:]), axis)[..., 0]
