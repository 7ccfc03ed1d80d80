"""The attributes and methods of tiles, masks and windows. Each takes the builder and then the value."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ptokit import ir
from ptokit.dtypes import I32, I64, U64
from ptokit.errors import Fault
from ptokit.ir.naming import Placeholder
from ptokit.lang import indexing, scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, masks, operands
from ptokit.lang.tiles.kinds import Mask, Region, TileValue, TileWindow, describe, region_of

# Each reduction's instructions: down the columns, and along the rows.
_REDUCTIONS = {
    "sum": ("TCOLSUM", "TROWSUM"),
    "max": ("TCOLMAX", "TROWMAX"),
    "min": ("TCOLMIN", "TROWMIN"),
    "argmax": ("TCOLARGMAX", "TROWARGMAX"),
    "argmin": ("TCOLARGMIN", "TROWARGMIN"),
}


def _axis(axis: Any) -> int:
    if not isinstance(axis, int) or not -2 <= axis < 2:
        raise Fault(f"a tile has the axes 0 and 1, known when compiling, and not {axis!r}")
    return axis % 2


def _numbers(builder: Builder, what: str, value: TileValue, instruction: str) -> ir.Tile:
    """The tile to add up or search. Truths are counted as int32."""
    if masks.holds_truths(value):
        return emitting.as_tile(builder, masks.as_mask(builder, what, value), I32)
    return operands.tile_operand(builder, what, value, instruction)


def _reduce(kind: str, builder: Builder, value: TileValue, axis: Any = None, *, keepdims: bool = True) -> Any:
    """Along an axis, a tile that keeps it with length 1. With no axis, a number."""
    finds_position = kind in ("argmax", "argmin")
    if not keepdims and axis is not None:
        raise Fault(f"a tile always has two axes, so {kind} keeps this one; leave out keepdims")
    if axis is None:
        if finds_position and value.shape[0] > 1:
            raise Fault(f"{kind} of {describe(value)} needs an axis")
        tile = _reduce(kind, builder, value, 1)
        tile = _reduce(kind, builder, tile, 0) if value.shape[0] > 1 else tile
        indexing.check_index(builder, ir.ZERO, tile.rows, f"the valid rows of {tile.name}")
        return indexing.read_element(builder, tile, ir.ZERO, ir.ZERO)
    instruction = _REDUCTIONS[kind][_axis(axis)]
    tile = _numbers(builder, f".{kind}()", value, instruction)
    region = region_of(tile).reduced(_axis(axis))
    reduced = emitting.temporary(builder, f"{tile.name}_{kind}", I32 if finds_position else tile.dtype, region)
    emitting.call(
        builder, instruction, reduced, tile, **({"striped": True} if (kind, _axis(axis)) == ("sum", 1) else {})
    )
    return reduced


def _any(builder: Builder, value: TileValue, axis: Any = None) -> Any:
    count = _reduce("sum", builder, masks.as_mask(builder, ".any()", value), axis)
    return count.ne(0) if axis is None else masks.compare(builder, "ne", count, 0)


def _all(builder: Builder, value: TileValue, axis: Any = None) -> Any:
    count = _reduce("sum", builder, masks.inverted(builder, masks.as_mask(builder, ".all()", value)), axis)
    return count.eq(0) if axis is None else masks.compare(builder, "eq", count, 0)


def _cumsum(builder: Builder, value: TileValue, axis: Any) -> ir.Tile:
    tile = _numbers(builder, ".cumsum()", value, "TSCAN")
    if _axis(axis) == 0:
        return transposed(builder, _cumsum(builder, transposed(builder, tile), 1))
    return emitting.result(builder, f"{tile.name}_sums", tile.dtype, region_of(tile), "TSCAN", tile)


def transposed(builder: Builder, value: TileValue) -> ir.Tile:
    tile = emitting.as_tile(builder, value)
    return emitting.result(builder, f"{tile.name}_transposed", tile.dtype, region_of(tile).transposed(), "TTRANS", tile)


def astype(builder: Builder, value: TileValue, dtype: Any, **modes: Any) -> ir.Tile:
    """`modes` are TCVT's options."""
    dtype = operands.element_type(dtype)
    if isinstance(value, Mask):
        return emitting.as_tile(builder, value, dtype)
    if dtype == value.dtype and not modes:
        return emitting.copied(builder, value)
    source = emitting.as_tile(builder, value)
    tile = emitting.temporary(builder, f"{source.name}_{dtype}", dtype, region_of(source))
    emitting.call(builder, "TCVT", tile, source, **modes)
    return tile


def _view(builder: Builder, value: TileValue, dtype: Any) -> ir.Tile:
    dtype = operands.element_type(dtype)
    if dtype == value.dtype:
        return emitting.copied(builder, value)
    tile = emitting.as_tile(builder, value)
    old, new = tile.dtype.itemsize, dtype.itemsize
    if tile.shape[1] * old % new:
        raise Fault(f"a row of {describe(tile)} is not a whole number of {dtype}; widen the tile")
    if new > old:
        message = f"{{}} valid columns of {tile.dtype} are not a whole number of {dtype}; change them with set_valid"
        builder.check((tile.cols % (new // old)).eq(0), message, tile.cols)
    cols = tile.cols // (new // old) if new > old else tile.cols * (old // new)
    region = Region((tile.shape[0], tile.shape[1] * old // new), tile.rows, cols)
    return emitting.result(builder, f"{tile.name}_as_{dtype}", dtype, region, "TRESHAPE", tile)


def _copy(builder: Builder, value: TileValue) -> TileValue:
    return value if isinstance(value, Mask) else emitting.copied(builder, value)  # A mask never changes.


def set_valid(builder: Builder, tile: TileValue, rows: Any, cols: Any) -> None:
    if not isinstance(tile, ir.Tile):
        raise Fault("only a tile of its own has a valid region to set; take a window of this one, or .copy() it")
    extents = [scalars.integer(side, "a valid extent") for side in (rows, cols)]
    fits = [side.convert(U64) <= limit for side, limit in zip(extents, tile.shape, strict=True)]
    message = (
        f"a valid region of {{}} × {{}} does not fit {tile.name}, which is {tile.shape[0]} × {tile.shape[1]}; "
        "limit it with min(), or with max() if it is negative"
    )
    builder.check(fits[0] & fits[1], message, *(extent.convert(I64) for extent in extents))
    builder.emit(ir.SetValid(tile, extents[0], extents[1]))


METHODS: dict[str, Callable[..., Any]] = {
    **{kind: functools.partial(_reduce, kind) for kind in _REDUCTIONS},
    "any": _any,
    "all": _all,
    "cumsum": _cumsum,
    "astype": astype,
    "view": _view,
    "copy": _copy,
    "set_valid": set_valid,
}


def attribute(builder: Builder, value: TileValue, name: str) -> Any:
    """An attribute that is not a method."""
    if name in ("valid_rows", "valid_cols"):
        return builder.name(Placeholder(name), value.rows if name == "valid_rows" else value.cols)
    if name == "T":
        return transposed(builder, value)
    if name in ("dtype", "shape", "ndim"):
        return 2 if name == "ndim" else getattr(value, name)
    if name in ("loc", "layout", "inner_layout", "pad") and not isinstance(value, Mask):
        return getattr(value.tile if isinstance(value, TileWindow) else value, name)
    raise Fault(f"`{name}` is not an attribute of a tile, whose methods are {', '.join(METHODS)}")
