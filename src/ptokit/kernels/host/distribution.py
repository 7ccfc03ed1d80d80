"""A stable split of rows that do not fit on chip by one digit of their keys, and the sorting of the parts.

Each row is cut into equal segments. `count_digits` tallies each segment, the caller turns the tallies into
starting places, and `distribute` moves every element to the next free place of its digit.
"""

import ptokit.lang as pto
from ptokit.dtypes import I32, I64
from ptokit.kernels import radix
from ptokit.kernels import vectors as v
from ptokit.kernels.keys import Order, keys_of, order_of
from ptokit.kernels.tile_sort import sorted_columns

MOST_BITS = 11  # More places than this, written in turn, no longer stay in cache.


def _digits(order: Order, values: pto.Tile, low: int, shift: int, bins: int) -> pto.Tile:
    return v.applied(pto.TANDS, v.converted(radix.digits(keys_of(order, values), low, shift), I32), bins - 1)


def _segment(x: pto.Tensor, task: int, segments: int) -> tuple[int, int, int, int]:
    row, segment = task // segments, task % segments
    return row, segment, x.shape[1] * segment // segments, x.shape[1] * (segment + 1) // segments


@pto.kernel
def key_range(extremes: pto.Tensor, x: pto.Tensor, descending: pto.Const[bool], chunk: pto.Const[int]) -> None:
    """Each core's least and greatest key."""
    order, chunks = order_of(x.dtype, descending), (x.shape[1] + chunk - 1) // chunk
    least, greatest = order.last, order.first
    for task in range(*v.share(x.shape[0] * chunks)):
        row, _, start, end = _segment(x, task, chunks)
        keys = keys_of(order, v.loaded(x[row], start, end - start, chunk))
        smallest, largest = v.reduced(pto.TROWMIN, keys), v.reduced(pto.TROWMAX, keys)
        least, greatest = min(least, smallest[0, 0]), max(greatest, largest[0, 0])
    extremes[pto.core_id(), 0], extremes[pto.core_id(), 1] = least, greatest


@pto.kernel
def count_digits(
    counts: pto.Tensor, x: pto.Tensor, low: int, shift: int, descending: pto.Const[bool], chunk: pto.Const[int]
) -> None:
    """counts[row, segment, digit], where the digit is the low bits of (key - low) >> shift."""
    bins = counts.shape[2]
    for task in range(*v.share(counts.shape[0] * counts.shape[1])):
        row, segment, start, end = _segment(x, task, counts.shape[1])
        tallies = v.filled(v.row(I64, 1 << MOST_BITS, bins), 0)
        for at in range(start, end, chunk):
            digits = _digits(
                order_of(x.dtype, descending), v.loaded(x[row], at, min(chunk, end - at), chunk), low, shift, bins
            )
            for column in range(digits.valid_cols):
                tallies[0, digits[0, column]] += 1
        v.store(counts[row, segment], 0, tallies)


@pto.kernel
def distribute(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    origins: pto.Tensor,
    starts: pto.Tensor,
    low: int,
    shift: int,
    descending: pto.Const[bool],
    chunk: pto.Const[int],
) -> None:
    """The indices are the elements' `origins` or, if there are none, their positions."""
    bins = starts.shape[2]
    for task in range(*v.share(starts.shape[0] * starts.shape[1])):
        row, segment, start, end = _segment(x, task, starts.shape[1])
        free = v.loaded(starts[row, segment], 0, bins, 1 << MOST_BITS)
        for at in range(start, end, chunk):
            elements = v.loaded(x[row], at, min(chunk, end - at), chunk)
            digits, places = _digits(order_of(x.dtype, descending), elements, low, shift, bins), v.like(elements, I64)
            for column in range(digits.valid_cols):
                digit = digits[0, column]
                place = free[0, digit]
                places[0, column], free[0, digit] = place, place + 1
            pto.MSCATTER(values[row], elements, places)
            if origins.shape[0]:
                pto.MSCATTER(indices[row], v.loaded(origins[row], at, places.valid_cols, chunk), places)
            else:
                pto.MSCATTER(indices[row], v.counting(places, at, I64), places)


@pto.kernel
def sort_parts(
    values: pto.Tensor,
    indices: pto.Tensor,
    starts: pto.Tensor,
    sizes: pto.Tensor,
    descending: pto.Const[bool],
    capacity: pto.Const[int],
) -> None:
    """Sort in place each part that fits on chip. Neighbouring parts are alike in size, so the cores take turns."""
    order = order_of(values.dtype, descending)
    for task in range(pto.core_id(), sizes.size, pto.core_count()):
        row, digit = v.split(task, sizes.shape[1])
        start, size = starts[row, digit], sizes[row, digit]
        if 1 < size <= capacity:
            elements, origins = (
                v.loaded(values[row], start, size, capacity),
                v.loaded(indices[row], start, size, capacity),
            )
            columns = sorted_columns(order, keys_of(order, elements), size)
            v.store(values[row], start, v.gathered(elements, columns))
            v.store(indices[row], start, v.gathered(origins, columns))
