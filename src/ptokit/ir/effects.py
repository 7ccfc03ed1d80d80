"""Which buffers a statement reads and writes."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from ptokit.ir import primitives
from ptokit.ir.cores import Entry
from ptokit.ir.devices import Locking
from ptokit.ir.expr import Expr
from ptokit.ir.memory import Memory, Tensor, Tile, View, Window
from ptokit.ir.statements import (
    Assign,
    Call,
    Check,
    Declare,
    If,
    OpenFifo,
    Pop,
    Program,
    Push,
    ReadElement,
    Statement,
    SyncAll,
    WriteElement,
    walk,
)

_T = TypeVar("_T")
_LOADING = (Assign, Check, If, primitives.Primitive)  # The statements whose expressions may read memory.


class Effect(NamedTuple):
    """A write that does not also read replaces a tile: the rest of it becomes undefined."""

    buffer: Memory
    reads: bool
    writes: bool


def effects(statement: Statement) -> Iterator[Effect]:
    """The accesses of one instruction, element access or primitive, without those of nested statements."""
    if type(statement) is Assign:  # Half of all statements, so it is worth a case of its own.
        for load in statement.value.loads:
            yield Effect(load.payload, True, False)
    elif isinstance(statement, primitives.Fused):
        for step in statement.steps:
            yield from effects(step)
    elif isinstance(statement, _LOADING):
        for expr in primitives.expressions(statement):
            for load in expr.loads:
                yield Effect(load.payload, True, False)
        if isinstance(statement, primitives.Primitive):
            yield from operands_of(statement)
    elif isinstance(statement, Declare):
        return
    elif isinstance(statement, Call):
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
    elif isinstance(statement, Push | Pop) and isinstance(statement.operand, Tile):
        yield Effect(statement.operand, statement.produces, not statement.produces)
    elif isinstance(statement, OpenFifo) and statement.ring:
        yield Effect(statement.ring, True, True)
    elif isinstance(statement, SyncAll) and statement.counter:
        yield Effect(statement.counter, True, True)


def operands_of(step: Statement) -> list[Effect]:
    """The buffers that a primitive names outside its expressions."""
    match step:
        case primitives.Map():
            return [Effect(step.dst, step.keep, True)]
        case primitives.PackBits() | primitives.Reduce() | primitives.Scan():
            return [Effect(step.dst, False, True)]
        case primitives.Compress():
            return [Effect(step.dst, False, True), Effect(step.count, False, True)]
        case primitives.Scatter():
            return [Effect(step.dst, True, True), *([Effect(step.previous, False, True)] if step.previous else [])]
        case primitives.Histogram():
            return [Effect(step.dst, False, True), Effect(step.bins, True, False)]
        case primitives.Prefetch():
            return [Effect(step.src, True, False)]
        case primitives.Sort():
            return [Effect(step.dst, True, True)]
        case primitives.Merge():
            return [Effect(step.dst, False, True), Effect(step.left, True, False), Effect(step.right, True, False)]
        case primitives.Matmul():
            return [Effect(step.dst, step.adds, True), *([Effect(step.out, False, True)] if step.out else [])]
    return []


def storage_of(buffer: Memory) -> Tile | int:
    """Two buffers can share bytes only if this is the same for both."""
    return buffer if isinstance(buffer, Tile) else buffer.tensor.memory


def surviving(known: dict[Expr, _T], written: Memory) -> dict[Expr, _T]:
    """The entries whose expression keeps its value when a buffer is written."""
    changed = storage_of(written)
    return {expr: entry for expr, entry in known.items() if all(storage_of(x.payload) != changed for x in expr.loads)}


def leaves_of(statement: Statement) -> set[Expr]:
    """The variables and other leaves that a lowered statement mentions, without those of nested statements."""
    parts = [statement, *statement.steps] if isinstance(statement, primitives.Fused) else [statement]
    held = [expr for part in parts for expr in primitives.expressions(part)]
    for buffer, _, _ in effects(statement):
        if isinstance(buffer, Window):
            held += [buffer.start, buffer.row_stride, buffer.col_stride]
    return {leaf for expr in held for leaf in expr.leaves}


def synchronises(program: Program) -> bool:
    return any(isinstance(statement, SyncAll | Locking) for statement in walk(program.body))


def multiplies(program: Program) -> bool:
    """Whether a lowered program has a matrix product."""
    return any(isinstance(statement, primitives.Matmul) for statement in walk(program.body))


def written_tensors(program: Program) -> set[Tensor]:
    written = {
        effect.buffer.tensor
        for statement in walk(program.body)
        for effect in effects(statement)
        if effect.writes and not isinstance(effect.buffer, Tile)
    }
    return {tensor.ring if isinstance(tensor, Entry) else tensor for tensor in written}
