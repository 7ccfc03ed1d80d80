"""The vector unit works along rows of storage, and a transfer keeps its tensor's order."""

from typing import Any

from ptokit import ir
from ptokit.errors import Fault
from ptokit.isa.model import Access, Form
from ptokit.isa.targets import aligned
from ptokit.passes.ascend.aliases import base_of, transposed
from ptokit.passes.ascend.sequence import Sequence, replaces
from ptokit.passes.ascend.windows import are_plain

TRANSFERS = ("TLOAD", "TPREFETCH", "TSTORE")
_ORDER_BLIND_FAMILIES = ("tile-tile", "unary", "tile-scalar", "partial")
_ORDER_BLIND = ("TCVT", "TMOV", "TEXTRACT", "TINSERT", "TFILLPAD", "TFILLPAD_INPLACE", "TFILLPAD_EXPAND", "TTRANS")
# Operands that are addressed by offsets into their storage.
_FLAT = {("TGATHER", "src", "indices"), ("TSCATTER", "dst", "indices"), ("TGATHERB", "src", "offsets")}


def is_column_major(value: Any) -> bool:
    return isinstance(value, ir.Tile) and are_plain(value) and value.layout is ir.BLayout.ColMajor


def is_contiguous(view: ir.View, axis: int) -> bool:
    """Whether a matrix's elements along an axis are neighbours in a C-ordered tensor."""
    return view.axes[axis] in (None, view.tensor.rank - 1) or view.shape[axis] is ir.ONE


def _per_row(form: Form) -> tuple[str, ...]:
    """The operands with one value for each row, which a chip reads as a ColMajor column."""
    if form.name.startswith("TROWEXPAND"):
        return ("src1",)
    return ("scale", "offset") if form.name in ("TQUANT", "TDEQUANT") else ()


def _may_be_column(form: Form, name: str, tile: ir.Tile) -> bool:
    if form.family == "reduce":
        return form.name.startswith("TROW") and name != "src" and tile.shape[1] == 1
    either = {"TROWEXPAND": ("src",), "THISTOGRAM": ("idx",), "TGATHER": ("k", "counts"), "TCOMPRESS": ("count",)}
    return name in _per_row(form) or name in either.get(form.name, ())


def _copy(sequence: Sequence, dst: ir.Tile, src: ir.Tile) -> None:
    """Between a RowMajor tile and a ColMajor one."""
    sequence.TTRANS(*(transposed(tile) if is_column_major(tile) else tile for tile in (dst, src)))


@replaces(*TRANSFERS)
def _transfer(sequence: Sequence, form: Form, **arguments: Any) -> bool:
    tile_name, view_name = ("src", "dst") if form.name == "TSTORE" else ("dst", "src")
    tile, view = arguments[tile_name], arguments[view_name]
    if is_contiguous(view, 0 if is_column_major(tile) else 1):
        return False
    if tile.loc is not ir.TileType.Vec or not (is_contiguous(view, 1) or view.rows is ir.ONE):
        raise Fault(f"a transfer needs rows that lie along the last axis of {view.name}; move one row at a time")
    # A strided row is moved as a column, an element to each row of the staged tile.
    along = transposed(tile) if is_column_major(tile) else tile
    if not is_contiguous(view, 1):
        if is_column_major(tile):
            raise Fault(f"this view of {view.name} is strided; move it through a RowMajor tile")
        view = view._replace(axes=view.axes[::-1], shape=view.shape[::-1])
    staged = sequence.tile(f"{tile.name}_staged", tile.dtype, along.shape[::-1], along.cols, along.rows)
    if form.name == "TSTORE":
        sequence.TTRANS(staged, along)
    sequence.native(form, arguments | {tile_name: staged, view_name: view})
    if form.name != "TSTORE":
        sequence.TTRANS(along, staged)
    return True


def _row_major(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    if form.name in (*TRANSFERS, "TRESHAPE", "TPRINT"):
        return False
    tiles = {name: value for name, value in form.declared(arguments).items() if isinstance(value, ir.Tile)}
    wrong = [name for name, tile in tiles.items() if is_column_major(tile) and not _may_be_column(form, name, tile)]
    if not wrong or (form.name in _ORDER_BLIND and any(tile.loc is not ir.TileType.Vec for tile in tiles.values())):
        return False
    arguments = form.declared(arguments)
    if len(wrong) == len(tiles) and (form.family in _ORDER_BLIND_FAMILIES or form.name in _ORDER_BLIND):
        swapped = {"row": arguments["col"], "col": arguments["row"]} if "row" in arguments else {}
        sequence.emit(form, arguments | swapped | {name: transposed(tile) for name, tile in tiles.items()})
        return True
    if form.name == "TMOV":
        _copy(sequence, tiles["dst"], tiles["src"])
        return True
    results = []
    for name, _, access, *_ in (operand for operand in form.operands if operand.name in wrong):
        tile = tiles[name]
        if any((form.name, name, other) in _FLAT for other in arguments) and not arguments.get("by_row"):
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
    for name in _per_row(form):
        tile, dst = arguments.get(name), arguments["dst"]
        if isinstance(tile, ir.Tile) and not is_column_major(tile):
            shape = aligned(dst.shape[0], tile.dtype), 1
            column = ir.Tile(tile.dtype, shape, f"{base_of(tile).name}_column", layout=ir.BLayout.ColMajor)
            arguments[name] = sequence.declare(column, dst.rows, 1)
            with sequence.resized(tile, dst.rows, 1):
                _copy(sequence, column, tile)
    return False


RULES = (_transfer, _row_major, _columns)
