"""Rounding in exact rational arithmetic, which shares nothing with ptokit's own."""

import functools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np

from ptokit.dtypes import is_float, unsigned

HALF = Fraction(1, 2)


def to_integer(value, mode):
    """`mode` is a RoundMode's name without CAST_."""
    low, high = math.floor(value), math.ceil(value)
    inner, outer = (low, high) if value >= 0 else (high, low)
    if mode in ("RINT", "ROUND", "HALF_UP") and value - low != HALF:
        return low if value - low < HALF else high
    even, odd = (high, low) if low % 2 else (low, high)
    return {"RINT": even, "ROUND": outer, "HALF_UP": high, "FLOOR": low, "CEIL": high, "TRUNC": inner, "ODD": odd}[mode]


@functools.cache
def _format(dtype):
    info = ml_dtypes.finfo(dtype)
    return int(info.nmant), int(info.minexp), Fraction(float(info.max))


def last_place(value, dtype):
    """The spacing of a float type at a rational value."""
    digits, least, _ = _format(dtype)
    exponent = value.numerator.bit_length() - value.denominator.bit_length() if value else least
    exponent -= abs(value) < Fraction(2) ** exponent
    return Fraction(2) ** (max(exponent, least) - digits)


def to_float(value, dtype, mode="RINT", saturate=False):
    """A Fraction, int or float rounded to `dtype`, as a Python float."""
    greatest = _format(dtype)[2]
    sign = math.copysign(1, value) if isinstance(value, float) else -1 if value < 0 else 1
    if isinstance(value, float) and not math.isfinite(value):
        return value if not saturate else 0.0 if math.isnan(value) else sign * float(greatest)
    step = last_place(Fraction(value), dtype)
    rounded = abs(to_integer(Fraction(value) / step, mode) * step)
    if rounded <= greatest:
        return sign * float(rounded)
    stops = saturate or mode in ("TRUNC", "ODD", "CEIL" if sign < 0 else "FLOOR")
    return sign * (float(greatest) if stops else math.inf)


@np.errstate(all="ignore")
def numbers(array):
    """The elements as Python numbers."""
    return (array.astype(np.float64) if is_float(array.dtype) else array).ravel().tolist()


@np.errstate(all="ignore")
def as_array(values, dtype):
    """Python numbers that `dtype` holds exactly, with canonical NaNs."""
    if not is_float(dtype):
        return np.array(values, dtype)
    result = np.array(values, np.float64).astype(dtype)
    result[np.isnan(result)] = math.nan
    return result


def bits(array):
    return array.view(unsigned(array.dtype))
