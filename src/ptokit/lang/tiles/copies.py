"""A name that is bound again to a new tile gets one tile of its own, into which each path copies.

Most of those copies then go: two tiles that are never needed at once become one, so `acc = acc + x` adds in place.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from ptokit import ir
from ptokit.errors import KernelError
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, uses
from ptokit.lang.tiles.kinds import Joined, Rebind, region_of
from ptokit.passes.liveness import Liveness

# Pairs of tiles that Python would know as one object. Each is listed both ways round.
_Aliases: TypeAlias = frozenset[tuple[ir.Tile, ir.Tile]]


def _pairs(rebind: Rebind) -> list[tuple[ir.Tile, ir.Tile]]:
    return [(target, source) for target, source in rebind.pairs if isinstance(source, ir.Tile)]


def _needs(tiles: Any) -> frozenset[Any]:
    """What can be live of tiles: a tile stands for its elements, and its `cols` for its valid region."""
    return frozenset(part for tile in tiles for part in (tile, tile.cols))


def _changed(statement: ir.Statement) -> list[Any]:
    if isinstance(statement, ir.SetValid):
        return [statement.tile.cols]
    return [effect.buffer for effect in uses.effects_of(statement) if effect.writes]


def _tile_of(part: Any) -> Any:
    return part.payload[0] if isinstance(part, ir.Expr) else part


class _Copies:
    def __init__(self, builder: Builder, windows: dict[ir.Tile, ir.Tile]) -> None:
        self.builder, self.windows = builder, windows
        self.paths = dict(uses.with_paths(builder.block))
        self.rebinds = [statement for statement in self.paths if isinstance(statement, Rebind)]
        self.tiles = {tile for rebind in self.rebinds for tile in uses.operands_of(rebind)} | {*windows.values()}
        # Most statements mention none of those tiles, and are passed over.
        mentions = {statement: uses.mentioned_by(statement) for statement in self.paths}
        self.mentions = {statement: named for statement, named in mentions.items() if not self.tiles.isdisjoint(named)}
        self.live = Liveness(builder.block, self._summary).after
        self.merged = {tile: tile for tile in self.tiles}
        self.results = set(builder.temporaries)
        self.shared: set[ir.Tile] = set()
        self.declarations: set[ir.Statement] = set()

    def _summary(self, statement: ir.Statement) -> tuple[frozenset[Any], frozenset[Any]]:
        if statement not in self.mentions:
            return frozenset(), frozenset()
        if isinstance(statement, Rebind):
            targets, sources = zip(*statement.pairs, strict=True)
            return _needs(sources), _needs(targets)
        if isinstance(statement, ir.Declare):
            return frozenset(), _needs({statement.tile} & self.tiles)
        used: set[Any] = {tile.cols for tile in uses.measured_by(statement) & self.tiles}
        if isinstance(statement, ir.SetValid):
            return frozenset(used), frozenset((statement.tile.cols,))
        named = self.tiles.intersection(uses.operands_of(statement))
        accesses = [effect for effect in uses.effects_of(statement) if isinstance(effect.buffer, ir.Tile)]
        replaced = {effect.buffer for effect in accesses} - {effect.buffer for effect in accesses if effect.reads}
        return frozenset(used | _needs(named) - replaced), frozenset(replaced)

    def refuse_lost_writes(self, block: ir.Block, aliases: _Aliases, jumps: dict[object, _Aliases]) -> _Aliases:
        """A copy is true to Python unless one of the two tiles changes while the other is still needed."""
        for statement in block:
            if isinstance(statement, ir.Jump):
                label = statement.label if isinstance(statement, ir.Leave) else type(statement)
                jumps[label] = jumps.get(label, frozenset()) | aliases
                return frozenset()
            if isinstance(statement, ir.If):
                then, otherwise = (self.refuse_lost_writes(side, aliases, jumps) for side in statement.blocks())
                aliases = then | otherwise
            elif isinstance(statement, ir.Scope):
                aliases = self.refuse_lost_writes(statement.body, aliases, jumps) | jumps.pop(statement.label, set())
            elif isinstance(statement, ir.Nest):
                aliases = self._after_loop(statement, aliases, jumps)
            elif aliases or isinstance(statement, Rebind) or self.windows:
                aliases = self._after(statement, aliases)
        return aliases

    def _after_loop(self, loop: ir.Nest, aliases: _Aliases, jumps: dict[object, _Aliases]) -> _Aliases:
        outer: dict[object, _Aliases] = {kind: jumps.pop(kind, frozenset()) for kind in (ir.Break, ir.Continue)}
        while True:
            again = self.refuse_lost_writes(loop.body, aliases, jumps) | jumps.pop(ir.Continue, set())
            if again <= aliases:
                break
            aliases |= again
        aliases |= jumps.pop(ir.Break, set())
        jumps.update(outer)
        return aliases

    def _after(self, statement: ir.Statement, aliases: _Aliases) -> _Aliases:
        if isinstance(statement, ir.Declare):
            return frozenset(pair for pair in aliases if statement.tile not in pair)
        if isinstance(statement, Rebind):
            targets = {target for target, _ in statement.pairs}
            stands_for = {tile: tile for pair in aliases for tile in pair if tile not in targets}
            if not statement.copies:
                stands_for |= {source: source for _, source in _pairs(statement) if source not in targets}
                stands_for |= dict(_pairs(statement))
                # A window that was read into a tile for this join is still a part of the tile that it was on.
                for source in self.windows.keys() & stands_for.values():
                    whole = self.windows[source]
                    aliases |= {(source, whole), (whole, source)}
                    stands_for |= {} if whole in targets else {whole: whole}
            named = stands_for.items()
            return frozenset((a, b) for a, x in named for b, y in named if a is not b and (x is y or (x, y) in aliases))
        for part in _changed(statement):
            for tile, other in aliases:
                if tile is _tile_of(part) and (other if part is tile else other.cols) in self.live[statement]:
                    raise KernelError(
                        f"this changes {tile.name}, which may be the same tile as {other.name}, and that is used "
                        "later; but where a run-time branch or loop binds a name to a new tile, the name holds a "
                        "copy. Bind it to a .copy(), or declare all of its tiles before the branch or loop",
                        statement.location,
                    )
        return aliases

    def _clashes(self) -> Iterator[tuple[ir.Tile, Any]]:
        """Pairs that cannot be one tile, since the first is written while the second is needed."""
        previous = None
        for statement in self.mentions:
            live = self.live[statement]
            if isinstance(statement, Rebind):
                for target, source in statement.pairs:
                    yield from ((target, other) for other in map(_tile_of, live) if other is not source)
            elif isinstance(statement, ir.Declare):
                if statement.tile not in self.builder.elementwise:
                    yield from ((statement.tile, _tile_of(other)) for other in live)
            elif not (isinstance(statement, ir.SetValid) and self._starts_elementwise(previous, statement.tile)):
                yield from ((_tile_of(part), _tile_of(other)) for part in _changed(statement) for other in live)
            if isinstance(statement, ir.Call):
                form, arguments = statement.form, statement.arguments
                apart = [*form.distinct, *form.distinct_on_chip, *(("tmp", name) for name in arguments)]
                yield from ((arguments[a], arguments[b]) for a, b in apart if a in arguments)
            previous = statement

    def _starts_elementwise(self, statement: ir.Statement | None, tile: ir.Tile) -> bool:
        return isinstance(statement, ir.Declare) and statement.tile is tile and tile in self.builder.elementwise

    def merge(self) -> None:
        clashes: dict[ir.Tile, set[ir.Tile]] = {tile: set() for tile in self.tiles}
        for a, b in self._clashes():
            if isinstance(a, ir.Tile) and isinstance(b, ir.Tile) and a in clashes and b in clashes:
                clashes[a].add(b)
                clashes[b].add(a)
        groups = {tile: [tile] for tile in self.tiles}
        for rebind in sorted(self.rebinds, key=lambda statement: -len(self.paths[statement])):  # Inner loops first.
            for target, source in _pairs(rebind):
                ours, theirs = groups[target], groups[source]
                alike = all(getattr(target, part) is getattr(source, part) for part in ("loc", "layout", "pad"))
                if ours is not theirs and alike and all(clashes[tile].isdisjoint(theirs) for tile in ours):
                    ours += theirs
                    groups.update(dict.fromkeys(theirs, ours))
        for tile, group in groups.items():  # The best name is the one that the author gave furthest out.
            self.merged[tile] = min(group, key=lambda member: self.builder.namers.get(member, 1 << 30))
            if len(group) > 1:
                self.builder.temporaries.discard(tile)

    def declare(self) -> None:
        """Each tile that is copied into, or stands for several, is declared once, ahead of all of its uses."""
        self.shared = {self.merged[target] for rebind in self.rebinds for target, _ in rebind.pairs}
        places: dict[ir.Tile, list[tuple[int, ...]]] = {}
        for statement, named in self.mentions.items():
            for tile in named:
                if self.merged.get(tile) in self.shared:
                    places.setdefault(self.merged[tile], []).append(self.paths[statement])
        starts = sorted(((uses.enclosing(paths), tile) for tile, paths in places.items()), key=lambda pair: pair[0])
        for path, tile in reversed(starts):
            block = self.builder.block
            for index, number in zip(path[:-1:2], path[1::2], strict=True):
                block = block[index].blocks()[number]
            block.insert(path[-1], ir.Declare(tile, location=block[path[-1]].location))
            self.declarations.add(block[path[-1]])

    def emit(self, statement: ir.Statement) -> None:
        builder, block = self.builder, self.builder.block
        if isinstance(statement, Rebind):
            needed = [pair for pair in _pairs(statement) if not self.live[statement].isdisjoint(_needs(pair[:1]))]
            self._copy_at_once({self.merged[target]: self.merged[source] for target, source in needed})
        elif isinstance(statement, ir.Declare) and statement not in self.declarations:
            tile = self.merged.get(statement.tile, statement.tile)
            if tile not in self.shared:
                block.append(statement)
            elif statement.tile not in self.results:  # Those go on to set their own region.
                builder.emit(ir.SetValid(tile, *map(ir.const, tile.shape)))
        elif statement not in self.mentions:
            block.append(statement)
        else:
            block.append(uses.with_tiles(statement, self.merged))

    def _copy_at_once(self, sources: dict[ir.Tile, ir.Tile]) -> None:
        builder, pending = self.builder, {target: source for target, source in sources.items() if target is not source}
        while pending:
            target = next((tile for tile in pending if tile not in pending.values()), None)
            if target is None:  # They form a ring, as in a swap.
                target = next(iter(pending))
                saved = emitting.result(builder, "saved", target.dtype, region_of(target), "TMOV", target)
                pending = {tile: saved if source is target else source for tile, source in pending.items()}
            source = pending.pop(target)
            if source.loc is not ir.TileType.Vec and source.loc is target.loc:
                raise KernelError(
                    f"{target.name} would need a copy here, and {source.loc.name} tiles cannot be copied; "
                    "declare the tiles before the branch or loop",
                    builder.location,
                )
            builder.emit(ir.SetValid(target, source.rows, source.cols))
            emitting.call(builder, "TMOV", target, source)


def resolve_copies(builder: Builder, windows: dict[ir.Tile, ir.Tile]) -> None:
    """`windows` gives, for each tile that holds a window's elements for a join, the tile that it was on."""
    copies = _Copies(builder, windows)
    if not copies.rebinds:
        return
    if builder.manual:
        name = next(tile.name for tile in uses.operands_of(copies.rebinds[0]) if isinstance(tile, Joined))
        raise KernelError(
            f"{name} is a different tile on different paths, and a manual kernel has no address for a copy; "
            "declare all of its tiles before the branch or loop",
            copies.rebinds[0].location,
        )
    copies.refuse_lost_writes(builder.block, frozenset(), {})
    copies.merge()
    copies.declare()
    uses.rewrite(builder, copies.emit)
