"""Choose the tiles to double-buffer.

Such a tile has two halves, and each round of its loop uses the other one, so a transfer can fill or empty
one half while another pipe works on the second.
"""

from __future__ import annotations

from collections.abc import Iterator

from ptokit import ir
from ptokit.passes.liveness import Liveness
from ptokit.passes.scheduling.pipes import TRANSFER_PIPES, pipe_of, tiles_of


def own_steps(block: ir.Block) -> Iterator[ir.Statement]:
    """The statements of a loop's body, without those inside its inner loops."""
    for statement in block:
        yield statement
        if not isinstance(statement, ir.For | ir.Loop):
            for nested in statement.blocks():
                yield from own_steps(nested)


def _streams(loop: ir.Nest) -> bool:
    """Whether a round can overlap the next. It cannot if the scalar unit waits for the other pipes in it."""
    if isinstance(loop, ir.For) and trip_count(loop) in (0, 1):
        return False
    return not any(
        isinstance(step, ir.SyncAll) or (isinstance(step, ir.ReadElement) and isinstance(step.buffer, ir.Tile))
        for step in ir.walk(loop.body)
    )


def trip_count(loop: ir.For) -> int | None:
    """How many rounds a loop has, if that is known when compiling."""
    if not (loop.start.is_const and loop.stop.is_const and loop.step.is_const):
        return None
    return max(0, -(int(loop.start.value - loop.stop.value) // int(loop.step.value)))


def streamed_tiles(block: ir.Block, liveness: Liveness) -> dict[ir.Tile, ir.Nest]:
    """Each tile that a transfer and another pipe hand over in a loop, and that carries nothing between rounds.

    A tile belongs to one loop. Those of inner loops, which gain most, come first.
    """
    found: dict[ir.Tile, ir.Nest] = {}
    loops = [statement for statement in ir.walk(block) if isinstance(statement, ir.For | ir.Loop)]
    for loop in filter(_streams, reversed(loops)):
        pipes: dict[ir.Tile, set[ir.Pipe]] = {}
        for step in ir.walk(loop.body):
            for tile in tiles_of(step):
                pipes.setdefault(tile, set()).add(pipe_of(step))
        for step in own_steps(loop.body):
            for tile in tiles_of(step):
                handed_over = len(pipes[tile]) > 1 and pipes[tile] & TRANSFER_PIPES
                if handed_over and tile not in liveness.before[loop]:
                    found.setdefault(tile, loop)
    return found
