"""Supply the `tmp=` tile of each instruction whose author left it out."""

import dataclasses

from ptokit import ir
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.placement import in_whole_blocks


def supply_scratch(block: ir.Block) -> tuple[ir.Block, dict[ir.Tile, ir.Call]]:
    """Each call gets a tile of its own, declared just ahead of it. Also returns those tiles and their calls."""
    supplied: dict[ir.Tile, ir.Call] = {}

    def rule(_: ir.Statement, call: ir.Statement) -> ir.Block:
        if not isinstance(call, ir.Call) or not call.form.scratch or call.arguments.get("tmp") is not None:
            return [call]
        dtype, (rows, cols) = call.form.scratch(**call.form.declared(call.arguments))
        cols = in_whole_blocks(cols * dtype.itemsize) // dtype.itemsize
        tile = ir.Tile(dtype, (rows, cols), f"{call.form.name.lower()}_scratch", location=call.location)
        supplied[tile] = dataclasses.replace(call, arguments=call.arguments | {"tmp": tile})
        return [ir.Declare(tile, location=call.location), supplied[tile]]

    return rewritten(block, rule), supplied
