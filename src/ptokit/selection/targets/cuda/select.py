"""Radix select with a core for each row, which reads the row again for each digit."""

import ptokit.lang as pto
from ptokit.kernels import vectors as v
from ptokit.selection.contract import Nans, Order, order_of
from ptokit.selection.targets.cuda import digits
from ptokit.selection.targets.cuda.digits import Bucket
from ptokit.selection.targets.cuda.tile_sort import length_of


def _bucket_of(order: Order, source: pto.Tensor, rank: int, nans: Nans, best: bool, chunk: int) -> Bucket:
    n, bits = source.shape[0], 8 * digits.digit_count(order)
    bucket = Bucket(order.first, bits, rank, n)
    while True:
        counts, nan_count = digits.count_next_digit(order, source, bucket, nans, chunk)
        if bucket.shift == bits:
            bucket = Bucket(order.first, bits, digits.rank_among(nans, rank, n, nan_count), n)
        bucket, _ = digits.narrowed(bucket, counts)
        if digits.is_settled(bucket, best):
            break
    return bucket


@pto.kernel
def select_best(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    descending: pto.Const[bool],
    chunk: pto.Const[int],
) -> None:
    """Write as many of each row's best as the outputs hold, in row order."""
    order = order_of(x.dtype, descending)
    for task in range(pto.core_id(), x.shape[0] * x.shape[1], pto.core_count()):
        outer, inner = v.split(task, x.shape[1])
        source = x[outer, inner, : length_of(lengths, outer, inner, x.shape[2])]
        count, outputs = min(source.shape[0], values.shape[2]), (values[outer, inner], indices[outer, inner])
        if count:
            bucket = _bucket_of(order, source, count - 1, Nans.ORDERED, True, chunk)
            digits.write_winners(order, *outputs, source, 0, bucket, bucket.rank + 1, chunk)
        digits.pad(order, *outputs, count, chunk)


@pto.kernel
def select_rank(
    values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, rank: int, nans: pto.Const[Nans], chunk: pto.Const[int]
) -> None:
    order = order_of(x.dtype)
    for task in range(pto.core_id(), x.shape[0] * x.shape[1], pto.core_count()):
        outer, inner = v.split(task, x.shape[1])
        bucket = _bucket_of(order, x[outer, inner], rank, nans, False, chunk)
        position = digits.position_of_member(order, x[outer, inner], bucket, bucket.rank, chunk)
        digits.write_one(values[outer, inner], indices[outer, inner], x[outer, inner], position)
