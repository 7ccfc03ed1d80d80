"""The variables and tiles that a statement names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeAlias

from ptokit import ir

Thing: TypeAlias = ir.Expr | ir.Tile


def things_in(value: Any) -> Iterator[Thing]:
    if isinstance(value, ir.Expr):
        yield from (leaf.payload[0] if leaf.op == "valid" else leaf for leaf in ir.nodes(value) if not leaf.args)
    elif isinstance(value, ir.Tile):
        yield value
    elif isinstance(value, tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from things_in(part)


def subject(statement: ir.Statement) -> Thing | None:
    """The variable or tile that a statement only sets up, so that it can go if nothing else names that."""
    if isinstance(statement, ir.Assign | ir.ReadElement):
        return statement.variable
    return statement.tile if isinstance(statement, ir.Declare | ir.Place | ir.SetValid) else None


def mentions(statement: ir.Statement) -> list[Thing]:
    """The tiles and leaves that a statement names, without those of its blocks."""
    return [thing for value in vars(statement).values() for thing in things_in(value)]


def mentioned_in(block: ir.Block) -> Counter[Thing]:
    return Counter(thing for step in ir.walk(block) for thing in mentions(step))


def changed_by(statement: ir.Statement) -> list[Thing]:
    """The variables and tiles that a statement sets up or writes, without those of its blocks."""
    own = statement.variable if isinstance(statement, ir.For) else subject(statement)
    written = (buffer for buffer, _, writes in ir.effects(statement) if writes and isinstance(buffer, ir.Tile))
    return [*([] if own is None else [own]), *written]
