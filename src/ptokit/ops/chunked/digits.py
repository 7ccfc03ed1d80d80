"""Radix select with a read of every chunk for each round. Only the occupied bins of histograms leave a chunk."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import I64, Array, DType
from ptokit.ops.chunked import kernels
from ptokit.ops.chunked.kernels import BINS, DIGIT_BITS
from ptokit.ops.chunked.strips import Chunk, Engine
from ptokit.selection import radix
from ptokit.selection.contract import order_of
from ptokit.selection.radix import Bucket

_BUCKETS_AT_ONCE = 16  # Each has a dense histogram while the kernel runs.


class Histogram(NamedTuple):
    digits: Array
    counts: Array


class Census(NamedTuple):
    """What the first read finds out about a strip."""

    n: int  # The length of a row.
    starts: Array  # How much of it the chunks before each one have.
    sizes: Array  # For each row, how many of its elements take part.
    numbers: Array  # How many of those are not NaN.


# The ranks wanted, with the axes (rank, row).
RankChooser = Callable[[Census], Array]


class _Top(NamedTuple):
    """Of some chunks: their length and starts, and each row's NaNs and the histogram of its top digits."""

    n: int
    starts: Array
    nans: Array
    histograms: list[Histogram]


class _RunningTotals:
    """A histogram as `radix.narrowed` reads it: [0, d] counts the keys with a digit of at most d."""

    def __init__(self, histogram: Histogram) -> None:
        # Single elements of a memoryview are much cheaper to read than those of an array.
        self._digits, self._totals = histogram.digits.astype(I64).data, histogram.counts.cumsum(dtype=I64).data

    def __getitem__(self, at: tuple[int, int]) -> int:
        occupied = bisect.bisect_right(self._digits, at[1])
        return self._totals[occupied - 1] if occupied else 0


class Search(NamedTuple):
    """For each row: its ranks, and the bucket that holds each."""

    ranks: list[list[int]]
    buckets: list[list[Bucket]]
    census: Census

    def distinct(self) -> list[list[Bucket]]:
        """Each row's buckets. Ranks in one bucket share its counts."""
        return [list(dict.fromkeys(buckets)) for buckets in self.buckets]

    def narrowed(self, totals: Iterable[Any], bits: int) -> Search:
        """The next round's search, from the running totals of each of the `distinct` buckets in turn."""
        remaining, rows = iter(totals), []
        for ranks, buckets, distinct in zip(self.ranks, self.buckets, self.distinct(), strict=True):
            counts = {bucket: next(remaining) for bucket in distinct}
            if any(counts[bucket][0, (1 << bits) - 1] != bucket.size for bucket in distinct):
                raise ValueError(
                    "the data changed between two reads; selection in chunks needs the same values every time"
                )
            pairs = zip(buckets, ranks, strict=True)
            rows.append([radix.narrowed(bucket, rank, counts[bucket], bits) for bucket, rank in pairs])
        return self._replace(buckets=rows)


def reads(dtype: DType) -> int:
    return radix.most_rounds(order_of(dtype), DIGIT_BITS)


def find_keys(engine: Engine, device: Device, choose: RankChooser) -> Any:
    """A `Search` in which each bucket has one key."""
    top = engine.fold(_joined, engine.read(functools.partial(_top_histograms, device)))
    start = functools.partial(_first_search, engine.dtype, choose)
    search = engine.call(start, top)
    for digit in range(1, reads(engine.dtype)):
        # The second read waits only for the first, which no rank affects, so that questions can share both.
        if digit == 1:
            parts = engine.read(functools.partial(_second_histograms, device, start), top)
        else:
            parts = engine.read(functools.partial(_later_histograms, device), search)
        search = engine.call(_narrowed, search, engine.fold(_added, parts))
    return search


def values_at(device: Device, dtype: DType, search: Search) -> Array:
    """The values of a finished search, with the axes (rank, row). Zeros are positive and NaNs quiet."""
    keys = np.array([[bucket.low for bucket in buckets] for buckets in search.buckets], I64).T
    values = np.empty(keys.shape, dtype)
    device.launch(kernels.restore_values, 1, values.reshape(-1), keys.ravel())
    return values


def _occupied(counts: Array) -> Histogram:
    digits = np.flatnonzero(counts != 0)
    found = counts[digits]
    return Histogram(digits.astype(np.uint16), found.astype(np.min_scalar_type(found.max(initial=0))))


def _top_histograms(device: Device, chunk: Chunk) -> _Top:
    nans, histograms = [], []
    for row, valid in chunk.rows(in_order=False):
        counts = np.zeros(BINS + 1, I64)
        device.launch(kernels.count_all, 1, counts, row, valid)
        nans.append(counts[BINS])
        histograms.append(_occupied(counts[:BINS]))
    return _Top(chunk.length, np.zeros(1, I64), np.array(nans, I64), histograms)


def _second_histograms(device: Device, start: Callable[[_Top], Search], chunk: Chunk, top: _Top) -> list[Histogram]:
    return _later_histograms(device, chunk, start(top))


def _later_histograms(device: Device, chunk: Chunk, search: Search) -> list[Histogram]:
    histograms: list[Histogram] = []
    for (row, valid), buckets in zip(chunk.rows(in_order=False), search.distinct(), strict=True):
        for first in range(0, len(buckets), _BUCKETS_AT_ONCE):
            some = np.array(buckets[first : first + _BUCKETS_AT_ONCE], I64)
            counts = np.zeros((len(some), BINS), I64)
            device.launch(kernels.count_within, 1, counts, row, valid, some)
            histograms += map(_occupied, counts)
    return histograms


def _joined(*parts: _Top) -> _Top:
    lengths, starts, nans, histograms = zip(*parts, strict=True)
    moved = [some + base for some, base in zip(starts, itertools.accumulate(lengths, initial=0), strict=False)]
    return _Top(sum(lengths), np.concatenate(moved), np.sum(nans, 0), _added(*histograms))


def _added(*parts: list[Histogram]) -> list[Histogram]:
    sums = []
    for histograms in zip(*parts, strict=True):
        total = np.zeros(BINS, I64)
        for digits, counts in histograms:
            total[digits] += counts.astype(I64)
        sums.append(_occupied(total))
    return sums


def _first_search(dtype: DType, choose: RankChooser, top: _Top) -> Search:
    sizes = np.array([counts.sum(dtype=I64) for _, counts in top.histograms], I64)
    census = Census(top.n, top.starts, sizes, sizes - top.nans)
    ranks = choose(census).T.tolist()
    buckets = [[radix.whole(order_of(dtype), size)] * len(row) for size, row in zip(sizes.tolist(), ranks, strict=True)]
    return _narrowed(Search(ranks, buckets, census), top.histograms)


def _narrowed(search: Search, histograms: list[Histogram]) -> Search:
    return search.narrowed(map(_RunningTotals, histograms), DIGIT_BITS)
