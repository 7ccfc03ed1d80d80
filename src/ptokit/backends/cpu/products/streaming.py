"""Products of a few rows or columns. The larger factor is then used about once, so it is not worth packing."""

from __future__ import annotations

from typing import Any, NamedTuple

from ptokit.backends.cpu.products import blocking, packing, sweeps
from ptokit.backends.cpu.products.methods import TALLEST, Method
from ptokit.backends.cpu.products.packing import Matrix, smaller
from ptokit.backends.cpu.products.pieces import Product, copy_sums, edge_buffer
from ptokit.backends.cpu.products.sweeps import Sweep
from ptokit.backends.cpu.runtime.building import FALSE
from ptokit.backends.cpu.writer import Function, Value, constant, i64, size_of
from ptokit.dtypes import is_float

_FEW = (1, 2, 4)  # The heights of the sweeps that read a right factor in place.
_CHAINS = 2  # The terms of a float sum wait for each other, so one vector of sums would leave time idle.
_STREAMS = 16  # The rows of a right factor that are read side by side when it is not packed.


def multiply(method: Method, code: Function, whole: Product) -> None:
    """Any product. One of a few columns is the transposition of one of a few rows, with the same terms."""
    upright = packing.part(method, "upright", " ".join(value.element for value in whole), _upright)
    few_cols = code.op("icmp sle", whole.cols, _FEW[-1])
    with code.when(code.op("and", few_cols, code.op("icmp sge", whole.rows, method.panel))):
        with code.count(0, whole.rows, packing.TURNED_SUMS) as row:
            band, sums = whole.band(method, code, row, packing.TURNED_SUMS), packing.turned_sums(code, whole.workspace)
            dst, left, right = band.matrices
            with code.when(band.adds):
                _copy_by_elements(method, code, sums.transposed(), dst, band)
            matrices = (*sums[:2], *sums[:2], *right.transposed(), *left.transposed())
            upright(code, *matrices, band.cols, band.rows, band.depth, band.adds, FALSE, band.workspace)
            _copy_by_elements(method, code, band.results, sums.transposed(), band)
        code.finish()
    upright(code, *whole)


def _copy_by_elements(method: Method, code: Function, dst: Matrix, src: Matrix, band: Product) -> None:
    with code.count(0, band.cols) as col, code.count(0, band.rows) as row:
        to, origin = (matrix.at(code, method.sum, row, col).address for matrix in (dst, src))
        code.store(to, code.load(origin, method.word))


def _upright(method: Method, code: Function, *arguments: Value) -> None:
    whole = Product(*arguments)
    plain = Method(method.dtype, code.machine) if method.flushes else method  # Only packing can rule out flushing.
    right, few = whole.matrices[2], code.op("icmp sle", whole.rows, _FEW[-1])
    runs_across = code.op("icmp eq", right.col_stride, 1)
    for is_laid_so, stream in ((runs_across, _by_rows(plain)), (packing.runs_down(code, right), _by_columns(plain))):
        depth = code.op("and", whole.depth, -stream.terms)
        fits = code.op("and", code.op("icmp sge", whole.cols, stream.cols), code.op("icmp ne", depth, 0))
        with code.when(code.op("and", is_laid_so, code.op("and", fits, few))):
            _streamed(plain, code, whole._replace(depth=depth), stream)
            with code.when(code.op("icmp ne", depth, whole.depth)):
                rest = whole.piece(method, code, depth, i64(0), whole.depth, whole.cols)
                blocking.multiply(method, code, rest._replace(reuses=FALSE))
                code.finish()
            with code.when(code.op("icmp ne", whole.out, whole.dst)):
                copy_sums(method, code, whole.results, whole.matrices[0], whole.rows, whole.cols)
            code.finish()
    blocking.multiply(method, code, whole)


class _Stream(NamedTuple):
    """A way through a right factor that is not packed. It takes multiples of `cols` and `terms`."""

    cols: int
    terms: int
    words: int  # That one sweep takes, at most.
    down: bool  # Its contiguous lines are columns.
    sweep: tuple[Any, ...]  # The body for `sweeps.run`, and that body's options.


def _by_rows(method: Method) -> _Stream:
    sweep = sweeps.outer_products, sweeps.from_rows, method.vectors
    return _Stream(method.panel, method.terms, max(_STREAMS // method.terms, 1), False, sweep)


def _by_columns(method: Method) -> _Stream:
    words = packing.LONGEST_ROW // size_of(method.word)
    if not is_float(method.sum_type):
        return _Stream(sweeps.DOTS, method.lanes * method.terms, words, True, (sweeps.dots,))
    terms = method.machine.vector_bytes // size_of(method.stored)
    return _Stream(_CHAINS * method.lanes, terms, words, True, (sweeps.outer_products, sweeps.from_columns, _CHAINS))


def _streamed(method: Method, code: Function, whole: Product, stream: _Stream) -> None:
    """Columns that are left over go with as many of their neighbours as a sweep needs, and sum in a buffer."""
    most = packing.LONGEST_ROW // size_of(method.word) * method.terms
    cols, last = code.op("and", whole.cols, -stream.cols), code.op("sub", whole.cols, stream.cols)
    home, edge = whole.matrices[0].at(code, method.sum, 0, last), edge_buffer(method, code, stream.cols)
    copy_sums(method, code, edge, home, whole.rows, i64(stream.cols))
    with code.count(0, whole.depth, most) as first:
        piece = whole.piece(method, code, first, i64(0), i64(most), whole.cols)
        (_, left, right), words = piece.matrices, packing.words_in(method, code, piece.depth)
        packing.pack_left(method, code, piece.workspace, left, piece.rows, piece.depth)
        with code.count(0, words, stream.words) as word:
            sweep = Sweep(
                dst=piece.dst,
                dst_pitch=piece.dst_pitch,
                out=piece.dst,
                out_pitch=piece.dst_pitch,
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
                sweeps.run(method, code, _FEW, sweep.at_edge(edge, start), *stream.sweep)
            code.store(piece.workspace, constant("i32", 0, TALLEST))  # A row's summary is added only once.
    with code.when(code.op("icmp ne", cols, whole.cols)):
        copy_sums(method, code, home, edge, whole.rows, i64(stream.cols))
