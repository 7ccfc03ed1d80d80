"""Which tiles may share bytes, and which take over the bytes of an operand that is no longer needed.

An expression gives every result a fresh tile. Putting such a chain at one address makes its instructions work in
place, as an expert would write them, while each tile keeps its own name.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from ptokit import ir
from ptokit.isa.fifos import POPPED
from ptokit.isa.targets import TARGETS
from ptokit.isa.traits import Spread, Trait
from ptokit.passes.liveness import Liveness
from ptokit.passes.scheduling.pipes import pipe_of, tiles_of
from ptokit.passes.scheduling.scales import factors_of_scales

# Tiles that lie at one address, each taking over from another in place. Most chains have one tile.
Chain: TypeAlias = tuple[ir.Tile, ...]


def _coincide(a: ir.Tile, b: ir.Tile) -> bool:
    """Whether two tiles at one address would have each element in the same bytes."""
    return len({(t.loc, t.shape, t.layout, t.inner_layout, t.dtype.itemsize) for t in (a, b)}) == 1


def overwritable(call: ir.Call, target: str) -> list[ir.Tile]:
    """The sources at whose address a chip can write the call's result."""
    form, dst = call.form, call.arguments.get("dst")
    if not isinstance(dst, ir.Tile) or form.over != "dst" or form.operand("dst").access.reads:
        return []
    if target in form.chip.not_in_place or Trait.PARTIAL in form.traits:
        return []
    apart = {name for pair in form.distinct_for(target) if "dst" in pair for name in pair}
    allowed: dict[ir.Tile, bool] = {}
    for operand in form.operands:
        if isinstance(tile := call.arguments[operand.name], ir.Tile) and operand.access.reads:
            one_for_one = operand.spread is Spread.EACH or Trait.WHOLE_COPY in form.traits
            allowed[tile] = allowed.get(tile, True) and one_for_one and operand.name not in apart
    return [tile for tile in allowed if allowed[tile] and tile is not dst and _coincide(tile, dst)]


class Lives:
    """When the tiles that a block declares are in use, and by which pipes."""

    def __init__(self, block: ir.Block, target: str) -> None:
        self.block, self._target = block, target
        self.liveness = Liveness(block)
        popped = {step.operand for step in ir.walk(block) if isinstance(step, ir.Pop)}  # These lie in their rings.
        declared = (step.tile for step in ir.walk(block) if isinstance(step, ir.Declare))
        self.tiles = [tile for tile in dict.fromkeys(declared) if tile not in popped]
        self.openings = [step for step in block if isinstance(step, ir.OpenFifo)]
        self.accesses: dict[ir.Tile, set[ir.Statement]] = {tile: set() for tile in self.tiles}
        # The tiles that are in use at each access: its operands, and whatever outlives it.
        self.in_use: dict[ir.Statement, frozenset[ir.Tile]] = {}
        for step in ir.walk(block):
            if operands := [tile for tile in tiles_of(step) if tile in self.accesses]:
                self.in_use[step] = frozenset(self.accesses.keys() & self.liveness.after[step].union(operands))
            for tile in operands:
                self.accesses[tile].add(step)
        # Scales lie where their factor's address says, so the factor keeps its bytes for as long as they are in use.
        self.factors = factors_of_scales(block)
        for step, tiles in self.in_use.items() if self.factors else ():
            self.in_use[step] = tiles.union(self.factors[tile] for tile in tiles if tile in self.factors)
        self._vector_only = {
            tile for tile, steps in self.accesses.items() if all(pipe_of(step) is ir.Pipe.V for step in steps)
        }
        loops = [step for step in ir.walk(block) if isinstance(step, ir.For | ir.Loop)]
        self._inside: dict[ir.Nest, set[ir.Statement]] = {loop: set(ir.walk(loop.body)) for loop in loops}
        self._in_loops = set().union(*self._inside.values())

    @functools.cached_property
    def _dying(self) -> dict[ir.Call, list[ir.Tile]]:
        """For each call, the sources that it may overwrite and that nothing reads again."""
        calls = (step for step in self.in_use if isinstance(step, ir.Call))
        return {
            call: [
                tile
                for tile in overwritable(call, self._target)
                if tile in self.accesses and tile not in self.liveness.after[call]
            ]
            for call in calls
        }

    @functools.cached_property
    def _rivals(self) -> dict[ir.Tile, set[ir.Tile]]:
        """For each tile, those whose contents are needed while its own are. Each is its own rival."""
        moments: set[frozenset[ir.Tile]] = set()
        for step, tiles in self.in_use.items():
            if isinstance(step, ir.Call) and (dying := self._dying[step]):
                moments |= {tiles.difference(dying), tiles - {step.arguments["dst"]}}
            else:
                moments.add(tiles)
        rivals: dict[ir.Tile, set[ir.Tile]] = {tile: {tile} for tile in self.tiles}
        for tiles in moments:
            for tile in tiles:
                rivals[tile] |= tiles
        return rivals

    def capacity(self, loc: ir.TileType) -> int:
        """The bytes of a buffer that lie below any rings in it."""
        rings = [step for step in self.openings if step.fifo.on_chip and POPPED.get(loc) in step.fifo.producers]
        bases = (step.c2v_base if loc is ir.TileType.Vec else step.v2c_base for step in rings)
        return min([TARGETS[self._target].capacity(loc), *(base.value for base in bases)])

    def depth_of(self, step: ir.Statement) -> int:
        """How many loops a statement is in."""
        return sum(step in inside for inside in self._inside.values())

    def is_vector_only(self, chain: Chain) -> bool:
        """Whether only the vector pipe touches it, so that sharing its bytes with another such chain needs no flag."""
        return self._vector_only.issuperset(chain)

    def _handovers(self) -> Iterator[tuple[ir.Tile, ir.Tile, bool]]:
        """Each source, the result that could overwrite it, and whether that is a copy. Those come first."""
        for call in sorted(self._dying, key=lambda call: Trait.WHOLE_COPY not in call.form.traits):
            is_copy = Trait.WHOLE_COPY in call.form.traits
            yield from ((source, call.arguments["dst"], is_copy) for source in self._dying[call])

    def _is_confined(self, chain: Chain, loop: ir.Nest) -> bool:
        """Whether a chain can alternate between two halves with the rounds of a loop."""
        inside = self._inside[loop]
        return self.liveness.before[loop].isdisjoint(chain) and all(self.accesses[tile] <= inside for tile in chain)

    def _may_join(self, a: Chain, b: Chain, doubled: Mapping[ir.Tile, ir.Nest], crowded: bool, is_copy: bool) -> bool:
        if any(not self._rivals[tile].isdisjoint(b) for tile in a):
            return False
        loops = {doubled[tile] for tile in a + b if tile in doubled}
        for loop in loops:
            if not all(doubled.get(chain[0]) is loop or self._is_confined(chain, loop) for chain in (a, b)):
                return False
        if crowded or len(loops) > 1:
            return len(loops) <= 1
        # With room to spare, a transfer is made to wait longer for its tile only if that saves a copy.
        shared = [chain for chain in (a, b) if not self.is_vector_only(chain)]
        return len(shared) < 2 and all(
            is_copy or chain[0] in doubled or all(self._in_loops.isdisjoint(self.accesses[tile]) for tile in chain)
            for chain in shared
        )

    def chains(
        self, loc: ir.TileType, doubled: Mapping[ir.Tile, ir.Nest], crowded: bool
    ) -> tuple[list[Chain], dict[ir.Tile, ir.Nest]]:
        """The tiles of one buffer in chains, and the loop of each tile that is then doubled along with its chain.

        If the buffer is `crowded`, one chain may run from a load to a store, which lets the two overlap less.
        """
        chain_of: dict[ir.Tile, Chain] = {tile: (tile,) for tile in self.tiles if tile.loc is loc}
        loops = {tile: loop for tile, loop in doubled.items() if tile.loc is loc}
        for source, result, is_copy in self._handovers():
            if (
                source in chain_of
                and result in chain_of
                and self._may_join(chain_of[source], chain_of[result], loops, crowded, is_copy)
            ):
                chain = chain_of[source] + chain_of[result]
                chain_of |= dict.fromkeys(chain, chain)
                if loop := loops.get(source) or loops.get(result):
                    loops |= dict.fromkeys(chain, loop)
        return list(dict.fromkeys(chain_of.values())), loops

    def rivals(self, chains: list[Chain], doubled: Mapping[ir.Tile, ir.Nest]) -> list[set[int]]:
        """For each chain, the numbers of those that must lie apart from it."""
        numbers = {tile: number for number, chain in enumerate(chains) for tile in chain}
        rivals: list[set[int]] = [set() for _ in chains]
        for tiles in set(self.in_use.values()):
            together = {numbers[tile] for tile in tiles if tile in numbers}
            for number in together:
                rivals[number] |= together
        for number, chain in enumerate(chains):
            if chain[0] in doubled:  # Its other half is in flight all round the loop.
                steps = self._inside[doubled[chain[0]]]
                for tile, other in numbers.items():
                    if not steps.isdisjoint(self.accesses[tile]):
                        rivals[number].add(other)
                        rivals[other].add(number)
        return rivals
