"""Join runs of primitives over one region into single loops, and drop the tiles that no longer need memory."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from ptokit import ir
from ptokit.passes.liveness import Liveness
from ptokit.passes.native import marks

_STEPS = (ir.Map, ir.PackBits, ir.Require, ir.Reduce, ir.Compress)
# Past this a loop's values no longer fit in registers, and compile time grows faster than the code.
_MAX_STEPS = 96
_MAX_FORMULA = 96  # Nodes. The back ends recurse through an unnamed value, so it must not grow without end.


def fuse(program: ir.Program, apart: Callable[[ir.Statement], bool] = lambda step: False) -> ir.Program:
    """Afterwards every Map, PackBits, Require, Reduce and Compress, except those kept `apart`, is in a Fused loop."""
    body = _fuse_block(program.body, apart)
    _drop_dead_stores(body, Liveness(body))
    return dataclasses.replace(program, body=body)


class _Access(NamedTuple):
    """`position` is None where a step touches positions other than its own."""

    buffer: ir.Memory
    position: tuple[ir.Expr, ...] | None
    writes: bool


def _storage(buffer: ir.Memory) -> object:
    return buffer if isinstance(buffer, ir.Tile) else buffer.tensor.memory


def _accesses(step: ir.Primitive) -> list[_Access]:
    found = [
        _Access(load.payload, load.args if load.op == "load" else None, False)
        for expr in ir.expressions(step)
        for load in expr.loads
    ]
    if isinstance(step, ir.Map):
        return [*found, _Access(step.dst, (ir.ROW + step.row, ir.COL + step.col), True)]
    return found + [_Access(effect.buffer, None, True) for effect in ir.effects(step) if effect.writes]


def _runs_alone(step: ir.Primitive) -> bool:
    return ir.is_serial(step) or (isinstance(step, ir.Map) and step.atomic)


class _Group:
    """A loop being built."""

    def __init__(self, first: ir.Primitive) -> None:
        self.loop = ir.Fused(first.rows, first.cols, [], location=first.location)
        self.accesses: dict[object, list[_Access]] = {}
        self.values: dict[ir.Expr, ir.Expr] = {}  # What a read at the current position would give.
        self.leaves: set[ir.Expr] = set()
        self.lane_variables: set[ir.Expr] = set()
        self.axes: set[int] = set()
        self.closed = False
        self.add(first)

    def add(self, step: ir.Primitive) -> bool:
        """Take the step if running it position by position with the others changes nothing."""
        axes = self.axes | ({step.axis} if isinstance(step, ir.Reduce) else set())
        axes |= {1} if isinstance(step, ir.Compress) else set()
        if self.loop.steps and (self.closed or _runs_alone(step) or len(axes) > 1):
            return False
        if step.rows is not self.loop.rows or step.cols is not self.loop.cols:
            return False
        step = self._forwarded(step)
        accesses = _accesses(step)
        if not all(self._commutes(a, b) for a in accesses for b in self.accesses.get(_storage(a.buffer), ())):
            return False
        for access in accesses:
            self.accesses.setdefault(_storage(access.buffer), []).append(access)
        self.leaves.update(*(expr.leaves for expr in ir.expressions(step)))
        self.axes = axes
        self._append(step)
        self.closed = _runs_alone(step) or len(self.loop.steps) >= _MAX_STEPS
        return True

    def _forwarded(self, step: ir.Primitive) -> ir.Primitive:
        result, done = copy.copy(step), dict(self.values)

        def forward(expr: ir.Expr) -> ir.Expr:
            return expr if expr.loads.isdisjoint(self.values) else ir.rewrite(expr, marks.simplified, done)

        for name, value in vars(step).items():
            if isinstance(value, ir.Expr):
                setattr(result, name, forward(value))
            elif isinstance(value, ir.Condition):
                setattr(result, name, value._replace(holds=forward(value.holds), values=(*map(forward, value.values),)))
        return result

    def _commutes(self, a: _Access, b: _Access) -> bool:
        if not (a.writes or b.writes):
            return True
        if a.position is None or b.position is None or a.buffer != b.buffer or a.position[1] is not b.position[1]:
            return False
        # Two rows of one tile, at the same column, are either one element or unrelated.
        rows_are_fixed = self.loop.rows is ir.ONE and isinstance(a.buffer, ir.Tile)
        rows = (a.position[0], b.position[0])
        varies = any(row.loads or ir.COL in row.leaves or row.leaves & self.lane_variables for row in rows)
        return rows[0] is rows[1] or (rows_are_fixed and not varies)

    def _named(self, value: ir.Expr, step: ir.Primitive) -> ir.Expr:
        """The value as of this step. A formula of the position alone is left for the back end to recognise."""
        is_formula = not value.loads and value.leaves.isdisjoint(self.lane_variables)
        if not value.args or (is_formula and sum(1 for _ in ir.nodes(value)) <= _MAX_FORMULA):
            return value
        if (condition := marks.condition_of(value)) is not None:
            return self._named(condition, step).convert(value.dtype)
        variable = ir.variable("lane", value.dtype)
        self.lane_variables.add(variable)
        self.loop.steps.append(ir.Let(step.rows, step.cols, variable, value, location=step.location))
        return variable

    def _append(self, step: ir.Primitive) -> None:
        for effect in ir.effects(step):
            if effect.writes and isinstance(effect.buffer, ir.Tile):
                self.values.pop(ir.load(effect.buffer), None)
                self.values.pop(ir.bit(effect.buffer), None)
        if isinstance(step, ir.Compress):
            step.value, step.where = self._named(step.value, step), self._named(step.where, step)
        elif isinstance(step, ir.PackBits):
            step.value = self.values[ir.bit(step.dst)] = self._named(step.value, step)
        elif isinstance(step, ir.Map) and isinstance(step.dst, ir.Tile) and step.row is step.col is ir.ZERO:
            step.value = self.values[ir.load(step.dst)] = self._named(step.value, step)
        self.loop.steps.append(step)

    def lets_pass(self, statement: ir.Statement) -> bool:
        """Whether a later scalar statement may run ahead of the loop."""
        if isinstance(statement, ir.Declare):
            return statement.tile not in self.accesses
        if not isinstance(statement, ir.Assign | ir.Check) or any(ir.effects(statement)):
            return False
        return not (isinstance(statement, ir.Assign) and statement.variable in self.leaves)


def _fuse_block(block: ir.Block, apart: Callable[[ir.Statement], bool]) -> ir.Block:
    fused: ir.Block = []
    group: _Group | None = None
    for statement in block:
        if isinstance(statement, _STEPS) and not apart(statement):
            if group is None or not group.add(statement):
                group = _Group(statement)
                fused.append(group.loop)
        elif group and group.lets_pass(statement):
            fused.insert(-1, statement)
        else:
            for nested in statement.blocks():
                nested[:] = _fuse_block(nested, apart)
            fused.append(statement)
            group = None
    return fused


def _drop_dead_stores(block: ir.Block, liveness: Liveness) -> None:
    for statement in block:
        for nested in statement.blocks():
            _drop_dead_stores(nested, liveness)
        if isinstance(statement, ir.Fused):
            statement.steps = _needed_steps(statement.steps, set(liveness.after[statement]))
    block[:] = [statement for statement in block if not isinstance(statement, ir.Fused) or statement.steps]


def _needed_steps(steps: list[ir.Primitive], live: set[ir.Tile]) -> list[ir.Primitive]:
    needed: list[ir.Primitive] = []
    used: set[ir.Expr] = set()
    for step in reversed(steps):
        effects = list(ir.effects(step))
        written = [effect.buffer for effect in effects if effect.writes]
        if isinstance(step, ir.Let) and step.variable not in used:
            continue
        if written and all(isinstance(buffer, ir.Tile) and buffer not in live for buffer in written):
            continue
        live.difference_update(effect.buffer for effect in effects if not effect.reads)
        live.update(effect.buffer for effect in effects if effect.reads and isinstance(effect.buffer, ir.Tile))
        used.update(*(expr.leaves for expr in ir.expressions(step)))
        needed.append(step)
    return needed[::-1]
