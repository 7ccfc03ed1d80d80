"""Arithmetic, element by element: on two tiles, on one, and on a tile and a scalar."""

import functools
import operator

import numpy as np

from ptokit.dtypes import BF16, ELEMENT_TYPES, F16, F32, FLOATS, I8, I16, I32, I64, U8, U16, U32, U64, DType
from ptokit.ir import Pipe, Tile, TileType, apply, maximum, minimum, select
from ptokit.isa.costs import (
    A2A3_LIKE_MULS,
    A5_LIKE_ADD,
    A5_LIKE_DIV,
    A5_LIKE_NEG,
    DEVICE,
    LIKE_ADD,
    MAT_FILL,
    MODEL,
    STEPS,
    TESTS,
    Cost,
    Costs,
)
from ptokit.isa.examples import Given
from ptokit.isa.families.shared.elementwise import (
    DST,
    OLD_DST,
    SCALAR,
    SRC,
    SRC0,
    SRC1,
    SRC2,
    Operation,
    binary,
    elementwise,
    family_costs,
    unary,
    with_scalar,
)
from ptokit.isa.numerics import exact, formats
from ptokit.isa.numerics import operations as ops
from ptokit.isa.targets import A2A3_NUMBERS, A5_NUMBERS, CHIP_FLOATS, CHIP_NUMBERS, NUMBERS, aligned, by_target
from ptokit.isa.traits import NOT_IN_PLACE, NOT_IN_PLACE_ON_A2A3, Computes, Trait

IEEE = "Floats are IEEE 754, rounded to nearest even with subnormals kept, and a NaN result is the canonical NaN."
_COMMON = by_target(NUMBERS, A5_NUMBERS, A2A3_NUMBERS)
_CHIP_FLOATS_ONLY = by_target(NUMBERS, CHIP_FLOATS, CHIP_FLOATS)
_DIVISIBLE = (I16, I32, I64, U16, U32, U64, F16, F32)

ADD = Operation(
    "{0} + {1}",
    ops.add,
    ops.add_lanes,
    _COMMON,
    (IEEE,),
    traits=Trait.SIGN_BLIND,
    computes=Computes.SUM,
    on_scalars=operator.add,
)
SUB = Operation(
    "{0} - {1}",
    ops.subtract,
    ops.subtract_lanes,
    _COMMON,
    (IEEE,),
    traits=Trait.SIGN_BLIND,
    computes=Computes.DIFFERENCE,
    on_scalars=operator.sub,
)
MUL = Operation(
    "{0} * {1}",
    ops.multiply,
    ops.multiply_lanes,
    by_target(NUMBERS, (*_DIVISIBLE, BF16), A2A3_NUMBERS),
    (IEEE,),
    traits=Trait.SIGN_BLIND,
    computes=Computes.PRODUCT,
    on_scalars=operator.mul,
)
DIV = Operation(
    "{0} / {1}",
    ops.divide,
    ops.in_float(operator.truediv, ops.quotient_lanes),
    by_target(NUMBERS, _DIVISIBLE, CHIP_FLOATS),
    (IEEE, "Integers round toward zero, and the most negative value divided by -1 is itself."),
    divides=True,
    traits=Trait.INEXACT_ON_CHIP,
    on_scalars=operator.truediv,
)
_REM = Operation(
    "the remainder of {0} / {1} that has the divisor's sign",
    ops.rounded(np.remainder),
    ops.in_float(ops.remainder_lanes),
    by_target(NUMBERS, _DIVISIBLE, (I32, F32)),
    ("On floats this is Python's %, rounded once; a zero divisor gives NaN.",),
    divides=True,
    traits=Trait.INEXACT_ON_CHIP,
    on_scalars=operator.mod,
)
_FMOD = Operation(
    "the remainder of {0} / {1} that has the dividend's sign",
    ops.rounded(np.fmod),
    ops.in_float(ops.fmod_lanes),
    by_target(NUMBERS, CHIP_FLOATS, (F32,)),
    ("On floats this is C's fmod, which is exact; a zero divisor gives NaN.",),
    divides=True,
    traits=Trait.INEXACT_ON_CHIP,
    on_scalars=functools.partial(apply, "rem"),
)
EXTREMES = "A number beats a NaN, two NaNs give the canonical NaN, and -0 is below +0."
MIN, MAX = (
    Operation(
        f"{name}({{0}}, {{1}})",
        functools.partial(ops.extreme, largest=name == "max"),
        functools.partial(ops.extreme_lanes, largest=name == "max"),
        _COMMON,
        (EXTREMES,),
        traits=Trait.ORDERS,
        computes=Computes.GREATEST if name == "max" else Computes.LEAST,
        on_scalars=maximum if name == "max" else minimum,
    )
    for name in ("min", "max")
)
_LEAKY = Operation(
    "{0} if it is above zero, else {0} * {1}",
    lambda a, b: np.where(a > 0, a, ops.multiply(a, b)),
    lambda dtype, a, b: select(formats.widen(a, dtype) > 0, a, ops.multiply_lanes(dtype, a, b)),
    _CHIP_FLOATS_ONLY,
    (IEEE,),
)

_SIGN_ONLY = "A float changes only in its sign bit, and the most negative integer stays as it is."
_ABS = Operation(
    "|{0}|",
    lambda a: ops.with_sign_bit(a, lambda bits, sign: bits & ~sign) if a.dtype in FLOATS else np.abs(a),
    ops.absolute_lanes,
    by_target(NUMBERS, (I8, I16, I32, F16, F32), CHIP_FLOATS),
    (_SIGN_ONLY,),
    on_scalars=operator.abs,
)
_NEG = Operation(
    "-{0}",
    lambda a: ops.with_sign_bit(a, operator.xor) if a.dtype in FLOATS else -a,
    ops.negate_lanes,
    by_target(NUMBERS, (I16, I32, U16, U32, F16, BF16, F32), A2A3_NUMBERS),
    (_SIGN_ONLY,),
    traits=Trait.SIGN_BLIND,
    on_scalars=operator.neg,
)
_RELU = Operation(
    "max({0}, 0)",
    lambda a: exact.canonical(np.where(a <= 0, np.zeros_like(a), a)) if a.dtype in FLOATS else np.maximum(a, 0),
    ops.relu_lanes,
    by_target(NUMBERS, (I32, F16, F32), (I32, F16, F32)),
    ("-0 gives +0, and a NaN gives the canonical NaN.",),
    on_scalars=lambda a: maximum(a, 0),
)
_FLOAT_ONLY = by_target(FLOATS, CHIP_FLOATS, CHIP_FLOATS)
_SQRT = Operation(
    "√{0}", ops.rounded(np.sqrt), ops.in_float(ops.root_lanes), _FLOAT_ONLY, (IEEE,), traits=Trait.INEXACT_ON_CHIP
)
_RECIP = Operation(
    "1 / {0}",
    ops.rounded(np.reciprocal),
    ops.in_float(lambda a: 1.0 / a),
    _FLOAT_ONLY,
    (IEEE,),
    traits=Trait.INEXACT_ON_CHIP,
)

_FMA = Operation(
    "{0} * {1} + {2}",
    ops.fused_multiply_add,
    ops.fused_lanes,
    _CHIP_FLOATS_ONLY,
    (IEEE, "The product and the sum are fused: a float result is rounded once."),
)
_ACCUMULATE = Operation(
    "{0} * {1} + {2}",
    lambda a, b, c: ops.add(ops.multiply(a, b), c),
    lambda dtype, a, b, c: ops.add_lanes(dtype, ops.multiply_lanes(dtype, a, b), c),
    _CHIP_FLOATS_ONLY,
    (IEEE, "PTO does not define this instruction as fused, so a float product is rounded before it is added."),
    traits=Trait.INEXACT_ON_CHIP,
)
COPY = Operation(
    "{0}",
    np.array,
    lambda dtype, a: a,
    by_target(ELEMENT_TYPES, A5_NUMBERS, CHIP_NUMBERS),
    traits=Trait.COPIES_BITS,
    computes=Computes.COPY,
    on_scalars=lambda a: a,
)

_SCALAR_DIVISION_TYPES = by_target(NUMBERS, _DIVISIBLE, A2A3_NUMBERS)


def _remainder_scratch(dst: Tile, **others: object) -> tuple[DType, tuple[int, int]]:
    """One row of dst, and two words for each 64 of its elements."""
    return dst.dtype, (1, aligned(dst.shape[1] + 2 * -(-dst.shape[1] // 64), dst.dtype))


def _leaky_scratch(dst: Tile, **others: object) -> tuple[DType, tuple[int, int]]:
    """A predicate for dst, and one more row."""
    return U8, (dst.shape[0] + 1, aligned(-(-dst.shape[1] // 8), U8))


_SUM_COSTS = Costs(Cost(24, 2.11, DEVICE), Cost(48.3, 1.66, TESTS, per_row=3.65))
_SCALAR_SUM_COSTS = Costs(Cost(31, 1, MODEL), A5_LIKE_NEG)
_SCALAR_MAX_COSTS = Costs(Cost(23, 1, DEVICE), A5_LIKE_NEG)
_SCALAR_DIVISION_COSTS = Costs(Cost(55, 5, STEPS), Cost(61.9, 1.84, TESTS, per_row=2.85))
_FMOD_COSTS = Costs(Cost(0, 10, STEPS, per_row=110), Cost(80, 8, STEPS, per_row=4))
_REM_COSTS = _FMOD_COSTS._replace(a2a3=Cost(0, 20, STEPS, per_row=250))
VEC_FILL_COSTS = family_costs("tile-scalar", Costs(Cost(24, 1, MODEL), A5_LIKE_NEG))
SQUARES = {"src": Given([[1, 4, 9, 16], [0.25, 2, 25, 100]])}

FORMS = (
    binary("TADD", ADD, costs=_SUM_COSTS),
    binary("TSUB", SUB, costs=_SUM_COSTS),
    binary("TMUL", MUL, costs=Costs(Cost(25, 2.3, DEVICE), Cost(49.1, 1.64, TESTS, per_row=3.7))),
    binary("TMIN", MIN, costs=LIKE_ADD),
    binary("TMAX", MAX, costs=Costs(Cost(23, 2.01, DEVICE), A5_LIKE_ADD)),
    binary("TDIV", DIV, costs=Costs(Cost(31, 4.03, DEVICE), A5_LIKE_DIV)),
    binary(
        "TFMOD",
        _FMOD,
        distinct_on_chip=(("dst", "src0"),),
        chip=NOT_IN_PLACE,
        costs=_FMOD_COSTS,
        constraints=("With a target, dst may not be src0, since the chips then give zeros.",),
    ),
    binary("TREM", _REM, scratch=_remainder_scratch, chip=NOT_IN_PLACE_ON_A2A3, costs=_REM_COSTS),
    binary("TPRELU", _LEAKY, scratch=_leaky_scratch, chip=NOT_IN_PLACE, costs=Costs(Cost(80, 6, STEPS), A5_LIKE_ADD)),
    elementwise("TFMA", "tile-tile", _FMA, SRC0, SRC1, SRC2, extension=True),
    elementwise("TMADD", "tile-tile", _FMA, SRC0, OLD_DST, SRC1, costs=LIKE_ADD),
    elementwise("TMULA", "tile-tile", _ACCUMULATE, SRC0, SRC1, OLD_DST, costs=LIKE_ADD),
    unary("TABS", _ABS, costs=Costs(Cost(29, 1, MODEL), A5_LIKE_NEG)),
    unary("TNEG", _NEG, costs=Costs(A2A3_LIKE_MULS, Cost(50.2, 1.09, TESTS, per_row=4.79))),
    unary("TRELU", _RELU, costs=_SCALAR_MAX_COSTS),
    unary("TSQRT", _SQRT, costs=Costs(Cost(39, 2, MODEL), Cost(61.3, 1.81, TESTS, per_row=2.89)), example=SQUARES),
    unary("TRECIP", _RECIP, chip=NOT_IN_PLACE_ON_A2A3, costs=_SCALAR_DIVISION_COSTS),
    with_scalar("TADDS", ADD, costs=_SCALAR_SUM_COSTS),
    with_scalar("TSUBS", SUB, costs=_SCALAR_SUM_COSTS),
    with_scalar("TMULS", MUL, costs=Costs(Cost(26, 1, DEVICE), A5_LIKE_NEG)),
    with_scalar("TMINS", MIN, costs=Costs(Cost(30, 1, MODEL), Cost(48.3, 1.09, TESTS, per_row=4.78))),
    with_scalar("TMAXS", MAX, costs=_SCALAR_MAX_COSTS),
    with_scalar("TDIVS", DIV, types=_SCALAR_DIVISION_TYPES, costs=_SCALAR_DIVISION_COSTS),
    elementwise("TDIVS", "tile-scalar", DIV, SCALAR, SRC, types=_SCALAR_DIVISION_TYPES, costs=_SCALAR_DIVISION_COSTS),
    with_scalar("TFMODS", _FMOD, costs=_FMOD_COSTS, example={"scalar": 4}),
    with_scalar(
        "TREMS", _REM, scratch=_remainder_scratch, chip=NOT_IN_PLACE_ON_A2A3, costs=_REM_COSTS, example={"scalar": 4}
    ),
    with_scalar("TLRELU", _LEAKY, costs=Costs(Cost(26, 1.03, DEVICE), A5_LIKE_NEG), example={"scalar": 0.5}),
    elementwise("TAXPY", "tile-scalar", _ACCUMULATE, SRC, SCALAR, OLD_DST, costs=LIKE_ADD),
    elementwise(
        "TEXPANDS",
        "tile-scalar",
        COPY,
        SCALAR,
        operands=(DST._replace(locations=(TileType.Vec, TileType.Mat)), SCALAR.operand),
        pipe=lambda dst, scalar: Pipe.V if dst.loc is TileType.Vec else Pipe.MTE2,
        costs=lambda dst, scalar: VEC_FILL_COSTS if dst.loc is TileType.Vec else MAT_FILL,
    ),
)
