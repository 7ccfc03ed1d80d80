"""Ranks of rows so long that all cores share each one."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device, InputChanged
from ptokit.dtypes import I32, I64, Array
from ptokit.selection import band, radix
from ptokit.selection.contract import Nans, canonical, order_of, rank_among
from ptokit.selection.plans import NO_INDICES, Job, Problem, Ranks
from ptokit.selection.radix import Bucket
from ptokit.selection.targets.cpu import split_band
from ptokit.selection.targets.cpu.nans import count_nans
from ptokit.selection.targets.cpu.ranks import Band
from ptokit.selection.targets.cpu.sizes import BAND, CHUNK, cores_for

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

    def run(self, device: Device, job: Job) -> None:
        ranks = np.broadcast_to(job.given, job.values.shape)
        for at in np.ndindex(job.x.shape[:2]):
            source, wanted = job.x[at], ranks[at].tolist()
            if job.goal.nans is Nans.MEDIAN_OF_REST:
                numbers = source.size - count_nans(device, source[None, None], self.cores).item()
                wanted = [rank_among(job.goal.nans, rank, source.size, numbers) for rank in wanted]
            positions = _Search(self, device, source).positions(wanted, job.goal.nans is Nans.PROPAGATE)
            if job.goal.with_indices:
                job.values[at], job.indices[at] = source[positions], positions
            else:
                job.values[at] = canonical(source[positions])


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


def sample_of(device: Device, source: Array, size: int, threads: int) -> Array:
    """Ascending keys from all along a row."""
    sample = np.empty(size, order_of(source.dtype).key_type)
    device.launch(split_band.sample_keys, cores_for(64 * size, size, threads), sample, source)
    return sample


class _Sifted(NamedTuple):
    """One band after a pass. The arrays have an entry for each core."""

    band: Bucket
    pieces: Array | None  # None if the band was not stored, or did not fit.
    counts: Array


class _Search:
    def __init__(self, plan: SplitBand, device: Device, source: Array) -> None:
        self.device, self.source, self.threads = device, source, plan.cores
        self.order = order_of(source.dtype)
        self.cores = min(cores_for(source.size, source.size // CHUNK, plan.cores), 2 * plan.cores)
        self.run = max(source.size // (_ROUNDS * self.cores * CHUNK), 1)
        self.sample = sample_of(device, source, plan.sample, plan.cores)

    def positions(self, ranks: list[int], propagate_nans: bool) -> list[int]:
        pending = dict.fromkeys(ranks, radix.whole(self.order, self.source.size))
        found: dict[int, int] = {}
        for attempt in range(band.PROPOSALS + 1):
            if any(known.low > known.high for known in pending.values()):
                break
            choose = self._propose if attempt < band.PROPOSALS else self._narrow
            bands = {rank: choose(rank, known) for rank, known in pending.items()}
            parts, nans = self._sift(set(bands.values()) if attempt else _merged(bands), propagate_nans and not attempt)
            if nans:
                (only_nans,), _ = self._sift({(self.order.last, self.order.last)}, False)
                return self._finish(only_nans, [only_nans.band.before]) * len(ranks)
            for part in parts:
                held = [rank for rank in pending if part.band.holds(rank)]
                if held and (part.band.low == part.band.high or part.pieces is not None):
                    found.update(zip(held, self._finish(part, held), strict=True))
                    pending = {rank: known for rank, known in pending.items() if rank not in found}
                for rank, known in pending.items():
                    if known.low <= part.band.low and part.band.high <= known.high:
                        pending[rank] = band.side_of(known, part.band, rank)
            if not pending:
                return [found[rank] for rank in ranks]
        raise InputChanged

    def _propose(self, rank: int, known: Bucket) -> tuple[int, int]:
        size = self.sample.size
        places = band.sample_places(self.source.size, rank, size)
        inside = [place for place in places if 0 <= place < size]
        keys = dict(zip(inside, keys_at(self.device, self.sample, inside), strict=True))
        return band.propose(self.order, known, places, size, keys.__getitem__)

    def _narrow(self, rank: int, known: Bucket) -> tuple[int, int]:
        """A band that certainly holds the rank, and fits in the least room that a core has."""

        def count(bucket: Bucket, _: int) -> Array:
            counts: Array = self.device.allocate((self.cores, 1 << BAND.digit_bits), I64)
            self.device.launch(split_band.radix_round, self.cores, counts, self.source, bucket.low, bucket.high)
            return np.array([counts.sum(0)])

        def fits(bucket: Bucket, _: int) -> bool:
            return bucket.low == bucket.high or bucket.size <= self.run * CHUNK

        return radix.narrow(known, rank, BAND.digit_bits, count, fits)[:2]

    def _room(self, low: int, high: int) -> int:
        """A core's space for a band: its share of what the sample foretells, and a margin."""
        sampled = int(np.count_nonzero((self.sample >= low) & (self.sample <= high)))
        expected = (sampled + 4 * sampled**0.5 + 16) * self.source.size / self.sample.size
        return 0 if low == high else int(min(expected, self.source.size / 12) / self.cores) + self.run * CHUNK

    def _sift(self, bands: set[tuple[int, int]], with_nans: bool) -> tuple[list[_Sifted], int]:
        listed, cores = list(bands), self.cores
        room, rounds = max(self._room(*ends) for ends in listed), -(-self.source.size // (cores * self.run * CHUNK))
        pieces = self.device.allocate((cores, len(listed), room), self.order.key_type)
        counts = np.zeros((cores, len(listed), rounds, self.run), I32)
        totals = np.zeros((cores, len(listed), 16), I64)  # Wide enough that no two cores share a cache line.
        arguments = (pieces, counts, totals, self.source, np.array(listed, I64))
        self.device.launch(split_band.sift_bands, cores, *arguments, with_nans=with_nans and self.order.has_nans)
        sums, fullest = totals.sum(0).tolist(), totals[:, :, 1].max(0).tolist()
        sifted = []
        for at, (low, high) in enumerate(listed):
            stored = pieces[:, at] if low < high and fullest[at] <= room else None
            sifted.append(_Sifted(Bucket(low, high, *sums[at][:2]), stored, counts[:, at]))
        return sifted, sums[0][2]

    def _finish(self, part: _Sifted, ranks: list[int]) -> list[int]:
        """Select within a band, and trace each result back to its place in the row."""
        ends = np.cumsum(part.counts.swapaxes(0, 1), dtype=I64)
        places = [rank - part.band.before for rank in ranks]
        if part.pieces is not None:
            keys = self.device.allocate((part.band.size,), self.order.key_type)
            arguments = (keys, part.pieces, part.counts, ends.reshape(-1, self.cores, self.run))
            self.device.launch(split_band.join_pieces, self.cores, *arguments)
            places = _select(self.device, keys, places, self.threads, True)
        positions, within = [], np.empty(1, I64)
        for place in places:
            chunk = int(ends.searchsorted(place, "right"))
            earlier = place - int(ends[chunk - 1]) if chunk else place
            source = self.source[chunk * CHUNK : (chunk + 1) * CHUNK]
            self.device.launch(split_band.locate, 1, within, source, *part.band[:2], earlier)
            positions.append(chunk * CHUNK + within.item())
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
