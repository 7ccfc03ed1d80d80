"""Find where in its row a rank lies, and its own bits, once its key is known.

One read marks each chunk's ties. The marks stay with the chunk, and two rounds of counting them before evenly
spaced positions close in on the right one, however the chunks interleave.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import I64, U8, U64, Array, DType, unsigned
from ptokit.ops.chunked import wide_radix
from ptokit.ops.chunked.digits import TILE, Search
from ptokit.ops.chunked.strips import Box, Chunk, Engine, changed_between_reads
from ptokit.selection.contract import order_of


class Ties(NamedTuple):
    """The elements with one key in a chunk's part of a row, as the words of their bitmap that are not zero.

    Zeros and NaNs tie without being alike: `planes` has a bitmap for each bit in which some differ from `first`.
    """

    box: Box
    places: Array
    words: Array
    first: int
    planes: dict[int, Array]

    def before(self, positions: Array) -> Array:
        """How many lie before each of these positions in the row."""
        place, bit = np.divmod(self.box.offsets(positions), 64)
        at = np.minimum(self.places.searchsorted(place), self.places.size - 1)
        counts = np.bitwise_count(self.words).astype(I64)
        partly = np.bitwise_count(self.words[at] & ((U64.type(1) << bit.astype(U64)) - U64.type(1)))
        within = np.where(self.places[at] == place, partly, counts[at] * (self.places[at] < place))
        return (counts.cumsum() - counts)[at] + within  # type: ignore[no-any-return]

    def bits_at(self, position: int) -> int:
        """The bits of the tie at a position, or 0 if it is not in this chunk."""
        number, following = self.before(np.array([position, position + 1])).tolist()
        if number == following:
            return 0
        return self.first ^ sum((int(plane[number // 8]) >> number % 8 & 1) << at for at, plane in self.planes.items())


def locate(engine: Engine, device: Device, search: Any) -> Any:
    """The values and positions of a finished search for one rank."""
    ties = engine.keep(engine.read(functools.partial(_mark, device), search))
    fan = math.isqrt(engine.n) + 1
    starts = engine.call(_row_starts, search)
    for stride in (fan, 1):
        counts = engine.fold(_summed, engine.each(functools.partial(_count, stride, fan), ties, starts))
        starts = engine.call(functools.partial(_closer, stride), search, starts, counts)
    bits = engine.fold(_summed, engine.each(_bits, ties, starts))
    return engine.call(functools.partial(_answer, engine.dtype), bits, starts)


def _mark(device: Device, chunk: Chunk, search: Search) -> list[Ties | None]:
    rows = zip(chunk.rows(in_order=True), search.low[0].tolist(), strict=True)
    return [_ties_in(device, row, key, chunk.box) for row, key in rows]


def _ties_in(device: Device, row: Array, key: int, box: Box) -> Ties | None:
    words, order = np.zeros(-(-row.size // 64), "<u8"), order_of(row.dtype)
    device.launch(wide_radix.mark_ties, 1, words.view(U8), row, key, chunk=TILE)
    places = np.flatnonzero(words)
    if not places.size:
        return None
    bits, word = row.view(unsigned(row.dtype)), int(words[places[0]])
    first, planes = bits[64 * places[0] + (word & -word).bit_length() - 1], {}
    if order.infinity and key in (0, order.last):
        differences = bits[np.unpackbits(words.view(U8), count=row.size, bitorder="little").view(bool)]
        differences ^= first
        varying = int(np.bitwise_or.reduce(differences))
        for at in range(varying.bit_length()):
            if varying >> at & 1:
                planes[at] = np.packbits(differences & 1 << at, bitorder="little")
    return Ties(box, places, words[places], int(first), planes)


def _row_starts(search: Search) -> list[int]:
    return [0] * search.numbers.size


def _count(stride: int, fan: int, rows: list[Ties | None], starts: list[int]) -> list[Any]:
    steps = stride * np.arange(fan + 1)
    return [ties.before(start + steps) if ties else 0 for ties, start in zip(rows, starts, strict=True)]


def _summed(*parts: list[Any]) -> list[Any]:
    return [sum(terms) for terms in zip(*parts, strict=True)]


def _closer(stride: int, search: Search, starts: list[int], counts: list[Any]) -> list[int]:
    closer = []
    for start, before, rank, size in zip(starts, counts, search.rank[0], search.size[0], strict=True):
        if stride > 1 and np.max(before) != size:
            raise changed_between_reads()
        closer.append(start + stride * (int(before.searchsorted(rank, "right")) - 1))
    return closer


def _bits(rows: list[Ties | None], positions: list[int]) -> list[int]:
    return [ties.bits_at(position) if ties else 0 for ties, position in zip(rows, positions, strict=True)]


def _answer(dtype: DType, bits: list[int], positions: list[int]) -> tuple[Array, Array]:
    return np.array(bits, unsigned(dtype)).view(dtype), np.array(positions, I64)
