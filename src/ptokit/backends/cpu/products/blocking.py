"""Cut a product into pieces that fit the caches. Each sum still takes its terms in ascending order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ptokit.backends.cpu.products import methods, packing, sweeps
from ptokit.backends.cpu.products.methods import HEIGHTS, TALLEST, BfloatPairs, Method, UnflushedPairs
from ptokit.backends.cpu.products.packing import Matrix, smaller
from ptokit.backends.cpu.products.sweeps import Sweep
from ptokit.backends.cpu.runtime.building import FALSE, negated
from ptokit.backends.cpu.writer import Function, Value, constant, i64, size_of
from ptokit.dtypes import is_float

_ROW_BYTES = 1024  # Of a packed row of the left factor, a few of which stay in the first-level cache.
_FEW = (1, 2, 4)  # The heights of the sweeps that read a right factor in place.
_CHAINS = 2  # The terms of a float sum wait for each other, so one vector of sums would leave time idle.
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
    right = whole.matrices[2]
    layouts = (
        (code.op("icmp eq", right.col_stride, 1), _by_rows(plain)),
        (packing.runs_down(code, right), _by_columns(plain)),
    )
    for is_laid_so, stream in layouts:
        depth = code.op("and", whole.depth, -stream.terms)
        fits = code.op("and", code.op("icmp sge", whole.cols, stream.cols), code.op("icmp ne", depth, 0))
        with code.when(code.op("and", is_laid_so, code.op("and", fits, code.op("icmp sle", whole.rows, _FEW[-1])))):
            _streamed(plain, code, whole._replace(depth=depth), stream)
            with code.when(code.op("icmp ne", depth, whole.depth)):
                packed(code, *whole.piece(method, code, depth, i64(0), whole.depth, whole.cols))
            code.finish()
    packed(code, *whole)
    return parameters


class _Stream(NamedTuple):
    """A way through a right factor that is not packed. It takes multiples of `cols` and `terms`."""

    cols: int
    terms: int
    words: int  # That one sweep takes, at most.
    down: bool
    sweep: tuple[Any, ...]


def _by_rows(method: Method) -> _Stream:
    sweep = sweeps.outer_products, sweeps.from_rows, method.vectors
    return _Stream(method.panel, method.terms, max(_STREAMS // method.terms, 1), False, sweep)


def _by_columns(method: Method) -> _Stream:
    words = packing.LONGEST_ROW // size_of(method.word)
    if not is_float(method.sum_type):
        return _Stream(sweeps.DOTS, method.lanes * method.terms, words, True, (sweeps.dots,))
    terms = method.machine.vector_bytes // size_of(method.stored)
    return _Stream(_CHAINS * method.lanes, terms, words, True, (sweeps.outer_products, sweeps.from_columns, _CHAINS))


def _streamed(method: Method, code: Function, whole: _Product, stream: _Stream) -> None:
    """Columns that are left over go with as many of their neighbours as a sweep needs, and sum in a buffer."""
    most = packing.LONGEST_ROW // size_of(method.word) * method.terms
    cols, last = code.op("and", whole.cols, -stream.cols), code.op("sub", whole.cols, stream.cols)
    home, edge = whole.matrices[0].at(code, method.sum, 0, last), _edge(method, code, stream.cols)
    _copy(method, code, edge, home, whole.rows, stream.cols)
    with code.count(0, whole.depth, most) as first:
        piece = whole.piece(method, code, first, i64(0), i64(most), whole.cols)
        (_, left, right), words = piece.matrices, packing.words_in(method, code, piece.depth)
        packing.pack_left(method, code, piece.workspace, left, piece.rows, piece.depth)
        with code.count(0, words, stream.words) as word:
            sweep = Sweep(
                dst=piece.dst,
                dst_pitch=piece.dst_pitch,
                rows=piece.rows,
                summaries=piece.workspace,
                left=code.offset(packing.packed_left(code, piece.workspace), method.word, word),
                right=right.at(code, method.stored, code.op("mul", word, method.terms), 0).address,
                right_pitch=right.col_stride if stream.down else right.row_stride,
                cols=cols,
                words=smaller(code, code.op("sub", words, word), stream.words),
                adds=code.op("or", piece.adds, code.op("icmp ne", word, 0)),
            )
            sweeps.run(method, code, _FEW, sweep, *stream.sweep)
            with code.when(code.op("icmp ne", cols, whole.cols)):
                start = code.offset(sweep.right, method.stored, code.op("mul", last, right.col_stride))
                sweep = sweep._replace(dst=edge.address, dst_pitch=edge.row_stride, right=start, cols=i64(1))
                sweeps.run(method, code, _FEW, sweep, *stream.sweep)
            code.store(piece.workspace, constant("i32", 0, TALLEST))  # A row's summary is added only once.
    with code.when(code.op("icmp ne", cols, whole.cols)):
        _copy(method, code, home, edge, whole.rows, stream.cols)


def _edge(method: Method, code: Function, cols: int) -> Matrix:
    """It starts as zeros, because whatever else lay there might be subnormal numbers, and slow to add to."""
    edge = Matrix(code.buffer(TALLEST * cols * size_of(method.sum)), i64(cols), i64(1))
    with code.count(0, TALLEST) as row:
        code.store(edge.at(code, method.sum, row, 0).address, constant(method.word, 0, cols))
    return edge


def _copy(
    method: Method, code: Function, dst: Matrix, src: Matrix, rows: Value, cols: int, only: Value | None = None
) -> None:
    """`only` is the mask of the columns that may change."""
    with code.count(0, rows) as row:
        to, origin = (matrix.at(code, method.sum, row, 0).address for matrix in (dst, src))
        sums = code.load(origin, method.word, cols)
        code.store(to, code.select(only, sums, code.load(to, method.word, cols)) if only else sums)


def _packed(method: Method, code: Function, *arguments: Value) -> None:
    whole = _Product(*arguments)
    # With few rows the time goes on reading the right factor, so its pieces are long the way that it is contiguous.
    few, down = code.op("icmp sle", whole.rows, 4 * TALLEST), packing.runs_down(code, whole.matrices[2])
    is_wide = code.op("and", few, negated(code, down))
    cols = code.select(is_wide, i64(packing.WIDEST), i64(packing.RIGHT_BYTES // _ROW_BYTES))
    depth = code.op("udiv", i64(packing.RIGHT_BYTES // size_of(method.word) * method.terms), cols)
    terms = code.intrinsic("smax", whole.depth, i64(1))  # A sum of no terms is still written.
    with code.count(0, whole.cols, cols) as col, code.count(0, terms, depth) as first:
        piece = whole.piece(method, code, first, col, depth, cols)
        summary = packing.pack_right(method, code, piece.workspace, piece.matrices[2], piece.depth, piece.cols)
        with _bands(method, code, piece, TALLEST) as band:
            would_flush = FALSE
            if isinstance(method, BfloatPairs):
                would_flush = _would_flush(method, code, band, summary)
                with code.when(would_flush), _bands(method, code, band, HEIGHTS[0]) as pair:
                    _multiply(UnflushedPairs(method.dtype, method.machine), code, pair, HEIGHTS[:1])
            with code.when(negated(code, would_flush)):
                _multiply(method, code, band, HEIGHTS)


@contextmanager
def _bands(method: Method, code: Function, piece: _Product, height: int) -> Iterator[_Product]:
    """A loop over a few rows at a time, with their left factor packed."""
    dst, left, _ = piece.matrices
    with code.count(0, piece.rows, height) as row:
        band = piece._replace(
            dst=dst.at(code, method.sum, row, 0).address,
            left=left.at(code, method.stored, row, 0).address,
            rows=smaller(code, code.op("sub", piece.rows, row), height),
        )
        packing.pack_left(method, code, band.workspace, band.matrices[1], band.rows, band.depth)
        yield band


def _would_flush(method: BfloatPairs, code: Function, band: _Product, right_summary: Value) -> Value:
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


def _multiply(method: Method, code: Function, band: _Product, heights: tuple[int, ...]) -> None:
    """Both factors are packed. A last panel that is not whole has its sums in a buffer meanwhile."""
    dst, left, _ = band.matrices
    words, cols = packing.words_in(method, code, band.depth), code.op("and", band.cols, -method.panel)
    sweep = Sweep(
        dst=dst.address,
        dst_pitch=dst.row_stride,
        rows=band.rows,
        summaries=band.workspace,
        left=packing.packed_left(code, band.workspace),
        right=packing.packed_right(code, band.workspace),
        right_pitch=packing.panel_pitch(method, code, words),
        cols=cols,
        words=words,
        adds=band.adds,
        coming=left.at(code, method.stored, TALLEST, 0).address,
        coming_pitch=left.row_stride,
    )
    sweeps.run(method, code, heights, sweep, sweeps.outer_products, sweeps.from_panels, method.vectors)
    spare = code.op("sub", band.cols, cols)
    with code.when(code.op("icmp ne", spare, 0)):
        home, edge = dst.at(code, method.sum, 0, cols), _edge(method, code, method.panel)
        real = code.lanes_below(spare, method.panel, method.word)
        with code.when(band.adds):
            _copy(method, code, edge, home, band.rows, method.panel, real)
        last = code.op("mul", code.op("udiv", cols, method.panel), sweep.right_pitch)
        right = code.offset(sweep.right, method.word, last)
        sweep = sweep._replace(dst=edge.address, dst_pitch=edge.row_stride, right=right, cols=i64(1))
        for vectors in range(1, method.vectors + 1):
            # The buffer has room for the tallest sweep, which spares compiling a narrow one of each height.
            needed = packing.rounded_up(code, spare, method.lanes)
            with code.when(code.op("icmp eq", needed, vectors * method.lanes)):
                tallest = sweep._replace(rows=i64(heights[-1]))
                sweeps.run(method, code, heights[-1:], tallest, sweeps.outer_products, sweeps.from_panels, vectors)
        _copy(method, code, home, edge, band.rows, method.panel, real)
