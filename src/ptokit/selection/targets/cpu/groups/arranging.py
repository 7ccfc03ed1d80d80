"""A stable counting sort by label, which makes each group one stretch of a copy of the row.

Writing to a million places in turn would miss the cache every time. So neighbouring groups are joined into *parts*
of a like size, the elements are moved to their parts, and each part is then put in order on chip.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, U16, Array
from ptokit.selection.rows import Row, share, undefined
from ptokit.selection.targets.cpu.groups.labels import CHUNK, Labels, binned, count_bins, mark_ends
from ptokit.selection.targets.cpu.sizes import cores_for, places

PART = 1 << 14  # Elements. A part of several bins has less than twice as many.
PART_BINS = 1 << 16  # At most, so that 16 bits tell them apart.
MOST_STREAMS = 512  # Up to so many bins are written in turn at no extra cost.
CACHED = 1 << 15  # Elements of a row that stays in cache, wherever it is written.
MOVE_COST = 8  # Of moving an element, in reads of one.
_LINE = 32  # Counters between two cores' own, which keeps them in different cache lines.


class Arranged(NamedTuple):
    """Group g is x[bounds[g] : bounds[g + 1]], in the row's order. Without `origins`, positions are as they were."""

    x: Array
    bounds: Array
    origins: Array | None


def _next_places(free: pto.Tensor, numbers: pto.Tile) -> pto.Tile:
    """Take the next free place of each number in turn."""
    taken = undefined(free.dtype, numbers.shape[1], numbers.valid_cols)
    for column in range(numbers.valid_cols):
        number = numbers[0, column]
        place = free[number]
        taken[0, column], free[number] = place, place + 1
    return taken


def _all_reached(free: pto.Tensor, ends: pto.Tensor) -> None:
    for start, reached in Row(free).chunks(CHUNK):
        wanted = Row(ends).load(start, reached.valid_cols, CHUNK)
        assert (reached != wanted).sum(axis=1)[0, 0] == 0, "two counts of one segment differ"


@pto.kernel
def move_to_parts(
    moved: pto.Tensor,
    origins: pto.Tensor,
    low_bins: pto.Tensor,
    free: pto.Tensor,
    ends: pto.Tensor,
    part_of_bin: pto.Tensor,
    x: pto.Tensor,
    valid: pto.Tensor | None,
    labels: pto.Tensor,
    groups: int,
) -> None:
    """Fill from free[core, part] to ends[core, part]. Without `part_of_bin` each bin is a part."""
    core = pto.core_id()
    for chunk, bins in binned(Row(x, valid).part(*share(x.shape[0])), labels, groups):
        taken = _next_places(free[core], part_of_bin[bins] if part_of_bin.shape[0] else bins)
        moved[taken] = chunk.values(CHUNK)
        if origins.shape[0]:
            origins[taken] = pto.arange_like(taken, chunk.start, origins.dtype)
        if part_of_bin.shape[0]:
            low_bins[taken] = bins.astype(U16)
    _all_reached(free[core], ends[core])


@pto.kernel
def order_parts(
    moved: pto.Tensor,
    origins: pto.Tensor,
    free: pto.Tensor,
    low_bins: pto.Tensor,
    bounds: pto.Tensor,
    firsts: pto.Tensor,
) -> None:
    """Sort each part by bin, in place. Part p has the bins from firsts[p] on, and `free` is a copy of `bounds`."""
    for number in range(pto.core_id(), firsts.shape[0] - 1, pto.core_count()):
        first, stop = firsts[number], firsts[number + 1]
        part = slice(bounds[first], bounds[stop])
        if stop - first > 1:
            bins = (pto.load(low_bins[part], 2 * PART).astype(I32) - (first & PART_BINS - 1)) & PART_BINS - 1
            taken = _next_places(free[first:stop], bins)
            _all_reached(free[first:stop], bounds[first + 1 : stop + 1])
            moved[taken] = pto.load(moved[part], 2 * PART)
            if origins.shape[0]:
                origins[taken] = pto.load(origins[part], 2 * PART)


def arranged(
    device: Device, x: Array, valid: Array | None, labels: Labels, with_origins: bool, threads: int
) -> Arranged:
    """Labels that ascend need no copy, unless some elements are missing."""
    n, bins, position_type = x.size, labels.groups + 1, I32 if x.size < 1 << 31 else I64
    bounds = np.zeros(bins + 1, position_type)
    if labels.ascending and valid is None:
        device.launch(mark_ends, cores_for(2 * n, n, threads), bounds[1:], labels.array)
        return Arranged(x, np.maximum.accumulate(bounds[1:]), None)

    segments = min(cores_for(MOVE_COST * n, n // bins, threads), threads)  # Each has a counter for every bin.
    counts = np.zeros((segments, bins + _LINE), position_type)[:, :bins]
    bits = x.view(f"i{x.itemsize}")
    device.launch(count_bins, segments, counts, bits, valid, labels.array)
    np.cumsum(counts.sum(0, position_type) if segments > 1 else counts[0], out=bounds[1:])
    firsts = None if bins <= MOST_STREAMS or n <= CACHED else _first_bins(bounds)
    if firsts is None:
        sizes, part_of_bin = counts, np.empty(0, I32)
    else:
        sizes = np.add.reduceat(counts, firsts[:-1], 1, position_type)
        part_of_bin = np.arange(firsts.size - 1, dtype=I32).repeat(np.diff(firsts))
    free = np.empty((segments, sizes.shape[1] + _LINE), position_type)[:, : sizes.shape[1]]
    free[...] = places(sizes) if segments > 1 or firsts is not None else bounds[:-1]
    moved, origins = device.allocate((n,), bits.dtype), device.allocate((n * with_origins,), position_type)
    low_bins = device.allocate((0 if firsts is None else n,), U16)
    inputs = (free + sizes, part_of_bin, bits, valid, labels.array, labels.groups)
    device.launch(move_to_parts, segments, moved, origins, low_bins, free, *inputs)
    if firsts is not None:
        cores = cores_for(MOVE_COST * n, firsts.size - 1, threads)
        device.launch(order_parts, cores, moved, origins, bounds.copy(), low_bins, bounds, firsts)
    return Arranged(moved.view(x.dtype), bounds[1:], origins if with_origins else None)


def _first_bins(bounds: Array) -> Array:
    """The first bin of each part, and then the number of bins. A large bin, and bin 0, is a part by itself."""
    bins = bounds.size - 1
    cuts = bounds.searchsorted(np.arange(0, bounds[-1], PART, bounds.dtype), "right") - 1
    large = cuts[bounds[cuts + 1] - bounds[cuts] > PART // 2]
    return np.unique(np.concatenate([cuts, large + 1, np.arange(0, bins, PART_BINS), [1, bins]]))
