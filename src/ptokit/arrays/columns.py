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
    described = [(chunk.length, chunk.offset, chunk.null_count, *chunk.buffers) for chunk in chunks]
    lengths, offsets, nulls, bitmaps, addresses = np.array(described, I64).T
    if np.count_nonzero(addresses % dtype.itemsize):
        return None
    for at in (nulls < 0).nonzero()[0]:  # Their producer has not counted them.
        nulls[at] = chunks[at].view().null_count
    fragments = np.zeros((3, len(chunks) + 1), I64)
    lengths.cumsum(out=fragments[0, 1:])
    starts = addresses + offsets * dtype.itemsize
    first, elements = _span(starts, starts + lengths * dtype.itemsize, chunks)
    fragments[1, :-1], marks = (starts - first) // dtype.itemsize, None
    if with_nulls := np.count_nonzero(nulls):
        ones = None
        if with_nulls < len(chunks):  # A chunk with no nulls need have no bitmap.
            ones = np.full(lengths[nulls == 0].max() + 7 >> 3, 0xFF, U8)
            bitmaps[nulls == 0], offsets[nulls == 0] = ones.__array_interface__["data"][0], 0
        first, marks = _span(bitmaps, bitmaps + (offsets + lengths + 7 >> 3), (chunks, ones))
        fragments[2, :-1] = 8 * (bitmaps - first) + offsets
    return Column(elements.view(dtype), marks, fragments, with_nulls == len(chunks) and bool((nulls == lengths).all()))


def _span(starts: Array, stops: Array, owner: Any) -> tuple[int, Array]:
    """The first of some addresses, and the bytes from there to the last, which keep their owner alive."""
    first = int(starts.min())
    interface = {"data": (first, True), "shape": (int(stops.max()) - first,), "typestr": "|u1", "version": 3}
    return first, np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
