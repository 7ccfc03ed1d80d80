"""Radix select over a row that one core or a team of cores holds, each member a *segment* of it.

The narrowing is the shared one. What is the chips' own is the counting: every bucket starts on a whole digit, so that
on a5 one THISTOGRAM both picks the bucket's keys and counts them. a2a3 compares and counts, two bits at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32, U8, U32, DType
from ptokit.selection.contract import distance, keys_of
from ptokit.selection.radix import HISTOGRAM_BITS, Bucket, most_rounds, narrow, offsets
from ptokit.selection.rows import Row, undefined
from ptokit.selection.targets.ascend.lists import columns_holding, part_of
from ptokit.selection.targets.ascend.scores import Span
from ptokit.selection.targets.ascend.sizes import CHUNK, RESIDENT, Spec
from ptokit.selection.targets.ascend.teams import Team, new_survey, note

POOL = 2048  # A core packs its keys in the bucket together once they are this few.
PACKING_BITS = 16  # With fewer bits still unknown, the rounds left would not repay that.


def count_type(spec: Spec) -> DType:
    """Of counts and of counted keys. THISTOGRAM takes them without a sign, and a2a3 compares only signed ones."""
    return U32 if spec.digit_bits == HISTOGRAM_BITS else I32


def _origin(spec: Spec) -> int:
    """The key from which digits are aligned."""
    return spec.order.sign if spec.order.dtype.itemsize > 1 else spec.order.first


def _counted(spec: Spec, keys: pto.Tile) -> pto.Tile:
    return offsets(keys, _origin(spec)) if count_type(spec) == U32 else keys


class Segment(NamedTuple):
    """A core's part of a row. `held` has its keys if they are resident, and is None if each pass streams them."""

    spec: Spec
    row: Row
    held: pto.Tile | None

    def in_tiles(self, key: int) -> int:
        """A key as `chunks` gives it."""
        return key - _origin(self.spec) if count_type(self.spec) == U32 else key

    def chunks(self) -> Iterator[tuple[int, pto.Tile]]:
        for start in range(0, self.row.length, CHUNK):
            count = min(CHUNK, self.row.length - start)
            if self.held is None:
                keys = _counted(self.spec, keys_of(self.spec.order, self.row.load(start, count, CHUNK)))
            else:
                keys = part_of(self.held, start, count, CHUNK)
            yield start, keys

    def column_of(self, key: int, number: int) -> int:
        """Where the segment has this key for the `number`-th time, counting from 0."""
        for start, keys in self.chunks():
            ties = (keys == self.in_tiles(key)).sum()
            if number < ties:
                return start + int(columns_holding(keys, self.in_tiles(key))[0, number])
            number -= ties
        return self.row.length


def surveyed(spec: Spec, team: Team, board: pto.Tensor, row: Row, resident: bool) -> tuple[Segment, Span, int]:
    """This core's segment, and the whole row's span and NaNs. Resident keys are made in this pass only."""
    part, survey = team.segment(row), new_survey()
    held = undefined(count_type(spec), RESIDENT[spec.target], part.length) if resident else None
    for start, elements in part.chunks(CHUNK):
        keys = keys_of(spec.order, elements)
        survey.add(spec, keys)
        if held is not None:
            held[:, start : start + keys.valid_cols] = _counted(spec, keys)
    span, nans = survey.pooled(team, board)
    return Segment(spec, part, held), span, nans


def _add_histogram(counts: pto.Tile, keys: pto.Tile, low: int, shift: int) -> None:
    """Add the cumulative counts of the keys whose higher bytes are those of `low`."""
    for byte in pto.HistByte:
        if shift == 8 * byte.value:
            higher = pto.Tile(U8, (3 - byte.value, keys.shape[1]) if byte.value < 3 else (1, 32))
            for line in range(3 - byte.value):
                higher[line, 0] = low >> 24 - 8 * line & 255
            found = pto.Tile(U32, counts.shape)
            pto.THISTOGRAM(found, keys, higher, byte=byte)
            counts += found


class _Search(NamedTuple):
    """One core's side of a search. `tally` has its keys below the bucket, in it, and past it among those it counts."""

    segment: Segment
    pool: pto.Tile  # Its keys in some bucket, or none before they are packed.
    counts: pto.Tile  # Its own, of the latest round.
    tally: pto.Tile

    def pack(self, bucket: Bucket) -> None:
        shift, pool = distance(bucket.low, bucket.high).bit_length(), self.pool
        for _, keys in self.segment.chunks():
            columns = columns_holding(keys >> shift, self.segment.in_tiles(bucket.low) >> shift)
            if columns.valid_cols:
                size = pool.valid_cols
                pool.set_valid(1, size + columns.valid_cols)
                pool[:, size:] = keys[part_of(columns, 0, columns.valid_cols, POOL)]
        self.tally[0, 2] = 0

    def keys(self) -> Iterator[pto.Tile]:
        if self.pool.valid_cols:
            yield self.pool
        else:
            for _, keys in self.segment.chunks():
                yield keys

    def compare(self, low: int, shift: int) -> None:
        """Count the keys past each digit. Clipped to a bound and the next number, each adds one more than the bound."""
        bounds = [low + (digit << shift) - 1 for digit in range(1, self.counts.shape[1])]
        sums = [pto.full(1, 0, I32) for _ in bounds]
        for keys in self.keys():
            for total, bound in zip(sums, bounds, strict=True):
                pto.TADD(total, total, pto.minimum(pto.maximum(keys, bound), bound + 1).sum(axis=1))
        counted, size, past = self.pool.valid_cols or self.segment.row.length, self.tally[0, 1], self.tally[0, 2]
        for digit, (total, bound) in enumerate(zip(sums, bounds, strict=True)):
            self.counts[0, digit] = size + past - (total[0, 0] - bound * counted)
        self.counts[0, len(bounds)] = size

    def count_digits(self, bucket: Bucket) -> None:
        segment, bits = self.segment, self.segment.spec.digit_bits
        low, shift = segment.in_tiles(bucket.low), bucket.shift(bits)
        may_pack = shift + bits >= PACKING_BITS and not self.pool.valid_cols and segment.row.length > POOL
        if may_pack and 0 < self.tally[0, 1] <= POOL:
            self.pack(bucket)
        if bits == HISTOGRAM_BITS:
            self.counts[:, :] = 0
            for keys in self.keys():
                _add_histogram(self.counts, keys, low, shift)
        else:
            self.compare(low, shift)

    def follow(self, bucket: Bucket) -> None:
        """Bring the tally up to the bucket that the latest counts led to."""
        spec, tally = self.segment.spec, self.tally
        digit = (
            bucket.low - _origin(spec) >> distance(bucket.low, bucket.high).bit_length() & (1 << spec.digit_bits) - 1
        )
        below, through = int(self.counts[0, digit - 1]) if digit else 0, int(self.counts[0, digit])
        tally[0, 0], tally[0, 1], tally[0, 2] = (
            tally[0, 0] + below,
            through - below,
            tally[0, 2] + tally[0, 1] - through,
        )


class Cut(NamedTuple):
    """The key at some rank, and how many of a core's keys are less than it and equal to it.

    `earlier` of the row's keys that equal it come before that rank.
    """

    key: int
    less: int
    ties: int
    earlier: int


def select(team: Team, boards: pto.Tensor, segment: Segment, span: Span, rank: int) -> Cut:
    """Find the key at a rank of the whole row. A team passes one barrier for each digit that a key can have."""
    spec, bits = segment.spec, segment.spec.digit_bits
    low, high = span.low - _origin(spec), max(span.high, span.low) - _origin(spec)
    rounds = ((low ^ high).bit_length() + bits - 1) // bits  # The digits that all the row's keys share take none.
    for _ in range(most_rounds(spec.order, bits) - rounds if team.shared else 0):
        pto.SYNCALL()
    counts = pto.Tile(count_type(spec), (1, 1 << bits))
    search = _Search(segment, undefined(count_type(spec), POOL, 0), counts, note(0, segment.row.length, 0))

    def count(bucket: Bucket, number: int) -> pto.Tile:
        if number:
            search.follow(bucket)
        search.count_digits(bucket)
        if not team.shared:
            return counts
        team.post(boards[number & 1], counts)
        return team.sums(boards[number & 1], team.size, 1 << bits)

    first = _origin(spec) + (low >> rounds * bits << rounds * bits)
    everything = Bucket(first, first + (1 << rounds * bits) - 1, 0, 0)
    found = narrow(everything, rank, bits, count, lambda bucket, number: number == rounds)
    if rounds:
        search.follow(found)
    return Cut(found.low, search.tally[0, 0], search.tally[0, 1], rank - found.before)
