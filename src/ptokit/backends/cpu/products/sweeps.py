"""The innermost loops: a few rows of sums cross the right factor, with one panel's worth of them in registers."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ptokit import ir
from ptokit.backends.cpu import arithmetic
from ptokit.backends.cpu.products import packing
from ptokit.backends.cpu.products.methods import HEIGHTS, BfloatPairs, Method
from ptokit.backends.cpu.products.packing import Matrix
from ptokit.backends.cpu.writer import Function, Value, i64, size_of
from ptokit.dtypes import is_float
from ptokit.isa.numerics import formats

_AHEAD = 512  # Bytes along its row at which a factor that is not packed is prefetched.


class Sweep(NamedTuple):
    """A sweep's arguments. `right_pitch` is from panel to panel if that factor is packed, and else from row to row."""

    dst: Value
    dst_pitch: Value
    rows: Value
    summaries: Value
    left: Value
    right: Value
    right_pitch: Value
    panels: Value
    words: Value
    adds: Value


class Kind(NamedTuple):
    vectors: int  # Of each panel's width.
    packed: bool = True  # Otherwise the right factor has contiguous rows, which are made into words in registers.
    unflushed: bool = False


def run(method: Method, code: Function, kind: Kind, sweep: Sweep) -> None:
    for height in HEIGHTS:
        with code.when(code.op("icmp eq", packing.rounded_up(code, sweep.rows, 2), height)):
            name = ".".join(map(str, ("sweep", height, *kind)))
            body = functools.partial(_sweep, kind, height)
            packing.part(method, name, " ".join(value.element for value in sweep), body)(code, *sweep)


def _sweep(kind: Kind, height: int, method: Method, code: Function, *arguments: Value) -> None:
    sweep, lanes = Sweep(*arguments), method.lanes
    add = method.add_unflushed if kind.unflushed and isinstance(method, BfloatPairs) else method.add
    dst, last = Matrix(sweep.dst, sweep.dst_pitch, i64(1)), code.op("sub", sweep.rows, 1)
    starts = [dst.at(code, method.sum, row, 0).address for row in (*range(height - 1), last)]
    zeros = Value(method.sum, lanes, "zeroinitializer")
    with code.count(0, sweep.panels) as panel:
        col = code.op("mul", panel, method.panel)
        homes = {
            (row, vector): code.offset(code.offset(start, method.sum, col), method.sum, vector * lanes)
            for row, start in enumerate(starts)
            for vector in range(kind.vectors)
        }
        sums = {place: code.slot_with(zeros) for place in homes}
        with code.when(sweep.adds):
            for place, home in homes.items():
                sums[place].set(code.load(home, method.sum, lanes))
        with code.count(0, sweep.words) as word:
            rights = _packed_row(method, code, sweep, panel, word, kind.vectors) if kind.packed else []
            rights = rights or _row_in_place(method, code, sweep, col, word)
            column = code.offset(sweep.left, method.word, word)
            for row in range(height):
                left = code.load(code.offset(column, method.word, row * packing.left_pitch(method)), method.word)
                left = code.splat(left, lanes)
                for vector, right in enumerate(rights):
                    sums[row, vector].set(add(code, sums[row, vector].get(), left, right))
        for (row, vector), home in homes.items():
            code.store(home, _finished(method, code, sums[row, vector].get(), code.offset(sweep.summaries, "i32", row)))


def _packed_row(method: Method, code: Function, sweep: Sweep, panel: Value, word: Value, vectors: int) -> list[Value]:
    start = Matrix(sweep.right, sweep.right_pitch, i64(method.panel)).at(code, method.word, panel, word).address
    return [
        code.load(code.offset(start, method.word, vector * method.lanes), method.word, method.lanes)
        for vector in range(vectors)
    ]


def _row_in_place(method: Method, code: Function, sweep: Sweep, col: Value, word: Value) -> list[Value]:
    right = Matrix(sweep.right, sweep.right_pitch, i64(1)).at(
        code, method.stored, code.op("mul", word, method.terms), col
    )
    starts = [right.at(code, method.stored, term, 0).address for term in range(method.terms)]
    for start in starts:
        for line in range(0, method.panel * size_of(method.stored), packing.LINE):
            code.prefetch(code.offset(start, "i8", _AHEAD + line))
    rows = [code.load(start, method.stored, method.panel) for start in starts]
    return [method.for_right(code, words) for words in packing.side_by_side(method, code, rows)]


def _finished(method: Method, code: Function, sums: Value, summary: Value) -> Value:
    if method.offsets_rows:
        return code.op("add", sums, code.splat(code.load(summary, "i32"), sums.lanes))
    if not is_float(method.sum_type):
        return sums
    value = ir.item(method.sum_type)
    return arithmetic.evaluate(code, formats.canonical(value), {value: sums})
