"""Which buffers a statement reads and writes."""

from collections.abc import Iterator
from typing import NamedTuple

from ptokit.ir import primitives
from ptokit.ir.memory import Memory, Tensor, Tile, View
from ptokit.ir.statements import Assign, Call, Check, If, Program, ReadElement, Statement, WriteElement, walk


class Effect(NamedTuple):
    """A write that does not also read replaces a tile: the rest of it becomes undefined."""

    buffer: Memory
    reads: bool
    writes: bool


def effects(statement: Statement) -> Iterator[Effect]:
    """The accesses of one instruction, element access or primitive, without those of nested statements."""
    if isinstance(statement, Call):
        for operand in statement.form.operands:
            value = statement.arguments[operand.name]
            if isinstance(value, Tile | View):
                yield Effect(value, operand.access.reads, operand.access.writes)
        if statement.arguments.get("tmp") is not None:
            yield Effect(statement.arguments["tmp"], False, True)
    elif isinstance(statement, ReadElement):
        yield Effect(statement.buffer, True, False)
    elif isinstance(statement, WriteElement):
        yield Effect(statement.buffer, isinstance(statement.buffer, Tile), True)
    elif isinstance(statement, primitives.Fused):
        for step in statement.steps:
            yield from effects(step)
    elif isinstance(statement, primitives.Primitive | Assign | Check | If):
        for expr in primitives.expressions(statement):
            for load in expr.loads:
                yield Effect(load.payload, True, False)
        for name, value in vars(statement).items():
            if name in ("bins", "left", "right"):
                yield Effect(value, True, False)
            elif name in ("dst", "count", "previous") and value is not None:
                yield Effect(value, name == "dst" and _keeps_destination(statement), True)


def _keeps_destination(statement: Statement) -> bool:
    if isinstance(statement, primitives.Map):
        return statement.keep
    return isinstance(statement, primitives.Scatter | primitives.Sort | primitives.Matmul)


def written_tensors(program: Program) -> set[Tensor]:
    return {
        effect.buffer.tensor
        for statement in walk(program.body)
        for effect in effects(statement)
        if effect.writes and isinstance(effect.buffer, View)
    }
