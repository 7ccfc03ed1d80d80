"""Copy a block with changes, leaving the original as it was."""

import dataclasses
from collections.abc import Callable, Iterable

from ptokit import ir


def with_blocks(statement: ir.Statement, change: Callable[[ir.Block], ir.Block]) -> ir.Statement:
    """The statement with `change` applied to each block nested directly in it."""
    if isinstance(statement, ir.If):
        return dataclasses.replace(statement, then=change(statement.then), otherwise=change(statement.otherwise))
    if isinstance(statement, ir.Nest):
        return dataclasses.replace(statement, body=change(statement.body))
    return statement


def rewritten(block: ir.Block, rule: Callable[[ir.Statement, ir.Statement], Iterable[ir.Statement]]) -> ir.Block:
    """`rule` gets each statement, and a copy whose nested blocks are done, and gives what takes its place."""

    def change(nested: ir.Block) -> ir.Block:
        return [new for statement in nested for new in rule(statement, with_blocks(statement, change))]

    return change(block)
