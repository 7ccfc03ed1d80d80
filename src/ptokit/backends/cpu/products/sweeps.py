"""The innermost loops: a few rows of sums cross the right factor, and a block of them at a time is in registers."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.backends.cpu import arithmetic, transposition
from ptokit.backends.cpu.products import packing
from ptokit.backends.cpu.products.methods import Method
from ptokit.backends.cpu.products.packing import Matrix
from ptokit.backends.cpu.runtime.building import NULL
from ptokit.backends.cpu.writer import Function, Value, constant, i64, size_of
from ptokit.dtypes import is_float
from ptokit.isa.numerics import formats

DOTS = 4  # The columns that `dots` takes at a time.


class Sweep(NamedTuple):
    """A sweep's arguments. `right_pitch` is between panels if that factor is packed, and else between its lines."""

    dst: Value
    dst_pitch: Value
    out: Value
    out_pitch: Value
    rows: Value
    summaries: Value
    left: Value
    right: Value
    right_pitch: Value
    cols: Value
    words: Value
    adds: Value
    coming: Value = NULL  # The rows of the left factor that will be packed next.
    coming_pitch: Value = i64(0)

    def at_edge(self, edge: Matrix, right: Value) -> Sweep:
        """Of one block, whose sums stay in a buffer."""
        sums, pitch = edge[:2]
        return self._replace(dst=sums, dst_pitch=pitch, out=sums, out_pitch=pitch, right=right, cols=i64(1))

    def homes(self, method: Method, code: Function, height: int, col: Value) -> list[tuple[Value, Value]]:
        """Where each row's sums come from and go. With one row fewer than `height`, the last is worked out twice."""
        dst, out = Matrix(self.dst, self.dst_pitch, i64(1)), Matrix(self.out, self.out_pitch, i64(1))
        rows = (*range(height - 1), code.op("sub", self.rows, 1))
        return [(dst.at(code, method.sum, r, col).address, out.at(code, method.sum, r, col).address) for r in rows]

    def left_word(self, method: Method, code: Function, row: int, word: Value) -> Value:
        return code.offset(code.offset(self.left, method.word, word), method.word, row * packing.left_pitch(method))


# A step of the sums: the number of a word of the left factor, and the right one's words for some vectors of sums.
Steps: TypeAlias = Iterator[tuple[Value, dict[int, Value]]]
# It writes the loop over the terms of a block, given its first column and its vectors, and yields each step within it.
Reader: TypeAlias = Callable[[Method, Function, Sweep, Value, int], Steps]


def run(
    method: Method,
    code: Function,
    heights: tuple[int, ...],
    sweep: Sweep,
    body: Callable[..., None],
    *options: Reader | int,
) -> None:
    """Call the function that `body` writes for the least of the `heights` that has room for the rows."""
    name = ".".join(getattr(part, "__name__", str(part)) for part in (body, *options))
    parameters, end = " ".join(value.element for value in sweep), code.label()

    def write(height: int, method: Method, code: Function, *arguments: Value) -> None:
        body(method, code, Sweep(*arguments), height, *options)

    for height in heights:
        with code.when(code.op("icmp sle", sweep.rows, height)):
            packing.part(method, f"{name}.{height}", parameters, functools.partial(write, height))(code, *sweep)
            code.jump(end)
    code.jump(end, end)


def outer_products(method: Method, code: Function, sweep: Sweep, height: int, reader: Reader, vectors: int) -> None:
    """Each lane has a sum of its own, and each step adds a word of the left factor times a row of the right."""
    lanes, places = method.lanes, list(itertools.product(range(height), range(vectors)))
    with code.count(0, sweep.cols, vectors * lanes) as col:
        homes = sweep.homes(method, code, height, col)
        sums = {place: code.slot_with(Value(method.sum, lanes, "zeroinitializer")) for place in places}
        with code.when(sweep.adds):
            for row, vector in places:
                sums[row, vector].set(
                    code.load(code.offset(homes[row][0], method.sum, vector * lanes), method.sum, lanes)
                )
        if reader is from_panels:  # The other readers come back to their sums so soon that those stay in the cache.
            for row, vector in places:
                code.prefetch(code.offset(homes[row][1], method.sum, vector * lanes), 1)
        for word, rights in reader(method, code, sweep, col, vectors):
            for row in range(height):
                left = code.splat(code.load(sweep.left_word(method, code, row, word), method.word), lanes)
                for vector, right in rights.items():
                    sums[row, vector].set(method.add(code, sums[row, vector].get(), left, right))
        for row, vector in places:
            code.store(
                code.offset(homes[row][1], method.sum, vector * lanes),
                _finished(method, code, sweep, row, sums[row, vector].get()),
            )


def from_panels(method: Method, code: Function, sweep: Sweep, col: Value, vectors: int) -> Steps:
    panels, panel = Matrix(sweep.right, sweep.right_pitch, i64(method.panel)), code.op("udiv", col, method.panel)
    coming = Matrix(sweep.coming, sweep.coming_pitch, i64(method.terms))
    with code.count(0, sweep.words) as word:
        # One line at each step: asked for all at once, they would hold up the instructions behind them.
        code.prefetch(coming.at(code, method.stored, code.op("and", word, 7), word).address, 2)
        start = panels.at(code, method.word, panel, word).address
        addresses = [code.offset(start, method.word, vector * method.lanes) for vector in range(vectors)]
        yield word, dict(enumerate(code.load(address, method.word, method.lanes) for address in addresses))


def from_rows(method: Method, code: Function, sweep: Sweep, col: Value, vectors: int) -> Steps:
    lines = _Lines(method, code, sweep, col, sweep.cols, code.op("mul", sweep.words, method.terms))
    with code.count(0, sweep.words) as word:
        rows = lines.read(code.op("mul", word, method.terms), method.terms, vectors * method.lanes)
        yield word, dict(enumerate(method.for_right(code, words) for words in packing.side_by_side(method, code, rows)))


def from_columns(method: Method, code: Function, sweep: Sweep, col: Value, vectors: int) -> Steps:
    """For floats that are taken a term at a time. Narrow ones are transposed two to a word, and widened after that."""
    lanes, share = method.lanes, size_of(method.word) // size_of(method.stored)
    with code.count(0, sweep.words, lanes * share) as first:
        for vector in range(vectors):
            columns = _Lines(method, code, sweep, first, sweep.words, i64(vectors * lanes))
            lines = columns.read(code.op("add", col, vector * lanes), lanes, lanes * share)
            block = transposition.turned(code, [code.cast("bitcast", line, method.word, lanes) for line in lines])
            for step, row in enumerate(block):
                for place in range(share):
                    stored = code.cast("trunc", code.op("lshr", row, 8 * size_of(method.stored) * place), method.stored)
                    yield code.op("add", first, step * share + place), {vector: method.widened(code, stored)}


def dots(method: Method, code: Function, sweep: Sweep, height: int) -> None:
    """Integers add in any order, so the lanes can share a sum, and a factor with contiguous columns is not turned."""
    lanes = method.lanes
    with code.count(0, sweep.cols, DOTS) as col:
        sums = [[code.slot_with(constant(method.sum, 0, lanes)) for _ in range(DOTS)] for _ in range(height)]
        with code.count(0, sweep.words, lanes) as word:
            first, depth = (code.op("mul", words, method.terms) for words in (word, sweep.words))
            lines = _Lines(method, code, sweep, first, depth, i64(DOTS)).read(col, DOTS, lanes * method.terms)
            rights = [method.for_right(code, packing.end_to_end(method, code, line)) for line in lines]
            for row, totals in enumerate(sums):
                left = code.load(sweep.left_word(method, code, row, word), method.word, lanes)
                for total, right in zip(totals, rights, strict=True):
                    total.set(method.add(code, total.get(), left, right))
        homes, results = sweep.homes(method, code, height, col), []
        for row, ((home, _), totals) in enumerate(zip(homes, sums, strict=True)):
            before = code.select(sweep.adds, code.load(home, method.sum, DOTS), constant(method.sum, 0, DOTS))
            added = code.joined([code.reduce("add", total.get()) for total in totals])
            results.append(_finished(method, code, sweep, row, code.op("add", before, added)))
        for (_, home), result in zip(homes, results, strict=True):
            code.store(home, result)


class _Lines:
    """The contiguous lines of a right factor that is not packed, from element `start` of each.

    A group of `together` lines is read side by side as far as `length`, and then the next group is.
    """

    def __init__(
        self, method: Method, code: Function, sweep: Sweep, start: Value, length: Value, together: Value
    ) -> None:
        self._code, self._element = code, method.stored
        self._lines = Matrix(code.offset(sweep.right, method.stored, start), sweep.right_pitch, i64(1))
        lead = packing.smaller(code, length, packing.BYTES_AHEAD // size_of(method.stored))
        into_next = code.op("add", lead, code.op("sub", code.op("mul", together, sweep.right_pitch), length))
        self._ahead = code.select(code.op("icmp slt", code.op("add", start, lead), length), lead, into_next)

    def read(self, first: Value, count: int, lanes: int) -> list[Value]:
        code, element = self._code, self._element
        corner = self._lines.at(code, element, first, 0)
        addresses = [corner.at(code, element, line, 0).address for line in range(count)]
        for address in addresses:
            for offset in range(0, lanes * size_of(element), packing.LINE):
                code.prefetch(code.offset(code.offset(address, element, self._ahead), "i8", offset), 1)
        return [code.load(address, element, lanes) for address in addresses]


def _finished(method: Method, code: Function, sweep: Sweep, row: int, sums: Value) -> Value:
    if method.offsets_rows:
        return code.op("add", sums, code.splat(code.load(code.offset(sweep.summaries, "i32", row), "i32"), sums.lanes))
    if not is_float(method.sum_type):
        return sums
    value = ir.item(method.sum_type)
    return arithmetic.evaluate(code, formats.canonical(value), {value: sums})
