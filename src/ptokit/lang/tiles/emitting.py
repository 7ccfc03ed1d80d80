"""New tiles, and instructions on any kind of tile value."""

from __future__ import annotations

from typing import Any

from ptokit import ir
from ptokit.dtypes import BOOL, I64, U8, DType
from ptokit.errors import Fault
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.isa.tiles import new_tile
from ptokit.lang.builder import Builder
from ptokit.lang.tiles.kinds import Joined, Mask, Rebind, Region, TileValue, TileWindow, region_of

_MOST_TILE_BYTES = 1 << 48  # Far enough from 2**63 that no sum of tiles overflows an address.


def undeclared(builder: Builder, name: str, dtype: DType, shape: tuple[int, int], **options: Any) -> ir.Tile:
    tile = new_tile(dtype, shape, builder.target, not builder.manual, **options)
    if tile.nbytes > _MOST_TILE_BYTES:
        raise Fault(f"a tile of {tile.nbytes} bytes is more than any memory holds; use smaller tiles and loop")
    tile.name, tile.location = name, builder.location
    return tile


def require_automatic(builder: Builder) -> None:
    if builder.manual:
        raise Fault(
            "this makes a new tile, which a manual kernel has given no address or events; "
            "declare one with pto.Tile and write the instruction, or drop manual=True"
        )


def temporary(builder: Builder, name: str, dtype: DType, region: Region, **options: Any) -> ir.Tile:
    """A tile for a result. `name` is what errors and exports call it, unless the author gives it one."""
    require_automatic(builder)
    tile = undeclared(builder, name, dtype, region.shape, **options)
    builder.emit(ir.Declare(tile))
    builder.emit(ir.SetValid(tile, region.rows, region.cols))
    builder.temporaries.add(tile)
    return tile


def call(builder: Builder, name: str, /, *args: Any, **kwargs: Any) -> ir.Call:
    """One instruction. A mask stands for its packed bits, and a window goes through a tile of its own."""
    windows: dict[ir.Tile, TileWindow] = {}

    def operand(value: Any) -> Any:
        if isinstance(value, TileWindow):
            tile = temporary(builder, f"{value.tile.name}_window", value.dtype, region_of(value))
            windows[tile] = value
            return tile
        return value.bits if isinstance(value, Mask) else value

    given = [operand(value) for value in args], {key: operand(value) for key, value in kwargs.items()}
    statement = ir.Call(*bind(INSTRUCTIONS[name], *given, None if builder.lenient else builder.target))
    accesses = [(effect, tile) for effect in ir.effects(statement) for tile in windows if tile is effect.buffer]
    for effect, tile in accesses:
        if effect.reads:
            call(builder, "TEXTRACT", tile, windows[tile].tile, windows[tile].row, windows[tile].col)
    builder.calls += 1
    statement.event = ir.Event(ir.const(builder.calls))
    if builder.manual and any(isinstance(value, Joined) for value in statement.arguments.values()):
        statement.event = ir.Event(ir.variable("event", I64))  # Each tile that may be meant gets a call of its own.
    builder.emit(statement)
    for effect, tile in accesses:
        if effect.writes:
            call(builder, "TINSERT", windows[tile].tile, tile, windows[tile].row, windows[tile].col)
    return statement


def result(builder: Builder, name: str, dtype: DType, region: Region, instruction: str, *operands: Any) -> ir.Tile:
    """A new tile that an instruction fills."""
    tile = temporary(builder, name, dtype, region)
    call(builder, instruction, tile, *operands)
    return tile


def mapped(builder: Builder, name: str, region: Region, instruction: str, *operands: Any) -> ir.Tile:
    """The result of an instruction that works position by position, so that it may take a source's place."""
    dtype = next(operand.dtype for operand in operands if isinstance(operand, ir.Tile))
    tile = result(builder, name, dtype, region, instruction, *operands)
    builder.elementwise.add(tile)
    return tile


def packed(region: Region) -> Region:
    """The region of the predicate that has a bit for each position."""
    return Region((region.shape[0], -(-region.shape[1] // 8)), region.rows, (region.cols + 7) >> 3)


def new_mask(builder: Builder, region: Region, instruction: str, *operands: Any) -> Mask:
    cols = builder.name("mask_cols", region.cols)
    bits = result(builder, "mask", U8, packed(region._replace(cols=cols)), instruction, *operands)
    return Mask(bits, region.shape[1], cols)


def as_tile(builder: Builder, value: TileValue, dtype: DType = BOOL) -> ir.Tile:
    """The value in a tile of its own, which is itself if it has one. A mask becomes ones and zeros of `dtype`."""
    if isinstance(value, ir.Tile):
        return value
    region = region_of(value)
    if isinstance(value, Mask):
        ones = result(builder, "ones", dtype, region, "TEXPANDS", 1)
        return mapped(builder, "flags", region, "TSELS", value, ones, 0)
    name = f"{value.tile.name}_window"
    return result(builder, name, value.dtype, region, "TEXTRACT", value.tile, value.row, value.col)


def copied(builder: Builder, value: TileValue) -> ir.Tile:
    """A tile apart from the value's own. The copy is left out later if nothing could tell."""
    if not isinstance(value, ir.Tile):
        return as_tile(builder, value)
    require_automatic(builder)
    tile = undeclared(builder, f"{value.name}_copy", value.dtype, value.shape)
    builder.emit(Rebind([(tile, value)], copies=True))
    return tile
