"""The rules of the IR, as a check. With PTOKIT_VERIFY=1, as in the tests, it runs after every pass."""

from __future__ import annotations

import enum
import functools
import os
import string
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec

from ptokit.dtypes import BOOL, I32, I64, U8, U16, U32, lane_type
from ptokit.ir import primitives
from ptokit.ir import statements as s
from ptokit.ir.cores import Entry
from ptokit.ir.effects import effects
from ptokit.ir.expr import COL, FALSE, ROW, ZERO, Expr, nodes
from ptokit.ir.memory import Memory, Overlay, Tensor, Tile, View, Window
from ptokit.ir.printer import format_statement

_P = ParamSpec("_P")
Defined = frozenset[object]  # The variables that are assigned, and the tiles that are declared, on every path so far.


class Stage(enum.Enum):
    """How far a program has come. The value lists the statements that it may no longer, or not yet, contain."""

    INSTRUCTIONS = (primitives.Primitive,)
    PARTLY_LOWERED = (primitives.Fused, primitives.Let)
    LOWERED = (s.Call, s.ReadElement, s.WriteElement, s.SetValid, s.Place, s.SetFlag, s.WaitFlag, s.PipeBarrier)


class InvalidProgram(AssertionError):
    """A fault of the compiler's, never of a kernel's author."""


def verified(stage: Stage) -> Callable[[Callable[_P, s.Program]], Callable[_P, s.Program]]:
    """Mark a pass whose result is at `stage`."""

    def mark(run: Callable[_P, s.Program]) -> Callable[_P, s.Program]:
        @functools.wraps(run)
        def checked(*arguments: _P.args, **keywords: _P.kwargs) -> s.Program:
            program = run(*arguments, **keywords)
            if os.environ.get("PTOKIT_VERIFY") == "1":
                verify(program, stage, f"after {run.__name__}")
            return program

        return checked

    return mark


def verify(program: s.Program, stage: Stage, when: str = "") -> None:
    scalars = frozenset(parameter for parameter in program.parameters if isinstance(parameter, Expr))
    _Verifier(program, stage, f"{program.name} {when}".rstrip()).block(program.body, scalars, {})


class _Verifier:
    def __init__(self, program: s.Program, stage: Stage, title: str) -> None:
        self.stage, self.misplaced, self.title = stage, stage.value, title
        # A rewriting for a chip may pass a tile to an instruction as the same bytes in another type.
        self.types_agree = not program.rewritten
        self.tensors = {parameter for parameter in program.parameters if isinstance(parameter, Tensor)}

    def require(self, problems: Iterator[str], statement: s.Statement) -> None:
        for problem in problems:
            line = f" (line {statement.location.line})" if statement.location else ""
            raise InvalidProgram(f"{self.title}: {problem}, in {format_statement(statement)}{line}")

    def block(self, block: s.Block, defined: Defined, exits: dict[object, list[Defined]]) -> list[Defined]:
        """What is defined at the block's end, or no entry if that is never reached. `exits` collects its jumps."""
        for at, statement in enumerate(block):
            self.require(self.problems(statement, defined), statement)
            if isinstance(statement, s.Jump):
                target = statement.label if isinstance(statement, s.Leave) else type(statement)
                self.require(_jump_problems(target is s.Return or target in exits, at == len(block) - 1), statement)
                exits.get(target, []).append(defined)
                return []
            ends = self.after(statement, defined, exits)
            if not ends:
                return []
            defined = frozenset.intersection(*ends) if len(ends) > 1 else ends[0]
        return [defined]

    def after(self, statement: s.Statement, defined: Defined, exits: dict[object, list[Defined]]) -> list[Defined]:
        left: list[Defined] = []
        match statement:
            case s.Assign() | s.ReadElement():
                return [defined | {statement.variable}]
            case s.Declare():
                return [defined | {statement.tile}]
            case s.OpenFifo():
                return [defined | {statement.fifo}]
            case s.Halves():
                for block in statement.blocks():
                    self.block(block, defined, {})
            case s.If():
                return [end for block in statement.blocks() for end in self.block(block, defined, exits)]
            case s.For():
                self.block(statement.body, defined | {statement.variable}, exits | {s.Break: [], s.Continue: []})
            case s.Loop():
                self.block(statement.body, defined, exits | {s.Break: left, s.Continue: []})
                return left
            case s.Scope():
                return self.block(statement.body, defined, exits | {statement.label: left}) + left
            case primitives.Fused():
                inside = defined
                for step in statement.steps:
                    self.require(self.problems(step, inside), step)
                    inside |= {step.variable} if isinstance(step, primitives.Let) else set()
        return [defined]

    def problems(self, statement: s.Statement, defined: Defined) -> Iterator[str]:
        if isinstance(statement, self.misplaced):
            yield f"a {type(statement).__name__} does not belong at stage {self.stage.name}"
        parts = _parts([value for name, value in vars(statement).items() if name not in ("variable", "location")])
        loaded = [load.payload for part in parts if isinstance(part, Expr) for load in part.loads]
        if loaded and self.stage is Stage.INSTRUCTIONS:
            yield "only lowering may put a load in an expression"
        for part in parts + _parts(loaded):
            if isinstance(part, Expr):
                yield from self.leaf_problems(part, defined, isinstance(statement, primitives.Primitive))
            elif isinstance(part, s.Condition):
                yield from _condition_problems(part)
            elif isinstance(part, View | Window):
                yield from self.view_problems(part)
            elif part not in defined and self.stage is Stage.INSTRUCTIONS and not isinstance(statement, s.Declare):
                yield f"the tile {part} may not have been declared"
        if isinstance(statement, s.FifoCall) and statement.fifo not in defined:
            yield f"the FIFO {statement.fifo.name} may not have been opened"
        if isinstance(statement, primitives.Primitive):
            yield from _primitive_problems(statement)
        elif isinstance(statement, s.Call):
            yield from _call_problems(statement, self.types_agree)
        else:
            yield from _scalar_problems(statement)

    def leaf_problems(self, expr: Expr, defined: Defined, in_primitive: bool) -> Iterator[str]:
        for leaf in expr.leaves:
            if leaf.op == "var" and leaf not in defined:
                yield f"the variable {leaf} may be read before it is assigned"
            elif leaf.op == "valid" and self.stage is Stage.LOWERED:
                yield "a valid extent has not been lowered"
            elif leaf.op == "valid" and self.stage is Stage.INSTRUCTIONS and leaf.payload[0] not in defined:
                yield f"the tile {leaf.payload[0]} may not have been declared"
            elif leaf.op in ("extent", "stride") and not self.knows(leaf.payload[0]):
                yield f"the tensor {leaf.payload[0]} is not a parameter"
            elif leaf.op in ("row", "col", "acc", "item") and not in_primitive:
                yield f"{leaf} has no meaning outside a primitive"

    def knows(self, tensor: Tensor) -> bool:
        return tensor in self.tensors or isinstance(tensor, Entry)

    def view_problems(self, view: View | Window) -> Iterator[str]:
        if view.tensor not in self.tensors and not isinstance(view.tensor, Overlay | Entry):
            yield f"the tensor {view.tensor} is not a parameter"
        if self.stage is (Stage.LOWERED if isinstance(view, View) else Stage.INSTRUCTIONS):
            yield f"a {type(view).__name__} does not belong at stage {self.stage.name}"
        if isinstance(view, View) and (len(view.origin), len(view.axes), len(view.shape)) != (view.tensor.rank, 2, 2):
            yield f"a view of {view.name} needs two axes, and an origin along each of the tensor's"


def _parts(values: Iterable[Any]) -> list[Expr | s.Condition | Memory]:
    """Whatever these fields of a statement hold that has rules of its own."""
    parts: list[Expr | s.Condition | Memory] = []
    for value in values:
        if isinstance(value, (Expr, s.Condition, Tile, View, Window)):
            parts.append(value)
        if isinstance(value, (tuple, dict)):
            parts += _parts(value.values() if isinstance(value, dict) else value)
    return parts


def _jump_problems(has_target: bool, is_last: bool) -> Iterator[str]:
    if not has_target:
        yield "a jump has nothing around it to leave"
    if not is_last:
        yield "a jump is not the last statement of its block"


def _condition_problems(condition: s.Condition) -> Iterator[str]:
    gaps = sum(name is not None for _, name, _, _ in string.Formatter().parse(condition.message))
    if condition.holds.dtype != BOOL:
        yield "a condition is not a bool"
    if gaps > len(condition.values) or len(condition.values) > s.MOST_SHOWN_VALUES:
        yield f"a message with {gaps} gaps has {len(condition.values)} values"


def _scalar_problems(statement: s.Statement) -> Iterator[str]:
    match statement:
        case s.Assign() if statement.variable.op != "var" or statement.variable.dtype != statement.value.dtype:
            yield f"a {statement.value.dtype} is assigned to something other than a variable of that type"
        case s.If() if statement.condition.dtype != BOOL:
            yield "a condition is not a bool"
        case s.For() if statement.step is ZERO:
            yield "a loop's step is 0"
        case s.For() | s.SetValid() if any(expr.dtype != I64 for expr in primitives.expressions(statement)):
            yield "a bound or an extent is not an int64"


def _call_problems(call: s.Call, types_agree: bool) -> Iterator[str]:
    form, arguments = call.form, call.arguments
    if form.declared(arguments).keys() != {part.name for part in form.parts}:
        yield f"the arguments are not those of {form}"
    for operand in form.operands:
        value = arguments[operand.name]
        if not isinstance(value, {"tile": Tile, "view": View, "scalar": Expr}[operand.kind.value]):
            yield f"{operand.name} is not a {operand.kind.value}"
        if isinstance(value, Tile) and value.loc not in operand.locations:
            yield f"{operand.name} cannot be in the {value.loc.name} buffer"
        like = arguments[operand.like] if operand.like and types_agree and not isinstance(value, Expr) else value
        if value.dtype != like.dtype:
            yield f"{operand.name} and {operand.like} differ in type"


def _primitive_problems(step: primitives.Primitive) -> Iterator[str]:
    if any(x.dtype != I64 or x.loads or not x.leaves.isdisjoint((ROW, COL)) for x in (step.rows, step.cols)):
        yield "an extent is not an int64 that is fixed before the loop"
    storing = (primitives.Map, primitives.Scatter, primitives.Reduce, primitives.Scan, primitives.Compress)
    if isinstance(step, storing) and step.value.dtype != lane_type(step.dst.dtype):
        yield f"a {step.value.dtype} is stored in {step.dst.name}, which holds {step.dst.dtype}"
    match step:
        case primitives.Map(dst=Tile()):
            if not step.keep and not (step.row is step.col is ZERO):
                yield "a Map at an offset must keep the rest of its tile"
        case primitives.PackBits():
            if step.value.dtype != BOOL or step.dst.dtype not in ((U8, U32) if step.spare is FALSE else (U8,)):
                yield "bools are packed into uint8, or into uint32 with the spare bits clear"
        case primitives.Reduce() | primitives.Scan():
            folded = {leaf.op for leaf in step.combine.leaves} <= {"acc", "item"} and step.identity.is_const
            if not folded or not step.combine.dtype == step.identity.dtype == step.value.dtype:
                yield "a fold combines acc and item, from a constant, all of its value's type"
        case primitives.Compress():
            if any(node.payload is step.dst for expr in (step.value, step.where) for node in nodes(expr)):
                yield "a Compress reads its own destination"
        case primitives.Histogram() if (step.dst.dtype, step.bins.dtype) != (U32, U16):
            yield "a Histogram counts uint16 bins in uint32"
        case primitives.Sort() | primitives.Merge() if step.dst.dtype not in (I32, I64):
            yield "keys are int32 or int64"
        case primitives.Matmul():
            yield from _product_problems(step)
        case primitives.Fused():
            yield from _loop_problems(step)


def _product_problems(step: primitives.Matmul) -> Iterator[str]:
    if any(factor.op != "load" or factor.payload is step.dst for factor in (step.left, step.right)):
        yield "a factor is not the load of a buffer other than the sum"
        return
    dtype, total = step.left.payload.dtype, step.dst.dtype
    if dtype != step.right.payload.dtype or (dtype != total and (dtype, total) not in step.WIDENINGS):
        yield "the factors differ in type, or cannot be widened to the sum's"


def _loop_problems(loop: primitives.Fused) -> Iterator[str]:
    if not all(
        isinstance(step, (primitives.Let, *primitives.FUSIBLE)) or primitives.counts(step) for step in loop.steps
    ):
        yield "a loop has a step that cannot be fused"
    if any(step.rows is not loop.rows or step.cols is not loop.cols for step in loop.steps):
        yield "a step's extents are not its loop's"
    totals = [step for step in loop.steps if isinstance(step, primitives.Reduce | primitives.Compress)]
    if len({step.axis if isinstance(step, primitives.Reduce) else 1 for step in totals}) > 1:
        yield "a loop folds both rows and columns"
    for total in totals:
        results = {effect.buffer for effect in effects(total) if effect.writes}
        if any(effect.buffer in results for step in loop.steps if step is not total for effect in effects(step)):
            yield "a step touches a result that is complete only when the loop ends"
