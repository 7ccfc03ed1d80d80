"""The few values that an integer expression can take, such as the two addresses of a double buffer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import TypeAlias

from ptokit import ir
from ptokit.dtypes import BOOL
from ptokit.ir.expr import rebuild

_MOST_VALUES = 256
Values: TypeAlias = "frozenset[ir.Expr] | None"  # Constants, or None if there may be many.


class PossibleValues:
    """It ignores the order of statements: a variable may hold anything that is ever assigned to it."""

    def __init__(self, body: ir.Block, wanted: Iterable[ir.Expr]) -> None:
        sources: dict[ir.Expr, list[ir.Statement]] = {}
        for statement in ir.walk(body):
            if isinstance(statement, ir.Assign | ir.For | ir.ReadElement):
                sources.setdefault(statement.variable, []).append(statement)
        self._variables: dict[ir.Expr, Values] = {}
        waiting = [leaf for expr in wanted for leaf in expr.leaves]
        while waiting:
            if (variable := waiting.pop()) in sources and variable not in self._variables:
                self._variables[variable] = frozenset()
                waiting += [leaf for source in sources[variable] for leaf in ir.leaves_of(source)]
        before = None
        while before != self._variables:
            before = dict(self._variables)
            for variable in before:
                self._variables[variable] = _union([before[variable], *map(self._assigned_by, sources[variable])])

    def of(self, *exprs: ir.Expr) -> set[int] | None:
        """The values of any of some expressions that were `wanted`."""
        values = _union(map(self._values, exprs))
        return None if values is None else {value.value for value in values}

    def _assigned_by(self, statement: ir.Statement) -> Values:
        if isinstance(statement, ir.Assign):
            return self._values(statement.value)
        if not isinstance(statement, ir.For):
            return None
        bounds = _combinations([self._values(bound) for bound in (statement.start, statement.stop, statement.step)])
        if bounds is None:
            return None
        ranges = (range(start.value, stop.value, step.value) for start, stop, step in bounds if step.value)
        return _union(frozenset(map(ir.const, steps[: _MOST_VALUES + 1])) for steps in ranges)

    def _values(self, expr: ir.Expr) -> Values:
        if expr.is_const:
            return frozenset((expr,))
        if expr.dtype == BOOL:
            return frozenset((ir.FALSE, ir.TRUE))
        if not expr.args:
            return self._variables.get(expr)
        operands = [self._values(arg) for arg in expr.args]
        if (combinations := _combinations(operands)) is not None:
            results = frozenset(rebuild(expr, arguments) for arguments in combinations)
            return results if all(result.is_const for result in results) else None
        if expr.op in ("mod", "and") and (limits := operands[-1]) is not None:
            return _union(_at_most(limit.value - (expr.op == "mod"), expr) for limit in limits)
        return None


def _at_most(greatest: int, like: ir.Expr) -> Values:
    return frozenset(ir.const(n, like.dtype) for n in range(greatest + 1)) if 0 <= greatest < _MOST_VALUES else None


def _combinations(operands: list[Values]) -> list[tuple[ir.Expr, ...]] | None:
    known = [values for values in operands if values is not None]
    if len(known) < len(operands) or math.prod(map(len, known)) > _MOST_VALUES:
        return None
    return list(itertools.product(*known))


def _union(parts: Iterable[Values]) -> Values:
    joined: frozenset[ir.Expr] = frozenset()
    for part in parts:
        if part is None or len(joined := joined | part) > _MOST_VALUES:
            return None
    return joined
