"""A core's *segment* of a row, as radix select sees it.

A 64-bit key is found in two searches: of all the high words, and then of the low words that go with the one found.
"""

from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import F64, I16, I32, signed
from ptokit.selection.contract import keys_of, values_of
from ptokit.selection.rows import Row, undefined
from ptokit.selection.targets.ascend.lists import columns_holding, part_of
from ptokit.selection.targets.ascend.scores import GREATEST, LEAST, Span, labels_in, scores_in, word_count, word_of
from ptokit.selection.targets.ascend.search import POOL, Cut, bias, counted, counted_type, select
from ptokit.selection.targets.ascend.sizes import Spec
from ptokit.selection.targets.ascend.teams import Survey, Team, new_survey


def _leading(spec: Spec, keys: pto.Tile) -> pto.Tile:
    return word_of(keys, word_count(spec.order) - 1)


def _float64_words(spec: Spec, bits: pto.Tile) -> tuple[pto.Tile, pto.Mask]:
    """The high words of the keys, and which are NaNs', without the 64-bit arithmetic that a2a3 lacks.

    The low word matters only in whether it is zero: it then borrows from a negated magnitude, or makes a NaN.
    """
    halves, infinity = bits.view(I32), spec.order.infinity >> 32
    low, high = scores_in(halves), labels_in(halves)
    borrow, magnitudes = (low | -low) >> 31, pto.minimum(high & GREATEST, infinity + 1)
    is_negative = pto.minimum(high, 0) - borrow <= LEAST + infinity
    words = pto.where(is_negative, borrow - magnitudes, pto.minimum(magnitudes, infinity))
    return ~words if spec.order.descending else words, magnitudes - borrow > infinity


class Segment(NamedTuple):
    """Its words are the keys' leading ones, which `held` has if they are resident.

    Otherwise each pass makes them again, except that those of long keys, which are dear, wait in `spilled`.
    """

    spec: Spec
    row: Row
    held: pto.Tile | None
    spilled: pto.Tensor | None = None

    @property
    def length(self) -> int:
        return self.row.length

    def spans(self) -> Iterator[tuple[int, int]]:
        for start in range(0, self.length, self.spec.chunk):
            yield start, min(self.spec.chunk, self.length - start)

    def keys_at(self, start: int, count: int) -> pto.Tile:
        if self.held is not None and self.spec.holds_bytes:
            return keys_of(self.spec.narrow_order, part_of(self.held, start, count, self.spec.chunk))
        return keys_of(self.spec.narrow_order, self.row.load(start, count, self.spec.chunk))

    def words_at(self, start: int, count: int) -> pto.Tile:
        if self.spilled is not None:
            words = pto.load(self.spilled[start : start + count], self.spec.chunk)
        elif self.held is None or self.spec.holds_bytes:
            words = counted(self.spec, _leading(self.spec, self.keys_at(start, count)))
        else:
            words = part_of(self.held, start, count, self.spec.chunk)
        return words.astype(counted_type(self.spec))

    def chunks(self) -> Iterator[tuple[int, pto.Tile]]:
        for start, count in self.spans():
            yield start, self.words_at(start, count)

    def elements(self, start: int, words: pto.Tile, columns: pto.Tile) -> pto.Tile:
        """Some of a chunk's. Integers are had back from their keys, with no second load."""
        spec = self.spec
        if not spec.keys_in_place:
            return self.row.load(start, words.valid_cols, spec.chunk)[columns]
        keys = words[columns].view(signed(words.dtype)).astype(spec.narrow_order.key_type) + bias(spec)
        return values_of(spec.narrow_order, keys).view(spec.bits_type)


class Boards(NamedTuple):
    """A launch's workspaces: two boards of each kind, and a row of high words for each team."""

    notes: pto.Tensor
    histograms: pto.Tensor
    spills: pto.Tensor


def _in_place(spec: Spec, row: Row, survey: Survey) -> Segment:
    """`keys_of` for integers, with each step overwriting the one tile."""
    order, keys = spec.narrow_order, row.values(spec.resident)
    if order.dtype.kind == "u":  # Adding flips the sign as well, and needs no scratch tile, as TXORS does.
        keys += order.sign
    if order.descending:
        pto.TNOT(keys, keys)
    for start, count in Segment(spec, row, None).spans():
        survey.stretch(part_of(keys, start, count, spec.chunk))
    return Segment(spec, row, counted(spec, keys))


def _by_chunks(spec: Spec, row: Row, survey: Survey, resident: bool, spills: pto.Tensor) -> Segment:
    held = None
    if resident and spec.holds_bytes:
        held = row.values(spec.resident)
    elif resident:
        is_narrow = spec.order.dtype.itemsize < 4 and counted_type(spec) == I32
        held = undefined(I16 if is_narrow else counted_type(spec), spec.resident, row.length)
    spilled = spills[row.start : row.start + row.length] if spec.is_long and not resident else None
    segment = Segment(spec, row, held, spilled)
    for start, count in segment.spans():
        if spec.order.dtype == F64 and spec.target == "a2a3":
            words, nans = _float64_words(spec, row.load(start, count, spec.chunk))
            if spec.counts_nans:
                survey.add_nans(nans)
        else:
            keys = segment.keys_at(start, count)
            words = _leading(spec, keys)
            survey.count_nans(spec, keys)
        survey.stretch(words)
        if spilled is not None:
            pto.store(spilled[start : start + count], counted(spec, words))
        elif held is not None and not spec.holds_bytes:
            held[:, start : start + count] = counted(spec, words).astype(held.dtype)
    return segment


def surveyed(spec: Spec, team: Team, boards: Boards, row: Row, resident: bool) -> tuple[Segment, Span, int]:
    """This core's segment, and the whole row's span and NaNs. Resident keys are made in this pass only."""
    part, survey = team.segment(row), new_survey()
    if resident and spec.keys_in_place:
        segment = _in_place(spec, part, survey)
    else:
        segment = _by_chunks(spec, part, survey, resident, boards.spills[team.number])
    span, nans = survey.pooled(team, boards.notes[0])
    return segment, span, nans


class _LowWords(NamedTuple):
    """Those of a segment's `length` keys that have one high word. `held` has them, if they are few."""

    spec: Spec
    length: int
    segment: Segment
    high: int
    held: pto.Tile

    def loaded(self) -> Iterator[tuple[int, pto.Tile]]:
        for start, highs in self.segment.chunks():
            columns = columns_holding(highs, self.high - bias(self.spec))
            if columns.valid_cols:
                yield start, word_of(self.segment.keys_at(start, highs.valid_cols), 0)[columns]

    def chunks(self) -> Iterator[tuple[int, pto.Tile]]:
        if self.length > POOL:
            for start, words in self.loaded():
                yield start, counted(self.spec, words)
        elif self.length:
            yield 0, part_of(self.held, 0, self.length, self.spec.chunk)


def _among_ties(team: Team, boards: Boards, segment: Segment, high: Cut) -> Cut:
    """From the cut of the high words to that of the whole keys."""
    spec, survey, size = segment.spec, new_survey(), 0
    lows = _LowWords(spec, high.ties, segment, high.key, pto.Tile(counted_type(spec), (1, POOL)))
    for _, words in lows.loaded():
        survey.stretch(words)
        if lows.length <= POOL:
            lows.held[:, size : size + words.valid_cols] = counted(spec, words)
        size += words.valid_cols
    low = select(team, boards.histograms, lows, survey.pooled(team, boards.notes[0])[0], high.earlier)
    return Cut(high.key << 32 | low.key - LEAST, high.less + low.less, low.ties, low.earlier)


class Boundary(NamedTuple):
    """A segment and the cut through it. Unless it `needs_low_words`, the cut's key is only a leading word."""

    segment: Segment
    cut: Cut
    needs_low_words: bool

    @property
    def mark(self) -> int:
        return 1 if self.needs_low_words else self.cut.key - bias(self.segment.spec)

    def chunks(self) -> Iterator[tuple[int, pto.Tile]]:
        """Words that stand to `mark` as the keys do to the cut."""
        for start, count in self.segment.spans():
            if self.needs_low_words:
                keys = self.segment.keys_at(start, count)
                marks = pto.where(keys <= self.cut.key, pto.where(keys == self.cut.key, 1, 0), 2)
                words = marks.view(counted_type(self.segment.spec))
            else:
                words = self.segment.words_at(start, count)
            yield start, words

    def column_of(self, number: int) -> int:
        """Where the segment has the cut's key for the `number`-th time, counting from 0."""
        high = self.cut.key >> 32 if self.needs_low_words else self.cut.key
        for start, words in self.segment.chunks():
            columns = columns_holding(words, high - bias(self.segment.spec))
            if self.needs_low_words and columns.valid_cols:
                columns = columns[self.segment.keys_at(start, words.valid_cols)[columns] == self.cut.key]
            if number < columns.valid_cols:
                return start + int(columns[0, number])
            number -= columns.valid_cols
        return self.segment.length


def boundary_at(team: Team, boards: Boards, segment: Segment, span: Span, rank: int) -> Boundary:
    """Cut the whole row at a rank. Teams always search the low words, since all must pass the same barriers."""
    cut = select(team, boards.histograms, segment, span, rank)
    needs_low_words = segment.spec.is_long and (team.shared or cut.ties > 1)
    if needs_low_words:
        cut = _among_ties(team, boards, segment, cut)
    return Boundary(segment, cut, needs_low_words)
