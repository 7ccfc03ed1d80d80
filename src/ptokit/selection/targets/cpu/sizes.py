"""The CPU's sizes: of tiles, and of the work that is worth a core."""

import functools

from ptokit.dtypes import Array, DType
from ptokit.selection import threshold
from ptokit.selection.targets.cpu.short_records import CpuTuning
from ptokit.selection.tuning import Tuning

CHUNK = 8192
LONGEST_ROW = 1 << 30  # For one core, whose positions are 32-bit.
GRAIN = 1 << 16  # Waking another thread costs about as much as reading this many elements.
SORT_COST = 32  # Of sorting an element, in reads of one.
SHORT_RECORDS = 1 << 14  # The most wide keys whose 32-bit records seldom tie.
TASKS_PER_CORE = 8  # More tasks than threads lets a thread that starts late, or is held up, take fewer of them.
BAND = Tuning(capacity=1 << 17, chunk=CHUNK)


@functools.cache
def for_sorts(dtype: DType) -> Tuning:
    """A 16-bit key shares 32 bits with its column, and 64-bit ones need most room."""
    return CpuTuning({2: 1 << 16, 8: 1 << 17}.get(dtype.itemsize, 1 << 18), CHUNK)


def most_k(dtype: DType) -> int:
    """Of a top-k that is sorted on chip."""
    return min(for_sorts(dtype).capacity // 2, 1 << 16)


@functools.cache
def for_thresholds(k: int) -> Tuning:
    """For any k up to this. Only as much of the tiles as a call needs is ever touched."""
    return CpuTuning(threshold.capacity_for(k, CHUNK), CHUNK)


def cores_for(work: int, pieces: int, cores: int) -> int:
    """The cores to launch for `work`, counted in elements read, that can be cut into `pieces`."""
    return 1 if cores == 1 or work < 2 * GRAIN else max(min(work // GRAIN, pieces, cores * TASKS_PER_CORE), 1)


def segments_for(rows: int, n: int, cores: int, shortest: int = GRAIN) -> int:
    """How many pieces to cut each row into, so that no core gets much more than its share of them."""
    if n < 2 * shortest or -rows % cores * TASKS_PER_CORE <= rows:
        return 1
    most = min(n // shortest, cores, max(cores * TASKS_PER_CORE // rows, 2))
    return min(range(1, most + 1), key=lambda pieces: -(-rows * pieces // cores) / pieces)


def places(counts: Array) -> Array:
    """Where each segment's share of each class starts, given counts whose last axes are (segment, class)."""
    by_class = counts.swapaxes(-1, -2)
    ends = by_class.reshape(*counts.shape[:-2], -1).cumsum(-1).reshape(by_class.shape)
    return (ends - by_class).swapaxes(-1, -2)
