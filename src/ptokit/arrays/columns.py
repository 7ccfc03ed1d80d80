"""A column as it lies in memory: in chunks, with a bitmap of its nulls, or with a mask."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ptokit.dtypes import BOOL, I8, I64, U8, Array, DType

SHORT = 2048  # Elements. So few are copied in microseconds, which spares compiling a kernel for their layout.


class Column(NamedTuple):
    """One axis of elements that is not empty. `selection/layouts.py` says how kernels read its three arrays."""

    elements: Array
    marks: Array | None
    fragments: Array | None
    is_all_missing: bool

    @property
    def dtype(self) -> DType:
        return self.elements.dtype

    @property
    def size(self) -> int:
        return self.elements.size if self.fragments is None else int(self.fragments[0, -1])

    @property
    def shape(self) -> tuple[int]:
        return (self.size,)

    @property
    def ndim(self) -> int:
        return 1

    def __repr__(self) -> str:
        """Printing a span would read memory that belongs to no chunk."""
        return f"Column({self.size} × {self.dtype})"

    def joined(self) -> tuple[Array, Array | None]:
        """The elements in one array, and bools for those that take part."""
        if self.fragments is None:
            return self.elements, None if self.marks is None else self.marks == 0
        positions, firsts, bits = self.fragments
        counts = np.diff(positions).tolist()
        parts = [self.elements[first : first + count] for first, count in zip(firsts.tolist(), counts, strict=False)]
        array = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.marks is None:
            return array, None
        flags = [unpacked(self.marks, bit, bit + count) for bit, count in zip(bits.tolist(), counts, strict=False)]
        return array, flags[0] if len(flags) == 1 else np.concatenate(flags)


def unpacked(bitmap: Array, start: int, stop: int) -> Array:
    whole_bytes = bitmap[start // 8 : -(-stop // 8)]
    return np.unpackbits(whole_bytes, bitorder="little")[start % 8 :][: stop - start].view(BOOL)


def masked(elements: Array, mask: Array) -> Column:
    """The mask is True for the elements that are missing."""
    return Column(elements, mask.view(I8), None, bool(mask.all()))


def of_chunks(chunks: Sequence[Any], dtype: DType) -> Column | None:
    """From nanoarrow's arrays, none of them empty. None if their elements are not aligned."""
    size, position, is_all_missing = dtype.itemsize, 0, True
    table: list[int] = []  # For each chunk its position, and the addresses of its first element and first bit.
    for chunk in chunks:
        (bitmap, elements), offset, length, nulls = chunk.buffers, chunk.offset, chunk.length, chunk.null_count
        if elements % size:
            return None
        if nulls < 0:  # Its producer has not counted them.
            nulls = chunk.view().null_count
        table += position, elements // size + offset, nulls and 8 * bitmap + offset
        position, is_all_missing = position + length, is_all_missing and nulls == length
    fragments = np.array([*table, position, 0, 0], I64).reshape(-1, 3).T.copy()
    lengths, firsts, bits = fragments[0, 1:] - fragments[0, :-1], fragments[1, :-1], fragments[2, :-1]
    first = min(table[1::3])
    span, marks = _span(first * size, max((firsts + lengths).tolist()) * size, chunks).view(dtype), None
    firsts -= first
    if with_nulls := np.count_nonzero(bits):
        ones = None
        if with_nulls < len(chunks):  # A chunk with no nulls need have no bitmap.
            ones = np.full(lengths[bits == 0].max() + 7 >> 3, 0xFF, U8)
            bits[bits == 0] = 8 * ones.__array_interface__["data"][0]
        first = min(bits.tolist()) >> 3
        marks = _span(first, max((bits + lengths).tolist()) + 7 >> 3, (chunks, ones))
        bits -= 8 * first
    return Column(span, marks, fragments, is_all_missing)


def _span(start: int, stop: int, owner: Any) -> Array:
    """The bytes between two addresses, which keep their owner alive."""
    interface = {"data": (start, True), "shape": (stop - start,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
