"""Arithmetic, element by element: on two tiles, on one, and on a tile and a scalar."""

import functools
import operator

import numpy as np

from ptokit.dtypes import BF16, ELEMENT_TYPES, F16, F32, FLOATS, I8, I16, I32, I64, U8, U16, U32, U64, DType
from ptokit.ir import Pipe, Tile, TileType, select
from ptokit.isa import exact, lanes
from ptokit.isa import operations as ops
from ptokit.isa.families.elementwise import (
    DST,
    OLD_DST,
    SCALAR,
    SRC,
    SRC0,
    SRC1,
    SRC2,
    Operation,
    elementwise,
)
from ptokit.isa.targets import A2A3_NUMBERS, A5_NUMBERS, CHIP_FLOATS, CHIP_NUMBERS, NUMBERS, aligned, by_target

IEEE = "Floats are IEEE 754, rounded to nearest even with subnormals kept, and a NaN result is the canonical NaN."
_COMMON = by_target(NUMBERS, A5_NUMBERS, A2A3_NUMBERS)
_CHIP_FLOATS_ONLY = by_target(NUMBERS, CHIP_FLOATS, CHIP_FLOATS)
_DIVISIBLE = (I16, I32, I64, U16, U32, U64, F16, F32)

ADD = Operation("{0} + {1}", ops.add, ops.add_lanes, _COMMON, (IEEE,))
SUB = Operation("{0} - {1}", ops.subtract, ops.subtract_lanes, _COMMON, (IEEE,))
MUL = Operation(
    "{0} * {1}", ops.multiply, ops.multiply_lanes, by_target(NUMBERS, (*_DIVISIBLE, BF16), A2A3_NUMBERS), (IEEE,)
)
DIV = Operation(
    "{0} / {1}",
    ops.divide,
    ops.in_float(operator.truediv, ops.quotient_lanes),
    by_target(NUMBERS, _DIVISIBLE, CHIP_FLOATS),
    (IEEE, "Integers round toward zero, and the most negative value divided by -1 is itself."),
    divides=True,
)
_REM = Operation(
    "the remainder of {0} / {1} that has the divisor's sign",
    ops.rounded(np.remainder),
    ops.in_float(ops.remainder_lanes),
    by_target(NUMBERS, _DIVISIBLE, (I32, F32)),
    ("On floats this is Python's %, rounded once; a zero divisor gives NaN.",),
    divides=True,
)
_FMOD = Operation(
    "the remainder of {0} / {1} that has the dividend's sign",
    ops.rounded(np.fmod),
    ops.in_float(ops.fmod_lanes),
    by_target(NUMBERS, CHIP_FLOATS, (F32,)),
    ("On floats this is C's fmod, which is exact; a zero divisor gives NaN.",),
    divides=True,
)
EXTREMES = "A number beats a NaN, two NaNs give the canonical NaN, and -0 is below +0."
MIN, MAX = (
    Operation(
        f"{name}({{0}}, {{1}})",
        functools.partial(ops.extreme, largest=name == "max"),
        functools.partial(ops.extreme_lanes, largest=name == "max"),
        _COMMON,
        (EXTREMES,),
    )
    for name in ("min", "max")
)
_LEAKY = Operation(
    "{0} if it is above zero, else {0} * {1}",
    lambda a, b: np.where(a > 0, a, ops.multiply(a, b)),
    lambda dtype, a, b: select(lanes.widen(a, dtype) > 0, a, ops.multiply_lanes(dtype, a, b)),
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
)
_NEG = Operation(
    "-{0}",
    lambda a: ops.with_sign_bit(a, operator.xor) if a.dtype in FLOATS else -a,
    ops.negate_lanes,
    by_target(NUMBERS, (I16, I32, U16, U32, F16, BF16, F32), A2A3_NUMBERS),
    (_SIGN_ONLY,),
)
_RELU = Operation(
    "max({0}, 0)",
    lambda a: exact.canonical(np.where(a <= 0, np.zeros_like(a), a)) if a.dtype in FLOATS else np.maximum(a, 0),
    ops.relu_lanes,
    by_target(NUMBERS, (I32, F16, F32), (I32, F16, F32)),
    ("-0 gives +0, and a NaN gives the canonical NaN.",),
)
_FLOAT_ONLY = by_target(FLOATS, CHIP_FLOATS, CHIP_FLOATS)
_SQRT = Operation("√{0}", ops.rounded(np.sqrt), ops.in_float(ops.root_lanes), _FLOAT_ONLY, (IEEE,))
_RECIP = Operation("1 / {0}", ops.rounded(np.reciprocal), ops.in_float(lambda a: 1.0 / a), _FLOAT_ONLY, (IEEE,))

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
)
COPY = Operation(
    "{0}",
    np.array,
    lambda dtype, a: a,
    by_target(ELEMENT_TYPES, A5_NUMBERS, CHIP_NUMBERS),
)

_BINARY = {"TADD": ADD, "TSUB": SUB, "TMUL": MUL, "TMIN": MIN, "TMAX": MAX}
_UNARY = {"TABS": _ABS, "TNEG": _NEG, "TRELU": _RELU, "TSQRT": _SQRT, "TRECIP": _RECIP}
_SCALAR_DIVISION_TYPES = by_target(NUMBERS, _DIVISIBLE, A2A3_NUMBERS)


def _remainder_scratch(dst: Tile, **others: object) -> tuple[DType, tuple[int, int]]:
    """One row of dst, and two words for each 64 of its elements."""
    return dst.dtype, (1, aligned(dst.shape[1] + 2 * -(-dst.shape[1] // 64), dst.dtype))


def _leaky_scratch(dst: Tile, **others: object) -> tuple[DType, tuple[int, int]]:
    """A predicate for dst, and one more row."""
    return U8, (dst.shape[0] + 1, aligned(-(-dst.shape[1] // 8), U8))


FORMS = (
    *(elementwise(name, "tile-tile", operation, SRC0, SRC1) for name, operation in _BINARY.items()),
    elementwise("TDIV", "tile-tile", DIV, SRC0, SRC1),
    elementwise(
        "TFMOD",
        "tile-tile",
        _FMOD,
        SRC0,
        SRC1,
        distinct_on_chip=(("dst", "src0"),),
        constraints=("With a target, dst may not be src0, since the chips then give zeros.",),
    ),
    elementwise("TREM", "tile-tile", _REM, SRC0, SRC1, scratch=_remainder_scratch),
    elementwise("TPRELU", "tile-tile", _LEAKY, SRC0, SRC1, scratch=_leaky_scratch),
    elementwise("TFMA", "tile-tile", _FMA, SRC0, SRC1, SRC2, extension=True),
    elementwise("TMADD", "tile-tile", _FMA, SRC0, OLD_DST, SRC1),
    elementwise("TMULA", "tile-tile", _ACCUMULATE, SRC0, SRC1, OLD_DST),
    *(elementwise(name, "unary", operation, SRC) for name, operation in _UNARY.items()),
    *(elementwise(f"{name}S", "tile-scalar", operation, SRC, SCALAR) for name, operation in _BINARY.items()),
    elementwise("TDIVS", "tile-scalar", DIV, SRC, SCALAR, types=_SCALAR_DIVISION_TYPES),
    elementwise("TDIVS", "tile-scalar", DIV, SCALAR, SRC, types=_SCALAR_DIVISION_TYPES),
    elementwise("TFMODS", "tile-scalar", _FMOD, SRC, SCALAR),
    elementwise("TREMS", "tile-scalar", _REM, SRC, SCALAR, scratch=_remainder_scratch),
    elementwise("TLRELU", "tile-scalar", _LEAKY, SRC, SCALAR),
    elementwise("TAXPY", "tile-scalar", _ACCUMULATE, SRC, SCALAR, OLD_DST),
    elementwise(
        "TEXPANDS",
        "tile-scalar",
        COPY,
        SCALAR,
        operands=(DST._replace(locations=(TileType.Vec, TileType.Mat)), SCALAR.operand),
        pipe=lambda dst, scalar: Pipe.V if dst.loc is TileType.Vec else Pipe.MTE2,
    ),
)
