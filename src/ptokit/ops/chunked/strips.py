"""The terms in which a selection is written once for every source of chunks.

A *strip* is a set of rows with all the chunks that they run through. Strips are independent of each other.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ptokit import arrays
from ptokit.dtypes import Array, DType
from ptokit.selection.rows import rows_along

MOST_ROWS = 128  # In a strip of several chunks, since each row has histograms of its own.


class Box(NamedTuple):
    """A chunk's place in its rows, which are arrays of the shape `whole` in C order, numbered from `base`."""

    start: tuple[int, ...]
    shape: tuple[int, ...]
    whole: tuple[int, ...]
    base: int = 0

    def positions(self, offsets: Array) -> Array:
        """Where the chunk's elements at these offsets lie in the row."""
        positions, stride = np.full_like(offsets, self.base), 1
        for start, extent, whole in zip(self.start[::-1], self.shape[::-1], self.whole[::-1], strict=True):
            offsets, coordinate = np.divmod(offsets, extent)
            positions += (start + coordinate) * stride
            stride *= whole
        return positions

    def offsets(self, positions: Array) -> Array:
        """How many of the chunk's elements lie before each of these positions in the row."""
        rest, count, within = np.maximum(positions - self.base, 0), np.zeros_like(positions), np.True_
        for axis, (start, extent) in enumerate(zip(self.start, self.shape, strict=True)):
            coordinate, rest = np.divmod(rest, math.prod(self.whole[axis + 1 :]))
            count += within * np.clip(coordinate - start, 0, extent) * math.prod(self.shape[axis + 1 :])
            within = within & (start <= coordinate) & (coordinate < start + extent)
        return count


class Chunk(NamedTuple):
    """If it has a `number`, its box does not know where it starts: it follows the chunk with the number before."""

    block: Array
    axes: tuple[int, ...]
    box: Box
    valid: Array | None = None  # Of the block's shape, and False where an element is missing.
    number: int | None = None

    @property
    def length(self) -> int:
        """How much of each row it has."""
        return math.prod(self.box.shape)

    def matrices(self, in_order: bool) -> tuple[Array, Array | None]:
        """Its elements and its mask, with a row for each of the strip's."""
        if self.valid is None:
            return self._matrix(self.block, in_order), None
        return self._matrix(self.block, True), self._matrix(self.valid, True)

    def rows(self, in_order: bool) -> Iterator[tuple[Array, Array | None]]:
        rows, valid = self.matrices(in_order)
        return zip(rows, itertools.repeat(None) if valid is None else valid, strict=False)

    def _matrix(self, array: Array, in_order: bool) -> Array:
        """One copy is cheaper than reading each row with a stride."""
        rows = rows_along(array, self.axes, in_order)
        return np.ascontiguousarray(rows).reshape(rows.shape[0] * rows.shape[1], rows.shape[2])


def elements_of(chunk: Any) -> tuple[Array, Array | None]:
    """A block and its mask, from an array or column of any library. One with a unit is refused."""
    adapted = arrays.adapt_unitless(chunk, "a chunk").on_host("a chunk")
    return arrays.addressable(adapted.array), adapted.valid


class Engine(Protocol):
    """Applies functions to a strip, at once or lazily. Results are opaque, and only good for passing back in."""

    dtype: DType

    def read(self, function: Callable[..., Any], *shared: Any) -> Any:
        """function(chunk, *shared) for each chunk, which is loaded anew once `shared` is known."""

    def keep(self, results: Any) -> Any:
        """Results for each chunk that can be used more than once."""

    def each(self, function: Callable[..., Any], results: Any, *shared: Any) -> Any:
        """function(result, *shared) for each chunk's result."""

    def fold(self, merge: Callable[..., Any], results: Any) -> Any:
        """One result from those of all chunks. `merge` takes any run of them, and of its own, in their order."""

    def call(self, function: Callable[..., Any], *shared: Any) -> Any:
        """function(*shared), once."""


class Question(Protocol):
    """What is asked of every row. The answer is a tuple of arrays, each of which reshapes to (results, rows)."""

    def layout(self, dtype: DType) -> tuple[int, tuple[DType, ...]]:
        """How many results a row has, and the type of each array of the answer."""

    def of_chunk(self, chunk: Chunk) -> tuple[Array, ...]:
        """The answer for rows that are whole in one chunk."""

    def of_strip(self, engine: Engine) -> Any:
        """The answer for rows that run through several chunks, as a result of the engine."""

    def reads(self, dtype: DType) -> int:
        """How many times `of_strip` reads each chunk."""
