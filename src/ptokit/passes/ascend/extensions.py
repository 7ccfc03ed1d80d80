"""The extensions that work element by element or along rows, and the forms that only the specification has."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ptokit import ir
from ptokit.dtypes import I64, bit_width, is_float, unsigned
from ptokit.errors import Fault
from ptokit.isa.model import Form
from ptokit.isa.traits import Role, Trait
from ptokit.passes.ascend.aliases import base_of, viewed
from ptokit.passes.ascend.sequence import Sequence, replaces


@contextmanager
def _count_within_width(sequence: Sequence, dst: ir.Tile, shamt: ir.Expr) -> Iterator[ir.Expr]:
    """The count, in a branch where it is less than an element's width. The other branch zeroes dst."""
    width = bit_width(dst.dtype)
    count = shamt.convert(I64) & max(width, 32) - 1
    with sequence.when(count < width if width < 32 else ir.TRUE) as otherwise:
        yield count
    with sequence.inside(otherwise):
        sequence.TEXPANDS(dst, 0)


@replaces("TSLL")
def _shift_left(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, shamt: ir.Expr) -> None:
    with _count_within_width(sequence, dst, shamt) as count:
        sequence.TSHLS(dst, src, count)


@replaces("TSRL")
def _shift_right(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, shamt: ir.Expr) -> None:
    with _count_within_width(sequence, dst, shamt) as count:
        sequence.TSHRS(viewed(dst, unsigned(dst.dtype)), viewed(src, unsigned(dst.dtype)), count)


@replaces("TFMA")
def _fused(sequence: Sequence, form: Form, dst: ir.Tile, src0: ir.Tile, src1: ir.Tile, src2: ir.Tile) -> None:
    product = sequence.like("product", dst)
    sequence.TEXTRACT(product, src1, 0, 0)
    sequence.TMADD(product, src0, src2)
    sequence.TMOV(dst, product)


@replaces("TPARTSEL")
def _select(sequence: Sequence, form: Form, **arguments: Any) -> None:
    sequence.TSEL(**arguments)


@replaces("TFILLPAD", having="scalar")
def _fill(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, scalar: ir.Expr) -> None:
    if dst.loc is not ir.TileType.Vec:
        raise Fault("a chip pads a Mat tile only with zeros; declare it with pad=PadValue.Zero and drop the scalar")
    if base_of(dst) is base_of(src):
        src = sequence.like("kept", src)
        sequence.TMOV(src, dst)
    with sequence.resized(dst, *dst.shape):
        sequence.TEXPANDS(dst, scalar)
        sequence.TINSERT(dst, src, 0, 0)


@replaces("TEXTRACT", having="dst1")
def _two_windows(sequence: Sequence, form: Form, src: ir.Tile, **parts: Any) -> None:
    for number in "01":
        sequence.TEXTRACT(parts[f"dst{number}"], src, parts[f"row{number}"], parts[f"col{number}"])


@replaces("TSCAN")
def _scan(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> None:
    """Add the row to itself moved by 1, 2, 4 and so on. That would round floats differently, and a2a3 cannot
    move a row by less than 32 bytes, so those are summed one element at a time."""
    if dst is not src:
        sequence.TMOV(dst, src)
    if is_float(dst.dtype) and dst.dtype.itemsize != 4:
        raise Fault(f"the scalar unit, which sums floats in order, lacks {dst.dtype}; convert to float32 with TCVT")
    if is_float(dst.dtype) or sequence.target == "a2a3" or dst.dtype.itemsize == 8:
        with sequence.each_row(dst) as row, sequence.loop("col", dst.cols - 1) as col:
            before, element = sequence.read("before", dst, row, col), sequence.read("element", dst, row, col + 1)
            sequence.write(dst, row, col + 1, before + element)
        return
    moved, rows, cols = sequence.like("moved", dst), sequence.let("rows", dst.rows), sequence.let("cols", dst.cols)
    with sequence.loop("round", 64 - ir.apply("clz", ir.maximum(cols - 1, 0))) as number:
        distance = sequence.let("distance", 1 << number)
        sequence.TEXPANDS(moved, 0)
        sequence.set_valid(dst, rows, cols - distance)
        sequence.TINSERT(moved, dst, 0, distance)
        sequence.set_valid(dst, rows, cols)
        sequence.TADD(dst, dst, moved)


def _by_row(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Turn indices that choose a row into the flat offsets that a chip takes."""
    if not arguments.get("by_row") or not (operand := form.operand_for(Role.ADDRESSED)):
        return False
    addressed, indices = arguments[operand.name], arguments["indices"]
    if addressed.shape[0] * addressed.shape[1] > 1 << bit_width(indices.dtype) - (indices.dtype.kind == "i"):
        raise Fault(f"{indices.dtype} cannot hold the offsets of {addressed.name}; use wider indices")
    offsets = sequence.like("offsets", indices)
    sequence.TMULS(offsets, indices, addressed.shape[1])
    sequence.TCOLEXPANDADD(offsets, offsets, sequence.counted("columns", indices.dtype, indices.shape[1], indices.cols))
    sequence.emit(form, form.declared(arguments) | {"indices": offsets, "by_row": False})
    return True


@replaces(Trait.HINT)
def _nothing(sequence: Sequence, form: Form, **arguments: Any) -> None:
    """They change no result, and on a chip need a context or a type that the language does not give."""


RULES = (_shift_left, _shift_right, _fused, _select, _fill, _two_windows, _scan, _by_row, _nothing)
