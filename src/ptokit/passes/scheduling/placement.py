"""Give tiles addresses in their buffers.

Tiles share bytes only when the buffer is too small to keep them apart, because sharing costs events.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ptokit import ir
from ptokit.errors import KernelError
from ptokit.isa.targets import ALIGNMENT, TARGETS
from ptokit.passes.liveness import Liveness
from ptokit.passes.scheduling.pipes import pipe_of, tiles_of

_LISTED = 8


class Extent(NamedTuple):
    """The bytes of its buffer that a tile may occupy: both halves, if it is double-buffered."""

    start: int
    stop: int


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _lowest_gap(size: int, taken: Iterable[Extent]) -> Extent:
    start = 0
    for other in sorted(taken):
        if start + size <= other.start:
            break
        start = max(start, other.stop)
    return Extent(start, start + size)


class Placer:
    """Places the tiles of an automatic kernel."""

    def __init__(self, block: ir.Block, target: str | None) -> None:
        self.block, self.target = block, target
        self.by_buffer: dict[ir.TileType, list[ir.Tile]] = {}
        for statement in ir.walk(block):
            if isinstance(statement, ir.Declare):
                self.by_buffer.setdefault(statement.tile.loc, []).append(statement.tile)

    @functools.cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.block)

    @functools.cached_property
    def _together(self) -> dict[ir.Statement, frozenset[ir.Tile]]:
        """The tiles that must lie apart at each access: its operands, and whatever outlives it."""
        touched = ((statement, tiles_of(statement)) for statement in ir.walk(self.block))
        return {statement: self.liveness.after[statement].union(tiles) for statement, tiles in touched if tiles}

    @functools.cached_property
    def _rivals(self) -> dict[ir.Tile, set[ir.Tile]]:
        rivals: dict[ir.Tile, set[ir.Tile]] = {tile: set() for tiles in self.by_buffer.values() for tile in tiles}
        for group in set(self._together.values()):
            for tile in group:
                rivals[tile] |= group
        return rivals

    def place(self, loc: ir.TileType, doubled: Mapping[ir.Tile, ir.Nest]) -> dict[ir.Tile, Extent] | None:
        """The extents in one buffer, with room for two of each doubled tile, or None if they do not fit."""
        tiles = self.by_buffer[loc]
        sizes = {tile: aligned(tile.nbytes) * (2 if tile in doubled else 1) for tile in tiles}
        if self.target is None or sum(sizes.values()) <= TARGETS[self.target].capacity(loc):
            extents, start = {}, 0
            for tile in tiles:
                extents[tile], start = Extent(start, start + sizes[tile]), start + sizes[tile]
            return extents
        extents = self._packed(sizes, doubled)
        return extents if _top(extents) <= TARGETS[self.target].capacity(loc) else None

    def _packed(self, sizes: dict[ir.Tile, int], doubled: Mapping[ir.Tile, ir.Nest]) -> dict[ir.Tile, Extent]:
        rivals = {tile: self._rivals[tile] & sizes.keys() for tile in sizes}
        for tile in doubled.keys() & sizes.keys():  # Its other half is in flight all round the loop.
            for other in {other for step in ir.walk(doubled[tile].body) for other in tiles_of(step) if other in sizes}:
                rivals[tile].add(other)
                rivals[other].add(tile)
        attempts = []
        for rank in (lambda tile: -sizes[tile], lambda tile: -len(rivals[tile]), lambda tile: 0):
            extents: dict[ir.Tile, Extent] = {}
            for tile in sorted(sizes, key=rank):
                extents[tile] = _lowest_gap(sizes[tile], {extents[other] for other in rivals[tile] & extents.keys()})
            attempts.append(extents)
        return min(attempts, key=_top)

    def refusal(self, loc: ir.TileType) -> KernelError:
        """Why a buffer's tiles do not fit, shown where the most bytes are live."""
        assert self.target is not None
        tiles = self.by_buffer[loc]
        sizes = {tile: aligned(tile.nbytes) for tile in tiles}
        moments = [(statement.location, group) for statement, group in self._together.items()]
        moments += [(tile.location, frozenset((tile,))) for tile in tiles]
        location, group = max(moments, key=lambda moment: sum(sizes.get(tile, 0) for tile in moment[1]))
        live = sorted((tile for tile in tiles if tile in group), key=lambda tile: -sizes[tile])
        listed = [f"{tile.name} {sizes[tile]}" for tile in live[:_LISTED]]
        listed += [f"{len(live) - _LISTED} more"] * (len(live) > _LISTED)
        needed = _top(self._packed(sizes, {}))
        return KernelError(
            f"the tiles do not fit: they need {needed} bytes of {describe_buffer(self.target, loc)}. "
            f"{sum(sizes[tile] for tile in live)} bytes are live here ({', '.join(listed)}); "
            "make tiles smaller, or finish with one before writing the next",
            location,
        )


def _top(extents: Mapping[ir.Tile, Extent]) -> int:
    return max(extent.stop for extent in extents.values())


def describe_buffer(target: str, loc: ir.TileType) -> str:
    size, usable = TARGETS[target].buffers[loc], TARGETS[target].capacity(loc)
    reserved = f", of which the top {size - usable} are reserved and {usable} usable" if usable < size else ""
    return f"the {loc.name} buffer, and {target} has {size} bytes{reserved}"


def place_scratch(block: ir.Block, scratch: Mapping[ir.Tile, ir.Call], target: str) -> dict[ir.Tile, Extent]:
    """In a manual kernel, put supplied scratch as high as it fits among the author's constant addresses.

    The instructions of one pipe share one region.
    """
    capacity = TARGETS[target].capacity(ir.TileType.Vec)
    mirrored = [  # Counted down from the top of the buffer.
        Extent(capacity - aligned(step.address.value + step.tile.nbytes), capacity - step.address.value)
        for step in ir.walk(block)
        if isinstance(step, ir.Place) and step.tile.loc is ir.TileType.Vec and step.address.is_const
    ]
    extents: dict[ir.Tile, Extent] = {}
    for pipe in dict.fromkeys(map(pipe_of, scratch.values())):
        tiles = [tile for tile, call in scratch.items() if pipe_of(call) is pipe]
        largest = max(tiles, key=lambda tile: tile.nbytes)
        gap = _lowest_gap(aligned(largest.nbytes), mirrored)
        if gap.stop > capacity:
            raise KernelError(
                f"{scratch[largest].form.name} needs {largest.nbytes} bytes of scratch, and no gap between the tiles "
                f"in the Vec buffer is that large; pass a tile that is free here as tmp=",
                largest.location,
            )
        mirrored.append(gap)
        extents |= dict.fromkeys(tiles, Extent(capacity - gap.stop, capacity - gap.start))
    return extents
