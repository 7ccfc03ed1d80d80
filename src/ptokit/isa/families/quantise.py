"""Quantisation and its inverse: Ascend's forms, with a scale for each row, and the formal ones, with scalars."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import F32, F64, I8, I16, I32, I64, U8, Array, DType
from ptokit.errors import Fault
from ptokit.ir import Condition, Expr, Map, Statement, Tile, apply, load, maximum, minimum, select
from ptokit.isa.costs import (
    A5_FEW_STEPS,
    STEPS,
    Cost,
    Costs,
)
from ptokit.isa.enums import RoundMode, SaturationMode
from ptokit.isa.examples import FRACTIONS, Given
from ptokit.isa.families.convert import converted
from ptokit.isa.families.shared.elementwise import DST, SOURCES_COVER, Operation, Source, covers, elementwise
from ptokit.isa.model import Data, Form, Kind, Operand, Option
from ptokit.isa.numerics import exact, formats
from ptokit.isa.targets import by_target
from ptokit.isa.traits import ChipLimits, Column, Spread, Trait

_ZERO_POINT_LIMIT = 65535
_ZERO_POINT = f"zero_point lies within ±{_ZERO_POINT_LIMIT}."
_MODE = Option("mode", RoundMode, RoundMode.CAST_RINT)
_SRC = Source("src", like=None)
_COSTS = Costs(Cost(80, 6, STEPS), A5_FEW_STEPS)
_FLOATS = FRACTIONS._replace(dtype=F32)
_FROM_INT8 = {"dst": Given(dtype=F32), "src": Given(dtype=I8)}
_STEPWISE = "Each step is rounded to float32, to nearest even."


def _needs_float32(name: str, operand: str) -> Callable[..., None]:
    def check(**arguments: Any) -> None:
        if arguments[operand].dtype != F32:
            raise Fault(f"{name} needs float32 as {operand}, not {arguments[operand].dtype}; convert it with TCVT")

    return check


def _zero_point_fits(zero_point: Expr, **others: Any) -> Iterator[Condition]:
    value = zero_point.convert(I64)
    fits = (value >= -_ZERO_POINT_LIMIT) & (value <= _ZERO_POINT_LIMIT)
    yield Condition(fits, f"zero_point is {{}}; keep it within ±{_ZERO_POINT_LIMIT}", (value,))


def _nearest_if_none(mode: RoundMode) -> RoundMode:
    return RoundMode.CAST_RINT if mode is RoundMode.CAST_NONE else mode


@np.errstate(all="ignore")
def _quantise(dst: Data, src: Data, scale: Any, zero_point: Any, mode: RoundMode, saturation: SaturationMode) -> None:
    product = src.read(dst.rows, dst.cols).astype(F64) * float(scale)
    floor = np.floor(product)
    # A stand-in for the exact sum, with its sign, its low bits and its place between two whole numbers.
    rest = np.select([product == floor, product < floor + 0.5, product == floor + 0.5], [0, 0.25, 0.5], 0.75)
    near = np.where(np.abs(floor) < 2**32, floor, np.fmod(floor, 2**32) + np.copysign(2**32, floor))
    whole = np.nan_to_num(exact.to_whole(near + int(zero_point) + rest, _nearest_if_none(mode)))
    limits = np.iinfo(dst.dtype)
    whole = np.select([product == np.inf, product == -np.inf], [limits.max, limits.min], whole).astype(I64)
    dst.write(converted(whole, dst.dtype, mode, saturation is SaturationMode.ON))


def _expand_quantise(
    dst: Tile, src: Tile, scale: Expr, zero_point: Expr, mode: RoundMode, saturation: SaturationMode
) -> Iterator[Statement]:
    product = load(src).convert(F64) * formats.scalar_as(scale, F32).convert(F64)
    addend, limits = zero_point.convert(I64).convert(F64), np.iinfo(dst.dtype)

    def rounded(value: Expr) -> Expr:
        return formats.whole(formats.rounded_sum(value, addend, RoundMode.CAST_ODD), _nearest_if_none(mode))

    if saturation is SaturationMode.ON:
        result = rounded(product).convert(dst.dtype)
    else:
        # Take off multiples of 2**24, which wrap away, but leave enough that the sum keeps its sign.
        surplus = apply("trunc", product * 2.0**-24)
        kept = product - surplus * 2.0**24 + maximum(minimum(surplus, 1.0), -1.0) * 2.0**24
        clamped = minimum(maximum(product, limits.min), limits.max)
        result = select(abs(product).eq(np.inf), clamped, rounded(kept)).convert(I32).convert(dst.dtype)
    yield Map(dst.rows, dst.cols, dst, result)


def _dequantise(src: Array, scale: Array, zero_point: Array, mode: RoundMode) -> Array:
    return exact.to_float((src - zero_point) * scale.astype(F64), F32, _nearest_if_none(mode))


def _dequantise_lanes(dtype: DType, src: Expr, scale: Expr, zero_point: Expr, mode: RoundMode) -> Expr:
    difference = src.convert(I32) - zero_point.convert(I32)
    return formats.narrow(difference.convert(F64) * scale.convert(F64), F32, _nearest_if_none(mode))


def _quantise_rows(dtype: DType, src: Array, scale: Array, offset: Any = None) -> Array:
    return converted(src * scale if offset is None else src * scale + offset, dtype, RoundMode.CAST_RINT, True)


def _quantise_rows_lanes(dtype: DType, src: Expr, scale: Expr, offset: Expr | None = None) -> Expr:
    return apply("rint", src * scale if offset is None else src * scale + offset).convert(dtype)


def _by_rows(formula: str, dtype: DType, *names: str) -> Form:
    operation = Operation(
        f"{formula}, rounded to nearest even and clamped",
        functools.partial(_quantise_rows, dtype),
        _quantise_rows_lanes,
        by_target((dtype,), (dtype,), (dtype,)),
        ("The scale multiplies and belongs to a row, as in Ascend's code and not its manual.", _STEPWISE),
    )
    vectors = (Source(name, Spread.PER_ROW, like="src", column=Column.NEEDED) for name in names)
    template = ("QuantType::INT8_ASYM" if "offset" in names else "QuantType::INT8_SYM",)
    check = _needs_float32("TQUANT", "src")
    lines = {"scale": Given([[4], [2]]), "offset": Given([[10], [20]])}
    example = {"dst": Given(dtype=dtype), "src": _FLOATS} | {name: lines[name] for name in names}
    return elementwise(
        "TQUANT",
        "convert",
        operation,
        _SRC,
        *vectors,
        check=check,
        template=template,
        chip=ChipLimits(pointers=("offset",)),
        costs=_COSTS,
        example=example,
    )


_DEQUANTISE_ROWS = Operation(
    "({0} - {2}) * {1}",
    lambda src, scale, offset: exact.canonical((src.astype(F32) - offset) * scale),
    lambda dtype, src, scale, offset: formats.canonical((src.convert(F32) - offset) * scale),
    by_target((I8, I16, U8), (I8, I16), (I8, I16)),
    (_STEPWISE,),
    traits=Trait.INEXACT_ON_CHIP,
)
_DEQUANTISE = Operation(
    "({0} - {2}) * {1}",
    _dequantise,
    _dequantise_lanes,
    {None: (I8, I16, U8)},
    ("This is the formal specification's form: the exact result is rounded once.",),
)

FORMS = (
    _by_rows("{0} * {1}", I8, "scale"),
    _by_rows("{0} * {1} + {2}", U8, "scale", "offset"),
    Form(
        "TQUANT",
        "convert",
        "dst[r, c] = src[r, c] * scale + zero_point, rounded as mode says, and clamped if saturation is ON.",
        (DST, _SRC.operand, Operand("scale", Kind.SCALAR, like="src"), Operand("zero_point", Kind.SCALAR)),
        _quantise,
        _expand_quantise,
        {None: (I8, U8)},
        options=(_MODE, Option("saturation", SaturationMode, SaturationMode.ON)),
        check=_needs_float32("TQUANT", "src"),
        requires=lambda dst, src, **rest: [covers("src", src, dst.rows, dst.cols), *_zero_point_fits(**rest)],
        constraints=(SOURCES_COVER, "src is float32.", _ZERO_POINT),
        rulings=(
            "This is the formal specification's form: the exact result is rounded once, and wraps without saturation.",
            "NaN gives 0, and an infinity is clamped with or without saturation.",
        ),
        example={"dst": Given(dtype=I8), "src": _FLOATS, "scale": 4, "zero_point": 1},
    ),
    elementwise(
        "TDEQUANT",
        "convert",
        _DEQUANTISE_ROWS,
        _SRC,
        Source("scale", Spread.PER_ROW, column=Column.NEEDED),
        Source("offset", Spread.PER_ROW, column=Column.NEEDED),
        typed="src",
        check=_needs_float32("TDEQUANT", "dst"),
        costs=_COSTS,
        constraints=("dst is float32.",),
        example=_FROM_INT8 | {"scale": Given([[0.5], [4]])},
    ),
    elementwise(
        "TDEQUANT",
        "convert",
        _DEQUANTISE,
        _SRC,
        Source("scale", Spread.SCALAR),
        Source("zero_point", Spread.SCALAR, like=None),
        typed="src",
        options=(_MODE,),
        check=_needs_float32("TDEQUANT", "dst"),
        requires=_zero_point_fits,
        constraints=("dst is float32.", _ZERO_POINT),
        example={**_FROM_INT8, "scale": 4, "zero_point": 1},
    ),
)
