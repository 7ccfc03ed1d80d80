"""How a row is addressed: on the host, which sees any array as rows, and in a kernel, which takes them one by one.

Kernels get their arrays with three axes: (outer, inner, along the row).
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import ptokit.lang as pto
from ptokit.device_arrays import DeviceArray
from ptokit.dtypes import I32, I64, Array, DType
from ptokit.selection import layouts
from ptokit.selection.contract import Order, is_nan, worst_like
from ptokit.selection.layouts import BIT, ELEMENT, POSITION

RowIndex: TypeAlias = tuple[int, int]  # Outer and inner.


def outer_axes(rank: int, axis: int) -> int:
    """How many of the other axes make up `outer`. An array of up to three axes then never needs a copy."""
    return axis if axis + 1 < rank and (axis or rank != 3) else max(rank - 2, 0)


@functools.lru_cache(maxsize=1024)
def _grid(shape: tuple[int, ...], axis: int) -> tuple[int, int]:
    """How rows are numbered, as (outer, inner)."""
    split = outer_axes(len(shape), axis)
    others = shape[:axis] + shape[axis + 1 :]
    return math.prod(others[:split]), math.prod(others[split:])


@functools.cache
def axis_last(rank: int, axis: int) -> tuple[int, ...]:
    """The transposition that moves one axis to the end."""
    return (*other_axes(rank, (axis,)), axis)


def as_rows(x: Array, axis: int) -> Array:
    """The array with the axes (outer, inner, along the row): a view, unless its strides allow none."""
    rank = x.ndim
    if axis + 1 == rank:
        return x[None, None] if rank == 1 else x[None] if rank == 2 else x.reshape(*_grid(x.shape, axis), x.shape[-1])
    return x.transpose(axis_last(rank, axis)).reshape(*_grid(x.shape, axis), x.shape[axis])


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


def undefined(dtype: DType, capacity: int, length: int) -> pto.Tile:
    """A one-row tile with so many valid columns, which hold nothing yet."""
    tile = pto.Tile(dtype, (1, capacity))
    tile.set_valid(1, length)
    return tile


def only(mask: pto.Mask, present: pto.Mask | None) -> pto.Mask:
    """A mask without the missing elements, given what `Row.takes_part` gave."""
    return mask if present is None else mask & present


class Row(NamedTuple):
    """A row, or a stretch of one, inside a kernel. Its *columns* count from the stretch's own first element.

    The algorithms reach elements only through this, so another layout of rows changes nothing in them. Only
    neighbours in memory can be loaded together: what `stretch` and `parts` give always are.
    """

    x: pto.Tensor
    valid: pto.Tensor | None = None  # Its marks, as `layouts.py` has them.
    start: int = 0  # The position of column 0 in the whole row.
    first_bit: int = 0  # Of column 0, in a bitmap.
    fragments: pto.Tensor | None = None
    stop: int = 0  # With fragments, the position after the last column.

    @property
    def length(self) -> int:
        return self.x.shape[0] if self.fragments is None else self.stop - self.start

    @property
    def is_plain(self) -> bool:
        return self.valid is None and self.fragments is None

    def part(self, start: int, stop: int) -> Row:
        if self.fragments is not None:
            return Row(self.x, self.valid, self.start + start, 0, self.fragments, self.start + stop)
        if layouts.is_bitmap(self.valid):
            return Row(self.x[start:stop], self.valid, self.start + start, self.first_bit + start)
        return Row(self.x[start:stop], None if self.valid is None else self.valid[start:stop], self.start + start)

    def stretch(self, start: int, most: int) -> Row:
        """The part from a column on that has `most` elements, or fewer if its fragment ends first."""
        if self.fragments is None:
            return self.part(start, start + most)
        table, position = self.fragments, self.start + start
        number = layouts.fragment_at(table, position)
        within, count = position - table[POSITION, number], min(most, table[POSITION, number + 1] - position)
        first = table[ELEMENT, number] + within
        return Row(self.x[first : first + count], self.valid, position, table[BIT, number] + within)

    def segment(self, number: int, count: int) -> Row:
        return self.part(*((0, self.length) if count == 1 else equal_part(self.length, number, count)))

    def before(self, position: int) -> Row:
        """What lies before a position of the whole row."""
        return self.part(0, min(max(position - self.start, 0), self.length))

    def load(self, start: int, count: int, capacity: int) -> pto.Tile:
        assert self.fragments is None
        return pto.load(self.x[start : start + count], capacity)

    def chunks(self, capacity: int) -> Iterator[tuple[int, pto.Tile]]:
        """Each tile of a plain row's values in turn, after its first column."""
        for start in range(0, self.length, capacity):
            yield start, self.load(start, min(capacity, self.length - start), capacity)

    def parts(self, size: int) -> Iterator[Row]:
        if self.fragments is None:
            for start in range(0, self.length, size):
                yield self.part(start, start + min(size, self.length - start))
        else:
            start = 0
            while start < self.length:
                part = self.stretch(start, min(size, self.length - start))
                start += part.length
                yield part

    def values(self, capacity: int) -> pto.Tile:
        return self.load(0, self.length, capacity)

    def takes_part(self, capacity: int) -> Any:
        """The mask of the elements that are not missing, or None if the row has no marks.

        Ask for it before the values, whose loop it would otherwise split.
        """
        if self.valid is None:
            return None
        if layouts.is_bitmap(self.valid):
            return layouts.bits_from(self.valid, self.first_bit, self.length, capacity)
        return layouts.present_among(pto.load(self.valid, capacity))

    def census(self, order: Order, chunk: int, skips_nans: bool) -> tuple[int, int]:
        """How many elements take part, and how many of those are left if it `skips_nans`."""
        present, nans = self.length if self.valid is None else 0, 0
        if skips_nans or self.valid is not None:
            for part in self.parts(chunk):
                marked = part.takes_part(chunk)
                found = only(is_nan(order, part.values(chunk)), marked).sum(axis=1) if skips_nans else None
                present += 0 if marked is None else marked.sum(axis=1)[0, 0]
                nans += 0 if found is None else found[0, 0]
        return present, present - nans

    def count_nans(self, order: Order, chunk: int) -> int:
        present, numbers = self.census(order, chunk, True)
        return present - numbers

    def gather(self, columns: pto.Tile) -> pto.Tile:
        if self.fragments is None:
            return self.x[columns]
        return self.x[layouts.places_of(self.fragments, columns.astype(I64) + self.start, ELEMENT)]

    def present_at(self, columns: pto.Tile) -> pto.Mask:
        """Which of some columns take part, in a row with marks."""
        assert self.valid is not None
        if self.fragments is not None:
            return layouts.bits_at(self.valid, layouts.places_of(self.fragments, columns.astype(I64) + self.start, BIT))
        if layouts.is_bitmap(self.valid):
            return layouts.bits_at(self.valid, columns.astype(I64) + self.first_bit)
        return layouts.present_among(self.valid[columns])

    def without_missing(self, columns: pto.Tile) -> pto.Tile:
        return columns if self.valid is None else columns[self.present_at(columns)]


def row_of(x: pto.Tensor, marks: pto.Tensor | None, fragments: pto.Tensor | None) -> Row:
    """A whole row, from the tensors of its `Layout`."""
    return Row(x, marks) if fragments is None else Row(x, marks, 0, 0, fragments, length_of(x, fragments))


def length_of(x: pto.Tensor, fragments: pto.Tensor | None) -> int:
    """That of a whole row."""
    return x.shape[-1] if fragments is None else fragments[POSITION, fragments.shape[1] - 1]


def whole_row(x: pto.Tensor, at: RowIndex, marks: pto.Tensor | None, fragments: pto.Tensor | None) -> Row:
    return row_of(x[at], None if marks is None else marks[at], fragments)


class Results(NamedTuple):
    """One row's slots for values and, unless that is None, for their positions."""

    values: pto.Tensor
    indices: pto.Tensor | None

    def put(self, slot: int, values: pto.Tile, columns: Any, start: int | None = None) -> None:
        """Fill the slots from `slot` on. The columns count from position `start`, if there is one."""
        slots = slice(slot, slot + values.valid_cols)
        pto.store(self.values[slots], values.view(self.values.dtype))
        if self.indices is not None:
            positions = columns.astype(self.indices.dtype)
            pto.store(self.indices[slots], positions if start is None else positions + start)

    def take(self, slot: int, row: Row, columns: pto.Tile) -> None:
        """Fill them with a row's own elements."""
        self.put(slot, row.gather(columns), columns, row.start)

    def take_one(self, slot: int, row: Row, column: int) -> None:
        """The value goes through a tile, since a scalar would lose a NaN's bits."""
        value = row.load(column, 1, 1) if row.fragments is None else row.stretch(column, 1).values(1)
        self.put(slot, value, pto.full(1, 0, I32), row.start + column)

    def pad(self, order: Order, slot: int, chunk: int) -> None:
        """Give the worst value and index -1 to every slot from `slot` on."""
        for start in range(slot, self.values.shape[0], chunk):
            absent = undefined(I32, chunk, min(chunk, self.values.shape[0] - start))
            self.put(start, worst_like(order, absent), pto.full_like(absent, -1))


def length_at(lengths: pto.Tensor, at: RowIndex, n: int) -> int:
    """A row's valid prefix. An empty `lengths` means that every row is whole."""
    return lengths[at] if lengths.shape[0] else n


def row_at(
    x: pto.Tensor,
    at: RowIndex,
    lengths: pto.Tensor,
    valid: pto.Tensor | None = None,
    fragments: pto.Tensor | None = None,
) -> Row:
    row = whole_row(x, at, valid, fragments)
    return row.part(0, length_at(lengths, at, row.length))


def equal_part(n: int, number: int, count: int) -> tuple[int, int]:
    return n * number // count, n * (number + 1) // count


def share(tasks: int) -> tuple[int, int]:
    """This core's part of range(tasks)."""
    return equal_part(tasks, pto.core_id(), pto.core_count())


def place_of(number: int, inner: int) -> RowIndex:
    """divmod, with no division in the commonest case."""
    if number < inner:
        return 0, number
    return number // inner, number % inner


def my_rows(x: pto.Tensor) -> Iterator[RowIndex]:
    """The rows of this core's share."""
    for number in range(*share(x.shape[0] * x.shape[1])):
        yield place_of(number, x.shape[1])


def my_segments(
    x: pto.Tensor, segments: int, valid: pto.Tensor | None = None, fragments: pto.Tensor | None = None
) -> Iterator[tuple[RowIndex, int, Row]]:
    """This core's share of the equal segments of all rows: each one's row, its number there, and its elements."""
    for task in range(*share(x.shape[0] * x.shape[1] * segments)):
        row, number = (task, 0) if segments == 1 else divmod(task, segments)
        at = place_of(row, x.shape[1])
        yield at, number, whole_row(x, at, valid, fragments).segment(number, segments)


def my_blocks(x: pto.Tensor, width: int) -> Iterator[tuple[int, slice]]:
    """This core's share of the blocks of `width` neighbouring rows, for kernels that give each row a lane."""
    blocks = (x.shape[1] + width - 1) // width
    for task in range(*share(x.shape[0] * blocks)):
        outer, block = place_of(task, blocks)
        yield outer, slice(block * width, block * width + min(width, x.shape[1] - block * width))
