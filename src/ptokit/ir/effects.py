"""Which buffers a statement reads and writes."""

from collections.abc import Iterator
from typing import NamedTuple

from ptokit.ir.memory import Buffer, Tensor, Tile, View
from ptokit.ir.statements import Call, Program, ReadElement, Statement, WriteElement, walk


class Effect(NamedTuple):
    """A write that does not also read replaces a tile: the rest of it becomes undefined."""

    buffer: Buffer
    reads: bool
    writes: bool


def effects(statement: Statement) -> Iterator[Effect]:
    """The accesses of one instruction or element access, without those of nested statements."""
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


def written_tensors(program: Program) -> set[Tensor]:
    return {
        effect.buffer.tensor
        for statement in walk(program.body)
        for effect in effects(statement)
        if effect.writes and isinstance(effect.buffer, View)
    }
