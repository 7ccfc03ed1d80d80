"""Quantisation to the block formats, in primitives. It works on the bits of each group's greatest magnitude."""

import functools
import operator
from collections.abc import Callable, Generator, Iterator
from typing import TypeAlias

from ptokit.dtypes import BF16, F4_E2M1, F32, FLOAT4S, I32, I64, U8, U32, DType, bit_width, signed
from ptokit.ir import (
    COL,
    ONE,
    ROW,
    ZERO,
    Expr,
    For,
    Map,
    Reduce,
    Statement,
    Tile,
    acc,
    const,
    item,
    load,
    maximum,
    minimum,
    select,
    variable,
)
from ptokit.isa.numerics import formats
from ptokit.isa.numerics.blocks import (
    E6M2_BIAS,
    E6M2_GREATEST,
    E6M2_LEAST,
    E8M0_BIAS,
    HIF4_GROUP,
    HIF4_SCALE_BYTES,
    MX_GROUP,
    NAN_SCALE,
    MxScheme,
)

Steps: TypeAlias = Generator[Statement, None, "_Run"]
_FRACTION = formats.FORMATS[F32].fraction
_INFINITY = formats.FORMATS[F32].overflow
_ELEMENTS = formats.FORMATS | {F4_E2M1: formats.Format(fraction=1, bias=1, greatest=7, nan=0)}
_MX_SHIFT = MX_GROUP.bit_length() - 1


def group_count(length: Expr, size: int) -> Expr:
    return length + (size - 1) >> size.bit_length() - 1


class _Run:
    """`pitch` values for each valid row of a source, in one long row, so that vectors are full however few that is."""

    def __init__(self, dtype: DType, src: Tile, pitch: int) -> None:
        self.src, self.pitch = src, pitch
        self.tile = Tile(dtype, (1, src.shape[0] * pitch), "groups")

    def at(self, place: Expr = COL) -> Expr:
        return load(self.tile, 0, place)

    def in_row(self, place: Expr) -> Expr:
        return self.at(ROW * self.pitch + place)

    def mapped(self, value: Expr, fewer: int = 1) -> Steps:
        result = _Run(value.dtype, self.src, self.pitch // fewer)
        yield Map(ONE, self.src.rows * result.pitch, result.tile, value)
        return result

    def folded(self, *sizes: int, combine: Callable[[Expr, Expr], Expr] = maximum) -> Steps:
        """Join each 2 or 4 neighbours into one, once for each size."""
        run = self
        for size in sizes:
            run = yield from run.mapped(
                functools.reduce(combine, (run.at(COL * size + at) for at in range(size))), size
            )
        return run


def _magnitude(lane: Expr) -> Expr:
    """An integer that orders as the absolute value does, with NaNs on top."""
    return lane.bitcast(signed(lane.dtype)) & (formats.sign_bit(lane.dtype) - 1)


def _as_float32(magnitude: Expr, dtype: DType) -> Expr:
    return magnitude.bitcast(F32) if dtype == F32 else formats.widen(formats.bits_of(magnitude), dtype)


def _greatest_of_fours(src: Tile, group: int) -> Steps:
    """A short last group is filled out with zeros. What lies beyond it is never used."""
    pitch = src.shape[1] + -src.shape[1] % group
    sizes = Tile(signed(src.dtype), (src.shape[0], pitch), "magnitudes")
    yield Map(src.rows, src.cols, sizes, _magnitude(load(src)))
    yield Map(src.rows, -src.cols & group - 1, sizes, const(0, sizes.dtype), col=src.cols, keep=True)
    run = _Run(sizes.dtype, src, pitch)
    run.tile = sizes
    return (yield from run.folded(4))


def _exponent(greatest: Expr, scheme: MxScheme) -> Expr:
    """The E8M0 code for a float32 magnitude, as an int32."""
    bits, limit = greatest.bitcast(I32), const(scheme.greatest, F32).payload
    fraction_mask = (1 << _FRACTION) - 1
    # Rounding up carries into the exponent field exactly when the fraction is more than the limit's.
    carry = fraction_mask - (limit & fraction_mask) if scheme.rounds_up else 0
    code = maximum((bits + carry >> _FRACTION) - ((limit >> _FRACTION) - E8M0_BIAS), 0)
    if scheme.rounds_up:
        code = select(bits.eq(_INFINITY), NAN_SCALE - 1, code)
    return select(bits > _INFINITY, NAN_SCALE, code)


def _reciprocal(code: Expr) -> Expr:
    """Of an E8M0 scale. The greatest scale comes only with an infinity, and its reciprocal is subnormal."""
    bits = maximum(2 * E8M0_BIAS - code << _FRACTION, 1 << _FRACTION - 1)
    return select(code.eq(NAN_SCALE), formats.FORMATS[F32].nan, bits).bitcast(F32)


def _with_sign(code: Expr, scaled: Expr, width: int, nan: int) -> Expr:
    sign = scaled.bitcast(I32) >> bit_width(F32) - width & 1 << width - 1
    return select(scaled.ne(scaled), nan, code | sign).convert(U8)


def _element(scaled: Expr, scheme: MxScheme) -> Expr:
    """The code of the nearest element, ties to even, after clamping."""
    layout, size = _ELEMENTS[scheme.element], minimum(abs(scaled), scheme.greatest)
    dropped, bits = _FRACTION - layout.fraction, size.bitcast(I32)
    rebiased = (1 << dropped - 1) - 1 - (E8M0_BIAS - layout.bias << _FRACTION)
    normal = bits + rebiased + (bits >> dropped & 1) >> dropped
    # Adding a number whose last place is the least element makes the adder round, and leaves the code in the low bits.
    anchor = const(2.0 ** (1 - layout.bias + dropped), F32)
    subnormal = (size + anchor).bitcast(I32) - anchor.payload
    code = select(size < 2.0 ** (1 - layout.bias), subnormal, normal)
    return _with_sign(code, scaled, 4 if scheme.element in FLOAT4S else 8, layout.nan)


def _stored(dst: Tile, src: Tile, code: Expr, paired: bool) -> Iterator[Statement]:
    if not paired:
        yield Map(src.rows, src.cols, dst, code.convert(dst.dtype) if dst.dtype.kind == "i" else code)
        return
    codes = Tile(U8, src.shape, "codes")
    yield Map(src.rows, src.cols, codes, code)
    yield Map(dst.rows, dst.cols, dst, load(codes, ROW, COL * 2) | load(codes, ROW, COL * 2 + 1) << 4)


def _per_row(exp: Tile, src: Tile, count: Expr, value: Callable[[Expr], Expr]) -> Iterator[Statement]:
    """Write `count` bytes for each row of src. A tile of one row takes them one row after another."""
    if exp.shape[0] > 1 or src.shape[0] == 1:
        yield Map(src.rows, count, exp, value(COL))
        return
    rows = Tile(U8, (src.shape[0], exp.shape[1]), "exponents")
    yield Map(src.rows, count, rows, value(COL))
    yield Map(ONE, src.rows * count, exp, load(rows, COL // maximum(count, 1), COL % maximum(count, 1)))


def mx_along_rows(dst: Tile, src: Tile, exp: Tile, scheme: MxScheme) -> Iterator[Statement]:
    fours = yield from _greatest_of_fours(src, MX_GROUP)
    greatest = yield from fours.folded(4, 2)
    codes = yield from greatest.mapped(_exponent(_as_float32(greatest.at(), src.dtype), scheme))
    factors = yield from codes.mapped(_reciprocal(codes.at()))
    scaled = formats.widen(load(src), src.dtype) * factors.in_row(COL >> _MX_SHIFT)
    yield from _stored(dst, src, _element(scaled, scheme), scheme.element in FLOAT4S)
    yield from _per_row(exp, src, group_count(src.cols, MX_GROUP), lambda group: codes.in_row(group).convert(U8))


def mx_down_columns(dst: Tile, src: Tile, exp: Tile, scheme: MxScheme, interleave: bool) -> Iterator[Statement]:
    shape, groups = (-(-src.shape[0] // MX_GROUP), src.shape[1]), group_count(src.rows, MX_GROUP)
    codes, factors = Tile(U8, shape, "exponents"), Tile(F32, shape, "factors")
    greatest, group = Tile(signed(src.dtype), (1, shape[1]), "greatest"), variable("group", I64)
    first, larger = group * MX_GROUP, maximum(acc(greatest.dtype), item(greatest.dtype))
    size, code = _magnitude(load(src, ROW + first)), _exponent(_as_float32(load(greatest), src.dtype), scheme)
    each_group: list[Statement] = [
        Reduce(minimum(src.rows - first, MX_GROUP), src.cols, greatest, size, larger, const(0, greatest.dtype), axis=0),
        Map(ONE, src.cols, codes, code.convert(U8), row=group, keep=True),
        Map(ONE, src.cols, factors, _reciprocal(code), row=group, keep=True),
    ]
    yield For(each_group, group, ZERO, groups, ONE)
    scaled = formats.widen(load(src), src.dtype) * load(factors, ROW >> _MX_SHIFT)
    yield from _stored(dst, src, _element(scaled, scheme), scheme.element in FLOAT4S)
    if not interleave:
        yield Map(groups, src.cols, exp, load(codes))
        return
    even, odd = (load(codes, ROW * 2 + at, COL >> 1) for at in (0, 1))
    yield Map(groups >> 1, src.cols * 2, exp, select((COL.convert(U8) & 1).eq(0), even, odd))


def _in_bfloat16(value: Expr) -> Expr:
    return formats.widen(formats.narrow(value, BF16), BF16)


def hif4_along_rows(dst: Tile, src: Tile, exp: Tile) -> Iterator[Statement]:
    fours = yield from _greatest_of_fours(src, HIF4_GROUP)
    eights = yield from fours.folded(2)
    groups = yield from eights.folded(4, 2)

    greatest, dropped = _as_float32(groups.at(), src.dtype), _FRACTION - 2
    wanted = _in_bfloat16(greatest * const(1 / 7, BF16).value)
    bits = maximum(minimum(wanted, E6M2_GREATEST), E6M2_LEAST).bitcast(I32)
    kept = bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1) >> dropped
    is_nan = greatest.ne(greatest)
    codes = yield from groups.mapped(select(is_nan, NAN_SCALE, kept - (E8M0_BIAS - E6M2_BIAS << 2)))
    inverses = yield from groups.mapped(select(is_nan, greatest, _in_bfloat16(1.0 / (kept << dropped).bitcast(F32))))

    inverse, place = inverses.at(COL >> 4), COL.convert(I32) & 15
    of_eight = _as_float32(eights.at(COL >> 1), src.dtype) * inverse >= 4.0
    halved = select(of_eight, inverse * 0.5, inverse)
    of_four = _as_float32(fours.at(), src.dtype) * halved >= 2.0
    factors = yield from fours.mapped(select(of_four, halved * 0.5, halved))
    flags = of_eight.convert(I32) << (place >> 1) + 8 | of_four.convert(I32) << place + 16
    shares = yield from fours.mapped((codes.at(COL >> 4) | flags).convert(U32))
    words = yield from shares.folded(4, 4, combine=operator.or_)

    scaled = formats.widen(load(src), src.dtype) * factors.in_row(COL >> 2)
    quarters = minimum(abs(scaled) * 4.0 + 0.5, 7.0).convert(I32)
    yield from _stored(dst, src, _with_sign(quarters, scaled, 4, 0), paired=True)
    count = group_count(src.cols, HIF4_GROUP) * HIF4_SCALE_BYTES
    yield from _per_row(exp, src, count, lambda at: (words.in_row(at >> 2) >> (at.convert(U32) << 3)).convert(U8))
