"""A product or a piece of one, and the buffer that holds the sums at its ragged edge."""

from __future__ import annotations

from typing import NamedTuple

from ptokit.backends.cpu import partial_moves
from ptokit.backends.cpu.products.methods import TALLEST, Method
from ptokit.backends.cpu.products.packing import Matrix, part, smaller
from ptokit.backends.cpu.writer import Function, Value, i64, size_of


class Product(NamedTuple):
    """The routine's arguments. Pitches and strides count elements."""

    dst: Value
    dst_pitch: Value
    out: Value  # Where the finished sums go, which may be dst. Unlike a tile, it has no room to spare.
    out_pitch: Value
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
        return Matrix(self.dst, self.dst_pitch, i64(1)), Matrix(*self[4:7]), Matrix(*self[7:10])

    @property
    def results(self) -> Matrix:
        return Matrix(self.out, self.out_pitch, i64(1))

    def band(self, method: Method, code: Function, row: Value, height: int) -> Product:
        """At most `height` rows, from `row`."""
        dst, left, _ = self.matrices
        return self._replace(
            dst=dst.at(code, method.sum, row, 0).address,
            out=self.results.at(code, method.sum, row, 0).address,
            left=left.at(code, method.stored, row, 0).address,
            rows=smaller(code, code.op("sub", self.rows, row), height),
        )

    def piece(self, method: Method, code: Function, first: Value, col: Value, depth: Value, cols: Value) -> Product:
        """The terms from `first` and the columns from `col`: at most `depth` and `cols` of them."""
        dst, left, right = self.matrices
        is_last = code.op("icmp sge", code.op("add", first, depth), self.depth)
        sums, results = (matrix.at(code, method.sum, 0, col).address for matrix in (dst, self.results))
        return self._replace(
            dst=sums,
            out=code.select(is_last, results, sums),
            out_pitch=code.select(is_last, self.out_pitch, self.dst_pitch),
            left=left.at(code, method.stored, 0, first).address,
            right=right.at(code, method.stored, first, col).address,
            cols=smaller(code, code.op("sub", self.cols, col), cols),
            depth=smaller(code, code.op("sub", self.depth, first), depth),
            adds=code.op("or", self.adds, code.op("icmp ne", first, 0)),
        )


def edge_buffer(method: Method, code: Function, cols: int) -> Matrix:
    return Matrix(code.buffer((TALLEST * cols + method.lanes) * size_of(method.sum)), i64(cols), i64(1))


def copy_sums(method: Method, code: Function, dst: Matrix, src: Matrix, rows: Value, cols: Value) -> None:
    """It touches nothing else of dst."""
    parameters = "ptr i64 ptr i64 i64 i64"
    part(method, "copy", parameters, _copy_sums)(code, *dst[:2], *src[:2], rows, cols)


def _copy_sums(method: Method, code: Function, *arguments: Value) -> None:
    (dst, dst_pitch, src, src_pitch, rows, cols), lanes = arguments, method.lanes
    whole = code.op("and", cols, -lanes)
    with code.count(0, rows) as row:

        def move(col: Value, count: int, mask: Value | None = None) -> None:
            to = Matrix(dst, dst_pitch, i64(1)).at(code, method.sum, row, col).address
            sums = code.load(Matrix(src, src_pitch, i64(1)).at(code, method.sum, row, col).address, method.word, count)
            if mask:
                partial_moves.masked_store(code, to, mask, sums)
            else:
                code.store(to, sums)

        with code.count(0, whole, lanes) as col:
            move(col, lanes)
        if "avx512f" in code.machine.features:  # AMD's processors are very slow at the masked store of AVX.
            move(whole, lanes, code.lanes_below(code.op("sub", cols, whole), lanes, method.word))
        else:
            with code.count(whole, cols) as col:
                move(col, 1)
