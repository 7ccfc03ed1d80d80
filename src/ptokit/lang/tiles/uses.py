"""Which tiles a statement touches, and small edits of the blocks that the front end has just written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ptokit import ir
from ptokit.lang.builder import Builder
from ptokit.lang.tiles.kinds import Product, Rebind, TileWindow
from ptokit.passes.rewriting import with_expressions

_SCALAR = (ir.Assign, ir.Check, ir.If, ir.Nest, ir.Jump)


def _parts(statement: ir.Statement) -> tuple[list[ir.Tile], list[ir.Expr]]:
    """A statement's tiles and expressions, in order. Every pass asks for these, so it is written to be quick."""
    if type(statement) is ir.Assign:
        return [], [statement.variable, statement.value]
    if type(statement) is ir.Check:
        return [], [statement.condition.holds, *statement.condition.values]
    if type(statement) is ir.Declare:
        return [statement.tile], []
    if type(statement) is ir.SetValid:
        return [statement.tile], [statement.rows, statement.cols]
    tiles, expressions = [], []
    pending = [value for name, value in vars(statement).items() if name != "location"][::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, ir.Expr):
            expressions.append(value)
        elif isinstance(value, ir.Tile):
            tiles.append(value)
        elif isinstance(value, tuple):
            pending += value[::-1]
        elif type(value) is dict:
            pending += reversed(value.values())
    return tiles, expressions


def operands_of(statement: ir.Statement) -> list[ir.Tile]:
    """The tiles that a statement names, without those of nested statements."""
    if isinstance(statement, Rebind):
        return [tile.tile if isinstance(tile, TileWindow) else tile for pair in statement.pairs for tile in pair]
    return [] if isinstance(statement, _SCALAR) else _parts(statement)[0]


def expressions_of(statement: ir.Statement) -> list[ir.Expr]:
    return _parts(statement)[1]


def measured_by(statement: ir.Statement) -> set[ir.Tile]:
    """The tiles whose valid extents appear in a statement's expressions."""
    return {leaf.payload[0] for expr in _parts(statement)[1] for leaf in expr.leaves if leaf.op == "valid"}


def mentioned_by(statement: ir.Statement) -> list[ir.Tile]:
    """`operands_of` and `measured_by` together, in one walk."""
    if isinstance(statement, Rebind):
        return operands_of(statement)
    tiles, expressions = _parts(statement)
    return tiles + [leaf.payload[0] for expr in expressions for leaf in expr.leaves if leaf.op == "valid"]


def effects_of(statement: ir.Statement) -> Iterable[ir.Effect]:
    if isinstance(statement, Product):
        factors = (ir.Effect(tile, True, False) for tile in (statement.left, statement.right))
        return (ir.Effect(statement.dst, False, True), *factors)
    return ir.effects(statement)


def with_tiles(statement: ir.Statement, tiles: Mapping[ir.Tile, ir.Tile]) -> ir.Statement:
    """A copy of a statement without blocks, in which some tiles stand in for others."""

    def renamed(value: Any) -> Any:
        if isinstance(value, ir.Tile):
            return tiles.get(value, value)
        if isinstance(value, dict):
            return {key: renamed(part) for key, part in value.items()}
        return type(value)(map(renamed, value)) if type(value) in (tuple, list) else value

    extents = {
        old: new
        for tile in measured_by(statement) & tiles.keys()
        for old, new in ((tile.rows, tiles[tile].rows), (tile.cols, tiles[tile].cols))
    }
    changed = with_extents(statement, extents)
    vars(changed).update(renamed(vars(changed)))
    return changed


def with_extents(statement: ir.Statement, extents: dict[ir.Expr, ir.Expr]) -> ir.Statement:
    def change(expr: ir.Expr) -> ir.Expr:
        found = {leaf: extents[leaf] for leaf in expr.leaves if leaf in extents}
        return ir.substitute(expr, found) if found else expr

    return with_expressions(statement, change)


def rewrite(builder: Builder, rule: Callable[[ir.Statement], Any]) -> None:
    """Build the kernel again. `rule` emits what takes each statement's place; those with blocks are kept."""

    def rebuild(block: ir.Block) -> None:
        with builder.inside([]) as rebuilt:
            for statement in block:
                builder.location = statement.location
                if not statement.blocks():
                    rule(statement)
                    continue
                rebuilt.append(statement)
                for nested in statement.blocks():
                    rebuild(nested)
        block[:] = rebuilt

    rebuild(builder.block)


def with_paths(block: ir.Block, path: tuple[int, ...] = ()) -> Iterator[tuple[ir.Statement, tuple[int, ...]]]:
    """Every statement with its place: its index, after the index and block number of each statement around it.

    Places compare in source order.
    """
    for index, statement in enumerate(block):
        yield statement, (*path, index)
        for number, nested in enumerate(statement.blocks()):
            yield from with_paths(nested, (*path, index, number))


def enclosing(paths: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    """The place of the first statement that holds one of these places, in the innermost block that holds all."""
    first, last = min(ordered := list(paths)), max(ordered)
    depth = 0
    while depth + 2 < min(len(first), len(last)) and first[depth : depth + 2] == last[depth : depth + 2]:
        depth += 2
    return first[: depth + 1]
