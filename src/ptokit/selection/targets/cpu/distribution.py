"""A stable split of a row that does not fit on chip by its keys, and the sorting of the parts.

The row is cut into a segment for each core. `count_bins` tallies each segment, the caller joins neighbouring bins
into parts of a like size, and `distribute` moves every element to the next free place of its part. Both pass over
the keys that are not from `first` to `last`. A key's bin is (key - low) >> shift, held between the two end bins.
"""

import ptokit.lang as pto
from ptokit.dtypes import I32, I64, U32
from ptokit.kernels import vectors as v
from ptokit.selection import band, radix, tile_sort
from ptokit.selection.contract import Order, keys_of, order_of

MOST_PARTS = 4096


def _within(
    order: Order, x: pto.Tensor, start: int, count: int, first: int, last: int, chunk: int
) -> tuple[pto.Tile, pto.Tile]:
    """A chunk's elements that have keys from first to last, and their positions in it."""
    source = x[start : start + count]
    elements, positions = v.row(x.dtype, chunk, count), v.row(I32, chunk, count)
    if first == order.first and last == order.last:
        pto.TLOAD(elements, source)
        pto.TCI(positions, 0)
    else:
        ascending = order_of(x.dtype)
        test = band.sieve(ascending, ~last, ~first) if order.descending else band.sieve(ascending, first, last)
        found = band.sift(ascending, v.loaded(source, 0, count, chunk), test, 0)[1]
        v.assign(positions, found)
        v.assign(elements, v.gathered(source, found))
    return elements, positions


def _bins(order: Order, elements: pto.Tile, low: int, high: int, shift: int) -> pto.Tile:
    held = v.applied(pto.TMINS, v.applied(pto.TMAXS, keys_of(order, elements), low), high)
    return v.converted(radix.digits(held, low, shift), I32)


@pto.kernel
def key_range(extremes: pto.Tensor, x: pto.Tensor, descending: pto.Const[bool], chunk: pto.Const[int]) -> None:
    """Each core's least and greatest key."""
    order = order_of(x.dtype, descending)
    least, greatest = order.last, order.first
    begin, end = v.share(x.shape[0])
    for start in range(begin, end, chunk):
        keys = keys_of(order, v.loaded(x, start, min(chunk, end - start), chunk))
        smallest, largest = v.reduced(pto.TROWMIN, keys), v.reduced(pto.TROWMAX, keys)
        least, greatest = min(least, smallest[0, 0]), max(greatest, largest[0, 0])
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
    chunk: pto.Const[int],
) -> None:
    """Add to counts[core, bin]."""
    order, tallies = order_of(x.dtype, descending), counts[pto.core_id()]
    begin, end = v.share(x.shape[0])
    for start in range(begin, end, chunk):
        elements, _ = _within(order, x, start, min(chunk, end - start), first, last, chunk)
        bins = _bins(order, elements, low, high, shift)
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
    first: int,
    last: int,
    low: int,
    high: int,
    shift: int,
    descending: pto.Const[bool],
    chunk: pto.Const[int],
) -> None:
    """Write from starts[core, part] on. The indices are the elements' `origins` or, without any, their positions."""
    order = order_of(x.dtype, descending)
    free = v.loaded(starts[pto.core_id()], 0, starts.shape[1], MOST_PARTS)
    begin, end = v.share(x.shape[0])
    for start in range(begin, end, chunk):
        elements, positions = _within(order, x, start, min(chunk, end - start), first, last, chunk)
        parts = v.gathered(part_of_bin, _bins(order, elements, low, high, shift))
        places = v.like(parts, I64)
        for column in range(parts.valid_cols):
            part = parts[0, column]
            place = free[0, part]
            places[0, column], free[0, part] = place, place + 1
        pto.MSCATTER(values, elements, places)
        sources = v.applied(pto.TADDS, v.converted(positions, I64), start)
        if origins.shape[0]:
            v.assign(sources, v.gathered(origins, sources))
        pto.MSCATTER(indices, sources, places)


@pto.kernel
def gather(
    values: pto.Tensor,
    indices: pto.Tensor,
    written: pto.Tensor,
    x: pto.Tensor,
    first: int,
    last: int,
    descending: pto.Const[bool],
    chunk: pto.Const[int],
) -> None:
    """Write a segment's elements and positions to this core's rows until they are full, and their number."""
    order, core, count = order_of(x.dtype, descending), pto.core_id(), 0
    start, end = v.share(x.shape[0])
    while count < values.shape[1] and start < end:
        elements, positions = _within(order, x, start, min(chunk, end - start), first, last, chunk)
        taken = min(elements.valid_cols, values.shape[1] - count)
        elements.set_valid(1, taken)
        positions.set_valid(1, taken)
        v.store(values[core], count, elements)
        v.store(indices[core], count, v.applied(pto.TADDS, v.converted(positions, I64), start))
        count, start = count + taken, start + chunk
    written[core] = count


@pto.kernel
def sort_parts(
    values: pto.Tensor, indices: pto.Tensor, bounds: pto.Tensor, descending: pto.Const[bool], capacity: pto.Const[int]
) -> None:
    """Sort in place each part that fits on chip. Neighbouring parts are alike in size, so the cores take turns."""
    order = order_of(values.dtype, descending)
    for part in range(pto.core_id(), bounds.shape[0] - 1, pto.core_count()):
        start, size = bounds[part], bounds[part + 1] - bounds[part]
        if 1 < size <= capacity:
            elements = v.loaded(values, start, size, capacity)
            keys = keys_of(order, elements)
            least, greatest = v.reduced(pto.TROWMIN, keys), v.reduced(pto.TROWMAX, keys)
            if least[0, 0] < greatest[0, 0]:
                origins = v.loaded(indices, start, size, capacity)
                columns = _sorted_columns(order, keys, least[0, 0], greatest[0, 0])
                v.store(values, start, v.gathered(elements, columns))
                v.store(indices, start, v.gathered(origins, columns))


def _sorted_columns(order: Order, keys: pto.Tile, low: int, high: int) -> pto.Tile:
    """A part's keys lie close together, so a key and its column often fit in 32 bits, which sort twice as fast."""
    column_bits, columns = (keys.valid_cols - 1).bit_length(), v.like(keys, I32)
    if radix.distance(low, high).bit_length() + column_bits <= 32:
        records = tile_sort.packed(v.converted(radix.digits(keys, low, 0), U32), 0, column_bits)
        pto.TROWSORT(records, records)
        pto.TCVT(columns, tile_sort.columns_of(records, column_bits))
    else:
        pto.TMOV(columns, tile_sort.sorted_columns(order, keys, keys.valid_cols))
    return columns
