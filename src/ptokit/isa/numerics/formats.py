"""Branch-free expressions on one element as native code holds it.

A float narrower than 32 bits is held as its raw bits (`dtypes.lane_type`): `widen` gives its value, and `narrow`
rounds a value back. Every NaN that these functions make is the canonical one.
"""

from typing import NamedTuple

from ptokit.dtypes import (
    BF16,
    BOOL,
    F8_E4M3,
    F8_E5M2,
    F16,
    F32,
    F64,
    I32,
    DType,
    bit_width,
    is_float,
    lane_type,
    signed,
    unsigned,
)
from ptokit.ir import Expr, apply, const, const_bits, maximum, minimum, select
from ptokit.isa.enums import RoundMode

NEAREST = RoundMode.CAST_RINT


class Format(NamedTuple):
    """A float's fraction width and exponent bias, and the bits of its greatest finite value and canonical NaN."""

    fraction: int
    bias: int
    greatest: int
    nan: int

    @property
    def overflow(self) -> int:
        """Infinity, or NaN in a format that has no infinity."""
        return self.greatest + 1


FORMATS = {
    F8_E4M3: Format(3, 7, 0x7E, 0x7F),
    F8_E5M2: Format(2, 15, 0x7B, 0x7E),
    F16: Format(10, 15, 0x7BFF, 0x7E00),
    BF16: Format(7, 127, 0x7F7F, 0x7FC0),
    F32: Format(23, 127, 0x7F7F_FFFF, 0x7FC0_0000),
    F64: Format(52, 1023, 0x7FEF_FFFF_FFFF_FFFF, 0x7FF8_0000_0000_0000),
}


def sign_bit(dtype: DType) -> int:
    return 1 << (bit_width(dtype) - 1)


def bits_of(lane: Expr) -> Expr:
    return lane.bitcast(unsigned(lane.dtype))


def nan(dtype: DType) -> Expr:
    return const_bits(FORMATS[dtype].nan, lane_type(dtype))


def is_nan(lane: Expr, dtype: DType) -> Expr:
    if lane.dtype == dtype:
        return lane.ne(lane)
    layout = FORMATS[dtype]
    return (lane & (sign_bit(dtype) - 1)).bitcast(signed(dtype)) > min(layout.overflow, layout.nan - 1)


def canonical(value: Expr) -> Expr:
    """Processors differ in which NaN an operation gives, so each result passes through this."""
    return select(value.ne(value), nan(value.dtype), value)


def with_sign_of(magnitude: Expr, other: Expr) -> Expr:
    """A float whose sign bit is clear, given the sign of another."""
    return (bits_of(magnitude) | (bits_of(other) & sign_bit(other.dtype))).bitcast(magnitude.dtype)


def widen(lane: Expr, dtype: DType) -> Expr:
    """The value of a `dtype` element: a float32 for the narrow floats, and otherwise the lane itself."""
    if not is_float(dtype) or lane.dtype == dtype:
        return lane
    bits = lane.convert(I32)
    if dtype == BF16:
        return (bits << 16).bitcast(F32)
    layout = FORMATS[dtype]
    magnitude = bits & (sign_bit(dtype) - 1)
    moved = magnitude << (23 - layout.fraction)
    normal = select(magnitude > layout.greatest, moved | 0x7F80_0000, moved + ((127 - layout.bias) << 23))
    subnormal = (magnitude.convert(F32) * 2.0 ** (1 - layout.bias - layout.fraction)).bitcast(I32)
    sign = (bits ^ magnitude) << (32 - bit_width(dtype))
    return (select(magnitude < (1 << layout.fraction), subnormal, normal) | sign).bitcast(F32)


def narrow(value: Expr, dtype: DType, mode: RoundMode = NEAREST, saturate: bool = False) -> Expr:
    """The lane of a float type that a float32 or float64 value rounds to, in one rounding.

    Saturation clamps to the finite range and turns NaN into zero.
    """
    source, target = FORMATS[value.dtype], FORMATS[dtype]
    if target.fraction >= source.fraction or (dtype == F32 and mode is NEAREST):
        result = value.convert(dtype)
        if not saturate:
            return canonical(result)
        greatest = const_bits(target.greatest, dtype)
        return select(result.ne(result), 0.0, maximum(minimum(result, greatest), -greatest))
    bits = bits_of(value)
    negative = value.bitcast(signed(value.dtype)) < 0
    magnitude = bits & (sign_bit(value.dtype) - 1)
    # Below the target's normal range the exponent field stops at 1, and more of the fraction is shifted out.
    least_normal = source.bias - target.bias + 1
    exponent = const(1, bits.dtype)
    if least_normal > 1:
        exponent = minimum(maximum(magnitude >> source.fraction, 1), least_normal)
    shift = minimum(source.fraction - target.fraction + least_normal - exponent, source.fraction + 2)
    rounded = _shift_rounding(magnitude - ((exponent - 1) << source.fraction), shift, negative, mode)
    limit = const(target.greatest, bits.dtype)
    if not saturate:
        limit = select(_overflows(magnitude > source.greatest, negative, mode), target.overflow, limit)
    rounded = minimum(rounded, limit)
    invalid = value.ne(value) | rounded.eq(target.nan) if target.overflow == target.nan else value.ne(value)
    sign = (bits ^ magnitude) >> (bit_width(value.dtype) - bit_width(dtype))
    result = select(invalid, 0 if saturate else target.nan, rounded | sign)
    return result.convert(unsigned(dtype)).bitcast(lane_type(dtype))


def _shift_rounding(magnitude: Expr, shift: Expr, negative: Expr, mode: RoundMode) -> Expr:
    dropped = (1 << shift) - 1
    under_half, zero = dropped >> 1, const(0, shift.dtype)
    if mode is RoundMode.CAST_ODD:
        return (magnitude | ((magnitude & dropped) + dropped)) >> shift
    increments = {
        RoundMode.CAST_RINT: under_half + ((magnitude >> shift) & 1),
        RoundMode.CAST_ROUND: under_half + 1,
        RoundMode.CAST_HALF_UP: select(negative, under_half, under_half + 1),
        RoundMode.CAST_FLOOR: select(negative, dropped, zero),
        RoundMode.CAST_CEIL: select(negative, zero, dropped),
        RoundMode.CAST_TRUNC: zero,
    }
    return (magnitude + increments[mode]) >> shift


def _overflows(infinite: Expr, negative: Expr, mode: RoundMode) -> Expr:
    """Whether a value beyond the finite range becomes infinite, and not the greatest finite value."""
    if mode in (RoundMode.CAST_TRUNC, RoundMode.CAST_ODD):
        return infinite
    if mode in (RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL):
        return infinite | (negative if mode is RoundMode.CAST_FLOOR else ~negative)
    return const(True, BOOL)


def rounded_sum(a: Expr, b: Expr, mode: RoundMode) -> Expr:
    """a + b in any mode, if it does not overflow. A sum rounded to odd can be rounded again without harm."""
    total = a + b
    if mode is NEAREST:
        return total
    part = total - a
    error = (a - (total - part)) + (b - part)
    outward = (error > 0.0) ^ (total < 0.0)
    bits = bits_of(total)
    neighbour = select(outward, bits + 1, bits - 1).bitcast(total.dtype)
    tie = (neighbour - total).eq(error + error)
    moves = {
        RoundMode.CAST_ROUND: tie & outward,
        RoundMode.CAST_HALF_UP: tie & (error > 0.0),
        RoundMode.CAST_FLOOR: error < 0.0,
        RoundMode.CAST_CEIL: error > 0.0,
        RoundMode.CAST_TRUNC: ~outward,
        RoundMode.CAST_ODD: (bits & 1).eq(0),
    }
    return select((abs(error) > 0.0) & moves[mode], neighbour, total)


def whole(value: Expr, mode: RoundMode) -> Expr:
    """A float32 or float64 rounded to a whole number of its own type. Zero keeps the value's sign."""
    native = {NEAREST: "rint", RoundMode.CAST_FLOOR: "floor", RoundMode.CAST_CEIL: "ceil"}
    if mode in native:
        return apply(native[mode], value)
    inner = apply("trunc", value)
    rest = value - inner
    steps_out = {
        RoundMode.CAST_TRUNC: const(False, BOOL),
        RoundMode.CAST_ROUND: abs(rest) >= 0.5,
        RoundMode.CAST_HALF_UP: (rest >= 0.5) | (rest < -0.5),
        RoundMode.CAST_ODD: (abs(rest) > 0.0) & (inner * 0.5).eq(apply("trunc", inner * 0.5)),
    }
    return select(steps_out[mode], with_sign_of(abs(inner) + 1.0, value), inner)


def integer_to_float(value: Expr, dtype: DType, mode: RoundMode = NEAREST, saturate: bool = False) -> Expr:
    if dtype in (F32, F64) and (mode is NEAREST or value.dtype.itemsize < dtype.itemsize):
        return value.convert(dtype)
    if value.dtype.itemsize < 8:
        return narrow(value.convert(F32 if value.dtype.itemsize < 4 else F64), dtype, mode, saturate)
    low = value & 0xFFFF_FFFF
    halves = (value - low).convert(F64), low.convert(F64)
    if dtype == F64:
        return rounded_sum(*halves, mode)
    return narrow(rounded_sum(*halves, RoundMode.CAST_ODD), dtype, mode, saturate)


def scalar_as(scalar: Expr, dtype: DType) -> Expr:
    """A scalar operand as a lane of `dtype`. `exact.cast_scalar` states the rule, and is its NumPy twin."""
    lane = lane_type(dtype)
    if scalar.dtype == dtype:
        return const_bits(int(scalar.payload), lane) if scalar.is_const else scalar.convert(lane)
    if dtype == BOOL:
        return scalar.ne(0).convert(lane)
    if not is_float(dtype):
        return scalar.convert(dtype)
    if is_float(scalar.dtype):
        return narrow(scalar, dtype)
    return integer_to_float(scalar.convert(I32) if scalar.dtype == BOOL else scalar, dtype)


def order_key(lane: Expr, dtype: DType, largest: bool) -> Expr:
    """An integer that orders as the element does, with -0 below +0 and every NaN at the losing end."""
    if not is_float(dtype):
        return lane
    return select(is_nan(lane, dtype), losing_key(dtype, largest), _flip_negatives(lane.bitcast(signed(dtype))))


def losing_key(dtype: DType, largest: bool) -> Expr:
    """The key that loses to every other."""
    if dtype.kind == "u":
        return const(0 if largest else -1, dtype)
    if is_float(dtype) and not largest:
        return const(FORMATS[dtype].nan, signed(dtype))
    return const(sign_bit(dtype) - (not largest), signed(dtype))


def from_order_key(key: Expr, dtype: DType, largest: bool) -> Expr:
    if not is_float(dtype):
        return key
    lane = _flip_negatives(key).bitcast(lane_type(dtype))
    return select(key.eq(losing_key(dtype, largest)), nan(dtype), lane) if largest else lane


def _flip_negatives(bits: Expr) -> Expr:
    return bits ^ ((bits >> (bit_width(bits.dtype) - 1)) & (sign_bit(bits.dtype) - 1))
