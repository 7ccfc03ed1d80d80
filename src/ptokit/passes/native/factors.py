"""Let a matrix product read its factors where they first lie.

On a chip a factor passes from its tensor through Mat to Left or Right, and its expansion then widens it. A back end
that packs the factors for itself needs none of those copies, which are dead once the product reads past them.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.isa.numerics import formats
from ptokit.passes.native.forwarding import changed_by
from ptokit.passes.native.lower import equalities
from ptokit.passes.native.positions import offset_from
from ptokit.passes.rewriting import with_blocks


class _Copy(NamedTuple):
    """A tile holds `rows` × `cols` of `source` until one of the variables or tiles in `needs` changes."""

    source: ir.Expr
    rows: ir.Expr
    cols: ir.Expr
    needs: frozenset[object]
    before_loop: bool = False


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
    return dataclasses.replace(program, body=_in_place(program.body, {}, _written_memories(program)))


def with_fixed_right(loop: ir.Nest, program: ir.Program) -> list[ir.Matmul]:
    """The products in a loop whose right factor is the same in every round."""
    products = [step for step in ir.walk(loop.body) if isinstance(step, ir.Matmul)]
    changed = changed_by(loop) | _written_memories(program) if products else set()
    return [step for step in products if changed.isdisjoint(_needs(step.right, step.depth, step.cols))]


def _written_memories(program: ir.Program) -> set[object]:
    """Another core may write to these at any time, so only a copy keeps what was read from them."""
    return {tensor.memory for tensor in ir.written_tensors(program)}


def _needs(block: ir.Expr, rows: ir.Expr, cols: ir.Expr) -> frozenset[object]:
    """The variables and the storage on which a block's values depend."""
    buffer = block.payload
    placing = (buffer.start, buffer.row_stride, buffer.col_stride) if isinstance(buffer, ir.Window) else ()
    return frozenset({ir.storage_of(buffer)}).union(*(expr.leaves for expr in (block, rows, cols, *placing)))


def _in_place(block: ir.Block, outer: Copies, written: set[object]) -> ir.Block:
    result: ir.Block = []
    copies = dict(outer)
    for statement in block:
        if isinstance(statement, ir.Matmul):
            statement = _reading_sources(statement, copies)
        elif isinstance(statement, ir.Check):
            equal = dict(equalities(statement.condition.holds))
            copies = {tile: _respelled(copy, equal) for tile, copy in copies.items()}
        changed = changed_by(statement)
        inner = copies = {tile: copy for tile, copy in copies.items() if changed.isdisjoint(copy.needs)}
        if isinstance(statement, ir.For | ir.Loop):
            inner = {tile: copy._replace(before_loop=True) for tile, copy in copies.items()}
        result.append(with_blocks(statement, functools.partial(_in_place, outer=inner, written=written)))
        if isinstance(statement, ir.Map) and isinstance(statement.dst, ir.Tile):
            copy = _copy_made_by(statement)
            if copy and written.isdisjoint(copy.needs):
                copies[statement.dst] = copy
    return result


def _respelled(copy: _Copy, equal: dict[ir.Expr, ir.Expr]) -> _Copy:
    """With its extents as lowering spells them after a check."""
    rows, cols = equal.get(copy.rows, copy.rows), equal.get(copy.cols, copy.cols)
    return copy._replace(rows=rows, cols=cols, needs=copy.needs | rows.leaves | cols.leaves)


def _copy_made_by(step: ir.Map) -> _Copy | None:
    """None unless the step copies a block, as it is or widened as a Matmul would widen it."""
    if step.keep or len(step.value.loads) != 1:
        return None
    (source,), wide = step.value.loads, step.dst.dtype
    if source.op != "load" or source.payload is step.dst or placement_of(source) is None:
        return None
    dtype = source.payload.dtype
    if dtype != wide and (dtype, wide) not in ir.Matmul.WIDENINGS:
        return None
    if step.value is not (source if dtype == wide else formats.widen(source, dtype).convert(wide)):
        return None
    return _Copy(source, step.rows, step.cols, _needs(source, step.rows, step.cols) | {step.dst})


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


def _reading_sources(step: ir.Matmul, copies: Copies) -> ir.Matmul:
    """A left factor is packed in every round of a loop, so it is best read from a copy that was made before that."""
    near = {tile: copy for tile, copy in copies.items() if not copy.before_loop}
    lefts = list(_sources(step.left, step.rows, step.depth, near))
    rights = list(_sources(step.right, step.depth, step.cols, copies))
    for right in reversed(rights):
        for left in reversed(lefts):
            if left.payload.dtype == right.payload.dtype and step.dst not in (left.payload, right.payload):
                return dataclasses.replace(step, left=left, right=right)
    return step
