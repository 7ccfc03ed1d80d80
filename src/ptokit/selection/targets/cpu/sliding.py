"""Ranks of long windows that slide along a series, in time that grows only with the logarithm of their length.

A *stretch* of the series, which holds several windows' length, is sorted once, and each element is replaced by its
rank in the stretch. The rest is a wavelet matrix. Bit by bit from the top, the ranks are parted stably by that bit.
A window stays a range within each part, and running counts tell how long the two ranges are, and so which of them
holds the wanted rank. All windows take each step together, so only one level is ever kept.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, Array
from ptokit.selection import planner
from ptokit.selection.contract import Nans, is_nan, keys_of, order_of, rank_among, values_of
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem, Ranks, Slide
from ptokit.selection.rows import share
from ptokit.selection.targets.cpu.batches import BATCH
from ptokit.selection.targets.cpu.sizes import SORT_COST, cores_for

_CHUNK = 1024
_SHORTEST_STRETCH = 512
_LONGEST_WINDOW = 1 << 28  # Positions in a stretch are 32-bit.
_START, _STOP, _RANK = range(3)


def _chunks(n: int) -> Iterator[slice]:
    for start in range(0, n, _CHUNK):
        yield slice(start, start + min(_CHUNK, n - start))


def _count_on(counts: pto.Tensor, part: slice, marked: pto.Mask) -> None:
    """Extend the running counts, in which each entry tells how many elements before its position are marked."""
    pto.store(counts[part.start + 1 : part.stop + 1], marked.astype(I32).cumsum(axis=1) + counts[part.start])


def _part_by(bit: int, parted: pto.Tensor, ranks: pto.Tensor, counts: pto.Tensor) -> int:
    """Put the ranks without a bit before those with it, count them, and return how many they are."""
    n = ranks.shape[0]
    without = (n & -2 * bit) // 2 + min(n & 2 * bit - 1, bit)  # The ranks are all the numbers below n.
    for part in _chunks(n):
        given = pto.load(ranks[part], _CHUNK)
        is_low, low_at = given & bit == 0, counts[part.start]
        lows, highs, high_at = given[is_low], given[~is_low], without + part.start - low_at
        _count_on(counts, part, is_low)
        pto.store(parted[low_at : low_at + lows.valid_cols], lows)
        pto.store(parted[high_at : high_at + highs.valid_cols], highs)
    return without


def _follow(ranges: pto.Tensor, counts: pto.Tensor, without: int) -> None:
    """Move each range into the part that holds its rank."""
    for part in _chunks(ranges.shape[1]):
        start, stop, rank = (pto.load(ranges[field, part], _CHUNK) for field in (_START, _STOP, _RANK))
        low_start, low_stop = counts[start], counts[stop]
        rest = rank - (low_stop - low_start)
        is_low = rest < 0
        pto.store(ranges[_START, part], pto.where(is_low, low_start, start - low_start + without))
        pto.store(ranges[_STOP, part], pto.where(is_low, low_stop, stop - low_stop + without))
        pto.store(ranges[_RANK, part], pto.where(is_low, rank, rest))


@pto.kernel
def select_sliding(
    values: pto.Tensor,
    indices: pto.Tensor | None,
    x: pto.Tensor,
    ranks: pto.Tensor,
    arranged: pto.Tensor,
    levels: pto.Tensor,
    all_counts: pto.Tensor,
    all_ranges: pto.Tensor,
    n: int,
    step: int,
    nans: pto.Const[Nans],
) -> None:
    """x holds stretches, and `arranged` the positions of each in the stable order. The workspaces are by core.

    The results and the ranks have the axes (stretch, window, result).
    """
    order, (_, windows, slots), length = order_of(x.dtype), values.shape, x.shape[1]
    level, counts, ranges = levels[pto.core_id()], all_counts[pto.core_id()], all_ranges[pto.core_id()]
    counts[0] = 0
    for stretch in range(*share(x.shape[0])):
        for part in _chunks(length):
            positions = pto.load(arranged[stretch, part], _CHUNK).astype(I32)
            level[0][positions] = pto.arange_like(positions, part.start)
            if order.counts_nans(nans):
                _count_on(counts, part, ~is_nan(order, pto.load(x[stretch, part], _CHUNK)))
        for slot in range(slots):
            for part in _chunks(windows):
                asked = pto.load(ranks[stretch, part, slot], _CHUNK).astype(I32)
                start = pto.arange_like(asked, part.start) * step
                if order.counts_nans(nans):
                    asked = rank_among(nans, asked, n, counts[start + n] - counts[start], pto.where)
                for field, tile in ((_START, start), (_STOP, start + n), (_RANK, asked)):
                    pto.store(ranges[field, slot * windows + part.start : slot * windows + part.stop], tile)
        bits = (length - 1).bit_length()
        for done in range(bits):
            _follow(ranges, counts, _part_by(1 << bits - 1 - done, level[~done & 1], level[done & 1], counts))
        for slot in range(slots):
            for part in _chunks(windows):
                start = pto.load(ranges[_START, slot * windows + part.start : slot * windows + part.stop], _CHUNK)
                positions = arranged[stretch][level[bits & 1][start]].astype(I32)
                found = x[stretch][positions]
                if indices is None:
                    found = values_of(order, keys_of(order, found))
                else:
                    columns = positions - pto.arange_like(positions, part.start) * step
                    pto.store(indices[stretch, part, slot], columns.astype(I64))
                pto.store(values[stretch, part, slot], found)


class Sliding(NamedTuple):
    """Sort each stretch of a series once, and find the ranks of all the windows in it together, bit by bit."""

    cores: int
    slide: Slide
    windows: int  # In a stretch.

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        slide, n = problem.slide, problem.n
        if not isinstance(problem.goal, Ranks) or slide is None or n > _LONGEST_WINDOW:
            return None
        stretch = max(1 << ((3 if n < BATCH else 2) * n).bit_length(), _SHORTEST_STRETCH)
        for_each_core = max(-(-(problem.outer, problem.inner)[slide.axis] // problem.cores), n // slide.step // 2, 1)
        return cls(problem.cores, slide, min((stretch - n) // slide.step + 1, for_each_core))

    def run(self, device: Device, job: Job) -> None:
        indices = job.indices if job.goal.with_indices else job.values  # They are then not used.
        arrays = job.values, indices, job.x, np.broadcast_to(job.given, job.values.shape)
        for series in zip(*(array.swapaxes(1, self.slide.axis) for array in arrays), strict=True):
            count, n = series[2].shape
            batch = self.windows * self.cores * max(BATCH // (2 * (n + self.windows * self.slide.step)), 1)
            whole = count - count % self.windows
            for start, stop in (*((at, min(at + batch, whole)) for at in range(0, whole, batch)), (whole, count)):
                if start < stop:
                    self._run_stretches(device, job.goal, *(array[start:stop] for array in series))

    def _run_stretches(
        self, device: Device, goal: Ranks, values: Array, indices: Array, rows: Array, ranks: Array
    ) -> None:
        step, n, windows = self.slide.step, rows.shape[1], min(self.windows, len(rows))
        count, length = len(rows) // windows, (windows - 1) * step + n
        x = as_strided(rows, (count, length), (windows * rows.strides[0], rows.strides[1]), writeable=False)
        sorting, arranged = Best(length, with_values=False), device.allocate((1, count, length), I64)
        plan = planner.choose(Problem(sorting, 1, count, length, x.dtype, self.cores)).plan
        plan.run(device, Job(sorting, np.empty((0, 0, 0), x.dtype), arranged, x[None], WHOLE_ROWS))
        cores = min(cores_for(SORT_COST * x.size, count, self.cores), self.cores)
        values, indices, ranks = (array.reshape(count, windows, -1) for array in (values, indices, ranks))
        spaces = (device.allocate((cores, *shape), I32) for shape in ((2, length), (length + 1,), (3, ranks[0].size)))
        arguments = (values, indices if goal.with_indices else None, x, ranks, arranged[0], *spaces, n, step)
        device.launch(select_sliding, cores, *arguments, nans=goal.nans)
