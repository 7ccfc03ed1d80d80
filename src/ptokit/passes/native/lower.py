"""Expand instructions into primitives, for the native back ends.

Valid regions become variables and views become windows. Copies and constants are propagated on the way, so
that two instructions over one region get the very same extents, which is what lets them fuse.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from ptokit import ir
from ptokit.dtypes import BOOL, I64, is_float, lane_type
from ptokit.ir.expr import node
from ptokit.isa.numerics import formats

# The name of the variables that hold where a view starts. No author's variable can have it, and each is assigned in one
# place, so two equal windows are the same memory.
_START = "window start"
_ORDERING_ONLY = (ir.Place, ir.SetFlag, ir.WaitFlag, ir.PipeBarrier)


@ir.verified(ir.Stage.LOWERED)
def lower(program: ir.Program) -> ir.Program:
    return dataclasses.replace(program, body=_Lowering(program).block(program.body))


def _conjuncts(holds: ir.Expr) -> list[ir.Expr]:
    return [part for arg in holds.args for part in _conjuncts(arg)] if holds.op == "and" else [holds]


def equalities(holds: ir.Expr) -> Iterator[tuple[ir.Expr, ir.Expr]]:
    """Each integer leaf that a condition fixes, with the leaf or constant that can then stand for it."""
    for part in _conjuncts(holds):
        if part.op == "eq" and all(arg.dtype == I64 and not arg.args for arg in part.args):
            a, b = part.args
            yield (a, b) if b.is_const else (b, a)


def _valid_extents(statement: ir.Statement) -> Iterable[tuple[ir.Expr, ir.Expr]]:
    if isinstance(statement, ir.SetValid):
        return ((statement.tile.rows, statement.rows), (statement.tile.cols, statement.cols))
    if isinstance(statement, ir.Declare):
        return zip((statement.tile.rows, statement.tile.cols), map(ir.const, statement.tile.shape), strict=True)
    return ()


def expansion(statement: ir.Statement) -> Iterator[ir.Statement]:
    """An instruction or an element access, as checks, assignments and primitives."""
    if isinstance(statement, ir.Call):
        arguments = statement.form.declared(statement.arguments)
        yield from map(ir.Check, statement.form.requires(**arguments))
        yield from statement.form.expand(**arguments)
    elif isinstance(statement, ir.ReadElement):
        element, dtype = ir.load(statement.buffer, statement.row, statement.col), statement.buffer.dtype
        value = element.ne(0) if dtype == BOOL else formats.widen(element, dtype) if is_float(dtype) else element
        yield ir.Assign(statement.variable, value.convert(statement.variable.dtype))
    elif isinstance(statement, ir.WriteElement):
        dtype = statement.buffer.dtype
        value = statement.value
        value = value.ne(0).convert(lane_type(BOOL)) if dtype == BOOL else formats.scalar_as(value, dtype)
        yield ir.Map(ir.ONE, ir.ONE, statement.buffer, value, statement.row, statement.col, keep=True)


def is_for_all(barrier: ir.SyncAll, cores: ir.Expr) -> ir.Check:
    """Native code has no barrier that leaves some cores out."""
    message = "on a CPU or a GPU a SYNCALL is for all {} cores of its kind, not {}; run this in the simulator"
    return ir.Check(ir.Condition(barrier.count.eq(0) | barrier.count.eq(cores), message, (cores, barrier.count)))


class _Lowering:
    def __init__(self, program: ir.Program) -> None:
        self.out: ir.Block = []
        # Expressions whose value here is that of a simpler one.
        self.known: dict[ir.Expr, ir.Expr] = {}
        self.mentioned: set[ir.Expr] = set()
        # Each valid extent's variable, or its value if that never changes.
        self.homes: dict[ir.Expr, ir.Expr] = {}
        self._assigned: dict[ir.Statement, set[ir.Expr]] = {}
        for statement in ir.walk(program.body):
            for extent, value in _valid_extents(statement):
                home = self.homes.setdefault(extent, value)
                if home.is_const and home is not value:
                    tile, axis = extent.payload
                    self.homes[extent] = ir.variable(f"{tile.name}_{'cols' if axis else 'rows'}", I64)

    def block(self, block: ir.Block, location: Any = None) -> ir.Block:
        outer = self.out, self.known
        self.out, self.known = [], dict(self.known)
        for statement in block:
            self.statement(statement, statement.location or location)
        lowered = self.out
        self.out, self.known = outer
        return lowered

    def statement(self, statement: ir.Statement, location: Any) -> None:
        if isinstance(statement, ir.Call | ir.ReadElement | ir.WriteElement):
            for part in expansion(statement):
                self.statement(part, location)
        elif isinstance(statement, ir.Declare | ir.SetValid):
            for extent, value in _valid_extents(statement):
                if not self.homes[extent].is_const:
                    self.assign(self.homes[extent], self.simplify(value), location)
            if isinstance(statement, ir.Declare):
                self.out.append(statement)
        elif isinstance(statement, ir.Assign):
            self.assign(statement.variable, self.simplify(statement.value), location)
        elif isinstance(statement, ir.SyncAll):
            self.general(is_for_all(statement, ir.CORE_COUNT), location)
            self.general(ir.SyncAll(), location)
        elif not isinstance(statement, _ORDERING_ONLY):
            self.general(statement, location)

    def assign(self, variable: ir.Expr, value: ir.Expr, location: Any) -> None:
        if self._simpler(variable) is value:
            return
        self.out.append(ir.Assign(variable, value, location=location))
        self.forget({variable})
        if variable not in value.leaves and not value.loads:
            self.learn(*((value, variable) if value.args else (variable, value)))

    def learn(self, expr: ir.Expr, simpler: ir.Expr) -> None:
        self.known[expr] = simpler
        self.mentioned |= expr.leaves | simpler.leaves

    def forget(self, changed: set[ir.Expr]) -> None:
        if not changed.isdisjoint(self.mentioned):
            self.known = {
                expr: simpler
                for expr, simpler in self.known.items()
                if changed.isdisjoint(expr.leaves) and simpler not in changed
            }

    def general(self, statement: ir.Statement, location: Any) -> None:
        lowered = copy.copy(statement)
        lowered.location = location
        done: dict[ir.Expr, ir.Expr] = {}
        for name, value in vars(statement).items():
            if isinstance(value, ir.Expr) and name != "variable":
                setattr(lowered, name, self.simplify(value, done))
            elif isinstance(value, ir.View):
                setattr(lowered, name, self.window(value))
            elif isinstance(value, ir.Condition):
                holds = self.simplify(value.holds, done)
                if holds is ir.TRUE:
                    return
                values = tuple(self.simplify(part, done) for part in value.values)
                setattr(lowered, name, ir.Condition(holds, value.message, values))
        if isinstance(lowered, ir.Print):
            lowered.values = tuple(self.simplify(value, done) for value in lowered.values)
        elif isinstance(lowered, ir.Check) and not lowered.condition.holds.loads:
            self.assume(lowered.condition.holds)
        elif isinstance(lowered, ir.If):
            lowered.then, lowered.otherwise = (self.block(block, location) for block in lowered.blocks())
            self.forget(self.assigned_in(statement))
        elif isinstance(lowered, ir.Nest):
            self.forget(self.assigned_in(statement))
            lowered.body = self.block(lowered.body, location)
        self.out.append(lowered)

    def assume(self, holds: ir.Expr) -> None:
        for part in _conjuncts(holds):
            if not part.is_const:
                self.learn(part, ir.TRUE)
        for pair in equalities(holds):
            old, new = map(self._simpler, pair)
            if old is not new and not old.is_const:
                self.learn(old, new)

    def assigned_in(self, statement: ir.Statement) -> set[ir.Expr]:
        """The variables that a statement assigns, with those of its nested statements."""
        if statement not in self._assigned:
            changed = {home for extent, _ in _valid_extents(statement) if not (home := self.homes[extent]).is_const}
            if isinstance(statement, ir.Assign | ir.ReadElement | ir.For):
                changed.add(statement.variable)
            for block in statement.blocks():
                changed.update(*map(self.assigned_in, block))
            self._assigned[statement] = changed
        return self._assigned[statement]

    def simplify(self, expr: ir.Expr, done: dict[ir.Expr, ir.Expr] | None = None) -> ir.Expr:
        return expr if expr.is_const else ir.rewrite(expr, self._simpler, done)

    def _simpler(self, expr: ir.Expr) -> ir.Expr:
        if expr.op == "valid":
            expr = self.homes[expr]
        elif expr.op == "load" and isinstance(expr.payload, ir.View):
            return node("load", expr.args, expr.dtype, self.window(expr.payload))
        while expr in self.known:
            expr = self.known[expr]
        return expr

    def window(self, view: ir.View) -> ir.Window:
        tensor = view.tensor
        start = self.simplify(sum((at * tensor.stride(axis) for axis, at in enumerate(view.origin)), ir.ZERO))
        if not start.is_const and (start.op != "var" or start.payload != _START):
            value, start = start, ir.variable(_START, I64)
            self.assign(start, value, None)
        strides = (self.simplify(tensor.stride(axis) * view.step(side)) for side, axis in enumerate(view.axes))
        return ir.Window(tensor, start, *strides)
