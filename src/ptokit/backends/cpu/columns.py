"""Evaluate expressions for a group of neighbouring columns. What is the same in all of them stays a scalar."""

from __future__ import annotations

from ptokit import ir
from ptokit.backends.cpu import arithmetic, gathers, partial_moves
from ptokit.backends.cpu.arithmetic import element_of
from ptokit.backends.cpu.frame import FIRST_COL, Frame, stored_as
from ptokit.backends.cpu.writer import Value, constant, i64, size_of, vector
from ptokit.dtypes import I64, U64, bit_width
from ptokit.ir.expr import node
from ptokit.passes.native.positions import start_of_count


class Columns:
    """`width` columns from FIRST_COL. In a loop's tail only the first `count` of them are real."""

    def __init__(
        self, frame: Frame, width: int = 1, known: dict[ir.Expr, Value] | None = None, count: Value | None = None
    ) -> None:
        self.frame, self.code, self.width, self.count = frame, frame.code, width, count
        self.known = dict(known or {})
        self.varying = {ir.COL}

    def copy(self) -> Columns:
        """For a branch, whose values the code after it cannot use."""
        twin = Columns(self.frame, self.width, self.known, self.count)
        twin.varying = self.varying
        return twin

    def scalars(self) -> Columns:
        return Columns(self.frame, 1, {expr: value for expr, value in self.known.items() if value.lanes == 1})

    def name(self, variable: ir.Expr, value: Value) -> None:
        self.known[variable] = value
        self.varying.add(variable)

    def forget_loads(self, written: ir.Memory) -> None:
        self.known = ir.surviving(self.known, written)

    def active(self, element: str = "i32") -> Value | None:
        """The mask of real lanes, made by a comparison as wide as the elements that it will select."""
        width = "i32" if element == "i1" else f"i{8 * size_of(element)}"
        return self.count and self.code.lanes_below(self.count, self.width, width)

    def masked(self, value: Value, otherwise: Value) -> Value:
        active = self.active(value.element)
        return self.code.select(active, value, self.code.splat(otherwise, self.width)) if active else value

    def wide(self, expr: ir.Expr) -> Value:
        value = self.value(expr)
        if value.lanes == self.width:
            return value
        broadcast = node("broadcast", (expr,), expr.dtype)
        if broadcast not in self.known:
            if value.element == "i1" and value.name[0] == "%":
                limit = self.flag_limit(expr)
                self.known[broadcast] = self.code.op("icmp slt", vector(limit.element, range(self.width)), limit)
            else:
                self.known[broadcast] = self.code.splat(value, self.width)
        return self.known[broadcast]

    def flag_limit(self, flag: ir.Expr) -> Value:
        """A vector that every lane's number is below if a scalar condition holds, and otherwise none.

        LLVM would broadcast the condition into byte lanes, and then narrow every mask that it meets to match.
        Making it by a comparison keeps it as wide as the data.
        """
        code, lanes, key = self.code, self.width, node("limit", (flag,), I64)
        if key not in self.known:
            counter = f"i{8 * min(max(code.machine.vector_bytes // lanes, 1), 8)}"
            limit = code.opaque(code.select(self.value(flag), i64(lanes), i64(0)))
            self.known[key] = code.splat(code.cast("trunc", limit, counter), lanes)
        return self.known[key]

    def integer(self, expr: ir.Expr) -> Value:
        return self.value(expr.convert(U64 if expr.dtype.kind == "u" else I64))

    def value(self, expr: ir.Expr) -> Value:
        if expr not in self.known:
            self.known[expr] = self._evaluate(expr)
        return self.known[expr]

    def first_of_count(self, expr: ir.Expr) -> ir.Expr | None:
        """If the lanes of `expr` count up by one, in its own wrapping arithmetic, the value of the first."""
        return start_of_count(expr, ir.COL, FIRST_COL, self.varying)

    def _evaluate(self, expr: ir.Expr) -> Value:
        code = self.code
        if expr.is_const:
            return arithmetic.literal(expr)
        first = self.first_of_count(expr)
        if first is not None:
            start = self.wide(first)
            return start if self.width == 1 else code.op("add", start, vector(start.element, range(self.width)))
        if not expr.args:
            return self.frame.leaf(expr)
        if expr.op == "load":
            return self._load(expr.payload, *expr.args)
        if expr.op == "bit":
            return self._bits(expr.payload)
        args = [self.value(arg) for arg in expr.args]
        lanes = max(arg.lanes for arg in args)
        args = [self.wide(arg) for arg in expr.args] if lanes > 1 else args
        if expr.op in ("div", "rem", "floordiv", "mod") and expr.dtype.kind != "f" and lanes > 1:
            args[1] = self.masked(args[1], constant(args[1].element, 1))
        return arithmetic.compute(code, expr, args)

    def origin(self, buffer: ir.Memory) -> Value:
        """The address of a buffer's first element."""
        key = node("origin", (), I64, buffer)
        if key not in self.known:
            if isinstance(buffer, ir.Window):
                start = self.code.offset(self.frame.tensor(buffer.tensor), stored_as(buffer), self.value(buffer.start))
            else:
                assert isinstance(buffer, ir.Tile)
                start = self.frame.tile(buffer)
            self.known[key] = start
        return self.known[key]

    def address(self, buffer: ir.Memory, row: ir.Expr, col: ir.Expr) -> Value:
        code, element = self.code, stored_as(buffer)
        strides = (buffer.row_stride, buffer.col_stride) if isinstance(buffer, ir.Window) else (buffer.shape[1], 1)
        start = code.offset(self.origin(buffer), element, self.value(row * strides[0]))
        return code.offset(start, element, self.value(col * strides[1]))

    def is_run(self, row: ir.Expr, col: ir.Expr) -> bool:
        return self.varying.isdisjoint(row.leaves) and self.first_of_count(col) is not None

    def _load(self, buffer: ir.Memory, row: ir.Expr, col: ir.Expr) -> Value:
        code, element = self.code, stored_as(buffer)
        first = self.first_of_count(col)
        if first is not None and self.is_run(row, col):
            address = self.address(buffer, row, first)
            if isinstance(buffer, ir.Window) and self.count:
                return partial_moves.load(code, address, self.value(buffer.col_stride), self.count, element, self.width)
            return code.load(address, element, self.width)
        if self.width == 1 or self.varying.isdisjoint(row.leaves | col.leaves):
            return code.load(self.address(buffer, row, col), element)
        return gathers.gather(self, buffer, row, col)

    def _predicate_byte(self, tile: ir.Tile) -> Value:
        return self.code.offset(self.frame.tile(tile, self.value(ir.ROW)), "i8", self.value(FIRST_COL >> 3))

    def _bits(self, tile: ir.Tile) -> Value:
        code = self.code
        if self.width > 1:
            return code.cast("bitcast", code.load(self._predicate_byte(tile), f"i{self.width}"), "i1", self.width)
        place = code.cast("trunc", self.value(FIRST_COL & 7), "i8")
        return code.cast("trunc", code.op("lshr", code.load(self._predicate_byte(tile), "i8"), place), "i1")

    def store_bits(self, tile: ir.Tile, mask: Value, spare: ir.Expr) -> None:
        code, address, word = self.code, self._predicate_byte(tile), bit_width(tile.dtype)
        mask = self.masked(mask, self.value(spare))
        if self.count and tile.shape[0] > 1 and tile.shape[1] * word % self.width:  # The vector reaches the next row.
            own = code.op("and", code.op("add", self.count, word - 1), -word)
            mask = code.select(code.lanes_below(own, self.width), mask, self._bits(tile))
        code.store(address, code.cast("bitcast", mask, f"i{self.width}", 1))

    def store(self, buffer: ir.Memory, row: ir.Expr, first: ir.Expr, value: Value, keep: bool) -> None:
        code, address = self.code, self.address(buffer, row, first)
        if isinstance(buffer, ir.Window) and self.count:
            partial_moves.store(code, address, self.value(buffer.col_stride), self.count, value)
            return
        if self.count and not (isinstance(buffer, ir.Tile) and may_overrun(buffer, self.width, keep)):
            value = self.masked(value, code.load(address, value.element, self.width))
        code.store(address, value)

    def fold(self, combine: ir.Expr, total: Value, item: Value) -> Value:
        step = Columns(self.frame, total.lanes)
        for leaf in combine.leaves:
            if leaf.op in ("acc", "item"):
                step.name(leaf, total if leaf.op == "acc" else item)
        assert element_of(combine.dtype) == total.element
        return step.wide(combine)


def may_overrun(tile: ir.Tile, width: int, keep: bool) -> bool:
    """Whether whole vectors can be stored past the last real column without touching anything defined."""
    return not keep and (tile.shape[0] == 1 or tile.shape[1] % width == 0)
