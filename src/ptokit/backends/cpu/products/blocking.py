"""Cut a product into pieces that fit the caches. Each sum still takes its terms in ascending order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptokit.backends.cpu.products import methods, packing, sweeps
from ptokit.backends.cpu.products.methods import TALLEST, BfloatPairs, Method
from ptokit.backends.cpu.products.packing import Matrix, smaller
from ptokit.backends.cpu.products.sweeps import Kind, Sweep
from ptokit.backends.cpu.runtime.building import FALSE, negated
from ptokit.backends.cpu.writer import Function, Value, constant, i64, size_of

_ROW_BYTES = 1024  # Of a packed row of the left factor, a few of which stay in the first-level cache.
_STREAMS = 8  # The rows of a right factor that are read side by side when it is not packed.


class _Product(NamedTuple):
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
    workspace: Value

    @property
    def matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        return Matrix(self.dst, self.dst_pitch, i64(1)), Matrix(*self[2:5]), Matrix(*self[5:8])

    def piece(self, method: Method, code: Function, first: Value, col: Value, depth: Value, cols: Value) -> _Product:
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


def routine(code: Function, dtype: str) -> list[Value]:
    """A right factor that meets only a few rows is used once, so it is not worth packing."""
    method = methods.choose(np.dtype(dtype), code.machine)
    addresses = ("dst", "left", "right", "workspace")
    parameters = [Value("ptr" if name in addresses else "i64", 1, f"%{name}") for name in _Product._fields]
    whole = _Product(*parameters)
    whole = whole._replace(adds=code.op("icmp ne", whole.adds, 0))
    with code.when(code.op("icmp eq", whole.rows, 0)):
        code.finish()
    packed = packing.part(method, "packed", " ".join(value.element for value in whole), _packed)

    plain = Method(method.dtype, code.machine) if method.flushes else method
    cols, depth = code.op("and", whole.cols, -plain.panel), code.op("and", whole.depth, -plain.terms)
    streams = code.op("and", code.op("icmp sle", whole.rows, TALLEST), code.op("icmp eq", whole.right_col_stride, 1))
    with code.when(code.op("and", streams, code.op("icmp ne", smaller(code, cols, depth), 0))):
        _streamed(plain, code, whole._replace(cols=cols, depth=depth))
        with code.when(code.op("icmp ne", depth, whole.depth)):
            packed(code, *whole.piece(method, code, depth, i64(0), whole.depth, cols))
        packed(code, *whole.piece(method, code, i64(0), cols, whole.depth, whole.cols))
        code.finish()
    packed(code, *whole)
    return parameters


def _streamed(method: Method, code: Function, whole: _Product) -> None:
    """The columns are whole panels, and the terms whole words."""
    most, step = packing.LONGEST_ROW // size_of(method.word) * method.terms, max(_STREAMS // method.terms, 1)
    with code.count(0, whole.depth, most) as first:
        piece = whole.piece(method, code, first, i64(0), i64(most), whole.cols)
        (_, left, right), words = piece.matrices, packing.words_in(method, code, piece.depth)
        packing.pack_left(method, code, piece.workspace, left, piece.rows, piece.depth)
        with code.count(0, words, step) as word:
            sweep = Sweep(
                dst=piece.dst,
                dst_pitch=piece.dst_pitch,
                rows=piece.rows,
                summaries=piece.workspace,
                left=code.offset(packing.packed_left(code, piece.workspace), method.word, word),
                right=right.at(code, method.stored, code.op("mul", word, method.terms), 0).address,
                right_pitch=right.row_stride,
                panels=code.op("udiv", piece.cols, method.panel),
                words=smaller(code, code.op("sub", words, word), step),
                adds=code.op("or", piece.adds, code.op("icmp ne", word, 0)),
            )
            sweeps.run(method, code, Kind(method.vectors, packed=False), sweep)
            code.store(piece.workspace, constant("i32", 0, TALLEST))  # A row's summary is added only once.


def _packed(method: Method, code: Function, *arguments: Value) -> None:
    whole, word_bytes = _Product(*arguments), size_of(method.word)
    # With few rows the time goes on reading the right factor, so its pieces are long the way that it is contiguous.
    few, down = code.op("icmp sle", whole.rows, 4 * TALLEST), packing.runs_down(code, whole.matrices[2])
    shortest = packing.RIGHT_BYTES // packing.WIDEST
    row_bytes = code.select(few, code.select(down, i64(packing.LONGEST_ROW), i64(shortest)), i64(_ROW_BYTES))
    cols, depth = code.op("udiv", i64(packing.RIGHT_BYTES), row_bytes), code.op("udiv", row_bytes, word_bytes)
    depth = code.op("mul", depth, method.terms)
    with (
        code.count(0, whole.cols, cols) as col,
        code.count(0, code.intrinsic("smax", whole.depth, i64(1)), depth) as first,
    ):
        piece = whole.piece(method, code, first, col, depth, cols)
        dst, left, right = piece.matrices
        summary = packing.pack_right(method, code, piece.workspace, right, piece.depth, piece.cols)
        with code.count(0, piece.rows, TALLEST) as row:
            band = piece._replace(
                dst=dst.at(code, method.sum, row, 0).address,
                left=left.at(code, method.stored, row, 0).address,
                rows=smaller(code, code.op("sub", piece.rows, row), TALLEST),
            )
            packing.pack_left(method, code, band.workspace, band.matrices[1], band.rows, band.depth)
            _band(method, code, band, _would_flush(method, code, band, summary))


def _would_flush(method: Method, code: Function, band: _Product, right_summary: Value) -> Value:
    if not isinstance(method, BfloatPairs):
        return FALSE
    found, sums = code.slot_with(FALSE), code.slot_with(code.splat(FALSE, method.lanes))
    with code.count(0, band.rows) as row:
        left_summary = code.load(code.offset(band.workspace, "i32", row), "i32")
        found.set(code.op("or", found.get(), method.has_fine_products(code, left_summary, right_summary)))
    with code.when(band.adds), code.count(0, band.cols, method.lanes) as col:
        real = code.lanes_below(smaller(code, code.op("sub", band.cols, col), method.lanes), method.lanes)
        with code.count(0, band.rows) as row:
            start = code.load(band.matrices[0].at(code, method.sum, row, col).address, method.sum, method.lanes)
            sums.set(code.op("or", sums.get(), code.op("and", real, method.are_fine(code, start))))
    return code.op("or", found.get(), code.reduce("or", sums.get()))


def _band(method: Method, code: Function, band: _Product, would_flush: Value) -> None:
    """A few rows, whose factors are packed. A last panel that is not whole has its sums in a buffer meanwhile."""

    def run(sweep: Sweep, vectors: int) -> None:
        if method.flushes:
            with code.when(would_flush):
                sweeps.run(method, code, Kind(vectors, unflushed=True), sweep)
        with code.when(negated(code, would_flush)):
            sweeps.run(method, code, Kind(vectors), sweep)

    words, panels = packing.words_in(method, code, band.depth), code.op("udiv", band.cols, method.panel)
    left, right = packing.packed_left(code, band.workspace), packing.packed_right(code, band.workspace)
    pitch = packing.panel_pitch(method, code, words)
    sweep = Sweep(band.dst, band.dst_pitch, band.rows, band.workspace, left, right, pitch, panels, words, band.adds)
    run(sweep, method.vectors)

    spare = code.op("urem", band.cols, method.panel)
    with code.when(code.op("icmp ne", spare, 0)):
        real = code.lanes_below(spare, method.panel, method.word)
        dst = band.matrices[0].at(code, method.sum, 0, code.op("mul", panels, method.panel))
        edge = Matrix(code.buffer(TALLEST * method.panel * size_of(method.sum)), i64(method.panel), i64(1))

        def move(target: Matrix, source: Matrix, keeps: bool) -> None:
            with code.count(0, band.rows) as row:
                home, origin = (matrix.at(code, method.sum, row, 0).address for matrix in (target, source))
                rest = code.load(home, method.word, method.panel) if keeps else constant(method.word, 0, method.panel)
                code.store(home, code.select(real, code.load(origin, method.word, method.panel), rest))

        with code.when(band.adds):
            move(edge, dst, keeps=False)
        last = code.offset(right, method.word, code.op("mul", panels, pitch))
        sweep = sweep._replace(dst=edge.address, dst_pitch=edge.row_stride, right=last, panels=i64(1))
        is_wide = code.op("icmp sgt", spare, method.panel // 2)
        for condition, vectors in ((is_wide, method.vectors), (negated(code, is_wide), method.vectors // 2)):
            with code.when(condition):
                run(sweep, vectors)
        move(dst, edge, keeps=True)
