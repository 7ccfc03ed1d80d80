"""Copies between tiles. The library takes few types and shapes for these, and no window that is empty."""

from typing import Any

from ptokit import ir
from ptokit.dtypes import BF16, F16, F32, I8, I32, I64, U8, DType
from ptokit.isa.enums import RoundMode, SaturationMode
from ptokit.isa.model import Form
from ptokit.isa.targets import ALIGNMENT
from ptokit.isa.traits import Trait
from ptokit.passes.ascend.aliases import base_of, unchecked, viewed
from ptokit.passes.ascend.layouts import are_plain
from ptokit.passes.ascend.sequence import Sequence, replaces
from ptokit.passes.ascend.terms import Outline, Term, grid

_WINDOW_TYPES = {1: I8, 2: F16, 4: I32, 8: I32}
_EXTRACTED = (ir.TileType.Left, ir.TileType.Right, ir.TileType.Mat)


def rows_line_up(a: ir.Tile, b: ir.Tile) -> bool:
    """Whether both can be passed as tiles of one physical shape."""
    return a.shape[1] == b.shape[1] or 1 in (a.shape[0], b.shape[0])


def _is_multiple(expr: ir.Expr, factor: int) -> bool:
    """Whether that can be seen when compiling. The factor is a power of two."""
    if expr.op in ("mul", "and"):
        return any(_is_multiple(arg, factor) for arg in expr.args)
    if expr.op in ("add", "sub", "shl"):
        return all(_is_multiple(arg, factor) for arg in expr.args[: 1 if expr.op == "shl" else 2])
    return expr.is_const and expr.value % factor == 0


def starts_on_a_block(col: ir.Expr, dtype: DType) -> bool:
    return _is_multiple(col, ALIGNMENT // dtype.itemsize)


def _by_blocks(sequence: Sequence, dst: ir.Tile, src: ir.Tile, window: ir.Tile, row: ir.Expr, col: ir.Expr) -> None:
    """The library's own instruction."""
    dtype = dst.dtype if dst.dtype in (BF16, F32) else _WINDOW_TYPES[dst.dtype.itemsize]
    name, col = "TEXTRACT" if window is dst else "TINSERT", col * (dst.dtype.itemsize // dtype.itemsize)
    with sequence.when(window.rows * window.cols > 0):
        sequence.native(*sequence.bound(name, viewed(dst, dtype), viewed(src, dtype), row, col))


def _as_float16(sequence: Sequence, dst: ir.Tile, src: ir.Tile, window: ir.Tile, row: ir.Expr, col: ir.Expr) -> None:
    """a2a3 has no windows of bytes, so all of the larger tile is widened."""
    sequence.check_as_written()
    outer = src if window is dst else dst
    with sequence.resized(outer, *outer.shape):
        wide = Term(sequence, unchecked(viewed(outer, U8))).astype(F16).tile
    if window is dst:
        result = sequence.like(dst.name, dst, F16)
        sequence.TEXTRACT(result, wide, row, col)
    else:
        sequence.TINSERT(result := wide, Term(sequence, viewed(src, U8)).astype(F16).tile, row, col)
    with sequence.resized(dst, result.rows, result.cols):
        sequence.TCVT(viewed(dst, U8), result, RoundMode.CAST_RINT, SaturationMode.ON)


def _extract_anywhere(sequence: Sequence, dst: ir.Tile, src: ir.Tile, row: ir.Expr, col: ir.Expr) -> None:
    sequence.TGATHER(dst, src, (grid(sequence, dst, src.shape[1]) + (row * src.shape[1] + col)).tile)


def _insert_anywhere(sequence: Sequence, dst: ir.Tile, src: ir.Tile, row: ir.Expr, col: ir.Expr) -> None:
    """Write a window that starts on the block before, and begins with what dst already has there."""
    sequence.check_as_written()
    block = ALIGNMENT // dst.dtype.itemsize
    start, early = col & -block, sequence.let("early", col & block - 1)
    kept = sequence.tile(f"{dst.name}_kept", dst.dtype, (src.shape[0], block), src.rows, early)
    sequence.TEXTRACT(kept, unchecked(dst), row, start)
    window = Outline(src, src.rows, src.cols + early, (src.shape[0], min(src.shape[1] + block, dst.shape[1])))
    offsets = (grid(sequence, window, 0) - early).maximum(0)
    widened = (offsets + grid(sequence, window, src.shape[1], 0) if src.shape[0] > 1 else offsets).gather(src).tile
    sequence.TINSERT(widened, kept, 0, 0)
    sequence.TINSERT(dst, widened, row, start)


def _copy_window(sequence: Sequence, dst: ir.Tile, src: ir.Tile, window: ir.Tile, row: ir.Expr, col: ir.Expr) -> None:
    """a2a3 moves only windows that start on a 32-byte block, of elements wider than a byte."""
    block = ALIGNMENT // dst.dtype.itemsize
    if sequence.target == "a2a3" and dst.dtype.itemsize == 1:
        _as_float16(sequence, dst, src, window, row, col)
    elif sequence.target == "a5" or starts_on_a_block(col, dst.dtype):
        _by_blocks(sequence, dst, src, window, row, col)
    else:
        with sequence.when((col & block - 1).eq(0)) as otherwise:
            _by_blocks(sequence, dst, src, window, row, col)
        with sequence.inside(otherwise), sequence.when(window.rows * window.cols > 0):
            dtype, parts = (I32, 2) if dst.dtype.itemsize == 8 else (dst.dtype, 1)
            move = _extract_anywhere if window is dst else _insert_anywhere
            move(sequence, viewed(dst, dtype), viewed(src, dtype), row, col * parts)


@replaces("TMOV")
def _move(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, **others: Any) -> bool:
    """Only a5, and only within Vec, moves between tiles of different shapes."""
    if are_plain(dst, src) and sequence.target == "a2a3" and not rows_line_up(dst, src):
        if dst.dtype.itemsize == 1:  # Logic takes bytes, in tiles of any shapes.
            sequence.TOR(viewed(dst, U8), viewed(src, U8), viewed(src, U8))
        else:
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
