"""The sorts that `tile_sort` and `long_sort` lack: for one rank, for winners, and for long rows with any strides."""

import ptokit.lang as pto
from ptokit.kernels import vectors as v
from ptokit.selection.contract import Nans, keys_of, order_of
from ptokit.selection.targets.cuda import digits
from ptokit.selection.targets.cuda.tile_sort import (
    RECORD_BITS,
    columns_of,
    digit_of,
    length_of,
    nan_marks,
    packed,
    pad_results,
    sorted_columns,
)


@pto.kernel
def sort_and_pick(
    values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, rank: int, nans: pto.Const[Nans], capacity: pto.Const[int]
) -> None:
    order, n = order_of(x.dtype), x.shape[2]
    for task in range(pto.core_id(), x.shape[0] * x.shape[1], pto.core_count()):
        outer, inner = v.split(task, x.shape[1])
        row = v.loaded(x[outer, inner], 0, n, capacity)
        nan_count = v.reduced(pto.TROWSUM, nan_marks(order, row))[0, 0] if digits.counts_nans(order, nans) else 0
        position = sorted_columns(order, keys_of(order, row), n)[0, digits.rank_among(nans, rank, n, nan_count)]
        digits.write_one(values[outer, inner], indices[outer, inner], x[outer, inner], position)


@pto.kernel
def sort_winners(
    values: pto.Tensor, indices: pto.Tensor, descending: pto.Const[bool], capacity: pto.Const[int]
) -> None:
    """Sort results in place. Padding has the last key and comes last, so it stays there."""
    order, k = order_of(values.dtype, descending), values.shape[2]
    for task in range(pto.core_id(), values.shape[0] * values.shape[1], pto.core_count()):
        outer, inner = v.split(task, values.shape[1])
        columns = sorted_columns(order, keys_of(order, v.loaded(values[outer, inner], 0, k, capacity)), k)
        for results in (values[outer, inner], indices[outer, inner]):
            v.store(results, 0, v.gathered(results, columns))


def _blocks(rows: pto.Tensor, block: int) -> int:
    return (rows.shape[2] + block - 1) // block


def _block(rows: pto.Tensor, task: int, block: int) -> tuple[int, int, int, int, int]:
    """The task's row, as one number and as two, and the start and length of its block."""
    row, number = v.split(task, _blocks(rows, block))
    outer, inner = v.split(row, rows.shape[1])
    return row, outer, inner, number * block, min(block, rows.shape[2] - number * block)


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
    order = order_of(x.dtype, descending)
    for task in range(pto.core_id(), records.shape[0] * _blocks(x, block), pto.core_count()):
        row, outer, inner, start, count = _block(x, task, block)
        valid = min(max(length_of(lengths, outer, inner, x.shape[2]) - start, 0), count)
        keys = keys_of(order, v.loaded(x[outer, inner], start, count, block))
        bits = RECORD_BITS - column_bits
        digit = v.chosen(
            v.where(v.counting(keys), v.LT, valid), digit_of(keys, order.first, shift, bits), (1 << bits) - 1
        )
        run = packed(digit, start, column_bits)
        pto.TROWSORT(run, run, bits=RECORD_BITS)
        v.store(records[row], start, run)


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
    for task in range(pto.core_id(), records.shape[0] * _blocks(values, block), pto.core_count()):
        row, outer, inner, start, count = _block(values, task, block)
        valid = min(max(length_of(lengths, outer, inner, x.shape[2]) - start, 0), count)
        if valid:
            positions = columns_of(v.loaded(records[row], start, valid, block), column_bits)
            v.store(values[outer, inner], start, v.gathered(x[outer, inner], positions))
            if origins.shape[0]:
                v.store(indices[outer, inner], start, v.gathered(origins[outer, inner], positions))
            else:
                v.store(indices[outer, inner], start, positions)
        stop = start + count
        pad_results(order, values[outer, inner, :stop], indices[outer, inner, :stop], start + valid, block)
