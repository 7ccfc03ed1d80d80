"""Merge sorted runs of records through global memory. A record is a digit of a key above its position."""

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.kernels import vectors as v
from ptokit.selection.targets.cuda.tile_sort import RECORD_BITS


def _block(rows: pto.Tensor, task: int, block: int) -> tuple[int, int, int]:
    row, number = v.split(task, (rows.shape[1] + block - 1) // block)
    return row, number * block, min(block, rows.shape[1] - number * block)


def _tasks(rows: pto.Tensor, block: int) -> tuple[int, int]:
    return v.share(rows.shape[0] * ((rows.shape[1] + block - 1) // block))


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
