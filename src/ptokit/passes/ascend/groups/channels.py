"""Write each move between the cube's buffers and Vec as a store by one core and a load by the other."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from ptokit import ir
from ptokit.errors import KernelError, Location
from ptokit.isa.traits import Trait
from ptokit.passes.ascend.as_written import region_checks
from ptokit.passes.instructions import call
from ptokit.passes.rewriting import rewritten, with_expressions
from ptokit.passes.scheduling.pipes import tiles_of

_VEC, _MAT = ir.TileType.Vec, ir.TileType.Mat
_DRAIN = ("relu", "pre_quant", "fp")


@dataclasses.dataclass(eq=False, repr=False)
class Channel(ir.Tensor):
    """What one store hands to one load on the other kind of core. It becomes an entry of a ring."""

    shape: tuple[int, int]
    producer: ir.CoreKind
    lag: int = 0  # How many rounds of their loop the load runs behind the store.


def channel_of(statement: ir.Statement) -> Channel | None:
    views = (buffer for buffer, _, _ in ir.effects(statement) if isinstance(buffer, ir.View))
    return next((view.tensor for view in views if isinstance(view.tensor, Channel)), None)


def is_cube_work(statement: ir.Statement) -> bool:
    if not isinstance(statement, ir.Call):
        return False
    return Trait.LATCHES in statement.form.traits or any(tile.loc is not _VEC for tile in tiles_of(statement))


def matrix(tensor: ir.Tensor, rows: ir.Expr, cols: ir.Expr) -> ir.View:
    """The top left corner of a tensor of two axes."""
    return ir.View(tensor, (ir.ZERO, ir.ZERO), (0, 1), (rows, cols))


def born_like(tile: ir.Tile, model: ir.Tile, location: Location | None) -> ir.Block:
    return [ir.Declare(tile, location=location), ir.SetValid(tile, model.rows, model.cols, location=location)]


def _crosses(statement: ir.Statement) -> bool:
    return is_cube_work(statement) and any(tile.loc is _VEC for tile in tiles_of(statement))


def _assembled_in_vec(block: ir.Block) -> ir.Block:
    """No load fills a window of a Mat tile, so one that gets windows from Vec is built there and crosses whole."""
    inserts = (step for step in ir.walk(block) if isinstance(step, ir.Call) and _crosses(step))
    updated = (tile for step in inserts for tile, reads, writes in ir.effects(step) if reads and writes)
    stand_ins = {
        tile: ir.Tile(tile.dtype, tile.shape, tile.name, pad=tile.pad, location=tile.location)
        for tile in updated
        if isinstance(tile, ir.Tile) and tile.loc is _MAT
    }
    extents = {tile.rows: other.rows for tile, other in stand_ins.items()}
    extents |= {tile.cols: other.cols for tile, other in stand_ins.items()}

    def rule(_: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        tiles = dict(stand_ins)
        for tile, _reads, writes in ir.effects(step):
            if isinstance(tile, ir.Tile) and tile in stand_ins and not writes:
                tiles[tile] = whole = dataclasses.replace(tile)
                yield from born_like(whole, stand_ins[tile], step.location)
                yield call("TMOV", step.location, whole, stand_ins[tile])
        yield with_expressions(step, lambda expr: ir.substitute(expr, extents), tiles)
        if isinstance(step, ir.Declare) and step.tile in stand_ins:
            yield call("TEXPANDS", step.location, stand_ins[step.tile], 0)

    return rewritten(block, rule) if stand_ins else block


def with_channels(block: ir.Block, target: str) -> ir.Block:
    numbers = itertools.count(-1, -1)

    def handed_over(dst: ir.Tile, src: ir.Tile, drain: dict[str, Any], location: Location | None) -> ir.Block:
        vec = dst if dst.loc is _VEC else src
        channel = Channel(vec.name, dst.dtype, 2, next(numbers), vec.shape, ir.CoreKind.holding(src.loc))
        store = "TSTORE_FP" if "fp" in drain else "TSTORE"
        return [
            call(store, location, matrix(channel, src.rows, src.cols), src, **drain),
            call("TLOAD", location, dst, matrix(channel, dst.rows, dst.cols)),
        ]

    def rule(_: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        if not isinstance(step, ir.Call) or not _crosses(step):
            yield step
            return
        given, at = step.arguments, step.location
        if not step.form.traits & (Trait.WHOLE_COPY | Trait.WINDOW):
            reason = f"this {step.form.name} has both Vec and cube tiles, which are on different cores"
            raise KernelError(f"this cannot be exported for {target}: {reason}; move each tile with TMOV", at)
        dst, src, drain = given["dst"], given["src"], {name: given[name] for name in _DRAIN if name in given}
        yield from region_checks(step)
        if Trait.WHOLE_COPY in step.form.traits:
            yield from handed_over(dst, src, drain, at)
            return
        # Only whole tiles cross, so the window is cut or inserted in Vec.
        crossing = src if dst.loc is _VEC else dst
        whole = ir.Tile(dst.dtype, crossing.shape, crossing.name, location=at)
        window = "TINSERT" if step.form.operand("dst").access.reads else "TEXTRACT"
        yield from born_like(whole, crossing, at)
        if crossing is src:
            yield from (*handed_over(whole, src, drain, at), call(window, at, dst, whole, given["row"], given["col"]))
        else:
            yield from (call(window, at, whole, src, given["row"], given["col"]), *handed_over(dst, whole, drain, at))

    return rewritten(_assembled_in_vec(block), rule)
