"""The vector unit works along rows of storage, and a transfer keeps its tensor's order."""

from typing import Any

from ptokit import ir
from ptokit.errors import Fault
from ptokit.isa.model import Access, Form, Kind, Operand
from ptokit.isa.targets import aligned
from ptokit.isa.traits import Column, Role, Trait
from ptokit.passes.ascend.aliases import base_of, transposed
from ptokit.passes.ascend.limits import moves_by_columns
from ptokit.passes.ascend.sequence import Sequence, replaces
from ptokit.passes.ascend.windows import are_plain


def is_column_major(value: Any) -> bool:
    return isinstance(value, ir.Tile) and are_plain(value) and value.layout is ir.BLayout.ColMajor


def is_contiguous(view: ir.View, axis: int) -> bool:
    """Whether a matrix's elements along an axis are neighbours in a C-ordered tensor."""
    along_last = view.axes[axis] == view.tensor.rank - 1 and view.step(axis) is ir.ONE
    return along_last or view.axes[axis] is None or view.shape[axis] is ir.ONE


def _may_be_column(operand: Operand, tile: ir.Tile) -> bool:
    return tile.shape[1] == 1 if operand.column is Column.IF_SINGLE else operand.column is not Column.NEVER


def _copy(sequence: Sequence, dst: ir.Tile, src: ir.Tile) -> None:
    """Between a RowMajor tile and a ColMajor one."""
    sequence.TTRANS(*(transposed(tile) if is_column_major(tile) else tile for tile in (dst, src)))


@replaces(Trait.TRANSFER)
def _transfer(sequence: Sequence, form: Form, **arguments: Any) -> bool:
    stores = form.operand("dst").kind is Kind.VIEW
    tile_name, view_name = ("src", "dst") if stores else ("dst", "src")
    tile, view = arguments[tile_name], arguments[view_name]
    if tile.loc is ir.TileType.Mat and tile.layout.name == tile.inner_layout.name:
        raise Fault(f"no transfer fills a Mat tile with the layout of {tile.name}; leave its layouts out")
    if is_contiguous(view, 0 if moves_by_columns(tile) else 1):
        return False
    if tile.loc is ir.TileType.Mat and moves_by_columns(tile):
        raise Fault(f"{tile.name}'s layout takes columns that lie along the last axis of {view.name}; leave it out")
    if tile.loc is not ir.TileType.Vec or not (is_contiguous(view, 1) or view.rows is ir.ONE):
        raise Fault(f"a transfer needs rows that lie along the last axis of {view.name}; move one row at a time")
    # A strided row is moved as a column, an element to each row of the staged tile.
    along = transposed(tile) if is_column_major(tile) else tile
    if not is_contiguous(view, 1):
        if is_column_major(tile):
            raise Fault(f"this view of {view.name} is strided; move it through a RowMajor tile")
        view = view.transposed()
    staged = sequence.tile(f"{tile.name}_staged", tile.dtype, along.shape[::-1], along.cols, along.rows)
    if stores:
        sequence.TTRANS(staged, along)
    sequence.native(form, arguments | {tile_name: staged, view_name: view})
    if not stores:
        sequence.TTRANS(along, staged)
    return True


def _row_major(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    if Trait.ANY_LAYOUT in form.traits:
        return False
    tiles = {name: value for name, value in form.declared(arguments).items() if isinstance(value, ir.Tile)}
    wrong = [
        name for name, tile in tiles.items() if is_column_major(tile) and not _may_be_column(form.operand(name), tile)
    ]
    transposable = Trait.TRANSPOSABLE in form.traits
    if not wrong or (transposable and any(tile.loc is not ir.TileType.Vec for tile in tiles.values())):
        return False
    arguments = form.declared(arguments)
    if len(wrong) == len(tiles) and transposable:
        swapped = {"row": arguments["col"], "col": arguments["row"]} if "row" in arguments else {}
        sequence.emit(form, arguments | swapped | {name: transposed(tile) for name, tile in tiles.items()})
        return True
    if Trait.WHOLE_COPY in form.traits:
        _copy(sequence, tiles["dst"], tiles["src"])
        return True
    results = []
    for name, _, access, *_ in (operand for operand in form.operands if operand.name in wrong):
        tile = tiles[name]
        if form.operand(name).role is Role.ADDRESSED and not arguments.get("by_row"):
            arguments[name] = transposed(tile)
            continue
        arguments[name] = sequence.tile(f"{tile.name}_by_rows", tile.dtype, tile.shape, tile.rows, tile.cols)
        if access.reads:
            _copy(sequence, arguments[name], tile)
        if access is not Access.READ:
            results.append((tile, arguments[name]))
    sequence.emit(form, arguments)
    for tile, staged in results:
        _copy(sequence, tile, staged)
    return True


def _columns(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    for name in (operand.name for operand in form.operands if operand.column is Column.NEEDED):
        tile, dst = arguments[name], arguments["dst"]
        if not is_column_major(tile):
            shape = aligned(dst.shape[0], tile.dtype), 1
            column = ir.Tile(tile.dtype, shape, f"{base_of(tile).name}_column", layout=ir.BLayout.ColMajor)
            arguments[name] = sequence.declare(column, dst.rows, 1)
            with sequence.resized(tile, dst.rows, 1):
                _copy(sequence, column, tile)
    return False


RULES = (_transfer, _row_major, _columns)
