"""The loop of one Fused primitive, and of the primitives that run alone in the same way.

At each turn a thread holds the columns from `first`, of which `count` are real; `count` may be 0 or less. All
threads of a team take the same turns, so that they can reduce, scan and compress together.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping

from ptokit import ir
from ptokit.backends.cuda.frame import Frame
from ptokit.backends.cuda.teams import PACK_BYTES, loads_of, most_cols, varying_in
from ptokit.backends.cuda.values import Values, literal
from ptokit.backends.cuda.writer import stored_as, type_name
from ptokit.dtypes import I64, DType, bit_width, is_float
from ptokit.passes.native.positions import start_of_count

_FIRST = ir.variable("first", I64)
_LOADS_IN_FLIGHT = 4  # Of 16 bytes, in each thread.
_MOST_UNROLLED_NODES = 64
_FOLDS = {"add": "Add", "min": "Min", "max": "Max"}  # A warp has an instruction for each.


class Loop:
    def __init__(self, frame: Frame, loop: ir.Primitive) -> None:
        self.frame, self.code, self.loop, self.steps = frame, frame.code, loop, ir.steps_of(loop)
        self.teams, self.team, self.width = frame.registers.teams[loop]
        self.by_columns = ir.folds_columns(loop)
        self.may_fail = any(isinstance(step, ir.Require) for step in self.steps)
        self.varying = varying_in(loop)
        self.folds = [step for step in self.steps if isinstance(step, ir.Reduce | ir.Scan)]
        self.combines: dict[ir.Primitive, str] = {}
        self.totals: dict[ir.Primitive, str] = {}

    def emit(self) -> None:
        code, scalars = self.code, Values(self.frame)
        code.line(f"const int rows = int({scalars(self.loop.rows)}), cols = int({scalars(self.loop.cols)});")
        code.line(f"const int member = thread_number() % {self.team};")
        if self.may_fail:
            code.line("bool failed = false;")
        for fold in self.folds:
            self.combines[fold] = self._combine(scalars, fold.combine)
        if self.by_columns:
            self._columns_then_rows()
        elif self.teams * self.team < self.frame.threads:
            with code.braces(f"if (team_number<{self.teams * self.team}>() == 0)"):
                self._rows_then_columns()
        else:
            self._rows_then_columns()
        if self.may_fail:  # If one thread left alone, the assembler would take all the code after it to be divergent.
            code.line(f"if (__syncthreads_or(failed)) {'goto end' if self.frame.reports else '__trap()'};")

    def _rows(self) -> contextlib.AbstractContextManager[None]:
        start = "0" if self.teams == 1 else f"team_number<{self.team}>()"
        if self.loop.rows is ir.ONE:
            return self.code.braces(f"if (const int row = 0; {start} == 0)")
        return self.code.braces(f"for (int row = {start}; row < rows; row += {self.teams})")

    @contextlib.contextmanager
    def _columns(self, start: str = "0") -> Iterator[None]:
        words = [bit_width(step.dst.dtype) for step in self.steps if isinstance(step, ir.PackBits)]
        stop, span, registers = (
            _rounded_cols(max(words)) if words else "cols",
            self.team * self.width,
            self.frame.registers,
        )
        held = [registers.turns(buffer) for buffer, _, _ in ir.effects(self.loop) if buffer in registers.packs]
        if held:  # Registers cannot be indexed at run time.
            heading = f"PTO_EACH(t, {min(held)}) if (const int turn = t * {span}; turn < cols)"
        else:
            self.code.line("#pragma unroll 1")
            heading = f"for (int turn = {start}; turn < {stop}; turn += {span})"
        with self.code.braces(heading):
            self.code.line(f"const int first = turn + member * {self.width};")
            self.code.line("int count = failed ? 0 : cols - first;" if self.may_fail else "int count = cols - first;")
            yield

    def _row(self) -> None:
        runs = self._tensor_runs()
        row_bytes = sum(max(load.dtype.itemsize * self.width, PACK_BYTES) for load in runs)
        depth = _LOADS_IN_FLIGHT * PACK_BYTES // row_bytes if runs else 0
        depth = min(depth, (most_cols(self.loop) or 1 << 30) // (self.team * self.width))
        with self._columns(self._whole_turns(runs, depth) if depth > 1 else "0"):
            self._body(self._pack_scope())

    def _tensor_runs(self) -> list[ir.Expr]:
        """The loads of tensors that can be started some turns ahead, if the loop is short enough to be unrolled."""
        effects = list(ir.effects(self.loop))
        written = {ir.storage_of(effect.buffer) for effect in effects if effect.writes}
        seen: set[ir.Expr] = set()
        size = sum(1 for step in self.steps for expr in ir.expressions(step) for _ in ir.nodes(expr, seen))
        if self.may_fail or self.width == 1 or size > _MOST_UNROLLED_NODES:
            return []
        if any(effect.buffer in self.frame.registers.packs for effect in effects):
            return []
        loads = (load for load in dict.fromkeys(loads_of(self.loop)) if isinstance(load.payload, ir.Window))
        runs = [x for x in loads if self._run_start(x) is not None and ir.storage_of(x.payload) not in written]
        return sorted(runs, key=repr)

    def _whole_turns(self, runs: list[ir.Expr], depth: int) -> str:
        """Take `depth` turns at a time where the rows are contiguous and aligned. Returns the first column left."""
        code, span = self.code, self.team * self.width
        row, done = Values(self.frame, {ir.ROW: "i64(row)"}, "cols > 0"), code.let("int", "0", "done")
        starts = [row.address(x.payload, x.args[0], ir.substitute(x.args[1], {ir.COL: ir.ZERO})) for x in runs]
        stores = [step for step in self.steps if isinstance(step, ir.Map) and isinstance(step.dst, ir.Window)]
        targets: dict[ir.Primitive, str] = {s: row.address(s.dst, ir.ROW + s.row, s.col) for s in stores}
        buffers = [*(load.payload for load in runs), *(step.dst for step in stores)]
        rows = zip([*starts, *targets.values()], buffers, strict=True)
        tests = [f"is_whole_pack<{self.width}>({start}, {_step(row, buffer)}, cols)" for start, buffer in rows]
        whole = code.let("const bool", " && ".join(tests))
        code.line("#pragma unroll 1")
        with code.braces(f"for (; {whole} && {done} + {depth * span} <= cols; {done} += {depth * span})"):
            fetch = f"load_turns<{self.width}, {depth}, {span}>"
            ahead = [code.let("const auto", f"{fetch}({start} + {done} + member * {self.width})") for start in starts]
            with code.braces(f"PTO_EACH(t, {depth})"):
                code.line(f"const int first = {done} + t * {span} + member * {self.width}, count = {self.width};")
                pack = self._pack_scope()
                pack.known |= {load: f"{name}.turn[t].at[e]" for load, name in zip(runs, ahead, strict=True)}
                self._body(pack, targets)
        return done

    def _pack_scope(self, row: str = "i64(row)") -> Values:
        return Values(self.frame, {ir.ROW: row, _FIRST: "i64(first)"}, "count > 0")

    def _rows_then_columns(self) -> None:
        code, compresses = self.code, [step for step in self.steps if isinstance(step, ir.Compress)]
        with self._rows():
            for fold in self.folds:
                self.totals[fold] = code.let(type_name(fold.identity.dtype), literal(fold.identity), "total")
            self.totals |= {step: code.let("int", "0", "length") for step in compresses}
            self._row()
            results = [(step.count, self.totals[step]) for step in compresses]
            for fold in self.folds:
                if isinstance(fold, ir.Reduce):
                    total = self.totals[fold]
                    if self.team > 1:
                        fold_with = f"{self.combines[fold]}, {literal(fold.identity)}"
                        code.line(f"{total} = core.reduce<{self.team}>({total}, {fold_with});")
                    results.append((fold.dst, total))
            for tile, result in results:
                name, is_scalar = self.frame.name(tile), tile in self.frame.registers.scalars
                code.line(
                    f"{name} = {result};"
                    if is_scalar
                    else f"if (member == 0) {name}[row * {tile.shape[1]}] = {result};"
                )

    def _columns_then_rows(self) -> None:
        with self._columns():
            for fold in self.folds:
                self.totals[fold] = self._new_pack(fold.identity.dtype)
                self.code.line(f"PTO_EACH(e, {self.width}) {self.totals[fold]}.at[e] = {literal(fold.identity)};")
            with self._rows():
                self._body(self._pack_scope())
            for fold in self.folds:
                self._store(self._pack_scope("i64(0)"), fold.dst, ir.ZERO, _FIRST, self.totals[fold], keep=False)

    def _body(self, pack: Values, whole_rows: Mapping[ir.Primitive, str] = {}) -> None:
        """`whole_rows` has the addresses of the stores that are known to be contiguous and aligned."""
        for step in self.steps:
            self.frame.location = step.location
            match step:
                case ir.Let():
                    pack.known[step.variable] = f"{self._computed(pack, step.value)}.at[e]"
                case ir.Map(atomic=True):
                    self._atomic_map(pack, step)
                case ir.Map() if step in whole_rows:
                    values = self._computed(pack, step.value)
                    self.code.line(f"store_pack({whole_rows[step]} + first, count, {values});")
                    pack.forget_loads(step.dst)
                case ir.Map():
                    values = self._computed(pack, step.value)
                    self._store(pack, step.dst, ir.ROW + step.row, _FIRST + step.col, values, step.keep)
                case ir.PackBits():
                    bits, row = self._bits(pack, step.value, step.spare), pack.address(step.dst, ir.ROW, ir.ZERO)
                    within = f"first < {_rounded_cols(bit_width(step.dst.dtype))}"
                    self.code.line(f"if ({within}) reinterpret_cast<u8*>({row})[first / 8] = u8({bits});")
                case ir.Require():
                    self._require(pack, step.condition)
                case ir.Reduce():
                    total = self.totals[step] + (".at[e]" if self.by_columns else "")
                    with self._elements(pack, step.value) as element:
                        self.code.line(
                            f"if (e < count) {total} = {self.combines[step]}({total}, {element(step.value)});"
                        )
                case ir.Scan():
                    self._scan(pack, step)
                case ir.Compress():
                    values, chosen = self._computed(pack, step.value), self._bits(pack, step.where)
                    row = pack.address(step.dst, ir.ROW, ir.ZERO)
                    self.code.line(f"core.compress<{self.team}>({row}, {self.totals[step]}, {values}, {chosen});")
                case ir.Scatter() if isinstance(self.loop, ir.Fused):
                    self._fetch_runs(pack, step.row, step.col, step.value)
                    with self._elements(pack, step.where) as element:
                        self._count(element, step, "e < count")
                    pack.forget_loads(step.dst)
                case ir.Scatter():
                    self._scatter(pack, step)

    def _in_whole_packs(self, buffer: ir.Memory, first: ir.Expr) -> bool:
        return isinstance(buffer, ir.Tile) and first is _FIRST and buffer.shape[1] % self.width == 0

    def _run_start(self, node: ir.Expr) -> ir.Expr | None:
        """If a node loads neighbouring elements, the column of the thread's first."""
        if node.op != "load" or not self.varying.isdisjoint(node.args[0].leaves):
            return None
        return start_of_count(node.args[1], ir.COL, _FIRST, self.varying)

    def _fetch_runs(self, pack: Values, *exprs: ir.Expr) -> None:
        seen, registers = set(pack.known), self.frame.registers
        for node in (node for expr in exprs for node in ir.nodes(expr, seen)):
            if (first := self._run_start(node)) is None or (buffer := node.payload) in registers.scalars:
                continue
            if buffer in registers.packs:
                run = f"{self.frame.name(buffer)}.turn[t]"
            elif self._in_whole_packs(buffer, first):
                run = f"load_pack<{self.width}>({pack.address(buffer, node.args[0], first)}, count)"
            else:
                run = (
                    f"load_run<{self.width}>({pack.address(buffer, node.args[0], first)}, {_step(pack, buffer)}, count)"
                )
            pack.known[node] = f"{self.code.let('const auto', run)}.at[e]"

    @contextlib.contextmanager
    def _elements(self, pack: Values, expr: ir.Expr) -> Iterator[Values]:
        """A loop over the thread's columns, with the runs that `expr` reads already fetched."""
        self._fetch_runs(pack, expr)
        with self.code.braces(f"PTO_EACH(e, {self.width})"):
            yield pack.inner("e < count", {ir.COL: "i64(first + e)"})

    def _new_pack(self, dtype: DType) -> str:
        name = self.code.name()
        self.code.line(f"Pack<{type_name(dtype)}, {self.width}> {name};")
        return name

    def _computed(self, pack: Values, expr: ir.Expr) -> str:
        self._fetch_runs(pack, expr)
        if pack.known.get(expr, "").endswith(".at[e]"):
            return pack.known[expr].removesuffix(".at[e]")
        name = self._new_pack(expr.dtype)
        with self._elements(pack, expr) as element:
            self.code.line(f"{name}.at[e] = {element(expr)};")
        return name

    def _bits(self, pack: Values, condition: ir.Expr, spare: ir.Expr = ir.FALSE) -> str:
        """A bit for each of the thread's columns. Those of columns that are not real are `spare`."""
        bits = self.code.let("u32", "0", "bits")
        with self._elements(pack, condition) as element:
            self.code.line(f"{bits} |= u32(e < count ? {element(condition)} : {element(spare)}) << e;")
        return bits

    def _store(self, pack: Values, buffer: ir.Memory, row: ir.Expr, first: ir.Expr, values: str, keep: bool) -> None:
        if isinstance(buffer, ir.Tile) and buffer in self.frame.registers.packs:
            held = f"{self.frame.name(buffer)}.turn[t]"
            self.code.line(f"PTO_EACH(e, {self.width}) {'if (e < count) ' * keep}{held}.at[e] = {values}.at[e];")
        elif self._in_whole_packs(buffer, first) and not keep:
            self.code.line(f"store_pack({pack.address(buffer, row, first)}, count, {values});")
        else:
            self.code.line(f"store_run({pack.address(buffer, row, first)}, {_step(pack, buffer)}, count, {values});")
        pack.forget_loads(buffer)

    def _require(self, pack: Values, condition: ir.Condition) -> None:
        """A failing thread has no real columns from then on, but takes its turns so that no barrier misses it."""
        self._fetch_runs(pack, *condition.values)
        with self._elements(pack, condition.holds) as element:
            holds = element(condition.holds)
            with self.code.braces(f"if (e < count && !{holds})"):
                if self.frame.reports:
                    self.code.line(self.frame.fault(condition, list(map(element.inner(), condition.values))))
                self.code.line("failed = true, count = 0;")

    def _scan(self, pack: Values, step: ir.Scan) -> None:
        code, combine, total, dtype = self.code, self.combines[step], self.totals[step], step.identity.dtype
        values, results = self._computed(pack, step.value), self._new_pack(dtype)
        running = total
        if self.team > 1:
            own = code.let(type_name(dtype), literal(step.identity))
            code.line(f"PTO_EACH(e, {self.width}) if (e < count) {own} = {combine}({own}, {values}.at[e]);")
            running = code.let(
                type_name(dtype), f"core.scan<{self.team}>({own}, {total}, {combine}, {literal(step.identity)})"
            )
        code.line(f"PTO_EACH(e, {self.width}) {results}.at[e] = {running} = {combine}({running}, {values}.at[e]);")
        self._store(pack, step.dst, ir.ROW, _FIRST, results, keep=False)

    def _count(self, element: Values, step: ir.Scatter, is_real: str) -> None:
        counted, address = element(step.where), element.address(step.dst, step.row, step.col)
        self.code.line(f"if ({is_real} && {counted}) add_atomically({address}, {element(step.value.args[1])});")

    def _combine(self, scope: Values, body: ir.Expr) -> str:
        if (
            body.dtype.kind in "iu"
            and body.op in _FOLDS
            and set(body.args) == {ir.acc(body.dtype), ir.item(body.dtype)}
        ):
            return f"{_FOLDS[body.op]}()"
        return self._function(scope, body, ir.acc, ir.item)

    def _function(self, scope: Values, body: ir.Expr, *leaves: Callable[[DType], ir.Expr]) -> str:
        """A lambda whose parameters stand for `acc`, and for `item` too if that is given."""
        kind, name = type_name(body.dtype), self.code.name("combine")
        parameters = {leaf(body.dtype): self.code.name() for leaf in leaves}
        listed = ", ".join(f"{kind} {parameter}" for parameter in parameters.values())
        with self.code.braces(f"const auto {name} = [&]({listed}) -> {kind}", ";"):
            self.code.line(f"return {scope.inner(known=parameters)(body)};")
        return name

    def _update(self, element: Values, target: str, value: ir.Expr, atomic: bool, previous: ir.Tile | None) -> None:
        """Replace one element by `value`, which is written in `acc`."""
        code, old = self.code, ir.acc(value.dtype)
        adds = value.op == "add" and value.args[0] is old and old not in value.args[1].leaves
        if atomic and adds and not is_float(value.dtype) and value.dtype.itemsize >= 4 and not previous:
            code.line(f"add_atomically({target}, {element(value.args[1])});")
            return
        update = self._function(element, value, ir.acc)
        kept = f"*({element.address(previous, ir.ROW, ir.COL)}) = " if previous else ""
        if atomic:
            code.line(f"{kept}update_atomically({target}, {update});")
            return
        if previous:
            code.line(f"{kept}*{target};")
        code.line(f"*{target} = {update}({f'*{target}' if old in value.leaves else 0});")

    def _atomic_map(self, pack: Values, step: ir.Map) -> None:
        row, col = ir.ROW + step.row, ir.COL + step.col
        value = ir.substitute(step.value, {ir.load(step.dst, row, col): ir.acc(step.value.dtype)})
        with self.code.braces("if (count > 0)"):
            element = pack.inner(known={ir.COL: "i64(first)"})
            target = self.code.let(f"{stored_as(step.dst.dtype)}* const", element.address(step.dst, row, col))
            self._update(element, target, value, True, None)

    def _scatter(self, pack: Values, step: ir.Scatter) -> None:
        element = pack.inner(known={ir.COL: "i64(first)"})
        self.code.line(f"if (!{element(step.where)}) count = 0;")
        address = element.address(step.dst, step.row, step.col)
        target = self.code.let(f"{stored_as(step.dst.dtype)}* const", f"count > 0 ? {address} : nullptr")
        with self.code.braces(f"in_lane_order({target}, [&]", ");"):
            self._update(element.inner(), target, step.value, step.atomic, step.previous)


def _rounded_cols(multiple: int) -> str:
    return f"((cols + {multiple - 1}) & -{multiple})"


def _step(pack: Values, buffer: ir.Memory) -> str:
    return pack(buffer.col_stride) if isinstance(buffer, ir.Window) else "1"
