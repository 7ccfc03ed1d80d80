"""Python's arithmetic on run-time scalars: bool, int64, uint64 and float64, promoted in that order."""

import functools
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, F64, I64, U64, DType, is_float
from ptokit.errors import Fault
from ptokit.lang import mixed
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import kinds
from ptokit.lang.tiles.kinds import TileValue
from ptokit.lang.values import BUFFERS, Opaque


def is_scalar(value: Any) -> bool:
    return isinstance(value, (ir.Expr, int, float)) or (
        isinstance(value, np.generic) and (value.dtype.kind in "biu" or is_float(value.dtype))
    )


def scalar_type(element: DType) -> DType:
    """The scalar type that holds every value of an element type."""
    return F64 if is_float(element) else element if element in (U64, BOOL) else I64


def lift(value: Any) -> ir.Expr:
    if isinstance(value, ir.Expr):
        return value
    if not is_scalar(value):
        raise Fault(f"expected a number here, not {describe(value)}")
    if isinstance(value, np.generic):
        dtype = scalar_type(value.dtype)
        return ir.const(float(value) if dtype == F64 else value.item(), dtype)
    if isinstance(value, bool | float):
        return ir.const(value, BOOL if isinstance(value, bool) else F64)
    if not -(2**63) <= value < 2**64:
        raise Fault(f"{value} does not fit in a 64-bit scalar")
    return ir.const(value, I64 if value < 2**63 else U64)


def lower(value: ir.Expr) -> Any:
    """A folded expression as the Python number that it is."""
    return value.value if value.is_const and value.dtype != U64 else value


def describe(value: Any) -> str:
    if isinstance(value, TileValue):
        return kinds.describe(value)
    if isinstance(value, ir.View):
        return "a view of a tensor (bring it into a tile with pto.load)"
    if isinstance(value, Opaque):
        return value.noun
    if value is None:
        return "None"
    return f"a run-time {value.dtype}" if isinstance(value, ir.Expr) else f"a {type(value).__name__}"


def promote(*values: Any, least: DType = BOOL) -> list[ir.Expr]:
    lifted = [lift(value) for value in values]
    dtype = mixed.widest([least, *[value.dtype for value in lifted]])
    return [value.convert(dtype) for value in lifted]


def integer(value: Any, role: str) -> ir.Expr:
    lifted = lift(value)
    if lifted.dtype == F64:
        raise Fault(f"{role} must be an integer, not a float; use // or int()")
    return lifted.convert(I64)


def truth(value: Any) -> ir.Expr:
    if isinstance(value, kinds.Mask):
        raise Fault(
            "a mask has a truth for each position, and not one; combine masks with &, | and ~, "
            "choose by one with pto.where, or test mask.any() or mask.all()"
        )
    if isinstance(value, BUFFERS):
        raise Fault("a tile or a view has no truth value; test one element, such as tile[0, 0]")
    if not isinstance(value, ir.Expr):
        return ir.TRUE if value else ir.FALSE
    return value if value.dtype == BOOL else value.ne(0)


def binary(builder: Builder, op: str, left: Any, right: Any) -> ir.Expr:
    if op == "pow":
        return _power(builder, left, right)
    if op == "matmul":
        raise Fault("`@` takes two tiles; make them with pto.load")
    least = BOOL if op in ("and", "or", "xor") else F64 if op == "div" else I64
    operands = [lift(left), lift(right)]
    a, b = promote(*operands, least=least)
    if a.dtype == F64 and op not in ("add", "sub", "mul", "div"):
        raise Fault("this operator takes integers at run time; convert with int()")
    if op in ("floordiv", "mod"):
        builder.check(b.ne(0), "division by zero")
        for operand in operands if a.dtype == U64 else ():
            message = "// and % cannot mix {} with a uint64, since it is negative; convert with np.int64()"
            builder.check(mixed.fits(operand, U64), message, operand)
    if op in ("shl", "shr"):
        builder.check(b.convert(U64) < 64, "a shift by {} is outside 0 to 63", b.convert(I64))
        if op == "shr" and operands[0].dtype == I64:
            return mixed.plain(builder, ir.apply(op, a.convert(I64), b.convert(I64)))
    return mixed.result(builder, op, ir.apply(op, a, b), operands, least)


def _power(builder: Builder, base: Any, exponent: Any) -> ir.Expr:
    if not isinstance(exponent, int | np.integer) or not 0 <= exponent <= 64:
        raise Fault("** takes a constant exponent from 0 to 64 at run time; write 1 << n for a power of two")
    one = ir.const(1, mixed.widest((I64, lift(base).dtype)))
    factors = [unary(builder, "pos", lift(base))] * exponent or [one]
    return builder.fold(functools.partial(binary, builder, "mul"), factors)


def unary(builder: Builder, op: str, value: ir.Expr) -> ir.Expr:
    if op == "not" and value.dtype == F64:
        raise Fault("~ takes an integer; convert with int()")
    (number,) = promote(value, least=I64)
    return mixed.result(builder, op, number if op == "pos" else ir.apply(op, number), [value], I64)


def compare(op: str, left: Any, right: Any) -> ir.Expr:
    """Exact, whatever the two types."""
    if op in ("gt", "ge"):
        return compare("lt" if op == "gt" else "le", right, left)
    a, b = lift(left), lift(right)
    result = ir.apply(op, *promote(a, b, least=I64))
    if a.dtype == b.dtype or BOOL in (a.dtype, b.dtype):
        return result
    if F64 not in (a.dtype, b.dtype):  # A negative number is below every uint64.
        negative = (a if a.dtype == I64 else b) < 0
        settled = op == "ne" or (op != "eq" and a.dtype == I64)
        return result | negative if settled else result & ~negative
    whole, real = (b, a) if a.dtype == F64 else (a, b)
    if mixed.fits(whole, F64) is ir.TRUE or (real.is_const and not abs(real.value) >= mixed.EXACT_IN_A_FLOAT):
        return result
    # Rounding the integer matters only where it then equals the float, which is thus whole, or just past the type.
    exact = ir.apply(op, a.convert(whole.dtype), b.convert(whole.dtype))
    is_past = real >= float(np.iinfo(whole.dtype).max)
    if_past = ir.const(op == "ne" or (op != "eq" and whole is a), BOOL)
    return ir.select(whole.convert(F64).eq(real), ir.select(is_past, if_past, exact), result)


def to_integer(builder: Builder, value: ir.Expr, dtype: DType = I64) -> ir.Expr:
    """Towards zero. A float must have such an integer, as in Python, and the type must hold it."""
    if value.dtype == F64:
        value = builder.name("real", value)
        above = value > -1.0 if dtype == U64 else value >= -(2.0**63)
        message = (
            f"this float is NaN, infinite or beyond {dtype}, so it has no integer (the nearest is {{}}); "
            "test it with math.isfinite(), or limit it with min() and max()"
        )
        builder.check(above & (value < float(np.iinfo(dtype).max)), message, value.convert(dtype))
    return mixed.plain(builder, value.convert(dtype))
