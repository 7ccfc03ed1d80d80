"""Bounds on a kernel's integers. They are 64 bits wide in the language, but a GPU's registers and adders have 32.

A variable is bounded by all that is ever assigned to it. At a statement, more may be known from the checks and
branches on the way there.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, I32, I64, DType
from ptokit.passes.native.forwarding import changed_by


class Range(NamedTuple):
    low: int
    high: int

    def within(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high

    def joined(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high))

    def met(self, other: Range) -> Range:
        """Where the two have nothing in common, the code is never reached, and any range is right."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Range(low, high) if low <= high else self


def _all_of(dtype: DType) -> Range:
    return Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) if dtype.kind in "iu" else Range(0, 1)


Facts: TypeAlias = dict[ir.Expr, Range]
INT, _LONG = _all_of(I32), _all_of(I64)
_PATIENCE = 3  # A bound that has moved so often is taken to the end of an int, and then of a long.


class Ranges:
    def __init__(self, program: ir.Program) -> None:
        body = program.body
        self.facts: dict[ir.Statement, Facts] = {}
        self._variables: Facts = {ir.CORE_ID: Range(0, INT.high), ir.CORE_COUNT: Range(1, INT.high)}
        self._variables |= {given: _all_of(given.dtype) for given in program.parameters if isinstance(given, ir.Expr)}
        self._moves: dict[ir.Expr, int] = {}
        self._counts = _compress_counts(body)
        self._changed: dict[ir.Statement, set[object]] = {}
        before = None
        while before != self._variables:
            before = dict(self._variables)
            self._block(body, {})

    def of(self, expr: ir.Expr, facts: Facts) -> Range:
        """The bounds of an integer or a truth. `facts` gains them, so that no node is worked out twice."""
        if expr not in facts:
            found = self._computed(expr, facts) if expr.dtype.kind in "iub" else None
            whole = _all_of(expr.dtype)
            facts[expr] = found if found and found.within(whole) else whole
        return facts[expr]

    def is_int(self, expr: ir.Expr, facts: Facts) -> bool:
        return expr.dtype == I64 and self.of(expr, facts).within(INT)

    def _computed(self, expr: ir.Expr, facts: Facts) -> Range | None:
        if expr.is_const:
            return Range(int(expr.value), int(expr.value))
        if expr.op == "load":
            return self._counts.get(expr.payload)
        if not expr.args:
            return self._variables.get(expr)
        if any(arg.dtype.kind not in "iub" for arg in expr.args):
            return None
        return _applied(expr.op, *(self.of(arg, facts) for arg in expr.args), dtype=expr.dtype)

    def _assign(self, variable: ir.Expr, value: Range) -> None:
        old = self._variables.get(variable, value)
        new = old.joined(value)
        if new != old:
            self._moves[variable] = moves = self._moves.get(variable, 0) + 1
            if moves > _PATIENCE:
                ends = INT if new.within(INT) else _all_of(variable.dtype)
                new = Range(ends.low if new.low < old.low else new.low, ends.high if new.high > old.high else new.high)
        self._variables[variable] = new

    def _block(self, block: ir.Block, outer: Facts) -> None:
        facts = dict(outer)
        for statement in block:
            self.facts[statement], now = dict(facts), dict(facts)
            if statement not in self._changed:
                self._changed[statement] = changed_by(statement)
            after = {expr: found for expr, found in facts.items() if expr.leaves.isdisjoint(self._changed[statement])}
            match statement:
                case ir.Assign() if statement.variable.dtype.kind in "iu":
                    after[statement.variable] = self.of(statement.value, now)
                    self._assign(statement.variable, after[statement.variable])
                case ir.Check():
                    after |= self._implied(statement.condition.holds, True, now)
                case ir.If():
                    for nested, truth in ((statement.then, True), (statement.otherwise, False)):
                        self._block(nested, facts | self._implied(statement.condition, truth, now))
                    if statement.then and isinstance(statement.then[-1], ir.Jump) and not statement.otherwise:
                        after = facts | self._implied(statement.condition, False, now)
                case ir.For():
                    start, stop, step = (self.of(x, now) for x in (statement.start, statement.stop, statement.step))
                    rising = Range(start.low, max(stop.high - 1, start.low))
                    counted = rising if step.low > 0 else start.joined(stop)
                    self._assign(statement.variable, counted)
                    self._block(statement.body, after | {statement.variable: counted})
                case ir.Nest():
                    self._block(statement.body, facts if isinstance(statement, ir.Scope) else after)
            facts = after

    def _implied(self, condition: ir.Expr, truth: bool, facts: Facts) -> Facts:
        """Memory may change, so nothing is learnt of a condition that reads it."""
        if condition.op == "not":
            return self._implied(condition.args[0], not truth, facts)
        if condition.op == ("and" if truth else "or"):
            first = self._implied(condition.args[0], truth, facts)
            return first | self._implied(condition.args[1], truth, facts | first)
        if condition.op not in ("lt", "le") or condition.loads or condition.args[0].dtype.kind not in "iu":
            return {}
        lesser, greater = condition.args if truth else condition.args[::-1]
        gap, a, b = int((condition.op == "lt") == truth), self.of(lesser, facts), self.of(greater, facts)
        found = {lesser: a.met(Range(a.low, b.high - gap)), greater: b.met(Range(a.low + gap, b.high))}
        for expr, bounds in list(found.items()):  # An index is checked without its sign.
            if expr.op == "convert" and expr.args[0].dtype == I64 and expr.dtype.itemsize == 8 and bounds.within(_LONG):
                found[expr.args[0]] = self.of(expr.args[0], facts).met(bounds)
        return found


def _compress_counts(body: ir.Block) -> dict[object, Range]:
    """The tiles that only ever hold how many elements a Compress kept."""
    counts: dict[object, Range] = {}
    others = set()
    for step in (step for loop in ir.walk(body) if isinstance(loop, ir.Primitive) for step in ir.steps_of(loop)):
        for buffer, _, writes in ir.operands_of(step):
            if isinstance(step, ir.Compress) and buffer is step.count:
                counts[buffer] = Range(0, step.dst.shape[1]).joined(counts.get(buffer, Range(0, 0)))
            elif writes:
                others.add(buffer)
    return {tile: found for tile, found in counts.items() if tile not in others}


def _applied(op: str, a: Range, *others: Range, dtype: DType) -> Range | None:
    """An operation's exact bounds, before it wraps; or None."""
    b = others[0] if others else a
    match op:
        case "convert" if dtype != BOOL:
            return a
        case "select":
            return b.joined(others[1])
        case "add":
            return Range(a.low + b.low, a.high + b.high)
        case "sub":
            return Range(a.low - b.high, a.high - b.low)
        case "mul":
            products = [x * y for x in a for y in b]
            return Range(min(products), max(products))
        case "min":
            return Range(min(a.low, b.low), min(a.high, b.high))
        case "max":
            return Range(max(a.low, b.low), max(a.high, b.high))
        case "lt" | "le":
            gap = int(op == "lt")
            return Range(int(a.high + gap <= b.low), int(a.low + gap <= b.high))
        case "and" if dtype == BOOL:
            return Range(a.low & b.low, a.high & b.high)
        case "and" if a.low >= 0 or b.low >= 0:
            return Range(0, min(side.high for side in (a, b) if side.low >= 0))
        case "or" if min(a.low, b.low) >= 0:
            return Range(max(a.low, b.low), (1 << max(a.high, b.high).bit_length()) - 1)
        case "shl" if a.low >= 0 and b.within(Range(0, 8 * dtype.itemsize - 1)):
            return Range(a.low << b.low, a.high << b.high)
        case "shr" if a.low >= 0:
            return Range(0, a.high)
        case "floordiv" if a.low >= 0 and b.low >= 0:
            return Range(0, a.high // max(b.low, 1))
        case "mod" if b.low >= 0:
            return Range(0, max(b.high - 1, 0))
        case "clz":
            return Range(0, 8 * dtype.itemsize)
    return None
