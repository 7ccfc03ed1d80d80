"""Values between two order statistics. They have NumPy's bits wherever its arithmetic stays finite and unwrapped."""

import numpy as np

from ptokit.dtypes import BF16, F32, F64, Array, DType, is_float, unsigned


@np.errstate(over="ignore")
def mean(low: Array, high: Array, dtype: DType) -> Array:
    result: Array = np.add(low, high, dtype=F32 if dtype.itemsize == 2 else dtype)
    result *= 0.5
    if is_float(low.dtype) and np.count_nonzero(overflowed := np.isinf(result)):
        result[overflowed] = low[overflowed] / 2 + high[overflowed] / 2
    return result.astype(dtype, copy=False)


def interpolated(low: Array, high: Array, weights: Array, dtype: DType) -> Array:
    """A step from the nearer end, which is exact at both ends and monotonic between them."""
    if low.dtype == BF16:
        wide = F32 if dtype == BF16 else dtype
        return interpolated(low.astype(F32), high.astype(F32), weights, wide).astype(dtype, copy=False)
    from_high = weights >= 0.5
    steps = (weights - from_high).astype(dtype, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = high - low
        if not is_float(low.dtype):
            gaps = gaps.view(unsigned(low.dtype))
        result: Array = np.multiply(gaps, steps, out=gaps if gaps.dtype == dtype else None, dtype=dtype)
        highs = np.count_nonzero(from_high)
        result += high if highs == from_high.size else np.where(from_high, high, low) if highs else low
    if is_float(low.dtype) and np.count_nonzero(finite := np.isfinite(result)) < result.size:
        suspect = ~finite & (low == low)
        result[suspect] = _weighted(low[suspect], high[suspect], np.broadcast_to(weights, low.shape)[suspect])
    return result


def _weighted(low: Array, high: Array, weights: Array) -> Array:
    """For ends that are infinite, or whose gap is. An end with no weight has no say."""
    weights = weights.astype(F64)
    return np.where(weights < 1, low, 0) * (1 - weights) + np.where(weights > 0, high, 0) * weights  # type: ignore[no-any-return]
