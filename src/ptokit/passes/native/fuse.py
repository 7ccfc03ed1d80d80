"""Join primitives over one region into single loops, in which values pass from step to step in registers."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from ptokit import ir
from ptokit.dtypes import I64, U8
from ptokit.isa.numerics.formats import canonical
from ptokit.passes.native.nans import before_canonical, without_needless_canonicals
from ptokit.passes.native.positions import offset_from
from ptokit.passes.rewriting import with_blocks, with_expressions

# Past this a loop's values no longer fit in registers, and compile time grows faster than the code.
_MAX_STEPS = 56
_MAX_FORMULA = 96  # Nodes. The back ends recurse through an unnamed value, so it must not grow without end.
_LOOK_BACK = 8  # Loops that a step may pass to join an earlier one. It keeps the pass linear.
_OWN_BIT = (ir.ROW, ir.variable("own bit", I64))  # The position of a predicate's bit for the current row and column.


@ir.verified(ir.Stage.LOWERED)
def fuse(program: ir.Program, apart: Callable[[ir.Statement], bool], with_counts: bool = False) -> ir.Program:
    """Afterwards every fusible primitive, except those that the back end keeps `apart`, is in a Fused loop."""

    def fused(block: ir.Block) -> ir.Block:
        result: ir.Block = []
        groups: list[_Group] = []
        for statement in block:
            fusible = isinstance(statement, ir.FUSIBLE) or (with_counts and ir.counts(statement))
            if isinstance(statement, ir.Primitive) and fusible and not apart(statement):
                if not _join(groups, statement):
                    groups.append(_Group(statement))
            else:
                result += [*(group.loop for group in groups), with_blocks(statement, fused)]
                groups = []
        return [*result, *(group.loop for group in groups)]

    return dataclasses.replace(program, body=fused(program.body))


def _join(groups: list[_Group], step: ir.Primitive) -> bool:
    """Add a step to the latest loop with its extents. The loops since then move ahead of that one where they can."""
    for at in reversed(range(len(groups))[-_LOOK_BACK:]):
        if groups[at].loop.rows is step.rows and groups[at].loop.cols is step.cols:
            break
    else:
        return False
    ahead: list[_Group] = []
    behind = [groups[at]]
    for later in groups[at + 1 :]:
        (behind if any(later.footprint.meets(group.footprint) for group in behind) else ahead).append(later)
    if len(behind) > 1:
        # A step that needs nothing of the loop is better left near whatever will read its result.
        footprint = _Footprint.of(step)
        if any(footprint.meets(group.footprint) for group in behind[1:]) or not groups[at].feeds(step):
            return False
    if not groups[at].add(step):
        return False
    groups[at:] = ahead + behind
    return True


class _Footprint(NamedTuple):
    touched: frozenset[object] = frozenset()
    written: frozenset[object] = frozenset()
    may_fail: bool = False

    @classmethod
    def of(cls, step: ir.Primitive) -> _Footprint:
        effects = [(ir.storage_of(effect.buffer), effect.writes) for effect in ir.effects(step)]
        written = frozenset(storage for storage, writes in effects if writes)
        return cls(frozenset(storage for storage, _ in effects), written, isinstance(step, ir.Require))

    def joined(self, other: _Footprint) -> _Footprint:
        return _Footprint(self.touched | other.touched, self.written | other.written, self.may_fail or other.may_fail)

    def meets(self, other: _Footprint) -> bool:
        """Whether the two must keep their order. A Require guards whatever follows it."""
        return self.may_fail or other.may_fail or bool(self.written & other.touched or other.written & self.touched)


class _Access(NamedTuple):
    """`position` is None where a step touches positions other than its own. An `exact` access spares the rest."""

    buffer: ir.Memory
    position: tuple[ir.Expr, ...] | None
    writes: bool
    exact: bool = True


def _bit_position(predicate: ir.Tile) -> tuple[ir.Expr, ...] | None:
    """A wider element than a byte may be written in parts, or cleared ahead of the loop."""
    return _OWN_BIT if predicate.dtype == U8 else None


def _accesses(step: ir.Primitive) -> list[_Access]:
    found = [
        _Access(load.payload, load.args if load.op == "load" else _bit_position(load.payload), False)
        for expr in ir.expressions(step)
        for load in expr.loads
    ]
    if isinstance(step, ir.Map):
        return [*found, _Access(step.dst, (ir.ROW + step.row, ir.COL + step.col), True, step.keep)]
    if isinstance(step, ir.PackBits):
        return [*found, _Access(step.dst, _bit_position(step.dst), True)]
    return found + [_Access(effect.buffer, None, True) for effect in ir.effects(step) if effect.writes]


def _runs_alone(step: ir.Primitive) -> bool:
    return ir.is_serial(step) or (isinstance(step, ir.Map) and step.atomic)


class _Group:
    """A loop being built."""

    def __init__(self, first: ir.Primitive) -> None:
        self.loop = ir.Fused(first.rows, first.cols, [], location=first.location)
        self.footprint = _Footprint()
        self._accesses: dict[object, list[_Access]] = {}
        self._values: dict[ir.Expr, ir.Expr] = {}  # What a read at the current position would give.
        self._named_values: set[ir.Expr] = set()
        self._raw: dict[ir.Expr, ir.Expr] = {}  # Named floats, as they were before a NaN was made canonical.
        self._axes: set[int] = set()
        self._weight = 0  # In quarters of a step. A predicate is mostly folded into the choice that it makes.
        self._closed = False
        self.add(first)

    def feeds(self, step: ir.Primitive) -> bool:
        """Whether a step reads something that this loop has in registers."""
        return any(not expr.loads.isdisjoint(self._values) for expr in ir.expressions(step))

    def add(self, step: ir.Primitive) -> bool:
        """Take a step with the loop's extents, if running it position by position with the others changes nothing."""
        axes = self._axes | ({step.axis} if isinstance(step, ir.Reduce) else set())
        axes |= {1} if isinstance(step, ir.Compress) else set()
        if self.loop.steps and (self._closed or _runs_alone(step) or len(axes) > 1):
            return False
        step = self._reading_registers(step)
        accesses = _accesses(step)
        if not all(self._commutes(a, b) for a in accesses for b in self._accesses.get(ir.storage_of(a.buffer), ())):
            return False
        for access in accesses:
            self._accesses.setdefault(ir.storage_of(access.buffer), []).append(access)
        self.footprint, self._axes = self.footprint.joined(_Footprint.of(step)), axes
        self._append(step)
        if isinstance(step, ir.Map | ir.Compress) and isinstance(step.dst, ir.Tile):
            (rows, cols), (height, width) = self.loop.room or step.dst.shape, step.dst.shape
            self.loop.room = min(rows, height), min(cols, width)
        self._weight += 1 if isinstance(step, ir.PackBits) else 4
        self._closed = _runs_alone(step) or self._weight >= 4 * _MAX_STEPS
        return True

    def _reading_registers(self, step: ir.Primitive) -> ir.Primitive:
        values = self._values
        return with_expressions(
            step, lambda expr: expr if expr.loads.isdisjoint(values) else ir.substitute(expr, values)
        )

    def _commutes(self, a: _Access, b: _Access) -> bool:
        if not (a.writes or b.writes):
            return True
        if a.position is None or b.position is None or a.buffer != b.buffer:
            return False
        (row, col), (other_row, other_col) = a.position, b.position
        if col is not other_col:
            return a.exact and b.exact and row is other_row is ir.ROW and self._lie_apart(col, other_col)
        # Two rows of one tile, at the same column, are either one element or unrelated.
        rows_are_fixed = self.loop.rows is ir.ONE and isinstance(a.buffer, ir.Tile)
        varies = any(r.loads or ir.COL in r.leaves or r.leaves & self._named_values for r in (row, other_row))
        return row is other_row or (rows_are_fixed and not varies)

    def _lie_apart(self, col: ir.Expr, other: ir.Expr) -> bool:
        """Whether two windows as wide as the loop have no column in common."""
        a, b = (offset_from(position, ir.COL, {ir.ROW, ir.COL, *self._named_values}) for position in (col, other))
        if a is None or b is None or a.loads or b.loads:
            return False
        return ir.TRUE in (self.loop.cols <= a - b, self.loop.cols <= b - a)

    def _named(self, value: ir.Expr, step: ir.Primitive) -> ir.Expr:
        """The value as of this step. A formula of the position alone is left for the back end to recognise."""
        is_formula = not value.loads and value.leaves.isdisjoint(self._named_values)
        if not value.args or (is_formula and sum(1 for _ in ir.nodes(value)) <= _MAX_FORMULA):
            return value
        if (result := before_canonical(value)) is None:
            return self._let(value, step)
        raw = self._let(without_needless_canonicals(result, self._raw), step)
        variable = self._let(canonical(raw), step)
        self._raw[variable] = raw
        return variable

    def _let(self, value: ir.Expr, step: ir.Primitive) -> ir.Expr:
        variable = ir.variable("value", value.dtype)
        self._named_values.add(variable)
        self.loop.steps.append(ir.Let(step.rows, step.cols, variable, value, location=step.location))
        return variable

    def _append(self, step: ir.Primitive) -> None:
        for effect in ir.effects(step):
            if effect.writes and isinstance(effect.buffer, ir.Tile):
                self._values.pop(ir.load(effect.buffer), None)
                self._values.pop(ir.bit(effect.buffer), None)
        if isinstance(step, ir.Compress):
            step.value, step.where = self._named(step.value, step), self._named(step.where, step)
        elif isinstance(step, ir.PackBits):
            step.value = self._values[ir.bit(step.dst)] = self._named(step.value, step)
        elif isinstance(step, ir.Map) and isinstance(step.dst, ir.Tile) and step.row is step.col is ir.ZERO:
            step.value = self._values[ir.load(step.dst)] = self._named(step.value, step)
        self.loop.steps.append(step)
