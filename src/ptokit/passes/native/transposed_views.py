"""Move a transposed view through a tile that has the tensor's own order.

Neighbouring columns of `w.T` lie a whole row apart in memory, so a loop over them would move one element at a time.
Moving the rows of `w` and transposing on chip keeps both steps in whole vectors.
"""

from __future__ import annotations

import dataclasses
import functools

from ptokit import ir
from ptokit.passes.rewriting import rewritten

SMALLEST_BLOCK = 4  # A narrower tile gains nothing from being transposed in blocks.
_GROUP_BYTES = 16  # Within which a CPU's shuffles are cheap.
_LINE_BYTES = 64


@ir.verified(ir.Stage.LOWERED)
def stage_transposed_views(program: ir.Program, direct: bool = False) -> ir.Program:
    """If `direct`, the back end transposes straight between a tile and a window that holds a `block_for` them."""
    return dataclasses.replace(program, body=rewritten(program.body, functools.partial(_staged, direct)))


def room_for(dst: ir.Memory, src: ir.Memory) -> tuple[int, int]:
    """The rows and columns of dst, in a transposition, for which its tiles have memory."""
    shapes = [buffer.shape[::order] for buffer, order in ((dst, 1), (src, -1)) if isinstance(buffer, ir.Tile)]
    return min(rows for rows, _ in shapes), min(cols for _, cols in shapes)


def block_for(dst: ir.Memory, src: ir.Memory) -> tuple[int, int]:
    """The rows and columns of dst that a CPU transposes at a time. A tensor's rows may be short."""
    rows, cols = (1 << extent.bit_length() - 1 for extent in room_for(dst, src))
    cols = min(cols, (_LINE_BYTES if isinstance(dst, ir.Tile) else _GROUP_BYTES) // dst.dtype.itemsize)
    return min(rows, cols, _GROUP_BYTES // dst.dtype.itemsize), cols


def _staged(direct: bool, _: ir.Statement, step: ir.Statement) -> ir.Block:
    if not isinstance(step, ir.Map) or step.value.op != "load" or step.value.args != (ir.ROW, ir.COL) or step.keep:
        return [step]
    source = step.value.payload
    window, tile = (source, step.dst) if isinstance(source, ir.Window) else (step.dst, source)
    if not isinstance(window, ir.Window) or not isinstance(tile, ir.Tile) or step.atomic:
        return [step]
    if not _is_transposed(window) or min(tile.shape) < SMALLEST_BLOCK:
        return [step]
    upright = window._replace(row_stride=window.col_stride, col_stride=ir.ONE if direct else window.row_stride)
    # The array itself may be in Fortran order, and the view's rows contiguous after all.
    applies = window.row_stride.eq(1)
    dst, src = (tile, upright) if window is source else (upright, tile)
    rows, cols = (step.rows, step.cols) if window is source else (step.cols, step.rows)

    def moved(dst: ir.Memory, value: ir.Expr, rows: ir.Expr, cols: ir.Expr) -> ir.Map:
        return dataclasses.replace(step, dst=dst, value=value, rows=rows, cols=cols)

    # An odd pitch spreads a column over a GPU's memory banks.
    stage = ir.Tile(tile.dtype, (tile.shape[1], tile.shape[0] | 1), f"{tile.name}_transposed")
    if direct:
        least_rows, least_cols = block_for(dst, src)
        applies &= window.col_stride.ne(1) & (rows >= least_rows) & (cols >= least_cols)
        staged = [moved(dst, ir.load(src, ir.COL, ir.ROW), rows, cols)]
    elif window is source:
        staged = [moved(stage, ir.load(src), cols, rows), moved(dst, ir.load(stage, ir.COL, ir.ROW), rows, cols)]
    else:
        staged = [moved(stage, ir.load(src, ir.COL, ir.ROW), rows, cols), moved(dst, ir.load(stage), rows, cols)]
    return [ir.If(applies, [*staged], [step], location=step.location)]


def _is_transposed(window: ir.Window) -> bool:
    """Whether the window's rows follow a later axis of the tensor than its columns do."""
    strides = window.row_stride, window.col_stride
    return all(stride.op == "stride" for stride in strides) and strides[0].payload[1] > strides[1].payload[1]
