"""Matrix products: one routine for each type of factor.

`methods` has the arithmetic, `packing` lays the factors out for it, `sweeps` keeps a block of sums in registers, and
`blocking` cuts a product into pieces that fit the caches.
"""

from __future__ import annotations

from ptokit import ir
from ptokit.backends.cpu.columns import Columns
from ptokit.backends.cpu.frame import Frame
from ptokit.backends.cpu.products.blocking import routine
from ptokit.backends.cpu.products.packing import WORKSPACE_BYTES
from ptokit.backends.cpu.writer import Value, i64
from ptokit.dtypes import I32, U32
from ptokit.passes.native.factors import placement_of

__all__ = ["call", "routine"]


def call(frame: Frame, step: ir.Matmul) -> None:
    scalars = Columns(frame)

    def matrix(factor: ir.Expr) -> list[Value]:
        buffer, place = factor.payload, placement_of(factor)
        assert place is not None
        strides = (buffer.row_stride, buffer.col_stride) if isinstance(buffer, ir.Window) else (buffer.shape[1], 1)
        steps = [scalars.value(ir.as_expr(stride)) for stride in (strides[::-1] if place.turned else strides)]
        return [scalars.address(buffer, place.row, place.col), *steps]

    dtype = step.left.payload.dtype
    matrices = [*frame.with_pitches(step.dst), *matrix(step.left), *matrix(step.right)]
    extents = map(scalars.value, (step.rows, step.cols, step.depth))
    arguments = [*matrices, *extents, i64(int(step.adds)), frame.workspace(WORKSPACE_BYTES)]
    frame.code.call_routine(f"matmul.{(I32 if dtype == U32 else dtype).name}", arguments)
