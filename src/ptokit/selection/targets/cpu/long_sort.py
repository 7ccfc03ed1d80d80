"""Sorting of rows, or of their first k, that do not fit on chip."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device, InputChanged
from ptokit.dtypes import I64, U16, Array
from ptokit.selection import band
from ptokit.selection.contract import distance, order_of
from ptokit.selection.plans import Best, Job, Problem
from ptokit.selection.targets.cpu import distribution
from ptokit.selection.targets.cpu.batches import each_prefix
from ptokit.selection.targets.cpu.long_ranks import keys_at, sample_of, sample_size
from ptokit.selection.targets.cpu.sizes import SORT_COST, cores_for, for_sorts, places
from ptokit.selection.targets.cpu.tile_sort import TileSort

SHARED_FROM = 1 << 16  # Below this, one core has sorted a row before several have split it.
LEAST_WORKSPACE = 1 << 21  # Bytes. Above it, each workspace is at most a tenth of the row.
_BIN_BITS = range(8, 19)
_NO_ORIGINS: Array = np.empty(0, I64)


class RadixSort(NamedTuple):
    """Split the keys that may be among a row's first k straight into the result, in parts that are sorted on chip."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Best) and problem.goal.ordered else None

    def run(self, device: Device, job: Job) -> None:
        if not job.goal.with_values:
            job = job._replace(values=np.empty(job.indices.shape, job.x.dtype))
        if not job.goal.with_indices:
            job = job._replace(indices=np.empty(job.values.shape, I64))
        for part in each_prefix(job):
            for at in np.ndindex(part.x.shape[:2]):
                _RowSort(device, self.cores, part.x[at], job.goal.descending).fill(part.values[at], part.indices[at])


def sort_plan(problem: Problem) -> TileSort | RadixSort:
    """The better of the two sorting routes."""
    whole_cores = problem.n <= SHARED_FROM or problem.rows >= problem.cores
    return (TileSort.fit(problem) if whole_cores else None) or RadixSort(problem.cores)


class _Span(NamedTuple):
    """The keys from `first` to `last`. About `size` elements have them, and nearly all lie from `low` to `high`."""

    first: int
    last: int
    low: int
    high: int
    size: int


class _Histogram(NamedTuple):
    """counts[segment, bin] for a span of some elements, and where each bin would end in their sorted order.

    The bins divide the keys from `low` to `high`, and the two end bins also take those out to `first` and `last`.
    """

    elements: Array
    origins: Array
    span: _Span
    shift: int
    counts: Array
    ends: Array

    def span_of(self, bin_: int) -> _Span:
        span, start = self.span, self.span.low + (bin_ << self.shift)
        first = start if bin_ else span.first
        last = start + (1 << self.shift) - 1 if bin_ + 1 < self.ends.size else span.last
        return _Span(first, last, first, last, int(self.counts[:, bin_].sum()))

    def before(self, bin_: int) -> _Histogram:
        """Without this bin and the later ones."""
        span = self.span._replace(last=self.span_of(bin_ - 1).last)
        return self._replace(span=span, counts=self.counts[:, :bin_], ends=self.ends[:bin_])

    def part_starts(self) -> Array:
        """Which bins start a part. A part is a single bin, or else has less than twice `size` elements."""
        total, bins = int(self.ends[-1]), self.ends.size
        if self.shift == 0 and bins <= distribution.MOST_PARTS:
            return np.ones(bins, bool)
        # Smaller parts sort faster, and fewer are quicker to write to in turn. Each cut starts at most two.
        size = max(min(4 * math.isqrt(total), total // 4), 4 * total // distribution.MOST_PARTS) + 1
        cuts, starts = self.ends.searchsorted(np.arange(0, total, size), "right"), np.zeros(bins + 1, bool)
        large = cuts[self.counts[:, cuts].sum(0) > size // 2]
        starts[0] = starts[cuts] = starts[large + 1] = True
        return starts[:bins]


class _RowSort:
    def __init__(self, device: Device, threads: int, x: Array, descending: bool) -> None:
        self.device, self.threads, self.x, self.order = device, threads, x, order_of(x.dtype, descending)
        self.launch = functools.partial(device.launch, descending=descending)
        self.room = max(x.nbytes // 10, LEAST_WORKSPACE) // (x.itemsize + 8)

    def fill(self, values: Array, indices: Array) -> None:
        spans, done = self._likely_spans(values.size), 0
        while done < values.size:
            if not spans:
                raise InputChanged
            span = spans.pop(0)
            if span.first == span.last:
                done += self._gather(values[None, done:], indices[None, done:], span)[0]
            elif span.first < span.last:
                count, rest = self._take(values[done:], indices[done:], span)
                spans, done = rest + spans, done + count

    def _likely_spans(self, k: int) -> list[_Span]:
        """All keys, in order. By a sample, the first k are in the first span or, if a key is common, the first two."""
        order, n = self.order, self.x.size
        sample = sample_of(self.device, self.x, sample_size(n), self.threads)
        sample = ~sample if order.descending else sample
        rank, low = band.sample_places(n, k - 1, sample.size)[3], int(sample.min())
        if rank >= sample.size:
            return [_Span(order.first, order.last, low, int(sample.max()), n)]
        (bound,) = keys_at(self.device, sample, [rank])
        return [
            _Span(order.first, bound - 1, min(low, bound - 1), bound - 1, (rank + 1) * n // sample.size),
            _Span(bound, bound, bound, bound, k),
            _Span(bound + 1, order.last, bound + 1, order.last, n),
        ]

    def _gather(self, values: Array, indices: Array, span: _Span) -> list[int]:
        """Fill a row of the outputs from each segment, and return how far."""
        written = np.empty(len(values), I64)
        self.launch(distribution.gather, len(values), values, indices, written, self.x, *span[:2])
        return written.tolist()

    def _source(self, span: _Span) -> tuple[Array, Array]:
        """The row or, to save reading it twice, a copy of the span's elements with their positions."""
        if 3 * span.size > 2 * self.room:  # The copy, its sorted form and a part of that may all be held at once.
            return self.x, _NO_ORIGINS
        segments = self._segments(self.x, span)
        shape = (segments, min(self.room // segments, 2 * span.size) + 1)
        pieces = np.empty(shape, self.x.dtype), np.empty(shape, I64)
        counts = self._gather(*pieces, span)
        if shape[1] in counts:
            return self.x, _NO_ORIGINS
        elements, origins = ([piece[:count] for piece, count in zip(rows, counts, strict=True)] for rows in pieces)
        return np.concatenate(elements), np.concatenate(origins)

    def _segments(self, elements: Array, span: _Span) -> int:
        return cores_for(elements.size // 2 + 4 * span.size, self.threads, self.threads)

    def _take(self, values: Array, indices: Array, span: _Span) -> tuple[int, list[_Span]]:
        """Write a span's elements in order while they fit. Return how many, and the span of a bin that was left."""
        histogram, wanted = self._count(*self._source(span), span), values.size
        last_bin = min(int(histogram.ends.searchsorted(wanted)), histogram.ends.size - 1)
        needed = int(histogram.ends[last_bin])
        if needed <= wanted:
            self._sort(values[:needed], indices[:needed], histogram.before(last_bin + 1))
            return needed, []
        if needed <= self.room:
            whole = np.empty(needed, values.dtype), np.empty(needed, I64)
            self._sort(*whole, histogram.before(last_bin + 1))
            values[:], indices[:] = (array[:wanted] for array in whole)
            return wanted, []
        rest = histogram.span_of(last_bin)
        if count := needed - rest.size:
            self._sort(values[:count], indices[:count], histogram.before(last_bin))
        return count, [rest]

    def _count(self, elements: Array, origins: Array, span: _Span) -> _Histogram:
        segments = self._segments(elements, span)
        per_bin = 16 if elements.itemsize == 8 else 32  # A double's wider exponent leaves most bins empty.
        bits = min(max((span.size // (per_bin * segments)).bit_length() - 1, _BIN_BITS[0]), _BIN_BITS[-1])
        width = distance(span.low, span.high)
        shift = max(width.bit_length() - bits, 0)
        bins = (width >> shift) + 1
        counts = np.zeros((segments, bins + 16), I64)[:, :bins]  # No two cores share a cache line.
        self.launch(distribution.count_bins, segments, counts, elements, *span[:4], shift)
        ends = counts.sum(0)
        return _Histogram(elements, origins, span, shift, counts, ends.cumsum(out=ends))

    def _sort(self, values: Array, indices: Array, histogram: _Histogram) -> None:
        """Write all that was counted, in order."""
        pending = self._split(values, indices, histogram) if values.size else []
        while pending:
            part, origins = pending.pop()
            low, high = self._range(part)
            if low == high:
                continue
            if part.size <= self.room:
                source = part.copy(), origins.copy(), _Span(self.order.first, self.order.last, low, high, part.size)
            else:  # Such a part is at least a ninetieth of the row, which it reads again in place of a copy.
                source = self.x, _NO_ORIGINS, _Span(low, high, low, high, part.size)
            pending += self._split(part, origins, self._count(*source))
            del source

    def _split(self, values: Array, indices: Array, histogram: _Histogram) -> list[tuple[Array, Array]]:
        """Write the parts and sort them, except those that do not fit on chip, which are returned."""
        elements, origins, span, shift, counts, ends = histogram
        is_first, capacity = histogram.part_starts(), for_sorts(values.dtype).capacity
        (firsts,), part_of_bin = is_first.nonzero(), is_first.cumsum(dtype=U16) - 1
        sizes = np.add.reduceat(counts, firsts, 1)
        starts = places(sizes)
        arguments = (values, indices, elements, origins, part_of_bin, starts, sizes, *span[:4], shift)
        self.launch(distribution.distribute, counts.shape[0], *arguments)
        bounds = np.concatenate([starts[0], ends[-1:]])
        cores = cores_for(SORT_COST * values.size, firsts.size, self.threads)
        self.launch(distribution.sort_parts, cores, values, indices, bounds, capacity=capacity)
        large = [slice(bounds[at], bounds[at + 1]) for at in (bounds[1:] - bounds[:-1] > capacity).nonzero()[0]]
        return [(values[part], indices[part]) for part in large]

    def _range(self, elements: Array) -> tuple[int, int]:
        extremes = np.empty((cores_for(elements.size, self.threads, self.threads), 2), I64)
        self.launch(distribution.key_range, extremes.shape[0], extremes, elements)
        return int(extremes[:, 0].min()), int(extremes[:, 1].max())
