"""Lookup in an open-addressed hash table of int64 keys, in 32-bit tile instructions only.

A key's home slot is its MurmurHash3_x86_32 modulo the number of slots, and probing is linear and wraps round.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import ptokit.lang as pto
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import I32, I64, U8, U32, Array, DType

ENTRY = np.dtype([("key", I64), ("value", I32), ("padding", I32)])
EMPTY = -(1 << 63)
MISS = -1
MAX_SLOTS = 1 << 29  # Twice the table's size in words must fit 32 bits.
BLOCK = 1024
BATCH = BLOCK // 2
# MurmurHash3's first rotation. The kernels take it at run time, as a shift's count may be.
ROTATION = 15
_WORDS = ENTRY.itemsize // 4


def _like(tile: pto.Tile) -> pto.Tile:
    other = pto.Tile(tile.dtype, tile.shape)
    other.set_valid(1, tile.valid_cols)
    return other


def _rotate_left(words: pto.Tile, amount: int) -> None:
    wrapped = _like(words)
    pto.TSRL(wrapped, words, 32 - amount)
    pto.TSLL(words, words, amount)
    pto.TXOR(words, words, wrapped)


def _fold_down(words: pto.Tile, amount: int) -> None:
    upper = _like(words)
    pto.TSRL(upper, words, amount)
    pto.TXOR(words, words, upper)


def _murmur3(low: pto.Tile, high: pto.Tile, rotation: int) -> pto.Tile:
    """MurmurHash3_x86_32, with seed 0, of the eight bytes that two tiles of words make."""
    state, block = _like(low), _like(low)
    pto.TEXPANDS(state, 0)
    for word in (low, high):
        pto.TMULS(block, word, 0xCC9E2D51)
        _rotate_left(block, rotation)
        pto.TMULS(block, block, 0x1B873593)
        pto.TXOR(state, state, block)
        _rotate_left(state, 13)
        pto.TMULS(state, state, 5)
        pto.TADDS(state, state, 0xE6546B64)
    pto.TXORS(state, state, 8)
    for amount, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        _fold_down(state, amount)
        pto.TMULS(state, state, factor)
    _fold_down(state, 16)
    return state


def _load_keys(words: pto.Tensor, start: int, count: int) -> tuple[pto.Tile, pto.Tile]:
    both, low, high = pto.Tile(U32, (1, 2 * BATCH)), pto.Tile(U32, (1, BATCH)), pto.Tile(U32, (1, BATCH))
    both.set_valid(1, 2 * count)
    pto.TLOAD(both, words[2 * start : 2 * (start + count)])
    for half, pattern in ((low, pto.MaskPattern.P0101), (high, pto.MaskPattern.P1010)):
        half.set_valid(1, count)
        pto.TGATHER(half, both, pattern)
    return low, high


@pto.kernel
def hash_kernel(out: pto.Tensor, keys: pto.Tensor, rotation: int) -> None:
    """`keys` is an int64 array seen as uint32 words."""
    for start in range(pto.core_id() * BATCH, out.shape[0], pto.core_count() * BATCH):
        count = min(BATCH, out.shape[0] - start)
        low, high = _load_keys(keys, start, count)
        pto.TSTORE(out[start : start + count], _murmur3(low, high, rotation))


def _distance(their_low: pto.Tile, their_high: pto.Tile, low: pto.Tile, high: pto.Tile) -> pto.Tile:
    """Zero where a search ends: the slot's key is the query's, or the slot is empty."""
    differs, occupied = _like(low), _like(low)
    pto.TXOR(differs, their_low, low)
    pto.TXOR(occupied, their_high, high)
    pto.TOR(differs, differs, occupied)
    pto.TXORS(occupied, their_high, EMPTY >> 32)
    pto.TOR(occupied, occupied, their_low)
    pto.TMIN(differs, differs, occupied)
    return differs


def _packed(tiles: Sequence[pto.Tile], distance: pto.Tile, mode: pto.CmpMode) -> tuple[list[pto.Tile], pto.Tile]:
    """The elements of each tile whose distance compares so with zero, and a tile that holds their number."""
    mask = pto.Tile(U8, (1, BLOCK // 8))
    kept, counts = [pto.Tile(U32, (1, BLOCK)) for _ in tiles], [pto.Tile(U32, (1, 8)) for _ in tiles]
    pto.TCMPS(mask, distance, 0, mode)
    for packed, count, tile in zip(kept, counts, tiles, strict=True):
        pto.TCOMPRESS(packed, count, tile, mask)
    return kept, counts[0]


def _advance(at: pto.Tile, size: int) -> None:
    wrapped = _like(at)
    pto.TADDS(at, at, _WORDS)
    # Before the table's end the difference wraps to a huge number, so the minimum is the offset modulo the size.
    pto.TSUBS(wrapped, at, size)
    pto.TMIN(at, at, wrapped)


def _resize(tiles: Sequence[pto.Tile], count: int) -> None:
    for tile in tiles:
        tile.set_valid(1, count)


@pto.kernel
def lookup_kernel(out: pto.Tensor, table: pto.Tensor, keys: pto.Tensor, rotation: int) -> None:
    """All three tensors are seen as uint32 words.

    A pool holds the queries that are still searching. Each round probes one slot for all of them and drops those
    that are answered, and new ones join whenever there is room, so a long search never leaves lanes idle.
    """
    slots = table.shape[0] // _WORDS
    pool = [pto.Tile(U32, (1, BLOCK)) for _ in range(4)]
    low, high, at, query = pool
    their_low, their_high, answer = (pto.Tile(U32, (1, BLOCK)) for _ in range(3))
    start, searching, rounds_left = pto.core_id() * BATCH, 0, 0
    while True:
        if start < out.shape[0] and searching <= BLOCK - BATCH:
            count = min(BATCH, out.shape[0] - start)
            new_low, new_high = _load_keys(keys, start, count)
            home, numbers = _murmur3(new_low, new_high, rotation), _like(new_low)
            pto.TREMS(home, home, slots)
            pto.TMULS(home, home, _WORDS)
            pto.TCI(numbers, start)
            _resize(pool, searching + count)
            for tile, new in zip(pool, (new_low, new_high, home, numbers), strict=True):
                pto.TINSERT(tile, new, 0, searching)
            start, searching, rounds_left = start + pto.core_count() * BATCH, searching + count, slots

        _resize([*pool, their_low, their_high], searching)
        # With the test after it, this gather is a loop of its own on a CPU, and has more cache misses in flight.
        pto.MGATHER(their_low, table, at)
        if searching == 0:
            break
        pto.MGATHER(their_high, table[1:], at)
        distance = _distance(their_low, their_high, low, high)
        survivors, count_tile = _packed(pool, distance, pto.CmpMode.NE)
        (last_at, answered), _ = _packed((at, query), distance, pto.CmpMode.EQ)
        remaining = int(count_tile[0, 0])

        _resize((last_at, answered, answer), searching - remaining)
        pto.MGATHER(answer, table[2:], last_at)  # An empty slot's value is MISS.
        pto.MSCATTER(out, answer, answered)

        searching, rounds_left = remaining, rounds_left - 1
        _resize([*pool, *survivors], searching)
        for tile, kept in zip(pool, survivors, strict=True):
            pto.TMOV(tile, kept)
        _advance(at, table.shape[0])
        if rounds_left == 0:  # Even the newest query has seen every slot, so the table is full and lacks them all.
            answer.set_valid(1, searching)
            pto.TEXPANDS(answer, MISS)
            pto.MSCATTER(out, answer, query)
            searching = 0


def _integers(name: str, values: Any, dtype: DType) -> Array:
    given = np.asarray(values)
    if given.size and given.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {given.dtype}")
    converted = np.asarray(given, dtype, order="C")
    if not np.can_cast(given.dtype, dtype) and (wrong := given[converted != given]).size:
        raise ValueError(f"{name} must fit {dtype}, and {wrong[0]} does not")
    return converted


def hashes(keys: Any, **launch: Any) -> Array:
    """The uint32 hash of each key. `launch` holds the `backend`, `target` and `cores` of `Kernel.run`."""
    keys = _integers("keys", keys, I64)
    out = np.empty(keys.shape, U32)
    hash_kernel.run(out.reshape(-1), keys.reshape(-1).view(U32), ROTATION, **launch)
    return out


def lookup(table: Array, keys: Any, **launch: Any) -> Array:
    """The int32 value of each key, or -1 for one that the table lacks. By default every thread takes part."""
    if not isinstance(table, np.ndarray) or table.dtype.newbyteorder("=") != ENTRY or table.ndim != 1:
        raise TypeError("the table must be a one-dimensional array of hash_table.ENTRY, as build() returns")
    _check_slots(len(table))
    keys = _integers("keys", keys, I64)
    if keys.size >= 1 << 32:
        raise ValueError(f"one call looks up fewer than 2**32 keys, not {keys.size}")
    out = np.empty(keys.shape, I32)
    words = (array.reshape(-1).view(U32) for array in (out, np.ascontiguousarray(table, ENTRY), keys))
    launch.setdefault("cores", get_num_threads())
    lookup_kernel.run(*words, ROTATION, **launch)
    return out


def _check_slots(slots: int) -> None:
    if not 1 <= slots <= MAX_SLOTS:
        raise ValueError(f"a table has from 1 to {MAX_SLOTS} slots, not {slots}")


def build(keys: Any, values: Any, slots: int, **launch: Any) -> Array:
    """A table of distinct keys. A kernel hashes them, and NumPy places them."""
    keys, values = _integers("keys", keys, I64), _integers("values", values, I32)
    _check_slots(slots)
    if keys.ndim != 1 or keys.shape != values.shape or len(keys) > slots:
        raise ValueError(f"{slots} slots cannot hold keys of shape {keys.shape} with values of shape {values.shape}")
    if (keys == EMPTY).any():
        raise ValueError(f"{EMPTY} marks an empty slot, so it cannot be a key")
    owner = np.full(slots, -1)
    waiting, at = np.arange(len(keys)), hashes(keys, **launch).astype(I64) % slots
    while waiting.size:
        free = owner[at] < 0
        owner[at[free]] = waiting[free]
        lost = owner[at] != waiting
        waiting, at = waiting[lost], at[lost]
        if (repeated := keys[waiting][keys[waiting] == keys[owner[at]]]).size:
            raise ValueError(f"the key {repeated[0]} is given twice")
        at = (at + 1) % slots
    table = np.zeros(slots, ENTRY)
    table["key"], table["value"] = np.append(keys, EMPTY)[owner], np.append(values, MISS)[owner]
    return table
