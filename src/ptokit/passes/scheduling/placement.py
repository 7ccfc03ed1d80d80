"""Give tiles addresses in their buffers.

Tiles that only the vector pipe touches share bytes freely. Others share them only when the buffer is too small to
keep them apart, because that costs events.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ptokit import ir
from ptokit.errors import KernelError
from ptokit.isa.fifos import landing_bytes
from ptokit.isa.targets import ALIGNMENT, TARGETS
from ptokit.passes.scheduling.buffering import streamed_tiles
from ptokit.passes.scheduling.pipes import pipe_of
from ptokit.passes.scheduling.reuse import Lives
from ptokit.passes.scheduling.scales import FACTOR_ALIGNMENT, SCALE_BUFFERS, scale_addresses
from ptokit.passes.scheduling.spreading import spread

_LISTED = 8


class Extent(NamedTuple):
    """The bytes of its buffer that a tile may occupy: both halves, if it is double-buffered."""

    start: int
    stop: int

    def meets(self, other: Extent) -> bool:
        return self.start < other.stop and other.start < self.stop


def in_whole_blocks(size: int) -> int:
    """A number of bytes, rounded up to the alignment of addresses."""
    return -(-size // ALIGNMENT) * ALIGNMENT


def _lowest_gap(size: int, taken: Iterable[Extent]) -> Extent:
    start = 0
    for other in sorted(taken):
        if start + size <= other.start:
            break
        start = max(start, other.stop)
    return Extent(start, start + size)


class Placement(NamedTuple):
    """Where each tile lies, and the loop with whose rounds each doubled tile alternates."""

    extents: dict[ir.Tile, Extent]
    doubled: dict[ir.Tile, ir.Nest]
    crowding: int = 0  # Above 0, tiles that the transfers use have had to share bytes.

    @property
    def top(self) -> int:
        return max((extent.stop for extent in self.extents.values()), default=0)


class NoRoom(KernelError):
    """The tiles do not fit a buffer."""


def one_after_another(block: ir.Block) -> Placement:
    """Without a target the buffers grow as needed, so no tiles share bytes."""
    extents: dict[ir.Tile, Extent] = {}
    tops: Counter[ir.TileType] = Counter()
    for tile in (step.tile for step in ir.walk(block) if isinstance(step, ir.Declare)):
        extents[tile] = Extent(tops[tile.loc], tops[tile.loc] + in_whole_blocks(tile.nbytes))
        tops[tile.loc] = extents[tile].stop
    return Placement(extents, {})


def place_on_chip(block: ir.Block, target: str, double_buffer: bool) -> Placement:
    """Place the tiles of an automatic kernel. Loops give up double buffering, outermost first, until they fit."""
    lives = Lives(block, target)
    streamed = streamed_tiles(block, lives.liveness) if double_buffer else {}
    streamed = {tile: loop for tile, loop in streamed.items() if tile not in lives.factors.values()}
    placement = Placement({}, {})
    for loc in dict.fromkeys(tile.loc for tile in lives.tiles if tile.loc not in SCALE_BUFFERS):
        doubled = {tile: loop for tile, loop in streamed.items() if tile.loc is loc}
        while True:
            attempts = (_packed(lives, loc, doubled, sharing) for sharing in _Sharing)
            if placed := next((each for each in attempts if each.top <= lives.capacity(loc)), None):
                break
            if not doubled:
                raise _refusal(lives, loc, target)
            outermost = list(doubled.values())[-1]
            doubled = {tile: loop for tile, loop in doubled.items() if loop is not outermost}
        if placed.crowding and lives.openings and all(factor.loc is not loc for factor in lives.factors.values()):
            placed = _spread_out(lives, loc, doubled, lives.capacity(loc))
        crowding = max(placement.crowding, placed.crowding)
        placement = Placement(placement.extents | placed.extents, placement.doubled | placed.doubled, crowding)
    starts = {tile: extent.start for tile, extent in placement.extents.items()}
    for tile, start in scale_addresses(lives.tiles, lives.factors, starts).items():
        placement.extents[tile] = Extent(start, start + in_whole_blocks(tile.nbytes))
    return placement


def packed_tightly(block: ir.Block, target: str) -> Placement:
    """For Vec tiles between whose instructions barriers stand anyway."""
    return _packed(Lives(block, target), ir.TileType.Vec, {}, _Sharing.ANY_PIPES)


class _Sharing(enum.Enum):
    """Which tiles share bytes. Each saves more room than the one before, and makes the pipes wait more."""

    VECTOR_ONLY = 0  # Those that only the vector pipe touches.
    ANY_PIPES = 1  # Any whose lives do not meet.
    LOAD_TO_STORE = 2  # Results are also stored from the bytes into which their operands were loaded.


def _packed(lives: Lives, loc: ir.TileType, doubled: Mapping[ir.Tile, ir.Nest], sharing: _Sharing) -> Placement:
    chains, doubled = lives.chains(loc, doubled, crowded=sharing is _Sharing.LOAD_TO_STORE)
    sizes = [in_whole_blocks(chain[0].nbytes) * (2 if chain[0] in doubled else 1) for chain in chains]
    if any(factor.loc is loc for factor in lives.factors.values()):
        sizes = [size + -size % FACTOR_ALIGNMENT for size in sizes]
    rivals = lives.rivals(chains, doubled)
    if sharing is _Sharing.VECTOR_ONLY:
        alone = {number for number, chain in enumerate(chains) if not lives.is_vector_only(chain)}
        everyone = set(range(len(chains)))
        rivals = [everyone if number in alone else others | alone for number, others in enumerate(rivals)]
    attempts = []
    for rank in (lambda number: 0, lambda number: -sizes[number], lambda number: -len(rivals[number])):
        extents: dict[int, Extent] = {}
        for number in sorted(range(len(chains)), key=rank):
            extents[number] = _lowest_gap(sizes[number], {extents[other] for other in rivals[number] & extents.keys()})
        by_tile = {tile: extents[number] for number, chain in enumerate(chains) for tile in chain}
        attempts.append(Placement(by_tile, doubled, sharing.value))
    return min(attempts, key=lambda attempt: attempt.top)


def _spread_out(lives: Lives, loc: ir.TileType, doubled: Mapping[ir.Tile, ir.Nest], capacity: int) -> Placement:
    """The best that can be made of the crowded placements that fit."""
    found = []
    for sharing in (_Sharing.ANY_PIPES, _Sharing.LOAD_TO_STORE):
        if (placed := _packed(lives, loc, doubled, sharing)).top <= capacity:
            chains, _ = lives.chains(loc, doubled, crowded=sharing is _Sharing.LOAD_TO_STORE)
            start = [placed.extents[chain[0]] for chain in chains]
            extents, cost = spread(lives, chains, lives.rivals(chains, placed.doubled), start, capacity)
            by_tile = {tile: extent for chain, extent in zip(chains, extents, strict=True) for tile in chain}
            found.append((cost, placed._replace(extents=by_tile)))
    return min(found, key=lambda pair: pair[0])[1]


def _refusal(lives: Lives, loc: ir.TileType, target: str) -> NoRoom:
    """Why a buffer's tiles do not fit, shown where the most bytes are live."""
    sizes = {tile: in_whole_blocks(tile.nbytes) for tile in lives.tiles if tile.loc is loc}
    moments = [(statement.location, group) for statement, group in lives.in_use.items()]
    moments += [(tile.location, frozenset((tile,))) for tile in sizes]
    location, group = max(moments, key=lambda moment: sum(sizes.get(tile, 0) for tile in moment[1]))
    live = sorted((tile for tile in sizes if tile in group), key=lambda tile: -sizes[tile])
    listed = [f"{tile.name} {sizes[tile]}" for tile in live[:_LISTED]]
    listed += [f"{len(live) - _LISTED} more"] * (len(live) > _LISTED)
    needed = min(_packed(lives, loc, {}, sharing).top for sharing in _Sharing)
    return NoRoom(
        f"the tiles do not fit: they need {needed} bytes of {describe_buffer(target, loc)}. "
        f"{sum(sizes[tile] for tile in live)} bytes are live here ({', '.join(listed)}); "
        "make tiles smaller, or finish with one before writing the next",
        location,
    )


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
        Extent(capacity - in_whole_blocks(step.address.value + step.tile.nbytes), capacity - step.address.value)
        for step in ir.walk(block)
        if isinstance(step, ir.Place) and step.tile.loc is ir.TileType.Vec and step.address.is_const
    ]
    mirrored += [
        Extent(capacity - step.c2v_base.value - landing_bytes(step.fifo), capacity - step.c2v_base.value)
        for step in ir.walk(block)
        if isinstance(step, ir.OpenFifo) and ir.CoreKind.Cube in step.fifo.producers and step.c2v_base.is_const
    ]
    extents: dict[ir.Tile, Extent] = {}
    for pipe in dict.fromkeys(map(pipe_of, scratch.values())):
        tiles = [tile for tile, call in scratch.items() if pipe_of(call) is pipe]
        largest = max(tiles, key=lambda tile: tile.nbytes)
        gap = _lowest_gap(in_whole_blocks(largest.nbytes), mirrored)
        if gap.stop > capacity:
            raise KernelError(
                f"{scratch[largest].form.name} needs {largest.nbytes} bytes of scratch, and no gap between the tiles "
                f"in the Vec buffer is that large; pass a tile that is free here as tmp=",
                largest.location,
            )
        mirrored.append(gap)
        extents |= dict.fromkeys(tiles, Extent(capacity - gap.stop, capacity - gap.start))
    return extents
