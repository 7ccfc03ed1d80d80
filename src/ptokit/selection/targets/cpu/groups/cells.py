"""Ranks of large groups, without moving the row.

A sample gives each group a scale that cuts its values into *cells*. One read notes and counts each element's cell,
which shows the cells that hold the ranks, and only their elements are then gathered. A poor scale costs time and
nothing else, since any scale keeps the order.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device, InputChanged
from ptokit.dtypes import F32, F64, I32, I64, U8, U16, Array, is_float
from ptokit.selection.contract import Nans, Order, is_nan, keys_of, order_of, rank_among
from ptokit.selection.plans import Ranks
from ptokit.selection.radix import offsets
from ptokit.selection.rows import Row, share, undefined
from ptokit.selection.targets.cpu.groups import subsets
from ptokit.selection.targets.cpu.groups.arranging import arranged
from ptokit.selection.targets.cpu.groups.labels import CHUNK, Labels, binned, each_column, position_type
from ptokit.selection.targets.cpu.groups.stretches import Stretches, traced
from ptokit.selection.targets.cpu.groups.subsets import Kept
from ptokit.selection.targets.cpu.sizes import LONGEST_ROW, cores_for

LEAST_ROW = 1 << 17
LEAST_GROUP = 384  # Elements on average. Shorter groups are mostly their sample and their cells.
SAMPLED = 12  # Elements of an average group, at the least.
MOST_SPREAD = 256
CELL_BITS = range(4, 11)
COUNTERS = 1 << 16  # So many stay in a core's cache.
MOST_COUNTERS = 1 << 20
_NO_INDICES: Array = np.empty((0, 0), I64)


def _scores(order: Order, values: pto.Tile, frame: pto.Tensor) -> pto.Tile:
    """float32 numbers that never fall as the values rise. 64-bit values are measured from frame[0], up to frame[1]."""
    if order.dtype == F64:
        centred: pto.Tile = values - frame[0]
        return centred.astype(F32)
    if is_float(order.dtype):
        return values.astype(F32)
    keys = keys_of(order, values)
    if order.key_type != I64:
        return keys.astype(F32)
    steps: pto.Tile = offsets(pto.minimum(pto.maximum(keys, frame[0]), frame[1]), frame[0]) >> frame[2]
    return steps.astype(I32).astype(F32)


@pto.kernel
def count_cells(
    counts: pto.Tensor,
    cells: pto.Tensor,
    x: pto.Tensor,
    valid: pto.Tensor | None,
    labels: pto.Tensor,
    scales: pto.Tensor,
    frame: pto.Tensor,
    bits: int,
) -> None:
    """Note each element's cell, and count those of each core's segment. A bin's last cell is that of its NaNs.

    A scale is the bits of two float32 numbers, so that one gather gets both: the score of cell 0, and cells per unit.
    """
    order, last = order_of(x.dtype, False, I32), (1 << bits) - 1
    tallies = pto.full_like(undefined(I32, MOST_COUNTERS, counts.shape[1]), 0)
    for chunk, bins in binned(Row(x, valid).part(*share(x.shape[0])), labels, scales.shape[0] - 1):
        own, values = scales[bins], chunk.values(CHUNK)
        steps = (_scores(order, values, frame) - own.astype(I32).view(F32)) * (own >> 32).astype(I32).view(F32)
        steps = pto.where(steps > 0, steps, 0.0)
        within = pto.where(steps < last - 1, steps, float(last - 1)).astype(I32)
        found = bins << bits | (pto.where(is_nan(order, values), last, within) if order.has_nans else within)
        pto.store(cells[chunk.start : chunk.start + chunk.length], found.astype(cells.dtype))
        for column in each_column(found):
            tallies[0, found[0, column]] += 1
    pto.store(counts[pto.core_id()], tallies)


@pto.kernel
def keep_cells(
    kept: pto.Tensor,
    kept_labels: pto.Tensor,
    origins: pto.Tensor,
    counts: pto.Tensor,
    x: pto.Tensor,
    cells: pto.Tensor,
    wanted: pto.Tensor,
    bits: int,
) -> None:
    count = 0
    for chunk in Row(x).part(*share(x.shape[0])).parts(4 * CHUNK):
        own = Row(cells).load(chunk.start, chunk.length, 4 * CHUNK).astype(I32)
        columns = pto.arange_like(own)[wanted[own] != 0]
        count = Kept(kept, kept_labels, origins).add(count, chunk, own[columns] >> bits, columns)
    counts[pto.core_id()] = count


@pto.kernel
def score(scores: pto.Tensor, x: pto.Tensor, frame: pto.Tensor) -> None:
    for start, values in Row(x).chunks(CHUNK):
        pto.store(scores[start : start + values.valid_cols], _scores(order_of(x.dtype, False, I32), values, frame))


@pto.kernel
def choose_cells(wanted: pto.Tensor, kept: pto.Tensor, ranks: pto.Tensor, counts: pto.Tensor) -> None:
    """Mark the cells that hold each group's ranks, count their elements, and give the ranks among those alone.

    A rank that the group lacks stays so.
    """
    for group in range(*share(counts.shape[0])):
        sizes = pto.load(counts[group], 1 << CELL_BITS[-1])
        ends, marks = sizes.cumsum(1), pto.full_like(sizes, 0)
        for slot in range(ranks.shape[1]):
            marks |= ((ends > ranks[group, slot]) & (ends - sizes <= ranks[group, slot])).astype(marks.dtype)
        dropped = sizes - sizes * marks
        for slot in range(ranks.shape[1]):
            ranks[group, slot] -= pto.where(ends <= ranks[group, slot], dropped, 0).sum(axis=1)[0, 0]
        kept[group] = (sizes - dropped).sum(axis=1)[0, 0]
        pto.store(wanted[group], marks.astype(U8))


def _cores_and_bits(n: int, groups: int, threads: int) -> tuple[int, int]:
    cores = max(min(cores_for(8 * n, n, threads), threads), -(-n // LONGEST_ROW))
    fitting = (min(COUNTERS, n // (32 * cores)) // (groups + 1)).bit_length() - 1
    return cores, min(max(fitting, CELL_BITS[0]), CELL_BITS[-1])


class Cells:
    """The groups of a row, to select ranks from as from `Stretches`."""

    @staticmethod
    def repay(n: int, groups: int, fractions: int, threads: int) -> bool:
        """Most cells must be dropped, and each core's own counters must stay few beside the row."""
        if n < max(LEAST_ROW, groups * LEAST_GROUP):
            return False
        cores, bits = _cores_and_bits(n, groups, threads)
        return groups + 1 << bits <= min(MOST_COUNTERS, n // (2 * cores)) and 5 * fractions <= 1 << bits

    def __init__(
        self, device: Device, x: Array, valid: Array | None, labels: Labels, fractions: Sequence[float], threads: int
    ) -> None:
        self._device, self._row, self._threads = device, (x, valid, labels), threads
        bins, (cores, bits) = labels.groups + 1, _cores_and_bits(x.size, labels.groups, threads)
        counts = device.allocate((cores, bins << bits), I32)
        self._bits, self._cell_of = bits, device.allocate((x.size,), U16 if bins << bits <= 1 << 16 else I32)
        device.launch(count_cells, cores, counts, self._cell_of, x, valid, labels.array, *self._scales(fractions), bits)
        self._counts: Array = counts.sum(0, position_type(x.size)).reshape(bins, -1)[1:]
        self.sizes: Array = np.einsum("gc->g", self._counts)  # Quicker than `sum` along a short axis.
        self.longest = int(self.sizes.max())

    def nans(self) -> Array:
        return self._counts[:, -1]

    def ranks(self, goal: Ranks, ranks: Array, values: Array, indices: Array) -> None:
        device, threads, (x, valid, labels), sizes = self._device, self._threads, self._row, self.sizes[:, None]
        numbers = sizes - self.nans()[:, None]
        ranks = np.where(ranks < sizes, rank_among(goal.nans, ranks, sizes, numbers, np.where), sizes)
        among_kept, expected, origins = ranks.astype(I64), self.sizes, None
        wanted, kept = np.zeros((labels.groups + 1, 1 << self._bits), U8), np.empty_like(self.sizes)
        cores = cores_for(4 * wanted.size * goal.count, labels.groups, threads)
        device.launch(choose_cells, cores, wanted[1:], kept, among_kept, self._counts)
        if 2 * (total := int(kept.sum())) < x.size:
            cores = min(cores_for(2 * x.size, x.size, threads), 2 * threads)
            room, rest = min(total, -(-x.size // cores)), (self._cell_of, wanted.ravel(), self._bits)
            found = subsets.kept_by(device, keep_cells, cores, room, x, labels, *rest)
            (x, labels, origins), valid, ranks, expected = found, None, among_kept, kept
        groups = Stretches(
            device, arranged(device, x, valid, labels, goal.with_indices, threads), threads, self._cell_of.size
        )
        if not np.array_equal(groups.sizes, expected):
            raise InputChanged
        groups.ranks(goal._replace(nans=Nans.ORDERED), ranks.astype(I64), values, indices)
        traced(device, indices, origins, threads)

    def _scales(self, fractions: Sequence[float]) -> tuple[Array, Array]:
        """Scales whose cells span what a sample puts within a margin of error of the fractions, and their frame."""
        (x, valid, labels), device, threads = self._row, self._device, self._threads
        spread = min(x.size // (SAMPLED * labels.groups), x.size >> 12, MOST_SPREAD)
        sample = subsets.sample_of(device, x, valid, labels, spread, threads)
        groups = Stretches(device, arranged(device, sample.x, None, sample.labels, False, threads), threads, x.size)
        numbers = (groups.sizes - groups.nans() if order_of(x.dtype).has_nans else groups.sizes)[:, None]
        shares = np.array([min(fractions), max(fractions)])
        margins = (2 * np.sqrt(numbers * shares * (1 - shares)) + 1) * (-1, 1)
        ranks = np.maximum(np.minimum(numbers * shares + margins, numbers - 1), 0).astype(I64)
        edges, scores = np.empty(ranks.shape, x.dtype), np.empty(ranks.shape, F32)
        groups.ranks(Ranks(2, with_indices=False), ranks, edges, _NO_INDICES)
        frame = _frame(edges[numbers[:, 0] > 0])
        device.launch(score, 1, scores.ravel(), edges.ravel(), frame)
        with np.errstate(all="ignore"):
            low, high = np.nan_to_num(scores).T
            step = np.clip((high - low) / ((1 << self._bits) - 4), np.abs(low) * 2.0**-24 + 2.0**-120, 2.0**120)
            scales = np.ones((labels.groups + 1, 2), F32)
            scales[1:, 0], scales[1:, 1] = np.nan_to_num(low - step), 1 / step
        return scales.view(I64)[:, 0], frame


def _frame(edges: Array) -> Array:
    """For `_scores`. A float32 cannot tell apart 64-bit values that are close together and far from 0, as times are."""
    if edges.dtype == F64:
        finite = edges[np.isfinite(edges)]
        return finite[[np.abs(finite).argmin()]] if finite.size else np.zeros(1)
    if edges.itemsize < 8 or not edges.size:
        return np.zeros(3, I64)
    keys = edges.view(I64) ^ order_of(edges.dtype).sign if edges.dtype.kind == "u" else edges.view(I64)
    low, high = int(keys.min()), int(keys.max())
    margin = high - low + 2
    low, high = max(low - margin, -1 << 63), min(high + margin, (1 << 63) - 1)
    return np.array([low, high, max((high - low).bit_length() - 31, 0)], I64)
