"""Values between two order statistics. They have NumPy's bits wherever its arithmetic stays finite and unwrapped."""

import math

import ptokit.lang as pto
from ptokit.dtypes import BF16, F32, F64, I64, TIME, U64, DType, is_float, unsigned
from ptokit.selection.contract import is_nan, order_of
from ptokit.selection.rows import my_blocks

WIDTH = 1024


def mean(low: pto.Tile, high: pto.Tile, dtype: DType) -> pto.Tile:
    if dtype == TIME:  # Rounded towards zero.
        floor = (low & high) + ((low ^ high) >> 1)
        return _unless_nat(pto.where(floor < 0, floor + ((low ^ high) & 1), floor), high)
    wide = F32 if dtype.itemsize == 2 else dtype
    a, b = low.astype(wide), high.astype(wide)
    middle = (a + b) * 0.5
    if is_float(low.dtype):
        middle = pto.where(abs(middle) == math.inf, a * 0.5 + b * 0.5, middle)
    return middle.astype(dtype)


def interpolated(low: pto.Tile, high: pto.Tile, weights: pto.Tile, dtype: DType) -> pto.Tile:
    """A step from the nearer end, which is exact at both ends and monotonic between them."""
    if dtype == TIME:  # Only the step is ever a float, so no tick is lost to the times' size.
        from_high = weights >= 0.5
        step = (high - low).view(U64).astype(F64) * pto.where(from_high, 1 - weights, weights).astype(F64)
        ticks = step.astype(U64, mode=pto.RoundMode.CAST_TRUNC).view(I64)
        return _unless_nat(pto.where(from_high, high - ticks, low + ticks), high)
    if low.dtype == BF16:
        return _stepped(low.astype(F32), high.astype(F32), weights, F32 if dtype == BF16 else dtype).astype(dtype)
    return _stepped(low, high, weights, dtype)


def _unless_nat(ticks: pto.Tile, high: pto.Tile) -> pto.Tile:
    return pto.where(is_nan(order_of(TIME), high), high, ticks)


def _stepped(low: pto.Tile, high: pto.Tile, weights: pto.Tile, dtype: DType) -> pto.Tile:
    from_high = weights >= 0.5
    gaps = high - low if is_float(low.dtype) else (high - low).view(unsigned(low.dtype))
    steps = pto.where(from_high, weights - 1, weights).astype(dtype)
    result = gaps.astype(dtype) * steps + pto.where(from_high, high, low).astype(dtype)
    if is_float(low.dtype):
        suspect = ~(abs(result) < math.inf) & (low == low)
        if suspect.any():
            result = pto.where(suspect, _weighted(low, high, weights.astype(F64)).astype(dtype), result)
    return result


def _weighted(low: pto.Tile, high: pto.Tile, weights: pto.Tile) -> pto.Tile:
    """For ends that are infinite, or whose gap is. An end with no weight has no say."""
    from_low = pto.where(weights < 1, low.astype(F64), 0) * (1 - weights)
    return from_low + pto.where(weights > 0, high.astype(F64), 0) * weights


@pto.kernel
def blend(result: pto.Tensor, low: pto.Tensor, high: pto.Tensor | None, weights: pto.Tensor | None) -> None:
    """Without weights it takes means, and without `high` it only converts. An axis of the weights may broadcast."""
    for row, lanes in my_blocks(result, WIDTH):
        a = pto.load(low[row, lanes], WIDTH)
        if high is None:
            pto.store(result[row, lanes], a.astype(result.dtype))
        elif weights is None:
            pto.store(result[row, lanes], mean(a, pto.load(high[row, lanes], WIDTH), result.dtype))
        else:
            own = weights[min(row, weights.shape[0] - 1)]
            shares = pto.full_like(a, own[0], weights.dtype) if own.shape[0] == 1 else pto.load(own[lanes], WIDTH)
            pto.store(result[row, lanes], interpolated(a, pto.load(high[row, lanes], WIDTH), shares, result.dtype))
