"""Sorting of rows that do not fit on chip: sort blocks of records, then merge runs through global memory.

A record is a digit of a key above its position in the row. Keys too wide for one record take several stable
passes, least significant digit first, each on the order that the last one left.
"""

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.kernels import vectors as v
from ptokit.kernels.keys import keys_of, order_of
from ptokit.kernels.tile_sort import RECORD_BITS, columns_of, digit_of, packed


def _block(rows: pto.Tensor, task: int, block: int) -> tuple[int, int, int]:
    row, number = v.split(task, (rows.shape[1] + block - 1) // block)
    return row, number * block, min(block, rows.shape[1] - number * block)


def _tasks(rows: pto.Tensor, block: int) -> tuple[int, int]:
    return v.share(rows.shape[0] * ((rows.shape[1] + block - 1) // block))


@pto.kernel
def key_range(extremes: pto.Tensor, x: pto.Tensor, descending: pto.Const[bool], block: pto.Const[int]) -> None:
    order = order_of(x.dtype, descending)
    least, greatest = order.last, order.first
    for task in range(*_tasks(x, block)):
        row, start, count = _block(x, task, block)
        keys = keys_of(order, v.loaded(x[row], start, count, block))
        smallest, largest = v.reduced(pto.TROWMIN, keys), v.reduced(pto.TROWMAX, keys)
        least, greatest = min(least, smallest[0, 0]), max(greatest, largest[0, 0])
    extremes[pto.core_id(), 0], extremes[pto.core_id(), 1] = least, greatest


@pto.kernel
def sort_blocks(
    records: pto.Tensor,
    x: pto.Tensor,
    low: int,
    shift: int,
    column_bits: int,
    descending: pto.Const[bool],
    block: pto.Const[int],
) -> None:
    for task in range(*_tasks(x, block)):
        row, start, count = _block(x, task, block)
        keys = keys_of(order_of(x.dtype, descending), v.loaded(x[row], start, count, block))
        run = packed(digit_of(keys, low, shift, RECORD_BITS - column_bits), start, column_bits)
        pto.TROWSORT(run, run, bits=RECORD_BITS)
        v.store(records[row], start, run)


def _taken_from_left(left: pto.Tensor, right: pto.Tensor, total: int) -> int:
    """How many of the least `total` records of two runs are in the left one."""
    low, high = max(total - right.shape[0], 0), min(total, left.shape[0])
    while low < high:
        middle = (low + high) >> 1
        if left[middle] < right[total - middle - 1]:
            low = middle + 1
        else:
            high = middle
    return low


@pto.kernel
def merge_runs(merged: pto.Tensor, records: pto.Tensor, run: int, block: pto.Const[int]) -> None:
    """Merge each two neighbouring runs. Every block of the output is a task, so one merge is shared by all cores."""
    n = records.shape[1]
    for task in range(*_tasks(merged, block)):
        row, start, count = _block(merged, task, block)
        base = start - start % (2 * run)
        middle = min(base + run, n)
        left, right = records[row, base:middle], records[row, middle : min(middle + run, n)]
        before = _taken_from_left(left, right, start - base)
        left, right = left[before:], right[start - base - before :]
        from_left = _taken_from_left(left, right, count)
        if from_left in (0, count):
            v.store(
                merged[row],
                start,
                v.loaded(records[row], base + before if from_left else middle + start - base - before, count, block),
            )
        else:
            result = v.row(I64, block, count)
            lists = v.loaded(left, 0, from_left, block), v.loaded(right, 0, count - from_left, block)
            pto.TMRGSORT(result, *lists, descending=False, bits=RECORD_BITS)
            v.store(merged[row], start, result)


@pto.kernel
def permute(
    values: pto.Tensor,
    indices: pto.Tensor,
    records: pto.Tensor,
    x: pto.Tensor,
    origins: pto.Tensor,
    column_bits: int,
    block: pto.Const[int],
) -> None:
    """Write x in the records' order, with its `origins` as indices or, if there are none, its positions."""
    for task in range(*_tasks(values, block)):
        row, start, count = _block(values, task, block)
        positions = columns_of(v.loaded(records[row], start, count, block), column_bits)
        v.store(values[row], start, v.gathered(x[row], positions))
        if origins.shape[0]:
            v.store(indices[row], start, v.gathered(origins[row], positions))
        else:
            v.store(indices[row], start, positions)
