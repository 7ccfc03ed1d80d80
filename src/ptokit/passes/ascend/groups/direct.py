"""A5's rings in the consumer's own buffer, which spare a tile the way through global memory.

They halve a tile's valid region and not its capacity, so they serve a shared tile only where the two are the same.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from ptokit import ir
from ptokit.isa.enums import ReluPreMode
from ptokit.isa.tiles import NZ
from ptokit.passes.ascend.between_cores import in_fractals, is_in_rows
from ptokit.passes.ascend.groups.channels import born_like
from ptokit.passes.ascend.groups.sharing import Share
from ptokit.passes.ascend.layouts import transfer_operands
from ptokit.passes.instructions import call
from ptokit.passes.mentions import mentions
from ptokit.passes.rewriting import with_blocks

_SIDE_MULTIPLE = 32  # No tile with such sides is padded, whole or halved, so both ends agree on the layout.


def can_go_directly(on_cube: ir.Call, on_vector: ir.Call, share: Share | None, temporaries: frozenset[ir.Tile]) -> bool:
    """Whether a channel's two transfers can be a push and a pop of tiles."""
    (whole, view), part = transfer_operands(on_cube.arguments), transfer_operands(on_vector.arguments)[0]
    shape = list(part.shape)
    if share:
        shape[share.axis] = 2 * share.half
        if view.shape[share.axis] is not ir.const(2 * share.half) or (share.axis and share.half % _SIDE_MULTIPLE):
            return False
    if tuple(shape) != whole.shape or any(side % _SIDE_MULTIPLE for side in shape):
        return False
    if not is_in_rows(part) or (whole.layout, whole.inner_layout) != NZ:
        return False
    if whole.loc is ir.TileType.Mat:  # Its slot is free again after the one product that it was made for.
        return whole in temporaries
    given = on_cube.arguments
    return (
        whole.dtype == part.dtype
        and given["relu"] is ReluPreMode.NoRelu
        and given.keys().isdisjoint(("pre_quant", "fp"))
    )


def direct_transfer(step: ir.Call, fifo: ir.Fifo, producer: ir.CoreKind, split: ir.TileSplitAxis) -> ir.Statement:
    """What takes the place of one of a channel's transfers. Both ends skip an empty tile, which a chip cannot move."""
    (tile, view), at = transfer_operands(step.arguments), step.location
    produces = step.arguments["src"] is tile
    move = (ir.Push if produces else ir.Pop)(fifo, producer, tile, split, location=at)
    steps: ir.Block = [move]
    if tile.loc is ir.TileType.Vec and produces:
        boxed = in_fractals(tile)
        steps = [*born_like(boxed, tile, at), call("TMOV", at, boxed, tile), dataclasses.replace(move, operand=boxed)]
    elif tile.loc is ir.TileType.Vec:  # The slot is free at once, and the tile can be placed like any other.
        slot = dataclasses.replace(tile, name=f"{tile.name}_slot")
        steps = [*born_like(slot, tile, at), dataclasses.replace(move, operand=slot), call("TMOV", at, tile, slot)]
        steps.append(ir.Free(fifo, producer, None, split, location=at))
    return ir.If((view.rows > 0) & (view.cols > 0), steps, [], location=at)


def with_slots_freed(block: ir.Block) -> ir.Block:
    """In the cube's half, a popped tile keeps its slot until it has been read."""
    block = [with_blocks(step, with_slots_freed) for step in block]
    for guard, pop in list(_guarded_pops(block)):
        last = max(at for at, step in enumerate(block) if any(pop.operand in mentions(s) for s in ir.walk([step])))
        tile, free = pop.operand, ir.Free(pop.fifo, pop.producer, None, pop.split, location=pop.location)
        assert isinstance(tile, ir.Tile)
        block.insert(last + 1, ir.If((tile.rows > 0) & (tile.cols > 0), [free], [], location=guard.location))
    return block


def _guarded_pops(block: ir.Block) -> Iterator[tuple[ir.If, ir.Pop]]:
    for step in block:
        match step:
            case ir.If(then=[ir.Pop(operand=ir.Tile()) as pop]):
                yield step, pop
