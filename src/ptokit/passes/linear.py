"""An int64 as a sum of multiples of other things, in which like terms cancel."""

from __future__ import annotations

from typing import TypeAlias

from ptokit import ir
from ptokit.dtypes import I64

# The factor of each term. That of `ir.ONE` is the constant.
Terms: TypeAlias = dict[ir.Expr, int]

_DEPTH = 6


def combined(a: Terms, b: Terms, factor: int = 1) -> Terms:
    total = a | {term: a.get(term, 0) + factor * weight for term, weight in b.items()}
    return {term: weight for term, weight in total.items() if weight}


def terms_of(expr: ir.Expr, depth: int = _DEPTH) -> Terms:
    if expr.dtype != I64 or not depth:
        return {expr: 1}
    if expr.is_const:
        return combined({}, {ir.ONE: expr.value})
    if expr.op in ("add", "sub"):
        a, b = (terms_of(arg, depth - 1) for arg in expr.args)
        return combined(a, b, 1 if expr.op == "add" else -1)
    if expr.op == "mul" and any(arg.is_const for arg in expr.args):
        other, factor = sorted(expr.args, key=lambda arg: arg.is_const)
        return combined({}, terms_of(other, depth - 1), factor.value)
    return {expr: 1}


def sum_of(terms: Terms) -> ir.Expr:
    """What is added comes first, and the constant last."""
    total = ir.ZERO
    for term, weight in sorted(terms.items(), key=lambda each: (each[1] < 0, each[0] is ir.ONE)):
        part = term if abs(weight) == 1 else ir.const(abs(weight)) * term
        total = total + part if weight > 0 else total - part
    return total
