"""The steps of `band.py` for rows that several cores share, as kernels that need nothing done between them.

A row is cut into runs, which its *parts* take in turn, so that a sorted row's band is spread over them as evenly as a
random row's. Neighbouring ranks make a *group*, which has a band of each kind below. A row's last band is its NaNs.

    bands[row, band]           The least and greatest key. They are crossed if the band is not in use.
    tallies[row, part, band]   How many keys are below the band; 0; and how many in it, up to the end of each run.
    pieces[row, part, group]   The values in the BETWEEN band if they fit the `room`, and after that the REFINED ones.
"""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.selection import band, radix
from ptokit.selection.contract import Nans, Order, keys_of, order_of, rank_among, resolved, sieve
from ptokit.selection.interpolation import close_in, guess, key_at
from ptokit.selection.radix import Bucket, side_of
from ptokit.selection.rows import Row, length_of, place_of, row_of, share, undefined, whole_row
from ptokit.selection.targets.cpu.sizes import BAND, CHUNK, LONGEST_ROW

# A common key at either end of a band is only counted, since it might not fit.
LOW_END, HIGH_END, BETWEEN, REFINED = range(4)
KINDS = 4
BELOW, ENDS = 0, 2  # In a tally.
MOST_RUNS = 1 << 14
_STEP_BYTES = 16384  # Several bands take turns at this much, in the nearest cache.


def run_length(n: int, tallies: pto.Tensor) -> int:
    return (n // (tallies.shape[1] * (tallies.shape[3] - ENDS)) | 63) + 1


def _asked(ranks: pto.Tensor, x: pto.Tensor, number: int) -> pto.Tensor:
    outer, inner = place_of(number, x.shape[1])
    return ranks[min(outer, ranks.shape[0] - 1), min(inner, ranks.shape[1] - 1)]  # type: ignore[no-any-return]


@pto.kernel
def propose_bands(
    bands: pto.Tensor,
    objection: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    ranks: pto.Tensor,
    size: int,
    nans: pto.Const[Nans],
    scaled: pto.Const[bool],
    capacity: pto.Const[int],
) -> None:
    """`ranks` has one for each group. If `scaled`, each stands for the like rank among the elements that count."""
    order, n = order_of(x.dtype), length_of(x, fragments)
    spots = band.jittered(0, size, n // size, capacity, I64)
    if pto.core_id() == 0:
        objection[0] = 0
    for number in range(*share(bands.shape[0])):
        row, mine = whole_row(x, place_of(number, x.shape[1]), marks, fragments), bands[number]
        sample = BAND.sorted_keys(order, keys_of(order, row.gather(row.without_missing(spots))).astype(order.wide_type))
        present = numbers = sample.valid_cols * n // size
        if order.has_nans:
            numbers = int((sample < order.last).sum(axis=1)[0, 0]) * n // size
        for at in range(mine.shape[0]):
            mine[at, 0], mine[at, 1] = order.last, order.last if at == mine.shape[0] - 1 else order.first
        for group in range(ranks.shape[2]):
            rank = resolved(_asked(ranks, x, number)[group], present)
            if scaled:
                rank = int(rank * ((numbers if nans is Nans.ORDERED else present) / n))
            _, first, centre, last, _ = band.sample_places(n, rank_among(nans, rank, present, numbers), size)
            low, low_is_common = _end(sample, min(first, sample.valid_cols - 1), (centre - first + 2) // 3, order.first)
            high, high_is_common = _end(sample, last, (centre - first + 2) // 3, order.last)
            kinds = mine[KINDS * group : KINDS * group + KINDS]
            if low < high:
                if low_is_common:
                    kinds[LOW_END, 0], kinds[LOW_END, 1] = low, low
                if high_is_common:
                    kinds[HIGH_END, 0], kinds[HIGH_END, 1] = high, high
                low, high = low + low_is_common, high - high_is_common
            kinds[BETWEEN, 0], kinds[BETWEEN, 1] = low, high


def _end(sample: pto.Tile, place: int, reach: int, beyond: int) -> tuple[int, bool]:
    """The key at a place of the sample, and whether it reaches so far to one side."""
    key, is_common = beyond, False
    if 0 <= place < sample.valid_cols:
        key = int(sample[0, place])
        is_common = (place >= reach and sample[0, place - reach] == key) or (
            place + reach < sample.valid_cols and sample[0, place + reach] == key
        )
    return key, is_common


def _keep(piece: pto.Tensor, start: int, values: pto.Tile) -> None:
    if start + values.valid_cols <= piece.shape[0]:
        pto.store(piece[start : start + values.valid_cols], values)


def _next_in_use(bands: pto.Tensor, after: int) -> int:
    """Of a row's bands. Its last stands in for any past the end."""
    at = min(after + 1, bands.shape[0] - 1)
    while bands[at, 0] > bands[at, 1]:
        at += 1
    return at


def _in_use_from(bands: pto.Tensor, at: int, count: int) -> list[int]:
    return [at] if count == 1 else [at, *_in_use_from(bands, _next_in_use(bands, at), count - 1)]


@pto.kernel
def sift_bands(
    pieces: pto.Tensor,
    tallies: pto.Tensor,
    bands: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    counts_nans: pto.Const[bool],
    together: pto.Const[int],
) -> None:
    """One read for all bands, with a core for each part of each row.

    Packing values is the dear part of a pass, so one pass packs those of so many bands `together`.
    """
    order, step, parts = order_of(x.dtype), _STEP_BYTES // x.dtype.itemsize, tallies.shape[1]
    number, part = divmod(pto.core_id(), parts)
    row, mine = whole_row(x, place_of(number, x.shape[1]), marks, fragments), tallies[number, part]
    run, last, nans, present = run_length(row.length, tallies), mine.shape[0] - 1, 0, 0
    limits, first = bands[number], _next_in_use(bands[number], -1)
    for at in range(mine.shape[0]):
        mine[at, BELOW], mine[at, ENDS - 1] = 0, 0
    for end in range(ENDS, mine.shape[1]):
        for at in range(last):
            mine[at, end] = mine[at, end - 1]
        start = min(((end - ENDS) * parts + part) * run, row.length)
        for chunk in row.part(start, min(start + run, row.length)).parts(step):
            present += chunk.census(order, step, False)[0]
            at = first
            while at < last:
                batch = _in_use_from(limits, at, together)
                tests = [sieve(order, limits[one, 0], limits[one, 1]) for one in batch]
                lowers, kept, more_nans = band.sifted(tests, chunk, step, counts_nans)
                nans += more_nans if at == first else 0
                for one, lower in zip(batch, lowers, strict=True):
                    mine[one, BELOW] += lower
                while at < min(batch[-1] + 1, last):
                    low, high = limits[at, 0], limits[at, 1]
                    own = kept if together == 1 else kept[sieve(order, low, high).sides(kept)[1]]
                    if low < high:
                        _keep(pieces[number, part, at // KINDS], mine[at, end], own)
                    mine[at, end] += own.valid_cols
                    at = _next_in_use(limits, at)
        mine[last, end] = nans
    mine[last, BELOW] = present - nans


class _Sifted(NamedTuple):
    """One row's part of the tensors."""

    pieces: pto.Tensor
    tallies: pto.Tensor
    bands: pto.Tensor
    room: int

    def piece(self, part: int, at: int) -> pto.Tensor:
        start, stop = (self.room, self.pieces.shape[2]) if at % KINDS == REFINED else (0, self.room)
        group = min(at // KINDS, self.pieces.shape[1] - 1)
        return self.pieces[part, group, start:stop]  # type: ignore[no-any-return]

    def bucket(self, at: int) -> tuple[Bucket, bool]:
        """A band with its counts, which are 0 if it is not in use, and whether what it needs was stored."""
        low, high, before, size, fullest = self.bands[at, 0], self.bands[at, 1], 0, 0, 0
        for part in range(self.tallies.shape[0] if low <= high else 0):
            count = self.tallies[part, at, self.tallies.shape[2] - 1]
            before, size, fullest = before + self.tallies[part, at, BELOW], size + count, max(fullest, count)
        return Bucket(low, high, before, size), low == high or fullest <= self.piece(0, at).shape[0]

    def rank(self, nans: Nans, asked: int) -> tuple[int, int]:
        """The rank to select, and how many elements take part."""
        _, _, numbers, others = self.bucket(self.bands.shape[0] - 1)[0]
        return rank_among(nans, resolved(asked, numbers + others), numbers + others, numbers), numbers + others

    def stored(self, part: int, at: int, first: int, stop: int) -> Row:
        """A band's values from some of a part's runs."""
        ends = self.tallies[part, at]
        return Row(self.piece(part, at)[ends[ENDS + first - 1] : ends[ENDS + stop - 1]])


@pto.kernel
def refine_bands(
    pieces: pto.Tensor,
    tallies: pto.Tensor,
    bands: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    room: int,
    nans: pto.Const[Nans],
) -> None:
    """Each part keeps what lies in a guess within each stored band, so that little is left for one core to do."""
    order, (number, part) = order_of(x.dtype), divmod(pto.core_id(), tallies.shape[1])
    found = _Sifted(pieces[number], tallies[number], bands[number], room)
    for group in range(ranks.shape[2]):
        wide, at, rank = (
            KINDS * group + BETWEEN,
            KINDS * group + REFINED,
            found.rank(nans, _asked(ranks, x, number)[group])[0],
        )
        known, is_stored = found.bucket(wide)
        if known.holds(rank) and known.low < known.high and is_stored:
            low, high = guess(order, known, rank, 0, 1 / 32)
            test, mine, before, size = (
                sieve(order, low, high),
                found.tallies[part, at],
                found.tallies[part, wide, BELOW],
                0,
            )
            for turn in range(mine.shape[0] - ENDS):
                for chunk in found.stored(part, wide, turn, turn + 1).parts(CHUNK):
                    (lower,), kept, _ = band.sifted([test], chunk, CHUNK, False)
                    _keep(found.piece(part, at), size, kept)
                    before, size = before + lower, size + kept.valid_cols
                mine[ENDS + turn] = size
            mine[BELOW] = before
            if part == 0:
                found.bands[at, 0], found.bands[at, 1] = low, high


def _gather(order: Order, found: _Sifted, at: int, rank: int, members: band.Members, in_order: bool) -> Bucket:
    """Put a part of a band that holds the rank into `members`. Their `ends` are filled only `in_order`."""
    whole, (parts, _, width) = found.bucket(at)[0], found.tallies.shape
    known, attempt, turns = whole, 0, 1 if in_order else width - ENDS
    in_gap, overflowed = False, False  # Either is a sign of ties, which a key that is really there gets past.
    while True:
        low, high = known.low, known.high
        if overflowed:
            low = high = int(members.keys[0, members.keys.valid_cols // 2])
        elif low < high and not (in_gap or (attempt and members.can_hold(known))):
            low, high = guess(order, known, rank, attempt)
        test, before, size = sieve(order, low, high), whole.before, 0
        for turn in range(0, width - ENDS, turns):
            for part in range(parts):
                if whole.low == whole.high:
                    size += found.tallies[part, at, ENDS + turn + turns - 1] - found.tallies[part, at, ENDS + turn - 1]
                else:
                    for chunk in found.stored(part, at, turn, turn + turns).parts(CHUNK):
                        (lower,), kept, _ = band.sifted([test], chunk, CHUNK, False)
                        members.put(size, order, kept)
                        before, size = before + lower, size + kept.valid_cols
                members.ends[0, turn * parts + part] = size
        kept_band = Bucket(low, high, before, size)
        if kept_band.holds(rank) and members.can_hold(kept_band):
            return kept_band
        known, attempt = side_of(known, kept_band, rank), attempt + 1
        in_gap, overflowed = size == 0, kept_band.holds(rank)


@pto.kernel
def select_in_bands(
    values: pto.Tensor,
    indices: pto.Tensor | None,
    objection: pto.Tensor,
    missed: pto.Tensor,
    pieces: pto.Tensor,
    tallies: pto.Tensor,
    bands: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    ranks: pto.Tensor,
    room: int,
    nans: pto.Const[Nans],
) -> None:
    """`missed` says of each result whether no band had it. If there is such a one, `objection` is set."""
    order, groups, runs = order_of(x.dtype), pieces.shape[2], tallies.shape[1] * (tallies.shape[3] - ENDS)
    keys, run = undefined(order.wide_type, BAND.capacity, 0), run_length(length_of(x, fragments), tallies)
    members, ordered = band.Members(keys, undefined(I64, MOST_RUNS, runs), run), undefined(keys.dtype, 2 * BAND.few, 0)
    for task in range(*share(bands.shape[0] * groups)):
        number, group = divmod(task, groups)
        at, found = place_of(number, x.shape[1]), _Sifted(pieces[number], tallies[number], bands[number], room)
        row, held, near = whole_row(x, at, marks, fragments), Bucket(0, 0, 0, 0), Bucket(0, 0, 0, 0)
        for slot in range(group * values.shape[2] // groups, (group + 1) * values.shape[2] // groups):
            (rank, present), key, column = found.rank(nans, _asked(ranks, x, number)[slot]), order.last, -1
            best = -1
            if not held.holds(rank):
                for kind in range(KINDS + 1):  # The later ones are the narrower.
                    candidate = KINDS * group + kind if kind < KINDS else bands.shape[1] - 1
                    bucket, is_stored = found.bucket(candidate)
                    best = candidate if bucket.holds(rank) and is_stored else best
            if best >= 0:
                held, near = _gather(order, found, best, rank, members, indices is not None), Bucket(0, 0, 0, 0)
            missed[number, slot] = rank < present and not held.holds(rank)
            if held.holds(rank):
                if not near.holds(rank):
                    near, ordered = close_in(order, members.keys, held, rank, BAND)
                key, earlier = key_at(near, ordered, rank)
                if indices is not None:
                    column = members.column_of(order, row, held, key, earlier)
            elif rank < present:
                objection[0] = 1
            band.put_result(order, values[at], None if indices is None else indices[at], slot, row, key, column)


@pto.kernel
def radix_round(
    counts: pto.Tensor, x: pto.Tensor, marks: pto.Tensor | None, fragments: pto.Tensor | None, low: int, high: int
) -> None:
    row, totals = row_of(x, marks, fragments), pto.full(1 << BAND.digit_bits, 0, I64)
    for part in row.part(*share(row.length)).parts(LONGEST_ROW):
        totals += radix.count_row(order_of(x.dtype), part, radix.Bucket(low, high, 0, 0), BAND).astype(I64)
    pto.store(counts[pto.core_id()], totals)
