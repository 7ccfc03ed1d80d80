"""Tiles: their declarations, other names for their bytes, their valid regions and single elements."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ptokit import ir
from ptokit.dtypes import I64
from ptokit.errors import KernelError
from ptokit.isa.targets import SCALE_ADDRESS_SHIFT
from ptokit.lang import indexing
from ptokit.lang.tiles import emitting, methods
from ptokit.passes.scheduling.placement import in_whole_blocks
from ptokit.readers.pto import literals, pointers
from ptokit.readers.pto.patterns import reads
from ptokit.readers.pto.syntax import Op, Unreadable
from ptokit.readers.pto.translator import Translator, name_of
from ptokit.readers.pto.values import Number, Slots, TileName, Value, expect, index

_Valid = Sequence[Value | None]
_EITHER_LAYOUT = (ir.TileType.Vec, ir.TileType.Mat)


def tile_type(type: literals.Type) -> literals.TileType:
    if not isinstance(type, literals.TileType):
        raise Unreadable("this needs the type of a tile, such as !pto.tile_buf<vec, 8x64xf32>")
    return type


def declare(
    reader: Translator,
    name: str,
    type: literals.TileType,
    valid: _Valid = (None, None),
    window: tuple[int, int] | None = None,
) -> ir.Tile:
    """A tile with no address yet. The type gives the sides of its valid region that `valid` does not."""
    # The other buffers have one layout on each chip, which the assembler chooses whatever the file says.
    layouts = {"layout": type.layout, "inner_layout": type.inner_layout} if type.loc in _EITHER_LAYOUT else {}
    tile = emitting.undeclared(reader.builder, name, type.dtype, type.shape, loc=type.loc, pad=type.pad, **layouts)
    tile = ir.Subview(**vars(tile), window=window) if window else tile
    reader.builder.emit(ir.Declare(tile))
    sides = [
        index(given) if given else ir.const(whole if fixed is None else fixed)
        for given, fixed, whole in zip(valid, type.valid, type.shape, strict=True)
    ]
    reader.declared_regions[tile] = sides
    if sides != [ir.const(side) for side in tile.shape]:
        methods.set_valid(reader.builder, tile, *sides)
    return tile


def like(reader: Translator, model: ir.Tile, name: str, rows: ir.Expr, cols: ir.Expr) -> ir.Tile:
    """A new tile of the model's type, with this valid region."""
    tile = dataclasses.replace(model, name=name, location=reader.builder.location, alias_group=None)
    reader.builder.emit(ir.Declare(tile))
    reader.builder.emit(ir.SetValid(tile, rows, cols))
    return tile


def _placed(reader: Translator, tile: ir.Tile, address: ir.Expr) -> TileName:
    reader.addresses.first_places[tile] = reader.builder.emit(ir.Place(tile, address))
    return TileName(tile, address)


def another_name(reader: Translator, tile: ir.Tile, source: TileName, offset: ir.Expr = ir.ZERO) -> TileName:
    """Put a tile on the bytes of another, from `offset` on."""
    assert source.address is not None
    if tile.loc is not source.tile.loc:
        raise Unreadable(f"{source.tile.name} is in {source.tile.loc.name}, so no name for it is in {tile.loc.name}")
    reader.addresses.unite(tile, source.tile)
    return _placed(reader, tile, reader.builder.name("address", source.address + offset))


@reads("pto.alloc_tile pto.alloc_multi_tile", "{addr = %address} {valid_row = %rows} {valid_col = %cols} : !type")
def _allocate(
    reader: Translator,
    op: Op,
    type: literals.Type,
    address: Value | None = None,
    rows: Value | None = None,
    cols: Value | None = None,
) -> Value:
    tile, count = declare(reader, name_of(op), tile_type(type), (rows, cols)), tile_type(type).slots
    if count < 1:
        raise Unreadable("a multi-tile buffer has a count of 1 or more")
    if not reader.builder.manual:
        return TileName(tile, None)
    if address is None and reader.entry.has_addresses:
        raise Unreadable("other tiles of this kernel have an address, so this one needs `addr = ...` too")
    where = index(address) if address else reader.addresses.choose(tile, count)
    reader.addresses.join(tile, where)
    name = _placed(reader, tile, where)
    return Slots(name, count) if op.name == "pto.alloc_multi_tile" else name


@reads("pto.multi_tile_get", "%slots[%slot] : ! -> !")
def _slot(reader: Translator, op: Op, slots: Value, slot: Value) -> TileName:
    first, count = expect(slots, Slots).first, expect(slots, Slots).count
    indexing.check_index(reader.builder, index(slot), ir.const(count), f"the slots of {first.tile.name}")
    # The remainder changes nothing, but shows later passes which addresses are possible.
    offset = index(slot) % count * in_whole_blocks(first.tile.nbytes)
    return another_name(reader, like(reader, first.tile, name_of(op), first.tile.rows, first.tile.cols), first, offset)


@reads("pto.declare_tile", "-> !type")
def _declare(reader: Translator, op: Op, type: literals.Type) -> TileName:
    tile = declare(reader, name_of(op), tile_type(type))
    reader.addresses.join(tile, tile)
    address = ir.variable("address", I64)
    reader.builder.emit(ir.Assign(address, ir.ZERO))
    reader.movable.add(tile)
    return TileName(tile, address)


@reads("pto.tassign", "%name, %where : ! {-> !}")
def _assign(reader: Translator, op: Op, name: Value, where: Value) -> TileName:
    name = expect(name, TileName)
    if name.tile not in reader.movable or name.address is None:
        raise Unreadable("pto.tassign takes a tile from pto.declare_tile")
    reader.builder.emit(ir.Assign(name.address, index(where)))
    reader.builder.emit(ir.Place(name.tile, index(where)))
    return name


@reads("pto.subview", "%source[%row, %col] sizes [$, $] {valid [%rows, %cols]} : ! -> !type")
def _subview(
    reader: Translator,
    op: Op,
    source: Value,
    row: Value,
    col: Value,
    type: literals.Type,
    rows: Value | None = None,
    cols: Value | None = None,
) -> TileName:
    source, type = expect(source, TileName), tile_type(type)
    parent, corner = source.tile, (index(row), index(col))
    (height, width), (whole_height, whole_width) = type.shape, parent.shape
    if type.dtype != parent.dtype or height > whole_height or width > whole_width:
        raise Unreadable(f"a subview has the element type of {parent.name}, and is no larger")
    if parent.layout is ir.BLayout.RowMajor:
        shape = height, width if height == 1 else whole_width
        offset, is_between_fractals = corner[0] * whole_width + corner[1], corner[1] is ir.ZERO
    else:
        shape = height if width == 1 else whole_height, width
        offset, is_between_fractals = corner[1] * whole_height + corner[0], corner[0] is ir.ZERO
    if parent.inner_layout is not ir.SLayout.NoneBox and not is_between_fractals:
        # The simulator and native code store fractals as plain rows or columns, so only they have this address.
        message = "a subview that starts inside a line of fractals runs in ptokit, but cannot be exported for a chip"
        reader.unexportable = KernelError(message, reader.builder.location)
    valid = height if type.valid[0] is None else type.valid[0], width if type.valid[1] is None else type.valid[1]
    strided = type._replace(shape=shape, valid=valid, layout=parent.layout, inner_layout=parent.inner_layout)
    sides = [given and Number(ir.minimum(index(given), most)) for given, most in ((rows, height), (cols, width))]
    tile = declare(reader, name_of(op), strided, sides, type.shape)
    inside = indexing.within(corner[0], whole_height - tile.rows) & indexing.within(corner[1], whole_width - tile.cols)
    message = f"a {{}} × {{}} subview at ({{}}, {{}}) leaves {parent.name}, which is {whole_height} × {whole_width}"
    reader.builder.check(inside, message, tile.rows, tile.cols, *corner)
    return another_name(reader, tile, source, offset * parent.dtype.itemsize)


@reads("pto.treshape pto.bitcast", "%source : ! -> !type")
def _reinterpret(reader: Translator, op: Op, source: Value, type: literals.Type) -> TileName:
    source, tile = expect(source, TileName), declare(reader, name_of(op), tile_type(type))
    if tile.nbytes > source.tile.nbytes:
        raise Unreadable(f"this gives {tile.nbytes} bytes, but {source.tile.name} has {source.tile.nbytes}")
    if op.name == "pto.bitcast" and tile.shape == source.tile.shape:
        reader.builder.emit(ir.SetValid(tile, source.tile.rows, source.tile.cols))
    return another_name(reader, tile, source)


def place_with_factor(reader: Translator, scales: TileName, factor: TileName) -> None:
    """The assembler gives scales their factor's address from the start, wherever the file ties the two together."""
    if factor.address is None:
        return
    if not factor.address.is_const or scales.tile not in reader.addresses.first_places:
        reader.builder.emit(ir.Place(scales.tile, factor.address >> SCALE_ADDRESS_SHIFT))
    else:
        reader.addresses.first_places[scales.tile].address = factor.address >> SCALE_ADDRESS_SHIFT


@reads("pto.tget_scale_addr", "ins(%factor : !) outs(%scales : !)")
def _scale_address(reader: Translator, op: Op, factor: Value, scales: Value) -> None:
    place_with_factor(reader, expect(scales, TileName), expect(factor, TileName))


@reads("pto.set_validshape", "%name, %rows, %cols : !")
def _set_valid(reader: Translator, op: Op, name: Value, rows: Value, cols: Value) -> None:
    methods.set_valid(reader.builder, expect(name, TileName).tile, index(rows), index(cols))


@reads("pto.get_validshape pto.tile_valid_rows pto.tile_valid_cols", "%name : ! {-> !}")
def _get_valid(reader: Translator, op: Op, name: Value) -> list[Number]:
    tile = expect(name, TileName).tile
    sides = {"rows": [tile.rows], "cols": [tile.cols]}.get(op.name[-4:], [tile.rows, tile.cols])
    return [Number(reader.named(op, side)) for side in sides]


def _position(reader: Translator, tile: ir.Tile, offset: Value) -> tuple[ir.Expr, ir.Expr]:
    """The row and column of the element at an offset into a tile's storage."""
    rows, cols = tile.shape
    indexing.check_index(reader.builder, index(offset), ir.const(rows * cols), f"the elements of {tile.name}")
    if tile.layout is ir.BLayout.RowMajor:
        return index(offset) // cols, index(offset) % cols
    return index(offset) % rows, index(offset) // rows


@reads("pto.tgetval", "ins(%name, %offset : !, !) outs : !")
def _get(reader: Translator, op: Op, name: Value, offset: Value) -> Number:
    tile = expect(name, TileName).tile
    return pointers.read(reader, op, tile, *_position(reader, tile, offset))


@reads("pto.tsetval", "ins(%offset, %value : !, !) outs(%name : !)")
def _set(reader: Translator, op: Op, offset: Value, value: Value, name: Value) -> None:
    tile = expect(name, TileName).tile
    indexing.write_element(reader.builder, tile, *_position(reader, tile, offset), expect(value, Number).expr)
