"""Random arrays that are rich in corner cases."""

import ml_dtypes
import numpy as np

from ptokit.dtypes import BOOL, is_float, unsigned


def any_bits(rng, dtype, shape):
    bits = unsigned(dtype)
    return rng.integers(0, np.iinfo(bits).max, shape, bits, endpoint=True).view(dtype)


@np.errstate(all="ignore")
def corners(dtype):
    """The limits of a type, its zeros and ones, and for a float its infinities and two kinds of NaN."""
    if not is_float(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([0, 1, 2, high, high - 1, high // 2 + 1, *([low, low + 1, -1, -2] if low else [])], dtype)
    info = ml_dtypes.finfo(dtype)
    plain = [0, 0.5, 1, 1.5, 2, 2.5, 3, info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    positive = np.array(plain, np.float64).astype(dtype).view(unsigned(dtype))
    signalling = positive[-2:-1] | 1
    return np.concatenate([positive, signalling, positive | 1 << 8 * dtype.itemsize - 1]).view(dtype)


@np.errstate(all="ignore")
def mixed(rng, dtype, shape):
    """Small numbers that often tie, arbitrary bits and corner cases, in random proportions."""
    if dtype == BOOL:
        return rng.random(shape) < 0.5
    small = rng.integers(-9, 10, shape)
    ordinary = rng.standard_normal(shape) * 8 if is_float(dtype) else rng.integers(-300, 300, shape)
    kinds = [
        small.astype(dtype),
        ordinary.astype(dtype),
        any_bits(rng, dtype, shape),
        rng.choice(corners(dtype), shape),
    ]
    choice = rng.choice(len(kinds), shape, p=rng.dirichlet([0.7] * len(kinds)))
    return np.choose(choice, [kind.view(unsigned(dtype)) for kind in kinds]).view(dtype)
