"""Calls that a chip would take and get wrong, or that its library would not compile."""

from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import I32, I64, U16, bit_width, signed
from ptokit.errors import Fault
from ptokit.isa.enums import GatherAxis, MaskPattern
from ptokit.isa.families.padding import pad_value
from ptokit.isa.families.patterns import PATTERNS
from ptokit.isa.model import Form
from ptokit.isa.targets import aligned
from ptokit.isa.traits import Role, Trait
from ptokit.passes.ascend.aliases import base_of, viewed
from ptokit.passes.ascend.forms import COPY_BYTES, form_of
from ptokit.passes.ascend.sequence import Sequence, only_for, replaces
from ptokit.passes.ascend.terms import Outline, grid
from ptokit.passes.ascend.windows import rows_line_up


@replaces("TRESHAPE")
def _reshape(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> None:
    if dst.loc is not ir.TileType.Vec:
        raise Fault("a chip's TRESHAPE shares its bytes, and it cannot copy within Mat; load the tile again")
    if dst is not src:
        sequence.native(COPY_BYTES, {"dst": dst, "src": src})


def _shift_counts(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """What a chip does with a count beyond the width is undocumented."""
    operand = form.operand_for(Role.SHIFT_COUNT)
    if operand is None:
        return False
    count, last = arguments[operand.name], bit_width(arguments["dst"].dtype) - 1
    if isinstance(count, ir.Tile):
        arguments[operand.name] = sequence.like("counts", arguments["dst"])
        sequence.TANDS(arguments[operand.name], count, last)
    elif not (count.op == "and" and count.args[1] is ir.const(last)):
        arguments[operand.name] = (count if count.is_const else count.convert(I64)) & last
    return False


def _in_place(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    if sequence.target not in form.chip.not_in_place:
        return False
    dst, tiles = arguments["dst"], {name: tile for name, tile in arguments.items() if isinstance(tile, ir.Tile)}
    shared = [name for name, tile in tiles.items() if name != "dst" and base_of(tile) is base_of(dst)]
    # Such a source may be read outside its valid region, so it is the result that is copied.
    if shared and form.operands[1].role is Role.ADDRESSED:
        result = sequence.like(f"{dst.name}_result", dst)
        sequence.emit(form, arguments | {"dst": result})
        sequence.TMOV(dst, result)
        return True
    for name in shared:
        arguments[name] = sequence.like(f"{dst.name}_copy", tiles[name])
        sequence.TMOV(arguments[name], tiles[name])
    return False


def _indices(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Convert indices to the one width that the chip takes for these elements."""
    if form.chip.index_bytes and (operand := form.operand_for(Role.ADDRESSED)):
        given, addressed = arguments["indices"], arguments[operand.name]
        width = form.chip.index_bytes(sequence.target, addressed.dtype.itemsize)
        if given.dtype.itemsize != width:
            if width == 2 and addressed.shape[0] * addressed.shape[1] > np.iinfo(U16).max + 1:
                raise Fault(f"a chip's 16-bit indices cannot reach all of {addressed.name}; use a smaller tile")
            arguments["indices"] = sequence.like("offsets", given, U16 if width == 2 else I32)
            sequence.TCVT(arguments["indices"], given)
    return False


def _one_type(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Tiles of one C++ type have one row stride."""
    for name, model_name in form.chip.same_type.items():
        tile, model = arguments[name], arguments[model_name]
        if not rows_line_up(tile, model):
            staged = sequence.like(f"{tile.name}_copy", model)
            if form.operand(name).access.reads:
                sequence.TEXTRACT(staged, tile, 0, 0)
            sequence.emit(form, arguments | {name: staged})
            if form.operand(name).access.writes:
                sequence.TMOV(tile, staged)
            return True
    return False


def _scratch(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """The library wants more of a `tmp` than its size. One that it would not take is left to the scheduler."""
    tmp = arguments.get("tmp")
    if tmp is not None and form.scratch:
        dtype, (rows, cols) = form.scratch(**form.declared(arguments))
        if (tmp.dtype, tmp.shape) != (dtype, (rows, aligned(cols, dtype))):
            del arguments["tmp"]
    return False


@only_for("TCI", having="tmp")
def _vector_count(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """With a `tmp`, a2a3 counts only upwards and in signed types, and needs that tile to be of one type and size."""
    if sequence.target != "a2a3":
        return False
    dst, start, tmp = viewed(arguments["dst"], signed(arguments["dst"].dtype)), arguments["start"], arguments["tmp"]
    start = -start.convert(I64) if arguments["descending"] else start
    start, tmp = start.convert(dst.dtype) if start.is_const else start, tmp if tmp in sequence.tiles else None
    sequence.native(form, {"dst": dst, "start": start, "descending": False, "tmp": tmp or sequence.counting_scratch()})
    if arguments["descending"]:
        sequence.TMULS(dst, dst, -1)
    return True


@replaces("TPREFETCH")
def _prefetch(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.View) -> None:
    """The library's lays the rows end to end, whatever the tile's pitch."""
    sequence.TLOAD(dst, src)


@replaces("TGATHER", having="pattern")
def _gather_by_pattern(
    sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, pattern: MaskPattern, axis: GatherAxis
) -> None:
    period, phase = PATTERNS[pattern]
    if axis is GatherAxis.COL:  # The chips run past both tiles.
        with sequence.loop("row", src.rows // period) as row:
            line = sequence.row_of(src, row * period + phase)
            sequence.insert_anywhere(dst, viewed(line, dst.dtype), row)
    else:
        sequence.native(form, {"dst": dst, "src": viewed(src, dst.dtype), "pattern": pattern, "axis": axis})


def _spread_rows(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, pattern: MaskPattern) -> None:
    """The chips read src row by row, and not back to back. That is the same when each row of it fills one of dst."""
    period, _ = PATTERNS[pattern]

    def scatter(spread: ir.Tile, lines: ir.Tile) -> None:
        if period == 1:
            sequence.TMOV(spread, viewed(lines, spread.dtype))
        else:
            operands = {"dst": spread, "src": viewed(lines, spread.dtype), "pattern": pattern, "axis": GatherAxis.ROW}
            sequence.native(form, operands)

    lined_up = dst.cols.eq(src.shape[1] * period) & src.rows.eq(dst.rows) & src.cols.eq(src.shape[1])
    with sequence.when(lined_up if src.shape[1] * period == dst.shape[1] else ir.const(False)) as otherwise:
        scatter(dst, src)
    with sequence.inside(otherwise), sequence.when(dst.rows * dst.cols > 0):
        kept, width = sequence.let("kept", dst.cols // period), aligned(-(-dst.shape[1] // period), dst.dtype)
        whole_rows = Outline(dst, dst.rows, width, (dst.shape[0], width))
        lines = grid(sequence, whole_rows, kept).minimum(dst.rows * kept - 1).gather(src).tile
        spread = sequence.tile("spread", dst.dtype, (dst.shape[0], width * period), dst.rows, width * period)
        scatter(spread, lines)
        sequence.TEXTRACT(dst, spread, 0, 0)


@replaces("TSCATTER", having="pattern")
def _scatter_by_pattern(
    sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, pattern: MaskPattern, axis: GatherAxis
) -> None:
    period, _ = PATTERNS[pattern]
    if period == 1 and (axis is GatherAxis.COL or dst.shape[0] == src.shape[0] == 1):
        with sequence.resized(src, dst.rows, dst.cols):  # The library would call TMOV, whatever the shapes.
            sequence.TMOV(dst, viewed(src, dst.dtype))
    elif axis is GatherAxis.ROW and (dst.shape[0] > 1 or period == 1):
        _spread_rows(sequence, form, dst, src, pattern)
    elif axis is GatherAxis.COL and sequence.target == "a2a3" and (dst.dtype.itemsize == 1 or dst.nbytes > 1 << 17):
        raise Fault("a2a3 spreads rows only of 16- or 32-bit elements, within 128 KiB; write a TINSERT for each row")
    else:
        sequence.native(form, {"dst": dst, "src": viewed(src, dst.dtype), "pattern": pattern, "axis": axis})


@replaces(Trait.PADS)
def _padding(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> None:
    if sequence.target == "a2a3" and dst.loc is ir.TileType.Vec:
        # It skips the end of a row's last block if src has the same pad value, and has corrupted rows on a device.
        scalar = ir.const(pad_value(dst.pad, dst.dtype), dst.dtype)
        sequence.emit(form_of("TFILLPAD", "scalar"), {"dst": dst, "src": src, "scalar": scalar})
        return
    in_place = base_of(dst) is base_of(src)
    name = "TFILLPAD_INPLACE" if in_place else "TFILLPAD" if dst.shape == src.shape else "TFILLPAD_EXPAND"
    sequence.native(form_of("TFILLPAD" if dst.loc is ir.TileType.Mat else name, "dst"), {"dst": dst, "src": src})


RULES = (
    _reshape,
    _shift_counts,
    _in_place,
    _indices,
    _one_type,
    _scratch,
    _vector_count,
    _prefetch,
    _gather_by_pattern,
    _scatter_by_pattern,
    _padding,
)
