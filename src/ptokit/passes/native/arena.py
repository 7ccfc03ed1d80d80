"""Give the tiles of a fused program offsets in one block of memory, sharing it where their lives do not meet."""

from collections.abc import Callable
from typing import NamedTuple

from ptokit import ir
from ptokit.passes.liveness import Liveness


class Arena(NamedTuple):
    offsets: dict[ir.Tile, int]
    size: int


def lay_out(program: ir.Program, size_of: Callable[[ir.Tile], int]) -> Arena:
    """`size_of` includes the back end's padding and alignment. Tiles that nothing touches get no offset."""
    liveness = Liveness(program.body)
    neighbours: dict[ir.Tile, set[ir.Tile]] = {}
    for statement in ir.walk(program.body):
        touched = [effect.buffer for effect in ir.effects(statement) if isinstance(effect.buffer, ir.Tile)]
        together = liveness.after[statement].union(touched)
        for tile in touched:
            neighbours.setdefault(tile, set()).update(together)

    offsets: dict[ir.Tile, int] = {}
    sizes = {tile: size_of(tile) for tile in neighbours}
    for tile in sorted(neighbours, key=lambda tile: -sizes[tile]):
        taken = [other for other in offsets if other in neighbours[tile] or tile in neighbours[other]]
        offset = 0
        for other in sorted(taken, key=offsets.__getitem__):
            if offset + sizes[tile] <= offsets[other]:
                break
            offset = max(offset, offsets[other] + sizes[other])
        offsets[tile] = offset
    return Arena(offsets, max((offsets[tile] + sizes[tile] for tile in offsets), default=0))
