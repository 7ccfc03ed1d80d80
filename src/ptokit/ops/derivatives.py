"""How a change in the input changes the results, in the arithmetic of whichever library is differentiating."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ptokit.ops.requests import Request, Shape, in_place_of
from ptokit.selection.rows import other_axes


class Library(NamedTuple):
    """The functions that torch and JAX spell differently. Each takes NumPy's arguments."""

    where: Callable[..., Any]
    moveaxis: Callable[..., Any]
    take_along_axis: Callable[..., Any]
    astype: Callable[..., Any]
    stop_gradient: Callable[..., Any]

    def gathered(self, x: Any, axis: int, indices: Any) -> Any:
        """x at the indices along an axis, and 0 where an index is -1."""
        return self.where(indices < 0, 0, self.take_along_axis(x, self.where(indices < 0, 0, indices), axis))


def picked(library: Library, tangent: Any, request: Request, indices: Any) -> Any:
    """The change in values that are the elements at their indices."""
    with_axis = in_place_of(tuple(tangent.shape), request.axis, request.width)
    rows = tangent.reshape(request.n) if request.axis is None else tangent
    return library.gathered(rows, request.axis or 0, indices.reshape(with_axis)).reshape(request.shape)


def sources_shape(shape: Shape, axes: tuple[int, ...], leading: Shape) -> Shape:
    """The axes that a reduction keeps, and then one for all of a row's results."""
    return (*(shape[axis] for axis in other_axes(len(shape), axes)), math.prod(leading))


class Blend(NamedTuple):
    """Results that each lie between two elements of a row: what `Statistic.sources` gives, in `sources_shape`.

    With groups, theirs is one more axis before that of the results.
    """

    library: Library
    axes: tuple[int, ...]
    positions: Any  # With a last axis for the two elements.
    shares: Any  # The same.
    slopes: Any  # How fast q moves a share from the first element to the second.

    def ends(self, x: Any) -> Any:
        kept = [x.shape[axis] for axis in other_axes(x.ndim, self.axes)]
        n, each = math.prod(x.shape[axis] for axis in self.axes), math.prod(self.positions.shape[len(kept) :])
        rows = self.library.moveaxis(x, self.axes, tuple(range(len(kept), x.ndim))).reshape((*kept, n))
        ends = self.library.gathered(rows, len(kept), self.positions.reshape((*kept, each)))
        return self.library.astype(ends.reshape(self.positions.shape), self.shares.dtype)

    def shares_at(self, q: Any) -> tuple[Any, Any]:
        """The two shares as functions of q, which a second derivative needs."""
        moved = 0 if q is None else self.slopes * (q - self.library.stop_gradient(q)).reshape(self.slopes.shape[-1])
        return self.shares[..., 0] - moved, self.shares[..., 1] + moved

    def rates(self, x: Any) -> Any:
        """The results' derivatives with respect to their q."""
        ends = self.ends(x)
        return self.slopes * self.library.where(self.slopes == 0, 0, ends[..., 1] - ends[..., 0])

    def tangent(self, x: Any, q: Any, of_x: Any, of_q: Any, shape: Shape, dtype: Any) -> Any:
        """The change in results of this shape and type. One of the changes in x and q may be None."""
        total = 0
        if of_x is not None:
            ends, (low, high) = self.ends(of_x), self.shares_at(q)
            total = ends[..., 0] * low + ends[..., 1] * high
        if of_q is not None:
            total = total + self.rates(x) * of_q.reshape(self.slopes.shape[-1])
        if self.axes and self.slopes.ndim > x.ndim - len(self.axes) + 1:  # The groups stand for the last of the axes.
            total = self.library.moveaxis(total, -2, self.axes[-1] + 1 - len(self.axes))
        return self.library.astype(self.library.moveaxis(total, -1, 0).reshape(shape), dtype)
