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
    blocks: dict[ir.Tile, None] = {}
    for statement in ir.walk(program.body):
        buffers = [effect.buffer for effect in ir.effects(statement)]
        touched = [buffer for buffer in buffers if isinstance(buffer, ir.Tile)]
        tensors = (buffer.tensor for buffer in buffers if not isinstance(buffer, ir.Tile))
        blocks.update((tensor.block, None) for tensor in tensors if isinstance(tensor, ir.Overlay))
        together = liveness.after[statement].union(touched)
        for tile in touched:
            neighbours.setdefault(tile, set()).update(together)
    # The blocks that hold aliased tiles live throughout.
    neighbours |= {block: {*neighbours, *blocks} for block in blocks}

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
