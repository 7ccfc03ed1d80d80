"""A product or a piece of one, and the buffer that holds the sums at its ragged edge."""

from __future__ import annotations

from typing import NamedTuple

from ptokit.backends.cpu.products.methods import TALLEST, Method
from ptokit.backends.cpu.products.packing import Matrix, smaller
from ptokit.backends.cpu.writer import Function, Value, constant, i64, size_of


class Product(NamedTuple):
    """The routine's arguments. Pitches and strides count elements."""

    dst: Value
    dst_pitch: Value
    left: Value
    left_row_stride: Value
    left_col_stride: Value
    right: Value
    right_row_stride: Value
    right_col_stride: Value
    rows: Value
    cols: Value
    depth: Value
    adds: Value
    reuses: Value  # The right factor is the same as at each call since its workspace was last told to forget it.
    workspace: Value

    @property
    def matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        return Matrix(self.dst, self.dst_pitch, i64(1)), Matrix(*self[2:5]), Matrix(*self[5:8])

    def piece(self, method: Method, code: Function, first: Value, col: Value, depth: Value, cols: Value) -> Product:
        """The terms from `first` and the columns from `col`: at most `depth` and `cols` of them."""
        dst, left, right = self.matrices
        return self._replace(
            dst=dst.at(code, method.sum, 0, col).address,
            left=left.at(code, method.stored, 0, first).address,
            right=right.at(code, method.stored, first, col).address,
            cols=smaller(code, code.op("sub", self.cols, col), cols),
            depth=smaller(code, code.op("sub", self.depth, first), depth),
            adds=code.op("or", self.adds, code.op("icmp ne", first, 0)),
        )


def edge_buffer(method: Method, code: Function, cols: int) -> Matrix:
    """It starts as zeros, because whatever else lay there might be subnormal numbers, and slow to add to."""
    edge = Matrix(code.buffer(TALLEST * cols * size_of(method.sum)), i64(cols), i64(1))
    with code.count(0, TALLEST) as row:
        code.store(edge.at(code, method.sum, row, 0).address, constant(method.word, 0, cols))
    return edge


def copy_sums(
    method: Method, code: Function, dst: Matrix, src: Matrix, rows: Value, cols: int, only: Value | None = None
) -> None:
    """`only` is the mask of the columns that may change."""
    with code.count(0, rows) as row:
        to, origin = (matrix.at(code, method.sum, row, 0).address for matrix in (dst, src))
        sums = code.load(origin, method.word, cols)
        code.store(to, code.select(only, sums, code.load(to, method.word, cols)) if only else sums)
