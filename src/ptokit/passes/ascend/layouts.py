"""The vector unit works along rows of storage, and a transfer keeps its tensor's order."""

from collections.abc import Callable, Mapping
from typing import Any

from ptokit import ir
from ptokit.errors import Fault
from ptokit.isa.model import Access, Form, Kind, Operand
from ptokit.isa.targets import aligned
from ptokit.isa.traits import Column, Role, Trait
from ptokit.passes.ascend.aliases import base_of, transposed, unchecked
from ptokit.passes.ascend.limits import moves_by_columns
from ptokit.passes.ascend.sequence import Sequence, replaces
from ptokit.passes.ascend.terms import Outline

_STAGED_ROWS = 256  # Each takes a whole block of 32 bytes, however few elements it has.


def are_plain(*tiles: ir.Tile) -> bool:
    return all(tile.loc is ir.TileType.Vec and tile.inner_layout is ir.SLayout.NoneBox for tile in tiles)


def is_column_major(value: Any) -> bool:
    return isinstance(value, ir.Tile) and are_plain(value) and value.layout is ir.BLayout.ColMajor


def is_contiguous(view: ir.View, axis: int) -> bool:
    """Whether a matrix's elements along an axis are neighbours in a C-ordered tensor."""
    along_last = view.axes[axis] == view.tensor.rank - 1 and view.step(axis) is ir.ONE
    return along_last or view.axes[axis] is None or view.shape[axis] is ir.ONE


def _may_be_column(operand: Operand, tile: ir.Tile) -> bool:
    if tile.dtype.itemsize == 8:  # These may have to be seen as words, which only a row can be.
        return False
    return tile.shape[1] == 1 if operand.column is Column.IF_SINGLE else operand.column is not Column.NEVER


def _copy(sequence: Sequence, dst: ir.Tile, src: ir.Tile) -> None:
    """Between a RowMajor tile and a ColMajor one."""
    sequence.TTRANS(*(transposed(tile) if is_column_major(tile) else tile for tile in (dst, src)))


def transfer_operands(arguments: Mapping[str, Any]) -> tuple[ir.Tile, ir.View]:
    dst, src = arguments["dst"], arguments["src"]
    return (src, dst) if isinstance(dst, ir.View) else (dst, src)


def _turning_transfer(
    sequence: Sequence, tile: ir.Tile, view: ir.View, move: Callable[[ir.Tile, ir.View], None], stores: bool
) -> None:
    """Between a RowMajor tile and a view whose rows are not contiguous.

    Its transpose is moved, and turned on chip. If its columns are not contiguous either, each row goes by itself, as a
    column of single elements.
    """
    one_row = tile.shape[0] == 1 or view.rows is ir.ONE
    if is_contiguous(view, 0) and not (one_row and tile.shape[1] > _STAGED_ROWS):
        shape = tile.shape[1], 1 if one_row else tile.shape[0]
        staged = sequence.tile(f"{tile.name}_staged", tile.dtype, shape, tile.cols, tile.rows)
        if stores:
            sequence.TTRANS(staged, tile)
        move(staged, view.transposed())
        if not stores:
            sequence.TTRANS(tile, staged)
        return
    width = min(tile.shape[1], _STAGED_ROWS)
    with sequence.each_row(tile) as row, sequence.loop("part", (tile.cols + (width - 1)) // width) as number:
        col, cols = number * width, sequence.let("cols", ir.minimum(tile.cols - number * width, width))
        part = sequence.like(f"{tile.name}_part", Outline(tile, 1, cols, (1, width)))
        if stores:
            sequence.TEXTRACT(part, tile, row, col)
        _turning_transfer(sequence, part, view.part(row, col, ir.ONE, cols), move, stores)
        if not stores:
            sequence.TINSERT(tile, part, row, col)


@replaces(Trait.TRANSFER)
def _transfer(sequence: Sequence, form: Form, **arguments: Any) -> bool:
    (tile, view), stores = transfer_operands(arguments), form.operand("dst").kind is Kind.VIEW
    if tile.loc is ir.TileType.Mat and tile.layout.name == tile.inner_layout.name:
        raise Fault(f"no transfer fills a Mat tile with the layout of {tile.name}; leave its layouts out")
    if is_contiguous(view, 0 if moves_by_columns(tile) else 1):
        return False
    if tile.loc is ir.TileType.Mat and moves_by_columns(tile):
        raise Fault(f"{tile.name}'s layout takes columns that lie along the last axis of {view.name}; leave it out")
    if tile.loc is ir.TileType.Acc:
        raise Fault(f"the cube stores only along the last axis of {view.name}; for (a @ b).T, write b.T @ a.T")
    if not are_plain(tile):
        raise Fault(f"the cube needs rows or columns that lie along the last axis of {view.name}; copy it first")

    def move(staged: ir.Tile, part: ir.View) -> None:
        sequence.emit(form, arguments | ({"dst": part, "src": staged} if stores else {"dst": staged, "src": part}))

    along = (transposed(tile), view.transposed()) if is_column_major(tile) else (tile, view)
    _turning_transfer(sequence, *along, move, stores)
    return True


@replaces("TTRANS")
def _transpose_by_layout(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> bool:
    """A RowMajor tile and its ColMajor transpose have their bytes in one order."""
    if not are_plain(dst, src) or dst.layout is src.layout:
        return False
    sequence.TMOV(*(transposed(tile) if is_column_major(tile) else tile for tile in (dst, src)))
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
    # A copy takes all of a valid region, of which the instruction may read or write only a part.
    sequence.check_as_written()
    results = []
    for name, _, access, *_ in (operand for operand in form.operands if operand.name in wrong):
        tile = tiles[name]
        if form.operand(name).role is Role.ADDRESSED and not arguments.get("by_row"):
            arguments[name] = transposed(tile)
            continue
        arguments[name] = sequence.tile(f"{tile.name}_by_rows", tile.dtype, tile.shape, tile.rows, tile.cols)
        if access.reads:
            _copy(sequence, arguments[name], unchecked(tile))
        if access is not Access.READ:
            results.append((tile, arguments[name]))
    sequence.emit(form, arguments)
    for tile, staged in results:
        _copy(sequence, tile, unchecked(staged))
    return True


def _columns(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    for name in (operand.name for operand in form.operands if operand.column is Column.NEEDED):
        tile, dst = arguments[name], arguments["dst"]
        if not is_column_major(tile) and tile.dtype.itemsize < 8:
            shape = aligned(dst.shape[0], tile.dtype), 1
            column = ir.Tile(tile.dtype, shape, f"{base_of(tile).name}_column", layout=ir.BLayout.ColMajor)
            arguments[name] = sequence.declare(column, dst.rows, 1)
            with sequence.resized(tile, dst.rows, 1):
                _copy(sequence, column, tile)
    return False


RULES = (_transfer, _transpose_by_layout, _row_major, _columns)
