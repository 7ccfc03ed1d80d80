"""Sort long rows through global memory: sort runs of records, merge them level by level, and gather the results.

Each block of a row's output is a task of its own, so even the last merge is shared by all the GPU's cores.
"""

from collections.abc import Iterator

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.selection.contract import keys_of, order_of
from ptokit.selection.records import RECORD_BITS, digit_of, sorted_records
from ptokit.selection.rows import Results, RowIndex, length_at, place_of, undefined


def _my_stretches(x: pto.Tensor, block: int) -> Iterator[tuple[RowIndex, int, int]]:
    """This core's share of all rows' stretches of `block` elements: each one's row, its start and its stop."""
    blocks = (x.shape[2] + block - 1) // block
    for task in range(pto.core_id(), x.shape[0] * x.shape[1] * blocks, pto.core_count()):
        row, number = place_of(task, blocks)
        yield place_of(row, x.shape[1]), number * block, min(number * block + block, x.shape[2])


@pto.kernel
def sort_runs(
    records: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    shift: int,
    column_bits: int,
    descending: pto.Const[bool],
    block: pto.Const[int],
) -> None:
    """Write each block's records, for the digit at `shift`, in order. What is past a row's length sorts last."""
    order, bits = order_of(x.dtype, descending), RECORD_BITS - column_bits
    for at, start, stop in _my_stretches(x, block):
        length = min(max(length_at(lengths, at, x.shape[2]) - start, 0), block)
        keys = keys_of(order, pto.load(x[at][start:stop], block))
        digits = pto.where(pto.arange_like(keys) < length, digit_of(keys, order.first, shift, bits), (1 << bits) - 1)
        pto.store(records[at][start:stop], sorted_records(digits, column_bits, start))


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
    """Merge each two neighbouring runs."""
    n = records.shape[2]
    for at, start, stop in _my_stretches(merged, block):
        base, count = start - start % (2 * run), stop - start
        middle = min(base + run, n)
        left, right = records[at][base:middle], records[at][middle : min(middle + run, n)]
        before = _taken_from_left(left, right, start - base)
        left, right = left[before:], right[start - base - before :]
        from_left = _taken_from_left(left, right, count)
        if from_left in (0, count):
            first = base + before if from_left else middle + start - base - before
            pto.store(merged[at][start:stop], pto.load(records[at][first : first + count], block))
        else:
            result = undefined(I64, block, count)
            lists = pto.load(left[:from_left], block), pto.load(right[: count - from_left], block)
            pto.TMRGSORT(result, *lists, descending=False, bits=RECORD_BITS)
            pto.store(merged[at][start:stop], result)


@pto.kernel
def arrange(
    values: pto.Tensor,
    indices: pto.Tensor,
    records: pto.Tensor,
    x: pto.Tensor,
    origins: pto.Tensor,
    lengths: pto.Tensor,
    column_bits: int,
    descending: pto.Const[bool],
    block: pto.Const[int],
) -> None:
    """Write x in the records' order, with its `origins` as indices or, if there are none, its positions."""
    order = order_of(x.dtype, descending)
    for at, start, stop in _my_stretches(values, block):
        results = Results(values[at][:stop], indices[at][:stop])
        end = min(max(length_at(lengths, at, x.shape[2]), start), stop)
        if start < end:
            positions = pto.load(records[at][start:end], block) & (1 << column_bits) - 1
            results.put(start, x[at][positions], origins[at][positions] if origins.shape[0] else positions)
        results.pad(order, end, block)
