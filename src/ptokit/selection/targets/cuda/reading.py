"""How a block reads a long row: a sample of it, and then all of it a chunk at a time."""

from collections.abc import Iterator

import ptokit.lang as pto
from ptokit.dtypes import I32, U32
from ptokit.selection.band import jittered
from ptokit.selection.contract import Order, keys_of
from ptokit.selection.rows import Row, undefined

RUN = 8  # Neighbours that are sampled together, since memory comes 32 bytes at a time.
_ONE_IN = 16


def sample_size(n: int, capacity: int) -> int:
    return min(n // _ONE_IN, capacity) & -RUN


def sample_of(order: Order, row: Row, size: int, capacity: int) -> pto.Tile:
    """The keys of `size` elements from all over a row. That is a `sample_size`, and not 0."""
    runs = jittered(0, size // RUN, row.length // size, capacity // RUN, U32)
    columns = pto.arange_like(undefined(U32, capacity, size), 0, U32)
    return keys_of(order, row.gather(runs[columns // RUN] * RUN + columns % RUN))


def chunks_from(row: Row, first: int, capacity: int) -> Iterator[tuple[int, pto.Tile]]:
    """As `Row.chunks`. Rows of an odd length start at odd addresses, and wide loads then need some room to spare."""
    step = capacity - 16 if (row.length | first) & 15 else capacity
    for start in range(first, row.length, step):
        yield start, row.load(start, min(step, row.length - start), capacity)


def append(pool: pto.Tile, count: int, found: pto.Tile, start: int) -> None:
    """Put a chunk's columns after the first `count` positions of a pool, all of which is valid meanwhile."""
    pto.TINSERT(pool, found.astype(I32) + start, 0, count)
