"""A Dask array's chunks in the order of their strips, and in the batches that tasks take them in."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from dask.task_spec import GraphNode

from ptokit.ops.chunked.dask_reads import Reads
from ptokit.selection.rows import other_axes

# A task costs the scheduler the same whatever its size, so where there are thousands of chunks it takes several.
BATCH_BYTES = 1 << 26  # Of chunks that are loaded together.
MOST_IN_TURN = 64
LEAST_TASKS = 512  # In a read, so that a large cluster stays busy.


class Piece(NamedTuple):
    """A chunk's number in its strip, and for every axis its number, its start and its length. NaN is unknown."""

    number: int
    block: tuple[int, ...]
    start: tuple[int, ...]
    shape: tuple[int, ...]


class Batches:
    """Runs of a strip's chunks, without those that are known to be empty. Nothing is listed until the graph is run.

    A batch whose chunks are loaded `in_turn` may be of any size in bytes, but questions cannot share its loading.
    """

    def __init__(self, x: Any, axes: tuple[int, ...], reads: Reads, in_turn: bool) -> None:
        counts = [len(sizes) - sizes.count(0) for sizes in x.chunks]
        self.pieces = math.prod(counts[axis] for axis in axes)
        self.strips, self._reads = math.prod(counts) // self.pieces, reads
        self._chunks, self._axes, self._itemsize = x.chunks, axes, x.dtype.itemsize
        self._in_turn = in_turn

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties, which have an entry for each chunk."""
        return {name: value for name, value in vars(self).items() if not hasattr(Batches, name)}

    @functools.cached_property
    def _size(self) -> int:
        if any(math.isnan(sum(sizes)) for sizes in self._chunks):
            return 1
        largest = math.prod(map(max, self._chunks)) * self._itemsize
        most = MOST_IN_TURN if self._in_turn else BATCH_BYTES // largest
        size = min(most, self.strips * self.pieces // LEAST_TASKS, self.pieces)
        return size if size > 1 and self._reads.stand_alone else 1

    @property
    def per_strip(self) -> int:
        return -(-self.pieces // self._size)

    @functools.cached_property
    def listed(self) -> list[tuple[int, int, list[Piece]]]:
        """Each batch's strip, its number there and its chunks."""
        order = other_axes(len(self._chunks), self._axes) + self._axes
        places = [order.index(axis) for axis in range(len(order))]
        batches: list[tuple[int, int, list[Piece]]] = []
        for count, spans in enumerate(itertools.product(*(_spans(self._chunks[axis]) for axis in order))):
            strip, number = divmod(count, self.pieces)
            if not number % self._size:
                batches.append((strip, number // self._size, []))
            batches[-1][2].append(Piece(number, *zip(*[spans[place] for place in places], strict=True)))
        return batches

    def loading(self, name: str, token: str) -> Iterator[GraphNode]:
        """The tasks that load the chunks for one read."""
        if self._size == 1:
            yield from self._reads.copy(token)
            return
        for strip, number, pieces in self.listed:
            yield self._reads.together((name, strip, number), [piece.block for piece in pieces], token, self._in_turn)

    def loaded(self, name: str, token: str) -> Iterator[tuple[int, int, Any, Piece | list[Piece]]]:
        """Each batch's strip and number, the key that `loading` gives it, and the chunk or list that is there."""
        for strip, number, pieces in self.listed:
            if self._size == 1:
                yield strip, number, self._reads.chunk_key(pieces[0].block, token), pieces[0]
            else:
                yield strip, number, (name, strip, number), pieces


def _spans(sizes: tuple[int, ...]) -> list[tuple[int, int, int]]:
    starts = itertools.accumulate(sizes, initial=0)
    return [(number, start, size) for number, (start, size) in enumerate(zip(starts, sizes, strict=False)) if size]
