"""Calls that a chip would take and get wrong, or that its library would not compile."""

from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import I32, I64, U16, bit_width, signed
from ptokit.errors import Fault
from ptokit.isa.enums import GatherAxis, MaskPattern
from ptokit.isa.model import Form
from ptokit.isa.targets import aligned
from ptokit.passes.ascend.aliases import base_of, viewed
from ptokit.passes.ascend.forms import COPY_BYTES, form_of
from ptokit.passes.ascend.sequence import Sequence, replaces
from ptokit.passes.ascend.windows import rows_line_up

# These write dst before they have read all of a source.
_NOT_IN_PLACE = {"TGATHER", "TSCATTER", "TPRELU", "TPOW", "TPOWS", "TFMOD", "TTRANS", "TROWEXPAND"}
_NOT_IN_PLACE_ON_A2A3 = _NOT_IN_PLACE | {"TANDS", "TORS", "TXORS", "TREM", "TREMS", "TRECIP", "TRSQRT"}
# For each operand, another whose C++ type it must have.
_PAIRS = {"src1": "src0", "dst1": "dst0"}
SAME_TYPE = {"TSEL": {"src0": "dst", "src1": "dst"}, "TINTERLEAVE": _PAIRS, "TDEINTERLEAVE": _PAIRS}


def period_of(pattern: MaskPattern) -> int:
    return 4 // pattern.name.count("1")


@replaces("TRESHAPE")
def _reshape(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> None:
    if dst.loc is not ir.TileType.Vec:
        raise Fault("a chip's TRESHAPE shares its bytes, and it cannot copy within Mat; load the tile again")
    if dst is not src:
        sequence.native(COPY_BYTES, {"dst": dst, "src": src})


def _shift_counts(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """What a chip does with a count beyond the width is undocumented."""
    if form.name in ("TSHLS", "TSHRS"):
        count, last = arguments["scalar"], bit_width(arguments["dst"].dtype) - 1
        masked = count.op == "and" and count.args[1] is ir.const(last)
        arguments["scalar"] = count if masked else (count if count.is_const else count.convert(I64)) & last
    elif form.name in ("TSHL", "TSHR"):
        given, arguments["src1"] = arguments["src1"], sequence.like("counts", arguments["dst"])
        sequence.TANDS(arguments["src1"], given, bit_width(given.dtype) - 1)
    return False


def _in_place(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    if form.name not in (_NOT_IN_PLACE_ON_A2A3 if sequence.target == "a2a3" else _NOT_IN_PLACE):
        return False
    dst, tiles = arguments["dst"], {name: tile for name, tile in arguments.items() if isinstance(tile, ir.Tile)}
    shared = [name for name, tile in tiles.items() if name != "dst" and base_of(tile) is base_of(dst)]
    # These two forms may read outside a source's valid region, so it is the result that is copied.
    if shared and (form.name, "indices" in arguments) in (("TGATHER", True), ("TSCATTER", False)):
        result = sequence.like(f"{dst.name}_result", dst)
        sequence.emit(form, arguments | {"dst": result})
        sequence.TMOV(dst, result)
        return True
    for name in shared:
        arguments[name] = sequence.like(f"{dst.name}_copy", tiles[name])
        sequence.TMOV(arguments[name], tiles[name])
    return False


def _indices(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Indices are as wide as the elements, but no narrower than 16 bits. Only TGATHER takes wider ones too."""
    if "indices" in arguments:
        given, size = arguments["indices"], arguments["dst"].dtype.itemsize
        wide = size >= 4 or (form.name == "TGATHER" and (size == 2 or sequence.target == "a2a3"))
        if given.dtype.itemsize != (4 if wide else 2):
            addressed = arguments["src" if form.name == "TGATHER" else "dst"]
            if not wide and addressed.shape[0] * addressed.shape[1] > np.iinfo(U16).max + 1:
                raise Fault(f"a chip's 16-bit indices cannot reach all of {addressed.name}; use a smaller tile")
            arguments["indices"] = sequence.like("offsets", given, I32 if wide else U16)
            sequence.TCVT(arguments["indices"], given)
    return False


def _one_type(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Tiles of one C++ type have one row stride."""
    for name, model_name in SAME_TYPE.get(form.name, {}).items():
        tile, model = arguments[name], arguments[model_name]
        if not rows_line_up(tile, model):
            staged = sequence.like(f"{tile.name}_copy", model)
            if name.startswith("src"):
                sequence.TEXTRACT(staged, tile, 0, 0)
            sequence.emit(form, arguments | {name: staged})
            if name.startswith("dst"):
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
    elif tmp is not None and form.name == "TCI" and sequence.target == "a2a3":
        dst, start = viewed(arguments["dst"], signed(arguments["dst"].dtype)), arguments["start"]
        arguments.update(dst=dst, start=start.convert(dst.dtype) if start.is_const else start)
        arguments["tmp"] = tmp if tmp in sequence.tiles else sequence.counting_scratch()
    return False


@replaces("TGATHER", "TSCATTER", having="pattern")
def _pattern(
    sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, pattern: MaskPattern, axis: GatherAxis
) -> bool:
    period, phase = period_of(pattern), pattern.name[::-1].index("1")
    if period == 1 and form.name == "TSCATTER" and (axis is GatherAxis.COL or dst.shape[0] == src.shape[0] == 1):
        with sequence.resized(src, dst.rows, dst.cols):  # The library would call TMOV, whatever the shapes.
            sequence.TMOV(dst, viewed(src, dst.dtype))
        return True
    if axis is GatherAxis.COL and form.name == "TGATHER":  # The chips run past both tiles.
        with sequence.loop("row", src.rows // period) as row:
            line = sequence.row_of(src, row * period + phase)
            sequence.insert_anywhere(dst, viewed(line, dst.dtype), row)
        return True
    if form.name == "TSCATTER" and axis is GatherAxis.ROW and (dst.shape[0] > 1 or period == 1):
        # The chips read src row by row, and not back to back.
        kept = sequence.let("kept", dst.cols // period)
        line = sequence.tile("line", src.dtype, (1, dst.shape[1] // period), 1, kept)
        spread = sequence.tile("spread", dst.dtype, (1, dst.shape[1]), 1, dst.cols)
        with sequence.each_row(dst) as row:
            sequence.TGATHER(line, src, sequence.counted("offsets", I32, line.shape[1], kept, row * kept))
            sequence.TSCATTER(spread, line, pattern)
            sequence.TINSERT(dst, spread, row, 0)
        return True
    sequence.native(form, {"dst": dst, "src": viewed(src, dst.dtype), "pattern": pattern, "axis": axis})
    return True


@replaces("TFILLPAD", "TFILLPAD_INPLACE", "TFILLPAD_EXPAND")
def _padding(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> None:
    in_place = base_of(dst) is base_of(src)
    name = "TFILLPAD_INPLACE" if in_place else "TFILLPAD" if dst.shape == src.shape else "TFILLPAD_EXPAND"
    sequence.native(form_of("TFILLPAD" if dst.loc is ir.TileType.Mat else name, "dst"), {"dst": dst, "src": src})


RULES = (_reshape, _shift_counts, _in_place, _indices, _one_type, _scratch, _pattern, _padding)
