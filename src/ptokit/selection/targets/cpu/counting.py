"""Count and extract the elements of rows on either side of a threshold. Each row is cut into equal segments."""

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.kernels import vectors as v
from ptokit.selection import band, radix
from ptokit.selection.contract import Order, ceiling, comparable, keys_of, nan_marks, order_of, under


def _segment(x: pto.Tensor, task: int, segments: int) -> tuple[int, int, int, int, int]:
    outer, inner = v.split(task // segments, x.shape[1])
    segment = task % segments
    return outer, inner, segment, x.shape[2] * segment // segments, x.shape[2] * (segment + 1) // segments


@pto.kernel
def count_nans_along_rows(counts: pto.Tensor, x: pto.Tensor, chunk: pto.Const[int]) -> None:
    first, stop = v.share(counts.size)
    for task in range(first, stop):
        outer, inner, segment, start, end = _segment(x, task, counts.shape[2])
        counts[outer, inner, segment] = band.count_nans(order_of(x.dtype), x[outer, inner, start:end], chunk)


@pto.kernel
def count_nans_across_rows(counts: pto.Tensor, x: pto.Tensor, width: pto.Const[int]) -> None:
    """For rows that lie side by side in memory: each lane takes a row."""
    blocks = (x.shape[1] + width - 1) // width
    first, stop = v.share(x.shape[0] * blocks)
    for task in range(first, stop):
        outer, block = v.split(task, blocks)
        totals = v.row(I64, width, min(width, x.shape[1] - block * width))
        pto.TEXPANDS(totals, 0)
        for position in range(x.shape[2]):
            values = v.loaded(x[outer, :, position], block * width, totals.valid_cols, width)
            pto.TADD(totals, totals, v.converted(nan_marks(order_of(x.dtype), values), I64))
        v.store(counts[outer], block * width, totals)


def _key_at(order: Order, thresholds: pto.Tensor, outer: int, inner: int) -> int:
    return keys_of(order, v.loaded(thresholds[outer], inner, 1, 1))[0, 0]  # type: ignore[no-any-return]


@pto.kernel
def count_sides(
    counts: pto.Tensor, x: pto.Tensor, thresholds: pto.Tensor, descending: pto.Const[bool], chunk: pto.Const[int]
) -> None:
    """counts[outer, inner, segment] = how many come before the row's threshold, tie with it, and come after."""
    order = order_of(x.dtype, descending)
    first, stop = v.share(x.shape[0] * x.shape[1] * counts.shape[2])
    for task in range(first, stop):
        outer, inner, segment, start, end = _segment(x, task, counts.shape[2])
        key, before, ties = _key_at(order, thresholds, outer, inner), 0, 0
        tests = ceiling(order, max(key, order.first + 1) - 1), ceiling(order, key)
        for at in range(start, end, chunk):
            compared = comparable(order, v.loaded(x[outer, inner], at, min(chunk, end - at), chunk))
            better, no_worse = (v.reduced(pto.TROWSUM, under(order, compared, test)) for test in tests)
            better_count = 0 if key == order.first else better[0, 0]
            before, ties = before + better_count, ties + no_worse[0, 0] - better_count
        for side, count in enumerate((before, ties, end - start - before - ties)):
            counts[outer, inner, segment, side] = count


@pto.kernel
def extract_best(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    thresholds: pto.Tensor,
    starts: pto.Tensor,
    quotas: pto.Tensor,
    descending: pto.Const[bool],
    chunk: pto.Const[int],
) -> None:
    """From starts[outer, inner, segment] on, write what beats the threshold and the segment's quota of ties."""
    order = order_of(x.dtype, descending)
    first, stop = v.share(starts.size)
    for task in range(first, stop):
        outer, inner, segment, start, end = _segment(x, task, starts.shape[2])
        key = _key_at(order, thresholds, outer, inner)
        at, quota = starts[outer, inner, segment], quotas[outer, inner, segment]
        for begin in range(start, end, chunk):
            source = x[outer, inner, begin : min(begin + chunk, end)]
            if quota == 0 and key == order.first:
                break
            test = ceiling(order, key - (quota == 0))
            found = v.selected_positions(
                under(order, comparable(order, v.loaded(source, 0, source.shape[0], chunk)), test)
            )
            if quota:
                keys = keys_of(order, v.gathered(source, found))
                ties = v.selected_positions(v.marks(keys, v.EQ, key))
                if ties.valid_cols > quota:
                    v.assign(found, v.compressed(found, v.where(radix.not_after(keys, key, ties[0, quota - 1]))))
                quota -= min(quota, ties.valid_cols)
            v.store(values[outer, inner], at, v.gathered(source, found))
            v.store(indices[outer, inner], at, v.applied(pto.TADDS, v.converted(found, I64), begin))
            at += found.valid_cols


@pto.kernel
def partition_sides(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    thresholds: pto.Tensor,
    starts: pto.Tensor,
    chunk: pto.Const[int],
) -> None:
    """Write each segment's three sides from starts[outer, inner, segment, side] on. `indices` may have no columns."""
    order = order_of(x.dtype)
    first, stop = v.share(x.shape[0] * x.shape[1] * starts.shape[2])
    for task in range(first, stop):
        outer, inner, segment, start, end = _segment(x, task, starts.shape[2])
        key, cursors = _key_at(order, thresholds, outer, inner), v.loaded(starts[outer, inner, segment], 0, 3, 4)
        for begin in range(start, end, chunk):
            source = x[outer, inner, begin : min(begin + chunk, end)]
            for side, mode in enumerate((v.LT, v.EQ, v.GT)):
                elements = v.loaded(source, 0, source.shape[0], chunk)
                kept = v.compressed(elements, v.where(keys_of(order, elements), mode, key))
                v.store(values[outer, inner], cursors[0, side], kept)
                if indices.shape[2] and kept.valid_cols:
                    keys = keys_of(order, v.loaded(source, 0, source.shape[0], chunk))
                    found = v.converted(v.selected_positions(v.marks(keys, mode, key)), I64)
                    v.store(indices[outer, inner], cursors[0, side], v.applied(pto.TADDS, found, begin))
                cursors[0, side] += kept.valid_cols
