"""A program as an LLVM module."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, NamedTuple

from ptokit import ir
from ptokit.backends.cpu import quicksort, sorting, transposition
from ptokit.backends.cpu.columns import Columns
from ptokit.backends.cpu.frame import HEADING, Frame, stored_as
from ptokit.backends.cpu.loops import Loop
from ptokit.backends.cpu.machine import Machine
from ptokit.backends.cpu.runtime import kernel_side
from ptokit.backends.cpu.writer import Module, Value, constant, i64, size_of
from ptokit.passes.native.faults import MISSED_BARRIER, FaultSites
from ptokit.passes.native.pipeline import to_loops

if TYPE_CHECKING:
    from ptokit.backends.cpu.products import Calls

_STRETCH = 4096  # Iterations.
_CACHE_LINE = 64


class Generated(NamedTuple):
    text: str
    routines: list[str]
    sites: FaultSites


def loops_of(program: ir.Program) -> ir.Program:
    return to_loops(program, apart=transposition.takes, direct=True)


def generate(program: ir.Program, machine: Machine) -> Generated:
    fused, module = loops_of(program), Module(machine)
    frame = Frame(module, fused)
    _Statements(frame, fused).block(fused.body)
    module.define("kernel", lambda: frame.code.text(HEADING, "ret i32 0"))
    synchronises = ir.synchronises(fused)
    module.define("descriptor", lambda: kernel_side.descriptor(frame.arena_bytes, synchronises))
    return Generated(module.text(), list(module.routines), frame.sites)


def _loops(statement: ir.Statement) -> bool:
    """Whether it may take longer than a few scalar operations, as a write to one element does not."""
    if isinstance(statement, ir.Map | ir.Fused):
        return not all(extent.is_const and extent.value == 1 for extent in (statement.rows, statement.cols))
    return isinstance(statement, ir.Primitive | ir.For | ir.Loop)


class _Statements:
    def __init__(self, frame: Frame, program: ir.Program) -> None:
        self.frame, self.code = frame, frame.code
        self.products: Calls | None = None
        if ir.multiplies(program):  # Other kernels' first calls do not wait for this import.
            from ptokit.backends.cpu import products

            self.products = products.Calls(frame, program)
        self.targets: dict[object, str] = {}
        self.polling = kernel_side.Polling(self.code)

    def scalar(self, expr: ir.Expr) -> Value:
        return Columns(self.frame).value(expr)

    def block(self, block: ir.Block) -> None:
        for statement in block:
            self.frame.location = statement.location
            if isinstance(statement, ir.Primitive):
                self.count_work(statement)
                self.primitive(statement)
            elif not isinstance(statement, ir.Declare):
                self.control(statement)

    def control(self, statement: ir.Statement) -> None:
        code = self.code
        if self.products and isinstance(statement, ir.For | ir.Loop):
            self.products.before_loop(statement)
        match statement:
            case ir.Assign():
                self.frame.slot(statement.variable).set(self.scalar(statement.value))
            case ir.Check(condition=condition):
                columns = Columns(self.frame)
                holds = columns.value(condition.holds)
                self.frame.fail_unless(holds, condition, lambda: [columns.integer(v) for v in condition.values])
            case ir.If():
                labels, end = (code.label(), code.label()), code.label()
                code.branch(self.scalar(statement.condition), *labels)
                for label, block in zip(labels, statement.blocks(), strict=True):
                    code.begin(label)
                    self.block(block)
                    code.do(f"br label %{end}")
                code.begin(end)
            case ir.For():
                self.range_loop(statement)
            case ir.Loop():
                head, end = code.label(), code.label()
                code.jump(head, head)
                self.polling.begin_iterations()
                self.nested(statement.body, {ir.Break: end, ir.Continue: head})
                code.jump(head, end)
            case ir.Scope():
                end = code.label()
                self.nested(statement.body, {statement.label: end})
                code.jump(end, end)
            case ir.Print():  # `load` puts a log in its place. The library's kernels have none.
                pass
            case ir.Return():
                code.finish(constant("i32", 0))
            case ir.Jump():
                code.jump(self.targets[statement.label if isinstance(statement, ir.Leave) else type(statement)])
            case ir.Locking(deadlock=ir.Condition() as condition):
                woken = kernel_side.sleep(code)
                self.frame.fail_unless(woken, condition, lambda: [self.scalar(v) for v in condition.values])
            case ir.Locking():
                kernel_side.locking(code, statement.step)
            case ir.SyncAll():
                self.frame.fail_unless(kernel_side.barrier(code), MISSED_BARRIER, list)
            case _:
                raise NotImplementedError(statement)

    def nested(self, block: ir.Block, targets: dict[object, str]) -> None:
        outer, self.targets = self.targets, self.targets | targets
        self.block(block)
        self.targets = outer

    def range_loop(self, loop: ir.For) -> None:
        code, counter = self.code, self.frame.slot(loop.variable)
        start, stop, step = map(self.scalar, (loop.start, loop.stop, loop.step))
        rising = code.op("icmp sgt", step, 0)
        stride = code.select(rising, step, code.op("mul", step, -1))

        def distance(index: Value, goal: Value) -> Value:
            return code.select(rising, code.op("sub", goal, index), code.op("sub", index, goal))

        stretch, body, latch, end = (code.label() for _ in range(4))
        counter.set(start)
        runs = code.select(rising, code.op("icmp slt", start, stop), code.op("icmp sgt", start, stop))
        code.branch(runs, stretch, end)
        code.begin(stretch)
        pause, unfinished = stop, constant("i1", "false")
        # A poll would show in the time of a loop of a few scalar operations, so that polls between stretches.
        is_tight = not any(_loops(inner) for inner in ir.walk(loop.body))
        if is_tight:
            remaining = distance(counter.get(), stop)
            unfinished = code.op("icmp ugt", code.op("udiv", remaining, _STRETCH), stride)
            pause = code.select(unfinished, code.op("add", counter.get(), code.op("mul", step, _STRETCH)), stop)
            self.polling.begin_iterations(code.intrinsic("umin", remaining, i64(_STRETCH)))
        code.jump(body, body)
        if not is_tight:
            self.polling.begin_iterations()
        self.nested(loop.body, {ir.Break: end, ir.Continue: latch})
        code.jump(latch, latch)
        index = counter.get()  # Comparing what remains with the step cannot overflow, as the next index could.
        counter.set(code.op("add", index, step))
        paused = code.label()
        code.branch(code.op("icmp ugt", distance(index, pause), stride), body, paused)
        code.begin(paused)
        code.branch(unfinished, stretch, end)
        code.begin(end)

    def count_work(self, step: ir.Primitive) -> None:
        if ir.Continue in self.targets and _loops(step):  # Only loops poll.
            depth = step.depth if isinstance(step, ir.Matmul) else 1
            self.polling.count(self.scalar(step.rows * step.cols * depth))

    def primitive(self, step: ir.Primitive) -> None:
        code, frame = self.code, self.frame
        if isinstance(step, ir.Fused | ir.Scan | ir.Scatter):
            steps = ir.steps_of(step)
            atomic = any(isinstance(part, ir.Map | ir.Scatter) and part.atomic for part in steps)
            with kernel_side.exclusive(code) if atomic else contextlib.nullcontext():
                Loop(frame, step).emit()
            return
        rows, cols = self.scalar(step.rows), self.scalar(step.cols)
        match step:
            case ir.Map():
                transposition.call(frame, step.dst, step.value.payload, rows, cols)
            case ir.Prefetch(src=ir.Window() as window):
                self.prefetch(window, rows, cols)
            case ir.Histogram():
                with code.count(0, rows) as row:
                    code.call_routine("histogram", [frame.tile(step.dst, row), frame.tile(step.bins, row), cols])
            case ir.Sort():
                with code.count(0, rows) as row:
                    self.sort(step, frame.tile(step.dst, row), cols)
            case ir.Merge():
                left = self.scalar(step.left_cols)
                lists = frame.tile(step.left), left, frame.tile(step.right), code.op("sub", cols, left)
                code.call_routine(f"merge.{self.key_type(step)}", [frame.tile(step.dst), *lists])
            case ir.Matmul() if self.products:
                self.products.call(step)
            case _:
                raise NotImplementedError(step)

    def prefetch(self, window: ir.Window, rows: Value, cols: Value) -> None:
        code, element, origin = self.code, stored_as(window), Columns(self.frame).origin(window)
        with code.when(self.scalar(window.col_stride.eq(1))), code.count(0, rows) as row:
            start = code.offset(origin, element, code.op("mul", row, self.scalar(window.row_stride)))
            with code.count(0, cols, _CACHE_LINE // size_of(element)) as col:
                code.prefetch(code.offset(start, element, col), 2)

    def key_type(self, step: ir.Sort | ir.Merge) -> str:
        """Before AVX-512, x86 has no 64-bit integer min and max. The bits of keys below 2**62 order as doubles do."""
        element, machine = stored_as(step.dst), self.code.machine
        small = step.bits is not None and step.bits <= 62
        return "double" if element == "i64" and small and "avx512f" not in machine.features else element

    def sort(self, step: ir.Sort, row: Value, cols: Value) -> None:
        code, element = self.code, stored_as(step.dst)
        network, splits = f"network.{self.key_type(step)}", (step.run or step.dst.shape[1]) >= quicksort.WORTH_FROM
        name = f"sort.{self.key_type(step)}" if splits else network
        code.module.routines[name] = None
        code.module.routines[network] = code.module.routines.pop(network, None)  # It is linked after its callers.
        if step.run is None and step.dst.shape[0] == 1:
            code.call_routine(name, [row, cols])
            return
        run = step.run or step.dst.shape[1]
        spill = sorting.BLOCK * code.machine.vector_bytes // size_of(element)
        with code.count(0, cols, run) as start:
            keys, count = (
                code.offset(row, element, start),
                code.intrinsic("smin", code.op("sub", cols, start), i64(run)),
            )
            after = code.offset(keys, element, count)
            neighbours = code.load(after, element, spill)
            code.call_routine(name, [keys, count])
            code.store(after, neighbours)
