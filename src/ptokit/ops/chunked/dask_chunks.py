"""Regroup a Dask array where its chunks would be smaller than their own histograms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ptokit import arrays
from ptokit.dtypes import Array
from ptokit.ops.chunked.kernels import BINS
from ptokit.ops.chunked.strips import MOST_ROWS
from ptokit.selection.rows import other_axes

SHORT_ROW = BINS  # A row of no more elements than a histogram has bins travels itself.
_SHORT_PIECE = BINS // 4
_LEAST_BLOCK = 1 << 20


def numbers_in(chunk: Any) -> Array:
    """A chunk as a plain array. One with a mask or a unit is refused, whatever the Dask array said of its chunks."""
    return arrays.addressable(arrays.numbers(chunk, "a chunk"))


def regrouped(x: Any, axes: tuple[int, ...]) -> Any:
    """The array with either whole rows in each chunk, or at most MOST_ROWS of them."""
    kept, n = other_axes(x.ndim, axes), math.prod(x.shape[axis] for axis in axes)
    piece, rows = (math.prod(x.chunksize[axis] for axis in some) for some in (axes, kept))
    if piece == n or (n > SHORT_ROW and rows <= MOST_ROWS):
        return x
    chunks = list(x.chunks)
    room = MOST_ROWS if n > SHORT_ROW else max(piece * rows, _LEAST_BLOCK) // n
    for axis in reversed(kept):
        chunks[axis] = _split(chunks[axis], room)
        room //= max(chunks[axis])
    for axis in reversed(axes):
        piece //= x.chunksize[axis]
        chunks[axis] = _joined(chunks[axis], -(-_SHORT_PIECE // piece)) if n > SHORT_ROW else (x.shape[axis],)
        piece *= max(chunks[axis])
    # Joining chunks can drop what they carry, so they are checked first.
    x = x.map_blocks(numbers_in, meta=np.empty((0,) * x.ndim, arrays.element_type(x.dtype)))
    # A peer-to-peer shuffle could not be repeated for a later read.
    return x.rechunk(tuple(chunks), method="tasks" if n > SHORT_ROW else None)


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
