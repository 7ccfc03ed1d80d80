"""Python's arithmetic on run-time scalars: bool, int64, uint64 and float64, promoted in that order."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, F64, I64, U64, DType, is_float
from ptokit.errors import Fault
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import kinds
from ptokit.lang.tiles.kinds import TileValue

_PROMOTION = (BOOL, I64, U64, F64)


def is_scalar(value: Any) -> bool:
    return isinstance(value, ir.Expr | int | float) or (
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
    return f"a run-time {value.dtype}" if isinstance(value, ir.Expr) else f"a {type(value).__name__}"


def common_type(dtypes: Iterable[DType]) -> DType:
    return max(dtypes, key=_PROMOTION.index)


def promote(*values: Any, least: DType = BOOL) -> list[ir.Expr]:
    lifted = [lift(value) for value in values]
    dtype = common_type([least, *(value.dtype for value in lifted)])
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
    if isinstance(value, TileValue | ir.View):
        raise Fault("a tile or a view has no truth value; test one element, such as tile[0, 0]")
    if not isinstance(value, ir.Expr):
        return ir.TRUE if value else ir.FALSE
    return value if value.dtype == BOOL else value.ne(0)


def binary(builder: Builder, op: str, left: Any, right: Any) -> ir.Expr:
    if op == "pow":
        return _power(left, right)
    least = BOOL if op in ("and", "or", "xor") else F64 if op == "div" else I64
    a, b = promote(left, right, least=least)
    if a.dtype == F64 and op not in ("add", "sub", "mul", "div"):
        raise Fault("this operator takes integers at run time; convert with int()")
    if op in ("floordiv", "mod"):
        builder.check(b.ne(0), "division by zero")
    if op in ("shl", "shr"):
        builder.check(b.convert(U64) < 64, "a shift by {} is outside 0 to 63", b.convert(I64))
        if op == "shr" and lift(left).dtype == I64:
            a, b = a.convert(I64), b.convert(I64)
    return ir.apply(op, a, b)


def _power(base: Any, exponent: Any) -> ir.Expr:
    if not isinstance(exponent, int) or not 0 <= exponent <= 64:
        raise Fault("** takes a constant exponent from 0 to 64 at run time; write 1 << n for a power of two")
    result, factor = promote(1, base)
    for _ in range(exponent):
        result = result * factor
    return result


def unary(op: str, value: ir.Expr) -> ir.Expr:
    if op == "not" and value.dtype == F64:
        raise Fault("~ takes an integer; convert with int()")
    return ir.apply(op, *promote(value, least=I64))


def compare(op: str, left: Any, right: Any) -> ir.Expr:
    if op in ("gt", "ge"):
        return compare("lt" if op == "gt" else "le", right, left)
    a, b = lift(left), lift(right)
    result = ir.apply(op, *promote(a, b, least=I64))
    if {a.dtype, b.dtype} == {I64, U64}:  # A negative number is below every uint64.
        negative = (a if a.dtype == I64 else b) < 0
        settled = op == "ne" or (op != "eq" and a.dtype == I64)
        return result | negative if settled else result & ~negative
    return result
