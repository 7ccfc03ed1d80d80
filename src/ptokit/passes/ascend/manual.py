"""Fit a rewritten instruction into a kernel whose author placed the tiles and wrote the events."""

from collections.abc import Iterator, Sequence

from ptokit import ir
from ptokit.dtypes import U8
from ptokit.errors import KernelError
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.pipes import pipe_of
from ptokit.passes.scheduling.placement import NoRoom, packed_tightly, place_scratch


def fenced(block: ir.Block, original: ir.Statement) -> ir.Block:
    """The author's events concern one instruction on one pipe, so anything else stands between barriers."""
    if not block or (len(block) == 1 and isinstance(block[0], ir.Call) and pipe_of(block[0]) is pipe_of(original)):
        return block

    def barrier() -> ir.Statement:
        return ir.PipeBarrier(ir.Pipe.ALL, location=original.location)

    def rule(_: ir.Statement, statement: ir.Statement) -> Iterator[ir.Statement]:
        yield statement
        if isinstance(statement, ir.Call | ir.WriteElement | ir.Push):
            yield barrier()

    return [barrier(), *rewritten(block, rule)]


def with_addresses(block: ir.Block, sequences: Sequence[ir.Block], target: str) -> ir.Block:
    """Place the tiles that each sequence declares in one gap, which all of them share."""
    placements = [packed_tightly(sequence, target) for sequence in sequences]
    largest = max(placements, key=lambda placement: placement.top, default=None)
    if largest is None or not largest.top:
        return block
    location = next(iter(largest.extents)).location
    gap = ir.Tile(U8, (1, largest.top), location=location)
    call = next(step for step in ir.walk(block) if isinstance(step, ir.Call))
    try:
        start = place_scratch(block, {gap: call}, target)[gap].start
    except KernelError:
        message = f"rewriting this for {target} takes {largest.top} bytes of the Vec buffer; leave a gap that large"
        raise NoRoom(message, location) from None
    addresses = {tile: start + extent.start for each in placements for tile, extent in each.extents.items()}

    def rule(_: ir.Statement, statement: ir.Statement) -> Iterator[ir.Statement]:
        yield statement
        if isinstance(statement, ir.Declare) and statement.tile in addresses:
            yield ir.Place(statement.tile, ir.const(addresses[statement.tile]), location=statement.location)

    return rewritten(block, rule)
