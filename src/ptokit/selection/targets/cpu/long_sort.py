"""Sorting of rows, or of their first k, that do not fit on chip."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device, InputChanged
from ptokit.dtypes import I64, U16, Array
from ptokit.selection import band
from ptokit.selection.contract import order_of, worst_value
from ptokit.selection.layouts import PLAIN, Layout
from ptokit.selection.plans import Best, Job, Problem
from ptokit.selection.targets.cpu import counting, distribution, few_values, nearly_sorted, presorted
from ptokit.selection.targets.cpu.batches import each_prefix
from ptokit.selection.targets.cpu.histograms import NO_ORIGINS, Histogram, Span, segments_of, span_of_sample
from ptokit.selection.targets.cpu.nans import count_present
from ptokit.selection.targets.cpu.samples import keys_at, sample_of, sample_size
from ptokit.selection.targets.cpu.sizes import SHORT_RECORDS, SORT_COST, cores_for, for_sorts, places
from ptokit.selection.targets.cpu.tile_sort import sorts_bare_keys

LEAST_WORKSPACE = 1 << 21  # Bytes. Above it, each workspace is at most a tenth of the row.


class RadixSort(NamedTuple):
    """Split the keys that may be among a row's first k straight into the result, in parts that are sorted on chip."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Best) and problem.goal.ordered else None

    def run(self, device: Device, job: Job, layout: Layout = PLAIN) -> None:
        """With a layout, there are both outputs and no lengths."""
        if not layout.is_plain:
            counts, _ = count_present(device, job.x, self.cores, layout, False)
            for at in np.ndindex(counts.shape):
                row = _RowSort(device, self.cores, job.x[at], job.goal.descending, layout.of_rows(at), int(counts[at]))
                row.fill_and_pad(_Sorted(job.values[at], job.indices[at]))
            return
        for part in each_prefix(job):
            for at in np.ndindex(part.x.shape[:2]):
                outputs = (array[at] if array.size else array.reshape(0) for array in (part.values, part.indices))
                _RowSort(device, self.cores, part.x[at], job.goal.descending).fill(_Sorted(*outputs))


class _Sorted(NamedTuple):
    """Slots for values and their positions. One of the two may be empty, and then stays so."""

    values: Array
    indices: Array

    @property
    def size(self) -> int:
        return max(self.values.size, self.indices.size)

    def part(self, start: int, stop: int | None = None) -> _Sorted:
        return _Sorted(self.values[start:stop], self.indices[start:stop])


class _RowSort:
    def __init__(
        self,
        device: Device,
        threads: int,
        x: Array,
        descending: bool,
        layout: Layout = PLAIN,
        present: int | None = None,
    ) -> None:
        self.device, self.threads, self.x, self.order = device, threads, x, order_of(x.dtype, descending)
        self.launch = functools.partial(device.launch, descending=descending)
        self.layout, self.n = layout, layout.shape_of(x)[-1]
        self.present = self.n if present is None else present  # How many of the n elements take part.
        self.room = max(self.n * x.itemsize // 10, LEAST_WORKSPACE) // (x.itemsize + 8)

    def fill_and_pad(self, out: _Sorted) -> None:
        out.values[self.present :], out.indices[self.present :] = worst_value(self.order), -1
        if self.present:
            self.fill(out.part(0, self.present))

    def fill(self, out: _Sorted) -> None:
        sample = sample_of(self.device, self.x, sample_size(self.n), self.threads, self.layout)
        sample = ~sample if self.order.descending else sample
        if self.layout.is_plain and (self._sort_if_in_order(out, sample) or self._sort_if_few(out, sample)):
            return
        spans, done = self._likely_spans(out.size, sample), 0
        while done < out.size:
            if not spans:
                raise InputChanged
            span = spans.pop(0)
            if span.first == span.last:
                done += self._gather(out.values[None, done:], out.indices[None, done:], span)[0]
            elif span.first < span.last:
                count, rest = self._take(out.part(done), span)
                spans, done = rest + spans, done + count

    def _sort_if_few(self, out: _Sorted, sample: Array) -> bool:
        if out.size < self.n or self.x.itemsize == 1 or len(set(sample[:64].tolist())) > few_values.MOST:
            return False
        seen = set(sample.tolist())
        if len(seen) > few_values.MOST:
            return False
        keys, cores = np.array(sorted(seen), sample.dtype), cores_for(4 * self.n, self.threads, self.threads)
        counts = np.empty((cores, keys.size), I64)
        self.launch(few_values.count_keys, cores, counts, self.x, keys)
        if counts.sum() != self.n:
            return False
        if out.values.size:
            self.launch(few_values.repeat_counted, cores, out.values[None, None], keys, counts.sum(0))
        if out.indices.size:
            self.launch(few_values.list_positions, cores, out.indices, self.x, keys, places(counts), counts)
        return True

    def _sort_if_in_order(self, out: _Sorted, sample: Array) -> bool:
        """Or in the opposite one, or nearly so."""
        steps, outputs = sample.size - 1, (out.values[None, None], out.indices[None, None])
        falls, rises = np.count_nonzero(sample[1:] < sample[:-1]), np.count_nonzero(sample[1:] > sample[:-1])
        if falls in (0, steps):
            runs = np.empty(cores_for(self.n, self.threads, self.threads), I64)
            self.launch(presorted.count_runs, runs.size, runs, self.x)
            if abs(runs[0]) == 1 and (runs == runs[0]).all():
                cores = cores_for(4 * out.size, self.threads, self.threads)
                self.device.launch(presorted.copy_row, cores, *outputs, self.x, int(runs[0]))
                return True
        if 8 * max(falls, rises) <= 7 * steps or out.size < self.n or self.n <= nearly_sorted.BLOCK:
            return False
        room = min(self.n // 12, max(self.x.nbytes // 5, 4 * LEAST_WORKSPACE) // nearly_sorted.BYTES_PER_STRAY)
        arguments = (self.x, self.order.descending, 1 if rises > falls else -1, room, self.threads)
        return nearly_sorted.sort_if_near(self.device, outputs[0], outputs[1], *arguments)

    def _likely_spans(self, k: int, sample: Array) -> list[Span]:
        """All keys, in order. By a sample, the first k are in the first span or, if a key is common, the first two."""
        order, n = self.order, self.present
        rank, whole = band.sample_places(n, k - 1, sample.size)[3], span_of_sample(order, sample, n)
        if rank >= sample.size:
            return [whole]
        (bound,) = keys_at(self.device, sample, [rank])
        return [
            Span(order.first, bound - 1, min(whole.low, bound - 1), bound - 1, (rank + 1) * n // sample.size),
            Span(bound, bound, bound, bound, k),
            Span(bound + 1, order.last, bound + 1, order.last, n),
        ]

    def _gather(self, values: Array, indices: Array, span: Span) -> list[int]:
        """Fill a row of the outputs from each segment, and return how far."""
        written = np.empty(len(values), I64)
        self.launch(distribution.gather, len(values), values, indices, written, self.x, *self.layout, *span[:2])
        return written.tolist()

    def _source(self, span: Span) -> tuple[Array, Array]:
        """The row or, to save reading it twice, a copy of the span's elements with their positions."""
        # The copy, its sorted form and a part of that may all be held at once.
        if 3 * span.size > 2 * self.room or span.size == self.present:
            return self.x, NO_ORIGINS
        segments = segments_of(self.n, span, self.threads)
        shape = (segments, min(self.room // segments, 2 * span.size) + 1)
        pieces = np.empty(shape, self.x.dtype), np.empty(shape, I64)
        counts = self._gather(*pieces, span)
        if shape[1] in counts:
            return self.x, NO_ORIGINS
        elements, origins = ([piece[:count] for piece, count in zip(rows, counts, strict=True)] for rows in pieces)
        return np.concatenate(elements), np.concatenate(origins)

    def _take(self, out: _Sorted, span: Span) -> tuple[int, list[Span]]:
        """Write a span's elements in order while they fit. Return how many, and the span of a bin that was left."""
        histogram, wanted = self._count(*self._source(span), span), out.size
        last_bin = min(int(histogram.ends.searchsorted(wanted)), histogram.ends.size - 1)
        needed = int(histogram.ends[last_bin])
        if needed <= wanted:
            self._sort(out.part(0, needed), histogram if needed == self.present else histogram.before(last_bin + 1))
            return needed, []
        if needed <= self.room:
            whole = _Sorted(np.empty(needed, self.x.dtype), np.empty(needed, I64))
            self._sort(whole, histogram.before(last_bin + 1))
            for array, source in zip(out, whole, strict=True):
                array[:] = source[: array.size]
            return wanted, []
        rest = histogram.span_of(last_bin)
        if count := needed - rest.size:
            self._sort(out.part(0, count), histogram.before(last_bin))
        return count, [rest]

    def _count(self, elements: Array, origins: Array, span: Span) -> Histogram:
        return Histogram.of(
            self.device, self.order, elements, origins, span, self.threads, layout=self._layout_of(elements)
        )

    def _layout_of(self, elements: Array) -> Layout:
        return self.layout if elements is self.x else PLAIN

    def _sort(self, out: _Sorted, histogram: Histogram) -> None:
        """Write all that was counted, in order."""
        pending = self._split(out, histogram) if out.size else []
        while pending:
            part = pending.pop()
            low, high = self._range(part)
            if low == high:
                continue
            if part.size <= self.room:
                elements = part.values.copy() if part.values.size else self.x[part.indices]
                source = elements, part.indices.copy(), Span(self.order.first, self.order.last, low, high, part.size)
                del elements
            else:  # Such a part is at least a ninetieth of the row, which it reads again in place of a copy.
                source = self.x, NO_ORIGINS, Span(low, high, low, high, part.size)
            pending += self._split(part, self._count(*source))
            del source

    def _split(self, out: _Sorted, histogram: Histogram) -> list[_Sorted]:
        """Write the parts and sort them, except those that do not fit on chip, which are returned."""
        elements, origins, bins, counts, ends = histogram
        if ends[-1] != out.size:
            raise InputChanged
        if not out.indices.size and self._repeat_keys(out.values, histogram):
            return []
        tuning, bare = for_sorts(self.x.dtype), sorts_bare_keys(bool(out.indices.size), self.x.dtype)
        # Smaller parts sort faster, and fewer are quicker to write to in turn. Bare keys slow down least with size.
        size = min(4 * math.isqrt(out.size), SHORT_RECORDS // 2)
        if bare or self.x.itemsize <= 2:
            size = max(size, min(out.size // (16 * self.threads), tuning.capacity // 2))
        is_first = histogram.part_starts(size)
        firsts, part_of_bin = np.append(is_first.nonzero()[0], ends.size), is_first.cumsum(dtype=U16) - 1
        bounds, starts = np.append(0, ends[firsts[1:] - 1]), np.empty((len(counts) + 1, firsts.size - 1), I64)
        cores = cores_for(4 * counts.size, firsts.size - 1, self.threads)
        self.device.launch(distribution.place_parts, cores, starts, counts, firsts, bounds)
        self.launch(
            distribution.distribute,
            len(counts),
            *out,
            elements,
            *self._layout_of(elements),
            origins,
            part_of_bin,
            starts,
            np.array(bins, I64),
        )

        sizes = bounds[1:] - bounds[:-1]
        if histogram.has_a_bin_for_each_key:
            sizes[(firsts[1:] - firsts[:-1] == 1) & (firsts[:-1] > 0) & (firsts[1:] < bins.size)] = 0
        parts, is_large = np.stack([bounds[:-1], bounds[1:]], 1), sizes > tuning.capacity
        on_chip = parts[(sizes > 1) & ~is_large]
        if on_chip.size:
            cores = cores_for(SORT_COST * int(sizes.sum()), len(on_chip), self.threads)
            self.launch(distribution.sort_parts, cores, *out, self.x, on_chip, bare=bare, tuning=tuning)
        return [out.part(*part) for part in parts[is_large].tolist()]

    def _repeat_keys(self, values: Array, histogram: Histogram) -> bool:
        """Write values from their counts alone, if no bin has two keys."""
        order, bins, ends = self.order, histogram.bins, histogram.ends
        edges = (histogram.span_of(number) for number in (0, ends.size - 1))
        if not histogram.has_a_bin_for_each_key or any(edge.size and not edge.is_one_key for edge in edges):
            return False
        cores = cores_for(4 * values.size, self.threads, self.threads)
        self.launch(counting.repeat_keys, cores, values, ends, bins.low)
        # The zeros share a key, as do the NaNs, so these are copied in the row's order.
        for key in (-order.descending, order.first if order.descending else order.last) if order.infinity else ():
            if 0 <= (number := key - bins.low) < ends.size and (span := histogram.span_of(number)).size:
                self._gather(values[None, histogram.start_of(number) : ends[number]], NO_ORIGINS[None], span)
        return True

    def _range(self, part: _Sorted) -> tuple[int, int]:
        extremes = np.empty((cores_for(part.size, self.threads, self.threads), 2), I64)
        source = (part.values, None) if part.values.size else (self.x, part.indices)
        self.launch(distribution.key_range, extremes.shape[0], extremes, *source)
        return int(extremes[:, 0].min()), int(extremes[:, 1].max())
