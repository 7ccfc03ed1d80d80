"""Bitwise operations and shifts."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ptokit.dtypes import I16, I32, INTEGERS, U16, U32, Array, DType, bit_width, unsigned
from ptokit.ir import Expr, select
from ptokit.isa.costs import (
    A5_LIKE_ADD,
    A5_LIKE_NEG,
    DEVICE,
    LIKE_ADD,
    LIKE_MULS,
    MODEL,
    STEPS,
    Cost,
    Costs,
)
from ptokit.isa.examples import Given
from ptokit.isa.families.shared.elementwise import (
    SCALAR,
    SRC,
    SRC0,
    SRC1,
    Operation,
    Source,
    binary,
    elementwise,
    passing_dtype,
    same_shape,
    unary,
    with_scalar,
)
from ptokit.isa.targets import CHIP_INTEGERS, by_target
from ptokit.isa.traits import NOT_IN_PLACE_ON_A2A3, ChipLimits, Computes, Role, Spread, Trait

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


def _logical(computes: Computes, formula: str, ufunc: np.ufunc, function: Callable[..., Expr]) -> Operation:
    return Operation(formula, ufunc, passing_dtype(function), _LOGICAL_TYPES, computes=computes, on_scalars=function)


_AND = _logical(Computes.AND, "{0} & {1}", np.bitwise_and, operator.and_)
_OR = _logical(Computes.OR, "{0} | {1}", np.bitwise_or, operator.or_)
_XOR = _logical(Computes.XOR, "{0} ^ {1}", np.bitwise_xor, operator.xor)
_NOT = _logical(Computes.NOT, "~{0}", np.invert, operator.invert)
_SHL = Operation(
    "{0} << {1}",
    lambda a, b: a << _count(b),
    passing_dtype(operator.lshift),
    _SHIFT_TYPES,
    (_MODULO_WIDTH,),
    traits=Trait.SIGN_BLIND,
    computes=Computes.SHIFT_LEFT,
    on_scalars=operator.lshift,
)
_SHR = Operation(
    "{0} >> {1}, copying the sign bit of a signed type",
    lambda a, b: a >> _count(b),
    passing_dtype(operator.rshift),
    _SHIFT_TYPES,
    (_MODULO_WIDTH,),
    computes=Computes.SHIFT_RIGHT,
    on_scalars=operator.rshift,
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
_COUNTS, _COUNT = SRC1._replace(role=Role.SHIFT_COUNT), SCALAR._replace(role=Role.SHIFT_COUNT)
_COSTS = Costs(Cost(20, 2.03, DEVICE), A5_LIKE_ADD)
_SCALAR_COSTS = Costs(Cost(48, 3, STEPS), A5_LIKE_NEG)
_A2A3_XOR = Cost(80, 8, STEPS)
_XOR_LIMITS = ChipLimits(regions=lambda dst, **others: {"tmp": (dst.rows, dst.cols)})
_LARGE = Given([[64, 100, 7, 1], [256, -64, 255, 40]])

FORMS = (
    binary("TAND", _AND, costs=_COSTS),
    binary("TOR", _OR, costs=_COSTS),
    binary("TXOR", _XOR, scratch=same_shape("dst"), chip=_XOR_LIMITS, costs=Costs(_A2A3_XOR, A5_LIKE_ADD)),
    elementwise("TSHL", "tile-tile", _SHL, SRC0, _COUNTS, costs=LIKE_ADD),
    elementwise("TSHR", "tile-tile", _SHR, SRC0, _COUNTS, costs=LIKE_ADD, example={"src0": _LARGE}),
    unary("TNOT", _NOT, costs=Costs(Cost(20, 2, MODEL), A5_LIKE_NEG)),
    with_scalar("TANDS", _AND, chip=NOT_IN_PLACE_ON_A2A3, costs=_SCALAR_COSTS, example={"scalar": 6}),
    with_scalar("TORS", _OR, chip=NOT_IN_PLACE_ON_A2A3, costs=_SCALAR_COSTS, example={"scalar": 6}),
    with_scalar(
        "TXORS",
        _XOR,
        scratch=same_shape("dst"),
        chip=_XOR_LIMITS._replace(not_in_place=("a2a3",)),
        costs=Costs(_A2A3_XOR, A5_LIKE_NEG),
        example={"scalar": 6},
    ),
    elementwise("TSHLS", "tile-scalar", _SHL, SRC, _COUNT, types=_SCALAR_SHIFT_TYPES, costs=LIKE_MULS),
    elementwise(
        "TSHRS", "tile-scalar", _SHR, SRC, _COUNT, types=_SCALAR_SHIFT_TYPES, costs=LIKE_MULS, example={"src": _LARGE}
    ),
    elementwise("TSLL", "tile-scalar", _SLL, SRC, _SHAMT, extension=True),
    elementwise("TSRL", "tile-scalar", _SRL, SRC, _SHAMT, extension=True, example={"src": _LARGE}),
)
