"""TCVT: conversion between any two element types."""

from collections.abc import Iterator

import numpy as np

from ptokit.dtypes import (
    BF16,
    BOOL,
    ELEMENT_TYPES,
    F8_E4M3,
    F8_E5M2,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    Array,
    DType,
    is_float,
    lane_type,
)
from ptokit.errors import Fault
from ptokit.ir import Expr, Map, Statement, Tile, load, maximum, minimum, select
from ptokit.isa.costs import (
    MODEL,
    TESTS,
    Cost,
    Costs,
)
from ptokit.isa.enums import RoundMode, SaturationMode
from ptokit.isa.examples import FRACTIONS, Given
from ptokit.isa.families.shared.elementwise import DST, SOURCES_COVER, covers
from ptokit.isa.model import Data, Form, Operand, Option
from ptokit.isa.numerics import exact, formats
from ptokit.isa.targets import by_target
from ptokit.isa.traits import ChipLimits, Spread, Trait

# For each chip, what each source type converts to.
CHIP_CONVERSIONS: dict[str, dict[DType, tuple[DType, ...]]] = {
    "a5": {
        F32: (F32, F16, BF16, I16, I32, I64, F8_E4M3, F8_E5M2),
        F16: (F32, I8, U8, I16, I32),
        BF16: (F32, F16, I32),
        I8: (F16, I16, I32),
        U8: (F16, U16),
        I16: (F16, F32, U8, I32, U32),
        I32: (F32, U8, I16, U16, I64),
        U32: (U8, I16, U16),
        I64: (F32, I32),
        F8_E4M3: (F32,),
        F8_E5M2: (F32,),
    },
    "a2a3": {
        F32: (F32, F16, BF16, I16, I32, I64),
        F16: (F32, I8, U8, I16, I32),
        BF16: (F32, I32),
        I8: (F16,),
        U8: (F16,),
        I16: (F16, F32),
        I32: (F32, I16, I64),
        I64: (F32, I32),
    },
}


def _check(target: str | None, dst: Tile, src: Tile, mode: RoundMode, saturation: SaturationMode) -> None:
    if target is None:
        return
    reachable = CHIP_CONVERSIONS[target][src.dtype]
    # a2a3 also has int32 to float16, through its dequantiser. The export goes by way of float32.
    if dst.dtype not in reachable and (target, src.dtype, dst.dtype) != ("a2a3", I32, F16):
        raise Fault(
            f"TCVT on {target} converts {src.dtype} to {', '.join(map(str, reachable))}, not to {dst.dtype}; "
            "go through one of those"
        )
    if mode is RoundMode.CAST_HALF_UP or (mode is RoundMode.CAST_ODD and (src.dtype, dst.dtype) != (F32, F16)):
        raise Fault(f"TCVT on {target} has no {mode.name} from {src.dtype} to {dst.dtype}; use another RoundMode")


@np.errstate(all="ignore")
def converted(values: Array, dtype: DType, mode: RoundMode, saturate: bool) -> Array:
    if dtype == BOOL:
        return values.astype(BOOL)
    if is_float(dtype):
        if values.dtype == dtype and mode is not RoundMode.CAST_NONE:
            values = exact.to_whole(values.astype(F64), mode)
        elif values.dtype == dtype and not saturate:
            return values
        return exact.to_float(values, dtype, exact.NEAREST if mode is RoundMode.CAST_NONE else mode, saturate)
    limits = np.iinfo(dtype)
    if not is_float(values.dtype):
        if saturate and values.dtype != BOOL:
            own = np.iinfo(values.dtype)
            values = np.clip(values, max(own.min, limits.min), min(own.max, limits.max))
        return values.astype(dtype)
    whole = exact.to_whole(values.astype(F64), RoundMode.CAST_TRUNC if mode is RoundMode.CAST_NONE else mode)
    below, above, invalid = whole < float(limits.min), whole >= float(limits.max + 1), np.isnan(whole)
    result = np.where(below | above | invalid, 0, whole).astype(dtype)
    if saturate:
        result[below], result[above] = limits.min, limits.max
    else:
        result[below | above | invalid] = limits.min or limits.max
    return result


def converted_lane(lane: Expr, source: DType, dtype: DType, mode: RoundMode, saturate: bool) -> Expr:
    value, default = formats.widen(lane, source), mode is RoundMode.CAST_NONE
    if dtype == BOOL:
        return value.ne(0).convert(lane_type(BOOL))
    if not is_float(source):
        if is_float(dtype):
            return formats.integer_to_float(value, dtype, formats.NEAREST if default else mode, saturate)
        return (_clamp(value, dtype) if saturate else value).convert(dtype)
    if is_float(dtype):
        if source == dtype and default and not saturate:
            return lane
        value = formats.whole(value, mode) if source == dtype and not default else value
        return formats.narrow(value, dtype, formats.NEAREST if default else mode, saturate)
    whole, limits = formats.whole(value, RoundMode.CAST_TRUNC if default else mode), np.iinfo(dtype)
    if saturate:
        return whole.convert(dtype)
    fits = (whole >= float(limits.min)) & (whole < float(limits.max + 1))
    return select(fits, whole.convert(dtype), limits.min if dtype.kind == "i" else limits.max)


def _clamp(value: Expr, dtype: DType) -> Expr:
    own, limits = np.iinfo(value.dtype), np.iinfo(dtype)
    value = maximum(value, limits.min) if limits.min > own.min else value
    return minimum(value, limits.max) if limits.max < own.max else value


def _reference(dst: Data, src: Data, mode: RoundMode, saturation: SaturationMode) -> None:
    dst.write(converted(src.read(dst.rows, dst.cols), dst.dtype, mode, saturation is SaturationMode.ON))


def _expand(dst: Tile, src: Tile, mode: RoundMode, saturation: SaturationMode) -> Iterator[Statement]:
    value = converted_lane(load(src), src.dtype, dst.dtype, mode, saturation is SaturationMode.ON)
    yield Map(dst.rows, dst.cols, dst, value)


FORMS = (
    Form(
        "TCVT",
        "convert",
        "dst[r, c] = src[r, c] in dst's type, rounded once as mode says, and clamped if saturation is ON.",
        (DST, Operand("src", spread=Spread.EACH)),
        _reference,
        _expand,
        by_target(ELEMENT_TYPES, tuple(CHIP_CONVERSIONS["a5"]), tuple(CHIP_CONVERSIONS["a2a3"])),
        typed="src",
        options=(
            Option("mode", RoundMode, RoundMode.CAST_NONE),
            Option("saturation", SaturationMode, SaturationMode.OFF),
        ),
        check=_check,
        scratch_at=2,
        traits=Trait.TRANSPOSABLE,
        chip=ChipLimits(conversions=CHIP_CONVERSIONS),
        costs=Costs(Cost(32, 2, MODEL), Cost(53.4, 1.22, TESTS, per_row=0.49)),
        requires=lambda dst, src, **modes: [covers("src", src, dst.rows, dst.cols)],
        constraints=(
            SOURCES_COVER,
            "A chip converts only some pairs of types, has CAST_ODD only from float32 to float16, and lacks "
            "CAST_HALF_UP.",
        ),
        rulings=(
            "The defaults are the formal specification's: no saturation, toward zero from a float to an integer, "
            "and otherwise to nearest even.",
            "Saturation clamps to the finite range, infinities included, and turns NaN into zero.",
            "Without saturation an integer keeps its low bits, and a float that does not fit an integer type gives "
            "the signed minimum or the unsigned maximum.",
            "Without saturation a float overflows as IEEE 754 says for the mode, to NaN where float8_e4m3fn would "
            "need an infinity; CAST_ODD stops at the greatest finite value.",
            "From a float type to itself, CAST_NONE copies the bits and any other mode rounds to a whole number, "
            "as Ascend does for float32.",
            "A bool is 0 or 1, and anything but zero converts to true.",
        ),
        example={"dst": Given(dtype=I32), "src": FRACTIONS, "mode": RoundMode.CAST_RINT},
    ),
)
