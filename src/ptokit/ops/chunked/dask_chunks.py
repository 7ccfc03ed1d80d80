"""Regroup a Dask array where its chunks would be smaller than their own histograms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ptokit import arrays
from ptokit.dtypes import Array
from ptokit.ops.chunked.kernels import BINS
from ptokit.ops.chunked.strips import MOST_ROWS, elements_of
from ptokit.selection.rows import other_axes

SHORT_ROW = BINS  # A row of no more elements than a histogram has bins travels itself.
_SHORT_PIECE = BINS // 4
_LEAST_BLOCK = 1 << 20
Chunks = tuple[tuple[int, ...], ...]


def unknown_axes(x: Any) -> tuple[int, ...]:
    return tuple(axis for axis, extent in enumerate(x.shape) if math.isnan(extent))


def needs_chunk_sizes() -> ValueError:
    return ValueError("this call needs chunk sizes that are unknown; call x.compute_chunk_sizes() first")


def regrouped(x: Any, axes: tuple[int, ...], in_order: bool) -> Any:
    """The array with either whole rows in each chunk, or at most MOST_ROWS of them.

    If a row's length is unknown and it is needed `in_order`, each chunk has one unbroken stretch of it.
    """
    kept, n = other_axes(x.ndim, axes), math.prod(x.shape[axis] for axis in axes)
    if unknown_axes(x):
        return _regrouped_unknown(x, axes, in_order)
    piece, rows = (math.prod(x.chunksize[axis] for axis in some) for some in (axes, kept))
    if piece == n or (n > SHORT_ROW and rows <= MOST_ROWS):
        return x
    chunks = _with_rows(x.chunks, kept, MOST_ROWS if n > SHORT_ROW else max(piece * rows, _LEAST_BLOCK) // n)
    for axis in reversed(axes):
        piece //= x.chunksize[axis]
        chunks[axis] = _joined(chunks[axis], -(-_SHORT_PIECE // piece)) if n > SHORT_ROW else (x.shape[axis],)
        piece *= max(chunks[axis])
    # A peer-to-peer shuffle could not be repeated for a later read.
    return _rechunked(x, chunks, "tasks" if n > SHORT_ROW else None)


def _regrouped_unknown(x: Any, axes: tuple[int, ...], in_order: bool) -> Any:
    """Chunks can be neither split nor joined along an axis of unknown length."""
    unknown, kept = unknown_axes(x), other_axes(x.ndim, axes)
    if all(x.numblocks[axis] == 1 for axis in axes):
        return x
    if set(unknown) & set(kept):
        chunks, whole = list(x.chunks), axes
    else:
        chunks, whole = _with_rows(x.chunks, kept, MOST_ROWS), axes[1:] if in_order else ()
    for axis in whole:
        if axis in unknown and x.numblocks[axis] > 1:
            raise needs_chunk_sizes()
        chunks[axis] = (x.shape[axis],)
    same = all(axis in unknown or sizes == x.chunks[axis] for axis, sizes in enumerate(chunks))
    return x if same else _rechunked(x, chunks, "tasks")


def _with_rows(chunks: Chunks, kept: tuple[int, ...], most: int) -> list[tuple[int, ...]]:
    split = list(chunks)
    for axis in reversed(kept):
        split[axis] = _split(split[axis], most)
        most //= max(split[axis])
    return split


def _rechunked(x: Any, chunks: list[tuple[int, ...]], method: str | None) -> Any:
    x = x.map_blocks(_joinable, meta=np.empty((0,) * x.ndim, arrays.element_type(x.dtype)))
    return x.rechunk(tuple(chunks), method=method)


def _joinable(chunk: Any) -> Array:
    """Joining chunks can drop what they carry, unless that is NumPy's own mask."""
    block, valid = elements_of(chunk)
    return block if valid is None else np.ma.MaskedArray(block, ~valid)


def _split(chunks: tuple[int, ...], most: int) -> tuple[int, ...]:
    counts = [(size, -(-size // most)) for size in chunks]
    return tuple((size + at) // count for size, count in counts for at in range(count))


def _joined(chunks: tuple[int, ...], least: int) -> tuple[int, ...]:
    joined = [0]
    for size in chunks:
        if joined[-1] >= least and size:
            joined.append(0)
        joined[-1] += size
    return tuple(joined)
