"""Keep writes to global memory out of the scalar unit's cache where that would lose data.

The cache writes back whole 64-byte lines, and neither transfers nor other cores know what it holds. Flushes do not
make that safe, so such an element goes through a tile and a TSTORE, which writes only its own bytes.
"""

from typing import Any

from ptokit import ir
from ptokit.errors import KernelError
from ptokit.passes.ascend.sequence import Sequence


def _written_views(step: ir.Statement) -> list[ir.View]:
    return [effect.buffer for effect in ir.effects(step) if effect.writes and isinstance(effect.buffer, ir.View)]


def stored_memories(block: ir.Block, target: str) -> set[int]:
    """The memories that some instruction writes, whose single elements must therefore go through a Vec tile."""
    steps = list(ir.walk(block))
    stored = {view.tensor.memory for step in steps if isinstance(step, ir.Call) for view in _written_views(step)}
    if not any(isinstance(step, ir.Declare) and step.tile.loc is ir.TileType.Vec for step in steps):
        for step in (step for step in steps if isinstance(step, ir.WriteElement)):
            if any(view.tensor.memory in stored for view in _written_views(step)):
                raise KernelError(
                    f"this cannot be exported for {target}: a cube core loses data if it writes {step.buffer.name} "
                    "both from a tile and an element at a time; put the elements in a tensor of their own",
                    step.location,
                )
    return stored


def store_element(
    sequence: Sequence, view: ir.View, row: ir.Expr, col: ir.Expr, value: ir.Expr, **options: Any
) -> None:
    cell = sequence.tile(f"{view.name}_cell", view.dtype, (1, 1))
    sequence.write(cell, 0, 0, value)
    sequence.TSTORE(view.part(row, col, ir.ONE, ir.ONE)._replace(axes=(None, None), steps=()), cell, **options)
