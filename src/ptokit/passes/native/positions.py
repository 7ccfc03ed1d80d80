"""How the positions that a loop touches move with its row and column."""

from __future__ import annotations

from collections.abc import Set

from ptokit import ir

_POSITION = frozenset((ir.ROW, ir.COL))


def offset_from(expr: ir.Expr, axis: ir.Expr, varying: Set[ir.Expr] = _POSITION) -> ir.Expr | None:
    """If `expr` is `axis` plus something that has no `varying` leaf, that something."""
    return start_of_count(expr, axis, ir.ZERO, varying)


def start_of_count(expr: ir.Expr, axis: ir.Expr, first: ir.Expr, varying: Set[ir.Expr]) -> ir.Expr | None:
    """If `expr` counts up by one with `axis`, in its own wrapping arithmetic, its value where `axis` is `first`.

    A load whose column counts up so is a run of neighbouring elements, which can be moved as a vector.
    """
    if expr is axis:
        return first
    if axis not in expr.leaves or expr.dtype.kind not in "iu":
        return None
    if expr.op == "convert" and expr.dtype.itemsize <= expr.args[0].dtype.itemsize:
        start = start_of_count(expr.args[0], axis, first, varying)
        return None if start is None else start.convert(expr.dtype)
    for counter, fixed in {"add": (expr.args, expr.args[::-1]), "sub": (expr.args,)}.get(expr.op, ()):
        start = start_of_count(counter, axis, first, varying) if varying.isdisjoint(fixed.leaves) else None
        if start is not None:
            return ir.apply(expr.op, start, fixed)
    return None
