"""Collect the IR statements of one kernel."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from ptokit import ir
from ptokit.errors import Fault, Location
from ptokit.lang.compile_time.captures import Captures
from ptokit.lang.compile_time.ownership import Ownership
from ptokit.lang.compile_time.running import Python
from ptokit.lang.limits import Budget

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
    def __init__(
        self,
        target: str | None,
        manual: bool,
        lenient: bool = False,
        captures: Captures | None = None,
        core: ir.CoreKind | None = None,
        devices: int | None = None,
    ) -> None:
        self.target = target
        self.manual = manual
        self.lenient = lenient  # Calls may use what the target lacks, since a pass will rewrite or refuse them.
        self.core = core  # The kind of core whose half this is.
        self.devices = devices
        self.block: ir.Block = []
        self.calls = 0
        self.location: Location | None = None
        self.definitions: dict[ir.Expr, ir.Expr] = {}
        self.namers: dict[ir.Tile, int] = {}  # The inlining depth of the function that named each tile.
        self.temporaries: set[ir.Tile] = set()  # The tiles that expressions made.
        self.elementwise: set[ir.Tile] = set()  # Those of them that could be computed in the place of a source.
        self.outer_blocks: list[ir.Block] = []  # Those around `block`.
        self.loop: ir.Nest | None = None  # The innermost run-time loop.
        self.scopes: tuple[Exit, ...] = ()  # The places that can be jumped to from here, in any function.
        self.depth = 0  # Of inlining.
        self.ownership = Ownership(self)
        self.python = Python(captures or Captures(), self.ownership)
        # Generators of compile-time values: those to unroll, those inlined so far, and those being inlined.
        self.unrolled_generators: Collection[object] = ()
        self.inlined_generators: list[object] = []
        self.open_generators: list[object] = []
        self.budget = Budget()

    def emit(self, statement: AnyStatement) -> AnyStatement:
        statement.location = self.location
        self.block.append(statement)
        self.budget.emitted += 1
        return statement

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[ir.Block]:
        self.outer_blocks.append(self.block)
        self.block = block
        try:
            yield block
        finally:
            self.block = self.outer_blocks.pop()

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

    def check(self, holds: ir.Expr, message: str, *values: ir.Expr) -> None:
        """Have the kernel stop here unless `holds`. The fault is raised now if it is certain and all known."""
        if holds is ir.FALSE and all(value.is_const for value in values):
            raise Fault(message.format(*(value.value for value in values)))
        if holds is not ir.TRUE:
            self.emit(ir.Check(ir.Condition(holds, message, values)))
