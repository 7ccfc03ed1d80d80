"""Cut a product into pieces that fit the caches. Each sum still takes its terms in ascending order."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from ptokit.backends.cpu.products import packing, sweeps
from ptokit.backends.cpu.products.methods import HEIGHTS, TALLEST, BfloatPairs, Method, UnflushedPairs, rank
from ptokit.backends.cpu.products.packing import smaller
from ptokit.backends.cpu.products.pieces import Product, copy_sums, edge_buffer
from ptokit.backends.cpu.products.sweeps import Sweep
from ptokit.backends.cpu.runtime.building import FALSE, negated
from ptokit.backends.cpu.writer import Function, Value, constant, i64, size_of


def multiply(method: Method, code: Function, whole: Product) -> None:
    packing.part(method, "by_pieces", " ".join(value.element for value in whole), _by_pieces)(code, *whole)


def _by_pieces(method: Method, code: Function, *arguments: Value) -> None:
    whole = Product(*arguments)
    # With few rows the time goes on reading the right factor, so its pieces are long the way that it is contiguous.
    few, down = code.op("icmp sle", whole.rows, 4 * TALLEST), packing.runs_down(code, whole.matrices[2])
    is_wide = code.op("and", few, negated(code, down))
    cols = code.select(is_wide, i64(packing.WIDEST), i64(packing.RIGHT_BYTES // packing.ROW_BYTES))
    depth = code.op("udiv", i64(packing.RIGHT_BYTES // size_of(method.word) * method.terms), cols)
    terms = code.intrinsic("smax", whole.depth, i64(1))  # A sum of no terms is still written.
    is_one_piece = code.op("and", code.op("icmp sle", whole.cols, cols), code.op("icmp sle", whole.depth, depth))
    keeps = code.op("and", whole.reuses, is_one_piece)
    with code.count(0, whole.cols, cols) as col, code.count(0, terms, depth) as first:
        piece = whole.piece(method, code, first, col, depth, cols)
        summary = packing.pack_right(method, code, piece.workspace, piece.matrices[2], piece.depth, piece.cols, keeps)
        with _strips(method, code, piece) as strip, _bands(method, code, strip, TALLEST) as band:
            would_flush = FALSE
            if isinstance(method, BfloatPairs):
                would_flush = _would_flush(method, code, band, summary)
                with code.when(would_flush), _bands(method, code, band, HEIGHTS[0]) as pair:
                    _multiply_band(UnflushedPairs(method.dtype, method.machine), code, pair, HEIGHTS[:1])
            with code.when(negated(code, would_flush)):
                _multiply_band(method, code, band, HEIGHTS)


@contextmanager
def _strips(method: Method, code: Function, piece: Product) -> Iterator[Product]:
    with code.count(0, piece.rows, packing.STRIP) as row:
        strip = piece.band(method, code, row, packing.STRIP)
        left = packing.by_rows(method, code, strip.workspace, strip.matrices[1], strip.rows, strip.depth)
        yield strip._replace(left=left.address, left_row_stride=left.row_stride, left_col_stride=left.col_stride)


@contextmanager
def _bands(method: Method, code: Function, piece: Product, height: int) -> Iterator[Product]:
    """A loop over a few rows at a time, with their left factor packed."""
    with code.count(0, piece.rows, height) as row:
        band = piece.band(method, code, row, height)
        packing.pack_left(method, code, band.workspace, band.matrices[1], band.rows, band.depth)
        yield band


def _would_flush(method: BfloatPairs, code: Function, band: Product, right_summary: Value) -> Value:
    last = constant("i32", -1, method.lanes)
    summary, least = code.slot_with(constant("i32", -1)), code.slot_with(last)
    with code.count(0, band.rows) as row:
        summary.set(code.intrinsic("umin", summary.get(), code.load(code.offset(band.workspace, "i32", row), "i32")))
    with code.when(band.adds), code.count(0, band.cols, method.lanes) as col:
        rows = (smaller(code, code.op("sub", band.rows, 1), row) for row in range(TALLEST))
        sums = (code.load(band.matrices[0].at(code, "i32", row, col).address, "i32", method.lanes) for row in rows)
        ranks = functools.reduce(functools.partial(code.intrinsic, "umin"), (rank(code, bits) for bits in sums))
        real = code.lanes_below(smaller(code, code.op("sub", band.cols, col), method.lanes), method.lanes)
        least.set(code.intrinsic("umin", least.get(), code.select(real, ranks, last)))
    fine_sums = method.has_fine_sums(code, code.reduce("umin", least.get()))
    return code.op("or", fine_sums, method.has_fine_products(code, summary.get(), right_summary))


def _multiply_band(method: Method, code: Function, band: Product, heights: tuple[int, ...]) -> None:
    """Both factors are packed. A last panel that is not whole has its sums in a buffer meanwhile."""
    dst, left, _ = band.matrices
    words, cols = packing.words_in(method, code, band.depth), code.op("and", band.cols, -method.panel)
    sweep = Sweep(
        dst=dst.address,
        dst_pitch=dst.row_stride,
        out=band.out,
        out_pitch=band.out_pitch,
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
        edge = edge_buffer(method, code, method.panel)
        with code.when(band.adds):
            # Whatever else lay in the buffer might be subnormal numbers, and slow to add to.
            for row in range(TALLEST):
                code.store(edge.at(code, method.sum, row, 0).address, constant(method.word, 0, method.panel))
            copy_sums(method, code, edge, dst.at(code, method.sum, 0, cols), band.rows, spare)
        last = code.op("mul", code.op("udiv", cols, method.panel), sweep.right_pitch)
        right = code.offset(sweep.right, method.word, last)
        sweep = sweep.at_edge(edge, right)
        for vectors in range(1, method.vectors + 1):
            # The buffer has room for the tallest sweep, which spares compiling a narrow one of each height.
            needed = packing.rounded_up(code, spare, method.lanes)
            with code.when(code.op("icmp eq", needed, vectors * method.lanes)):
                tallest = sweep._replace(rows=i64(heights[-1]))
                sweeps.run(method, code, heights[-1:], tallest, sweeps.outer_products, sweeps.from_panels, vectors)
        copy_sums(method, code, band.results.at(code, method.sum, 0, cols), edge, band.rows, spare)
