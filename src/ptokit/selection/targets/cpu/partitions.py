"""Partitions. A sample gives a band of keys around the ranks, and a row is split into what is below, in and above it.

Only the band is then put in order. An output that is not wanted is empty.
"""

from __future__ import annotations

import itertools

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, Array
from ptokit.selection import band, calls
from ptokit.selection.contract import Order, Sieve, keys_of, order_of, sieve
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem
from ptokit.selection.rows import Row, my_rows, share
from ptokit.selection.targets.cpu import presorted, sizes
from ptokit.selection.targets.cpu.outputs import Outputs
from ptokit.selection.targets.cpu.panels import Panels
from ptokit.selection.targets.cpu.samples import keys_at, sample_of, sample_size
from ptokit.selection.targets.cpu.sides import sides_of
from ptokit.selection.targets.cpu.sizes import cores_for, places
from ptokit.selection.targets.cpu.tile_sort import sorted_columns, sorted_values
from ptokit.selection.tuning import Tuning

NO_OVERFLOW: Array = np.empty(0, I64)
SHARED_FROM = 1 << 19
_SORTED_UP_TO = 256  # Elements in a row.
_LONGEST_FOR_ONE = 1 << 22  # The band of a longer row may not fit on chip.
_MOST_SPLITS = 4
_MOST_SAMPLED = 4096
_CHUNK = 2048
_BELOW, _INSIDE, _ABOVE = range(3)


def _side(test: Sieve, part: Row, side: int, with_indices: bool) -> pto.Tile:
    """The columns, or else the values, of what is below a band, in it or above it.

    Each side makes its own comparison, which is quicker than keeping masks.
    """
    read = part.values(_CHUNK)
    mask = ~test.top.admits(read) if side == _ABOVE else test.sides(read)[side]
    if with_indices or side == _INSIDE:  # The columns of a few are found sooner than their values are packed.
        columns = pto.arange_like(read)[mask]
        return columns if with_indices else part.gather(columns)
    return read[mask]


def _put(outputs: Outputs, slot: int, part: Row, items: pto.Tile, with_indices: bool) -> None:
    if with_indices:
        outputs.take(slot, part, items)
    else:
        outputs.put_values(slot, items)


def _split_row(
    order: Order, outputs: Outputs, row: Row, low: int, high: int, held: pto.Tile, with_indices: bool
) -> tuple[int, int]:
    """Write the two sides, and return the slots between them. The band is `held`, if it fits."""
    test, front, back, count = sieve(order, low, high), 0, row.length, 0
    for part in row.parts(_CHUNK):
        below = _side(test, part, _BELOW, with_indices)
        _put(outputs, front, part, below, with_indices)
        above = _side(test, part, _ABOVE, with_indices)
        back -= above.valid_cols
        _put(outputs, back, part, above, with_indices)
        inside = _side(test, part, _INSIDE, with_indices)
        if count + inside.valid_cols <= held.shape[1]:
            held[:, count : count + inside.valid_cols] = inside + part.start if with_indices else inside
        front, count = front + below.valid_cols, count + inside.valid_cols
    assert front + count == back, "two reads of one chunk differ"
    return front, back


@pto.kernel
def partition_rows(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    overflow: pto.Tensor,
    least: int,
    greatest: int,
    size: int,
    with_indices: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Put the ranks from `least` to `greatest` in their places. A band that does not fit on chip sets overflow[0]."""
    order, n = order_of(x.dtype), x.shape[2]
    spots = band.jittered(0, size, n // size, _MOST_SAMPLED, I32)
    lower, upper = band.sample_places(n, least, size), band.sample_places(n, greatest, size)
    for at in my_rows(x):
        row, outputs = Row(x[at]), Outputs(values, indices, at)
        if presorted.sort_if_in_stretches(order, outputs, row, 0, n):
            continue
        held = pto.Tile(I32 if with_indices else x.dtype, (1, tuning.capacity))
        sample, margins = tuning.sorted_keys(order, keys_of(order, row.gather(spots)).astype(order.wide_type)), 1
        while True:
            first, last = lower[2] - margins * (lower[2] - lower[1]), upper[2] + margins * (upper[3] - upper[2])
            low = int(sample[0, first]) if first >= 0 else order.first
            high = int(sample[0, last]) if last < size else order.last
            start, stop = _split_row(order, outputs, row, low, high, held, with_indices)
            if start <= least and greatest < stop:
                break
            margins *= 3
        if stop - start > tuning.capacity:
            overflow[0] = 1
            return
        held.set_valid(1, stop - start)
        if low == high:
            _put(outputs, start, row, held, with_indices)
        elif not with_indices and x.dtype.itemsize <= 4:
            outputs.put_values(start, sorted_values(order, held))
        else:
            keys = keys_of(order, row.gather(held) if with_indices else held)
            _put(outputs, start, row, held[sorted_columns(order, keys, stop - start, tuning)], with_indices)


@pto.kernel
def count_segments(counts: pto.Tensor, x: pto.Tensor, low: int, high: int) -> None:
    """counts[core] = how many of its segment's keys are below a band, in it and above it."""
    segment = Row(x).part(*share(x.shape[0]))
    for side, count in enumerate(sides_of(order_of(x.dtype), segment, low, high)):
        counts[pto.core_id(), side] = count


@pto.kernel
def split_segments(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    starts: pto.Tensor,
    counts: pto.Tensor,
    low: int,
    high: int,
    with_indices: pto.Const[bool],
) -> None:
    """Write each segment's three sides from starts[core, side] on."""
    test, slots = sieve(order_of(x.dtype), low, high), pto.load(starts[pto.core_id()], 4)
    ends = slots + pto.load(counts[pto.core_id()], 4)
    for part in Row(x).part(*share(x.shape[0])).parts(_CHUNK):
        for side in (_BELOW, _INSIDE, _ABOVE):
            items = _side(test, part, side, with_indices)
            _put(Outputs(values, indices, (0, 0)), slots[0, side], part, items, with_indices)
            slots[0, side] += items.valid_cols
    assert (slots != ends).sum(axis=1)[0, 0] == 0, "two counts of one segment differ"


def partition(device: Device, values: Array, indices: Array, x: Array, ranks: list[int], threads: int) -> None:
    """Put each of the ascending ranks of some rows in its place."""
    outer, inner, n = x.shape
    problem = Problem(Best(n), outer, inner, n, x.dtype, threads, None, abs(x.strides[1]) < abs(x.strides[2]))
    if n > _SORTED_UP_TO and Panels.pays(problem) and (panels := Panels.fit(problem)):
        for staged in panels.staged(device, Job(problem.goal, values, indices, x, WHOLE_ROWS)):
            partition(device, staged.values, staged.indices, staged.x, ranks, threads)
        return
    spread = ranks[-1] - ranks[0] if ranks else n
    is_long = n > _LONGEST_FOR_ONE or (n >= SHARED_FROM and 2 * outer * inner <= threads)
    has_one_band = n > _SORTED_UP_TO and spread <= min(n // 2, sizes.SHORT_RECORDS)
    if has_one_band and not is_long and _by_whole_rows(device, values, indices, x, ranks, threads):
        return
    if n <= sizes.SHORT_RECORDS * 8 or (len(ranks) > _MOST_SPLITS and spread > n // 8) or not ranks:
        _sort(device, values, indices, x)
        return
    for at in np.ndindex(outer, inner):
        own_values, own_indices = (array[at][None, None] if array.size else array for array in (values, indices))
        _by_segments(device, own_values, own_indices, x[at], ranks, threads)


def _sort(device: Device, values: Array, indices: Array, x: Array) -> None:
    goal = Best(x.shape[2], with_values=values.size > 0, with_indices=indices.size > 0)
    calls.run(device, Job(goal, values, indices, x, WHOLE_ROWS))


def _by_whole_rows(device: Device, values: Array, indices: Array, x: Array, ranks: list[int], threads: int) -> bool:
    """False if a band was too large, as a common key makes it."""
    outer, inner, n = x.shape
    tuning = sizes.for_sorts(x.dtype)
    overflow = np.zeros(1, I64) if n > tuning.capacity else NO_OVERFLOW
    size = min(1 << (2 * n.bit_length() // 3 - 1), _MOST_SAMPLED)  # Sorting it then balances sorting the band.
    arguments = (values, indices, x, overflow, ranks[0], ranks[-1], size)
    cores = cores_for(8 * x.size, outer * inner, threads)
    device.launch(partition_rows, cores, *arguments, with_indices=indices.size > 0, tuning=tuning)
    return not overflow.any()


def _by_segments(device: Device, values: Array, indices: Array, x: Array, ranks: list[int], threads: int) -> None:
    """All cores split one row, and then each piece of it that has a rank."""
    n, order = x.size, order_of(x.dtype)
    near = ranks if ranks[-1] - ranks[0] <= n // 8 else [ranks[len(ranks) // 2]]
    sample = sample_of(device, x, sample_size(n), threads)
    first, last = band.sample_places(n, near[0], sample.size)[1], band.sample_places(n, near[-1], sample.size)[3]
    low, high = keys_at(device, sample, [max(first, 0), min(last, sample.size - 1)])
    low, high = order.first if first < 0 else low, order.last if last >= sample.size else high
    counts = np.empty((cores_for(2 * n, threads, threads), 3), I64)
    device.launch(count_segments, len(counts), counts, x, low, high)
    starts = places(counts)
    arguments = (values, indices, x, starts, counts, low, high)
    device.launch(split_segments, len(counts), *arguments, with_indices=indices.size > 0)
    for side, (start, stop) in enumerate(itertools.pairwise([*starts[0].tolist(), n])):
        own = [rank - start for rank in ranks if start <= rank < stop]
        if own and (side != 1 or low < high):
            piece, origins = values[..., start:stop], indices[..., start:stop]
            elements, moves = piece.copy() if piece.size else x[origins], np.empty_like(origins)
            # Asking for no rank has it sorted, so that ties or a misleading sample cannot keep it from shrinking.
            partition(device, piece, moves, elements, own if 8 * (stop - start) <= 7 * n else [], threads)
            origins[...] = origins.ravel()[moves]
