"""The least and the greatest value that an integer can have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ptokit import ir
from ptokit.dtypes import I64, DType


class Range(NamedTuple):
    least: int
    greatest: int

    @classmethod
    def of_type(cls, dtype: DType) -> Range:
        return cls(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))

    def holds(self, other: Range) -> bool:
        return self.least <= other.least and other.greatest <= self.greatest


_ANY = Range.of_type(I64)


def range_of(expr: ir.Expr, leaves: Mapping[ir.Expr, Range], depth: int = 8) -> Range:
    """For an int64, looking at most `depth` operations deep."""
    if expr.is_const:
        return Range(expr.value, expr.value)
    if expr is ir.CORE_ID or expr.op == "extent":
        return leaves.get(expr, Range(0, _ANY.greatest))
    if expr.op == "select" and depth:
        yes, no = (range_of(arg, leaves, depth - 1) for arg in expr.args[1:])
        return Range(min(yes.least, no.least), max(yes.greatest, no.greatest))
    if not depth or len(expr.args) != 2 or expr.args[0].dtype != I64:
        return leaves.get(expr, _ANY)
    a, b = (range_of(arg, leaves, depth - 1) for arg in expr.args)
    match expr.op:
        case "add":
            found = Range(a.least + b.least, a.greatest + b.greatest)
        case "sub":
            found = Range(a.least - b.greatest, a.greatest - b.least)
        case "min":
            found = Range(*map(min, a, b))
        case "max":
            found = Range(*map(max, a, b))
        case "mul":
            products = [ours * theirs for ours in a for theirs in b]
            found = Range(min(products), max(products))
        case "floordiv" | "div" if a.least >= 0 and b.least == b.greatest > 0:
            found = Range(a.least // b.least, a.greatest // b.least)
        case "mod" | "rem" if a.least >= 0 and b.least == b.greatest > 0:
            found = Range(0, min(a.greatest, b.least - 1))
        case "and" if b.least >= 0:
            found = Range(0, b.greatest)
        case "shr" if b.least == b.greatest and 0 <= b.least < 64:
            found = Range(a.least >> b.least, a.greatest >> b.least)
        case _:
            found = _ANY
    return found if _ANY.holds(found) else _ANY  # Past that it wraps.


def counter_range(loop: ir.For, leaves: Mapping[ir.Expr, Range], rising: bool) -> Range:
    start, stop = range_of(loop.start, leaves), range_of(loop.stop, leaves)
    if loop.start.is_const and loop.stop.is_const and loop.step.is_const:
        rounds = range(start.least, stop.least, loop.step.value) or [start.least]
        return Range(*sorted((rounds[0], rounds[-1])))
    return Range(start.least, max(start.least, stop.greatest - 1)) if rising else _ANY
