"""Ranks of rows that are too few, or too long, for one core each."""

from __future__ import annotations

import math
from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device, InputChanged
from ptokit.backends.notes import one_step
from ptokit.dtypes import BOOL, I64, Array
from ptokit.selection import band, radix
from ptokit.selection.contract import Nans, order_of, rank_among, resolved
from ptokit.selection.layouts import PLAIN, Layout
from ptokit.selection.plans import Job, Problem, Ranks
from ptokit.selection.radix import Bucket
from ptokit.selection.targets.cpu import split_band
from ptokit.selection.targets.cpu.ranks import Band
from ptokit.selection.targets.cpu.sizes import BAND, CHUNK, GRAIN, cores_for, segments_for
from ptokit.selection.targets.cpu.split_band import BELOW, BETWEEN, ENDS, KINDS

SHARED_FROM = 5 << 19  # Below this a band fits on chip.
_LEAST_PART = 8 * GRAIN  # Bytes, for each band.
_CACHED = 1 << 22  # Bytes.
_MOST_SAMPLED = 1 << 16
_MOST_PARTS = split_band.MOST_RUNS // 32
_REFINED_FROM = 5  # Cores to a row.


class SplitBand(NamedTuple):
    """Cores read the parts of a row once, keeping a band of keys around each rank; then one selects in each band."""

    cores: int
    parts: int
    sample: int
    refines: bool  # Whether the parts narrow the bands a second time.

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not isinstance(problem.goal, Ranks):
            return None
        n, parts = problem.n, _useful_parts(problem)
        sharing = min(parts, -(-problem.cores // problem.rows))
        if sharing > 1 and problem.rows * parts >= problem.cores:  # A thread that wakes late then takes fewer.
            parts *= max(min(n // (GRAIN * parts * problem.results), 8 // parts), 1)
        # One core takes the sample while the others wait, and it saves each band a little.
        work = n * ((problem.results + 1) // 2) // min(sharing, 8)
        sample = min(max((1 << 2 * work.bit_length() // 3) // 4, 1024), _MOST_SAMPLED if work >> 25 else CHUNK, n)
        sample = n // -(-n // sample)  # Its equal stretches then reach the end of the row.
        return cls(problem.cores, parts, sample, sharing >= _REFINED_FROM)

    def run(self, device: Device, job: Job, layout: Layout = PLAIN) -> None:
        ranks = job.given
        steps = ranks[..., 1::2] - ranks[..., :-1:2]
        if ranks.shape[2] % 2 == 0 and not np.count_nonzero(steps >> 1):  # Pairs, as quantiles lie between.
            ranks = ranks[..., ::2]
        self.sift(device, job.x, layout, ranks, job.goal.nans).select(job)

    def sift(
        self, device: Device, x: Array, layout: Layout, ranks: Array, nans: Nans, scaled: bool = False
    ) -> SiftedRows:
        """The one read. Ranks that depend on its counts are given `scaled`: as if all of a row's elements counted."""
        rows = SiftedRows(self, device, x, layout, ranks.shape[2])
        arguments = (rows.bands, rows.objection, x, *layout, ranks, self.sample)
        cores = cores_for(32 * self.sample * len(rows.bands), len(rows.bands), self.cores)
        capacity = CHUNK if self.sample <= CHUNK else _MOST_SAMPLED  # The larger sort takes longer to compile.
        device.launch(split_band.propose_bands, cores, *arguments, nans=nans, scaled=scaled, capacity=capacity)
        rows.read(order_of(x.dtype).has_nans and (scaled or nans is not Nans.ORDERED))
        return rows


def _useful_parts(problem: Problem) -> int:
    shortest = max(_LEAST_PART // problem.dtype.itemsize // ((problem.results + 1) // 2), GRAIN)
    return min(segments_for(problem.rows, problem.n, problem.cores, shortest), _MOST_PARTS)


def rank_plan(problem: Problem) -> Band | SplitBand:
    """The better of the two band routes."""
    plan = (SplitBand if problem.n >= SHARED_FROM or _useful_parts(problem) > 1 else Band).fit(problem)
    assert plan is not None
    return plan


class SiftedRows:
    """The tensors that `split_band` describes."""

    def __init__(self, plan: SplitBand, device: Device, x: Array, layout: Layout, groups: int) -> None:
        self.plan, self.device, self.x, self.layout = plan, device, x, layout
        rows, n, parts = x.shape[0] * x.shape[1], layout.shape_of(x)[2], plan.parts
        # Longer runs stream better, but each part needs room for one that is all in the band.
        fewest = 4 if groups * rows * n * x.itemsize <= _CACHED else min(20 * groups, 64)
        turns = min(max(min(n // (parts * 4 * CHUNK), 1024 // parts), fewest), split_band.MOST_RUNS // parts)
        _, first, centre, _, _ = band.sample_places(n, n // 2, plan.sample)
        # A band is two margins wide, and more if ties at its ends are not quite common.
        self.room = math.ceil(n / parts * (min(3 * (centre - first) / plan.sample, 1) + 1 / turns)) + 64
        self.bands = device.allocate((rows, KINDS * groups + 1, 2), I64)
        self.tallies = device.allocate((rows, parts, KINDS * groups + 1, ENDS + turns), I64)
        self.pieces = device.allocate((rows, parts, groups, self.room + plan.refines * self.room // 3), x.dtype)
        self.objection = device.allocate((1,), I64)

    def read(self, counts_nans: bool) -> None:
        arguments = (self.pieces[..., : self.room], self.tallies, self.bands, self.x, *self.layout)
        cores = len(self.bands) * self.plan.parts
        groups = self.pieces.shape[2]
        together = min((1, 3, 5), key=lambda size: -(-groups // size) * (size + 2))  # A pass costs two bands more.
        self.device.launch(split_band.sift_bands, cores, *arguments, counts_nans=counts_nans, together=together)

    def counts(self) -> tuple[Array, Array]:
        """How many elements of each row take part, and how many of those are not NaN if they were counted."""
        totals = self.tallies[:, :, -1].sum(1).reshape(*self.x.shape[:2], -1)
        return totals[..., BELOW] + totals[..., -1], totals[..., BELOW]

    def select(self, job: Job) -> None:
        """The job's ranks are, in equal groups, those that the rows were sifted for."""
        if self.plan.refines:
            ranks = job.given[..., :: job.goal.count // self.pieces.shape[2]]
            arguments = (self.pieces, self.tallies, self.bands, self.x, ranks, self.room)
            cores = len(self.bands) * self.plan.parts
            self.device.launch(split_band.refine_bands, cores, *arguments, nans=job.goal.nans)
        missed = self._selected(job)
        if not self.objection[0]:
            one_step(
                3 + self.plan.refines, (self.bands, self.tallies, self.pieces, missed, self.objection), self.objection
            )
            return
        (present, numbers), asked = self.counts(), np.broadcast_to(job.given, job.values.shape)
        for outer, inner, slot in np.argwhere(missed.reshape(job.values.shape)).tolist():
            counts, at = (
                (int(present[outer, inner]), int(numbers[outer, inner])),
                np.s_[outer : outer + 1, inner : inner + 1],
            )
            rank = rank_among(job.goal.nans, resolved(int(asked[outer, inner, slot]), counts[0]), *counts)
            values, indices = (array[at][..., slot : slot + 1] for array in (job.values, job.indices))
            one = Job(
                job.goal._replace(count=1, nans=Nans.ORDERED), values, indices, job.x[at], np.array([[[rank]]], I64)
            )
            SiftedRows(self.plan, self.device, one.x, self.layout.of_rows(at), 1)._select_by_radix(one, counts[0])

    def _selected(self, job: Job) -> Array:
        """Returns which results no band had."""
        (rows, _, groups, _), indices = self.pieces.shape, job.indices if job.goal.with_indices else None
        missed: Array = self.device.allocate((rows, job.goal.count), BOOL)
        arguments = (self.pieces, self.tallies, self.bands, self.x, *self.layout, job.given, self.room)
        cores = cores_for(self.pieces.size, rows * groups, self.plan.cores)
        self.device.launch(
            split_band.select_in_bands,
            cores,
            job.values,
            indices,
            self.objection,
            missed,
            *arguments,
            nans=job.goal.nans,
        )
        return missed

    def _select_by_radix(self, job: Job, present: int) -> None:
        """For one rank of one row, when the sample has misled: radix rounds give a band that is sure to do."""
        order, parts, row = order_of(job.x.dtype), self.plan.parts, (job.x[0, 0], *self.layout.of_rows((0, 0)))

        def count(bucket: Bucket, _: int) -> Array:
            counts: Array = self.device.allocate((parts, 1 << BAND.digit_bits), I64)
            self.device.launch(split_band.radix_round, parts, counts, *row, bucket.low, bucket.high)
            return np.array([counts.sum(0)])

        def fits(bucket: Bucket, _: int) -> bool:
            return bucket.low == bucket.high or bucket.size <= self.room

        self.bands[0], self.bands[0, -1], self.objection[0] = (order.last, order.first), order.last, 0
        self.bands[0, BETWEEN] = radix.narrow(
            radix.whole(order, present), job.given.item(), BAND.digit_bits, count, fits
        )[:2]
        self.read(False)
        if self._selected(job).any():
            raise InputChanged
