"""Rounding in NumPy, for the references. Each function rounds once, and its NaNs are canonical."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from ptokit.dtypes import BOOL, F16, F32, F64, U64, Array, DType, is_float, wrap
from ptokit.isa.enums import RoundMode

NEAREST = RoundMode.CAST_RINT


def canonical(values: Array) -> Array:
    """The values with each NaN replaced by the positive quiet one that has no payload. It may be no copy."""
    nans = np.isnan(values)
    if nans.ndim and 1 not in nans.tobytes():  # On a small tile, several times as quick as `any`.
        return values
    return np.where(nans, np.array(math.nan).astype(values.dtype), values)


def rounds_away(mode: RoundMode, negative: Array, odd: Array, rest: Array, half: Any) -> Array:
    """Whether rounding makes a magnitude larger, given whether its kept part is odd and the `rest` that is cut off."""
    inexact = rest > 0
    match mode:
        case RoundMode.CAST_RINT:
            away = (rest > half) | ((rest == half) & odd)
        case RoundMode.CAST_ROUND:
            away = rest >= half
        case RoundMode.CAST_HALF_UP:
            away = (rest > half) | ((rest == half) & ~negative)
        case RoundMode.CAST_FLOOR:
            away = negative
        case RoundMode.CAST_CEIL:
            away = ~negative
        case RoundMode.CAST_ODD:
            away = ~odd
        case _:
            away = np.zeros_like(inexact)
    result: Array = inexact & away
    return result


@np.errstate(all="ignore")
def to_whole(values: Array, mode: RoundMode) -> Array:
    """Float64 values rounded to whole numbers."""
    rest, inner = np.modf(np.abs(values))
    whole: Array = np.copysign(inner + rounds_away(mode, np.signbit(values), inner % 2 == 1, rest, 0.5), values)
    return whole


@np.errstate(all="ignore")
def to_float(values: Array, dtype: DType, mode: RoundMode = NEAREST, saturate: bool = False) -> Array:
    """Integers or floats rounded to a float type. Saturation clamps to the finite range and makes NaN zero."""
    if mode is NEAREST and not saturate and values.dtype in (F32, F64) and dtype in (F16, F32, F64):
        return canonical(values.astype(dtype))
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    if is_float(values.dtype):
        wide = values.astype(F64)
        step = np.maximum(np.frexp(wide)[1] - 1, info.minexp) - info.nmant
        rounded = np.ldexp(to_whole(np.ldexp(wide, -step), mode), step)
    else:
        rounded = _keep_digits(values, info.nmant + 1, mode)
    greatest = float(info.max)
    clamped = np.clip(rounded, -greatest, greatest)
    if saturate:
        return np.where(np.isnan(rounded), 0.0, clamped).astype(dtype)
    # Past the greatest finite value, a mode gives infinity if it would round an odd number plus 0.75 away from zero.
    overflows = rounds_away(mode, rounded < 0, np.array(True), np.array(0.75), 0.5) | np.isinf(rounded)
    return canonical(np.where((clamped != rounded) & overflows, rounded * math.inf, clamped).astype(dtype))


def _keep_digits(values: Array, digits: int, mode: RoundMode) -> Array:
    """Integers rounded to so many binary digits, as float64."""
    negative = values < 0
    magnitude = np.where(negative, -values.astype(U64), values.astype(U64))
    high = magnitude >> 32
    length = np.where(high > 0, np.frexp(high.astype(F64))[1] + 32, np.frexp(magnitude.astype(F64))[1])
    step = np.uint64(1) << np.maximum(length - digits, 0).astype(U64)
    kept, rest = np.divmod(magnitude, step)
    kept = kept + rounds_away(mode, negative, kept % 2 == 1, rest, step // 2)
    rounded: Array = kept.astype(F64) * step.astype(F64) * np.where(negative, -1.0, 1.0)
    return rounded


def cast_scalar(value: Any, dtype: DType) -> Any:
    """A Python or NumPy number as an operand of type `dtype`: the rule for constants and run-time scalars alike.

    A value of that very type keeps its bits. Otherwise an integer type takes an integer's low bits, a float type
    rounds once to nearest even and makes NaN canonical, and bool is true for anything but zero.
    `formats.scalar_as` is the same rule as an expression.
    """
    if dtype == BOOL:
        return np.bool_(value != 0)
    if not is_float(dtype):
        return dtype.type(wrap(int(value), dtype))
    given = np.array([value])
    return (given if given.dtype == dtype else to_float(given, dtype))[0]
