"""Turn what the front end wrote for tile values into plain IR, once the whole kernel is known."""

from __future__ import annotations

from ptokit import ir
from ptokit.errors import Fault, KernelError
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, uses
from ptokit.lang.tiles.choices import resolve_choices
from ptokit.lang.tiles.copies import resolve_copies
from ptokit.lang.tiles.kinds import Joined, Product, Rebind, TileWindow
from ptokit.lang.tiles.products import stage_products
from ptokit.passes.latches import with_latch_checks


def finish(builder: Builder) -> None:
    kinds = set(map(type, ir.walk(builder.block)))
    try:
        if Rebind in kinds:
            _resolve_names(builder)
        if Product in kinds:
            stage_products(builder)
    except Fault as fault:
        raise KernelError(str(fault), builder.location) from None
    if builder.temporaries:
        _drop_idle_regions(builder)
    builder.block = with_latch_checks(builder.block, builder.target)


def _needed(block: ir.Block) -> set[ir.Tile]:
    """The tiles that something uses, if only through a name that stands for them."""
    needed: list[ir.Tile] = []
    sources: dict[ir.Tile, list[ir.Tile]] = {}
    for statement in ir.walk(block):
        if isinstance(statement, Rebind):
            named = uses.operands_of(statement)
            for target, source in zip(named[::2], named[1::2], strict=True):
                sources.setdefault(target, []).append(source)
        else:
            needed += uses.mentioned_by(statement)
    for tile in needed:
        needed += sources.pop(tile, ())
    return set(needed)


def _resolve_names(builder: Builder) -> None:
    needed = _needed(builder.block)
    windows: dict[ir.Tile, ir.Tile] = {}

    def tile_for(source: ir.Tile | TileWindow) -> ir.Tile:
        tile = emitting.as_tile(builder, source)
        if isinstance(source, TileWindow):
            windows[tile] = source.tile
        return tile

    def keep_needed(statement: ir.Statement) -> None:
        if not isinstance(statement, Rebind):
            builder.block.append(statement)
        elif pairs := [(target, tile_for(source)) for target, source in statement.pairs if target in needed]:
            builder.emit(Rebind([*pairs], statement.copies))

    uses.rewrite(builder, keep_needed)
    if any(isinstance(tile, Joined) for tile in needed):
        resolve_choices(builder)
    resolve_copies(builder, windows)


def _drop_idle_regions(builder: Builder) -> None:
    """An extent that is only ever its tile's capacity is a constant, and needs neither setting nor checking."""
    given: list[tuple[ir.Expr, ir.Expr]] = []
    named: dict[ir.Expr, ir.Expr] = {}
    for statement in ir.walk(builder.block):
        if isinstance(statement, ir.Assign) and statement.variable in builder.definitions:
            named[statement.variable] = statement.value
        elif isinstance(statement, ir.SetValid):
            given += ((statement.tile.rows, statement.rows), (statement.tile.cols, statement.cols))
    varying: set[ir.Expr] = set()

    def constant(expr: ir.Expr) -> ir.Expr:
        extent = named.get(expr, expr)
        if extent.op != "valid" or extent in varying:
            return expr
        tile, axis = extent.payload
        return ir.const(tile.shape[axis])

    settled = False
    while not settled:
        settled = True
        done: dict[ir.Expr, ir.Expr] = {}
        for extent, value in given:
            if extent not in varying and ir.rewrite(value, constant, done) is not constant(extent):
                varying.add(extent)
                done[extent], settled = extent, False

    def simplify(statement: ir.Statement) -> None:
        if isinstance(statement, ir.SetValid):
            tile = statement.tile
            statement.rows, statement.cols = (ir.rewrite(e, constant, done) for e in (statement.rows, statement.cols))
            if statement.rows is constant(tile.rows) and statement.cols is constant(tile.cols):
                return
        elif isinstance(statement, ir.Check):
            holds = ir.rewrite(statement.condition.holds, constant, done)
            if holds is ir.TRUE:
                return
            statement.condition = statement.condition._replace(holds=holds)
        builder.block.append(statement)

    uses.rewrite(builder, simplify)
