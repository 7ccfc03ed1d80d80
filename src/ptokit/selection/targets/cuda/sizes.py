"""The GPU's sizes: of tiles, which set a block's threads and shared memory, and of what its routes can count."""

from __future__ import annotations

import ptokit.lang as pto
from ptokit.backends.cuda.occupancy import resident_blocks
from ptokit.backends.cuda.teams import threads_for
from ptokit.dtypes import I32, I64
from ptokit.lang.kernel import MAX_CORES
from ptokit.selection import records
from ptokit.selection.contract import Order
from ptokit.selection.plans import Problem
from ptokit.selection.tuning import Tuning

WARP_ROW = 256  # A tile of this size gets a block of one warp.
POOL = 4096  # The most keys on chip. With all that sorts them, 64-bit ones just fit in any GPU's 99 KiB.
LONGEST = 1 << 30  # That one block reads. Its positions are int32.
_COLUMN_BITS = (POOL - 1).bit_length()


class Sizes(Tuning):
    def stable_order(self, order: Order, keys: pto.Tile, count: int) -> pto.Tile:
        """64-bit keys are sorted by each half in turn. A record carries its key's column, which saves three tiles."""
        if order.key_type != I64:
            return records.stable_order(order, keys, count)
        packed = pto.arange_like(keys, 0, I64)
        for shift in range(0, 64, 32):
            columns = packed & POOL - 1
            digits = records.digit_of(keys[columns.astype(I32)], order.first, shift, 32)
            packed = records.packed(digits, _COLUMN_BITS) << _COLUMN_BITS | columns
            pto.TROWSORT(packed, packed, bits=records.RECORD_BITS)
        packed.set_valid(1, count)
        return records.columns_of(packed, _COLUMN_BITS)


LONG_ROWS = Sizes(capacity=POOL, chunk=16384, digit_bits=11, narrowest=I32)


def require_short(*counts: int) -> None:
    """In a kernel. The compiler then knows that these, and what follows from them, need only 32 bits."""
    for count in counts:
        assert (count > 0) & (count <= LONGEST)


def capacity_for(n: int) -> int | None:
    """The tile that holds a row whole."""
    return next((capacity for capacity in (WARP_ROW, 1024, POOL) if n <= capacity), None)


def tiles_of(capacity: int) -> Sizes:
    """The sizes for such rows. A digit has no more values than a row has keys."""
    return Sizes(capacity=capacity, chunk=capacity, digit_bits=11 if capacity == POOL else 8, narrowest=I32)


def blocks_per_processor(tuning: Tuning) -> int:
    return resident_blocks(threads_for(tuning.chunk))


def most_segments(problem: Problem, tasks: int) -> int:
    """How many blocks each task can have, with all of them on the GPU at once and a chunk for each to read."""
    return max(min(blocks_per_processor(LONG_ROWS) * problem.cores // tasks, -(-problem.n // LONG_ROWS.chunk)), 1)


def span_for(n: int, segments: int) -> int:
    """The length of a segment. It is a multiple of 16, so each is aligned as its row is."""
    return -(-n // segments) + 15 & -16


def cores_for(shape: tuple[int, ...], parts: int = 1) -> int:
    """The GPU deals out blocks by itself, so each of the `parts` of each row may as well have one."""
    return min(shape[0] * shape[1] * parts, MAX_CORES)


def cores_for_lanes(shape: tuple[int, ...], width: int) -> int:
    """For a kernel that takes `my_blocks` of that width."""
    return min(shape[0] * -(-shape[1] // width), MAX_CORES)


def has_route(problem: Problem) -> bool:
    """Counts and positions are 32 bits wide, without a sign."""
    return problem.n < 1 << 32
