"""Where each variable gets its value."""

from __future__ import annotations

from typing import TypeAlias

from ptokit import ir

Loops: TypeAlias = tuple[ir.Nest, ...]


class Definitions:
    """The variables that are assigned in one place only, and the loops around that place."""

    def __init__(self, program: ir.Program) -> None:
        self.places: dict[ir.Expr, tuple[ir.Statement | None, Loops]] = {
            parameter: (None, ()) for parameter in program.parameters if isinstance(parameter, ir.Expr)
        }
        self.changed_in: dict[ir.Expr, set[ir.Nest]] = {}  # For any variable, the loops that assign to it.
        self._seen = set(self.places)
        self._collect(program.body, ())

    def _collect(self, block: ir.Block, loops: Loops) -> None:
        for statement in block:
            inside = (*loops, statement) if isinstance(statement, ir.For | ir.Loop) else loops
            if isinstance(statement, ir.Assign | ir.ReadElement | ir.For):
                if statement.variable in self._seen:
                    self.places.pop(statement.variable, None)
                else:
                    self.places[statement.variable] = statement, inside
                self._seen.add(statement.variable)
                self.changed_in.setdefault(statement.variable, set()).update(inside)
            for nested in statement.blocks():
                self._collect(nested, inside)

    def is_settled(self, *exprs: ir.Expr) -> bool:
        """Whether the expressions have one value throughout a core's run."""
        return all(
            leaf in self.places and not self.places[leaf][1] if leaf.op == "var" else leaf.op != "valid"
            for expr in exprs
            for leaf in expr.leaves
        )
