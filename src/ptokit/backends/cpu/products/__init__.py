"""Matrix products: one routine for each type of factor.

`methods` has the arithmetic, `packing` lays the factors out for it, and `sweeps` keeps a block of sums in registers.
`blocking` cuts a product into pieces that fit the caches, and `streaming` takes those of a few rows or columns.
"""

from __future__ import annotations

import numpy as np

from ptokit import ir
from ptokit.backends.cpu.columns import Columns
from ptokit.backends.cpu.frame import Frame
from ptokit.backends.cpu.products import methods, packing, streaming
from ptokit.backends.cpu.products.pieces import Product
from ptokit.backends.cpu.writer import Function, Value, i64
from ptokit.dtypes import I32, U32
from ptokit.passes.native.factors import placement_of, with_fixed_right


class Calls:
    """A kernel's products. One whose right factor a loop leaves alone has its own workspace, and packs it once."""

    def __init__(self, frame: Frame, program: ir.Program) -> None:
        self._frame, self._program = frame, program
        self._reusing: set[ir.Matmul] = set()

    def before_loop(self, loop: ir.Nest) -> None:
        for step in with_fixed_right(loop, self._program):
            if step not in self._reusing:
                self._reusing.add(step)
                packing.forget_right(self._frame.code, self._workspace(step))

    def _workspace(self, step: ir.Matmul) -> Value:
        return self._frame.workspace(step if step in self._reusing else None, packing.WORKSPACE_BYTES)

    def call(self, step: ir.Matmul) -> None:
        frame, dtype = self._frame, step.left.payload.dtype
        scalars = Columns(frame)
        dst, out = (_matrix(scalars, ir.load(buffer))[:2] for buffer in (step.dst, step.out or step.dst))
        matrices = [*dst, *out, *_matrix(scalars, step.left), *_matrix(scalars, step.right)]
        extents = map(scalars.value, (step.rows, step.cols, step.depth))
        flags = (i64(int(flag)) for flag in (step.adds, step in self._reusing))
        name = f"matmul.{(I32 if dtype == U32 else dtype).name}"
        frame.code.call_routine(name, [*matrices, *extents, *flags, self._workspace(step)])


def _matrix(scalars: Columns, factor: ir.Expr) -> packing.Matrix:
    buffer, place = factor.payload, placement_of(factor)
    assert place is not None
    strides = (buffer.row_stride, buffer.col_stride) if isinstance(buffer, ir.Window) else (buffer.shape[1], 1)
    down, across = (scalars.value(ir.as_expr(stride)) for stride in strides)
    matrix = packing.Matrix(scalars.address(buffer, place.row, place.col), down, across)
    return matrix.transposed() if place.turned else matrix


def routine(code: Function, dtype: str) -> list[Value]:
    method, addresses = methods.choose(np.dtype(dtype), code.machine), ("dst", "out", "left", "right", "workspace")
    given = Product(*(Value("ptr" if name in addresses else "i64", 1, f"%{name}") for name in Product._fields))
    whole = given._replace(adds=code.op("icmp ne", given.adds, 0), reuses=code.op("icmp ne", given.reuses, 0))
    with code.when(code.op("icmp ne", packing.smaller(code, whole.rows, whole.cols), 0)):
        streaming.multiply(method, code, whole)
    return list(given)
