"""Ranks of rows so long that all cores share each one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from ptokit.backends.device import Device, InputChanged
from ptokit.dtypes import BOOL, I32, I64, Array
from ptokit.selection import band, radix
from ptokit.selection.contract import Nans, canonical, order_of, rank_among, resolved, worst_value
from ptokit.selection.layouts import PLAIN, Layout
from ptokit.selection.plans import NO_INDICES, Job, Problem, Ranks
from ptokit.selection.radix import Bucket
from ptokit.selection.targets.cpu import split_band
from ptokit.selection.targets.cpu.ranks import Band
from ptokit.selection.targets.cpu.sizes import BAND, CHUNK, cores_for

# Gives ranks, from how many of a row's elements take part and how many of those are not NaN.
RankChooser: TypeAlias = Callable[[int, int], list[int]]

SHARED_FROM = 5 << 19  # Below this a band fits on chip, and one core is done before several have been arranged.
_ROUNDS = 64  # Longer runs of chunks stream better, but each core needs room for one that is all in the band.


class SplitBand(NamedTuple):
    """All cores read a row once, keeping a band of keys around each rank; then the same again within each band."""

    cores: int
    sample: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not isinstance(problem.goal, Ranks):
            return None
        return cls(problem.cores, sample_size(problem.n))

    def run(self, device: Device, job: Job, layout: Layout = PLAIN) -> None:
        ranks, nans = np.broadcast_to(job.given, job.values.shape), job.goal.nans
        for at in np.ndindex(job.x.shape[:2]):
            choose = functools.partial(_ranks_among, nans, ranks[at].tolist())
            values, positions = self.search(device, job.x[at], layout.of_rows(at), choose, nans is not Nans.ORDERED)
            if job.goal.with_indices:
                job.values[at], job.indices[at] = values, positions
            else:
                job.values[at] = canonical(values)

    def search(
        self, device: Device, row: Array, layout: Layout, choose: RankChooser, counts_nans: bool
    ) -> tuple[Array, Array]:
        """The values and positions at ranks that depend on how many elements a row has, which takes no further read.

        `choose` is first asked with the sample's estimates, and last with the true counts.
        """
        positions = np.array(_Search(self, device, row, layout).positions(choose, counts_nans), I64)
        values = row[layout.places(np.maximum(positions, 0))]
        values[positions < 0] = worst_value(order_of(row.dtype))
        return values, positions


def _ranks_among(nans: Nans, asked: list[int], present: int, numbers: int) -> list[int]:
    return [rank_among(nans, resolved(rank, present), present, numbers) for rank in asked]


def rank_plan(problem: Problem) -> Band | SplitBand:
    """The better of the two band routes."""
    shared = problem.n >= (SHARED_FROM // 2 if 2 * problem.rows <= problem.cores else SHARED_FROM)
    plan = SplitBand.fit(problem) if shared else Band.fit(problem)
    assert plan is not None
    return plan


def _select(device: Device, keys: Array, ranks: list[int], cores: int, with_indices: bool) -> list[int]:
    """The positions of some ranks of a row of keys or, without indices, the keys at them."""
    goal = Ranks(len(ranks), with_indices=with_indices)
    values, indices = np.empty((1, 1, len(ranks)), keys.dtype), np.empty((1, 1, len(ranks)), I64)
    job = Job(goal, values, indices if with_indices else NO_INDICES, keys[None, None], np.array([[ranks]], I64))
    rank_plan(Problem(goal, 1, 1, keys.size, keys.dtype, cores)).run(device, job)
    return (indices if with_indices else values).ravel().tolist()


def keys_at(device: Device, keys: Array, ranks: list[int]) -> list[int]:
    return _select(device, keys, ranks, 1, False)


def sample_size(n: int) -> int:
    return min(int(n ** (2 / 3)) // 3 + 1, n)


def sample_of(device: Device, source: Array, size: int, threads: int, layout: Layout = PLAIN) -> Array:
    """Ascending keys from so many places all along a row, but for those where the element is missing."""
    sample = np.empty(size, order_of(source.dtype).key_type)
    kept = None if layout.marks is None else np.empty(size, BOOL)
    device.launch(split_band.sample_keys, cores_for(64 * size, size, threads), sample, kept, source, *layout)
    return sample if kept is None else sample[kept]


class _Sifted(NamedTuple):
    """One band after a pass. The arrays have an entry for each core."""

    band: Bucket
    pieces: Array | None  # None if the band was not stored, or did not fit.
    counts: Array


class _Search:
    def __init__(self, plan: SplitBand, device: Device, source: Array, layout: Layout) -> None:
        self.device, self.source, self.threads = device, (source, *layout), plan.cores
        self.order, self.n = order_of(source.dtype), layout.shape_of(source)[-1]
        self.cores = min(cores_for(self.n, self.n // CHUNK, plan.cores), 2 * plan.cores)
        self.run = max(self.n // (_ROUNDS * self.cores * CHUNK), 1)
        self.sample, self.spacing = sample_of(device, source, plan.sample, plan.cores, layout), self.n / plan.sample
        self.has_marks = layout.marks is not None

    def positions(self, choose: RankChooser, counts_nans: bool) -> list[int]:
        """A rank that no element has gets -1."""
        counts_nans = counts_nans and self.order.has_nans
        sampled_nans = int(np.count_nonzero(self.sample == self.order.last)) if counts_nans else 0
        present = max(round(self.sample.size * self.spacing), 1)
        numbers = max(present - round(sampled_nans * self.spacing), 0)
        ranks = [min(rank, present - 1) for rank in choose(present, numbers)]
        pending = {rank: self._known(rank, present, numbers) for rank in ranks}
        found: dict[int, int] = {}
        for attempt in range(band.PROPOSALS + 1):
            if any(known.low > known.high for known in pending.values()):
                break
            bands = {
                rank: self._propose(rank, present, known) if attempt < band.PROPOSALS else self._narrow(rank, known)
                for rank, known in pending.items()
            }
            parts, totals = self._sift(set(bands.values()) if attempt else _merged(bands), counts_nans and not attempt)
            if not attempt:
                present = totals[split_band.PRESENT] if self.has_marks else self.n
                numbers = present - totals[split_band.NANS]
                ranks = choose(present, numbers)
                pending = {rank: self._known(rank, present, numbers) for rank in ranks if rank < present}
            for part in parts:
                held = [rank for rank in pending if part.band.holds(rank)]
                if held and (part.band.low == part.band.high or part.pieces is not None):
                    found.update(zip(held, self._finish(part, held), strict=True))
                    pending = {rank: known for rank, known in pending.items() if rank not in found}
                for rank, known in pending.items():
                    if known.low <= part.band.low and part.band.high <= known.high:
                        pending[rank] = band.side_of(known, part.band, rank)
            if not pending:
                return [found.get(rank, -1) for rank in ranks]
        raise InputChanged

    def _known(self, rank: int, present: int, numbers: int) -> Bucket:
        """Where a rank is, by the counts alone."""
        last = self.order.last
        return radix.whole(self.order, present) if rank < numbers else Bucket(last, last, numbers, present - numbers)

    def _propose(self, rank: int, present: int, known: Bucket) -> tuple[int, int]:
        size = self.sample.size
        places = band.sample_places(present, rank, size)
        inside = [place for place in places if 0 <= place < size]
        keys = dict(zip(inside, keys_at(self.device, self.sample, inside), strict=True)) if inside else {}
        return band.propose(self.order, known, places, size, keys.__getitem__)

    def _narrow(self, rank: int, known: Bucket) -> tuple[int, int]:
        """A band that certainly holds the rank, and fits in the least room that a core has."""

        def count(bucket: Bucket, _: int) -> Array:
            counts: Array = self.device.allocate((self.cores, 1 << BAND.digit_bits), I64)
            self.device.launch(split_band.radix_round, self.cores, counts, *self.source, bucket.low, bucket.high)
            return np.array([counts.sum(0)])

        def fits(bucket: Bucket, _: int) -> bool:
            return bucket.low == bucket.high or bucket.size <= self.run * CHUNK

        return radix.narrow(known, rank, BAND.digit_bits, count, fits)[:2]

    def _room(self, low: int, high: int) -> int:
        """A core's space for a band: its share of what the sample foretells, and a margin."""
        sampled = int(np.count_nonzero((self.sample >= low) & (self.sample <= high)))
        expected = (sampled + 4 * sampled**0.5 + 16) * self.spacing
        return 0 if low == high else int(min(expected, self.n / 12) / self.cores) + self.run * CHUNK

    def _sift(self, bands: set[tuple[int, int]], with_nans: bool) -> tuple[list[_Sifted], list[int]]:
        listed, cores = list(bands), self.cores
        room, rounds = max(self._room(*ends) for ends in listed), -(-self.n // (cores * self.run * CHUNK))
        pieces = self.device.allocate((cores, len(listed), room), self.order.key_type)
        counts = np.zeros((cores, len(listed), rounds, self.run), I32)
        totals = np.zeros((cores, len(listed), 16), I64)  # Wide enough that no two cores share a cache line.
        arguments = (pieces, counts, totals, *self.source, np.array(listed, I64))
        self.device.launch(split_band.sift_bands, cores, *arguments, with_nans=with_nans)
        sums, fullest = totals.sum(0).tolist(), totals[:, :, split_band.INSIDE].max(0).tolist()
        sifted = []
        for at, (low, high) in enumerate(listed):
            stored = pieces[:, at] if low < high and fullest[at] <= room else None
            sifted.append(_Sifted(Bucket(low, high, *sums[at][:2]), stored, counts[:, at]))
        return sifted, sums[0]

    def _finish(self, part: _Sifted, ranks: list[int]) -> list[int]:
        """Select within a band, and trace each result back to its place in the row."""
        ends = np.cumsum(part.counts.swapaxes(0, 1), dtype=I64)
        places = [rank - part.band.before for rank in ranks]
        if part.pieces is not None:
            keys = self.device.allocate((part.band.size,), self.order.key_type)
            arguments = (keys, part.pieces, part.counts, ends.reshape(-1, self.cores, self.run))
            self.device.launch(split_band.join_pieces, self.cores, *arguments)
            places = _select(self.device, keys, places, self.threads, True)
        positions, position = [], np.empty(1, I64)
        for place in places:
            chunk = int(ends.searchsorted(place, "right"))
            earlier = place - int(ends[chunk - 1]) if chunk else place
            self.device.launch(split_band.locate, 1, position, *self.source, chunk * CHUNK, *part.band[:2], earlier)
            positions.append(position.item())
        return positions


def _merged(bands: dict[int, tuple[int, int]]) -> set[tuple[int, int]]:
    """Join the bands of neighbouring ranks, such as the two that a quantile lies between."""
    merged: list[tuple[int, int]] = []
    previous = -2
    for rank in sorted(bands):
        low, high = bands[rank]
        if rank == previous + 1 and low < high and merged[-1][0] < merged[-1][1]:
            low, high = min(low, merged[-1][0]), max(high, merged.pop()[1])
        merged.append((low, high))
        previous = rank
    return set(merged)
