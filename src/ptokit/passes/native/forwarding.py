"""Rewrite a primitive by what is known of the tiles that it reads.

- A tile that only copies another (a move, a window or a broadcast), or holds a short formula of the position, is
  read at its source. The copy is then often dead.
- Bitwise logic on the bytes of packed predicates becomes logic on their bits. It then has the extents of the
  comparisons that made them, and fuses with those.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.dtypes import U8
from ptokit.passes.native.positions import offset_from
from ptokit.passes.rewriting import with_blocks, with_expressions

_SHORT_FORMULA = 8  # Nodes. A longer formula costs more to work out again than to load.


class _Definition(NamedTuple):
    """The step that last wrote a tile. It describes the tile until one of the variables or tiles in `needs` changes."""

    step: ir.Map | ir.PackBits
    needs: frozenset[object]


Known: TypeAlias = dict[ir.Tile, _Definition]


@ir.verified(ir.Stage.LOWERED)
def forward_definitions(program: ir.Program) -> ir.Program:
    return dataclasses.replace(program, body=_forwarded(program.body, {}))


def _forwarded(block: ir.Block, outer: Known) -> ir.Block:
    result: ir.Block = []
    known = dict(outer)
    for statement in block:
        changed = changed_by(statement) if known else set()
        if isinstance(statement, ir.Primitive) and known and not isinstance(statement, ir.Matmul):
            statement = _reading_sources(_as_logic_on_bits(statement, known), known, changed)
        for tile in [tile for tile, definition in known.items() if not changed.isdisjoint(definition.needs)]:
            del known[tile]
        result.append(with_blocks(statement, lambda nested: _forwarded(nested, known)))
        if isinstance(statement, ir.Map | ir.PackBits) and isinstance(statement.dst, ir.Tile):
            needs = {statement.dst, *statement.rows.leaves, *statement.cols.leaves}
            if isinstance(statement, ir.PackBits):
                known[statement.dst] = _Definition(statement, frozenset(needs | statement.spare.leaves))
            elif _is_cheap_to_repeat(statement):
                needs |= {*statement.value.leaves, *(load.payload for load in statement.value.loads)}
                known[statement.dst] = _Definition(statement, frozenset(needs))
    return result


def changed_by(statement: ir.Statement) -> set[object]:
    """The variables and buffers that a statement, or any within it, may change."""
    changed: set[object] = set()
    for inner in ir.walk([statement]):
        if isinstance(inner, ir.Assign | ir.For):
            changed.add(inner.variable)
        elif isinstance(inner, ir.Declare):
            changed.add(inner.tile)
        elif isinstance(inner, ir.Primitive):
            changed.update(effect.buffer for effect in ir.effects(inner) if effect.writes)
    return changed


def _is_cheap_to_repeat(step: ir.Map) -> bool:
    value = step.value
    if step.keep:
        return False
    if not value.loads:
        return sum(1 for _ in ir.nodes(value)) <= _SHORT_FORMULA
    if value.op != "load" or len(value.loads) > 1 or not isinstance(value.payload, ir.Tile):
        return False
    return value.payload is not step.dst and all(
        position.leaves.isdisjoint((ir.ROW, ir.COL)) or offset_from(position, axis) is not None
        for position, axis in zip(value.args, (ir.ROW, ir.COL), strict=True)
    )


def _stays_within(position: ir.Expr, axis: ir.Expr, extent: ir.Expr, defined: ir.Expr) -> bool:
    """Whether a position is sure to be among the first `defined`, while `axis` runs over `extent`."""
    if position is axis:
        return (extent <= defined) is ir.TRUE
    return position.is_const and (position < defined) is ir.TRUE


def _reading_sources(step: ir.Primitive, known: Known, written: set[object]) -> ir.Primitive:
    sources = {}
    for load in (load for expr in ir.expressions(step) for load in expr.loads):
        copy = known[load.payload].step if load.op == "load" and load.payload in known else None
        if not isinstance(copy, ir.Map) or any(source.payload in written for source in copy.value.loads):
            continue
        row, col = load.args
        if _stays_within(row, ir.ROW, step.rows, copy.rows) and _stays_within(col, ir.COL, step.cols, copy.cols):
            sources[load] = ir.substitute(copy.value, {ir.ROW: row, ir.COL: col})
    return with_expressions(step, lambda expr: ir.substitute(expr, sources)) if sources else step


def _as_logic_on_bits(step: ir.Primitive, known: Known) -> ir.Primitive:
    """A source is undefined past the last byte that was packed, so the result needs no bytes beyond that one."""
    if not isinstance(step, ir.Map) or step.keep or not isinstance(step.dst, ir.Tile) or step.dst.dtype != U8:
        return step
    sources = [node.payload for node in ir.nodes(step.value) if node.op == "load"]
    writers = (known[tile].step for tile in sources if tile in known)
    packers = [writer for writer in writers if isinstance(writer, ir.PackBits)]
    value = _on_bits(step.value, step.dst) if packers else None
    if value is None:
        return step
    first = packers[0]
    spare = ir.substitute(value, {ir.bit(other.dst): other.spare for other in packers if other.cols is first.cols})
    if spare.loads:  # The spare bits depend on a predicate of which nothing is known.
        return step
    return ir.PackBits(first.rows, first.cols, step.dst, value, spare, location=step.location)


def _on_bits(byte: ir.Expr, dst: ir.Tile) -> ir.Expr | None:
    """If a byte is bitwise logic on predicates like dst, and on bytes of eight equal bits, that logic on one bit."""
    if byte.op == "load":
        is_like_dst = isinstance(byte.payload, ir.Tile) and byte.payload.shape == dst.shape
        return ir.bit(byte.payload) if is_like_dst and byte.args == (ir.ROW, ir.COL) else None
    if byte.is_const:
        return {0: ir.FALSE, 0xFF: ir.TRUE}.get(byte.value)
    if byte.op == "convert" and (choice := byte.args[0]).op == "select":
        flag = choice.args[0]
        is_scalar = not flag.loads and flag.leaves.isdisjoint((ir.ROW, ir.COL))
        return flag if is_scalar and choice.args[1:] == (ir.const(0xFF), ir.ZERO) else None
    if byte.op not in ("and", "or", "xor", "not"):
        return None
    bits = [bit for arg in byte.args if (bit := _on_bits(arg, dst)) is not None]
    return ir.apply(byte.op, *bits) if len(bits) == len(byte.args) else None
