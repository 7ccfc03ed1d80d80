"""Scalar loops, for a kernel that has no room for the tiles of the vector sequences. They are slow, and take none."""

from typing import Any

from ptokit import ir
from ptokit.dtypes import I64, is_float
from ptokit.isa.model import Form
from ptokit.isa.traits import Trait
from ptokit.passes.ascend.aliases import base_of, lens_of
from ptokit.passes.ascend.layouts import are_plain
from ptokit.passes.ascend.sequence import Sequence, only_for, replaces
from ptokit.passes.ascend.types import one_by_one
from ptokit.passes.ascend.windows import starts_on_a_block
from ptokit.passes.ascend.words import lacks_long


def _can_copy(dst: ir.Tile, src: ir.Tile) -> bool:
    """The scalar unit sees a tile only in its own type."""
    own = all(base_of(tile).dtype == tile.dtype and not lens_of(tile).unchecked for tile in (dst, src))
    return own and are_plain(dst, src) and base_of(dst) is not base_of(src)


def _long_arithmetic(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    if not form.on_scalars or not lacks_long(sequence, form, arguments):
        return False
    if any(is_float(base_of(tile).dtype) for tile in arguments.values() if isinstance(tile, ir.Tile)):
        return False
    one_by_one(sequence, form, arguments, form.on_scalars)
    return True


@only_for("TGATHER", having="indices")
def _gather(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    dst, src, indices = (arguments[operand.name] for operand in form.operands)
    is_lacking = all(dtype.itemsize != dst.dtype.itemsize for dtype in form.types[sequence.target])
    if not is_lacking or not _can_copy(dst, src) or arguments["by_row"]:
        return False
    sequence.check_as_written()
    with sequence.each_element(dst) as at:
        offset, width = sequence.read("offset", indices, *at), src.shape[1]
        sequence.write(dst, *at, sequence.read("element", src, offset // width, offset % width))
    return True


@replaces(Trait.WINDOW, having="row")
def _window(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, row: ir.Expr, col: ir.Expr, **_: Any) -> bool:
    by_blocks = dst.dtype.itemsize > 1 and starts_on_a_block(col, dst.dtype)
    if sequence.target != "a2a3" or by_blocks or not _can_copy(dst, src):
        return False
    inserts = form.operand("dst").access.reads
    with sequence.each_element(src if inserts else dst) as inner:
        outer = row.convert(I64) + inner[0], col.convert(I64) + inner[1]
        to, source = (outer, inner) if inserts else (inner, outer)
        sequence.write(dst, *to, sequence.read("element", src, *source))
    return True


@replaces("TSCAN")
def _scan(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> bool:
    if is_float(dst.dtype) and dst.dtype.itemsize < 4:
        return False
    if dst is not src:
        sequence.TMOV(dst, src)
    with sequence.each_row(dst) as row, sequence.loop("col", dst.cols - 1) as col:
        before, element = sequence.read("before", dst, row, col), sequence.read("element", dst, row, col + 1)
        sequence.write(dst, row, col + 1, before + element)
    return True


RULES = (_long_arithmetic, _gather, _window, _scan)
