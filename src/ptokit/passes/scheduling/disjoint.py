"""Prove that two views of a tensor never meet, so that no event need separate their accesses.

A view's bounds become polynomials in unknowns, each with lower and upper bounds in earlier unknowns.
A polynomial is shown not to be negative by replacing its last unknown with a bound, until none is left.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.dtypes import I64
from ptokit.passes.definitions import Definitions, Loops

# Maps each product of unknowns, as their sorted numbers, to its coefficient.
Polynomial: TypeAlias = dict[tuple[int, ...], int]

_EFFORT = 200  # The most substitutions tried for one pair of views.
_DEPTH = 40  # How far the definitions of variables are followed.
_TERMS = 32


def _number(value: int) -> Polynomial:
    return {(): value} if value else {}


def _sum(a: Polynomial, b: Polynomial, factor: int = 1) -> Polynomial:
    total = a | {term: a.get(term, 0) + factor * weight for term, weight in b.items()}
    return {term: weight for term, weight in total.items() if weight}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for left, weight in a.items():
        total = _sum(total, {tuple(sorted(left + right)): other for right, other in b.items()}, weight)
    return total


def _is_never_zero(polynomial: Polynomial) -> bool:
    """As `1 - 2 * side` is not, whatever integer the side."""
    common = math.gcd(*(weight for term, weight in polynomial.items() if term))
    return common > 0 and polynomial.get((), 0) % common != 0


class _Context(NamedTuple):
    """Where an expression is evaluated: for which access, and in which statement."""

    later: bool
    statement: ir.Statement | None = None
    depth: int = 0
    loops: Loops | None = None  # Those around the statement. None for the access itself.


class Prover:
    """Compares two accesses that run in the same round of each of the `shared` loops.

    If `loop` is given, the later access also runs in a later round of it.
    """

    def __init__(self, definitions: Definitions, shared: Loops, loop: ir.Nest | None) -> None:
        self._places, self._shared, self._loop = definitions.places, shared, loop
        self._changed_in, self._around = definitions.changed_in, (*shared, loop) if loop else shared
        self._values: dict[Hashable, Polynomial] = {}
        self._bounds: list[tuple[list[Polynomial], list[Polynomial]]] = []
        self._effort = _EFFORT

    def apart(self, earlier: ir.View, later: ir.View, limits: tuple[tuple[int, int] | None, ...]) -> bool:
        """`limits` holds, for each view, a shape that it is known not to exceed, or None."""
        if earlier.tensor is not later.tensor or earlier.joined or later.joined:
            return False
        for axis in range(earlier.tensor.rank):
            if earlier.origin[axis] is later.origin[axis] and earlier.origin[axis].is_const:
                continue
            start, stops = self._span(earlier, axis, limits[0], _Context(False))
            later_start, later_stops = self._span(later, axis, limits[1], _Context(True))
            if axis not in (*earlier.axes, *later.axes) and _is_never_zero(_sum(later_start, start, -1)):
                return True
            gaps = [_sum(later_start, stop, -1) for stop in stops] + [_sum(start, stop, -1) for stop in later_stops]
            if any(map(self._not_negative, gaps)):
                return True
        return False

    def _span(
        self, view: ir.View, axis: int, limit: tuple[int, int] | None, context: _Context
    ) -> tuple[Polynomial, list[Polynomial]]:
        start = self._value(view.origin[axis], context)
        stops = [_sum(start, _number(1))]
        for side in (side for side, along in enumerate(view.axes) if along == axis):
            lengths = [self._value(view.shape[side], context), *([_number(limit[side])] if limit else [])]
            step = self._value(view.step(side), context)
            stops = [_sum(stop, _product(_sum(length, _number(-1)), step)) for stop in stops for length in lengths]
        return start, stops

    def _not_negative(self, polynomial: Polynomial) -> bool:
        last = max((term[-1] for term in polynomial if term), default=None)
        if last is None:
            return polynomial.get((), 0) >= 0
        self._effort -= 1
        slope = {term[:-1]: weight for term, weight in polynomial.items() if last in term}
        if self._effort < 0 or any(last in term for term in slope):
            return False
        rest = {term: weight for term, weight in polynomial.items() if last not in term}
        return any(
            self._not_negative(_sum({}, slope, sign))
            and any(self._not_negative(_sum(rest, _product(slope, bound))) for bound in bounds)
            for sign, bounds in zip((1, -1), self._bounds[last], strict=True)
            if bounds
        )

    def _unknown(self, lower: list[Polynomial] | None = None, upper: list[Polynomial] | None = None) -> Polynomial:
        self._bounds.append((lower or [], upper or []))
        return {(len(self._bounds) - 1,): 1}

    def _is_fixed(self, leaf: ir.Expr) -> bool:
        """Whether a leaf has one value wherever it can be read."""
        return leaf in self._places if leaf.op == "var" else leaf.op != "valid"

    def _is_shared(self, leaf: ir.Expr) -> bool:
        """Whether a fixed leaf has the same value for both accesses."""
        loops = self._places[leaf][1] if leaf.op == "var" else ()
        return loops == self._shared[: len(loops)]

    def _is_steady(self, leaf: ir.Expr, context: _Context) -> bool:
        """Whether a variable is read within a loop that holds both accesses, and that does not assign to it."""
        loops = (loop for loop in self._around if leaf in self._changed_in and loop not in self._changed_in[leaf])
        return any(context.loops is None or loop in context.loops for loop in loops)

    def _value(self, expr: ir.Expr, context: _Context) -> Polynomial:
        if expr.is_const:
            return _number(expr.payload)
        key: Hashable = (expr, context.later, context.statement)
        if all(map(self._is_fixed, expr.leaves)):
            key = expr if all(map(self._is_shared, expr.leaves)) else (expr, context.later)
        elif self._is_steady(expr, context):
            key = expr
        if key not in self._values:
            value = self._derive(expr, context._replace(depth=context.depth + 1)) if context.depth < _DEPTH else None
            self._values[key] = self._unknown() if value is None or len(value) > _TERMS else value
        return self._values[key]

    def _derive(self, expr: ir.Expr, context: _Context) -> Polynomial | None:
        if expr.op == "var":
            definition, loops = self._places.get(expr, (None, ()))
            context = context._replace(statement=definition, loops=loops)
            if isinstance(definition, ir.For):
                return self._counter(definition, context)
            return self._value(definition.value, context) if isinstance(definition, ir.Assign) else None
        if not expr.args:
            return self._unknown([_number(int(expr is ir.CORE_COUNT))])
        if len(expr.args) != 2 or any(arg.dtype != I64 for arg in expr.args):
            return None
        a, b = (self._value(arg, context) for arg in expr.args)
        if expr.op in ("add", "sub"):
            return _sum(a, b, 1 if expr.op == "add" else -1)
        if expr.op == "mul":
            return _product(a, b)
        if expr.op == "max":
            return self._unknown([a, b])
        if expr.op in ("min", "floordiv", "mod"):
            natural = self._not_negative(a) and self._not_negative(b)
            return self._unknown([{}] * natural, [a, b] * (expr.op == "min"))
        return None

    def _counter(self, loop: ir.For, context: _Context) -> Polynomial | None:
        start, stop, step = (self._value(bound, context) for bound in (loop.start, loop.stop, loop.step))
        firsts = [start]
        if loop is self._loop and context.later:
            firsts.insert(0, _sum(self._value(loop.variable, context._replace(later=False)), step))
        if self._not_negative(step):
            return self._unknown(firsts, [_sum(stop, _number(-1))])
        return self._unknown([_sum(stop, _number(1))], firsts) if self._not_negative(_sum({}, step, -1)) else None
