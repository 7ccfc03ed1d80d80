"""TCVT between types that a chip does not connect, and where its overflow is not the simulator's."""

from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    FLOAT8S,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    DType,
    bit_width,
    is_float,
    signed,
    unsigned,
)
from ptokit.errors import Fault
from ptokit.isa.enums import CmpMode, RoundMode, SaturationMode
from ptokit.isa.families.convert import CHIP_CONVERSIONS, converted
from ptokit.isa.model import Form
from ptokit.passes.ascend.aliases import base_of, viewed
from ptokit.passes.ascend.float8 import from_float8, to_float8
from ptokit.passes.ascend.sequence import Sequence, replaces
from ptokit.passes.ascend.terms import Term

_ON, _OFF = SaturationMode.ON, SaturationMode.OFF
# For each type, those that hold all its values and that a conversion may pass through.
_HOLDERS = {I8: (I16, F16), U8: (U16, F16), I16: (I32, F32), U16: (I32,), I32: (I64,), U32: (I64,)}


def _fitting(source: DType, dtype: DType, mode: RoundMode, sign: int) -> Any:
    """The float of that sign, furthest from zero, that rounds to a value of the integer type."""
    limits, bits = np.iinfo(dtype), unsigned(source)
    mode = RoundMode.CAST_TRUNC if mode is RoundMode.CAST_NONE else mode
    low, high = 0, int(np.array(np.inf, source).view(bits))
    while high - low > 1:
        middle = (low + high) // 2
        value = np.array([middle], bits).view(source).astype(np.float64) * sign
        fits = limits.min <= int(converted(value, value.dtype, mode, False)[0]) <= limits.max
        low, high = (middle, high) if fits else (low, middle)
    return float(np.array(low, bits).view(source)) * sign


def _overflowing(sequence: Sequence, dst: ir.Tile, src: ir.Tile, mode: RoundMode) -> None:
    """Saturate, and then give what did not fit the signed minimum or the unsigned maximum."""
    limits = np.iinfo(dst.dtype)
    sequence.TCVT(dst, src, mode, _ON)
    for sign, comparison in ((1, CmpMode.LE), (-1, CmpMode.GE)):
        fits = sequence.mask("fits", dst)
        with sequence.resized(src, dst.rows, dst.cols):
            sequence.TCMPS(fits, src, _fitting(src.dtype, dst.dtype, mode, sign), comparison)
        sequence.TSELS(dst, fits, dst, int(limits.min or limits.max))
        if limits.min and np.can_cast(dst.dtype, src.dtype):
            return  # Saturation has already given the minimum to what is too low.


def _through(sequence: Sequence, dst: ir.Tile, src: ir.Tile, dtype: DType, *modes: Any) -> None:
    between = sequence.like(f"{src.name}_{dtype}", dst, dtype)
    sequence.TCVT(between, src, RoundMode.CAST_NONE, _ON if is_float(src.dtype) and not is_float(dtype) else _OFF)
    sequence.TCVT(dst, between, *modes)


def _wrapping(sequence: Sequence, dst: ir.Tile, src: ir.Tile) -> None:
    """Keep the low bits of an integer, or extend it."""
    chip, size, source_size = CHIP_CONVERSIONS[sequence.target], dst.dtype.itemsize, src.dtype.itemsize
    sources = [src.dtype] if size > source_size else [unsigned(src.dtype), signed(src.dtype)]
    pairs = [(a, b) for a in sources for b in (signed(dst.dtype), unsigned(dst.dtype)) if b in chip.get(a, ())]
    if size == source_size:
        sequence.TEXTRACT(dst, viewed(src, dst.dtype), 0, 0)
    elif pairs:
        sequence.TCVT(viewed(dst, pairs[0][1]), viewed(src, pairs[0][0]))
    elif size < source_size and source_size > 2:
        _through(sequence, dst, src, {8: I32, 4: I16}[source_size])
    elif size < source_size:
        low = sequence.like("low_bytes", dst, I16)
        sequence.TANDS(low, viewed(src, I16), 0xFF)
        _through(sequence, viewed(dst, U8), low, F16, RoundMode.CAST_RINT, _ON)
    elif src.dtype in (U16, U32):
        sequence.TCVT(dst, viewed(src, signed(src.dtype)))
        sequence.TANDS(dst, dst, (1 << bit_width(src.dtype)) - 1)
    elif size == 8:
        _through(sequence, dst, src, I32)
    else:
        _through(
            sequence, viewed(dst, signed(dst.dtype)), src, F16 if source_size == 1 else F32, RoundMode.CAST_RINT, _ON
        )


def _clamped(values: Term) -> Term:
    """A chip never saturates into float32."""
    greatest = float(np.finfo(F32).max)
    return values.where(values.compare(CmpMode.EQ, values), 0).maximum(-greatest).minimum(greatest)


def _to_uint64(values: Term, mode: RoundMode) -> Term:
    """With saturation. The upper half of the range is moved down into that of int64, and back."""
    upper = values.compare(CmpMode.GE, 2.0**63)
    whole = (values - 2.0**63).where(upper, values).astype(I64, mode, _ON).maximum(0)
    return (whole + -(2**63)).where(upper, whole)


def _from_uint64(values: Term, mode: RoundMode) -> Term:
    """A value that int64 cannot hold is halved first. Its lowest bit is kept, since it may decide the rounding."""
    fits = values.view(I64).compare(CmpMode.GE, 0)
    floats = values.where(fits, (values >> 1) | (values & 1)).view(I64).astype(F32, mode, _OFF)
    return floats.where(fits, floats * 2.0)


def _rounded_to_odd(values: Term) -> Term:
    """Integers as float32, from which a narrower float is rounded just as it would be from them."""
    cut = values.astype(F32, RoundMode.CAST_TRUNC, _OFF)
    exact = cut.astype(values.dtype, RoundMode.CAST_TRUNC, _ON).compare(CmpMode.EQ, values)
    return cut.where(exact, (cut.view(I32) | 1).view(F32))


@replaces("TCVT")
def _convert(
    sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, mode: RoundMode, saturation: SaturationMode
) -> None:
    source, dtype, arguments = src.dtype, dst.dtype, {"dst": dst, "src": src, "mode": mode, "saturation": saturation}
    chip, integers = CHIP_CONVERSIONS[sequence.target], source.kind in "iu" and dtype.kind in "iu"
    holders = [F32] if is_float(source) and source.itemsize < 4 else _HOLDERS.get(source, ())
    if F64 in (source, dtype):
        raise Fault(f"{sequence.target} converts nothing from {source} to {dtype}; use float32")
    if source == dtype and (not is_float(source) or (mode is RoundMode.CAST_NONE and saturation is _OFF)):
        if base_of(dst) is not base_of(src):
            sequence.TEXTRACT(dst, src, 0, 0)
    elif source == BOOL:
        sequence.TCVT(dst, viewed(src, U8), mode, saturation)
    elif source in FLOAT8S and source not in chip:
        decoded = from_float8(Term(sequence, src, dst, "decoded")).astype(F32)
        if source == dtype and mode is not RoundMode.CAST_NONE:
            decoded = decoded.astype(F32, mode, _OFF)
        sequence.TCVT(dst, decoded.tile, RoundMode.CAST_NONE if dtype == F32 else mode, saturation)
    elif source == F32 and dtype in FLOAT8S and dtype not in chip:
        to_float8(Term(sequence, src, dst, "encoded"), dtype, mode, saturation is _ON).into(dst)
    elif dtype == BOOL:
        values = Term(sequence, src, dst, "truths")
        values = values.astype(F32) if source in FLOAT8S else values
        values.filled(1, F16).where(values.compare(CmpMode.NE, 0), 0).astype(U8, RoundMode.CAST_RINT, _ON).into(dst)
    elif is_float(source) and dtype == F32 and saturation is _ON:
        _clamped(Term(sequence, src, dst, "clamped").astype(F32, mode, _OFF)).into(dst)
    elif is_float(source) and dtype.kind in "iu" and saturation is _OFF and source not in FLOAT8S:
        _overflowing(sequence, dst, src, mode)
    elif dtype in chip.get(source, ()):
        if mode is RoundMode.CAST_NONE and (is_float(source) or is_float(dtype)) and not np.can_cast(source, dtype):
            arguments["mode"] = RoundMode.CAST_RINT if is_float(dtype) else RoundMode.CAST_TRUNC
        sequence.native(form, arguments)
    elif integers and saturation is _ON:
        own, limits, clamped = np.iinfo(source), np.iinfo(dtype), sequence.like("clamped", dst, source)
        sequence.TMAXS(clamped, src, int(max(own.min, limits.min)))
        sequence.TMINS(clamped, clamped, int(min(own.max, limits.max)))
        sequence.TCVT(dst, clamped)
    elif integers:
        _wrapping(sequence, dst, src)
    elif source == F32 and dtype in (I8, U8):  # float16 rounds only those whole numbers that saturate anyway.
        sequence.TCVT(dst, Term(sequence, src, dst).astype(I16, mode, _ON).astype(F16).tile, RoundMode.CAST_RINT, _ON)
    elif source in (F16, F32) and dtype in (U16, U32):
        whole = sequence.like("whole", dst, I64 if dtype == U32 else I32)
        sequence.TCVT(whole, src, mode, _ON)
        sequence.TCVT(dst, whole, mode, _ON)
    elif source == F32 and dtype == U64:
        _to_uint64(Term(sequence, src, dst, "whole"), mode).into(dst)
    elif source == U64 and dtype == F32:
        _from_uint64(Term(sequence, src, dst, "halved"), mode).into(dst)
    elif source.kind in "iu" and source.itemsize >= 4 and dtype in (BF16, *FLOAT8S):
        sequence.TCVT(dst, _rounded_to_odd(Term(sequence, src, dst, "rounded")).tile, mode, saturation)
    elif source == dtype:
        whole = Term(sequence, src, dst, "whole").astype(F32).astype(F32, mode, _OFF).tile
        sequence.TCVT(dst, whole, mode, saturation)
    elif dtype == F16 and source in (I32, I64, U64):  # What float32 would round is beyond float16 anyway.
        _through(sequence, dst, src, F32, mode, saturation)
    elif holders:
        between = next((held for held in holders if dtype in chip.get(held, ())), holders[0])
        _through(sequence, dst, src, between, mode, _OFF if dtype == F32 else saturation)
    else:
        sequence.native(form, arguments)


RULES = (_convert,)
