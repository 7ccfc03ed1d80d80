"""Collect the IR statements of one kernel."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from ptokit import ir
from ptokit.errors import Fault, Location

AnyStatement = TypeVar("AnyStatement", bound=ir.Statement)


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
        # The lists, dicts and sets that the kernel made, by id, each with the block that made it.
        self.containers: dict[int, tuple[object, ir.Block]] = {}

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

    def check(self, holds: ir.Expr, message: str, *values: ir.Expr) -> None:
        """Have the kernel stop here unless `holds`. The fault is raised now if it is certain and all known."""
        if holds is ir.FALSE and all(value.is_const for value in values):
            raise Fault(message.format(*(value.value for value in values)))
        if holds is not ir.TRUE:
            self.emit(ir.Check(ir.Condition(holds, message, values)))
