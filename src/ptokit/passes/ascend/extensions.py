"""The extensions that work element by element or along rows, and the forms that only the specification has."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ptokit import ir
from ptokit.dtypes import I32, I64, bit_width, unsigned
from ptokit.errors import Fault
from ptokit.isa.model import Form
from ptokit.isa.traits import Role, Trait
from ptokit.passes.ascend.aliases import base_of, viewed
from ptokit.passes.ascend.sequence import Sequence, replaces
from ptokit.passes.ascend.terms import Term, grid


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
    fill_around(sequence, dst, src, scalar)


def fill_around(sequence: Sequence, dst: ir.Tile, src: ir.Tile, scalar: ir.Expr) -> None:
    """Copy src's valid region, and fill the rest of dst."""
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


def _by_row(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Turn indices that choose a row into the flat offsets that a chip takes."""
    if not arguments.get("by_row") or not (operand := form.operand_for(Role.ADDRESSED)):
        return False
    addressed, indices = arguments[operand.name], arguments["indices"]
    offsets = Term(sequence, indices, name="offsets").astype(I32) * addressed.shape[1] + grid(sequence, indices, 0)
    sequence.emit(form, form.declared(arguments) | {"indices": offsets.tile, "by_row": False})
    return True


@replaces(Trait.HINT)
def _nothing(sequence: Sequence, form: Form, **arguments: Any) -> None:
    """They change no result, and on a chip need a context or a type that the language does not give."""


RULES = (_shift_left, _shift_right, _fused, _select, _fill, _two_windows, _by_row, _nothing)
