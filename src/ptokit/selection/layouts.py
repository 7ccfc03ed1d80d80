"""Rows that are not plain: some of their elements are missing, or they lie in fragments all over memory.

The type of a row's *marks* says how they tell the missing elements:

- bool: True for each element that takes part;
- int8: not 0 for each that is missing, which is the mask of pandas and of numpy.ma;
- uint8: Arrow's bitmap, with a bit set for each element that takes part, the lowest bit first.

A row with *fragments* is read through a tensor that spans all of them, and of which nothing else may be touched. They
are the columns of an int64 table. Its rows hold each one's position in the row, the place of its first element in the
span, and that of its first bit in the marks. A last column has the row's length for its position. None is empty.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import ptokit.lang as pto
from ptokit.arrays.columns import Column
from ptokit.dtypes import BOOL, I32, I64, U8, Array

POSITION, ELEMENT, BIT = range(3)


class Layout(NamedTuple):
    """What a kernel takes beside its rows. The marks have their three axes. With fragments there is only one row."""

    marks: Array | None = None
    fragments: Array | None = None

    @property
    def is_plain(self) -> bool:
        return self.marks is None and self.fragments is None

    def shape_of(self, x: Array) -> tuple[int, ...]:
        return x.shape if self.fragments is None else (1, 1, int(self.fragments[POSITION, -1]))

    def of_rows(self, at: tuple[int | slice, ...]) -> Layout:
        return self if self.marks is None else Layout(self.marks[at], self.fragments)


PLAIN = Layout()


def layout_of_column(column: Column) -> Layout:
    return Layout(None if column.marks is None else column.marks[None, None], column.fragments)


def layout_of(valid: Array | Layout | None) -> Layout:
    """Bools that are True for the elements that take part are the simplest layout."""
    return valid if isinstance(valid, Layout) else Layout(valid)


def is_bitmap(marks: pto.Tensor | None) -> bool:
    return marks is not None and marks.dtype == U8


def present_among(marks: pto.Tile) -> pto.Mask:
    """For marks of a byte each."""
    return marks.view(U8) != 0 if marks.dtype == BOOL else marks == 0


def bits_from(bitmap: pto.Tensor, first: int, count: int, capacity: int) -> pto.Mask:
    """So many bits from any bit on. No byte is read that holds none of them."""
    start, shift, size, room = first >> 3, first & 7, count + 7 >> 3, capacity + 7 >> 3
    stored = pto.Tile(U8, (1, room + 1))
    stored.set_valid(1, size + 1)
    stored[0, size] = 0
    read = bitmap[start : start + ((shift if count else 0) + count + 7 >> 3)]
    stored[:, : read.shape[0]] = pto.load(read, room + 1)
    bits = pto.Tile(U8, (1, room))
    bits.set_valid(1, size)
    bits[:, :] = stored[:, :size] >> shift | stored[:, 1 : 1 + size] << 1 << 7 - shift
    zeros = pto.Tile(I32, (1, capacity))
    zeros.set_valid(1, count)
    pto.TEXPANDS(zeros, 0)
    predicate: Any = bits  # Joining it to a mask that holds everywhere makes a mask of it, and costs nothing.
    mask: pto.Mask = (zeros == 0) & predicate
    return mask


def bits_at(bitmap: pto.Tensor, places: pto.Tile) -> pto.Mask:
    return bitmap[places >> 3].astype(I32) >> (places & 7).astype(I32) & 1 != 0


def _strides(fragments: pto.Tensor) -> range:
    """The powers of two of a binary search among them."""
    return range((fragments.shape[1] - 2).bit_length() - 1, -1, -1)


def fragment_at(fragments: pto.Tensor, position: int) -> int:
    number = 0
    for power in _strides(fragments):
        probe = min(number + (1 << power), fragments.shape[1] - 2)
        number = probe if fragments[POSITION, probe] <= position else number
    return number


def places_of(fragments: pto.Tensor, positions: pto.Tile, side: int) -> pto.Tile:
    """The place of the ELEMENT or of the BIT at each of some int64 positions."""
    numbers = pto.full_like(positions, 0, I64)
    for power in _strides(fragments):
        probes = pto.minimum(numbers + (1 << power), fragments.shape[1] - 2)
        numbers = pto.where(fragments[POSITION][probes] <= positions, probes, numbers)
    places: pto.Tile = positions - fragments[POSITION][numbers] + fragments[side][numbers]
    return places
