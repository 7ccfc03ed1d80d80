"""Fit a rewritten instruction into a kernel whose author placed the tiles and wrote the events."""

from collections.abc import Iterator, Sequence

from ptokit import ir
from ptokit.dtypes import U8
from ptokit.errors import KernelError
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.pipes import pipe_of
from ptokit.passes.scheduling.placement import in_whole_blocks, place_scratch


def fenced(block: ir.Block, original: ir.Statement) -> ir.Block:
    """The author's events concern one instruction on one pipe, so anything else stands between barriers."""
    if not block or (len(block) == 1 and isinstance(block[0], ir.Call) and pipe_of(block[0]) is pipe_of(original)):
        return block

    def barrier() -> ir.Statement:
        return ir.PipeBarrier(ir.Pipe.ALL, location=original.location)

    def rule(_: ir.Statement, statement: ir.Statement) -> Iterator[ir.Statement]:
        yield statement
        if isinstance(statement, ir.Call | ir.WriteElement):
            yield barrier()

    return [barrier(), *rewritten(block, rule)]


def with_addresses(block: ir.Block, groups: Sequence[Sequence[ir.Tile]], target: str) -> ir.Block:
    """Place each rewrite's tiles side by side, in one region that all of them share."""
    sizes = [sum(in_whole_blocks(tile.nbytes) for tile in group) for group in groups]
    if not any(sizes):
        return block
    location = groups[sizes.index(max(sizes))][0].location
    region = ir.Tile(U8, (1, max(sizes)), location=location)
    call = next(step for step in ir.walk(block) if isinstance(step, ir.Call))
    try:
        start = place_scratch(block, {region: call}, target)[region].start
    except KernelError:
        message = f"rewriting this for {target} takes {max(sizes)} bytes of the Vec buffer; leave a gap that large"
        raise KernelError(message, location) from None
    addresses = {}
    for group in groups:
        address = start
        for tile in group:
            addresses[tile], address = address, address + in_whole_blocks(tile.nbytes)

    def rule(_: ir.Statement, statement: ir.Statement) -> Iterator[ir.Statement]:
        yield statement
        if isinstance(statement, ir.Declare) and statement.tile in addresses:
            yield ir.Place(statement.tile, ir.const(addresses[statement.tile]), location=statement.location)

    return rewritten(block, rule)
