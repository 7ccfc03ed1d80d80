"""A name for one of several tiles that already exist becomes a number, which picks the tile at each use.

Nothing is copied, and a write through the name reaches the tile, so this is how `buffers[i & 1]` works.
"""

from __future__ import annotations

import functools

from ptokit import ir
from ptokit.dtypes import I64
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import uses
from ptokit.lang.tiles.kinds import Joined, Rebind


def _candidates(block: ir.Block) -> dict[ir.Tile, list[ir.Tile]]:
    """For each joined name whose tiles were all made before its paths parted, those tiles."""
    sources: dict[ir.Tile, list[ir.Tile]] = {}
    made_at: dict[ir.Tile, list[tuple[int, ...]]] = {}
    joined_with: dict[ir.Tile, set[ir.Tile]] = {}
    for statement, path in uses.with_paths(block):
        if isinstance(statement, ir.Declare):
            made_at[statement.tile] = [path]
        pairs = statement.pairs if isinstance(statement, Rebind) else []
        for target, source in pairs:
            assert isinstance(source, ir.Tile)
            sources.setdefault(target, []).append(source)
            made_at.setdefault(target, []).append(path)
            joined_with.setdefault(target, set()).update(other for other, _ in pairs)
    names: set[ir.Tile] = {tile for tile in sources if isinstance(tile, Joined)}

    def reached(name: ir.Tile) -> list[ir.Tile]:
        found = [name]
        for tile in found:
            found += [source for source in dict.fromkeys(sources[tile] if tile in names else ()) if source not in found]
        return [tile for tile in found if tile not in names]

    while True:
        candidates = {name: reached(name) for name in sources if name in names}
        # A tile that is made anew while the name stands for it would change under the name.
        too_late = {
            name
            for name, tiles in candidates.items()
            if any(max(made_at[tile]) >= uses.enclosing(made_at[name]) for tile in tiles)
        }
        # Where one name of a join copies a tile, so do the others, or a write could not be traced to one of them.
        too_late |= {
            name
            for name, tiles in candidates.items()
            for other in joined_with[name] - names
            if not set(tiles).isdisjoint(sources[other])
        }
        if not too_late:
            return candidates
        names -= too_late


class _Dispatch:
    def __init__(self, builder: Builder, candidates: dict[ir.Tile, list[ir.Tile]]) -> None:
        self.builder, self.candidates = builder, candidates
        self.numbers = {name: ir.variable(f"{name.name}_choice", I64) for name in candidates}
        self.extents: dict[ir.Expr, ir.Expr] = {}
        for name, tiles in candidates.items():
            self.extents[name.rows] = self._picked(name, [tile.rows for tile in tiles])
            self.extents[name.cols] = self._picked(name, [tile.cols for tile in tiles])

    def _picked(self, name: ir.Tile, values: list[ir.Expr]) -> ir.Expr:
        *others, last = values
        tests = reversed(list(enumerate(others)))
        return functools.reduce(lambda rest, at: ir.select(self.numbers[name].eq(at[0]), at[1], rest), tests, last)

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, Rebind):
            self._rebind(statement)
            return
        if not uses.measured_by(statement).isdisjoint(self.candidates):
            statement = uses.with_extents(statement, self.extents)
        self._branch(statement)

    def _rebind(self, rebind: Rebind) -> None:
        copies = [pair for pair in rebind.pairs if pair[0] not in self.candidates]
        if copies:
            self._branch(Rebind(copies, rebind.copies, location=rebind.location))
        moves = []
        for name, source in rebind.pairs:
            assert isinstance(source, ir.Tile)
            if len(tiles := self.candidates.get(name, [])) > 1:
                numbers = [ir.const(tiles.index(tile)) for tile in self.candidates.get(source, [source])]
                number = self._picked(source, numbers) if len(numbers) > 1 else numbers[0]
                moves.append((self.numbers[name], number))
        self.builder.block += ir.simultaneously(moves, rebind.location)

    def _branch(self, statement: ir.Statement) -> None:
        name = next((tile for tile in uses.operands_of(statement) if tile in self.candidates), None)
        if name is None:
            self._emit(statement)
            return
        *others, last = self.candidates[name]
        block = self.builder.block
        for number, tile in enumerate(others):
            branch = ir.If(self.numbers[name].eq(number), [], [], location=statement.location)
            block.append(branch)
            with self.builder.inside(branch.then):
                self._branch(uses.with_tiles(statement, {name: tile}))
            block = branch.otherwise
        with self.builder.inside(block):
            self._branch(uses.with_tiles(statement, {name: last}))

    def _emit(self, statement: ir.Statement) -> None:
        builder = self.builder
        if not isinstance(statement, ir.Call):
            builder.block.append(statement)
            return
        for a, b in statement.form.distinct_for(builder.target):
            if isinstance(statement.arguments[a], ir.Tile) and statement.arguments[a] is statement.arguments[b]:
                message = f"{statement.form.name} cannot use one tile as both {a} and {b}; choose different ones"
                builder.emit(ir.Check(ir.Condition(ir.FALSE, message)))
                builder.emit(ir.Return())
                return
        builder.emit(statement)
        if not (variable := statement.event.token).is_const:  # The author's event is that of the call that ran.
            builder.calls += 1
            statement.event = ir.Event(ir.const(builder.calls))
            builder.emit(ir.Assign(variable, statement.event.token))


def resolve_choices(builder: Builder) -> None:
    uses.rewrite(builder, _Dispatch(builder, _candidates(builder.block)).statement)
