"""Bitwise operations and shifts."""

import operator
from typing import Any

import numpy as np

from ptokit.dtypes import I16, I32, INTEGERS, U16, U32, Array, DType, bit_width, unsigned
from ptokit.ir import Expr, select
from ptokit.isa.families.elementwise import (
    SCALAR,
    SRC,
    SRC0,
    SRC1,
    Operation,
    Source,
    Spread,
    elementwise,
    passing_dtype,
    same_shape,
)
from ptokit.isa.targets import CHIP_INTEGERS, by_target

_LOGICAL_TYPES = by_target(INTEGERS, CHIP_INTEGERS, CHIP_INTEGERS)
_SHIFT_TYPES = by_target(INTEGERS, INTEGERS, CHIP_INTEGERS)
_SCALAR_SHIFT_TYPES = by_target(INTEGERS, INTEGERS, (I16, I32, U16, U32))
_MODULO_WIDTH = "The count is taken modulo the element's width, as the formal specification says."
_MODULO_32 = "The count is taken modulo 32, or 64 for 64-bit types, so it can shift a narrower element to zero."


def _count(count: Array) -> Array:
    return count % bit_width(count.dtype)


def _shift_whole(values: Array, shamt: Array, shift: Any) -> Array:
    count = (shamt % max(bit_width(values.dtype), 32)).astype(np.uint64)
    shifted: Array = shift(values.view(unsigned(values.dtype)).astype(np.uint64), count)
    return shifted.astype(values.dtype)


def _shift_whole_lanes(dtype: DType, lane: Expr, shamt: Expr, shift: Any) -> Expr:
    bits = lane.convert(unsigned(dtype))
    shifted: Expr = shift(bits, shamt.convert(bits.dtype)).convert(dtype)
    return shifted if dtype.itemsize >= 4 else select((shamt & 31) < bit_width(dtype), shifted, 0)


_AND = Operation("{0} & {1}", np.bitwise_and, passing_dtype(operator.and_), _LOGICAL_TYPES)
_OR = Operation("{0} | {1}", np.bitwise_or, passing_dtype(operator.or_), _LOGICAL_TYPES)
_XOR = Operation("{0} ^ {1}", np.bitwise_xor, passing_dtype(operator.xor), _LOGICAL_TYPES)
_NOT = Operation("~{0}", np.invert, passing_dtype(operator.invert), _LOGICAL_TYPES)
_SHL = Operation(
    "{0} << {1}", lambda a, b: a << _count(b), passing_dtype(operator.lshift), _SHIFT_TYPES, (_MODULO_WIDTH,)
)
_SHR = Operation(
    "{0} >> {1}, copying the sign bit of a signed type",
    lambda a, b: a >> _count(b),
    passing_dtype(operator.rshift),
    _SHIFT_TYPES,
    (_MODULO_WIDTH,),
)
_SLL = Operation(
    "{0} << {1}",
    lambda a, shamt: _shift_whole(a, shamt, np.left_shift),
    lambda dtype, a, shamt: _shift_whole_lanes(dtype, a, shamt, operator.lshift),
    _SCALAR_SHIFT_TYPES,
    (_MODULO_32,),
)
_SRL = Operation(
    "{0} >> {1}, filling with zeros on signed types too",
    lambda a, shamt: _shift_whole(a, shamt, np.right_shift),
    lambda dtype, a, shamt: _shift_whole_lanes(dtype, a, shamt, operator.rshift),
    _SCALAR_SHIFT_TYPES,
    (_MODULO_32,),
)
_SHAMT = Source("shamt", Spread.SCALAR, like=None)

FORMS = (
    elementwise("TAND", "tile-tile", _AND, SRC0, SRC1),
    elementwise("TOR", "tile-tile", _OR, SRC0, SRC1),
    elementwise("TXOR", "tile-tile", _XOR, SRC0, SRC1, scratch=same_shape("dst")),
    elementwise("TSHL", "tile-tile", _SHL, SRC0, SRC1),
    elementwise("TSHR", "tile-tile", _SHR, SRC0, SRC1),
    elementwise("TNOT", "unary", _NOT, SRC),
    elementwise("TANDS", "tile-scalar", _AND, SRC, SCALAR),
    elementwise("TORS", "tile-scalar", _OR, SRC, SCALAR),
    elementwise("TXORS", "tile-scalar", _XOR, SRC, SCALAR, scratch=same_shape("dst")),
    elementwise("TSHLS", "tile-scalar", _SHL, SRC, SCALAR, types=_SCALAR_SHIFT_TYPES),
    elementwise("TSHRS", "tile-scalar", _SHR, SRC, SCALAR, types=_SCALAR_SHIFT_TYPES),
    elementwise("TSLL", "tile-scalar", _SLL, SRC, _SHAMT, extension=True),
    elementwise("TSRL", "tile-scalar", _SRL, SRC, _SHAMT, extension=True),
)
