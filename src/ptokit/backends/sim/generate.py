"""Turn a program into a Python generator that runs one core, pausing whenever it must wait for another.

Scalars and control flow become plain Python. Whatever touches memory or a pipe is a call on the `Core`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from ptokit import ir
from ptokit.backends.sim import scalars
from ptokit.backends.sim.repetition import Repetition
from ptokit.backends.sim.sites import PIPE_NUMBERS, Sites
from ptokit.backends.sim.tensors import EntryData
from ptokit.backends.sim.waiting import Blocking
from ptokit.dtypes import F32, I32
from ptokit.errors import KernelError
from ptokit.isa.devices import form_of
from ptokit.isa.model import Kind
from ptokit.isa.numerics.exact import cast_scalar

# Steps are weighted by what they cost to simulate, so that a limit means much the same time for any kernel.
INSTRUCTION_STEPS = 100
_STEPS = {
    ir.Call: INSTRUCTION_STEPS,
    ir.TestSignal: INSTRUCTION_STEPS,
    ir.ReadElement: 10,
    ir.WriteElement: 10,
    ir.SyncAll: 100,
}
_STEPS |= dict.fromkeys((ir.SetFlag, ir.WaitFlag, ir.PipeBarrier, ir.Place, ir.Declare), 5)
_STEPS |= dict.fromkeys((ir.Allocate, ir.Push, ir.Pop, ir.Free, ir.SetCoreFlag, ir.WaitCoreFlag), INSTRUCTION_STEPS)
_CHANGES_MEMORY = (ir.Call, ir.WriteElement, ir.Place, ir.SyncAll, ir.WaitCoreFlag, ir.Pop, ir.Allocate)
_SCALAR_WORK = (ir.Assign, ir.If, ir.For, ir.Loop, ir.SetValid)


def _fail(statement: ir.Statement, message: str, *values: int) -> NoReturn:
    prefix = f"{statement.form.name}: " if isinstance(statement, ir.Call) else ""
    raise KernelError(prefix + message.format(*values), statement.location)


@dataclass(eq=False)
class _DeclareAt(ir.Statement):
    place: ir.Place


@dataclass(eq=False)
class _Order(ir.Statement):
    setting: ir.SetFlag


def _paired(block: ir.Block) -> ir.Block:
    """Automatic mode writes these pairs around nearly every instruction, and each runs quicker as one call."""
    steps: ir.Block = []
    for step in block:
        match steps[-1] if steps else None, step:
            case ir.Declare(tile=tile), ir.Place() as place if place.tile is tile and not _measures(place.address):
                steps[-1] = _DeclareAt(place)
            case ir.SetFlag() as setting, ir.WaitFlag() as waiting if _answers(waiting, setting):
                steps[-1] = _Order(setting)
            case _:
                steps.append(step)
    return steps


def _measures(expr: ir.Expr) -> bool:
    return any(leaf.op == "valid" for leaf in expr.leaves)


def _answers(waiting: ir.WaitFlag, setting: ir.SetFlag) -> bool:
    return (waiting.source, waiting.target) == (setting.source, setting.target) and waiting.flag is setting.flag


class _Writer:
    """A `Leave` sets `leaving` to its scope's number, and the code up to that scope's end is skipped."""

    def __init__(self, program: ir.Program, sites: Sites, observed: bool) -> None:
        self.program, self.sites, self.observed = program, sites, observed
        self.lines: list[str] = []
        self.objects: dict[str, Any] = {}
        self._names: dict[int, tuple[str, Any]] = {}
        self._scopes: dict[object, int] = {}
        self._indent = ""
        self._scalars = scalars.ScalarWriter(self.name, self.emit)
        self.text = self._scalars.text

    def name(self, thing: Any) -> str:
        if id(thing) not in self._names:
            name = f"n{len(self._names)}"
            self._names[id(thing)] = name, thing
            if not isinstance(thing, ir.Expr | ir.Tile | ir.Tensor):
                self.objects[name] = thing
        return self._names[id(thing)][0]

    def emit(self, line: str) -> None:
        self.lines.append(self._indent + line)

    @contextmanager
    def under(self, heading: str) -> Iterator[None]:
        self.emit(heading)
        self._indent += " "
        count = len(self.lines)
        yield
        if len(self.lines) == count:
            self.emit("pass")
        self._indent = self._indent[:-1]

    def function(self) -> None:
        parameters = "".join(f", {self.name(parameter)}" for parameter in self.program.parameters)
        with self.under(f"def run(core{parameters}):"):
            self.emit("machine, core_id, subcore_id = core.machine, core.core_id, core.subcore")
            self.emit("device_id = core.device")
            self.emit("core_count, steps, leaving = machine.layout.count, machine.steps, 0")
            for entry in self._entries():
                self.emit(f"{self.name(entry)} = {self.name(functools.partial(EntryData, entry))}()")
            self.block(self.program.body)
            self._write_Return(ir.Return())
            self.emit("yield")

    def _entries(self) -> list[ir.Entry]:
        found: list[Any] = []
        for step in ir.walk(self.program.body):
            found += [step.operand] if isinstance(step, ir.FifoCall) else []
            found += [effect.buffer.tensor for effect in ir.effects(step) if isinstance(effect.buffer, ir.View)]
        return [entry for entry in dict.fromkeys(found) if isinstance(entry, ir.Entry)]

    def block(self, block: ir.Block) -> set[object]:
        """Returns the labels of the enclosing scopes that the block may leave."""
        if block:
            self.emit(f"steps -= {sum(_STEPS.get(type(statement), 1) for statement in block)}")
        labels: set[object] = set()
        remaining = iter(block if self.observed else _paired(block))
        left = self._until_leave(remaining)
        while left:
            labels |= left
            with self.under("if not leaving:"):
                left = self._until_leave(remaining)
        return labels

    def _until_leave(self, statements: Iterator[ir.Statement]) -> set[object]:
        for statement in statements:
            if self.observed and isinstance(statement, _SCALAR_WORK):
                self.emit(f"core.scalar_work({self.name(statement)})")
            labels: set[object] | None = getattr(self, f"_write_{type(statement).__name__}")(statement)
            if labels:
                return labels
        return set()

    def _site(self, statement: ir.Statement) -> str:
        return self.name(self.sites.add(statement))

    def _blocking(self, method: str, *arguments: str, into: str = "_") -> None:
        """The step limit is for all cores together, and others may run during this call."""
        self.emit("machine.steps = steps")
        self.emit(f"{into} = yield from core.{method}({', '.join(arguments)})")
        self.emit("steps = machine.steps")

    def _require(self, statement: ir.Statement, condition: ir.Condition) -> None:
        if condition.holds is not ir.TRUE:
            with self.under(f"if not {self.text(condition.holds)}:"):
                arguments = [self.name(statement), self.name(condition.message), *map(self.text, condition.values)]
                self.emit(f"{self.name(_fail)}({', '.join(arguments)})")

    def _buffer(self, buffer: ir.Buffer) -> str:
        if isinstance(buffer, ir.Tile):
            return self.name(buffer)
        origin = "".join(f"{self.text(start)}, " for start in buffer.origin)
        shape = f"{self.text(buffer.rows)}, {self.text(buffer.cols)}"
        shape += "".join(f", {self.text(step)}" for step in buffer.steps)
        return f"{self.name(buffer.tensor)}.view(core, ({origin}), {buffer.axes}, {shape})"

    def _write_Assign(self, statement: ir.Assign) -> None:
        self.emit(f"{self.name(statement.variable)} = {self.text(statement.value)}")

    def _write_Check(self, statement: ir.Check) -> None:
        self._require(statement, statement.condition)

    def _write_Print(self, statement: ir.Print) -> None:
        self.emit(f"core.transcript.add({', '.join([self.name(statement), *map(self.text, statement.values)])})")

    def _write_Declare(self, statement: ir.Declare) -> None:
        self.emit(f"{self.name(statement.tile)} = core.declare({self.name(statement)})")

    def _write_SetValid(self, statement: ir.SetValid) -> None:
        tile = self.name(statement.tile)
        self.emit(f"{tile}.rows, {tile}.cols = {self.text(statement.rows)}, {self.text(statement.cols)}")

    def _write_ReadElement(self, statement: ir.ReadElement) -> None:
        position = f"{self._buffer(statement.buffer)}, {self.text(statement.row)}, {self.text(statement.col)}"
        self.emit(f"{self.name(statement.variable)} = core.read({self._site(statement)}, {position})")

    def _write_TestSignal(self, test: ir.TestSignal) -> None:
        operands = self._buffer(test.buffer), self.text(test.value.convert(I32)), self.name(test.cmp)
        self._blocking("test_signal", self._site(test), *operands, into=self.name(test.variable))

    def _write_LatestTransfer(self, read: ir.LatestTransfer) -> None:
        self.emit(f"{self.name(read.variable)} = machine.devices.latest_transfer(core, {self._buffer(read.buffer)})")

    def _write_TestTransfer(self, test: ir.TestTransfer) -> None:
        operands = f"{self._site(test)}, {self._buffer(test.buffer)}, {self.text(test.handle)}"
        self.emit(f"{self.name(test.variable)} = machine.devices.test_transfer(core, {operands})")

    def _write_WriteElement(self, statement: ir.WriteElement) -> None:
        position = f"{self._buffer(statement.buffer)}, {self.text(statement.row)}, {self.text(statement.col)}"
        self.emit(f"core.write({self._site(statement)}, {position}, {self.text(statement.value)})")

    def _write_Call(self, call: ir.Call) -> None:
        for condition in call.form.requires(**call.form.declared(call.arguments)):
            self._require(call, condition)
        operands = []
        for operand in call.form.operands:
            value = call.arguments[operand.name]
            dtype = call.arguments[operand.like].dtype if operand.like else operand.dtype
            if operand.kind is not Kind.SCALAR:
                operands.append(self._buffer(value))
            elif value.is_const and value.dtype == dtype:
                operands.append(self.name(scalars.constant(value)))
            else:
                operands.append(f"{self.name(cast_scalar)}({self.text(value)}, {self.name(dtype)})")
        if call.arguments.get("tmp") is not None:
            operands.append(self.name(call.arguments["tmp"]))
        if form_of(call):
            self._blocking("device_call", self._site(call), *operands)
        else:
            self.emit(f"core.call({self._site(call)}, {', '.join(operands)})")

    def _write_Place(self, statement: ir.Place) -> None:
        self.emit(f"core.place({self.name(statement)}, {self.name(statement.tile)}, {self.text(statement.address)})")

    def _write_SetFlag(self, statement: ir.SetFlag) -> None:
        self.emit(f"core.set_flag({self.name(statement)}, {self.text(statement.flag)})")

    def _write_WaitFlag(self, statement: ir.WaitFlag) -> None:
        self.emit(f"core.wait_flag({self.name(statement)}, {self.text(statement.flag)})")

    def _write_PipeBarrier(self, statement: ir.PipeBarrier) -> None:
        if self.observed or statement.pipe is ir.Pipe.ALL:
            self.emit(f"core.barrier({self.name(statement)})")
        else:
            self.emit(f"core.pipes.barrier({PIPE_NUMBERS[statement.pipe]})")

    def _write__DeclareAt(self, pair: _DeclareAt) -> None:
        place = pair.place
        self.emit(f"{self.name(place.tile)} = core.declare_at({self.name(place)}, {self.text(place.address)})")

    def _write__Order(self, pair: _Order) -> None:
        pipes = f"{PIPE_NUMBERS[pair.setting.source]}, {PIPE_NUMBERS[pair.setting.target]}"
        self.emit(f"core.pipes.order({pipes}, {self.text(pair.setting.flag)}, {self.name(pair.setting)})")

    def _write_SyncAll(self, statement: ir.SyncAll) -> None:
        counter = self._buffer(statement.counter) if statement.counter else "None"
        self._blocking("sync_all", self.name(statement), counter, self.text(statement.count))

    def _write_SetCoreFlag(self, statement: ir.SetCoreFlag) -> None:
        self.emit(f"core.set_core_flag({self.name(statement)}, {self.text(statement.flag)})")

    def _write_WaitCoreFlag(self, statement: ir.WaitCoreFlag) -> None:
        self._blocking("wait_core_flag", self.name(statement), self.text(statement.flag))

    def _write_OpenFifo(self, statement: ir.OpenFifo) -> None:
        ring = self._buffer(statement.ring) if statement.ring else "None"
        bases = map(self.text, (statement.c2v_base, statement.v2c_base))
        self._blocking("open_fifo", self.name(statement), ring, *bases)

    def _write_Push(self, call: ir.FifoCall) -> None:
        operands = [self.name(call.operand)] if call.operand else []
        if isinstance(call, ir.Push) and "pre_quant" in call.drain:
            operands.append(f"{self.name(cast_scalar)}({self.text(call.drain['pre_quant'])}, {self.name(F32)})")
        self._blocking("fifo_call", self._site(call), *operands)

    _write_Allocate = _write_Pop = _write_Free = _write_Push

    def _write_If(self, statement: ir.If) -> set[object]:
        with self.under(f"if {self.text(statement.condition)}:"):
            labels = self.block(statement.then)
        if statement.otherwise:
            with self.under("else:"):
                labels |= self.block(statement.otherwise)
        return labels

    def _write_For(self, loop: ir.For) -> set[object]:
        bounds = ", ".join(map(self.text, (loop.start, loop.stop, loop.step)))
        return self._repeat(f"for {self.name(loop.variable)} in range({bounds}):", loop)

    def _write_Loop(self, loop: ir.Loop) -> set[object]:
        kinds = {type(statement) for statement in ir.walk(loop.body)}
        polls = not kinds.isdisjoint((ir.TestSignal, ir.TestTransfer))
        if polls or (ir.ReadElement in kinds and not kinds.isdisjoint(_CHANGES_MEMORY)):
            return self._repeat("while True:", loop)
        # No change in memory can steer this loop, so it is endless if its variables ever repeat.
        name = self.name(loop)
        self.emit(f"watch_{name} = {self.name(Repetition)}({name}, core.name)")
        return self._repeat(f"while watch_{name}.next_round() or watch_{name}.compare(locals()):", loop)

    def _repeat(self, heading: str, loop: ir.Nest) -> set[object]:
        with self.under(heading):
            self.emit(f"if (steps := steps - 1) < 0: core.out_of_steps({self.name(loop)})")
            if self.observed:
                self.emit(f"core.scalar_work({self.name(loop)})")
            labels = self.block(loop.body)
            if labels:
                self.emit("if leaving: break")
        return labels

    def _write_Scope(self, scope: ir.Scope) -> set[object]:
        number = self._scopes[scope.label] = len(self._scopes) + 1
        labels = self.block(scope.body)
        self.emit(f"if leaving == {number}: leaving = 0")
        return labels - {scope.label}

    def _write_Leave(self, statement: ir.Leave) -> set[object]:
        self.emit(f"leaving = {self._scopes[statement.label]}")
        return {statement.label}

    def _write_Break(self, statement: ir.Break) -> None:
        self.emit("break")

    def _write_Continue(self, statement: ir.Continue) -> None:
        self.emit("continue")

    def _write_Return(self, statement: ir.Return) -> None:
        self.emit("machine.steps = steps")
        self.emit("return")


def generate(program: ir.Program, sites: Sites, observed: bool) -> Callable[..., Blocking]:
    """The generator function of one kind of core. It takes the `Core`, and then a value for each parameter."""
    writer = _Writer(program, sites, observed)
    writer.function()
    try:
        code = compile("\n".join(writer.lines), "<simulated kernel>", "exec")
    except SyntaxError as error:
        message = f"the simulator cannot run control flow this deep ({error.msg}); flatten the loops or branches"
        raise KernelError(message, program.location) from None
    exec(code, writer.objects)
    run: Callable[..., Blocking] = writer.objects["run"]
    return run
