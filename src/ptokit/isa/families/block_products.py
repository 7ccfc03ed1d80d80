"""Matrix products of block formats, whose scales the cube unit applies as it multiplies."""

import dataclasses
import functools
from collections.abc import Generator, Iterator

import numpy as np

from ptokit.dtypes import (
    BF16,
    F4_E1M2,
    F4_E2M1,
    F8_E4M3,
    F8_E8M0,
    F16,
    F32,
    F64,
    FLOAT4S,
    FLOAT8S,
    HIF4,
    I32,
    I64,
    U8,
    U32,
    Array,
    DType,
    name_of,
)
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    FALSE,
    ONE,
    ROW,
    ZERO,
    Condition,
    Expr,
    For,
    If,
    Map,
    Matmul,
    Pipe,
    Reduce,
    Statement,
    Tile,
    TileType,
    acc,
    const,
    item,
    load,
    maximum,
    select,
    substitute,
    variable,
)
from ptokit.isa.costs import Cost, Costs, Unit, assumed
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.block_encoding import group_count
from ptokit.isa.families.shared.operands import at_least, exactly, need_type
from ptokit.isa.model import Access, Data, Form, Operand
from ptokit.isa.numerics import blocks, formats
from ptokit.isa.numerics.blocks import E6M2_BIAS, E8M0_BIAS, HIF4_GROUP, HIF4_SCALE_BYTES, MX_GROUP, NAN_SCALE
from ptokit.isa.tiles import without_hif4
from ptokit.isa.traits import ChipLimits, Trait

_MX_FLOAT4S = (F4_E2M1, F4_E1M2)
_UNSCALED = (F16, BF16)
_PARTNERS = (FLOAT8S, _MX_FLOAT4S, (HIF4,))
_TYPES = {None: (*FLOAT8S, *FLOAT4S, *_UNSCALED), "a5": (*FLOAT8S, *_MX_FLOAT4S)}
# Up to this E8M0 code every scaled element is a float32: the greatest element, 57344, is below 2**16.
_GREATEST_SAFE_CODE = E8M0_BIAS + 128 - 16
CHIP_DEPTH_STEP = 64


def _check(name: str, dst: Tile, a: Tile, b: Tile, target: str | None, **others: Tile) -> None:
    without_hif4(b.dtype, target)
    need_type(name, "dst", dst, (F32,))
    need_type(name, "b", b, _TYPES[target], target)
    scaled = {a.dtype, b.dtype}.difference(_UNSCALED)
    if not any(scaled <= set(group) for group in _PARTNERS):
        pair = f"{name_of(a.dtype)} by {name_of(b.dtype)}"
        raise Fault(f"{name} cannot multiply {pair}; use two float8 types, two MX 4-bit types, or HiF4 for both")
    for factor, role in ((a, "a_scale"), (b, "b_scale")):
        allowed = (U8,) if factor.dtype == HIF4 else (F8_E8M0,) if target else (F8_E8M0, U8)
        need_type(name, role, others[role], allowed, target)


def depth_of(factor: Tile, axis: int = 1) -> Expr:
    """K, where that runs along an axis of the factor."""
    return (factor.cols if axis else factor.rows) * (2 if factor.dtype in FLOAT4S else 1)


def _scale_bytes(dtype: DType, depth: Expr) -> Expr:
    if dtype in _UNSCALED:
        return ZERO
    return group_count(depth, HIF4_GROUP) * HIF4_SCALE_BYTES if dtype == HIF4 else group_count(depth, MX_GROUP)


def _requires(
    one_row: bool, dst: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, **start: Tile
) -> Iterator[Condition]:
    depth = depth_of(a)
    if one_row:
        yield exactly(a, 1, a.cols)
    message = f"{a.name} has {{}} elements in a row, but {b.name} has {{}} in a column; call set_valid"
    if b.dtype in FLOAT4S:
        message += f". {b.name} holds its 4-bit pairs down the columns, so it is K / 2 × N"
    yield Condition(depth.eq(depth_of(b, 0)), message, (depth, depth_of(b, 0)))
    yield exactly(dst, a.rows, b.cols)
    if a.dtype not in _UNSCALED:
        yield at_least(a_scale, a.rows, _scale_bytes(a.dtype, depth))
    if b.dtype not in _UNSCALED:
        yield at_least(b_scale, _scale_bytes(b.dtype, depth), b.cols)
    for role, tile in start.items():
        yield exactly(tile, 1 if role == "bias" else a.rows, b.cols)


def _numbers(factor: Data, scale: Data, axis: int) -> Array:
    """A factor decoded, with K along its rows. `axis` is where the tile has K."""
    elements = factor.read() if axis else factor.read().T
    if factor.dtype in _UNSCALED:
        return elements.astype(F64)
    lines, length = elements.shape
    count = -(-length * (2 if factor.dtype in FLOAT4S else 1) // (HIF4_GROUP if factor.dtype == HIF4 else MX_GROUP))
    count *= HIF4_SCALE_BYTES if factor.dtype == HIF4 else 1
    return blocks.decoded(elements, scale.read(lines, count) if axis else scale.read(count, lines).T)


@np.errstate(all="ignore")
def _multiply(dst: Data, a: Data, a_scale: Data, b: Data, b_scale: Data, **start: Data) -> None:
    total = np.zeros((dst.rows, dst.cols), F32)
    for tile in start.values():
        total[:] = tile.read()
    dst.write(blocks.summed_products(total, _numbers(a, a_scale, 1), _numbers(b, b_scale, 0).T))


class _Factor:
    """One side of a product, in primitives. `axis` is where its tiles have K."""

    def __init__(self, data: Tile, scale: Tile, axis: int) -> None:
        self._data, self._scale, self._axis = data, scale, axis
        self._lines, self._depth = data.rows if axis else data.cols, depth_of(data, axis)
        self._k = COL if axis else ROW
        self._room = data.shape[axis] * (2 if data.dtype in FLOAT4S else 1)

    def _at(self, tile: Tile, k: Expr) -> Expr:
        return load(tile, ROW, k) if self._axis else load(tile, k, COL)

    def _mapped(self, value: Expr, group: int = 1) -> Generator[Statement, None, Tile]:
        """A tile with a value for each line and each group along K."""
        room, count, shape = -(-self._room // group), group_count(self._depth, group), self._data.shape
        tile = Tile(value.dtype, (shape[0], room) if self._axis else (room, shape[1]), "decoded")
        yield Map(self._lines, count, tile, value) if self._axis else Map(count, self._lines, tile, value)
        return tile

    def _element(self) -> Expr:
        dtype = self._data.dtype
        if dtype not in FLOAT4S:
            return formats.widen(load(self._data), dtype)
        code = self._at(self._data, self._k >> 1).convert(I32) >> ((self._k.convert(I32) & 1) << 2)
        size = code & 7
        magnitude = size.convert(F32) * 0.25
        if dtype == F4_E2M1:
            magnitude = select(size < 2, size.convert(F32) * 0.5, ((size << 22) + (126 << 23)).bitcast(F32))
        return (magnitude.bitcast(I32) | (code & 8) << 28).bitcast(F32)

    def _factor(self) -> Generator[Statement, None, Expr]:
        """What the element at each position is multiplied by, as a float32."""
        k = self._k
        if self._data.dtype != HIF4:
            code = self._at(self._scale, k).convert(I32)
            power = select(code.eq(NAN_SCALE), formats.nan(F32), maximum(code << 23, 1 << 22).bitcast(F32))
            powers = yield from self._mapped(power, MX_GROUP)
            return self._at(powers, k >> MX_GROUP.bit_length() - 1)
        parts = (self._at(self._scale, k * HIF4_SCALE_BYTES + at).convert(U32) << 8 * at for at in range(4))
        words = yield from self._mapped(sum(parts, const(0, U32)), HIF4_GROUP)
        word, place = self._at(words, k >> 4), k.convert(U32) & 15
        doublings = (word >> (place >> 1) + 8 & 1) + (word >> place + 16 & 1)
        bits = ((word & 255) << 21) + (doublings + (E8M0_BIAS - E6M2_BIAS) << 23)
        fours = yield from self._mapped(select((word & 255).eq(NAN_SCALE), formats.nan(F32), bits.bitcast(F32)), 4)
        return self._at(fours, k >> 2)

    def number(self, dtype: DType) -> Generator[Statement, None, Expr]:
        """What the element at each position stands for."""
        value = self._element().convert(dtype)
        return value if self._data.dtype in _UNSCALED else value * (yield from self._factor()).convert(dtype)

    def decoded(self) -> Generator[Statement, None, Tile]:
        return (yield from self._mapped((yield from self.number(F32))))

    def may_overflow(self) -> Generator[Statement, None, Expr]:
        """Whether some scale is so large that an element times it may be no float32."""
        if self._data.dtype in (HIF4, *_UNSCALED):
            return FALSE
        groups = group_count(self._depth, MX_GROUP)
        rows, cols = (self._lines, groups) if self._axis else (groups, self._lines)
        columns, overall = Tile(U8, (1, self._scale.shape[1]), "greatest"), Tile(U8, (1, 1), "greatest")
        larger, zero = maximum(acc(U8), item(U8)), const(0, U8)
        yield Reduce(rows, cols, columns, load(self._scale) + 1, larger, zero, axis=0)  # The code of NaN wraps to 0.
        yield Reduce(ONE, cols, overall, load(columns), larger, zero, axis=1)
        return load(overall, 0, 0) > _GREATEST_SAFE_CODE + 1


def _in_float32(dst: Tile, left: _Factor, right: _Factor, depth: Expr, adds: bool) -> Iterator[Statement]:
    factors = (yield from left.decoded()), (yield from right.decoded())
    yield Matmul(dst.rows, dst.cols, dst, load(factors[0]), load(factors[1]), depth, adds=adds)


def _in_float64(dst: Tile, left: _Factor, right: _Factor, depth: Expr, adds: bool) -> Iterator[Statement]:
    """The same terms and roundings, for scales that only cancel in the product."""
    factors, k = ((yield from left.number(F64)), (yield from right.number(F64))), variable("k", I64)
    if not adds:
        yield Map(dst.rows, dst.cols, dst, const(0, F32))
    total = load(dst).convert(F64) + substitute(factors[0], {COL: k}) * substitute(factors[1], {ROW: k})
    yield For([Map(dst.rows, dst.cols, dst, total.convert(F32))], k, ZERO, depth, ONE)
    yield Map(dst.rows, dst.cols, dst, formats.canonical(load(dst)))


def _expand(
    dst: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, acc: Tile | None = None, bias: Tile | None = None
) -> Iterator[Statement]:
    left, right = _Factor(a, a_scale, 1), _Factor(b, b_scale, 0)
    start = load(acc) if acc else load(bias, 0, COL) if bias else None
    if start is not None and acc is not dst:
        yield Map(dst.rows, dst.cols, dst, start)
    overflows = (yield from left.may_overflow()) | (yield from right.may_overflow())
    rare, usual = (list(way(dst, left, right, depth_of(a), start is not None)) for way in (_in_float64, _in_float32))
    yield from usual if overflows.is_const else [If(overflows, rare, usual)]


def _refusal(dst: Tile, a: Tile, acc: Tile | None = None, **others: Tile) -> str | None:
    if acc is not None and acc is not dst:
        return f"a chip adds the product to dst, whatever acc is; pass {acc.name} as both"
    if a.dtype not in FLOAT4S and a.shape[1] % CHIP_DEPTH_STEP:
        return f"a chip needs room for K in {CHIP_DEPTH_STEP}s; widen {a.name}"
    return None


_DST = Operand("dst", access=Access.WRITE, locations=(TileType.Acc,))
_FACTORS = (
    Operand("a", locations=(TileType.Left,)),
    Operand("a_scale", locations=(TileType.ScaleLeft,)),
    Operand("b", locations=(TileType.Right,)),
    Operand("b_scale", locations=(TileType.ScaleRight,)),
)
_VARIANTS: dict[str, tuple[str, tuple[Operand, ...]]] = {
    "": ("", _FACTORS),
    "_ACC": (", added to acc", (Operand("acc", like="dst", locations=(TileType.Acc,)), *_FACTORS)),
    "_BIAS": (
        ", with the row bias added to each row",
        (*_FACTORS, Operand("bias", like="dst", locations=(TileType.Bias,))),
    ),
}


def _form(stem: str, suffix: str, variant: str) -> Form:
    """The formal specification gives each variant a name with its suffix, and Ascend gives all three one name."""
    (added, operands), one_row = _VARIANTS[variant], stem == "TGEMV_MX"
    height, rows = ("1", 1) if one_row else ("M", 2)
    example = {
        "dst": shaped(rows, 2, F32),
        "a": Given([[1, 2, 3], [-2, 0.5, 4]][:rows], F8_E4M3),
        "a_scale": Given([[128], [126]][:rows], U8),
        "b": Given([[1, 2], [3, -1], [0.5, 4]], F8_E4M3),
        "b_scale": Given([[127, 130]], U8),
        "acc": Given([[100, 200], [300, 400]][:rows]),
        "bias": Given([[100, 200]]),
    }
    return Form(
        stem + suffix,
        "matrix",
        f"dst = the product of the {'row' if one_row else 'matrix'} a and the matrix b, each times its scales{added}.",
        (_DST, *operands),
        reference=_multiply,
        expand=_expand,
        check=functools.partial(_check, stem + suffix),
        requires=functools.partial(_requires, one_row),
        types=_TYPES,
        typed="a",
        pipe=Pipe.M,
        traits=Trait.MULTIPLIES | Trait.INEXACT_ON_CHIP | (Trait.OF_ONE_ROW if one_row else Trait.NONE),
        chip=ChipLimits(
            twin="TMATMUL_MX" if one_row else "TGEMV_MX",
            refusal=_refusal,
            overload_of=stem if suffix else None,
            scales={"a_scale": "a", "b_scale": "b"},
        ),
        costs=Costs(a5=Cost(6, 1, assumed("as a product without scales, by the byte"), Unit.FRACTAL)),
        constraints=(
            f"The valid regions are {height} × K for a, K × N for b and {height} × N for dst, which is float32. A "
            f"4-bit type holds pairs along K, so a is then {height} × K/2 and b is K/2 × N.",
            "a and b are both float8, both MX 4-bit types, or both HiF4, which no target has.",
            f"Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN. a_scale is "
            f"{height} × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them.",
            "A chip reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It "
            "takes K in 64s.",
        ),
        rulings=(
            "Each term is exact, and is added with one rounding to float32, in ascending order of K; a chip's own "
            "order is not documented.",
            "Without a target, scales may be uint8, the last group may be short, and a factor may be float16 or "
            "bfloat16, as in the formal specification. Such a factor's scale tile is not read.",
        ),
        example={operand.name: example[operand.name] for operand in (_DST, *operands)},
    )


FORMS = tuple(
    _form(stem, suffix, variant)
    for stem in ("TMATMUL_MX", "TGEMV_MX")
    for suffix, variant in (*(("", variant) for variant in _VARIANTS), ("_ACC", "_ACC"), ("_BIAS", "_BIAS"))
)

OF_HIF4 = dataclasses.replace(
    FORMS[0],
    summary="dst = the product of two HiF4 matrices, each times its three levels of scales.",
    types={None: (HIF4,)},
    example={
        "dst": shaped(1, 2, F32),
        "a": Given([[0x47, 0x2C]], HIF4),
        "a_scale": Given([[192, 1, 0, 0]], U8),
        "b": Given([[0x44, 0x12], [0x44, 0x6B]], HIF4),
        "b_scale": Given([[192, 197], [0, 0], [0, 1], [0, 0]], U8),
    },
)
