"""Views whose strides allow no rows with three axes, such as sliding windows. None is ever copied whole."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ptokit.backends.notes import stop_notes
from ptokit.dtypes import I64, Array
from ptokit.selection.plans import Slide
from ptokit.selection.rows import other_axes, outer_axes

BLOCK_BYTES = 1 << 22  # Of one copy.
LONGEST_COPY = 1 << 26  # Bytes of one row. Reading it in parts takes several times as long, since each is read again.
LEAST_LANES = 16  # Fewer rows are not worth a vector lane each.
_LEAST_WINDOWS, _LEAST_SHARED_WORK = 64, 1 << 17
_LEAST_OVERLAP = {1: 192, 2: 96, 4: 64, 8: 36}  # By the size of an element. Below it a network is quicker.


class Axis(NamedTuple):
    extent: int
    stride: int


def _merged(axes: Iterable[Axis]) -> list[Axis]:
    """The fewest axes that walk the same elements in the same order."""
    merged: list[Axis] = []
    for axis in axes:
        if merged and merged[-1].stride == axis.extent * axis.stride:
            merged[-1] = Axis(merged[-1].extent * axis.extent, axis.stride)
        elif axis.extent > 1:
            merged.append(axis)
    return merged


def _in_memory_order(axes: Iterable[Axis]) -> list[Axis]:
    return _merged(sorted((Axis(extent, abs(stride)) for extent, stride in axes), key=lambda axis: -axis.stride))


def _parted(shape: tuple[int, ...], strides: tuple[int, ...], axes: tuple[int, ...]) -> list[list[Axis]]:
    """The kept axes, and the reduced ones."""
    return [[Axis(shape[at], strides[at]) for at in part] for part in (other_axes(len(shape), axes), axes)]


def slide_of(shape: tuple[int, ...], strides: tuple[int, ...], axis: int, itemsize: int) -> Slide | None:
    """How the rows along an axis slide, if they are many, and each element is in enough of them to be worth it."""
    n, unit = shape[axis], strides[axis]
    for other in other_axes(len(shape), (axis,)) if unit else ():
        step, rest = divmod(strides[other], unit)
        is_enough = shape[other] >= _LEAST_WINDOWS and shape[other] * n >= _LEAST_SHARED_WORK
        if is_enough and not rest and 0 < step <= n // _LEAST_OVERLAP[itemsize]:
            return Slide(other, step)
    return None


def slide_in(x: Array, axes: tuple[int, ...]) -> Slide | None:
    return slide_of(x.shape, x.strides, axes[0], x.itemsize) if len(axes) == 1 else None


def needs_blocks(x: Array, axes: tuple[int, ...], in_order: bool) -> bool:
    """Whether `rows_along` would copy more than a block, or might hide that the rows slide."""
    if x.ndim > 3 and (slide := slide_in(x, axes)):
        return bool(x.size > x.shape[slide.axis] * x.shape[axes[0]])
    if x.nbytes <= BLOCK_BYTES:
        return False
    kept, reduced = _parted(x.shape, x.strides, axes)
    split = outer_axes(len(kept) + 1, axes[0] if len(axes) == 1 else len(kept))
    row = _merged(reduced) if in_order else _in_memory_order(reduced)
    return max(len(row), len(_merged(kept[:split])), len(_merged(kept[split:]))) > 1


def needs_parts(x: Array, axes: tuple[int, ...], in_order: bool) -> bool:
    """Whether even one row is too long to copy, and no stride walks it."""
    if x.nbytes <= LONGEST_COPY or math.prod(x.shape[axis] for axis in axes) * x.itemsize <= LONGEST_COPY:
        return False
    _, reduced = _parted(x.shape, x.strides, axes)
    return len(_merged(reduced) if in_order else _in_memory_order(reduced)) > 1


def blocks(x: Array, axes: tuple[int, ...], result_bytes: int) -> Iterator[tuple[slice, ...]]:
    """Indices that cover x by blocks of one or more whole rows. A row's results take so many bytes."""
    stop_notes()
    row_bytes = math.prod(x.shape[axis] for axis in axes) * x.itemsize + result_bytes
    room, sides = max(BLOCK_BYTES // row_bytes, 1), list(x.shape)
    slide = slide_in(x, axes)  # One series is never copied, and is better left whole.
    for axis in sorted(other_axes(x.ndim, axes), key=lambda axis: abs(x.strides[axis])):
        if not slide:
            sides[axis] = min(room, x.shape[axis])
            room //= sides[axis]
        elif axis != slide.axis:
            sides[axis] = 1
    cuts = [
        [slice(start, start + side) for start in range(0, extent, side)] if side < extent else [slice(None)]
        for extent, side in zip(x.shape, sides, strict=True)
    ]
    return itertools.product(*cuts)


class Planes(NamedTuple):
    """A view as a stack of planes of rows, each with the axes (outer, inner, along the row), and all in place.

    The order within a row is not kept. If no one stride walks a row, the last axis runs through all the memory that
    a row spans, and `offsets` says where its elements are.
    """

    kept: tuple[Axis, ...]
    arranged: tuple[int, ...]  # The numbers of the kept axes, ending with outer's and inner's.
    window: tuple[Axis, ...]

    @property
    def outer(self) -> Axis:
        return self.kept[self.arranged[-2]]

    @property
    def inner(self) -> Axis:
        return self.kept[self.arranged[-1]]

    @property
    def n(self) -> int:
        return math.prod(axis.extent for axis in self.window)

    def offsets(self, itemsize: int) -> Array | None:
        return _offsets(self.window, itemsize) if len(self.window) > 1 else None

    def of(self, x: Array, axes: tuple[int, ...], results: Array) -> Iterator[tuple[Array, Array]]:
        """Each plane of x, and its part of the dense results, whose first axis has those of one row."""
        rising = x[tuple(slice(None, None, -1 if at in axes and step < 0 else 1) for at, step in enumerate(x.strides))]
        span = sum((extent - 1) * stride for extent, stride in self.window) // x.itemsize + 1
        shape, strides = zip(
            *self.kept, Axis(span, x.itemsize) if len(self.window) > 1 else self.window[0], strict=True
        )
        rows = as_strided(rising, shape, strides, writeable=False).transpose(*self.arranged, len(self.kept))
        slots = results.reshape(len(results), *shape[:-1]).transpose(*(at + 1 for at in self.arranged), 0)
        for at in itertools.product(*map(range, rows.shape[:-3])):
            yield rows[at], slots[at]


@functools.lru_cache(maxsize=256)
def planes_of(shape: tuple[int, ...], strides: tuple[int, ...], axes: tuple[int, ...]) -> Planes:
    """Inner is the long axis with the least stride, and outer the longest of the rest."""
    given, reduced = _parted(shape, strides, axes)
    kept = _merged(given)
    kept = [Axis(1, 0)] * (2 - len(kept)) + kept
    *others, inner = sorted(range(len(kept)), key=lambda at: (min(kept[at].extent, LEAST_LANES), -abs(kept[at].stride)))
    others.sort(key=lambda at: kept[at].extent)
    return Planes(tuple(kept), (*others, inner), tuple(_in_memory_order(reduced) or [Axis(1, 0)]))


@functools.lru_cache(maxsize=64)
def _offsets(window: tuple[Axis, ...], itemsize: int) -> Array:
    steps = [np.arange(extent, dtype=I64) * (stride // itemsize) for extent, stride in window]
    return np.ravel(functools.reduce(np.add.outer, steps))
