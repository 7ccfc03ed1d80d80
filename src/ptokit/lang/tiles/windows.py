"""Subscripts of tiles, and tiles as subscripts. Like those of tensors, they never clip or count from the end."""

from __future__ import annotations

from typing import Any

from ptokit import ir
from ptokit.dtypes import U8
from ptokit.errors import Fault
from ptokit.isa.enums import Coalesce
from ptokit.lang import indexing, scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, masks, operands
from ptokit.lang.tiles.kinds import Mask, TileValue, TileWindow, describe, region_of

_WHOLE = slice(None)


def _parts(index: Any) -> tuple[Any, Any]:
    parts = list(index) if isinstance(index, tuple) else [index]
    if any(part is ... for part in parts):
        gap = next(at for at, part in enumerate(parts) if part is ...)
        parts[gap : gap + 1] = [_WHOLE] * (3 - len(parts))
    if len(parts) > 2 or any(part is None or isinstance(part, TileValue) for part in parts):
        raise Fault("a tile has two axes; write tile[row, column], or tile[r0:r1, c0:c1] for a window")
    return parts[0], parts[1] if len(parts) == 2 else _WHOLE


def _span(builder: Builder, part: Any, capacity: int, extent: ir.Expr, place: str) -> tuple[ir.Expr, ir.Expr, int]:
    """Along one axis: where a window starts, its valid length, and its capacity."""
    if not isinstance(part, slice):
        start = scalars.integer(part, "an index")
        indexing.check_index(builder, start, extent, place)
        return builder.name("start", start), ir.ONE, 1
    if part.step is not None and scalars.lift(part.step) is not ir.ONE:
        raise Fault("a window has no step; use pto.TGATHER with a pattern, or pto.TDEINTERLEAVE")
    mend = "keep the window inside it, or widen it first with set_valid"
    start, length = indexing.checked_slice(builder, part, extent, place, mend)
    least_start, least_length = (bound.value if bound.is_const else 0 for bound in (start, length))
    if min(least_start, least_length) < 0 or least_start + least_length > capacity:
        mend = indexing.mend_for([start, start + length], "keep it inside them")
        raise Fault(f"this window is outside {place}, of which there is room for {capacity}; {mend}")
    room = least_length if length.is_const else capacity - least_start
    return builder.name("start", start), builder.name("length", length), max(room, 1)


def _window(builder: Builder, value: ir.Tile | TileWindow, parts: tuple[Any, Any]) -> TileWindow:
    tile, top, left = (value, ir.ZERO, ir.ZERO) if isinstance(value, ir.Tile) else (value.tile, value.row, value.col)
    name = tile.name if value is tile else f"a window on {tile.name}"
    row, rows, height = _span(builder, parts[0], value.shape[0], value.rows, f"the valid rows of {name}")
    col, cols, width = _span(builder, parts[1], value.shape[1], value.cols, f"the valid columns of {name}")
    return TileWindow(tile, top + row, left + col, (height, width), rows, cols)


def _element(builder: Builder, value: ir.Tile | TileWindow, parts: tuple[Any, Any]) -> tuple[ir.Tile, ir.Expr, ir.Expr]:
    row, col = (scalars.integer(part, "an index") for part in parts)
    if isinstance(value, TileWindow):
        indexing.check_index(builder, row, value.rows, f"the rows of a window on {value.tile.name}")
        indexing.check_index(builder, col, value.cols, f"the columns of a window on {value.tile.name}")
        return _element(builder, value.tile, (value.row + row, value.col + col))
    indexing.check_index(builder, row, value.rows, f"the valid rows of {value.name}")
    indexing.check_index(builder, col, value.cols, f"the valid columns of {value.name}")
    return value, row, col


def read(builder: Builder, value: TileValue, index: Any) -> Any:
    """`value[index]`: a window, an element, or what a mask or a tile of positions picks."""
    if isinstance(index, TileValue):
        if masks.holds_truths(index) or index.dtype == U8:
            return masks.compressed(builder, value, index)
        if value.shape[0] > 1:
            raise Fault(f"positions pick from one row, not from {describe(value)}; take one as t[r, :], or use TGATHER")
        row = emitting.as_tile(builder, value)
        return emitting.result(builder, f"{row.name}_picked", row.dtype, region_of(index), "TGATHER", row, index)
    value, parts = emitting.as_tile(builder, value) if isinstance(value, Mask) else value, _parts(index)
    if any(isinstance(part, slice) for part in parts):
        return _window(builder, value, parts)
    return indexing.read_element(builder, *_element(builder, value, parts))


def write(builder: Builder, target: TileValue, index: Any, value: Any) -> None:
    """`target[index] = value`"""
    if isinstance(target, Mask):
        raise Fault("a mask cannot be written to; make a new one with &, | or ^")
    if isinstance(index, TileValue):
        if not masks.holds_truths(index) or isinstance(value, TileValue):
            raise Fault("through a tile, only a number can be assigned, and by a mask; use pto.where or pto.TSCATTER")
        assign(builder, target, masks.where(builder, index, value, target))
    elif any(isinstance(part, slice) for part in _parts(index)):
        assign(builder, _window(builder, target, _parts(index)), value)
    else:
        indexing.write_element(builder, *_element(builder, target, _parts(index)), value)


def assign(builder: Builder, target: ir.Tile | TileWindow, value: Any) -> None:
    """Fill a window or a tile's valid region with a number, or with a tile that broadcasts to it."""
    what, region = "this assignment", region_of(target)
    if isinstance(value, TileValue):
        operands.require_one_type(what, target, value)
        if any(operands.repeats(target, region_of(value))):
            fits = target.rows.eq(value.rows) & target.cols.eq(value.cols)
            message = "a tile with {} × {} valid elements does not fit a window of {} × {}; make them agree"
            builder.check(fits, message, value.rows, value.cols, target.rows, target.cols)
        operands.broadcast_region(builder, what, target, value)
        tile = operands.expanded(builder, emitting.as_tile(builder, value), region)
    else:
        number = operands.scalar_operand(builder, what, value, target.dtype)
        tile = emitting.result(builder, "filled", target.dtype, region, "TEXPANDS", number)
    if isinstance(target, ir.Tile):
        emitting.call(builder, "TMOV", target, tile)
    else:
        source = emitting.copied(builder, tile) if tile is target.tile else tile
        emitting.call(builder, "TINSERT", target.tile, source, target.row, target.col)


def gathered(builder: Builder, view: ir.View, positions: TileValue) -> ir.Tile:
    """`view[positions]`"""
    if len(view.axes) != 1 or masks.holds_truths(positions):
        raise Fault("a tile of positions picks from a view of one axis; index the others, or use pto.MGATHER for rows")
    region, name = region_of(positions), f"{view.name}_picked"
    return emitting.result(builder, name, view.dtype, region, "MGATHER", view, positions, Coalesce.Elem)


def scatter(builder: Builder, view: ir.View, positions: TileValue, value: Any) -> None:
    """`view[positions] = value`: elements of a view of one axis, or rows of a matrix."""
    if not isinstance(value, TileValue) or masks.holds_truths(positions):
        raise Fault("a tile of positions places a tile of values; make one with pto.full_like")
    whole_rows = Coalesce.Row if len(view.axes) > 1 else Coalesce.Elem
    emitting.call(builder, "MSCATTER", view, emitting.as_tile(builder, value), positions, coalesce=whole_rows)
