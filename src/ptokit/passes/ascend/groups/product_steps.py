"""Cut large products into steps of columns, so that the cube computes one step while it stores the one before."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from ptokit import ir
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.targets import TARGETS
from ptokit.isa.traits import Trait
from ptokit.passes.instructions import call
from ptokit.passes.mentions import mentioned_in, mentions
from ptokit.passes.rewriting import with_blocks
from ptokit.passes.scheduling.pipes import tiles_of

_COLUMN_MULTIPLE = 32  # A window of any type may start at such a column.
_BUFFERS = (ir.TileType.Right, ir.TileType.Acc)


def _steps(move: ir.Call, product: ir.Call, store: ir.Call) -> Iterator[ir.Statement]:
    right, total, view = move.arguments["src"], product.arguments["dst"], store.arguments["dst"]
    left, half, at = product.arguments["a"], right.shape[1] // 2, product.location
    for first in (0, half):
        factor, part = (
            dataclasses.replace(tile, shape=(tile.shape[0], half)) for tile in (move.arguments["dst"], total)
        )
        cols = ir.maximum(right.cols - half, 0) if first else ir.minimum(right.cols, half)
        start = ir.select(right.cols > first, first, 0)  # An empty window, too, has to lie in the valid region.
        yield from (ir.Declare(factor, location=at), ir.SetValid(factor, right.rows, cols, location=at))
        yield call("TEXTRACT", at, factor, right, 0, start)
        yield from (ir.Declare(part, location=at), ir.SetValid(part, left.rows, cols, location=at))
        yield call("TMATMUL", at, part, left, factor)
        window = view._replace(origin=(view.origin[0], view.origin[1] + first), shape=(view.rows, part.cols))
        yield dataclasses.replace(store, arguments=store.arguments | {"dst": window, "src": part})


def _only_for(tile: ir.Tile, block: ir.Block, temporaries: frozenset[ir.Tile]) -> list[ir.Call]:
    """The call that writes a temporary and the one that reads it, if the block has them and nothing else."""
    users = [step for step in block if tile in mentions(step)]
    calls = [step for step in users if isinstance(step, ir.Call)]
    return calls if tile in temporaries and len(calls) == 2 and mentioned_in(block)[tile] == len(users) else []


def _in_steps(block: ir.Block, temporaries: frozenset[ir.Tile]) -> ir.Block:
    block = [with_blocks(step, lambda nested: _in_steps(nested, temporaries)) for step in block]
    for product in [step for step in block if isinstance(step, ir.Call) and step.form in INSTRUCTIONS["TMATMUL"]]:
        factor, total = product.arguments["b"], product.arguments["dst"]
        calls = _only_for(factor, block, temporaries)[:1] + _only_for(total, block, temporaries)[1:]
        if len(calls) < 2 or factor.shape[1] % (2 * _COLUMN_MULTIPLE) or factor.shape[0] == 1:
            continue
        move, store = calls
        is_sent = Trait.TRANSFER in store.form.traits and isinstance(store.arguments["dst"].tensor, ir.Entry)
        between = block[block.index(move) + 1 : block.index(store)]
        if (
            is_sent
            and Trait.WHOLE_COPY in move.form.traits
            and all(step is product or not tiles_of(step) for step in between)
        ):
            block[block.index(store) : block.index(store) + 1] = _steps(move, product, store)
            block = [step for step in block if {factor, total}.isdisjoint(mentions(step))]
    return block


def with_products_in_steps(block: ir.Block, temporaries: frozenset[ir.Tile], target: str) -> ir.Block:
    """For the cube's half. Products stay whole if they all fit side by side."""
    tiles = {step.tile for step in ir.walk(block) if isinstance(step, ir.Declare)}
    fit = (sum(tile.nbytes for tile in tiles if tile.loc is loc) <= TARGETS[target].capacity(loc) for loc in _BUFFERS)
    return block if all(fit) else _in_steps(block, temporaries)
