"""Radix select over a row that one core or a team of cores holds. It takes linear time whatever the keys are.

Each round counts the keys that match the prefix so far by their next digit. On a5 a digit is a byte and THISTOGRAM
counts it. a2a3 compares and counts, two bits at a time. Scalars hold keys without a sign, as THISTOGRAM sees them.
"""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32, U8, U32
from ptokit.kernels import vectors as v
from ptokit.selection.targets.ascend import teams
from ptokit.selection.targets.ascend import tiles as t
from ptokit.selection.targets.ascend import words as w
from ptokit.selection.targets.ascend.spec import Spec

CHUNK = 4096
POOL = 2048  # A core packs its survivors together once they are this few.
PACKING_BITS = 16  # With fewer bits still unknown, the rounds left would not repay that.
DIGIT_BITS = {"a5": 8, "a2a3": 2}
RESIDENT = {"a5": 8 * CHUNK, "a2a3": 5 * CHUNK}  # The most keys that a core keeps on chip.
COUNT_TYPES = {"a5": U32, "a2a3": I32}  # Also the type of the keys' tiles.


class Segment(NamedTuple):
    """A core's part of a row. `held` has its keys if they are resident, and is None if each pass streams them."""

    x: pto.Tensor
    start: int
    stop: int
    held: pto.Tile | None


class Cut(NamedTuple):
    """The key at some rank, and how many of a core's keys are less than it and equal to it.

    `earlier` of the row's keys that equal it come before that rank.
    """

    key: int
    less: int
    ties: int
    earlier: int


def in_tile(spec: Spec, key: int) -> int:
    return key if spec.target == "a5" else key + t.LEAST


def _for_counting(spec: Spec, keys: pto.Tile) -> pto.Tile:
    return v.reinterpreted(v.applied(pto.TXORS, keys, t.LEAST), U32) if spec.target == "a5" else keys


def keys_at(spec: Spec, part: Segment, start: int) -> pto.Tile:
    count = min(CHUNK, part.stop - start)
    if part.held is not None:
        return t.window(part.held, start - part.start, count, CHUNK)
    return _for_counting(spec, w.keys_of(spec, w.loaded(spec, part.x, start, count, CHUNK))[0])


def surveyed(spec: Spec, x: pto.Tensor, start: int, stop: int, resident: bool) -> tuple[Segment, teams.Survey]:
    """The first pass. If the keys are to be resident, it is the only one that makes them."""
    held = v.row(COUNT_TYPES[spec.target], RESIDENT[spec.target], stop - start) if resident else None
    tally = teams.new_tally()
    for at in range(start, stop, CHUNK):
        keys = w.keys_of(spec, w.loaded(spec, x, at, min(CHUNK, stop - at), CHUNK))[0]
        teams.add_to(tally, keys, w.last_number(spec) if spec.counts_nans else None)
        if held is not None:
            pto.TINSERT(held, _for_counting(spec, keys), 0, at - start)
    return Segment(x, start, stop, held), teams.survey_of(tally)


def _histogram(counts: pto.Tile, keys: pto.Tile, prefix: int, shift: int) -> None:
    part = v.like(counts)
    for byte in (pto.HistByte.BYTE_3, pto.HistByte.BYTE_2, pto.HistByte.BYTE_1, pto.HistByte.BYTE_0):
        if shift == 8 * byte.value:
            higher = pto.Tile(U8, (3 - byte.value, keys.shape[1]) if byte.value < 3 else (1, 32))
            for line in range(3 - byte.value):
                higher[line, 0] = prefix >> 24 - 8 * line & 255
            pto.THISTOGRAM(part, keys, higher, byte=byte)
            pto.TADD(counts, counts, part)


def _count_above(spec: Spec, counts: pto.Tile, keys: pto.Tile, prefix: int, shift: int) -> None:
    """counts[d, 0] gains the keys that lie past digit d of the prefix."""
    part = v.like(counts)
    for digit in range(counts.shape[0]):
        marks = t.above(keys, in_tile(spec, prefix + (digit + 1 << shift) - 1))
        pto.TINSERT(part, t.reduced(pto.TROWSUM, marks), digit, 0)
    pto.TADD(counts, counts, part)


def _counted(spec: Spec, part: Segment, pool: pto.Tile, packed: bool, prefix: int, shift: int) -> pto.Tile:
    """On a5 the cumulative histogram, and on a2a3 what `_count_above` gives."""
    if spec.target == "a5":
        counts = pto.Tile(U32, (1, 256))
    else:
        counts = pto.Tile(I32, ((1 << DIGIT_BITS[spec.target]) - 1, t.CELL))
        counts.set_valid(counts.shape[0], 1)
    pto.TEXPANDS(counts, 0)
    if not packed:
        for start in range(part.start, part.stop, CHUNK):
            _add_counts(spec, counts, keys_at(spec, part, start), prefix, shift)
    elif pool.valid_cols:
        _add_counts(spec, counts, pool, prefix, shift)
    return counts


def _add_counts(spec: Spec, counts: pto.Tile, keys: pto.Tile, prefix: int, shift: int) -> None:
    if spec.target == "a5":
        _histogram(counts, keys, prefix, shift)
    else:
        _count_above(spec, counts, keys, prefix, shift)


def _cumulative(spec: Spec, counts: pto.Tile, survivors: int, greater: int) -> pto.Tile:
    """`greater` of the keys that were counted lie past the prefix."""
    if spec.target == "a5":
        return counts
    result = v.row(I32, t.CELL, counts.shape[0] + 1)
    for digit in range(counts.shape[0]):
        result[0, digit] = survivors + greater - counts[digit, 0]
    result[0, counts.shape[0]] = survivors
    return result


def _find_bin(counts: pto.Tile, rank: int, bits: int) -> int:
    """The first bin whose cumulative count passes the rank."""
    found = 0
    for level in range(bits - 1, -1, -1):
        if counts[0, found + (1 << level) - 1] <= rank:
            found += 1 << level
    return found


def _before(counts: pto.Tile, digit: int) -> int:
    return int(counts[0, digit - 1]) if digit else 0


def _pack(spec: Spec, part: Segment, pool: pto.Tile, survivors: int, prefix: int, shift: int) -> None:
    """Collect the keys that match the prefix above bit `shift`."""
    pool.set_valid(1, 0)
    iota = t.columns(POOL, survivors if spec.target == "a2a3" else 0)
    for start in range(part.start, part.stop, CHUNK):
        keys = keys_at(spec, part, start)
        columns = t.matching(v.applied(pto.TSHRS, keys, shift), in_tile(spec, prefix) >> shift)
        if columns.valid_cols:
            t.append(spec, pool, v.gathered(keys, columns), iota)


def select(spec: Spec, team: teams.Team, boards: pto.Tensor, part: Segment, survey: teams.Survey, rank: int) -> Cut:
    """Find the key at a rank of the whole row. A team passes one barrier for each digit that a key can have."""
    bits, pool, packed = DIGIT_BITS[spec.target], v.row(COUNT_TYPES[spec.target], POOL, 0), False
    # Digits above the highest bit in which the row's keys differ need no round.
    unknown = 0 if survey.low > survey.high else ((survey.low ^ survey.high) & 0xFFFFFFFF).bit_length()
    unknown = (unknown + bits - 1) // bits * bits
    prefix = survey.low - t.LEAST >> unknown << unknown
    less, survivors, greater = 0, part.stop - part.start, 0
    for turn in range((spec.word_bits if team.shared else unknown) // bits):
        if unknown >= PACKING_BITS and not packed and survivors <= POOL < part.stop - part.start:
            _pack(spec, part, pool, survivors, prefix, unknown)
            packed, greater = True, 0
        own = v.row(COUNT_TYPES[spec.target], max(1 << bits, t.CELL), 1 << bits)
        if unknown:
            counts = _counted(spec, part, pool, packed, prefix, unknown - bits)
            pto.TMOV(own, _cumulative(spec, counts, survivors, greater))
            if team.shared:
                teams.post(boards[turn & 1], own)
        if team.shared:
            pto.SYNCALL()
        if unknown:
            whole = teams.sums(team, boards[turn & 1], team.size, own) if team.shared else own
            digit = _find_bin(whole, rank, bits)
            rank -= _before(whole, digit)
            below, through = _before(own, digit), int(own[0, digit])
            less, survivors, greater = less + below, through - below, greater + survivors - through
            unknown -= bits
            prefix |= digit << unknown
    return Cut(prefix, less, survivors, rank)
