"""How the threads of a block share out the positions of a loop."""

from __future__ import annotations

from typing import NamedTuple

from ptokit import ir
from ptokit.passes.native.positions import offset_from

WARP = 32
PACK_BYTES = 16
LOOPS = (ir.Fused, ir.Reduce, ir.Scan, ir.Scatter)
_UNBOUNDED = 1 << 20
_USUAL_THREADS = 256  # Several small blocks hide each other's barriers.
_ELEMENTS_PER_THREAD = 8
_SWEEP_WIDTH = 32  # A thread keeps a bit for each of its columns in one register.


class Teams(NamedTuple):
    """Rows are dealt to `number` teams of `size` threads, and a row's columns to its threads `width` at a time."""

    number: int
    size: int
    width: int

    @property
    def span(self) -> int:
        """The columns of one turn."""
        return self.size * self.width


def power_of_two_above(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def threads_for(elements: int) -> int:
    """The size of a block whose largest tile has so many elements."""
    if elements >= 2 * _USUAL_THREADS * _SWEEP_WIDTH:
        return 2 * _USUAL_THREADS
    return min(max(power_of_two_above(elements // _ELEMENTS_PER_THREAD), WARP), _USUAL_THREADS)


def default_threads(program: ir.Program) -> int:
    tiles = [statement.tile for statement in ir.walk(program.body) if isinstance(statement, ir.Declare)]
    return threads_for(max((tile.shape[0] * tile.shape[1] for tile in tiles), default=1))


def loads_of(loop: ir.Primitive) -> list[ir.Expr]:
    return [load for step in ir.steps_of(loop) for expr in ir.expressions(step) for load in expr.loads]


def varying_in(loop: ir.Primitive) -> set[ir.Expr]:
    """The leaves that change from one column to the next."""
    return {ir.COL, *(step.variable for step in ir.steps_of(loop) if isinstance(step, ir.Let))}


def is_in_place(load: ir.Expr) -> bool:
    return load.op == "load" and load.args == (ir.ROW, ir.COL)


def writes_in_place(step: ir.Primitive) -> bool:
    return isinstance(step, ir.Scan) or (isinstance(step, ir.Map) and step.row is step.col is ir.ZERO)


def swept_load(loop: ir.Primitive) -> ir.Expr | None:
    """If a loop is a *sweep*, its one run of a tensor. A sweep only counts, folds, or finds positions in that run."""
    varying = varying_in(loop)

    def keeps_no_column(step: ir.Primitive) -> bool:
        if isinstance(step, ir.Compress):
            return not step.value.loads and step.value.leaves & varying <= {ir.COL}
        if isinstance(step, ir.Reduce):
            return step.axis == 1 and step.stripes is None
        return isinstance(step, ir.Let) or ir.counts(step)

    moving = {load for load in loads_of(loop) if not varying.isdisjoint(load.leaves)}
    if not isinstance(loop, ir.Fused) or len(moving) != 1 or not all(map(keeps_no_column, loop.steps)):
        return None
    (load,) = moving
    is_run = varying.isdisjoint(load.args[0].leaves) and offset_from(load.args[1], ir.COL, varying) is not None
    return load if is_run and isinstance(load.payload, ir.Window) else None


def has_free_width(loop: ir.Primitive) -> bool:
    """Whether each thread takes neighbouring columns of its own team's row, in any number."""
    bound = ir.folds_columns(loop) or swept_load(loop) is not None or _fixed_teams(loop, WARP) is not None
    return not bound and _fixed_width(ir.steps_of(loop)) is None


def teams_for(loop: ir.Primitive, threads: int) -> Teams:
    if fixed := _fixed_teams(loop, threads):
        return fixed
    steps, by_columns = ir.steps_of(loop), ir.folds_columns(loop)
    stored = [step.dst for step in steps if isinstance(step, ir.Map | ir.Scan)]
    aligned = stored + [load.payload for load in loads_of(loop) if is_in_place(load)]
    rows, cols = (_most(loop, axis, aligned) for axis in (0, 1))
    if (swept := swept_load(loop)) is not None:
        team = threads if 2 * rows * WARP <= threads else WARP
        width = max(power_of_two_above(-(-cols // team)), PACK_BYTES // swept.dtype.itemsize)
        # No load passes an atomic, so all of a thread's elements are in registers before the first is counted.
        is_crowded = swept.dtype.itemsize == 8 and any(map(ir.counts, steps))
        return Teams(threads // team, team, min(width, _SWEEP_WIDTH // 4 if is_crowded else _SWEEP_WIDTH))
    width = _fixed_width(steps) or _width(aligned, cols, cols if by_columns else rows * cols, threads)
    gathers = {x for x in loads_of(loop) if isinstance(x.payload, ir.Window) and not is_in_place(x)}
    if len(gathers) > 1 and not _fixed_width(steps):  # Each of their elements takes two registers for its address.
        width = min(width, 2)
    team = threads if by_columns else min(power_of_two_above(-(-cols // width)), threads)
    if any(isinstance(step, ir.Reduce | ir.Scan | ir.Compress) for step in steps) and not by_columns:
        team = threads if team > WARP and 2 * rows * WARP <= threads else WARP
    return Teams(threads // team, team, width)


def most_cols(loop: ir.Primitive) -> int | None:
    """A bound on a loop's columns, if one is known."""
    if loop.cols.is_const:
        return max(int(loop.cols.value), 1)
    return loop.room[1] if isinstance(loop, ir.Fused) and loop.room else None


def _fixed_teams(loop: ir.Primitive, threads: int) -> Teams | None:
    if isinstance(loop, ir.Scatter):  # Its writes are ordered, which one warp can arrange cheaply.
        return Teams(1, WARP, 1)
    if any(map(ir.is_serial, ir.steps_of(loop))):
        return Teams(threads, 1, 1)
    if ir.is_striped(loop):  # Each thread of a warp keeps one partial result.
        return Teams(threads // WARP, WARP, 1)
    return None


def _fixed_width(steps: list[ir.Primitive]) -> int | None:
    if any(isinstance(step, ir.PackBits) for step in steps):
        return 8  # Each thread then makes a whole byte.
    maps = [step for step in steps if isinstance(step, ir.Map)]
    is_unaligned = any(isinstance(step.dst, ir.Tile) and not step.col.is_const for step in maps)
    on_chip = not any(isinstance(effect.buffer, ir.Window) for step in steps for effect in ir.effects(step))
    return 1 if any(step.atomic for step in maps) or (is_unaligned and on_chip) else None


def _most(loop: ir.Primitive, axis: int, buffers: list[ir.Memory]) -> int:
    """An estimate of an extent's greatest value. Only speed depends on it."""
    extent, shapes = (loop.rows, loop.cols)[axis], [buffer.shape for buffer in buffers if isinstance(buffer, ir.Tile)]
    if extent.is_const:
        return max(int(extent.value), 1)
    if isinstance(loop, ir.Fused) and loop.room:
        shapes.append(loop.room)
    return min((shape[axis] for shape in shapes), default=_UNBOUNDED)


def _width(buffers: list[ir.Memory], cols: int, positions: int, threads: int) -> int:
    sizes = [buffer.dtype.itemsize for buffer in buffers if isinstance(buffer, ir.Window)]
    # The widest elements get at most two packs, or they would fill the registers.
    wanted = (
        min(PACK_BYTES // min(sizes), 2 * PACK_BYTES // max(sizes))
        if sizes
        else min(4, power_of_two_above(positions // threads))
    )
    return min(wanted, power_of_two_above(cols))
