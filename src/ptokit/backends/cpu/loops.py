"""The vector loop of one Fused primitive, and of the primitives that run alone in the same way."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator

from ptokit import ir
from ptokit.backends.cpu import arithmetic, compress
from ptokit.backends.cpu.columns import Columns, may_overrun
from ptokit.backends.cpu.conditions import Conditions
from ptokit.backends.cpu.frame import FIRST_COL, OVERRUN, Frame, stored_as
from ptokit.backends.cpu.writer import Slot, Value, constant, i64
from ptokit.dtypes import BOOL, I64

_FALSE = constant("i1", "false")
# A body with this many FMAs is taken for a polynomial, in which each waits for the last. Longer ones compile slowly.
_POLYNOMIAL = range(4, 20)
_NOT_HOISTED = ("acc", "item", "bit", "div", "rem", "floordiv", "mod")
_PREFETCH_BYTES = 16384  # Far enough to cover what a kernel does between two chunks, or two short rows.
_SPARSE = 4  # Rounds of a loop for each element that passes, from which a branch on that is seldom mispredicted.
_SMALL_BODY = 24  # Operations. Larger bodies gain nothing from unrolling.


class Loop:
    """A main loop over whole, contiguous vectors, then a masked one that takes the rest and anything strided."""

    def __init__(self, frame: Frame, loop: ir.Primitive) -> None:
        self.frame, self.code, self.rows, self.cols = frame, frame.code, loop.rows, loop.cols
        self.steps = steps = ir.steps_of(loop)
        seen: set[ir.Expr] = set()
        self.nodes = [n for step in steps for e in ir.expressions(step) for n in ir.nodes(e, seen)]
        self.folds = [step for step in steps if isinstance(step, ir.Reduce | ir.Scan)]
        self.compresses = [step for step in steps if isinstance(step, ir.Compress)]
        self.written = {effect.buffer for effect in ir.effects(loop) if effect.writes}
        self.by_columns = ir.folds_columns(loop)
        self.probe = Columns(frame)
        self.probe.varying.update(step.variable for step in steps if isinstance(step, ir.Let))
        moving = [node for node in self.nodes if node.op == "load" and not self.probe.varying.isdisjoint(node.leaves)]
        self.gathered = [node.payload for node in moving if not self.probe.is_run(*node.args)]
        self.looks_up = any(isinstance(buffer, ir.Window) for buffer in self.gathered)
        self.runs = self._buffers_moved_in_runs()
        self.width = self._choose_width()
        self.conditions = Conditions(steps, self.written)
        self.counted = {fold: what for fold in self.folds if (what := self._counted_condition(fold)) is not None}
        self.widened = {fold: what for fold in self.folds if (what := self._widely_counted(fold)) is not None}
        self.spread = [fold for fold in self.folds if _is_order_free(fold) and fold not in self.counted]
        self.totals: dict[tuple[ir.Primitive, int], Slot] = {}
        self.lengths: dict[ir.Primitive, Slot] = {}

    def _buffers_moved_in_runs(self) -> list[ir.Memory]:
        loaded = [node.payload for node in self.nodes if node.op == "load" and self.probe.is_run(*node.args)]
        return loaded + [step.dst for step in self.steps if isinstance(step, ir.Map)]

    def _choose_width(self) -> int:
        if any(isinstance(step, ir.Scatter) or ir.is_serial(step) for step in self.steps):
            return 1
        packed = any(isinstance(step, ir.PackBits | ir.Compress) for step in self.steps)
        if self.cols is ir.ONE and not packed:
            return 1
        sizes = [buffer.dtype.itemsize for buffer in self.runs] or [4]
        width = min(self.code.machine.vector_bytes // min(sizes), 4 * self.code.machine.vector_bytes // max(sizes))
        if sum(node.op == "fma" for node in self.nodes) in _POLYNOMIAL and min(sizes) >= 4:
            width *= 4  # Each step then becomes four independent instructions, which hides its latency.
        width = max([width, *map(_stripes, self.folds)])
        width = min(width, max(2, 1 << (self._most_columns() - 1).bit_length()))
        uses_bits = any(node.op == "bit" for node in self.nodes) or any(isinstance(s, ir.PackBits) for s in self.steps)
        return max(width, 8) if uses_bits else width

    def _condition_summed(self, fold: ir.Primitive) -> ir.Expr | None:
        """The condition that a sum of ones and zeros counts."""
        if not isinstance(fold, ir.Reduce) or self.by_columns or fold.value.dtype.kind not in "iu":
            return None
        dtype = fold.value.dtype
        value = next((s.value for s in self.steps if isinstance(s, ir.Let) and s.variable is fold.value), fold.value)
        ones_and_zeros = value.op == "select" and value.args[1:] == (ir.const(1, dtype), ir.const(0, dtype))
        if not ones_and_zeros or fold.combine is not ir.acc(dtype) + ir.item(dtype):
            return None
        return value.args[0] if all(load.payload not in self.written for load in value.loads) else None

    def _counted_condition(self, fold: ir.Reduce | ir.Scan) -> ir.Expr | None:
        """The same, if counting the bits of its mask is the cheaper way.

        It is when the data are narrower than the sum, which would otherwise take several registers.
        """
        condition, machine = self._condition_summed(fold), self.code.machine
        pays = machine.is_x86 and machine.vector_bytes < self.width * fold.value.dtype.itemsize and self.width <= 64
        return condition if condition is not None and (pays or self._works_on_bits(condition)) else None

    def _widely_counted(self, fold: ir.Reduce | ir.Scan) -> ir.Expr | None:
        """The same, if the data have 64 bits and the sum fewer. Counting in 64 spares narrowing each mask."""
        narrower = fold.value.dtype.itemsize < 8 and {buffer.dtype.itemsize for buffer in self.runs} == {8}
        return self._condition_summed(fold) if narrower and fold not in self.counted else None

    def _works_on_bits(self, condition: ir.Expr) -> bool:
        has_mask_registers = self.code.machine.vector_bytes >= 64
        return (
            not has_mask_registers and 1 < self.width <= 64 and self.conditions.is_mixed(condition, self.probe.varying)
        )

    def _most_columns(self) -> int:
        bounds = [
            step.dst.shape[1] for step in self.steps if isinstance(step, ir.Map) and isinstance(step.dst, ir.Tile)
        ]
        bounds += [
            n.payload.shape[1]
            for n in self.nodes
            if n.op == "load" and n.args[1] is ir.COL and n.args[0] is ir.ROW and isinstance(n.payload, ir.Tile)
        ]
        return self.cols.value if self.cols.is_const else min(bounds, default=1 << 30)

    def _choose_unrolling(self) -> int:
        if self.width == 1:
            return 1
        operations = sum(1 for node in self.nodes if node.args and not self.probe.varying.isdisjoint(node.leaves))
        few = self.cols.is_const and self.cols.value <= 4 * self.width and operations <= _SMALL_BODY
        # Without an instruction for a 64-bit minimum, each step of the fold waits for a comparison and a blend.
        few |= operations <= _SMALL_BODY // 3 and any(fold.value.dtype.itemsize == 8 for fold in self.spread)
        wanted = 4 if self.by_columns or few else 1 if self.gathered or operations > _SMALL_BODY else 2
        lists_positions = any(self.probe.first_of_count(step.value) is not None for step in self.compresses)
        if lists_positions and not self.looks_up:  # LLVM would keep every copy's gathered lanes on the stack.
            wanted = max(min(compress.MOST_LANES // self.width, 8), 1)
        while wanted > 1 and wanted * self.width > self._most_columns():
            wanted //= 2
        return wanted

    def _can_overrun(self) -> bool:
        """Whether the last vector may simply be run whole, which spares the tail."""
        maps = [step for step in self.steps if not isinstance(step, ir.Let)]
        if not all(isinstance(step, ir.Map) and isinstance(step.dst, ir.Tile) for step in maps):
            return False
        if any(self.width * self.unrolling * buffer.dtype.itemsize > OVERRUN for buffer in self.runs):
            return False
        if any(node.op in ("div", "rem", "floordiv", "mod") for node in self.nodes):
            return False
        loads = [node for node in self.nodes if node.op == "load" and not self.probe.varying.isdisjoint(node.leaves)]
        return all(isinstance(load.payload, ir.Tile) and self.probe.is_run(*load.args) for load in loads) and all(
            may_overrun(step.dst, self.width * self.unrolling, step.keep)  # type: ignore[attr-defined]
            for step in maps
        )

    def emit(self) -> None:
        self.unrolling = self._choose_unrolling()
        outer = self._hoisted({}, self.probe.varying | {ir.ROW})
        self.known, self.col_count = outer.known, outer.value(self.cols)
        if self.by_columns:
            if any(isinstance(step, ir.PackBits) for step in self.steps):
                with self._rows(self.known) as known:
                    self._clear_spare_bits(known)
            self._columns(self.known)
            return
        with self._rows(self.known) as known:
            self._start_row(known)
            self._columns(known)
            self._finish_row(known)

    def _hoisted(self, known: dict[ir.Expr, Value], changing: set[ir.Expr]) -> Columns:
        """Work out ahead of a loop what does not change in it, and cannot trap."""
        columns = Columns(self.frame, self.width, known)
        for node in self.nodes:
            if node.op == "load":
                fixed = node.payload not in self.written and _is_row_constant(node)
            else:
                fixed = node.op not in _NOT_HOISTED and node not in changing
            if fixed and all(arg in columns.known for arg in node.args) and changing.isdisjoint(node.leaves):
                columns.value(node)
        for node in self.nodes:
            if node.op not in ("load", "bit") and not self.probe.varying.isdisjoint(node.leaves):
                for arg in node.args:
                    if arg in columns.known and arg.dtype != BOOL:
                        columns.wide(arg)
                    elif arg in columns.known and columns.known[arg].lanes < self.width:
                        columns.flag_limit(arg)
        for buffer in self._stepped_buffers():
            columns.origin(buffer)
        for step in self.steps:
            if isinstance(step, ir.Scatter) and isinstance(step.dst, ir.Window):
                columns.origin(step.dst)
                columns.value(step.dst.col_stride)
        return columns

    def _stepped_buffers(self) -> list[ir.Memory]:
        return self.runs + [n.payload for n in self.nodes if n.op == "load" and n.args[1].leaves & self.probe.varying]

    @contextlib.contextmanager
    def _rows(self, known: dict[ir.Expr, Value]) -> Iterator[dict[ir.Expr, Value]]:
        once = self.rows is ir.ONE
        with (
            contextlib.nullcontext(i64(0)) if once else self.code.count(0, Columns(self.frame).value(self.rows)) as row
        ):
            yield self._hoisted(known | {ir.ROW: row}, self.probe.varying).known

    def _columns(self, known: dict[ir.Expr, Value]) -> None:
        code, step, count = self.code, self.width * self.unrolling, self.col_count
        if self.width == 1 and self.cols is ir.ONE:
            self._vectors(known, i64(0), 1, None)
            return
        windows = dict.fromkeys(buffer for buffer in self._stepped_buffers() if isinstance(buffer, ir.Window))
        whole = self.width == 1 or (not windows and self.cols.is_const and self.cols.value % step == 0)
        if whole or self._can_overrun():
            with code.count(0, count, step) as col:
                self._vectors(known, col, self.unrolling, None)
            return
        done, one_round = i64(0), self.cols.is_const and self.cols.value <= self.width  # Of the masked loop.
        if self._most_columns() >= step:
            contiguous = functools.reduce(lambda a, b: a & b, (w.col_stride.eq(1) for w in windows), ir.TRUE)
            done = Columns(self.frame, 1, known).value(ir.select(contiguous, self.cols & -step, 0))
            unit_strides = {window.col_stride: i64(1) for window in windows if not window.col_stride.is_const}
            with code.count(0, done, step) as col:
                with self._unless_nothing_passes(known | unit_strides, col):
                    self._vectors(known | unit_strides, col, self.unrolling, None)
                if (self.compresses or self.folds or self.looks_up) and not self.by_columns:
                    self._prefetch(Columns(self.frame, 1, known | unit_strides | {FIRST_COL: col}), step)
            one_round |= not windows and self.unrolling == 1
        if one_round:
            with code.when(code.op("icmp slt", done, count)):
                self._vectors(known, done, 1, code.op("sub", count, done))
            return
        with code.count(done, count, self.width) as counter:
            # LLVM would search at length for the best way to step each address, which a few rounds never repay.
            col = code.opaque(counter)
            self._vectors(known, col, 1, code.intrinsic("smin", code.op("sub", count, col), i64(self.width)))

    @contextlib.contextmanager
    def _unless_nothing_passes(self, known: dict[ir.Expr, Value], col: Value) -> Iterator[None]:
        """While a filter has passed little, ask first whether it passes anything, which needs only one mask's bits."""
        code, step = self.code, self.width * self.unrolling
        lets, others = self.steps[:-1], self.compresses
        only_filters = len(others) == 1 and self.steps[-1] is others[0] and all(isinstance(s, ir.Let) for s in lets)
        if (
            not only_filters
            or self.unrolling < 4
            or code.machine.vector_bytes >= 64
            or self._works_on_bits(others[0].where)
        ):
            yield
            return
        spacing = code.op("mul", code.op("sub", self.lengths[others[0]].get(), 2), _SPARSE * step)
        may_pass = code.slot_with(code.op("icmp sgt", spacing, col))
        with code.when(code.op("icmp sle", spacing, col)):
            masks = []
            for copy in range(self.unrolling):
                first = code.op("add nuw nsw", col, copy * self.width)
                masks.append(
                    self._body(Columns(self.frame, self.width, known | {FIRST_COL: first}), copy).wide(others[0].where)
                )
            either = functools.reduce(functools.partial(code.op, "or"), masks)
            may_pass.set(code.op("icmp ne", code.cast("bitcast", either, f"i{self.width}", 1), 0))
        with code.when(may_pass.get()):
            yield

    def _prefetch(self, columns: Columns, count: int) -> None:
        """Filters, reductions and look-ups stream, and the processor does not run far enough ahead by itself."""
        for node in self.nodes:
            if node.op == "load" and isinstance(node.payload, ir.Window) and node.args == (ir.ROW, ir.COL):
                start = columns.address(node.payload, node.args[0], FIRST_COL)
                for line in range(0, count * node.dtype.itemsize, 64):
                    self.code.prefetch(self.code.offset(start, "i8", _PREFETCH_BYTES + line), 2)

    def _vectors(self, known: dict[ir.Expr, Value], col: Value, copies: int, count: Value | None) -> None:
        firsts = [self.code.op("add nuw nsw", col, copy * self.width) if copy else col for copy in range(copies)]

        def at(first: Value, row: dict[ir.Expr, Value]) -> Columns:
            return Columns(self.frame, self.width, row | {FIRST_COL: first}, count)

        if not self.by_columns:
            self._compress([self._body(at(first, known), copy) for copy, first in enumerate(firsts)])
            return
        for copy in range(copies):
            self._start_folds(copy)
        with self._rows(known) as row:
            for copy, first in enumerate(firsts):
                self._body(at(first, row), copy)
        for copy, first in enumerate(firsts):
            for fold in self.folds:
                at(first, known).store(fold.dst, ir.ZERO, FIRST_COL, self.totals[fold, copy].get(), False)

    def _start_folds(self, copy: int) -> None:
        for fold in self.folds:
            stripes = 1 if fold in self.counted else min(self.width, _stripes(fold) or self.width)
            identity = fold.identity.convert(I64) if fold in self.widened else fold.identity
            stripes = self.width if fold in self.widened else stripes
            self.totals[fold, copy] = self.code.slot_with(Columns(self.frame, stripes).wide(identity))

    def _start_row(self, known: dict[ir.Expr, Value]) -> None:
        self._start_folds(0)
        for copy, fold in itertools.product(range(1, self.unrolling), self.folds):
            first = self.totals[fold, 0]
            self.totals[fold, copy] = self.code.slot_with(first.get()) if fold in self.spread else first
        self.lengths = {step: self.code.slot_with(i64(0)) for step in self.compresses}
        self._clear_spare_bits(known)

    def _clear_spare_bits(self, known: dict[ir.Expr, Value]) -> None:
        """The last vector may not reach the end of a predicate's last element."""
        for step in self.steps:
            if isinstance(step, ir.PackBits) and 8 * step.dst.dtype.itemsize > self.width:
                last = ir.maximum(self.cols - 1, 0) // (8 * step.dst.dtype.itemsize)
                address = Columns(self.frame, 1, known).address(step.dst, ir.ROW, last)
                self.code.store(address, constant(stored_as(step.dst), 0))

    def _finish_row(self, known: dict[ir.Expr, Value]) -> None:
        code, columns = self.code, Columns(self.frame, 1, known)
        for fold in self.folds:
            if isinstance(fold, ir.Reduce):
                partials = [
                    self.totals[fold, copy].get() for copy in range(self.unrolling if fold in self.spread else 1)
                ]
                total = functools.reduce(functools.partial(columns.fold, fold.combine), partials)
                if fold in self.widened:
                    total = code.cast("trunc", total, arithmetic.element_of(fold.value.dtype))
                while total.lanes > 1:
                    halves = range(total.lanes // 2), range(total.lanes // 2, total.lanes)
                    total = columns.fold(fold.combine, code.shuffle(total, halves[0]), code.shuffle(total, halves[1]))
                code.store(columns.address(fold.dst, ir.ROW, ir.ZERO), total)
        for step in self.compresses:
            length = code.cast("trunc", self.lengths[step].get(), stored_as(step.count))
            code.store(columns.address(step.count, ir.ROW, ir.ZERO), length)

    def _body(self, columns: Columns, copy: int) -> Columns:
        for step in self.steps:
            self.frame.location = step.location
            match step:
                case ir.Let():
                    columns.name(step.variable, columns.wide(step.value))
                case ir.Map():
                    columns.store(
                        step.dst, ir.ROW + step.row, FIRST_COL + step.col, columns.wide(step.value), step.keep
                    )
                    columns.forget_loads(step.dst)
                case ir.PackBits():
                    columns.store_bits(step.dst, columns.wide(step.value), step.spare)
                case ir.Require():
                    self._require(columns, step.condition)
                case ir.Reduce():
                    self._reduce(columns, step, self.totals[step, copy])
                case ir.Scan():
                    self._scan(columns, step)
                case ir.Scatter():
                    self._scatter(columns, step)
        return columns

    def _reduce(self, columns: Columns, step: ir.Reduce, total: Slot) -> None:
        if step in self.counted:
            found = self.code.intrinsic("ctpop", self._where(columns, self.counted[step]))
            total.set(self.code.op("add", total.get(), self.code.cast("trunc", found, total.place.element)))
            return
        if step in self.widened:
            holds = columns.masked(columns.wide(self.widened[step]), _FALSE)
            total.set(self.code.op("sub", total.get(), self.code.cast("sext", holds, "i64")))
            return
        items, stripes = columns.wide(step.value), total.place.lanes
        if not self.by_columns:
            items = columns.masked(items, arithmetic.literal(step.identity))
        for first in range(0, self.width, stripes):
            total.set(columns.fold(step.combine, total.get(), self.code.shuffle(items, range(first, first + stripes))))

    def _where(self, columns: Columns, condition: ir.Expr) -> Value:
        """An i64 with a bit set for each real column in which the condition holds."""
        if self._works_on_bits(condition):
            real = self.code.op("lshr", i64(-1), self.code.op("sub", i64(64), columns.count or i64(self.width)))
            return self.code.op("and", self.conditions.bits(columns, condition), real)
        mask = columns.masked(columns.wide(condition), _FALSE)
        # Seeing where the integer came from, LLVM would keep the vector instead, and convert it again at each use.
        return self.code.opaque(self.code.cast("zext", self.code.cast("bitcast", mask, f"i{mask.lanes}", 1), "i64"))

    def _require(self, columns: Columns, condition: ir.Condition) -> None:
        code = self.code
        failing = self._where(columns, ~condition.holds)

        def values() -> list[Value]:
            lane, cold = code.intrinsic("cttz", failing, _FALSE), columns.copy()
            return [code.lane(cold.integer(value), lane) for value in condition.values]

        self.frame.fail_unless(code.op("icmp eq", failing, 0), condition, values)

    def _compress(self, copies: list[Columns]) -> None:
        for step in self.compresses:
            masks = [self._where(columns, step.where) for columns in copies]
            compress.append(self.frame.tile(step.dst, copies[0].value(ir.ROW)), self.lengths[step], step, copies, masks)

    def _scan(self, columns: Columns, step: ir.Scan) -> None:
        code, width, carry = self.code, self.width, self.totals[step, 0]
        identity, value = code.splat(arithmetic.literal(step.identity), width), columns.wide(step.value)
        for shift in (1 << level for level in range(width.bit_length() - 1)):
            order = [lane - shift if lane >= shift else width for lane in range(width)]
            value = columns.fold(step.combine, code.shuffle(value, order, identity), value)
        before = carry.get()
        columns.store(step.dst, ir.ROW, FIRST_COL, columns.fold(step.combine, before, value), False)
        carry.set(columns.fold(step.combine, before, code.shuffle(value, [width - 1] * width)))

    def _scatter(self, columns: Columns, step: ir.Scatter) -> None:
        code = self.code
        with code.when(columns.value(step.where)):
            address = columns.address(step.dst, step.row, step.col)
            if isinstance(step.dst, ir.Window) and step.row.is_const:
                self._prefetch_scattered(columns, step)
            old = code.load(address, stored_as(step.dst))
            columns.known.update((leaf, old) for leaf in step.value.leaves if leaf.op == "acc")
            code.store(address, columns.value(step.value))
            if step.previous:
                code.store(columns.address(step.previous, ir.ROW, ir.COL), old)

    def _prefetch_scattered(self, columns: Columns, step: ir.Scatter) -> None:
        """Stores leave in order, so each that misses the cache would hold up the rest. Their places are known early."""
        nodes = list(ir.nodes(step.col, set()))
        loads = [node for node in nodes if node.op == "load"]
        reads_runs = all(isinstance(load.payload, ir.Tile) and load.args == (ir.ROW, ir.COL) for load in loads)
        if reads_runs and not any(node.op in _NOT_HOISTED for node in nodes):  # It then reads only a tile's padding.
            fixed = {expr: value for expr, value in self.known.items() if ir.COL not in expr.leaves}
            ahead = {ir.ROW: columns.value(ir.ROW), FIRST_COL: columns.value(FIRST_COL + OVERRUN // 8)}
            self.code.prefetch(Columns(self.frame, 1, fixed | ahead).address(step.dst, step.row, step.col), 1)


def _is_order_free(fold: ir.Reduce | ir.Scan) -> bool:
    """Whether it is a row's least or greatest, for which each unrolled copy can keep a partial result of its own."""
    return isinstance(fold, ir.Reduce) and fold.axis == 1 and not fold.stripes and fold.combine.op in ("min", "max")


def _stripes(fold: ir.Reduce | ir.Scan) -> int:
    """How many partial results a row's fold must keep, or 0 if that is free."""
    return (fold.stripes or 0) if isinstance(fold, ir.Reduce) and fold.axis == 1 else 0


def _is_row_constant(load: ir.Expr) -> bool:
    """Whether a load is of one element for each row, and is certain to lie inside its tile."""
    tile, (row, col) = load.payload, load.args
    if not isinstance(tile, ir.Tile) or not col.is_const or not 0 <= col.value < tile.shape[1]:
        return False
    return row is ir.ROW or (row.is_const and 0 <= row.value < tile.shape[0])
