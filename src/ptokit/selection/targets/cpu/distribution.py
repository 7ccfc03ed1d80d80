"""A stable split of a row that does not fit on chip by its keys, and the sorting of the parts.

The row is cut into a segment for each core. `count_bins` tallies each segment, the caller joins neighbouring bins
into parts of a like size, and `distribute` moves every element to the next free place of its part. Both pass over
the keys that are not from `first` to `last`. An output that is not wanted is empty.
"""

from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I64, U16
from ptokit.selection import radix, records
from ptokit.selection.contract import Order, distance, keys_of, order_of, sieve
from ptokit.selection.rows import Row, only, row_of, share
from ptokit.selection.targets.cpu import counting
from ptokit.selection.targets.cpu.tile_sort import sorted_columns, sorted_values
from ptokit.selection.tuning import Tuning

CHUNK = 2048
MOST_BINS = counting.MOST_COUNTERS
MOST_PARTS = 1 << 15
LONGEST_SEGMENT = 1 << 30  # Its tallies are 32-bit.


class Bins(NamedTuple):
    """Equal ranges of the keys from `first` to `last`. The two end bins also take those beyond `low` and `high`.

    Most of a float's keys are for magnitudes that no data has. So the keys from -`gap` to `gap` count as 0, and the
    others as that much nearer to it. `low` and `high` are counted so too.
    """

    first: int
    last: int
    low: int
    high: int
    gap: int
    shift: int

    @property
    def size(self) -> int:
        return (distance(self.low, self.high) >> self.shift) + 1

    def first_key(self, number: int) -> int:
        """Of a bin, or of the one after the last."""
        if not 0 < number < self.size:
            return self.last + 1 if number else self.first
        start = self.low + (number << self.shift)
        return start + self.gap if start > 0 else start - self.gap

    def of(self, order: Order, values: pto.Tile) -> pto.Tile:
        keys = keys_of(order, values)
        if order.infinity and order.dtype.itemsize > 2:
            keys = keys - pto.minimum(pto.maximum(keys, -self.gap), self.gap)
        return (radix.offsets(pto.minimum(pto.maximum(keys, self.low), self.high), self.low) >> self.shift).astype(U16)


def my_elements(
    order: Order,
    x: pto.Tensor,
    first: int,
    last: int,
    marks: pto.Tensor | None = None,
    fragments: pto.Tensor | None = None,
) -> Iterator[tuple[pto.Tile, pto.Tile, int]]:
    """For each chunk of this core's segment: the values with keys from first to last, their columns, and its start."""
    row = row_of(x, marks, fragments)
    for part in row.part(*share(row.length)).parts(CHUNK):
        if row.valid is None and first == order.first and last == order.last:
            values = part.values(CHUNK)
            columns = pto.arange_like(values)
        else:
            test, present, read = sieve(order, first, last), part.takes_part(CHUNK), part.values(CHUNK)
            columns = pto.arange_like(read)[only(test.sides(read)[1], present)]
            values = part.gather(columns)
        yield values, columns, part.start


def table_of(entries: pto.Tensor) -> pto.Tile:
    """Any 16-bit number is inside it, so looking one up needs no check."""
    table = pto.load(entries, MOST_BINS)
    table.set_valid(1, MOST_BINS)
    return table


def bins_from(fields: pto.Tensor) -> Bins:
    return Bins(*[fields[at] for at in range(len(Bins._fields))])


@pto.kernel
def key_range(extremes: pto.Tensor, x: pto.Tensor, origins: pto.Tensor | None, descending: pto.Const[bool]) -> None:
    """Each core's least and greatest key, of a row or of its elements at the `origins`."""
    order = order_of(x.dtype, descending)
    least, greatest, listed = order.last, order.first, x if origins is None else origins
    for _, read in Row(listed).part(*share(listed.shape[0])).chunks(CHUNK):
        low, high = records.extremes(keys_of(order, read if origins is None else x[read]))
        least, greatest = min(least, low), max(greatest, high)
    extremes[pto.core_id(), 0], extremes[pto.core_id(), 1] = least, greatest


@pto.kernel
def count_bins(
    counts: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    fields: pto.Tensor,
    descending: pto.Const[bool],
) -> None:
    """Write counts[core, bin]. `fields` are those of the `Bins`."""
    order, bins = order_of(x.dtype, descending), bins_from(fields)
    tallies = counting.new_tallies(counts.shape[1])
    for values, _, _ in my_elements(order, x, bins.first, bins.last, marks, fragments):
        counting.tally(tallies, bins.of(order, values))
    tallies.set_valid(1, counts.shape[1])
    pto.store(counts[pto.core_id()], tallies)


@pto.kernel
def add_counts(totals: pto.Tensor, counts: pto.Tensor) -> None:
    """Each bin's total over the segments."""
    first, stop = share(totals.shape[0])
    for start in range(first, stop, CHUNK):
        bins = slice(start, min(start + CHUNK, stop))
        total = pto.load(counts[0, bins], CHUNK).astype(I64)
        for segment in range(1, counts.shape[0]):
            total += pto.load(counts[segment, bins], CHUNK).astype(I64)
        pto.store(totals[bins], total)


@pto.kernel
def place_parts(starts: pto.Tensor, counts: pto.Tensor, firsts: pto.Tensor, bounds: pto.Tensor) -> None:
    """starts[segment, part], and after the last segment's the part's end. A part's bins run to the next's first."""
    for part in range(*share(starts.shape[1])):
        place = bounds[part]
        for segment in range(counts.shape[0]):
            starts[segment, part] = place
            for number in range(firsts[part], firsts[part + 1]):
                place += counts[segment, number]
        starts[counts.shape[0], part] = place


@pto.kernel
def distribute(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    origins: pto.Tensor,
    part_of_bin: pto.Tensor,
    starts: pto.Tensor,
    fields: pto.Tensor,
    descending: pto.Const[bool],
) -> None:
    """Write from starts[core, part] on. The indices are the `origins` or, without any, positions."""
    order, bins = order_of(x.dtype, descending), bins_from(fields)
    free, parts = table_of(starts[pto.core_id()]), table_of(part_of_bin)
    for elements, columns, start in my_elements(order, x, bins.first, bins.last, marks, fragments):
        numbers, places = bins.of(order, elements), pto.Tile(I64, (1, CHUNK))
        for column in counting.each_column(numbers):
            part = parts[0, numbers[0, column]]
            place = free[0, part]
            places[0, column], free[0, part] = place, place + 1
        places.set_valid(1, elements.valid_cols)
        if values.shape[0]:
            values[places] = elements
        if indices.shape[0]:
            positions = columns.astype(I64) + start
            if origins.shape[0]:
                positions = origins[positions]
            indices[places] = positions
    ends = pto.load(starts[pto.core_id() + 1], MOST_BINS)
    free.set_valid(1, ends.valid_cols)
    assert (free != ends).sum(axis=1)[0, 0] == 0, "two counts of one segment differ"


@pto.kernel
def gather(
    values: pto.Tensor,
    indices: pto.Tensor,
    written: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    first: int,
    last: int,
    descending: pto.Const[bool],
) -> None:
    """Write a segment's elements and positions to this core's rows until they are full, and their number."""
    core, count, room = pto.core_id(), 0, max(values.shape[1], indices.shape[1])
    for elements, columns, start in my_elements(order_of(x.dtype, descending), x, first, last, marks, fragments):
        taken = min(elements.valid_cols, room - count)
        if values.shape[1]:
            pto.store(values[core, count : count + taken], elements[:, :taken])
        if indices.shape[1]:
            pto.store(indices[core, count : count + taken], columns[:, :taken].astype(I64) + start)
        count += taken
        if count == room:
            break
    written[core] = count


@pto.kernel
def sort_parts(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    parts: pto.Tensor,
    descending: pto.Const[bool],
    bare: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Sort in place from each parts[number, 0] to its parts[number, 1]. Without values, the keys come from the row.

    Neighbouring parts are alike in size, so the cores take turns.
    """
    order = order_of(x.dtype, descending)
    for number in range(pto.core_id(), parts.shape[0], pto.core_count()):
        part = slice(parts[number, 0], parts[number, 1])
        if bare:
            pto.store(values[part], sorted_values(order, pto.load(values[part], tuning.capacity)))
        else:
            if values.shape[0]:
                elements = pto.load(values[part], tuning.capacity)
            else:
                elements = x[pto.load(indices[part], tuning.capacity)]
            columns = sorted_columns(order, keys_of(order, elements), elements.valid_cols, tuning)
            if values.shape[0]:
                pto.store(values[part], elements[columns])
            if indices.shape[0]:
                pto.store(indices[part], pto.load(indices[part], tuning.capacity)[columns])
