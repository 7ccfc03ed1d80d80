"""TSCAN and TCOUNT, which no chip has."""

from ptokit import ir
from ptokit.dtypes import F32, I16, is_float
from ptokit.isa.model import Form
from ptokit.isa.targets import ALIGNMENT
from ptokit.passes.ascend.sequence import Sequence, replaces
from ptokit.passes.ascend.terms import Term

# From this many rows on, a vector instruction for each column costs less than scalar work for each element.
_MANY_ROWS = {"a5": 8, "a2a3": 5}


def _in_order(sequence: Sequence, dst: ir.Tile, src: ir.Tile) -> None:
    """Floats are added from left to right, since any other order would round differently."""
    if src.shape[0] >= _MANY_ROWS[sequence.target]:
        columns = sequence.transpose_of(src)
        total = sequence.tile("total", src.dtype, (1, columns.shape[1]), 1, columns.cols)
        sequence.TEXPANDS(total, -0.0)
        with sequence.each_row(columns) as col:
            sequence.TADD(total, total, sequence.row_of(columns, col))
            sequence.TINSERT(columns, total, col, 0)
        sequence.TTRANS(dst, columns)
        return
    sums = sequence.like("sums", src, F32)
    sequence.TCVT(sums, src)
    with sequence.each_row(sums) as row:
        running = sequence.let("running", ir.const(-0.0, F32))
        with sequence.loop("col", sums.cols) as col:
            exact = running + sequence.read("element", sums, row, col)
            sequence.add(ir.Assign(running, exact.convert(src.dtype).convert(F32)))
            sequence.write(sums, row, col, running)
    sequence.TCVT(dst, sums)


def _by_doubling(sequence: Sequence, dst: ir.Tile) -> None:
    """Add each row to itself moved by 1, 2, 4 and so on."""
    moved, rows, cols = sequence.like("moved", dst), sequence.let("rows", dst.rows), sequence.let("cols", dst.cols)
    first = 1
    if sequence.target == "a2a3":  # It reads from any column, but writes only from the start of a block.
        block = ALIGNMENT // dst.dtype.itemsize
        shifted = sequence.tile("shifted", dst.dtype, (dst.shape[0], block + dst.shape[1]), rows, block + cols)
        sequence.TEXPANDS(shifted, 0)
        while first < block:
            sequence.TINSERT(shifted, dst, 0, block)
            sequence.TEXTRACT(moved, shifted, 0, block - first)
            sequence.TADD(dst, dst, moved)
            first *= 2
    with sequence.loop("round", 64 - ir.apply("clz", ir.maximum(cols - 1, 0) // first)) as number:
        distance = first << number
        sequence.TEXPANDS(moved, 0)
        sequence.set_valid(dst, rows, cols - distance)
        sequence.TINSERT(moved, dst, 0, distance)
        sequence.set_valid(dst, rows, cols)
        sequence.TADD(dst, dst, moved)


@replaces("TSCAN")
def _scan(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> None:
    if is_float(dst.dtype):
        _in_order(sequence, dst, src)
    elif dst.dtype.itemsize == 1 and sequence.target == "a2a3":
        sums = Term(sequence, src, name="sums").astype(I16).tile
        _by_doubling(sequence, sums)
        sequence.TCVT(dst, sums)
    else:
        if dst is not src:
            sequence.TMOV(dst, src)
        _by_doubling(sequence, dst)


@replaces("TCOUNT")
def _count(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> None:
    with sequence.each_row(src) as row, sequence.loop("col", src.cols) as col:
        value = sequence.read("value", src, row, col)
        with sequence.when(value < dst.cols):
            sequence.write(dst, row, value, sequence.read("count", dst, row, value) + 1)


RULES = (_scan, _count)
