"""Lookup in an open-addressed hash table of int64 keys, in 32-bit tile instructions only.

A key's home slot is its MurmurHash3_x86_32 modulo the number of slots, and probing is linear and wraps round.
"""

from typing import Any

import numpy as np

import ptokit.lang as pto
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import I32, I64, U32, Array, DType

ENTRY = np.dtype([("key", I64), ("value", I32), ("padding", I32)])
EMPTY = -(1 << 63)
MISS = -1
_EMPTY_HIGH = 1 << 31  # The high word of EMPTY. Its low one is 0.
MAX_SLOTS = 1 << 29  # Twice the table's size in words must fit 32 bits.
BLOCK = 1024
BATCH = BLOCK // 2
_WORDS = ENTRY.itemsize // 4


def _rotated(words: pto.Tile, amount: int) -> pto.Tile:
    return words << amount | words >> 32 - amount


def _murmur3(low: pto.Tile, high: pto.Tile) -> pto.Tile:
    """MurmurHash3_x86_32, with seed 0, of the eight bytes that two tiles of words make."""
    state = pto.full_like(low, 0)
    for word in (low, high):
        state = _rotated(state ^ _rotated(word * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64
    state = state ^ 8
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return state ^ state >> 16


def _load_keys(words: pto.Tensor, start: int, count: int) -> tuple[pto.Tile, pto.Tile]:
    """The low and the high word of each key."""
    both = pto.load(words[2 * start : 2 * (start + count)], 2 * BATCH)
    low, high = pto.Tile(U32, (1, BATCH)), pto.Tile(U32, (1, BATCH))
    for half, pattern in ((low, pto.MaskPattern.P0101), (high, pto.MaskPattern.P1010)):
        half.set_valid(1, count)
        pto.TGATHER(half, both, pattern)
    return low, high


@pto.kernel
def hash_kernel(out: pto.Tensor, keys: pto.Tensor) -> None:
    """`keys` is an int64 array seen as uint32 words."""
    for start in range(pto.core_id() * BATCH, out.shape[0], pto.core_count() * BATCH):
        count = min(BATCH, out.shape[0] - start)
        pto.store(out[start : start + count], _murmur3(*_load_keys(keys, start, count)))


@pto.kernel
def lookup_kernel(out: pto.Tensor, table: pto.Tensor, keys: pto.Tensor) -> None:
    """All three tensors are seen as uint32 words.

    A pool holds the queries that are still searching. Each round probes one slot for all of them and drops those
    that are answered, and new ones join whenever there is room, so a long search never leaves lanes idle.
    """
    slots = table.shape[0] // _WORDS
    low, high, at, query = (pto.Tile(U32, (1, BLOCK)) for _ in range(4))
    start, searching, rounds_left = pto.core_id() * BATCH, 0, 0
    while searching or start < out.shape[0]:
        if start < out.shape[0] and searching <= BLOCK - BATCH:
            count = min(BATCH, out.shape[0] - start)
            words = _load_keys(keys, start, count)
            joining = (*words, _murmur3(*words) % slots * _WORDS, pto.arange_like(words[0], start, U32))
            for held, new in zip((low, high, at, query), joining, strict=True):
                held.set_valid(1, searching + count)
                held[:, searching : searching + count] = new
            start, rounds_left = start + pto.core_count() * BATCH, slots

        their_low = table[at]
        # With a test after it, that gather is a loop of its own on a CPU, and has more cache misses in flight.
        if their_low.valid_cols == 0:
            break
        their_high = table[1:][at]
        differs, occupied = their_low ^ low | their_high ^ high, their_low | their_high ^ _EMPTY_HIGH
        goes_on = pto.minimum(differs, occupied) != 0
        out[query[~goes_on]] = table[2:][at[~goes_on]]  # An empty slot's value is MISS.
        low, high, at, query = low[goes_on], high[goes_on], at[goes_on] + _WORDS, query[goes_on]
        # Before the table's end the difference wraps to a huge number, so the minimum is `at` modulo the size.
        at = pto.minimum(at, at - table.shape[0])
        searching, rounds_left = query.valid_cols, rounds_left - 1
        if rounds_left == 0:  # Even the newest query has seen every slot, so the table is full and lacks them all.
            out[query] = pto.full_like(query, MISS, I32).view(U32)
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
    hash_kernel.run(out.reshape(-1), keys.reshape(-1).view(U32), **launch)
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
    lookup_kernel.run(*words, **launch)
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
