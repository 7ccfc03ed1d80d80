"""Copies between tiles. The library takes few types and shapes for these, and no window that is empty."""

from typing import Any

from ptokit import ir
from ptokit.dtypes import BF16, F16, F32, I8, I32, I64
from ptokit.isa.model import Form
from ptokit.isa.targets import ALIGNMENT
from ptokit.isa.traits import Trait
from ptokit.passes.ascend.aliases import base_of, viewed
from ptokit.passes.ascend.sequence import Sequence, replaces

_WINDOW_TYPES = {1: I8, 2: F16, 4: I32}
_EXTRACTED = (ir.TileType.Left, ir.TileType.Right, ir.TileType.Mat)


def are_plain(*tiles: ir.Tile) -> bool:
    return all(tile.loc is ir.TileType.Vec and tile.inner_layout is ir.SLayout.NoneBox for tile in tiles)


def rows_line_up(a: ir.Tile, b: ir.Tile) -> bool:
    """Whether both can be passed as tiles of one physical shape."""
    return a.shape[1] == b.shape[1] or 1 in (a.shape[0], b.shape[0])


def _copy_window(sequence: Sequence, dst: ir.Tile, src: ir.Tile, window: ir.Tile, row: ir.Expr, col: ir.Expr) -> None:
    """a2a3 moves only windows that start on a 32-byte block, of elements wider than a byte."""
    size, a2a3 = dst.dtype.itemsize, sequence.target == "a2a3"
    vectors = size in _WINDOW_TYPES and not (a2a3 and size == 1)
    aligned = (col & ALIGNMENT // size - 1).eq(0) if a2a3 else ir.TRUE
    with sequence.when(aligned & vectors) as otherwise, sequence.when(window.rows * window.cols > 0):
        if vectors:
            dtype = dst.dtype if dst.dtype in (BF16, F32) else _WINDOW_TYPES[size]
            name = "TEXTRACT" if window is dst else "TINSERT"
            sequence.native(*sequence.bound(name, viewed(dst, dtype), viewed(src, dtype), row, col))
    with sequence.inside(otherwise), sequence.each_element(window) as inner:
        outer = row + inner[0], col + inner[1]
        to, source = (inner, outer) if window is dst else (outer, inner)
        sequence.copy_element(dst, to, src, source)


@replaces("TMOV")
def _move(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, **others: Any) -> bool:
    """Only a5, and only within Vec, moves between tiles of different shapes."""
    if are_plain(dst, src) and sequence.target == "a2a3" and not rows_line_up(dst, src):
        _copy_window(sequence, dst, src, min(dst, src, key=lambda tile: tile.shape[1]), ir.ZERO, ir.ZERO)
    elif dst.loc in _EXTRACTED and dst.shape != src.shape:
        sequence.TEXTRACT(dst, src, row=0, col=0, **others)
    else:
        return False
    return True


@replaces(Trait.WINDOW)
def _window(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, **others: Any) -> bool:
    if not are_plain(dst, src):
        return False
    row, col = others["row"].convert(I64), others["col"].convert(I64)
    window, outer = (src, dst) if form.operand("dst").access.reads else (dst, src)
    if base_of(dst) is base_of(src):  # A window that fills its own tile can only be at the corner.
        return True
    if window is dst and row is col is ir.ZERO:
        with sequence.resized(src, dst.rows, dst.cols):
            sequence.TMOV(dst, src)
    elif window.shape[1] < outer.shape[1] or rows_line_up(window, outer):
        _copy_window(sequence, dst, src, window, row, col)
    else:  # The window's tile may be no wider than the other.
        staged = sequence.tile(f"{window.name}_narrow", window.dtype, outer.shape, window.rows, window.cols)
        if window is src:
            sequence.TMOV(staged, src)
            sequence.TINSERT(dst, staged, row, col)
        else:
            sequence.TEXTRACT(staged, src, row, col)
            sequence.TMOV(dst, staged)
    return True


RULES = (_move, _window)
