"""Evaluate expressions for a group of neighbouring columns. What is the same in all of them stays a scalar."""

from __future__ import annotations

from ptokit import ir
from ptokit.backends.cpu import arithmetic, partial_moves
from ptokit.backends.cpu.arithmetic import element_of
from ptokit.backends.cpu.frame import Frame, stored_as
from ptokit.backends.cpu.writer import Value, constant, size_of, vector
from ptokit.dtypes import I32, I64, U64

FIRST_COL = ir.variable("first column", I64)


class Lanes:
    """`width` columns from FIRST_COL. In a loop's tail only the first `count` of them are real."""

    def __init__(
        self, frame: Frame, width: int = 1, known: dict[ir.Expr, Value] | None = None, count: Value | None = None
    ) -> None:
        self.frame, self.code, self.width, self.count = frame, frame.code, width, count
        self.known = dict(known or {})
        self.varying = {ir.COL}

    def copy(self) -> Lanes:
        """For a branch, whose values the code after it cannot use."""
        twin = Lanes(self.frame, self.width, self.known, self.count)
        twin.varying = self.varying
        return twin

    def name(self, variable: ir.Expr, value: Value) -> None:
        self.known[variable] = value
        self.varying.add(variable)

    def forget_loads(self, written: ir.Memory) -> None:
        def stale(buffer: ir.Memory) -> bool:
            return buffer is written or not (isinstance(buffer, ir.Tile) or isinstance(written, ir.Tile))

        self.known = {e: v for e, v in self.known.items() if not any(stale(load.payload) for load in e.loads)}

    def active(self, element: str = "i32") -> Value | None:
        """The mask of real lanes, made by a comparison as wide as the elements that it will select."""
        width = "i32" if element == "i1" else f"i{8 * size_of(element)}"
        return self.count and self.code.lanes_below(self.count, self.width, width)

    def masked(self, value: Value, otherwise: Value) -> Value:
        active = self.active(value.element)
        return self.code.select(active, value, self.code.splat(otherwise, self.width)) if active else value

    def wide(self, expr: ir.Expr) -> Value:
        return self.code.splat(self.value(expr), self.width)

    def integer(self, expr: ir.Expr) -> Value:
        return self.value(expr.convert(U64 if expr.dtype.kind == "u" else I64))

    def value(self, expr: ir.Expr) -> Value:
        if expr not in self.known:
            self.known[expr] = self._evaluate(expr)
        return self.known[expr]

    def first_of_count(self, expr: ir.Expr) -> ir.Expr | None:
        """If the lanes of `expr` count up by one, in its own wrapping arithmetic, the value of the first."""
        if expr is ir.COL:
            return FIRST_COL
        if ir.COL not in expr.leaves or expr.dtype.kind not in "iu":
            return None
        source = expr.args[0]
        if expr.op == "convert" and expr.dtype.itemsize <= source.dtype.itemsize:
            first = self.first_of_count(source)
            return None if first is None else first.convert(expr.dtype)
        for counter, fixed in {"add": (expr.args, expr.args[::-1]), "sub": (expr.args,)}.get(expr.op, ()):
            first = self.first_of_count(counter) if self.varying.isdisjoint(fixed.leaves) else None
            if first is not None:
                return ir.apply(expr.op, first, fixed)
        return None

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
        args = [code.splat(arg, lanes) for arg in args]
        if expr.op in ("div", "rem", "floordiv", "mod") and expr.dtype.kind != "f" and lanes > 1:
            args[1] = self.masked(args[1], constant(args[1].element, 1))
        return arithmetic.compute(code, expr, args)

    def address(self, buffer: ir.Memory, row: ir.Expr, col: ir.Expr) -> Value:
        if isinstance(buffer, ir.Tile):
            base, index = self.frame.tile(buffer), row * buffer.shape[1] + col
            if row is ir.ZERO and col.op == "convert" and col.args[0].dtype == I32:
                index = col.args[0]  # A gather takes 32-bit offsets as they are.
        else:
            assert isinstance(buffer, ir.Window)
            base = self.frame.tensor(buffer.tensor)
            base = self.code.offset(base, stored_as(buffer), self.value(buffer.start))
            index = row * buffer.row_stride + col * buffer.col_stride
        return self.code.offset(base, stored_as(buffer), self.value(index))

    def _as_stepped(self, buffer: ir.Memory) -> ir.Memory:
        """A buffer whose column differs from lane to lane. Only a tail is ever given a strided window."""
        if isinstance(buffer, ir.Window) and self.count is None and self.width > 1:
            return buffer._replace(col_stride=ir.ONE)
        return buffer

    def _run_address(self, buffer: ir.Memory, row: ir.Expr, first: ir.Expr) -> Value:
        """The address of the first of neighbouring elements."""
        return self.address(self._as_stepped(buffer), row, first)

    def is_run(self, row: ir.Expr, col: ir.Expr) -> bool:
        return self.varying.isdisjoint(row.leaves) and self.first_of_count(col) is not None

    def _load(self, buffer: ir.Memory, row: ir.Expr, col: ir.Expr) -> Value:
        code, element = self.code, stored_as(buffer)
        first = self.first_of_count(col)
        if first is not None and self.is_run(row, col):
            address = self._run_address(buffer, row, first)
            if isinstance(buffer, ir.Window) and self.count:
                return partial_moves.load(code, address, self.value(buffer.col_stride), self.count, element, self.width)
            return code.load(address, element, self.width)
        if self.width == 1 or self.varying.isdisjoint(row.leaves | col.leaves):
            return code.load(self.address(buffer, row, col), element)
        if isinstance(buffer, ir.Tile) and self.count is None and self.varying.isdisjoint(row.leaves):
            regular = self._regular_columns(col)
            if regular is not None:
                first, order = regular
                return code.shuffle(code.load(self.address(buffer, row, first), element, order[-1] + 1), order)
        if not self.varying.isdisjoint(col.leaves):
            buffer = self._as_stepped(buffer)
        if "avx512f" not in code.machine.features:
            return self._gather_by_lanes(buffer, row, col)
        # A lane that is not real reads the arena.
        addresses = self.masked(self.address(buffer, row, col), self.frame.report)
        result = Value(element, self.width, "poison")
        name = f"llvm.masked.gather.{result.suffix}.{addresses.suffix}"
        return code.call(name, [addresses, constant("i1", "true", self.width), result], element, self.width)

    def _regular_columns(self, col: ir.Expr) -> tuple[ir.Expr, list[int]] | None:
        """If a whole vector's columns follow a short fixed pattern, the first, and each lane's distance from it."""
        if col.op == "add":
            for moving, fixed in (col.args, col.args[::-1]):
                regular = self._regular_columns(moving) if self.varying.isdisjoint(fixed.leaves) else None
                if regular is not None:
                    return regular[0] + fixed, regular[1]
        elif col.op in ("mul", "shr") and col.args[1].is_const:
            first, factor = self.first_of_count(col.args[0]), col.args[1].value
            if col.op == "mul" and first is not None and factor in (2, 4):
                return first * factor, [lane * factor for lane in range(self.width)]
            if col.op == "shr" and first is FIRST_COL and 0 < factor < self.width.bit_length() - 1:
                return first >> factor, [lane >> factor for lane in range(self.width)]
        return None

    def _gather_by_lanes(self, buffer: ir.Memory, row: ir.Expr, col: ir.Expr) -> Value:
        """Scalar address arithmetic is cheaper than taking a vector of addresses apart, as LLVM would."""
        code, result = self.code, Value(stored_as(buffer), self.width, "poison")
        narrow = [
            part.args[0] if part.op == "convert" and part.args[0].dtype.kind in "iu" else part for part in (row, col)
        ]
        # A lane that is not real reads element 0, which exists since some lane is real.
        indices = {
            part: self.masked(self.wide(part), constant(element_of(part.dtype), 0))
            for part in narrow
            if not self.varying.isdisjoint(part.leaves)
        }
        names = {part: ir.variable("index", part.dtype) for part in indices}
        position = [names.get(part, part).convert(I64) for part in narrow]
        for lane in range(self.width):
            single = Lanes(self.frame, 1, self.known | {names[p]: code.lane(v, lane) for p, v in indices.items()})
            item = code.load(single.address(buffer, *position), result.element)
            result = code.let(result.element, self.width, f"insertelement {result}, {item}, i64 {lane}")
        return result

    def _predicate_byte(self, tile: ir.Tile) -> Value:
        return self.code.offset(self.frame.tile(tile, self.value(ir.ROW)), "i8", self.value(FIRST_COL >> 3))

    def _bits(self, tile: ir.Tile) -> Value:
        code = self.code
        if self.width > 1:
            return code.cast("bitcast", code.load(self._predicate_byte(tile), f"i{self.width}"), "i1", self.width)
        place = code.cast("trunc", self.value(FIRST_COL & 7), "i8")
        return code.cast("trunc", code.op("lshr", code.load(self._predicate_byte(tile), "i8"), place), "i1")

    def store_bits(self, tile: ir.Tile, mask: Value) -> None:
        packed = self.code.cast("bitcast", self.masked(mask, constant("i1", "false")), f"i{self.width}", 1)
        self.code.store(self._predicate_byte(tile), packed)

    def store(self, buffer: ir.Memory, row: ir.Expr, first: ir.Expr, value: Value, keep: bool) -> None:
        code, address = self.code, self._run_address(buffer, row, first)
        if isinstance(buffer, ir.Window) and self.count:
            partial_moves.store(code, address, self.value(buffer.col_stride), self.count, value)
            return
        if self.count and not (isinstance(buffer, ir.Tile) and may_overrun(buffer, self.width, keep)):
            value = self.masked(value, code.load(address, value.element, self.width))
        code.store(address, value)

    def fold(self, combine: ir.Expr, total: Value, item: Value) -> Value:
        step = Lanes(self.frame, total.lanes)
        for leaf in combine.leaves:
            if leaf.op in ("acc", "item"):
                step.name(leaf, total if leaf.op == "acc" else item)
        assert element_of(combine.dtype) == total.element
        return step.wide(combine)


def may_overrun(tile: ir.Tile, width: int, keep: bool) -> bool:
    """Whether whole vectors can be stored past the last real column without touching anything defined."""
    return not keep and (tile.shape[0] == 1 or tile.shape[1] % width == 0)
