"""Rows that run along several axes at once."""

import math

from ptokit.dtypes import Array
from ptokit.ops.rows import as_rows


def other_axes(rank: int, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if axis not in axes)


def rows_along(x: Array, axes: tuple[int, ...], in_order: bool) -> Array:
    """The array with the axes (outer, inner, along the row), for ascending `axes`.

    A row is in C order if `in_order`, and otherwise in memory's, which needs no copy of a transposed array.
    """
    if len(axes) == 1:
        return as_rows(x, axes[0])
    kept = other_axes(x.ndim, axes)
    if not in_order and not x.flags.c_contiguous:
        x = x[tuple(slice(None, None, -1 if at in axes and step < 0 else 1) for at, step in enumerate(x.strides))]
        axes = tuple(sorted(axes, key=x.strides.__getitem__, reverse=True))
    moved = x.transpose(*kept, *axes)
    return as_rows(moved.reshape(*moved.shape[: len(kept)], math.prod(moved.shape[len(kept) :])), len(kept))
