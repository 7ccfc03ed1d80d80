"""A stable counting sort by label, which makes each group one stretch of a copy of the row.

Writing to many places in turn would miss the cache every time, so elements only ever change their order on chip.
The leading bits of a label give its *part*. Each chunk of the row is sorted by part, and goes to the copy as one run
for each. Each part is then sorted by the rest of its labels, or, if it does not fit on chip, is arranged as a row is.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, U8, U16, U32, U64, Array
from ptokit.selection.rows import Row, share, undefined
from ptokit.selection.targets.cpu.groups.labels import Labels, bins_in, each_column, mark_ends, position_type
from ptokit.selection.targets.cpu.sizes import cores_for, places

CHUNK = 1 << 14
PARTS = 256  # As many as THISTOGRAM counts. Part 0 is bin 0.
PART = 1 << 17  # The most elements that are sorted on chip,
LOW_BITS = 16  # and the most bits of their labels.
SHORT_ROW = 1 << 16  # Up to here one core is done before several have made parts.
SMALL_PART = 1 << 13  # Smaller parts sort no faster.
MOVE_COST = 8  # Of moving an element, in reads of one.
_COLUMN_BITS = 16


class Arranged(NamedTuple):
    """Group g is x[bounds[g] : bounds[g + 1]], in the row's order. Without `origins`, positions are as they were."""

    x: Array
    bounds: Array
    origins: Array | None


def _places(piles: pto.Tile, free: pto.Tile) -> pto.Tile:
    """For each column in turn, the next free place of its pile."""
    taken = undefined(I32, piles.shape[1], piles.valid_cols)
    for column in each_column(piles):
        pile = piles[0, column]
        place = free[0, pile]
        taken[0, column], free[0, pile] = place, place + 1
    return taken


def _dealt(items: pto.Tile, taken: pto.Tile) -> pto.Tile:
    """Each item at its place. In one loop with `_places`, the loads there would wait for these stores' addresses."""
    dealt = undefined(items.dtype, items.shape[1], items.valid_cols)
    for column in each_column(items):
        dealt[0, taken[0, column]] = items[0, column]
    return dealt


def _order_by(piles: pto.Tile, ends: pto.Tensor, start: int) -> pto.Tile:
    """The columns in the order of their piles. Write where each pile ends, if the first starts at `start`."""
    sizes = pto.full_like(undefined(I32, 1 << LOW_BITS, ends.shape[0]), 0)
    for column in each_column(piles):
        sizes[0, piles[0, column]] += 1
    totals = sizes.cumsum(1)
    pto.store(ends, totals.astype(ends.dtype) + start)
    return _dealt(pto.arange_like(piles), _places(piles, totals - sizes))


@pto.kernel
def order_row(
    moved: pto.Tensor,
    origins: pto.Tensor,
    bounds: pto.Tensor,
    x: pto.Tensor,
    valid: pto.Tensor | None,
    labels: pto.Tensor,
) -> None:
    """All in one step, for a short row."""
    columns = _order_by(bins_in(Row(x, valid), labels, bounds.shape[0] - 1, PART), bounds, 0)
    pto.store(moved, x[columns])
    if origins.shape[0]:
        pto.store(origins, columns)


def _my_chunks(x: pto.Tensor, valid: pto.Tensor | None) -> Iterator[tuple[int, Row]]:
    for number in range(*share((x.shape[0] + CHUNK - 1) // CHUNK)):
        yield number, Row(x, valid).part(number * CHUNK, min(number * CHUNK + CHUNK, x.shape[0]))


def _parts_of(bins: pto.Tile, shift: int) -> pto.Tile:
    return (((bins - 1) >> shift) + 1).astype(U16)


@pto.kernel
def count_parts(
    ends: pto.Tensor, x: pto.Tensor, valid: pto.Tensor | None, labels: pto.Tensor, groups: int, shift: int
) -> None:
    """ends[chunk, part] of a chunk's elements are in that part or an earlier one."""
    high_byte = pto.Tile(U8, (1, 1), layout=pto.BLayout.ColMajor)
    high_byte[0, 0] = 0
    for number, chunk in _my_chunks(x, valid):
        counts = pto.Tile(U32, (1, PARTS))
        parts = _parts_of(bins_in(chunk, labels, groups, CHUNK), shift)
        pto.THISTOGRAM(counts, parts, high_byte, byte=pto.HistByte.BYTE_0)
        pto.store(ends[number], counts.view(I32))


@pto.kernel
def move_to_parts(
    moved: pto.Tensor,
    origins: pto.Tensor,
    low_labels: pto.Tensor,
    x: pto.Tensor,
    valid: pto.Tensor | None,
    labels: pto.Tensor,
    earlier: pto.Tensor,
    ends: pto.Tensor,
    targets: pto.Tensor,
    groups: int,
    shift: int,
) -> None:
    """A chunk's run of a part goes to targets[chunk, part]. An empty output is not wanted.

    The origins are positions in x or, if x has `earlier` origins, those.
    """
    word = U32 if low_labels.dtype == U16 else U64
    for number, chunk in _my_chunks(x, valid):
        bins = bins_in(chunk, labels, groups, CHUNK)
        parts = _parts_of(bins, shift)
        records = ((bins - 1) & (1 << shift) - 1).astype(word) << _COLUMN_BITS | pto.arange_like(bins).astype(word)
        stops, free = pto.load(ends[number], PARTS), pto.full(PARTS, 0, I32)
        free[:, 1:] = stops[:, : PARTS - 1]
        records = _dealt(records, _places(parts, free))
        assert (free != stops).sum(axis=1)[0, 0] == 0, "two counts of one chunk differ"
        columns = (records & (1 << _COLUMN_BITS) - 1).astype(I32)
        elements, positions = chunk.values(CHUNK)[columns], columns.astype(origins.dtype) + chunk.start
        if earlier.shape[0]:
            positions = earlier[positions]
        start = 0
        for part in range(targets.shape[1]):
            stop, target = stops[0, part], targets[number, part]
            if start < stop:
                run = slice(target, target + stop - start)
                pto.store(moved[run], elements[:, start:stop])
                if origins.shape[0]:
                    pto.store(origins[run], positions[:, start:stop])
                if low_labels.shape[0]:
                    pto.store(low_labels[run], (records[:, start:stop] >> _COLUMN_BITS).astype(low_labels.dtype))
            start = stop


@pto.kernel
def order_parts(
    moved: pto.Tensor, origins: pto.Tensor, bounds: pto.Tensor, low_labels: pto.Tensor, starts: pto.Tensor, shift: int
) -> None:
    """Sort in place each part of groups that fits on chip, and write where its groups end."""
    for number in range(pto.core_id(), starts.shape[0] - 1, pto.core_count()):
        part, first = slice(starts[number], starts[number + 1]), number << shift
        if part.stop - part.start > PART:
            continue
        own, groups = pto.load(low_labels[part], PART), min(1 << shift, bounds.shape[0] - 1 - first)
        columns = _order_by(own, bounds[first + 1 : first + 1 + groups], part.start)
        pto.store(moved[part], pto.load(moved[part], PART)[columns])
        if origins.shape[0]:
            pto.store(origins[part], pto.load(origins[part], PART)[columns])


@pto.kernel
def copy(target: pto.Tensor, source: pto.Tensor) -> None:
    for part in Row(source).part(*share(source.shape[0])).parts(CHUNK):
        pto.store(target[part.start : part.start + part.length], part.values(CHUNK))


def arranged(
    device: Device, x: Array, valid: Array | None, labels: Labels, with_origins: bool, threads: int
) -> Arranged:
    """Labels that ascend need no copy, unless some elements are missing."""
    n, bounds = x.size, np.zeros(labels.groups + 1, position_type(x.size))
    if not n or (labels.ascending and valid is None):
        device.launch(mark_ends, cores_for(2 * n, n, threads), bounds, labels.array)
        return Arranged(x, np.maximum.accumulate(bounds, out=bounds), None)
    bits, origins = x.view(f"i{x.itemsize}"), device.allocate((n * with_origins,), bounds.dtype)
    result = Arranged(device.allocate((n,), bits.dtype), bounds, origins)
    if n <= SHORT_ROW and labels.groups < 1 << LOW_BITS:
        device.launch(order_row, 1, result.x, origins, bounds, bits, valid, labels.array)
    else:
        _arrange(device, result, bits, valid, labels.array, origins[:0], threads)
    return Arranged(result.x.view(x.dtype), bounds, origins if with_origins else None)


def _shift_for(n: int, groups: int) -> int:
    """How many bits of a label are left to sort by within its part."""
    if groups < PARTS:
        return 0
    parts = min(max(n // SMALL_PART, groups >> LOW_BITS) + 1, PARTS - 1)
    return ((groups - 1) // parts).bit_length()


def _arrange(
    device: Device, result: Arranged, x: Array, valid: Array | None, labels: Array, earlier: Array, threads: int
) -> None:
    (moved, bounds, origins), n, groups = result, x.size, result.bounds.size - 1
    assert origins is not None
    shift, chunks = _shift_for(n, groups), -(-n // CHUNK)
    parts, cores = (groups - 1 >> shift) + 2, cores_for(MOVE_COST * n, chunks, threads)
    ends = device.allocate((chunks, PARTS), I32)
    device.launch(count_parts, cores, ends, x, valid, labels, groups, shift)
    sizes = ends[:, :parts].astype(I64)
    sizes[:, 1:] -= ends[:, : parts - 1]
    targets = places(sizes)
    low_labels = device.allocate((n if shift else 0,), U16 if shift <= LOW_BITS else I32)
    inputs = (x, valid, labels, earlier, ends, targets, groups, shift)
    device.launch(move_to_parts, cores, moved, origins, low_labels, *inputs)
    starts = bounds if not shift else np.empty(parts, I64)
    starts[:-1], starts[-1] = targets[0, 1:], n
    if not shift:
        return
    bounds[0], most = starts[0], PART if shift <= LOW_BITS else -1
    if most > 0:
        cores = cores_for(MOVE_COST * (n + groups), parts - 1, threads)
        device.launch(order_parts, cores, moved, origins, bounds, low_labels, starts, shift)
    for number in np.flatnonzero(np.diff(starts) > most).tolist() if n > most else ():
        part, own = slice(*starts[number : number + 2].tolist()), bounds[number << shift :][: (1 << shift) + 1]
        if part.start < part.stop:
            sources = [_copied(device, array[part], threads) for array in (moved, origins)]
            _arrange(
                device,
                Arranged(moved[part], own, origins[part]),
                sources[0],
                None,
                low_labels[part],
                sources[1],
                threads,
            )
        else:
            own[:] = 0
        own += part.start


def _copied(device: Device, source: Array, threads: int) -> Array:
    target: Array = device.allocate(source.shape, source.dtype)
    device.launch(copy, cores_for(2 * source.size, source.size, threads), target, source)
    return target
