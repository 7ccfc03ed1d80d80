"""Matrix products on the cube unit."""

import functools
from collections.abc import Generator, Iterator

import numpy as np

from ptokit.dtypes import BF16, F16, F32, F64, FLOAT8S, I8, I16, I32, U8, U16, U32, DType
from ptokit.errors import Fault
from ptokit.ir import COL, Condition, Map, Matmul, Pipe, Statement, Tile, TileType, load
from ptokit.isa.costs import (
    MODEL,
    Cost,
    Unit,
    from_a2a3,
)
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.operands import exactly, on_targets
from ptokit.isa.model import Access, Data, Form, Operand
from ptokit.isa.numerics import formats
from ptokit.isa.numerics.products import add_products
from ptokit.isa.traits import ChipLimits, Trait

# The types that may be multiplied together, and the type of their sum.
_PRODUCTS: dict[tuple[DType, ...], DType] = {
    (I8, I16): I32,
    (U8, U16): U32,
    FLOAT8S: F32,
    (F16,): F32,
    (BF16,): F32,
    (F32,): F32,
    (F64,): F64,
}
_CHIP_TYPES = (I8, F16, BF16, F32)
_TYPES = on_targets([dtype for group in _PRODUCTS for dtype in group], _CHIP_TYPES + FLOAT8S, _CHIP_TYPES)


def sum_type(factor: DType) -> DType:
    """The type in which products of this one are added up."""
    return next(total for group, total in _PRODUCTS.items() if factor in group)


def _check(name: str, dst: Tile, a: Tile, b: Tile, target: str | None, **start: Tile) -> None:
    group = next(group for group in _PRODUCTS if a.dtype in group)
    partners = [dtype for dtype in group if dtype in _TYPES[target]]
    if b.dtype not in partners:
        raise Fault(f"{name} multiplies {a.dtype} by {' or '.join(map(str, partners))}, not {b.dtype}; convert one")
    if dst.dtype != _PRODUCTS[group]:
        raise Fault(f"{name} sums {a.dtype} in {_PRODUCTS[group]}, not {dst.dtype}; declare {dst.name} with that type")


def _requires(
    one_row: bool, dst: Tile, a: Tile, b: Tile, acc: Tile | None = None, bias: Tile | None = None
) -> Iterator[Condition]:
    if one_row:
        yield exactly(a, 1, a.cols)
    yield exactly(b, a.cols, b.cols)
    yield exactly(dst, a.rows, b.cols)
    if acc is not None:
        yield exactly(acc, a.rows, b.cols)
    if bias is not None:
        yield exactly(bias, 1, b.cols)


def _multiply(dst: Data, a: Data, b: Data, **start: Data) -> None:
    total = np.zeros((dst.rows, dst.cols), dst.dtype)
    for tile in start.values():
        total[:] = tile.read()
    dst.write(add_products(total, a.read(), b.read()))


def _widened(tile: Tile, dtype: DType) -> Generator[Statement, None, Tile]:
    if tile.dtype == dtype:
        return tile
    wide = Tile(dtype, tile.shape, "wide")
    yield Map(tile.rows, tile.cols, wide, formats.widen(load(tile), tile.dtype).convert(dtype))
    return wide


def _expand(dst: Tile, a: Tile, b: Tile, acc: Tile | None = None, bias: Tile | None = None) -> Iterator[Statement]:
    left, right = (yield from _widened(a, dst.dtype)), (yield from _widened(b, dst.dtype))
    start = load(acc) if acc else load(bias, 0, COL) if bias else None
    if start is not None and acc is not dst:
        yield Map(dst.rows, dst.cols, dst, start)
    yield Matmul(dst.rows, dst.cols, dst, load(left), load(right), a.cols, adds=start is not None)


def _refusal(dst: Tile, acc: Tile | None = None, **others: Tile) -> str | None:
    if acc is not None and acc is not dst:
        return f"a chip adds the product to dst, whatever acc is; pass {acc.name} as both"
    return None


_DST = Operand("dst", access=Access.WRITE, locations=(TileType.Acc,))
_FACTORS = (Operand("a", locations=(TileType.Left,)), Operand("b", locations=(TileType.Right,)))
_VARIANTS: dict[str, tuple[str, tuple[Operand, ...], tuple[str, ...]]] = {
    "": ("", _FACTORS, ()),
    "_ACC": (
        ", added to acc",
        (Operand("acc", like="dst", locations=(TileType.Acc,)), *_FACTORS),
        ("dst may be acc, as on Ascend, though the formal specification's check refuses it.",),
    ),
    "_BIAS": (
        ", with the row bias added to each row",
        (*_FACTORS, Operand("bias", like="dst", locations=(TileType.Bias,))),
        (),
    ),
}


def _form(stem: str, suffix: str) -> Form:
    added, operands, rulings = _VARIANTS[suffix]
    one_row = stem == "TGEMV"
    height = "1" if one_row else "M"
    rows = 1 if one_row else 2
    starts = {"acc": Given([[100, 200], [300, 400]][:rows]), "bias": Given([[100, 200]])}
    example = {"dst": shaped(rows, 2), "a": shaped(rows, 3), "b": shaped(3, 2)}
    example |= {operand.name: starts[operand.name] for operand in operands if operand not in _FACTORS}
    return Form(
        stem + suffix,
        "matrix",
        f"dst = the product of the {'row' if one_row else 'matrix'} a and the matrix b{added}.",
        (_DST, *operands),
        reference=_multiply,
        expand=_expand,
        check=functools.partial(_check, stem + suffix),
        requires=functools.partial(_requires, one_row),
        types=_TYPES,
        typed="a",
        pipe=Pipe.M,
        traits=Trait.MULTIPLIES | Trait.INEXACT_ON_CHIP | (Trait.OF_ONE_ROW if one_row else Trait.NONE),
        chip=ChipLimits(twin=("TMATMUL" if one_row else "TGEMV") + suffix, refusal=_refusal),
        costs=from_a2a3(Cost(6, 1, MODEL, Unit.FRACTAL)),
        constraints=(
            f"The valid regions are {height} × K for a, K × N for b and {height} × N for dst.",
            "Integers of one signedness sum in int32 or uint32, and wrap. Floats of one type, or any two float8 types, "
            "sum in float32; float64 sums in float64.",
        ),
        rulings=(
            "Terms are added in ascending order of K: to a float32 sum each by a fused multiply-add, and to a float64 "
            "sum after rounding the product. A chip's own order is not documented.",
            *rulings,
        ),
        example=example,
    )


FORMS = tuple(_form(stem, suffix) for stem in ("TMATMUL", "TGEMV") for suffix in _VARIANTS)
