"""Arithmetic on one element, written twice so that each tests the other: in NumPy, and in the IR.

A *lane* is one element as an IR expression; native code computes a vector of them at once.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ptokit.dtypes import BF16, F16, F32, F64, Array, DType, is_float, signed, unsigned
from ptokit.ir import Expr, apply, maximum, minimum, select
from ptokit.isa.enums import RoundMode
from ptokit.isa.numerics import exact, formats

# The NumPy meanings.


def rounded(function: Callable[..., Array]) -> Callable[..., Array]:
    """Make integers wrap and floats round once. Narrow floats compute in float64, whose error is too small to show."""

    def compute(*values: Array) -> Array:
        dtype = values[0].dtype
        if dtype in (F32, F64):
            return exact.canonical(function(*values))
        if not is_float(dtype):
            return function(*values)
        return exact.to_float(function(*(value.astype(F64) for value in values)), dtype)

    return compute


add, subtract, multiply = rounded(np.add), rounded(np.subtract), rounded(np.multiply)


@rounded
def divide(a: Array, b: Array) -> Array:
    quotient: Array = a / b if is_float(a.dtype) else (a - np.fmod(a, b)) // b
    return quotient


def extreme(a: Array, b: Array, largest: bool) -> Array:
    if not is_float(a.dtype):
        result: Array = np.maximum(a, b) if largest else np.minimum(a, b)
        return result
    return exact.canonical(np.where(beats(a, b, largest), a, b))


def beats(a: Array, b: Array, largest: bool) -> Array:
    """Whether a is strictly the better of the two: -0 is below +0, and a number is better than a NaN."""
    low, high = (b, a) if largest else (a, b)
    better: Array = low < high
    if is_float(a.dtype):
        better |= ((a == b) & np.signbit(low) & ~np.signbit(high)) | (np.isnan(b) & ~np.isnan(a))
    return better


def with_sign_bit(a: Array, change: Callable[[Array, Any], Array]) -> Array:
    bits = unsigned(a.dtype)
    return change(a.view(bits), np.array(-0.0, a.dtype).view(bits)).view(a.dtype)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    if not is_float(a.dtype):
        wrapped: Array = a * b + c
        return wrapped
    if a.dtype == F64:
        return exact.canonical(np.vectorize(_fused_float64, otypes=[F64])(a, b, c))
    # The product is exact in float64. An inexact sum moves to its odd neighbour, which then rounds as it should.
    product, addend = a.astype(F64) * b.astype(F64), c.astype(F64)
    total = product + addend
    lost = np.where(np.abs(product) < np.abs(addend), product - (total - addend), addend - (total - product))
    moves = np.isfinite(total) & (lost != 0) & (total.view(np.uint64) % 2 == 0)
    return exact.to_float(np.where(moves, np.nextafter(total, np.copysign(math.inf, lost)), total), a.dtype)


def _fused_float64(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    (a_top, a_bottom), (b_top, b_bottom), (c_top, c_bottom) = (x.as_integer_ratio() for x in (a, b, c))
    top = a_top * b_top * c_bottom + c_top * a_bottom * b_bottom
    try:
        return top / (a_bottom * b_bottom * c_bottom)
    except OverflowError:
        return math.inf if top > 0 else -math.inf


# The lane expressions.


def in_float(function: Callable[..., Expr], integer: Callable[..., Expr] | None = None) -> Callable[..., Expr]:
    """Narrow floats compute in float32, which has digits enough that rounding twice changes nothing."""

    def build(dtype: DType, *operands: Expr) -> Expr:
        if not is_float(dtype):
            return (integer or function)(*operands)
        return formats.narrow(function(*(formats.widen(operand, dtype) for operand in operands)), dtype)

    return build


add_lanes, subtract_lanes, multiply_lanes = in_float(operator.add), in_float(operator.sub), in_float(operator.mul)


def quotient_lanes(a: Expr, b: Expr) -> Expr:
    """Integer division toward zero, which cannot trap whatever a lane holds."""
    if b.is_const and b.payload > 0:
        return a / b
    if a.dtype.itemsize == 8:
        minus_one = b.eq(-1) & (a.dtype.kind == "i")
        return select(minus_one, -a, a / select(minus_one | b.eq(0), 1, b))
    # Vector units divide only floats. Adding 1.5 times a power of two leaves a whole number in the low bits.
    work = F64 if a.dtype.itemsize == 4 else F32
    quotient = apply("trunc", a.convert(work) / b.convert(work))
    return (quotient + 1.5 * 2.0 ** formats.FORMATS[work].fraction).bitcast(signed(work)).convert(a.dtype)


def fmod_lanes(a: Expr, b: Expr) -> Expr:
    return apply("rem", a, b) if is_float(a.dtype) else a - quotient_lanes(a, b) * b


def remainder_lanes(a: Expr, b: Expr) -> Expr:
    rest = fmod_lanes(a, b)
    if a.dtype.kind == "u":
        return rest
    moved = select(rest.ne(0) & ((rest < 0) ^ (b < 0)), rest + b, rest)
    return formats.with_sign_of(abs(moved), b) if is_float(a.dtype) else moved


def root_lanes(a: Expr) -> Expr:
    """A square root that tests the sign itself, since LLVM would optimise away a test of the result for NaN."""
    return select(a < 0.0, math.nan, formats.with_sign_of(apply("sqrt", abs(a)), a))


def extreme_lanes(dtype: DType, a: Expr, b: Expr, largest: bool) -> Expr:
    keys = (formats.order_key(lane, dtype, largest) for lane in (a, b))
    return formats.from_order_key((maximum if largest else minimum)(*keys), dtype, largest)


def negate_lanes(dtype: DType, a: Expr) -> Expr:
    return (formats.bits_of(a) ^ formats.sign_bit(dtype)).bitcast(a.dtype) if is_float(dtype) else -a


def absolute_lanes(dtype: DType, a: Expr) -> Expr:
    if is_float(dtype):
        return (formats.bits_of(a) & (formats.sign_bit(dtype) - 1)).bitcast(a.dtype)
    return a if dtype.kind == "u" else abs(a)


def relu_lanes(dtype: DType, a: Expr) -> Expr:
    if not is_float(dtype):
        return maximum(a, 0)
    return select(formats.is_nan(a, dtype), formats.nan(dtype), maximum(a.bitcast(signed(dtype)), 0).bitcast(a.dtype))


def fused_lanes(dtype: DType, *operands: Expr) -> Expr:
    if not is_float(dtype):
        return operands[0] * operands[1] + operands[2]
    if dtype not in (F16, BF16):
        return formats.canonical(apply("fma", *operands))
    a, b, c = (formats.widen(operand, dtype).convert(F32 if dtype == F16 else F64) for operand in operands)
    return formats.narrow(formats.rounded_sum(a * b, c, RoundMode.CAST_ODD), dtype)
