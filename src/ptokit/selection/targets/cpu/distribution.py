"""A stable split of a row that does not fit on chip by its keys, and the sorting of the parts.

The row is cut into a segment for each core. `count_bins` tallies each segment, the caller joins neighbouring bins
into parts of a like size, and `distribute` moves every element to the next free place of its part. Both pass over
the keys that are not from `first` to `last`. A key's bin is (key - low) >> shift, held between the two end bins.
"""

from collections.abc import Iterator

import ptokit.lang as pto
from ptokit.dtypes import I32, I64, U32
from ptokit.selection import radix, records
from ptokit.selection.contract import Order, distance, keys_of, order_of, sieve
from ptokit.selection.rows import Results, Row, share, undefined

CHUNK = 4096
MOST_PARTS = 4096


def _my_elements(order: Order, x: pto.Tensor, first: int, last: int) -> Iterator[tuple[pto.Tile, pto.Tile, int]]:
    """For each chunk of this core's segment: the values with keys from first to last, their columns, and its start."""
    for part in Row(x).part(*share(x.shape[0])).parts(CHUNK):
        if first == order.first and last == order.last:
            values = part.values(CHUNK)
            columns = pto.arange_like(values)
        else:
            test, read = sieve(order, first, last), part.values(CHUNK)
            columns = pto.arange_like(read)[test.sides(read)[1]]
            values = part.gather(columns)
        yield values, columns, part.start


def _bins(order: Order, values: pto.Tile, low: int, high: int, shift: int) -> pto.Tile:
    return (radix.offsets(pto.minimum(pto.maximum(keys_of(order, values), low), high), low) >> shift).astype(I32)


@pto.kernel
def key_range(extremes: pto.Tensor, x: pto.Tensor, descending: pto.Const[bool]) -> None:
    """Each core's least and greatest key."""
    order = order_of(x.dtype, descending)
    least, greatest = order.last, order.first
    for _, values in Row(x).part(*share(x.shape[0])).chunks(CHUNK):
        low, high = records.extremes(keys_of(order, values))
        least, greatest = min(least, low), max(greatest, high)
    extremes[pto.core_id(), 0], extremes[pto.core_id(), 1] = least, greatest


@pto.kernel
def count_bins(
    counts: pto.Tensor,
    x: pto.Tensor,
    first: int,
    last: int,
    low: int,
    high: int,
    shift: int,
    descending: pto.Const[bool],
) -> None:
    """Add to counts[core, bin]."""
    order, tallies = order_of(x.dtype, descending), counts[pto.core_id()]
    for values, _, _ in _my_elements(order, x, first, last):
        bins = _bins(order, values, low, high, shift)
        for column in range(bins.valid_cols):
            tallies[bins[0, column]] += 1


@pto.kernel
def distribute(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    origins: pto.Tensor,
    part_of_bin: pto.Tensor,
    starts: pto.Tensor,
    sizes: pto.Tensor,
    first: int,
    last: int,
    low: int,
    high: int,
    shift: int,
    descending: pto.Const[bool],
) -> None:
    """Write sizes[core, part] from starts[core, part] on. The indices are the `origins` or, without any, positions."""
    order, free = order_of(x.dtype, descending), pto.load(starts[pto.core_id()], MOST_PARTS)
    ends = free + pto.load(sizes[pto.core_id()], MOST_PARTS)
    for elements, columns, start in _my_elements(order, x, first, last):
        parts = part_of_bin[_bins(order, elements, low, high, shift)]
        places = undefined(I64, CHUNK, parts.valid_cols)
        for column in range(parts.valid_cols):
            part = parts[0, column]
            place = free[0, part]
            places[0, column], free[0, part] = place, place + 1
        values[places] = elements
        positions = columns.astype(I64) + start
        if origins.shape[0]:
            positions = origins[positions]
        indices[places] = positions
    assert (free != ends).sum(axis=1)[0, 0] == 0, "two counts of one segment differ"


@pto.kernel
def gather(
    values: pto.Tensor,
    indices: pto.Tensor,
    written: pto.Tensor,
    x: pto.Tensor,
    first: int,
    last: int,
    descending: pto.Const[bool],
) -> None:
    """Write a segment's elements and positions to this core's rows until they are full, and their number."""
    core, count = pto.core_id(), 0
    for elements, columns, start in _my_elements(order_of(x.dtype, descending), x, first, last):
        taken = min(elements.valid_cols, values.shape[1] - count)
        Results(values[core], indices[core]).put(count, elements[:, :taken], columns[:, :taken], start)
        count += taken
        if count == values.shape[1]:
            break
    written[core] = count


@pto.kernel
def sort_parts(
    values: pto.Tensor, indices: pto.Tensor, bounds: pto.Tensor, descending: pto.Const[bool], capacity: pto.Const[int]
) -> None:
    """Sort in place each part that fits on chip. Neighbouring parts are alike in size, so the cores take turns."""
    order = order_of(values.dtype, descending)
    for number in range(pto.core_id(), bounds.shape[0] - 1, pto.core_count()):
        part = slice(bounds[number], bounds[number + 1])
        if 1 < part.stop - part.start <= capacity:
            elements = pto.load(values[part], capacity)
            keys = keys_of(order, elements)
            low, high = records.extremes(keys)
            if low < high:
                origins, columns = pto.load(indices[part], capacity), _order_of_part(order, keys, low, high)
                pto.store(values[part], elements[columns])
                pto.store(indices[part], origins[columns])


def _order_of_part(order: Order, keys: pto.Tile, low: int, high: int) -> pto.Tile:
    """A part's keys lie close together, so a key and its column often fit in 32 bits, which sort twice as fast."""
    column_bits = (keys.valid_cols - 1).bit_length()
    if distance(low, high).bit_length() + column_bits <= 32:
        return records.columns_of(
            records.sorted_records(radix.offsets(keys, low).astype(U32), column_bits), column_bits
        )
    return records.stable_order(order, keys, keys.valid_cols)
