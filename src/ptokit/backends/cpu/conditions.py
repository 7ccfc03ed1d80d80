"""Logic on conditions of unlike widths, done on their bits in a scalar register.

Without mask registers, LLVM would bring them all to one width in vector lanes, and a packed predicate bit by bit.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ptokit import ir
from ptokit.backends.cpu.columns import Columns
from ptokit.backends.cpu.writer import Value, i64
from ptokit.dtypes import BOOL, I64
from ptokit.ir.expr import node

_LOGIC = ("and", "or", "xor", "not")


class Conditions:
    """Those of one loop."""

    def __init__(self, steps: Sequence[ir.Primitive], written: Collection[object]) -> None:
        named = (step for step in steps if isinstance(step, ir.Let) and step.variable.dtype == BOOL)
        self._named = {
            step.variable: step.value for step in named if all(load.payload not in written for load in step.value.loads)
        }

    def _meaning(self, condition: ir.Expr) -> ir.Expr:
        while condition in self._named:
            condition = self._named[condition]
        return condition

    def _widths(self, condition: ir.Expr, varying: set[ir.Expr]) -> Iterator[int]:
        """The bytes of each thing that is compared, and 0 for a predicate."""
        meaning = self._meaning(condition)
        if meaning.op in _LOGIC:
            for arg in meaning.args:
                yield from self._widths(arg, varying)
        elif meaning.op == "bit":
            yield 0
        elif meaning.args and not varying.isdisjoint(meaning.leaves):
            yield meaning.args[0].dtype.itemsize

    def is_mixed(self, condition: ir.Expr, varying: set[ir.Expr]) -> bool:
        """Whether it reads a predicate, or joins flags of a byte each to comparisons of wider elements."""
        widths = set(self._widths(condition, varying))
        return 0 in widths or (1 in widths and len(widths) > 1)

    def bits(self, columns: Columns, condition: ir.Expr) -> Value:
        """An i64 with a bit for each lane in which the condition holds. Its other bits mean nothing."""
        code, meaning = columns.code, self._meaning(condition)
        if meaning.op in _LOGIC:
            first, *others = (self.bits(columns, arg) for arg in meaning.args)
            return code.op(meaning.op, first, *others) if others else code.op("xor", first, i64(-1))
        key = node("bits", (meaning,), I64)
        if key not in columns.known:
            value = columns.value(meaning)
            if value.lanes == 1:
                columns.known[key] = code.cast("sext", value, "i64")
            else:
                columns.known[key] = code.opaque(
                    code.cast("zext", code.cast("bitcast", value, f"i{value.lanes}", 1), "i64")
                )
        return columns.known[key]
