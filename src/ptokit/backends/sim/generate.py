"""Turn a program into a Python generator that runs one core, pausing at each SYNCALL.

Scalars and control flow become plain Python. Whatever touches memory or a pipe is a call on the `Core`.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias

from ptokit import ir
from ptokit.backends.sim import scalars
from ptokit.backends.sim.repetition import Repetition
from ptokit.backends.sim.sites import CallSite, Site
from ptokit.errors import KernelError
from ptokit.isa.model import Kind
from ptokit.isa.numerics.exact import cast_scalar

# Yields the steps left and the SYNCALL that it reached, is sent the steps left, and returns them at its end.
CoreRun: TypeAlias = Generator[tuple[int, ir.SyncAll], int, int]

# Steps are weighted by what they cost to simulate, so that a limit means much the same time for any kernel.
INSTRUCTION_STEPS = 100
_STEPS = {ir.Call: INSTRUCTION_STEPS, ir.ReadElement: 10, ir.WriteElement: 10, ir.SyncAll: 100}
_STEPS |= dict.fromkeys((ir.SetFlag, ir.WaitFlag, ir.PipeBarrier, ir.Place, ir.Declare), 5)
_SCALAR_WORK = (ir.Assign, ir.If, ir.For, ir.Loop, ir.SetValid)


def _fail(statement: ir.Statement, message: str, *values: int) -> NoReturn:
    prefix = f"{statement.form.name}: " if isinstance(statement, ir.Call) else ""
    raise KernelError(prefix + message.format(*values), statement.location)


class _Writer:
    """A `Leave` sets `leaving` to its scope's number, and the code up to that scope's end is skipped."""

    def __init__(self, program: ir.Program, observed: bool) -> None:
        self.program, self.observed = program, observed
        self.lines: list[str] = []
        self.objects: dict[str, Any] = {}
        self.sites: list[Site] = []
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
        with self.under(f"def run(core, core_id, core_count, steps{parameters}):"):
            self.emit("leaving = 0")
            self.block(self.program.body)
            self.emit("return steps")
            self.emit("yield")

    def block(self, block: ir.Block) -> set[object]:
        """Returns the labels of the enclosing scopes that the block may leave."""
        if block:
            self.emit(f"steps -= {sum(_STEPS.get(type(statement), 1) for statement in block)}")
        labels: set[object] = set()
        remaining = iter(block)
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

    def _site(self, statement: ir.Statement, kind: type[Site] = Site) -> str:
        self.sites.append(kind(statement, len(self.sites)))
        return self.name(self.sites[-1])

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
        self.emit(f"core.call({self._site(call, CallSite)}, {', '.join(operands)})")

    def _write_Place(self, statement: ir.Place) -> None:
        self.emit(f"core.place({self.name(statement)}, {self.name(statement.tile)}, {self.text(statement.address)})")

    def _write_SetFlag(self, statement: ir.SetFlag) -> None:
        self.emit(f"core.set_flag({self.name(statement)}, {self.text(statement.flag)})")

    def _write_WaitFlag(self, statement: ir.WaitFlag) -> None:
        self.emit(f"core.wait_flag({self.name(statement)}, {self.text(statement.flag)})")

    def _write_PipeBarrier(self, statement: ir.PipeBarrier) -> None:
        self.emit(f"core.barrier({self.name(statement)})")

    def _write_SyncAll(self, statement: ir.SyncAll) -> None:
        self.emit(f"steps = yield steps, {self.name(statement)}")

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
        if ir.ReadElement in kinds and not kinds.isdisjoint((ir.Call, ir.WriteElement, ir.Place, ir.SyncAll)):
            return self._repeat("while True:", loop)
        # No change in memory can steer this loop, so it is endless if its variables ever repeat.
        name = self.name(loop)
        self.emit(f"watch_{name} = {self.name(Repetition)}({name}, core.number)")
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
        self.emit("return steps")


def generate(program: ir.Program, observed: bool) -> tuple[Callable[..., CoreRun], list[Site]]:
    """The generator function of one core, and the statements that touch memory, by number."""
    writer = _Writer(program, observed)
    writer.function()
    try:
        code = compile("\n".join(writer.lines), "<simulated kernel>", "exec")
    except SyntaxError as error:
        message = f"the simulator cannot run control flow this deep ({error.msg}); flatten the loops or branches"
        raise KernelError(message, program.location) from None
    exec(code, writer.objects)
    return writer.objects["run"], writer.sites
