"""Defining the part of a tile that lies outside a valid region."""

import functools
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

from ptokit.dtypes import (
    BLOCK_TYPES,
    BOOL,
    ELEMENT_TYPES,
    F8_E4M3,
    STORED_TYPES,
    U8,
    DType,
    bit_width,
    is_float,
    lane_type,
    name_of,
)
from ptokit.errors import Fault
from ptokit.ir import Expr, Map, PadValue, Pipe, Statement, Tile, TileType, const, const_bits, load
from ptokit.isa.costs import (
    LIKE_MULS,
    MAT_FILL,
)
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.operands import A5_COPIES, extents, has_room, on_targets
from ptokit.isa.model import Access, Data, Form, Kind, Operand
from ptokit.isa.numerics import formats
from ptokit.isa.traits import ChipLimits, Region, Trait


def pad_value(pad: PadValue, dtype: DType, finite: bool = False) -> Any:
    if dtype in BLOCK_TYPES:
        return np.zeros(1, U8).view(dtype)[0]
    if pad is PadValue.Zero or dtype == BOOL:
        return dtype.type(pad is PadValue.Max)
    limits: Any = ml_dtypes.finfo(dtype) if is_float(dtype) else np.iinfo(dtype)  # type: ignore[no-untyped-call]
    extreme = limits.max if pad is PadValue.Max else limits.min
    return dtype.type(extreme * np.inf if is_float(dtype) and not finite and dtype != F8_E4M3 else extreme)


def pad_lane(pad: PadValue, dtype: DType, finite: bool = False) -> Expr:
    lane, sign = lane_type(dtype), 1 << bit_width(dtype) - 1
    if pad is PadValue.Zero or dtype == BOOL:
        return const(int(pad is PadValue.Max), lane)
    if not is_float(dtype):
        return const((sign if dtype.kind == "i" else 0) - (pad is PadValue.Max), dtype)
    layout = formats.FORMATS[dtype]
    magnitude = layout.greatest if finite or layout.overflow == layout.nan else layout.overflow
    return const_bits(magnitude if pad is PadValue.Max else magnitude | sign, lane)


def _check(name: str, one_shape: bool, dst: Tile, src: Tile, target: str | None, scalar: Expr | None = None) -> None:
    if dst.loc is not src.loc:
        raise Fault(f"{name} stays within a buffer; use TMOV to go from {src.loc.name} to {dst.loc.name}")
    if scalar is None and dst.pad is PadValue.Null:
        raise Fault(f"{name} fills with the pad value of {dst.name}; declare it with pad=PadValue.Zero, Max or Min")
    if dst.dtype in BLOCK_TYPES and dst.pad is not PadValue.Zero:
        raise Fault(f"{name} pads {name_of(dst.dtype)} only with zero bytes; declare {dst.name} with pad=PadValue.Zero")
    if one_shape and dst.shape != src.shape:
        raise Fault(f"{name} needs tiles of one shape, not {dst.shape} and {src.shape}; use TFILLPAD_EXPAND")


def _fill(dst: Data, src: Data, scalar: Any = None) -> None:
    assert dst.tile is not None
    result = np.full(dst.tile.shape, pad_value(dst.tile.pad, dst.dtype) if scalar is None else scalar, dst.dtype)
    result[: src.rows, : src.cols] = src.read()
    dst.write(result)


def _expand_fill(dst: Tile, src: Tile, scalar: Expr | None = None) -> Iterator[Statement]:
    pad = pad_lane(dst.pad, dst.dtype) if scalar is None else formats.scalar_as(scalar, dst.dtype)
    height, width = extents(dst)
    if dst is not src:
        yield Map(src.rows, src.cols, dst, load(src))
    yield Map(src.rows, width - src.cols, dst, pad, col=src.cols, keep=True)
    yield Map(height - src.rows, width, dst, pad, row=src.rows, keep=True)


def _refusal(dst: Tile, src: Tile, **others: object) -> str | None:
    if dst.loc is TileType.Mat and (dst is not src or dst.pad is not PadValue.Zero):
        return "a chip pads a Mat tile only in place and with zeros; pad it in global memory"
    return None


def _padded_region(dst: Tile, **others: object) -> dict[str, Region]:
    """In Vec a chip pads only as far down as dst is valid."""
    return {"dst": extents(dst)} if dst.loc is TileType.Vec else {}


def _form(name: str, summary: str, *more: Operand, one_shape: bool = False, **fields: Any) -> Form:
    locations = (TileType.Vec, TileType.Mat)
    fields.setdefault("types", on_targets(ELEMENT_TYPES) if more else on_targets(STORED_TYPES, A5_COPIES))
    return Form(
        name,
        "movement",
        summary,
        (
            Operand("dst", access=Access.WRITE, locations=locations),
            Operand("src", like="dst", locations=locations),
            *more,
        ),
        reference=_fill,
        expand=_expand_fill,
        check=functools.partial(_check, name, one_shape),
        requires=lambda dst, src, **others: [has_room(dst, src.rows, src.cols)],
        pipe=lambda dst, **others: Pipe.MTE2 if dst.loc is TileType.Mat else Pipe.V,
        traits=Trait.PADS | Trait.TRANSPOSABLE,
        chip=ChipLimits(refusal=_refusal, regions=_padded_region),
        costs=lambda dst, **others: MAT_FILL if dst.loc is TileType.Mat else LIKE_MULS,
        **fields,
    )


_PADS = "dst is declared with a pad value. For floats, Max and Min are the infinities where the type has them."
_ONE_SHAPE = "dst and src have the same physical shape."
_PADDED, _PART = Given(shape=(3, 4), pad=PadValue.Zero), Given(shape=(2, 3), room=(3, 4))

FORMS = (
    _form(
        "TFILLPAD",
        "Copy src's valid region, and fill the rest of dst's physical shape with dst's pad value.",
        one_shape=True,
        constraints=(_PADS, _ONE_SHAPE),
        example={"dst": _PADDED, "src": _PART},
    ),
    _form(
        "TFILLPAD",
        "Copy src's valid region, and fill the rest of dst's physical shape with a scalar.",
        Operand("scalar", Kind.SCALAR, like="dst"),
        types=on_targets([dtype for dtype in ELEMENT_TYPES if dtype.itemsize < 8]),
        extension=True,
        constraints=("dst has room for src's valid region.",),
        rulings=("The scalar selects this form, the formal specification's.",),
        example={"dst": shaped(3, 4), "src": _PART, "scalar": -5},
    ),
    _form(
        "TFILLPAD_INPLACE",
        "Fill a tile outside its valid region with its pad value.",
        one_shape=True,
        constraints=(_PADS, _ONE_SHAPE),
        rulings=("dst is meant to be src; another tile receives a copy, as from TFILLPAD.",),
        example={"dst": "src", "src": _PART._replace(pad=PadValue.Max)},
    ),
    _form(
        "TFILLPAD_EXPAND",
        "Copy src's valid region into a larger tile, and fill the rest with dst's pad value.",
        constraints=(_PADS, "dst has room for src's valid region."),
        example={"dst": _PADDED, "src": shaped(2, 3)},
    ),
)
