"""Let a matrix product read its factors where they first lie.

On a chip a factor passes from its tensor through Mat to Left or Right, and its expansion then widens it. A back end
that packs the factors for itself needs none of those copies, which are dead once the product reads past them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.isa.numerics import formats
from ptokit.passes.native.forwarding import changed_by
from ptokit.passes.native.lower import equalities
from ptokit.passes.native.positions import offset_from
from ptokit.passes.native.transposed_views import is_transposed
from ptokit.passes.rewriting import with_blocks

_PRIVATE = (ir.Primitive, ir.Assign, ir.Check, ir.Declare, ir.If, ir.Nest, ir.Jump)  # They signal no other core.


class _Copy(NamedTuple):
    """A tile holds `rows` × `cols` of `source` until one of the variables or tiles in `needs` changes."""

    source: ir.Expr
    rows: ir.Expr
    cols: ir.Expr
    needs: frozenset[object]


Copies: TypeAlias = dict[ir.Tile, _Copy]


class Placement(NamedTuple):
    """Where a factor starts in its buffer, and whether its rows run down the buffer's columns."""

    row: ir.Expr
    col: ir.Expr
    turned: bool


def placement_of(factor: ir.Expr) -> Placement | None:
    """None unless the load is of a plain block."""
    for turned, axes in ((False, (ir.ROW, ir.COL)), (True, (ir.COL, ir.ROW))):
        row, col = map(offset_from, factor.args, axes)
        if row is not None and col is not None and not (row.loads or col.loads):
            return Placement(row, col, turned)
    return None


@ir.verified(ir.Stage.LOWERED)
def read_factors_in_place(program: ir.Program) -> ir.Program:
    if not any(isinstance(statement, ir.Matmul) for statement in ir.walk(program.body)):
        return program
    return dataclasses.replace(program, body=_in_place(program.body, {}))


def _in_place(block: ir.Block, outer: Copies) -> ir.Block:
    result: ir.Block = []
    copies = dict(outer)
    for statement in block:
        if isinstance(statement, ir.Matmul):
            statement = _reading_sources(statement, copies)
        elif isinstance(statement, ir.Check):
            equal = dict(equalities(statement.condition.holds))
            copies = {tile: _respelled(copy, equal) for tile, copy in copies.items()}
        changed, shared = changed_by(statement), _may_change_tensors(statement)
        copies = {
            tile: copy
            for tile, copy in copies.items()
            if changed.isdisjoint(copy.needs) and not (shared and isinstance(copy.source.payload, ir.Window))
        }
        # A copy that is made ahead of a loop costs less than reading a strided source in every round.
        inherited = {} if isinstance(statement, ir.For | ir.Loop) else copies
        result.append(with_blocks(statement, lambda nested: _in_place(nested, inherited)))  # noqa: B023
        if isinstance(statement, ir.Map) and isinstance(statement.dst, ir.Tile) and (source := _copied(statement)):
            needs = {statement.dst, source[0].payload, *ir.leaves_of(statement)}
            copies[statement.dst] = _Copy(source[0], statement.rows, statement.cols, frozenset(needs))
    return result


def _respelled(copy: _Copy, equal: dict[ir.Expr, ir.Expr]) -> _Copy:
    """With its extents as lowering spells them after a check."""
    rows, cols = equal.get(copy.rows, copy.rows), equal.get(copy.cols, copy.cols)
    return _Copy(copy.source, rows, cols, copy.needs | rows.leaves | cols.leaves)


def _may_change_tensors(statement: ir.Statement) -> bool:
    """A write to any tensor may also be what tells another core to overwrite a different one."""
    return any(
        not isinstance(inner, _PRIVATE)
        or any(e.writes and not isinstance(e.buffer, ir.Tile) for e in ir.effects(inner))
        for inner in ir.walk([statement])
    )


def _copied(step: ir.Map) -> list[ir.Expr]:
    """The block that a step copies, as it is or widened as a Matmul would widen it; or nothing."""
    if step.keep or len(step.value.loads) != 1:
        return []
    (source,), wide = step.value.loads, step.dst.dtype
    if source.op != "load" or source.payload is step.dst or placement_of(source) is None:
        return []
    dtype = source.payload.dtype
    if dtype == wide:
        return [source] if step.value is source else []
    widens = (dtype, wide) in ir.Matmul.WIDENINGS and step.value is formats.widen(source, dtype).convert(wide)
    return [source] if widens else []


def _sources(factor: ir.Expr, rows: ir.Expr, cols: ir.Expr, copies: Copies) -> Iterator[ir.Expr]:
    """The factor, then what it is a copy of, and so on, for as long as each copy surely covers it."""
    while True:
        yield factor
        copy, place = copies.get(factor.payload), placement_of(factor)
        if copy is None or place is None:
            return
        down, across = (cols, rows) if place.turned else (rows, cols)
        if ((place.row + down <= copy.rows) & (place.col + across <= copy.cols)) is not ir.TRUE:
            return
        factor = ir.substitute(copy.source, dict(zip((ir.ROW, ir.COL), factor.args, strict=True)))


def _is_upright(factor: ir.Expr) -> bool:
    place = placement_of(factor)
    is_view_turned = isinstance(factor.payload, ir.Window) and is_transposed(factor.payload)
    return place is not None and place.turned == is_view_turned


def _reading_sources(step: ir.Matmul, copies: Copies) -> ir.Matmul:
    """A left factor is packed by rows, so its transposition is left to the code that does that by blocks."""
    lefts = [left for left in _sources(step.left, step.rows, step.depth, copies) if _is_upright(left)]
    rights = list(_sources(step.right, step.depth, step.cols, copies))
    for right in reversed(rights):
        for left in reversed(lefts):
            if left.payload.dtype == right.payload.dtype and step.dst not in (left.payload, right.payload):
                return dataclasses.replace(step, left=left, right=right)
    return step
