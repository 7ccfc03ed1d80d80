"""How an array is seen as rows."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

from ptokit.device_arrays import DeviceArray
from ptokit.dtypes import Array


def outer_axes(rank: int, axis: int) -> int:
    """How many of the other axes make up `outer`. An array of up to three axes then never needs a copy."""
    return axis if axis + 1 < rank and (axis or rank != 3) else max(rank - 2, 0)


@functools.lru_cache(maxsize=1024)
def _grid(shape: tuple[int, ...], axis: int) -> tuple[int, int]:
    """How rows are numbered, as (outer, inner)."""
    split = outer_axes(len(shape), axis)
    others = shape[:axis] + shape[axis + 1 :]
    return math.prod(others[:split]), math.prod(others[split:])


def as_rows(x: Array, axis: int) -> Array:
    """The array with the axes (outer, inner, along the row): a view, unless its strides allow none."""
    rank = x.ndim
    if axis + 1 == rank:
        return x[None, None] if rank == 1 else x[None] if rank == 2 else x.reshape(*_grid(x.shape, axis), x.shape[-1])
    return x.transpose(*range(axis), *range(axis + 1, rank), axis).reshape(*_grid(x.shape, axis), x.shape[axis])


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


def _step_through(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    """The one stride that walks some axes in row-major order, if there is one."""
    moving = [(extent, stride) for extent, stride in zip(shape, strides, strict=True) if extent > 1]
    if any(outer[1] != extent * stride for outer, (extent, stride) in itertools.pairwise(moving)):
        return None
    return moving[-1][1] if moving else 0


def device_rows(array: DeviceArray, axis: int) -> DeviceArray | None:
    """The view that `as_rows` gives of a host array, or None if the strides allow none."""
    split, shape, strides = outer_axes(array.ndim, axis), list(array.shape), list(array.strides)
    n, step = shape.pop(axis), strides.pop(axis)
    outer, inner = _step_through(shape[:split], strides[:split]), _step_through(shape[split:], strides[split:])
    if outer is None or inner is None:
        return None
    grid = math.prod(shape[:split]), math.prod(shape[split:])
    return dataclasses.replace(array, shape=(*grid, n), strides=(outer, inner, step))
