"""The instructions whose float results are approximate. The references round NumPy's float64 result."""

from collections.abc import Callable

import numpy as np

from ptokit.dtypes import BF16, F16, F32, F64, FLOATS, U64, Array, is_float
from ptokit.ir import apply
from ptokit.isa.costs import (
    A5_LIKE_DIV,
    DEVICE,
    SCALAR_LOOP,
    STEPS,
    TESTS,
    Cost,
    Costs,
    Unit,
)
from ptokit.isa.examples import Given
from ptokit.isa.families.arithmetic import SQUARES
from ptokit.isa.families.shared.elementwise import (
    Operation,
    binary,
    same_shape,
    unary,
    with_scalar,
)
from ptokit.isa.numerics import exact, polynomials
from ptokit.isa.numerics import operations as ops
from ptokit.isa.targets import CHIP_FLOATS, CHIP_INTEGERS, NUMBERS, by_target
from ptokit.isa.traits import NOT_IN_PLACE, NOT_IN_PLACE_ON_A2A3, Trait

_TYPES = by_target(FLOATS, CHIP_FLOATS, CHIP_FLOATS)
_APPROXIMATE = "Back ends may differ within the stated error; zeros, infinities and NaNs follow C's function."
_NARROW = {F16: 0.501, BF16: 0.501}


def _in_float64(function: Callable[..., Array]) -> Callable[..., Array]:
    def compute(*values: Array) -> Array:
        wide, dtype = function(*[value.astype(F64) for value in values]), values[0].dtype
        return exact.canonical(wide.astype(F32)) if dtype == F32 else exact.to_float(wide, dtype)

    return compute


def _power(base: Array, exponent: Array) -> Array:
    if is_float(base.dtype):
        return _in_float64(np.float_power)(exact.canonical(base), exact.canonical(exponent))
    wrapped: Array = np.power(base.astype(U64), exponent.astype(U64)).astype(base.dtype)
    wrapped[(exponent < 0) & (np.abs(base) != 1)] = 0
    return wrapped


_EXP = Operation(
    "exp({0})",
    _in_float64(np.exp),
    ops.in_float(polynomials.exp),
    _TYPES,
    (_APPROXIMATE,),
    _NARROW | {F32: 1.0, F64: 1.0},
)
EXPDIF = _EXP._replace(
    formula="exp({0} - {1})",
    numpy=lambda a, b: _EXP.numpy(ops.subtract(a, b)),
    lanes=lambda dtype, a, b: _EXP.lanes(dtype, a - b if a.dtype == dtype else ops.subtract_lanes(dtype, a, b)),
    rulings=(_APPROXIMATE, "The difference is rounded to the element type first, as by TSUB and then TEXP."),
)
_LOG = _EXP._replace(formula="ln({0})", numpy=_in_float64(np.log), lanes=ops.in_float(polynomials.log))
_RSQRT = Operation(
    "1 / √{0}",
    _in_float64(lambda a: 1 / np.sqrt(a)),
    ops.in_float(lambda a: 1.0 / apply("sqrt", a)),
    _TYPES,
    (_APPROXIMATE,),
    _NARROW | {F32: 1.5, F64: 1.5},
    traits=Trait.INEXACT_ON_CHIP,
)
_POW = Operation(
    "{0} ** {1}",
    _power,
    ops.in_float(polynomials.power, polynomials.integer_power),
    by_target(NUMBERS, (*CHIP_INTEGERS, *CHIP_FLOATS), (*CHIP_INTEGERS, F32)),
    (_APPROXIMATE, "Integers wrap, and a negative integer exponent gives 0 unless the base is 1 or -1."),
    _NARROW | {F32: 0.501, F64: 1.5},
)
_POW_COSTS = Costs(Cost(120, 8, SCALAR_LOOP, Unit.ELEMENT), Cost(100, 24, STEPS, per_row=4))
EXPONENTS = Given([[0, 1, 2, 3], [-1, 0.5, 2, 1]])

FORMS = (
    unary(
        "TEXP",
        _EXP,
        costs=Costs(Cost(31, 2, DEVICE), Cost(60.3, 1.81, TESTS, per_row=2.89)),
        example={"src": EXPONENTS},
    ),
    unary("TLOG", _LOG, costs=Costs(Cost(33, 2, DEVICE), A5_LIKE_DIV), example=SQUARES),
    unary(
        "TRSQRT",
        _RSQRT,
        scratch_at=2,
        chip=NOT_IN_PLACE_ON_A2A3,
        costs=Costs(Cost(24, 1.07, DEVICE), Cost(75.8, 4, TESTS)),
        example=SQUARES,
    ),
    binary(
        "TPOW",
        _POW,
        scratch=same_shape("dst"),
        chip=NOT_IN_PLACE,
        costs=_POW_COSTS,
        example={"src0": Given([[2, 3, 4, 5], [2, 9, 10, 7]]), "src1": EXPONENTS},
    ),
    with_scalar("TPOWS", _POW, scratch=same_shape("dst"), chip=NOT_IN_PLACE, costs=_POW_COSTS),
)
