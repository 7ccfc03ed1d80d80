"""Operators and functions that compute each element from the elements at its position."""

from __future__ import annotations

from typing import Any, NamedTuple

from ptokit import ir
from ptokit.dtypes import I64, U64, bit_width, is_float
from ptokit.errors import Fault
from ptokit.lang import scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, masks, operands
from ptokit.lang.tiles.kinds import Mask, Region, TileValue, describe, region_of


class _Binary(NamedTuple):
    """An operation's instructions: on two tiles, with a number, with a column and with a row as the second."""

    spelling: str
    result: str
    of_tiles: str
    with_number: str
    with_column: str | None = None
    with_row: str | None = None
    commutes: bool = False
    wraps: bool = False  # An integer result depends only on the low bits of the operands.


_BINARY = {
    "add": _Binary("`+`", "sum", "TADD", "TADDS", "TROWEXPANDADD", "TCOLEXPANDADD", commutes=True, wraps=True),
    "sub": _Binary("`-`", "difference", "TSUB", "TSUBS", "TROWEXPANDSUB", "TCOLEXPANDSUB", wraps=True),
    "mul": _Binary("`*`", "product", "TMUL", "TMULS", "TROWEXPANDMUL", "TCOLEXPANDMUL", commutes=True, wraps=True),
    "div": _Binary("`/`", "quotient", "TDIV", "TDIVS", "TROWEXPANDDIV", "TCOLEXPANDDIV"),
    "max": _Binary("pto.maximum", "greater", "TMAX", "TMAXS", "TROWEXPANDMAX", "TCOLEXPANDMAX", commutes=True),
    "min": _Binary("pto.minimum", "lesser", "TMIN", "TMINS", "TROWEXPANDMIN", "TCOLEXPANDMIN", commutes=True),
    "mod": _Binary("`%`", "remainder", "TREM", "TREMS"),
    "pow": _Binary("`**`", "power", "TPOW", "TPOWS"),
    "and": _Binary("`&`", "common_bits", "TAND", "TANDS", commutes=True, wraps=True),
    "or": _Binary("`|`", "joined_bits", "TOR", "TORS", commutes=True, wraps=True),
    "xor": _Binary("`^`", "flipped", "TXOR", "TXORS", commutes=True, wraps=True),
    "shl": _Binary("`<<`", "shifted", "TSHL", "TSHLS"),
    "shr": _Binary("`>>`", "shifted", "TSHR", "TSHRS"),
}
_TRUNCATED = _BINARY["div"]._replace(spelling="`//`")
# Each function's spelling, the name of its result and its instruction.
_UNARY = {
    "neg": ("unary `-`", "negated", "TNEG"),
    "not": ("`~`", "inverted", "TNOT"),
    "abs": ("abs", "magnitude", "TABS"),
    "exp": ("pto.exp", "exponential", "TEXP"),
    "log": ("pto.log", "logarithm", "TLOG"),
    "sqrt": ("pto.sqrt", "root", "TSQRT"),
    "rsqrt": ("pto.rsqrt", "inverse_root", "TRSQRT"),
}


def unary(builder: Builder, op: str, value: Any) -> TileValue:
    if op == "not" and masks.holds_truths(value):
        return masks.inverted(builder, value)
    spelling, name, instruction = _UNARY[op]
    tile = operands.tile_operand(builder, spelling, value, instruction)
    return emitting.mapped(builder, name, region_of(tile), instruction, tile)


def binary(builder: Builder, op: str, left: Any, right: Any) -> TileValue:
    """One operand at least is a tile."""
    if op in ("and", "or", "xor") and (masks.holds_truths(left) or masks.holds_truths(right)):
        return masks.logic(builder, op, left, right)
    dtype = (left if isinstance(left, TileValue) else right).dtype
    if op == "floordiv":
        return _floor_divided(builder, left, right, is_float(dtype))
    if op == "div" and dtype.kind in "iu":
        raise Fault(f"`/` gives floats, but this tile holds {dtype}; convert it with .astype(), or use //")
    if op == "pow" and isinstance(right, int) and right == 2:
        op, right = "mul", left
    if op in ("shl", "shr") and scalars.is_scalar(right) and dtype.kind in "iu":
        count, width = scalars.integer(right, "a shift"), bit_width(dtype)
        message = f"a shift by {{}} is outside 0 to {width - 1}; widen the tile with .astype()"
        builder.check(count.convert(U64) < width, message, count.convert(I64))
    return _applied(builder, _BINARY[op], left, right)


def _applied(builder: Builder, operation: _Binary, left: Any, right: Any) -> ir.Tile:
    what = operation.spelling
    a, b = (
        operands.tile_operand(builder, what, side, operation.of_tiles) if isinstance(side, TileValue) else side
        for side in (left, right)
    )
    if isinstance(a, ir.Tile) and isinstance(b, ir.Tile):
        operands.require_one_type(what, a, b)
        return _of_tiles(builder, operation, a, b, operands.broadcast_region(builder, what, a, b))
    tile, number = (a, b) if isinstance(a, ir.Tile) else (b, a)
    is_shift = tile is a and operation in (_BINARY["shl"], _BINARY["shr"])  # Its count has a check of its own.
    number = operands.scalar_operand(builder, what, number, tile.dtype, operation.wraps or is_shift)
    region = region_of(tile)
    if tile is a or operation.commutes:
        return emitting.mapped(builder, operation.result, region, operation.with_number, tile, number)
    if operation is _BINARY["sub"]:
        return _applied(builder, _BINARY["add"], unary(builder, "neg", tile), number)
    if operation is _BINARY["div"]:
        return emitting.mapped(builder, operation.result, region, operation.with_number, number, tile)
    filled = emitting.result(builder, "filled", tile.dtype, region, "TEXPANDS", number)
    return _of_tiles(builder, operation, filled, tile, region)


def _of_tiles(builder: Builder, operation: _Binary, a: ir.Tile, b: ir.Tile, region: Region) -> ir.Tile:
    if operation.commutes and any(operands.repeats(a, region)):
        a, b = b, a
    down, across = operands.repeats(b, region)
    if across and operation.with_column:
        instruction, b = operation.with_column, operands.repeated_down(builder, b, region)
    elif down and operation.with_row:
        instruction = operation.with_row
    else:
        instruction, b = operation.of_tiles, operands.expanded(builder, b, region)
    return emitting.mapped(builder, operation.result, region, instruction, operands.expanded(builder, a, region), b)


def _floor_divided(builder: Builder, left: Any, right: Any, floats: bool) -> TileValue:
    if floats:
        raise Fault("`//` takes tiles of integers; use /, or convert with .astype()")
    quotient = _applied(builder, _TRUNCATED, left, right)
    if quotient.dtype.kind == "u":
        return quotient
    # TDIV rounds toward zero. Where that was upward, what it leaves over is not Python's remainder.
    left_over = binary(builder, "sub", left, binary(builder, "mul", quotient, right))
    rounded_up = masks.compare(builder, "ne", left_over, binary(builder, "mod", left, right))
    return masks.where(builder, rounded_up, binary(builder, "sub", quotient, 1), quotient)


def update(builder: Builder, op: str, tile: ir.Tile, operand: Any) -> None:
    """`tile += operand` and its like, which change the tile under all of its names."""
    start = len(builder.block)
    manual, builder.manual = builder.manual, False  # The result needs no tile of its own, if all goes well.
    try:
        value = binary(builder, op, tile, operand)
    finally:
        builder.manual = manual
    if any(operands.repeats(tile, region_of(value))):
        raise Fault(f"the result is {describe(value)}, which {describe(tile)} cannot hold; assign it with `=`")
    last = builder.block[-1]
    if isinstance(value, Mask) or not isinstance(last, ir.Call):
        emitting.call(builder, "TMOV", tile, emitting.as_tile(builder, value))
        return
    del builder.block[-3:]  # The result's declaration, its region and the instruction that fills it.
    if any(isinstance(statement, ir.Declare) for statement in builder.block[start:]):
        emitting.require_automatic(builder)
    emitting.call(builder, last.form.name, *(last.arguments | {"dst": tile}).values())
