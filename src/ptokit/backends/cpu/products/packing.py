"""Copy pieces of the factors into the workspace, as words in the order in which a sweep reads them.

| Part of the workspace | Holds |
|---|---|
| Summaries | An int32 for each packed row of the left factor, and one for the right |
| Kept | Whether the right factor is already packed |
| Left | A few rows of words, `left_pitch` apart |
| Strip | Rows of a left factor whose columns are contiguous, transposed and not yet packed |
| Sums | A few rows of the transposition of a result |
| Right | *Panels* of `Method.panel` columns. Each is a row of words for each step of the sum. |
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from ptokit.backends.cpu import partial_moves, transposition
from ptokit.backends.cpu.products.methods import TALLEST, Method
from ptokit.backends.cpu.runtime.building import FALSE, Routine, negated
from ptokit.backends.cpu.writer import Function, Value, constant, i64, size_of

BYTES_AHEAD = 256  # How far along it a line is prefetched, when several are read side by side.
LINE = 64  # Bytes of a cache line.
LONGEST_ROW = 16384  # Bytes of a packed row of the left factor.
ROW_BYTES = 1024  # The same when the right factor is packed too, so that a few rows stay in the first-level cache.
STRIP = 8 * TALLEST  # Rows of a left factor that are transposed at one time.
TURNED_SUMS = 256  # Columns of a transposed result that are summed at one time.
RIGHT_BYTES = 256 << 10  # The panels that are packed at one time stay in the second-level cache.
WIDEST = 1024  # Columns that are packed at one time.
_ROWS_AHEAD = 8  # Of the right factor, while it is packed.
_RIGHT_SUMMARY, _KEPT = 4 * TALLEST, 4 * TALLEST + 4
_LEFT_START = LINE
_STRIP_START = _LEFT_START + TALLEST * (LONGEST_ROW + LINE)
_SUMS_START = _STRIP_START + STRIP * (ROW_BYTES + LINE)
_RIGHT_START = _SUMS_START + TALLEST * TURNED_SUMS * 8
WORKSPACE_BYTES = _RIGHT_START + RIGHT_BYTES + WIDEST * 8  # Each panel has one spare row.


class Matrix(NamedTuple):
    """The strides count elements."""

    address: Value
    row_stride: Value
    col_stride: Value

    def at(self, code: Function, element: str, row: Value | int, col: Value | int) -> Matrix:
        start = code.op("add", code.op("mul", self.row_stride, row), code.op("mul", self.col_stride, col))
        return self._replace(address=code.offset(self.address, element, start))

    def transposed(self) -> Matrix:
        return Matrix(self.address, self.col_stride, self.row_stride)


def part(
    method: Method, name: str, parameters: str, body: Callable[..., Value | None], result: str = "void"
) -> Routine:
    """A function of the method's routine, whose body takes the method first."""
    return Routine(f"{method.name}.{name}", tuple(parameters.split()), result, functools.partial(body, method))


def smaller(code: Function, a: Value, b: Value | int) -> Value:
    return code.intrinsic("smin", a, i64(b))


def rounded_up(code: Function, count: Value, unit: int) -> Value:
    return code.op("and", code.op("add", count, unit - 1), -unit)


def words_in(method: Method, code: Function, depth: Value) -> Value:
    return code.op("udiv", rounded_up(code, depth, method.terms), method.terms)


def left_pitch(method: Method) -> int:
    """In words. The extra line keeps the rows in different sets of the cache."""
    return (LONGEST_ROW + LINE) // size_of(method.word)


def packed_left(code: Function, workspace: Value) -> Value:
    return code.offset(workspace, "i8", _LEFT_START)


def packed_right(code: Function, workspace: Value) -> Value:
    return code.offset(workspace, "i8", _RIGHT_START)


def turned_sums(code: Function, workspace: Value) -> Matrix:
    return Matrix(code.offset(workspace, "i8", _SUMS_START), i64(TURNED_SUMS), i64(1))


def panel_pitch(method: Method, code: Function, words: Value) -> Value:
    """In words. The extra row keeps the panels in different sets of the cache."""
    return code.op("mul", code.op("add", rounded_up(code, words, method.lanes), 1), method.panel)


def side_by_side(method: Method, code: Function, rows: list[Value]) -> list[Value]:
    """One row of a panel as vectors of words, from the rows of the right factor that give their terms."""
    parts = [method.widened(code, rows[term]) for term in method.order]
    while len(parts) > 1:
        lanes, wider = parts[0].lanes, f"i{16 * size_of(parts[0].element)}"
        order = [lane // 2 + lanes * (lane % 2) for lane in range(2 * lanes)]
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [code.cast("bitcast", code.shuffle(low, order, high), wider, lanes) for low, high in pairs]
    words = code.cast("bitcast", parts[0], method.word)
    return [code.shuffle(words, range(first, first + method.lanes)) for first in range(0, words.lanes, method.lanes)]


def end_to_end(method: Method, code: Function, terms: Value) -> Value:
    """A vector of words, from neighbouring terms of one sum."""
    order = [first + term for first in range(0, terms.lanes, method.terms) for term in method.order]
    return code.cast("bitcast", code.shuffle(method.widened(code, terms), order), method.word, method.lanes)


def _read(
    method: Method, code: Function, source: Matrix, real: tuple[Value, Value], shape: tuple[int, int], padding: int = 0
) -> list[Value]:
    """A block's rows as vectors, with `padding` outside the `real` rows and columns, which may be more than it has."""
    (height, width), element = shape, method.stored
    start, pitch = code.slot_with(source.address), code.slot_with(source.row_stride)
    covered = code.op("and", code.op("icmp sge", real[0], height), code.op("icmp sge", real[1], width))
    with code.when(negated(code, code.op("and", covered, code.op("icmp eq", source.col_stride, 1)))):
        copy = code.buffer(height * width * size_of(element))
        name = f"gather.{width}.{-padding}"
        gather = part(method, name, "ptr ptr i64 i64", functools.partial(_gather, width, padding))
        with code.count(0, height) as row:
            count = code.select(code.op("icmp slt", row, real[0]), smaller(code, real[1], width), i64(0))
            line = source.at(code, element, row, 0).address
            gather(code, code.offset(copy, element, code.op("mul", row, width)), line, source.col_stride, count)
        start.set(copy)
        pitch.set(i64(width))
    block = Matrix(start.get(), pitch.get(), i64(1))
    return [code.load(block.at(code, element, row, 0).address, element, width) for row in range(height)]


def _gather(
    width: int, padding: int, method: Method, code: Function, dst: Value, src: Value, stride: Value, count: Value
) -> None:
    element, spare = method.stored, constant(method.stored, padding, width)
    if code.machine.has_masked_moves(size_of(element)):
        with code.when(code.op("icmp eq", stride, 1)):
            code.store(dst, partial_moves.masked_load(code, src, code.lanes_below(count, width, element), spare))
            code.finish()
    code.store(dst, spare)
    with code.count(0, count) as at:
        value = code.load(code.offset(src, element, code.op("mul", at, stride)), element)
        code.store(code.offset(dst, element, at), value)


def by_rows(method: Method, code: Function, workspace: Value, left: Matrix, rows: Value, depth: Value) -> Matrix:
    """A strip of the left factor, or if its columns are contiguous a copy whose rows are."""
    element, down = method.stored, runs_down(code, left)
    strip = Matrix(code.offset(workspace, "i8", _STRIP_START), i64((ROW_BYTES + LINE) // size_of(element)), i64(1))
    side = transposition.side_of_block(code, size_of(element))
    with code.when(down), code.count(0, depth, side) as first, code.count(0, rows, side) as row:
        source, real = left.at(code, element, row, first), (code.op("sub", depth, first), code.op("sub", rows, row))
        block = _read(method, code, source.transposed(), real, (side, side))
        corner = strip.at(code, element, row, first)
        for index, line in enumerate(transposition.turned(code, block)):
            code.store(corner.at(code, element, index, 0).address, line)
    return Matrix(*(code.select(down, copied, given) for copied, given in zip(strip, left, strict=True)))


def pack_left(method: Method, code: Function, workspace: Value, left: Matrix, rows: Value, depth: Value) -> None:
    """After an odd number of rows, the last one is repeated."""
    part(method, "pack_left", "ptr ptr i64 i64 i64 i64", _pack_left)(code, workspace, *left, rows, depth)


def _pack_left(method: Method, code: Function, workspace: Value, *arguments: Value) -> None:
    left, (rows, depth), width = Matrix(*arguments[:3]), arguments[3:], method.lanes * method.terms
    packed = Matrix(packed_left(code, workspace), i64(left_pitch(method)), i64(1))
    with code.count(0, rounded_up(code, rows, 2)) as row:
        summary, real_row = code.slot_with(method.empty_summary()), smaller(code, row, code.op("sub", rows, 1))
        with code.count(0, words_in(method, code, depth), method.lanes) as word:
            first = code.op("mul", word, method.terms)
            source, real = left.at(code, method.stored, real_row, first), (i64(1), code.op("sub", depth, first))
            words = end_to_end(method, code, _read(method, code, source, real, (1, width), method.left_padding)[0])
            code.store(packed.at(code, method.word, row, word).address, words)
            summary.set(method.summarise(code, summary.get(), words))
        code.store(code.offset(workspace, "i32", row), method.final_summary(code, summary.get()))


def pack_right(
    method: Method, code: Function, workspace: Value, right: Matrix, depth: Value, cols: Value, keeps: Value
) -> Value:
    """Returns its summary, if the method `flushes`. What one call `keeps` is not packed by the next that does."""
    kept, summary = (code.offset(workspace, "i8", offset) for offset in (_KEPT, _RIGHT_SUMMARY))
    with code.when(negated(code, code.select(keeps, code.load(kept, "i1"), FALSE))):
        pack = part(method, "pack_right", "ptr ptr i64 i64 i64 i64", _pack_right, "i32")
        code.store(summary, pack(code, workspace, *right, depth, cols))
        code.store(kept, keeps)
    return code.load(summary, "i32")


def forget_right(code: Function, workspace: Value) -> None:
    code.store(code.offset(workspace, "i8", _KEPT), FALSE)


def runs_down(code: Function, matrix: Matrix) -> Value:
    """Whether its columns are contiguous and its rows are not."""
    return code.op("and", code.op("icmp eq", matrix.row_stride, 1), code.op("icmp ne", matrix.col_stride, 1))


def _pack_right(method: Method, code: Function, workspace: Value, *arguments: Value) -> Value:
    right, (depth, cols) = Matrix(*arguments[:3]), arguments[3:]
    words, summary = words_in(method, code, depth), code.slot_with(method.empty_summary())
    panels = Matrix(packed_right(code, workspace), panel_pitch(method, code, words), i64(1))

    def put(vectors: list[Value], word: Value, col: Value, step: int) -> None:
        within = code.op("add", code.op("mul", word, method.panel), code.op("urem", col, method.panel))
        start = panels.at(code, method.word, code.op("udiv", col, method.panel), within).address
        for index, vector in enumerate(vectors):
            code.store(code.offset(start, method.word, index * step), method.for_right(code, vector))
            if method.flushes:
                summary.set(method.summarise(code, summary.get(), vector))

    def corner(word: Value, col: Value) -> tuple[Matrix, tuple[Value, Value]]:
        first = code.op("mul", word, method.terms)
        return right.at(code, method.stored, first, col), (code.op("sub", depth, first), code.op("sub", cols, col))

    with code.when(runs_down(code, right)):
        with (
            code.count(0, cols, method.lanes) as col,
            code.count(0, words, method.lanes) as word,
        ):
            source, (terms, columns) = corner(word, col)
            shape = method.lanes, method.lanes * method.terms
            for line in range(method.lanes):
                code.prefetch(code.offset(source.at(code, method.stored, 0, line).address, "i8", BYTES_AHEAD), 1)
            real = columns, terms
            lines = [end_to_end(method, code, line) for line in _read(method, code, source.transposed(), real, shape)]
            put(transposition.turned(code, lines), word, col, method.panel)
        code.finish(method.final_summary(code, summary.get()))
    with code.count(0, words) as word, code.count(0, cols, method.panel) as col:
        source, real = corner(word, col)
        for term in range(method.terms):
            ahead = source.at(code, method.stored, _ROWS_AHEAD + term, 0).address
            for line in range(0, method.panel * size_of(method.stored), LINE):
                code.prefetch(code.offset(ahead, "i8", line), 2)
        rows = _read(method, code, source, real, (method.terms, method.panel))
        put(side_by_side(method, code, rows), word, col, method.lanes)
    return method.final_summary(code, summary.get())
