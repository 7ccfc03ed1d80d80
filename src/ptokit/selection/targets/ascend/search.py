"""Radix select on words of up to 32 bits, which one core or a team of cores holds.

The narrowing is the shared one. What is the chips' own is the counting: every bucket starts on a whole digit, so that
on a5 one THISTOGRAM both picks the bucket's words and counts them. a2a3 compares and counts, two bits at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import ptokit.lang as pto
from ptokit.dtypes import I32, U32, DType, unsigned
from ptokit.selection.contract import Order, distance, order_of
from ptokit.selection.radix import HISTOGRAM_BITS, Bucket, most_rounds, narrow, offsets
from ptokit.selection.rows import undefined
from ptokit.selection.targets.ascend.lists import columns_holding, histogram, part_of
from ptokit.selection.targets.ascend.scores import Span
from ptokit.selection.targets.ascend.sizes import Spec
from ptokit.selection.targets.ascend.teams import Team, note

POOL = 2048  # A core packs its words in the bucket together once they are this few.
PACKING_BITS = 16  # With fewer bits still unknown, the rounds left would not repay that.


def word_order(spec: Spec) -> Order:
    """That of a key, or of either half of a long one."""
    return order_of(I32) if spec.is_long else spec.narrow_order


def count_type(spec: Spec) -> DType:
    """THISTOGRAM counts without a sign, and a2a3 compares only int32."""
    return U32 if spec.digit_bits == HISTOGRAM_BITS else I32


def counted_type(spec: Spec) -> DType:
    return unsigned(word_order(spec).key_type) if count_type(spec) == U32 else I32


def _origin(spec: Spec) -> int:
    """The word from which digits are aligned."""
    order = word_order(spec)
    return order.sign if order.dtype.itemsize > 1 else order.first


def bias(spec: Spec) -> int:
    """What is taken off a word to count it."""
    return _origin(spec) if count_type(spec) == U32 else 0


def counted(spec: Spec, words: pto.Tile) -> pto.Tile:
    return offsets(words, bias(spec)) if count_type(spec) == U32 else words


class Words(Protocol):
    """One core's words, in row order."""

    @property
    def spec(self) -> Spec: ...

    @property
    def length(self) -> int: ...

    def chunks(self) -> Iterator[tuple[int, pto.Tile]]:
        """Each tile of them in `counted_type`, after the column at which its stretch of the row starts."""


class _Search(NamedTuple):
    """One core's side of a search. `tally` has its keys below the bucket, in it, and past it among those it counts."""

    words: Words
    pool: pto.Tile  # Its keys in some bucket, or none before they are packed.
    counts: pto.Tile  # Its own, of the latest round.
    tally: pto.Tile

    def pack(self, bucket: Bucket) -> None:
        shift, pool = distance(bucket.low, bucket.high).bit_length(), self.pool
        for _, keys in self.words.chunks():
            columns = columns_holding(keys >> shift, bucket.low - bias(self.words.spec) >> shift)
            if columns.valid_cols:
                size = pool.valid_cols
                pool.set_valid(1, size + columns.valid_cols)
                pool[:, size:] = keys[part_of(columns, 0, columns.valid_cols, POOL)]
        self.tally[0, 2] = 0

    def keys(self) -> Iterator[pto.Tile]:
        if self.pool.valid_cols:
            yield self.pool
        else:
            for _, keys in self.words.chunks():
                yield keys

    def compare(self, low: int, shift: int) -> None:
        """Count the keys past each digit. Clipped to a bound and the next number, each adds one more than the bound."""
        bounds = [low + (digit << shift) - 1 for digit in range(1, self.counts.shape[1])]
        sums = [pto.full(1, 0, I32) for _ in bounds]
        for keys in self.keys():
            for total, bound in zip(sums, bounds, strict=True):
                pto.TADD(total, total, pto.minimum(pto.maximum(keys, bound), bound + 1).sum(axis=1))
        total_size, size, past = self.pool.valid_cols or self.words.length, self.tally[0, 1], self.tally[0, 2]
        for digit, (total, bound) in enumerate(zip(sums, bounds, strict=True)):
            self.counts[0, digit] = size + past - (total[0, 0] - bound * total_size)
        self.counts[0, len(bounds)] = size

    def count_digits(self, bucket: Bucket) -> None:
        spec, bits = self.words.spec, self.words.spec.digit_bits
        low, shift = bucket.low - bias(spec), bucket.shift(bits)
        size, may_pack = self.tally[0, 1], shift + bits >= PACKING_BITS and not self.pool.valid_cols
        is_wide = most_rounds(word_order(spec), bits) > PACKING_BITS // bits
        if is_wide and may_pack and self.words.length > POOL and 0 < size <= POOL:
            self.pack(bucket)
        if bits == HISTOGRAM_BITS:
            self.counts[:, :] = 0
            for keys in self.keys():
                histogram(self.counts, keys, low, shift, adds=True)
        else:
            self.compare(low, shift)

    def follow(self, bucket: Bucket) -> None:
        """Bring the tally up to the bucket that the latest counts led to."""
        spec, tally = self.words.spec, self.tally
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


def select(team: Team, boards: pto.Tensor, words: Words, span: Span, rank: int) -> Cut:
    """Find the key at a rank of the whole row. A team passes one barrier for each digit that a key can have."""
    spec, bits = words.spec, words.spec.digit_bits
    low, high = span.low - _origin(spec), max(span.high, span.low) - _origin(spec)
    rounds = ((low ^ high).bit_length() + bits - 1) // bits  # The digits that all the row's keys share take none.
    for _ in range(most_rounds(word_order(spec), bits) - rounds if team.shared else 0):
        pto.SYNCALL()
    counts = pto.Tile(count_type(spec), (1, 1 << bits))
    search = _Search(words, undefined(counted_type(spec), POOL, 0), counts, note(0, words.length, 0))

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
