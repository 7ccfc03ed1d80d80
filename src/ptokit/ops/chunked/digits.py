"""Find the keys at some ranks, 16 bits to a read. Only histograms leave a chunk, and only their occupied bins."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import I64, Array, DType, bit_width
from ptokit.ops.chunked import wide_radix
from ptokit.ops.chunked.strips import Chunk, Engine, changed_between_reads
from ptokit.ops.chunked.wide_radix import BINS, DIGIT_BITS
from ptokit.selection.contract import order_of

TILE = 4096
_BANDS_AT_ONCE = 16  # Each has a dense histogram while the kernel runs.
# From how many values of each row are not NaN, the ranks wanted, with the axes (rank, row).
RankChooser = Callable[[Array], Array]


class Histogram(NamedTuple):
    digits: Array
    counts: Array


class Search(NamedTuple):
    """Each rank lies among the `size` keys from `low` to just under low + 2**bits, at `rank` among them.

    Those arrays have the axes (rank, row). `numbers` counts the values of each row that are not NaN.
    """

    bits: int
    low: Array
    rank: Array
    size: Array
    numbers: Array

    def bands(self) -> list[list[int]]:
        """For each row, the distinct values of `low`."""
        return [list(dict.fromkeys(lows)) for lows in self.low.T.tolist()]


def reads(dtype: DType) -> int:
    return bit_width(order_of(dtype).key_type) // DIGIT_BITS


def find_keys(engine: Engine, device: Device, choose: RankChooser) -> Any:
    """A finished `Search`: `low` is each rank's key, and `rank` its place among the ties."""
    top = engine.fold(_added, engine.read(functools.partial(_top_histograms, device)))
    start = functools.partial(_first_search, engine.dtype, engine.n, choose)
    search = engine.call(start, top)
    for digit in range(1, reads(engine.dtype)):
        # The second read waits only for the first, which no rank affects, so that questions can share both.
        if digit == 1:
            parts = engine.read(functools.partial(_second_histograms, device, start), top)
        else:
            parts = engine.read(functools.partial(_band_histograms, device), search)
        search = engine.call(_narrowed, search, engine.fold(_added, parts))
    return search


def values_at(device: Device, dtype: DType, search: Search) -> Array:
    """The values of a finished search, with zeros positive and NaNs quiet."""
    values = np.empty(search.low.shape, dtype)
    device.launch(wide_radix.restore_values, 1, values.reshape(-1), search.low.ravel(), chunk=256)
    return values


def _origin(dtype: DType) -> int:
    """Where the first bin starts. For floats it is such that NaN, the key after infinity's, starts a bin."""
    order = order_of(dtype)
    return order.sign + bool(order.infinity)


def _occupied(counts: Array) -> Histogram:
    digits = np.flatnonzero(counts != 0)
    found = counts[digits]
    return Histogram(digits.astype(np.uint16), found.astype(np.min_scalar_type(found.max(initial=0))))


def _top_histograms(device: Device, chunk: Chunk) -> list[Histogram]:
    dtype, histograms = chunk.block.dtype, []
    for row in chunk.rows(in_order=False):
        counts = np.zeros(BINS, I64)
        device.launch(
            wide_radix.count_top_digits, 1, counts, row, _origin(dtype), (reads(dtype) - 1) * DIGIT_BITS, chunk=TILE
        )
        histograms.append(_occupied(counts))
    return histograms


def _second_histograms(
    device: Device, start: Callable[[list[Histogram]], Search], chunk: Chunk, top: list[Histogram]
) -> list[Histogram]:
    return _band_histograms(device, chunk, start(top))


def _band_histograms(device: Device, chunk: Chunk, search: Search) -> list[Histogram]:
    histograms: list[Histogram] = []
    for row, bands in zip(chunk.rows(in_order=False), search.bands(), strict=True):
        for first in range(0, len(bands), _BANDS_AT_ONCE):
            lows = np.array(bands[first : first + _BANDS_AT_ONCE], I64)
            counts = np.zeros((lows.size, BINS), I64)
            device.launch(wide_radix.count_band_digits, 1, counts, row, lows, search.bits - DIGIT_BITS, chunk=TILE)
            histograms += map(_occupied, counts)
    return histograms


def _added(*parts: list[Histogram]) -> list[Histogram]:
    sums = []
    for histograms in zip(*parts, strict=True):
        total = np.zeros(BINS, I64)
        for digits, counts in histograms:
            total[digits] += counts.astype(I64)
        sums.append(_occupied(total))
    return sums


def _first_search(dtype: DType, n: int, choose: RankChooser, histograms: list[Histogram]) -> Search:
    order, origin, bits = order_of(dtype), _origin(dtype), reads(dtype) * DIGIT_BITS
    nan_digit = (order.last - origin) >> (bits - DIGIT_BITS) if order.infinity else BINS
    numbers = np.array([n - int(counts[-1]) * (int(digits[-1]) == nan_digit) for digits, counts in histograms], I64)
    ranks = choose(numbers)
    return _narrowed(Search(bits, np.full_like(ranks, origin), ranks, np.full_like(ranks, n), numbers), histograms)


def _narrowed(search: Search, histograms: list[Histogram]) -> Search:
    bits, low, rank, size = search.bits - DIGIT_BITS, search.low.copy(), search.rank.copy(), search.size.copy()
    bands = ((row, start) for row, starts in enumerate(search.bands()) for start in starts)
    for (row, start), (digits, counts) in zip(bands, histograms, strict=True):
        at = (search.low[:, row] == start, row)
        ends = np.cumsum(counts, dtype=I64)
        if not ends.size or ends[-1] != size[at][0]:
            raise changed_between_reads()
        bins = ends.searchsorted(rank[at], "right")
        size[at] = counts[bins]
        rank[at] -= ends[bins] - size[at]
        low[at] += digits[bins].astype(I64) << bits
    return Search(bits, low, rank, size, search.numbers)
