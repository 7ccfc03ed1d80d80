"""Give names one value again where run-time paths meet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ptokit import ir
from ptokit.dtypes import I64
from ptokit.errors import Location
from ptokit.lang import scalars

Names: TypeAlias = dict[str, Any]


class Unusable(NamedTuple):
    """Stands for a name that has no one value here. Reading it is the fault."""

    reason: str


UNSET = Unusable("is not set on every path that reaches here; give it a value before the branch or loop")
VARYING = Unusable(
    "changes in a run-time branch or loop, where only numbers, events and tuples of them may change; "
    "use one name for each tile, or write the loop as `for _ in tuple(range(n))`, which is unrolled"
)


class Edge(NamedTuple):
    """A path into a join: the end of `block`, with the names as they stand there."""

    block: ir.Block
    names: Names
    location: Location | None

    def assign(self, moves: Sequence[tuple[ir.Expr, ir.Expr]]) -> None:
        """Add simultaneous assignments to the end of the path, ahead of its jump."""
        moves = [(variable, value) for variable, value in moves if value is not variable]
        early: list[ir.Statement] = []
        late: list[ir.Statement] = []
        overwritten: set[ir.Expr] = set()
        for variable, value in moves:
            if value.leaves & overwritten:
                saved = ir.variable(f"next_{variable.payload}", variable.dtype)
                early.append(ir.Assign(saved, value, location=self.location))
                value = saved
            late.append(ir.Assign(variable, value, location=self.location))
            overwritten.add(variable)
        end = len(self.block) - bool(self.block and isinstance(self.block[-1], ir.Jump))
        self.block[end:end] = early + late


def is_record(value: Any) -> bool:
    return isinstance(value, tuple) and not isinstance(value, ir.View | Unusable)


def _is_event(value: Any) -> bool:
    return value is None or isinstance(value, ir.Event)


def rebuild_record(record: Any, parts: list[Any]) -> Any:
    return record._make(parts) if hasattr(record, "_make") else tuple(parts)


def _same(a: Any, b: Any) -> bool:
    if scalars.is_scalar(a) and scalars.is_scalar(b):
        return type(a) is type(b) and scalars.lift(a) is scalars.lift(b)
    return a is b or (isinstance(a, str) and a == b)


def holder(name: str, values: Sequence[Any], always_new: bool = False) -> Any:
    """Something that can stand for each of the values: the one they all are, or new variables."""
    first = values[0]
    if not always_new and all(value is first or _same(value, first) for value in values):
        return first
    if all(map(scalars.is_scalar, values)):
        return ir.variable(name, scalars.common_type(scalars.lift(value).dtype for value in values))
    if all(map(_is_event, values)) and any(value is not None for value in values):
        return ir.Event(ir.variable(name, I64))
    if is_record(first) and all(type(value) is type(first) and len(value) == len(first) for value in values):
        fields = getattr(first, "_fields", range(len(first)))
        columns = zip(fields, zip(*values, strict=True), strict=True)
        parts = [holder(f"{name}_{field}", column, always_new) for field, column in columns]
        return VARYING if any(isinstance(part, Unusable) for part in parts) else rebuild_record(first, parts)
    if all(_same(value, first) for value in values):
        return first
    return next((value for value in values if isinstance(value, Unusable)), VARYING)


def moves_into(target: Any, value: Any) -> list[tuple[ir.Expr, ir.Expr]]:
    if isinstance(target, ir.Expr) and target is not value:
        return [(target, scalars.lift(value).convert(target.dtype))]
    if isinstance(target, ir.Event) and target is not value:
        return [(target.token, ir.ZERO if value is None else value.token)]
    if is_record(target):
        return [move for pair in zip(target, value, strict=True) for move in moves_into(*pair)]
    return []


def holds(target: Any, value: Any) -> bool:
    """Whether a holder can take the value without a change of type."""
    if isinstance(target, ir.Expr) and scalars.is_scalar(value):
        return scalars.common_type([target.dtype, scalars.lift(value).dtype]) == target.dtype
    if isinstance(target, ir.Event):
        return _is_event(value)
    if is_record(target):
        return type(value) is type(target) and len(value) == len(target) and all(map(holds, target, value))
    return isinstance(target, Unusable) or _same(target, value)


def connect(edge: Edge, holders: Names) -> None:
    edge.assign([move for name, held in holders.items() for move in moves_into(held, edge.names.get(name))])


def join(edges: Sequence[Edge]) -> Names:
    """The names after the paths meet."""
    if len(edges) == 1:
        return edges[0].names
    every_name = dict.fromkeys(name for edge in edges for name in edge.names)
    joined = {name: holder(name, [edge.names.get(name, UNSET) for edge in edges]) for name in every_name}
    changed = {name: held for name, held in joined.items() if held is not edges[0].names.get(name)}
    for edge in edges:
        connect(edge, changed)
    return joined
