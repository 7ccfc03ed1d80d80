"""Give the tiles of a fused program offsets in one block of memory, sharing it where their lives do not meet."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ptokit import ir
from ptokit.passes.liveness import Liveness, Tiles


class Arena(NamedTuple):
    offsets: dict[ir.Tile, int]
    size: int


def lay_out(program: ir.Program, size_of: Callable[[ir.Tile], int]) -> Arena:
    """`size_of` includes the back end's padding and alignment. Tiles that nothing touches get no offset."""
    rivals, successions = _rivals(program)
    groups = {tile: [tile] for tile in rivals}  # Tiles that will have one offset.
    for old, new in successions:
        if groups[old] is not groups[new] and not any(rivals[tile].intersection(groups[new]) for tile in groups[old]):
            joined = groups[old] + groups[new]
            groups |= dict.fromkeys(joined, joined)
    for old, new in successions:
        rivals[old].add(new)
        rivals[new].add(old)

    offsets: dict[ir.Tile, int] = {}
    sizes = {tile: size_of(tile) for tile in groups}
    for tile in sorted(groups, key=lambda tile: -sizes[tile]):
        if tile in offsets:
            continue
        taken = {other for member in groups[tile] for other in rivals[member] if other in offsets}
        offset = 0
        for start, stop in sorted((offsets[other], offsets[other] + sizes[other]) for other in taken):
            if offset + sizes[tile] <= start:
                break
            offset = max(offset, stop)
        offsets |= dict.fromkeys(groups[tile], offset)
    return Arena(offsets, max((offsets[tile] + sizes[tile] for tile in offsets), default=0))


def _rivals(program: ir.Program) -> tuple[dict[ir.Tile, set[ir.Tile]], list[tuple[ir.Tile, ir.Tile]]]:
    """For each tile those that it must lie apart from; and the pairs that must either lie apart or coincide."""
    liveness = Liveness(program.body)
    rivals: dict[ir.Tile, set[ir.Tile]] = defaultdict(set)
    used: dict[ir.Tile, None] = {}
    blocks: dict[ir.Tile, None] = {}  # They hold aliased tiles, and live throughout.
    successions: list[tuple[ir.Tile, ir.Tile]] = []
    for statement in ir.walk(program.body):
        buffers, live = [effect.buffer for effect in ir.effects(statement)], liveness.after[statement]
        touched = dict.fromkeys(buffer for buffer in buffers if isinstance(buffer, ir.Tile))
        tensors = (buffer.tensor for buffer in buffers if not isinstance(buffer, ir.Tile))
        blocks.update((tensor.block, None) for tensor in tensors if isinstance(tensor, ir.Overlay))
        pairs = list(_successions(statement, live)) if isinstance(statement, ir.Fused) else []
        successions += pairs
        used |= touched
        for tile in touched:
            for other in live.union(touched):
                if (tile, other) not in pairs and (other, tile) not in pairs:
                    rivals[tile].add(other)
                    rivals[other].add(tile)
    everything = {*used, *blocks}
    return {tile: rivals[tile].union(blocks) for tile in used} | {
        block: set(everything) for block in blocks
    }, successions


def _successions(loop: ir.Fused, live: Tiles) -> Iterator[tuple[ir.Tile, ir.Tile]]:
    """Pairs of a tile that dies in a loop and one that can overwrite it, position by position.

    A chain of expressions then keeps as little in the cache as instructions that work in place.
    """
    last_reads: dict[ir.Memory, int] = {}
    writes: dict[ir.Memory, int] = {}
    irregular: set[ir.Memory] = set()
    for at, step in enumerate(loop.steps):
        for load in (load for expr in ir.expressions(step) for load in expr.loads):
            last_reads[load.payload] = at
            if load.op != "load" or load.args != (ir.ROW, ir.COL):
                irregular.add(load.payload)
        for buffer, _, _ in ir.operands_of(step):
            writes.setdefault(buffer, at)
            if not isinstance(step, ir.Map) or step.keep:
                irregular.add(buffer)
    olds = [t for t in last_reads if isinstance(t, ir.Tile) and not (t in live or t in writes or t in irregular)]
    news = [t for t in writes if isinstance(t, ir.Tile) and not (t in last_reads or t in irregular)]
    for new in news:
        alike = [old for old in olds if (old.shape, old.nbytes) == (new.shape, new.nbytes)]
        if done := [old for old in alike if last_reads[old] <= writes[new]]:
            olds.remove(done[0])
            yield done[0], new
