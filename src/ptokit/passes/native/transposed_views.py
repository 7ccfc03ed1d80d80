"""Move a transposed view through a tile that has the tensor's own order.

Neighbouring columns of `w.T` lie a whole row apart in memory, so a loop over them would move one element at a time.
Moving the rows of `w` and transposing on chip keeps both steps in whole vectors.
"""

from __future__ import annotations

import dataclasses

from ptokit import ir
from ptokit.passes.rewriting import rewritten

SMALLEST_BLOCK = 4  # A narrower tile gains nothing from being transposed in blocks.


@ir.verified(ir.Stage.LOWERED)
def stage_transposed_views(program: ir.Program) -> ir.Program:
    return dataclasses.replace(program, body=rewritten(program.body, _staged))


def _staged(_: ir.Statement, step: ir.Statement) -> ir.Block:
    if not isinstance(step, ir.Map) or step.value.op != "load" or step.value.args != (ir.ROW, ir.COL) or step.keep:
        return [step]
    source = step.value.payload
    window, tile = (source, step.dst) if isinstance(source, ir.Window) else (step.dst, source)
    if not isinstance(window, ir.Window) or not isinstance(tile, ir.Tile) or step.atomic:
        return [step]
    if not _is_transposed(window) or min(tile.shape) < SMALLEST_BLOCK:
        return [step]
    upright = window._replace(row_stride=window.col_stride, col_stride=window.row_stride)
    # An odd pitch spreads a column over a GPU's memory banks, and over the sets of a CPU's cache.
    stage = ir.Tile(tile.dtype, (tile.shape[1], tile.shape[0] | 1), f"{tile.name}_transposed")
    turned = dataclasses.replace(step, rows=step.cols, cols=step.rows)
    if window is source:
        staged = [
            dataclasses.replace(turned, dst=stage, value=ir.load(upright)),
            dataclasses.replace(step, value=ir.load(stage, ir.COL, ir.ROW)),
        ]
    else:
        staged = [
            dataclasses.replace(turned, dst=stage, value=ir.load(tile, ir.COL, ir.ROW)),
            dataclasses.replace(turned, dst=upright, value=ir.load(stage)),
        ]
    # The array itself may be in Fortran order, and the view's rows contiguous after all.
    return [ir.If(window.row_stride.eq(1), [*staged], [step], location=step.location)]


def _is_transposed(window: ir.Window) -> bool:
    """Whether the window's rows follow a later axis of the tensor than its columns do."""
    strides = window.row_stride, window.col_stride
    return all(stride.op == "stride" for stride in strides) and strides[0].payload[1] > strides[1].payload[1]
