"""Which paths through a program no run can take. They need no events."""

from __future__ import annotations

from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import is_float
from ptokit.passes.definitions import Definitions
from ptokit.passes.known_values import Known, KnownValues, is_positive, value_of


def _question(condition: ir.Expr) -> tuple[ir.Expr, bool]:
    """One form for a condition and its opposite, and the answer to it for which the condition holds."""
    if condition.op == "not":
        question, answer = _question(condition.args[0])
        return question, not answer
    if condition.op == "ne":
        return ir.apply("eq", *condition.args), False
    if condition.op == "le" and not is_float(condition.args[0].dtype):
        return ir.apply("lt", *condition.args[::-1]), False
    return condition, True


class Paths(KnownValues):
    """`entered` has the loops that never run no round.

    `settled` has each branch or loop that is entered always or never in a core's run, with what decides that.
    """

    def __init__(self, program: ir.Program, definitions: Definitions) -> None:
        self.entered: set[ir.Statement] = set()
        self.settled: dict[ir.Statement, tuple[ir.Expr, bool]] = {}
        self._definitions = definitions
        super().__init__(program.body)

    def _statement(self, original: ir.Statement, known: Known) -> Iterator[ir.Statement]:
        if isinstance(original, ir.If):
            self._settle(original, original.condition, known)
        elif isinstance(original, ir.For) and (is_positive(original.step) or original.step.is_const):
            low, high = (original.start, original.stop)[:: 1 if is_positive(original.step) else -1]
            self._settle(original, low < high, known)
            if is_positive(value_of(high - low, known), self._positive):
                self.entered.add(original)
        return super()._statement(original, known)

    def _settle(self, statement: ir.Statement, condition: ir.Expr, known: Known) -> None:
        for form in (condition, value_of(condition, known)):
            if self._definitions.is_settled(form):
                self.settled[statement] = _question(form)
