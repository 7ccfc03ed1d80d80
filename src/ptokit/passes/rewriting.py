"""Copy a block with changes, leaving the original as it was."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from ptokit import ir

_S = TypeVar("_S", bound=ir.Statement)


def with_blocks(statement: ir.Statement, change: Callable[[ir.Block], ir.Block]) -> ir.Statement:
    """The statement with `change` applied to each block nested directly in it."""
    if isinstance(statement, ir.If):
        return dataclasses.replace(statement, then=change(statement.then), otherwise=change(statement.otherwise))
    if isinstance(statement, ir.Halves):
        return dataclasses.replace(statement, cube=change(statement.cube), vector=change(statement.vector))
    if isinstance(statement, ir.Nest):
        return dataclasses.replace(statement, body=change(statement.body))
    return statement


def rewritten(block: ir.Block, rule: Callable[[ir.Statement, ir.Statement], Iterable[ir.Statement]]) -> ir.Block:
    """`rule` gets each statement, and a copy whose nested blocks are done, and gives what takes its place."""

    def change(nested: ir.Block) -> ir.Block:
        return [new for statement in nested for new in rule(statement, with_blocks(statement, change))]

    return change(block)


def with_expressions(
    statement: _S, change: Callable[[ir.Expr], ir.Expr], tiles: Mapping[ir.Tile, ir.Tile] | None = None
) -> _S:
    """The statement with `change` applied to each of its own expressions, the variable that it sets included.

    Any of its operands that are among `tiles` are replaced too.
    """

    def changed(value: Any) -> Any:
        if isinstance(value, ir.Expr):
            return change(value)
        if isinstance(value, ir.Tile):
            return tiles.get(value, value) if tiles else value
        if isinstance(value, ir.View | ir.Condition):
            return type(value)(*map(changed, value))
        if isinstance(value, dict):
            return {name: changed(part) for name, part in value.items()}
        return tuple(map(changed, value)) if type(value) is tuple else value

    return dataclasses.replace(statement, **{name: changed(value) for name, value in vars(statement).items()})
