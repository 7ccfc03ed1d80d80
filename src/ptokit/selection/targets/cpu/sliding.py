"""Ranks of long windows that slide along a series, in a time for each that hardly grows with their length.

A *stretch* of the series, a few windows long, is sorted once, and each element is replaced by its *place* in that
order. A window is then a set of places, held as bits, of which a step changes only a few. A cursor stays at the word
that has the wanted rank, and seldom has to move. Vector code finds the bit in each window's word afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, Array
from ptokit.selection import planner
from ptokit.selection.contract import Nans, Order, is_nan, keys_of, order_of, rank_among, values_of
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem, Ranks, Slide
from ptokit.selection.rows import share, undefined
from ptokit.selection.targets.cpu.batches import BATCH
from ptokit.selection.targets.cpu.sizes import SORT_COST, cores_for

_CHUNK = 1024
_SHORTEST_STRETCH = 512
_MOST_WORDS, _MOST_RUNS = 1 << 21, 1 << 11  # Only those that a stretch needs are touched.
_LONGEST_WINDOW = 1 << 23
_WORD_BITS = 5  # A word of the set has 2**5 places.


def _chunks(n: int) -> Iterator[slice]:
    for start in range(0, n, _CHUNK):
        yield slice(start, start + min(_CHUNK, n - start))


class Cursor(NamedTuple):
    word: int
    before: int  # Members in the words before it.

    def told_of(self, place: int, change: int) -> Cursor:
        return Cursor(self.word, self.before - change * ((place >> _WORD_BITS) - self.word >> 63))  # With no branch.


class Members(NamedTuple):
    """A set of places. Each word has their bits in its low half and their count in its high one.

    There is also a count for each run of 2**run_bits words, by which a cursor crosses a long gap. Masking an index
    proves that it needs no check.
    """

    words: pto.Tile
    runs: pto.Tile
    run_bits: int

    @staticmethod
    def none_of(places: int) -> Members:
        words, runs = pto.Tile(I64, (1, _MOST_WORDS)), pto.Tile(I32, (1, _MOST_RUNS))
        count = (places >> _WORD_BITS) + 1
        run_bits = count.bit_length() >> 1 & 15
        words[:, :count], runs[:, : (count >> run_bits) + 1] = 0, 0
        return Members(words, runs, run_bits)

    def in_word(self, word: int) -> int:
        return int(self.words[0, word & _MOST_WORDS - 1]) >> 32

    def in_run(self, word: int) -> int:
        return int(self.runs[0, word >> self.run_bits & _MOST_RUNS - 1])

    def change(self, place: int, change: int) -> None:
        """Add a place that is not a member, with 1, or remove one that is, with -1."""
        word = place >> _WORD_BITS
        self.words[0, word & _MOST_WORDS - 1] += change * (1 << 32 | 1 << (place & 31))
        self.runs[0, word >> self.run_bits & _MOST_RUNS - 1] += change

    def moved(self, cursor: Cursor, rank: int) -> Cursor:
        """To the word that has the member of this rank."""
        word, before = cursor
        if (rank - before | before + self.in_word(word) - rank - 1) >= 0:
            return cursor
        run = 1 << self.run_bits
        while rank < before:
            leaps = word & run - 1 == 0 and rank < before - self.in_run(word - 1)
            word, before = (
                (word - run, before - self.in_run(word - 1)) if leaps else (word - 1, before - self.in_word(word - 1))
            )
        while rank >= before + self.in_word(word):
            leaps = word & run - 1 == 0 and rank >= before + self.in_run(word)
            word, before = (
                (word + run, before + self.in_run(word)) if leaps else (word + 1, before + self.in_word(word))
            )
            assert word < _MOST_WORDS
        return Cursor(word, before)

    def clue(self, cursor: Cursor, rank: int) -> int:
        """In one number: the word's bits, its first place, and the member's rank within it."""
        bits = int(self.words[0, cursor.word & _MOST_WORDS - 1])
        return bits << 32 | (cursor.word << _WORD_BITS) + rank - cursor.before


def _places_of(clues: pto.Tile) -> pto.Tile:
    """Halve each word again and again, by the counts of the bits in its halves."""
    counts, low = [(clues >> 32).astype(I32)], (clues & 2**31 - 1).astype(I32)
    for level, fields in enumerate((0x55555555, 0x33333333, 0x0F0F0F0F, 0x00FF00FF)):
        counts.append((counts[-1] & fields) + (counts[-1] >> (1 << level) & fields))
    rank, bit = low & 31, pto.full_like(low, 0)
    for level in tuple(range(_WORD_BITS))[::-1]:
        rest = rank - (counts[level] >> bit & (1 << (1 << level)) - 1)
        rank, bit = pto.where(rest < 0, rank, rest), pto.where(rest < 0, bit, bit + (1 << level))
    return low & -32 | bit


def _prepare(order: Order, x: pto.Tensor, arranged: pto.Tensor, places: pto.Tensor, numbers: pto.Tensor | None) -> None:
    """Find each element's place, and how many of those before it are not NaN."""
    total = 0
    for part in _chunks(x.shape[0]):
        positions = pto.load(arranged[part], _CHUNK).astype(I32)
        places[positions] = pto.arange_like(positions, part.start)
        if numbers is not None:
            numbers[part.start] = total
            running = (~is_nan(order, pto.load(x[part], _CHUNK))).astype(I32).cumsum(axis=1) + total
            pto.store(numbers[part.start + 1 : part.stop + 1], running)
            total = numbers[part.stop]


@pto.kernel
def select_sliding(
    values: pto.Tensor,
    indices: pto.Tensor | None,
    x: pto.Tensor,
    ranks: pto.Tensor,
    arranged: pto.Tensor,
    workspace: pto.Tensor,
    n: int,
    step: int,
    nans: pto.Const[Nans],
) -> None:
    """x holds stretches, and `arranged` the positions of each in the stable order. The workspace is by core.

    The results and the ranks have the axes (stretch, window, result). One pass over a stretch finds two results.
    """
    order, (_, windows, slots), core = order_of(x.dtype), values.shape, pto.core_id()
    places, numbers = workspace[core, 0], workspace[core, 1] if order.counts_nans(nans) else None
    wanted, clues = pto.Tile(I32, (2, _CHUNK)), pto.Tile(I64, (2, _CHUNK))
    for stretch in range(*share(x.shape[0])):
        _prepare(order, x[stretch], arranged[stretch], places, numbers)
        for pair in range(0, slots, 2):
            members = Members.none_of(x.shape[1])
            for position in range(n - 1):
                members.change(places[position], 1)
            first = second = Cursor(0, 0)
            for part in _chunks(windows):
                count = part.stop - part.start
                starts = pto.arange_like(undefined(I32, _CHUNK, count), part.start) * step
                for side in range(2):
                    asked = pto.load(ranks[stretch, part, min(pair + side, slots - 1)], _CHUNK).astype(I32)
                    if numbers is not None:
                        asked = rank_among(nans, asked, n, numbers[starts + n] - numbers[starts], pto.where)
                    wanted[side, :count] = asked
                at, due = 0, part.start * step
                for start in range(max(due - step + 1, 0), (part.stop - 1) * step + 1):
                    entering, leaving = places[start + n - 1], places[start]
                    members.change(entering, 1)
                    first, second = first.told_of(entering, 1), second.told_of(entering, 1)
                    if start == due:
                        low, high = wanted[0, at & _CHUNK - 1], wanted[1, at & _CHUNK - 1]
                        first, second = members.moved(first, low), members.moved(second, high)
                        clues[0, at & _CHUNK - 1] = members.clue(first, low)
                        clues[1, at & _CHUNK - 1] = members.clue(second, high)
                        at, due = at + 1, due + step
                    members.change(leaving, -1)
                    first, second = first.told_of(leaving, -1), second.told_of(leaving, -1)
                for slot in range(pair, min(pair + 2, slots)):
                    positions = arranged[stretch][_places_of(clues[slot - pair, :count])].astype(I32)
                    found = x[stretch][positions]
                    if indices is None:
                        found = values_of(order, keys_of(order, found))
                    else:
                        pto.store(indices[stretch, part, slot], (positions - starts).astype(I64))
                    pto.store(values[stretch, part, slot], found)


class Sliding(NamedTuple):
    """Sort each stretch of a series once, and follow the ranks from each window in it to the next."""

    cores: int
    slide: Slide
    windows: int  # In a stretch.

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        slide, n = problem.slide, problem.n
        if not isinstance(problem.goal, Ranks) or slide is None or n > _LONGEST_WINDOW:
            return None
        stretch = max(1 << ((3 if n < BATCH else 2) * n).bit_length(), _SHORTEST_STRETCH)
        for_each_core = max(-(-(problem.outer, problem.inner)[slide.axis] // problem.cores), n // slide.step // 2, 1)
        return cls(problem.cores, slide, min((stretch - n) // slide.step + 1, for_each_core))

    def run(self, device: Device, job: Job) -> None:
        indices = job.indices if job.goal.with_indices else job.values  # They are then not used.
        arrays = job.values, indices, job.x, np.broadcast_to(job.given, job.values.shape)
        for series in zip(*(array.swapaxes(1, self.slide.axis) for array in arrays), strict=True):
            count, n = series[2].shape
            batch = self.windows * self.cores * max(BATCH // (2 * (n + self.windows * self.slide.step)), 1)
            whole = count - count % self.windows
            for start, stop in (*((at, min(at + batch, whole)) for at in range(0, whole, batch)), (whole, count)):
                if start < stop:
                    self._run_stretches(device, job.goal, *(array[start:stop] for array in series))

    def _run_stretches(
        self, device: Device, goal: Ranks, values: Array, indices: Array, rows: Array, ranks: Array
    ) -> None:
        step, n, windows = self.slide.step, rows.shape[1], min(self.windows, len(rows))
        count, length = len(rows) // windows, (windows - 1) * step + n
        x = as_strided(rows, (count, length), (windows * rows.strides[0], rows.strides[1]), writeable=False)
        sorting, arranged = Best(length, with_values=False), device.allocate((1, count, length), I64)
        plan = planner.choose(Problem(sorting, 1, count, length, x.dtype, self.cores)).plan
        plan.run(device, Job(sorting, np.empty((0, 0, 0), x.dtype), arranged, x[None], WHOLE_ROWS))
        cores = min(cores_for(SORT_COST * x.size, count, self.cores), self.cores)
        values, indices, ranks = (array.reshape(count, windows, -1) for array in (values, indices, ranks))
        workspace = device.allocate((cores, 2, length + 1), I32)
        arguments = (values, indices if goal.with_indices else None, x, ranks, arranged[0], workspace, n, step)
        device.launch(select_sliding, cores, *arguments, nans=goal.nans)
