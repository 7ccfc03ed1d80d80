"""Find where in its row a rank lies, and its own bits, once its key is known.

One read marks each chunk's ties. The marks stay with the chunk, and two rounds of radix select on their positions find
the right one, however the chunks interleave.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import I64, U8, U64, Array, DType, unsigned
from ptokit.ops.chunked import kernels
from ptokit.ops.chunked.digits import Search
from ptokit.ops.chunked.strips import Box, Chunk, Engine
from ptokit.selection.contract import order_of, worst_value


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
    places = engine.call(_among_ties, search)
    for _ in range(2):
        places = engine.call(_closer, places, engine.fold(_summed, engine.each(_count, ties, places)))
    bits = engine.fold(_summed, engine.each(_bits, ties, places))
    return engine.call(functools.partial(_answer, engine.dtype), bits, places)


def _mark(device: Device, chunk: Chunk, search: Search) -> list[Ties | None]:
    box = chunk.box if chunk.number is None else chunk.box._replace(base=int(search.census.starts[chunk.number]))
    rows = zip(chunk.rows(in_order=True), search.buckets, strict=True)
    return [_ties_in(device, row, valid, bucket.low, box) for (row, valid), (bucket,) in rows]


def _ties_in(device: Device, row: Array, valid: Array | None, key: int, box: Box) -> Ties | None:
    words, order = np.zeros(-(-row.size // 64), "<u8"), order_of(row.dtype)
    device.launch(kernels.mark_ties, 1, words.view(U8), row, key)
    if valid is not None:
        words.view(U8)[: -(-row.size // 8)] &= np.packbits(valid, bitorder="little")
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


def _among_ties(search: Search) -> Search:
    """The same ranks, in a search whose keys are the positions of their ties."""
    last = search.census.n - 1
    return search._replace(buckets=[[bucket._replace(low=0, high=last)] for (bucket,) in search.buckets])


def _digit_bits(places: Search) -> int:
    return -(-(places.census.n - 1).bit_length() // 2)


def _count(rows: list[Ties | None], places: Search) -> list[Any]:
    """For each row, the running totals that `Search.narrowed` takes, or 0 if the chunk has none of its ties."""
    digit_bits = _digit_bits(places)
    digits, totals = np.arange((1 << digit_bits) + 1), list[Any]()
    for ties, (bucket,) in zip(rows, places.buckets, strict=True):
        if ties is None:
            totals.append(0)
            continue
        before = ties.before(np.minimum(bucket.low + (digits << bucket.shift(digit_bits)), bucket.high + 1))
        totals.append(before[None, 1:] - before[0])
    return totals


def _summed(*parts: list[Any]) -> list[Any]:
    return [sum(terms) for terms in zip(*parts, strict=True)]


def _closer(places: Search, totals: list[Any]) -> Search:
    digit_bits = _digit_bits(places)
    return places.narrowed((np.broadcast_to(total, (1, 1 << digit_bits)) for total in totals), digit_bits)


def _bits(rows: list[Ties | None], places: Search) -> list[int]:
    return [ties.bits_at(place.low) if ties else 0 for ties, (place,) in zip(rows, places.buckets, strict=True)]


def _answer(dtype: DType, bits: list[int], places: Search) -> tuple[Array, Array]:
    values, positions = np.array(bits, unsigned(dtype)).view(dtype), np.array([low for ((low, *_),) in places.buckets])
    absent = np.array(places.ranks)[:, 0] >= places.census.sizes
    values[absent], positions[absent] = worst_value(order_of(dtype)), -1
    return values, positions
