"""Labels: their range, and their order.

Kernels work with *bins*. Bin 0 takes the elements that are missing or in no group, and bin g + 1 takes group g.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, Array, DType
from ptokit.selection.rows import Row, share
from ptokit.selection.targets.cpu.sizes import cores_for

CHUNK = 1024
_UNROLLED = 4


class Labels(NamedTuple):
    """An integer for each position of a row, and the number of groups."""

    array: Array
    groups: int
    ascending: bool  # Whether each group is one stretch of the row, in order and after all that are in none.


def position_type(n: int) -> DType:
    return I32 if n < 1 << 31 else I64


def each_column(tile: pto.Tile) -> Iterator[int]:
    """A row's valid columns, a few to each turn of the loop."""
    whole = tile.valid_cols & -_UNROLLED
    for first in range(0, whole, _UNROLLED):
        for step in tuple(range(_UNROLLED)):
            yield first + step
    yield from range(whole, tile.valid_cols)


def bins_of(labels: pto.Tile, groups: int) -> pto.Tile:
    """Even a label that has been rewritten since the groups were counted gets one of the bins."""
    wide = labels.astype(I64 if labels.dtype.itemsize >= 4 and labels.dtype != I32 else I32)
    return pto.minimum(pto.maximum(wide, -1), groups - 1).astype(I32) + 1


def bins_in(part: Row, labels: pto.Tensor, groups: int, capacity: int) -> pto.Tile:
    """The bins of a stretch of a row."""
    present = None if part.valid is None else part.takes_part(capacity)
    bins = bins_of(pto.load(labels[part.start : part.start + part.length], capacity), groups)
    return bins if present is None else pto.where(present, bins, 0)


def binned(row: Row, labels: pto.Tensor, groups: int) -> Iterator[tuple[Row, pto.Tile]]:
    for part in row.parts(CHUNK):
        yield part, bins_in(part, labels, groups, CHUNK)


@pto.kernel
def survey_labels(greatest: pto.Tensor, falls: pto.Tensor, labels: pto.Tensor) -> None:
    """Each core's greatest label, and whether a label falls below the one before it."""
    first, stop = share(labels.shape[0] - 1)
    most, fallen = labels[first], 0
    for start in range(first, stop, 8 * CHUNK):
        end = min(start + 8 * CHUNK, stop)
        if fallen == 0:
            later = pto.load(labels[start + 1 : end + 1], 8 * CHUNK)
            fallen = int((later < pto.load(labels[start:end], 8 * CHUNK)).sum(axis=1)[0, 0])
        most = max(most, labels[end])
        if fallen:
            most = max(most, pto.load(labels[start + 1 : end + 1], 8 * CHUNK).max(axis=1)[0, 0])
    greatest[pto.core_id()], falls[pto.core_id()] = most, fallen


@pto.kernel
def mark_ends(ends: pto.Tensor, labels: pto.Tensor) -> None:
    """For labels that ascend: where each bin ends, unless it is empty."""
    n, groups = labels.shape[0], ends.shape[0] - 1
    for part in Row(labels).part(*share(max(n - 1, 0))).parts(CHUNK):
        if labels[part.start] == labels[part.start + part.length]:
            continue
        bins = bins_of(part.values(CHUNK), groups)
        following = bins_of(Row(labels).load(part.start + 1, part.length, CHUNK), groups)
        columns = pto.arange_like(bins)[bins != following]
        ends[bins[columns]] = columns.astype(ends.dtype) + (part.start + 1)
    if pto.core_id() == 0 and n:
        ends[bins_of(Row(labels).load(n - 1, 1, 1), groups)[0, 0]] = n


def surveyed(device: Device, labels: Array, threads: int) -> Labels:
    if not labels.size:
        return Labels(labels, 0, True)
    cores = cores_for(labels.size, labels.size, threads)
    greatest, falls = np.empty(cores, labels.dtype), np.empty(cores, I64)
    device.launch(survey_labels, cores, greatest, falls, labels)
    return Labels(labels, max(max(greatest.tolist()) + 1, 0), not any(falls.tolist()))
