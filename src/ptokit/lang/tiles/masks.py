"""Comparisons, logic on their results, and choosing by them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, F32, I32, U8, DType, is_float
from ptokit.errors import Fault
from ptokit.isa.enums import CmpMode
from ptokit.lang import scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, operands
from ptokit.lang.tiles.kinds import Mask, Region, TileValue, describe, region_of

_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_LOGIC = {"and": ("&", "TAND"), "or": ("|", "TOR"), "xor": ("^", "TXOR")}


def holds_truths(value: Any) -> bool:
    return isinstance(value, TileValue) and value.dtype == BOOL


def as_mask(builder: Builder, what: str, value: Any, over: Any = None) -> Mask:
    """A mask, a tile of bools, or the packed predicate that an instruction wrote for the tile `over`."""
    if isinstance(value, Mask):
        return value
    if holds_truths(value):
        region, flags = region_of(value), emitting.as_tile(builder, value)
        as_bytes = emitting.result(builder, "flags", U8, region, "TRESHAPE", flags)
        return emitting.new_mask(builder, region, "TCMPS", as_bytes, 0, CmpMode.NE)
    if is_predicate(value, over):
        return Mask(value, over.shape[1], builder.name("mask_cols", over.cols))
    given = describe(value) if isinstance(value, TileValue) else scalars.describe(value)
    raise Fault(f"{what} takes a mask, not {given}; make one with a comparison, such as t != 0")


def is_predicate(value: Any, over: Any) -> bool:
    """Whether a tile of bytes is too narrow to be elements of `over`, and wide enough to be a bit for each."""
    if not isinstance(value, ir.Tile) or not isinstance(over, TileValue):
        return False
    return value.dtype == U8 and value.shape[1] < over.shape[1] <= 8 * value.shape[1]


def compare(builder: Builder, op: str, left: Any, right: Any) -> Mask:
    if not isinstance(left, TileValue):
        return compare(builder, _MIRRORED[op], right, left)
    what, mode = f"`{_SYMBOLS[op]}`", CmpMode[op.upper()]
    if holds_truths(left) and op in ("eq", "ne"):
        differs = logic(builder, "xor", left, right)
        return differs if op == "ne" else inverted(builder, differs)
    a = operands.tile_operand(builder, what, left, "TCMP")
    if not isinstance(right, TileValue):
        number = operands.scalar_operand(builder, what, right, a.dtype)
        return emitting.new_mask(builder, region_of(a), "TCMPS", a, number, mode)
    b = operands.tile_operand(builder, what, right, "TCMP")
    operands.require_one_type(what, a, b)
    region = operands.broadcast_region(builder, what, a, b)
    a, b = (operands.expanded(builder, tile, region) for tile in (a, b))
    return emitting.new_mask(builder, region, "TCMP", a, b, mode)


def _expanded(builder: Builder, mask: Mask, region: Region) -> Mask:
    down, across = operands.repeats(mask, region)
    if across:  # No instruction repeats a bit, so the column goes by way of integers.
        flags = operands.expanded(builder, emitting.as_tile(builder, mask, I32), region)
        return emitting.new_mask(builder, region, "TCMPS", flags, 1, CmpMode.EQ)
    return Mask(operands.repeated_down(builder, mask.bits, region), mask.width, mask.cols) if down else mask


def logic(builder: Builder, op: str, left: Any, right: Any) -> Mask:
    symbol, instruction = _LOGIC[op]
    left, right = (left, right) if isinstance(left, TileValue) else (right, left)
    a = as_mask(builder, f"`{symbol}` with a mask", left)
    if scalars.is_scalar(right) and scalars.lift(right).dtype == BOOL:
        byte = ir.select(scalars.lift(right), 0xFF, 0)
        return emitting.new_mask(builder, region_of(a), f"{instruction}S", a, byte)
    b = as_mask(builder, f"`{symbol}` with a mask", right, a)
    region = operands.broadcast_region(builder, f"`{symbol}`", a, b)
    return emitting.new_mask(builder, region, instruction, _expanded(builder, a, region), _expanded(builder, b, region))


def inverted(builder: Builder, value: TileValue) -> Mask:
    mask = as_mask(builder, "`~`", value)
    return emitting.new_mask(builder, region_of(mask), "TNOT", mask)


def _type_of_numbers(*numbers: Any) -> DType:
    """The type of a choice between two numbers: a NumPy scalar's own, and otherwise 32 bits wide."""
    typed = [number.dtype for number in numbers if isinstance(number, np.generic)]
    if typed:
        return operands.element_type(typed[0])
    return F32 if any(is_float(scalars.lift(number).dtype) for number in numbers) else I32


def where(builder: Builder, mask: Any, a: Any, b: Any) -> TileValue:
    what = "pto.where"
    if isinstance(a, Mask) or isinstance(b, Mask):
        others = logic(builder, "and", inverted(builder, mask), b)
        return logic(builder, "or", logic(builder, "and", mask, a), others)
    a, b = (emitting.as_tile(builder, side) if isinstance(side, TileValue) else side for side in (a, b))
    tiles = [side for side in (a, b) if isinstance(side, ir.Tile)]
    mask = as_mask(builder, what, mask, max(tiles, key=lambda tile: tile.shape[1], default=None))
    if len(tiles) == 2:
        operands.require_one_type(what, a, b)
    dtype = tiles[0].dtype if tiles else _type_of_numbers(a, b)
    region = operands.broadcast_region(builder, what, *tiles, mask)
    a, b = (
        operands.expanded(builder, side, region)
        if isinstance(side, ir.Tile)
        else operands.scalar_operand(builder, what, side, dtype)
        for side in (a, b)
    )
    if not tiles:
        a = emitting.result(builder, "filled", dtype, region, "TEXPANDS", a)
    elif not isinstance(a, ir.Tile):  # TSELS takes its number where the bit is clear.
        mask, a, b = inverted(builder, mask), b, a
    instruction = "TSEL" if isinstance(b, ir.Tile) else "TSELS"
    return emitting.mapped(builder, "chosen", region, instruction, _expanded(builder, mask, region), a, b)


def compressed(builder: Builder, value: TileValue, mask: Any) -> ir.Tile:
    """`row[mask]`"""
    if value.shape[0] > 1:
        raise Fault(
            f"a mask picks from one row, not from {describe(value)}, whose rows would keep different numbers; "
            "take one as t[r, :], or use pto.TCOMPRESS, which counts for each row"
        )
    row = emitting.as_tile(builder, value)
    mask = as_mask(builder, "a subscript", mask, row)
    if mask.shape[0] > 1 or (mask.width == 1) != (row.shape[1] == 1):
        raise Fault(f"{describe(mask)} cannot pick from {describe(row)}; give it the row's shape")
    operands.broadcast_region(builder, "picking by a mask", row, mask)
    kept = emitting.temporary(builder, f"{row.name}_kept", row.dtype, region_of(row))
    count = emitting.temporary(builder, "count", I32, Region((1, 1), ir.ONE, ir.ONE))
    emitting.call(builder, "TCOMPRESS", kept, count, row, mask)
    total = builder.emit(ir.ReadElement(ir.variable("kept", ir.ZERO.dtype), count, ir.ZERO, ir.ZERO)).variable
    builder.emit(ir.SetValid(kept, row.rows, total))
    return kept
