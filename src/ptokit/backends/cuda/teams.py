"""How the threads of a block share out the positions of a loop."""

from __future__ import annotations

from typing import NamedTuple

from ptokit import ir
from ptokit.backends.cuda.frame import PACK_BYTES, WARP

LOOPS = (ir.Fused, ir.Reduce, ir.Scan, ir.Scatter)
_UNBOUNDED = 1 << 20
_MOST_THREADS = 256  # By default. Several small blocks hide each other's barriers.
_ELEMENTS_PER_THREAD = 8


class Teams(NamedTuple):
    """Rows are dealt to `number` teams of `size` threads, and a row's columns to its threads `width` at a time."""

    number: int
    size: int
    width: int


def power_of_two_above(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def default_threads(program: ir.Program) -> int:
    tiles = [statement.tile for statement in ir.walk(program.body) if isinstance(statement, ir.Declare)]
    largest = max((tile.shape[0] * tile.shape[1] for tile in tiles), default=1)
    return min(max(power_of_two_above(largest // _ELEMENTS_PER_THREAD), WARP), _MOST_THREADS)


def teams_for(loop: ir.Primitive, threads: int) -> Teams:
    steps = ir.steps_of(loop)
    if isinstance(loop, ir.Scatter):  # Its writes are ordered, which one warp can arrange cheaply.
        return Teams(1, WARP, 1)
    by_columns = ir.folds_columns(loop)
    if any(map(ir.is_serial, steps)):
        return Teams(threads, 1, 1)
    if ir.is_striped(loop):  # Each thread of a warp keeps one partial result.
        return Teams(threads // WARP, WARP, 1)
    loads = [load for step in steps for expr in ir.expressions(step) for load in expr.loads]
    stored = [step.dst for step in steps if isinstance(step, ir.Map | ir.Scan)]
    aligned = stored + [load.payload for load in loads if load.op == "load" and load.args == (ir.ROW, ir.COL)]
    rows, cols = (_most(extent, axis, aligned) for axis, extent in enumerate((loop.rows, loop.cols)))
    width = _width(steps, aligned, cols, cols if by_columns else rows * cols, threads)
    team = threads if by_columns else min(power_of_two_above(-(-cols // width)), threads)
    if any(isinstance(step, ir.Reduce | ir.Scan | ir.Compress) for step in steps) and not by_columns:
        team = threads if team > WARP and 2 * rows * WARP <= threads else WARP
    return Teams(threads // team, team, width)


def _most(extent: ir.Expr, axis: int, buffers: list[ir.Memory]) -> int:
    """An estimate of an extent's greatest value. Only speed depends on it."""
    sides = [buffer.shape[axis] for buffer in buffers if isinstance(buffer, ir.Tile)]
    if extent.is_const:
        return max(int(extent.value), 1)
    return min(sides, default=_UNBOUNDED)


def _width(steps: list[ir.Primitive], buffers: list[ir.Memory], cols: int, positions: int, threads: int) -> int:
    if any(isinstance(step, ir.PackBits) for step in steps):
        return 8  # Each thread then makes a whole byte.
    if any(isinstance(step, ir.Map) and step.atomic for step in steps):
        return 1
    sizes = [buffer.dtype.itemsize for buffer in buffers if isinstance(buffer, ir.Window)]
    wanted = PACK_BYTES // min(sizes) if sizes else min(4, power_of_two_above(positions // threads))
    return min(wanted, power_of_two_above(cols))
