"""How many of a long row's keys each bin has, and the parts that the bins are joined into."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, Array
from ptokit.selection.contract import Order, distance
from ptokit.selection.layouts import PLAIN, Layout
from ptokit.selection.targets.cpu import distribution
from ptokit.selection.targets.cpu.distribution import Bins
from ptokit.selection.targets.cpu.sizes import cores_for

NO_ORIGINS: Array = np.empty(0, I64)
_BIN_BITS = range(9, distribution.MOST_BINS.bit_length())
_SPARE_BINADES = 16  # Below a sample's least magnitude, which keep the zeros' bin to themselves.


class Span(NamedTuple):
    """The keys from `first` to `last`. About `size` elements have them, and nearly all lie from `low` to `high`.

    Nearly none lie within `gap` of zero.
    """

    first: int
    last: int
    low: int
    high: int
    size: int
    gap: int = 0

    @property
    def is_one_key(self) -> bool:
        return self.first == self.last


def span_of_sample(order: Order, sample: Array, n: int) -> Span:
    """All keys. NaNs, and the ends of the type that often stand in for them, would stretch the bins for nothing."""
    if order.dtype.itemsize == 1:
        return Span(order.first, order.last, order.first, order.last, n)
    usual = sample[(sample > order.first + 1) & (sample < order.last - 1)]
    low, high = (int(usual.min()), int(usual.max())) if usual.size else (order.first, order.last)
    margin, gap = ((high - low) >> 3) + 2, 0  # With it the end bins of a narrow range are most often empty.
    if order.dtype.itemsize == 2:
        margin = high - low + 2
    elif order.infinity:
        binade, sizes = order.infinity & -order.infinity, np.abs(usual)
        gap = max(int(sizes.min(initial=order.infinity, where=sizes > 1)) - _SPARE_BINADES * binade, 0)
        margin = min(margin, binade)
    return Span(order.first, order.last, max(low - margin, order.first), min(high + margin, order.last), n, gap)


def segments_of(n: int, span: Span, threads: int) -> int:
    """For a read of n elements that keeps a span's."""
    return max(cores_for(n // 2 + 4 * span.size, threads, threads), -(-n // distribution.LONGEST_SEGMENT))


def _bins_for(order: Order, span: Span, segments: int, per_bin: int) -> Bins:
    low, high = (key - min(max(key, -span.gap), span.gap) for key in (span.low, span.high))
    needed, most = distance(low, high).bit_length(), (span.size // (8 * segments)).bit_length()
    bits = min(max(min((span.size // per_bin).bit_length(), most), _BIN_BITS[0]), _BIN_BITS[-1])
    if needed <= min(most + 2, _BIN_BITS[-1]):  # A bin for each key spares the sorting.
        bits = needed
    return Bins(span.first, span.last, low, high, span.gap, max(needed - bits, 0))


class Histogram(NamedTuple):
    """counts[segment, bin] for a span of some elements, and where each bin would end in their sorted order."""

    elements: Array
    origins: Array
    bins: Bins
    counts: Array
    ends: Array

    @classmethod
    def of(
        cls,
        device: Device,
        order: Order,
        elements: Array,
        origins: Array,
        span: Span,
        threads: int,
        per_bin: int = 0,
        layout: Layout = PLAIN,
    ) -> Histogram:
        segments = segments_of(layout.shape_of(elements)[-1], span, threads)
        bins = _bins_for(order, span, segments, per_bin or (64 if order.infinity else 256))  # Floats crowd into few.
        counts, ends = np.empty((segments, bins.size), I32), np.empty(bins.size, I64)
        fields = np.array(bins, I64)
        device.launch(distribution.count_bins, segments, counts, elements, *layout, fields, descending=order.descending)
        device.launch(distribution.add_counts, cores_for(counts.size, segments, threads), ends, counts)
        return cls(elements, origins, bins, counts, ends.cumsum(out=ends))

    @property
    def has_a_bin_for_each_key(self) -> bool:
        """But for the two at the ends."""
        return not self.bins.shift and not self.bins.gap

    def start_of(self, bin_: int) -> int:
        return int(self.ends[bin_ - 1]) if bin_ else 0

    def span_of(self, bin_: int) -> Span:
        first, last = self.bins.first_key(bin_), self.bins.first_key(bin_ + 1) - 1
        return Span(first, last, first, last, int(self.ends[bin_]) - self.start_of(bin_))

    def before(self, bin_: int) -> Histogram:
        """Without this bin and the later ones."""
        bins = self.bins._replace(last=self.bins.first_key(bin_) - 1)
        return self._replace(bins=bins, counts=self.counts[:, :bin_], ends=self.ends[:bin_])

    def part_starts(self, size: int) -> Array:
        """Which bins start a part. A part is a single bin, or else has less than twice `size` elements."""
        total, bins = int(self.ends[-1]), self.ends.size
        size = max(min(size, total // 4), 4 * total // distribution.MOST_PARTS) + 1  # Each cut starts at most two.
        if self.has_a_bin_for_each_key and bins <= min(max(16 * total // size, 256), distribution.MOST_PARTS):
            return np.ones(bins, bool)
        cuts, starts = self.ends.searchsorted(np.arange(0, total, size), "right"), np.zeros(bins + 1, bool)
        large = cuts[self.ends[cuts] - np.where(cuts, self.ends[cuts - 1], 0) > size // 2]
        starts[0] = starts[cuts] = starts[large + 1] = True
        return starts[:bins]
