"""Collect the IR statements of one kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from ptokit import ir
from ptokit.errors import Fault, Location

if TYPE_CHECKING:
    from ptokit.lang.joins import Edge

AnyStatement = TypeVar("AnyStatement", bound=ir.Statement)
_MOST_NESTING = 16  # Of an unnamed expression. Every pass recurses through one.


@dataclass(eq=False)
class Exit:
    """A place that `return`, `break` or `continue` jumps to, and the paths that do."""

    jump: Callable[[], ir.Jump] | None = None  # By default, leave a Scope labelled with this object.
    edges: list[Edge] = field(default_factory=list)


class Builder:
    def __init__(self, target: str | None, manual: bool, lenient: bool = False) -> None:
        self.target = target
        self.manual = manual
        self.lenient = lenient  # Calls may use what the target lacks, since a pass will rewrite or refuse them.
        self.block: ir.Block = []
        self.calls = 0
        self.location: Location | None = None
        self.definitions: dict[ir.Expr, ir.Expr] = {}
        self.namers: dict[ir.Tile, int] = {}  # The inlining depth of the function that named each tile.
        self.temporaries: set[ir.Tile] = set()  # The tiles that expressions made.
        self.elementwise: set[ir.Tile] = set()  # Those of them that could be computed in the place of a source.
        self.scopes: tuple[Exit, ...] = ()  # The ends of the helpers and unrolled loops being translated.
        # The lists, dicts and sets that the kernel made, by id, each with the block and scopes that made it.
        self._containers: dict[int, tuple[object, ir.Block, tuple[Exit, ...]]] = {}

    def emit(self, statement: AnyStatement) -> AnyStatement:
        statement.location = self.location
        self.block.append(statement)
        return statement

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[ir.Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def name(self, name: str, value: ir.Expr) -> ir.Expr:
        """A variable that holds the value as it is now."""
        if value.op in ("var", "const"):
            return value
        variable = ir.variable(name, value.dtype)
        self.emit(ir.Assign(variable, value))
        self.definitions[variable] = value
        return variable

    def fold(self, combine: Callable[[ir.Expr, ir.Expr], ir.Expr], values: list[ir.Expr]) -> ir.Expr:
        """Combine any number of values from left to right."""
        total = values[0]
        for count, value in enumerate(values[1:], 1):
            total = combine(total if count % _MOST_NESTING else self.name("partial", total), value)
        return total

    def made(self, container: Any) -> None:
        self._containers.setdefault(id(container), (container, self.block, self.scopes))

    def require_mutable(self, container: Any) -> None:
        """A container changes when compiling, so only where every run-time path that made it arrives."""
        _, block, scopes = self._containers.get(id(container), (None, None, ()))
        if block is not self.block or any(scope.edges for scope in self.scopes if scope not in scopes):
            raise Fault(
                f"this {type(container).__name__} was made outside the kernel, or before a run-time branch, loop or "
                "jump that may skip this line, so it cannot change here; keep the values in a tile or a tuple"
            )

    def check(self, holds: ir.Expr, message: str, *values: ir.Expr) -> None:
        """Have the kernel stop here unless `holds`. The fault is raised now if it is certain and all known."""
        if holds is ir.FALSE and all(value.is_const for value in values):
            raise Fault(message.format(*(value.value for value in values)))
        if holds is not ir.TRUE:
            self.emit(ir.Check(ir.Condition(holds, message, values)))
