"""Arithmetic that a person would have done before writing it down."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ptokit import ir
from ptokit.backends.ascend.ranges import Range, counter_range, range_of
from ptokit.dtypes import BOOL, I64, is_float
from ptokit.isa.devices import communicates
from ptokit.passes.known_values import Known, KnownValues, is_positive, set_by, value_of
from ptokit.passes.linear import sum_of, terms_of
from ptokit.passes.rewriting import with_expressions

_MOST_COUNTED_ROUNDS = 64


def _split(expr: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    """An integer as a sum of something and a constant."""
    if expr.op in ("add", "sub") and expr.args[1].is_const:
        return expr.args[0], expr.args[1] if expr.op == "add" else -expr.args[1]
    if expr.op == "add" and expr.args[0].is_const:
        return expr.args[1], expr.args[0]
    return expr, ir.const(0, expr.dtype)


def _between_constants(choice: ir.Expr, op: str, other: ir.Expr) -> ir.Expr:
    condition, yes, no = choice.args[0], *(ir.apply(op, side, other) for side in choice.args[1:])
    if yes.dtype == BOOL and yes is not no:
        return condition if yes is ir.TRUE else ~condition
    return ir.select(condition, yes, no)


def _plainest(node: ir.Expr) -> ir.Expr:
    op, args = node.op, node.args
    if op == "abs" and node.dtype.kind == "u":
        return args[0]
    if op in ("add", "sub") and node.dtype == I64:
        terms = terms_of(node)
        cancels = any(term not in terms and term is not ir.ONE for arg in args for term in terms_of(arg))
        if cancels and all(abs(weight) < 1 << 62 for weight in terms.values()):
            return sum_of(terms)
    if len(args) != 2 or is_float(args[0].dtype) or args[0].dtype == BOOL or not args[1].is_const:
        return node
    a, b = args
    if a.op == "select" and a.args[1].is_const and a.args[2].is_const:
        return _between_constants(a, op, b)
    if op in ("add", "sub") and (parts := _split(a))[0] is not a:
        return parts[0] + ir.apply(op, parts[1], b)
    if op in ("add", "sub") and a.op == "sub" and a.args[0].is_const:
        return ir.apply(op, a.args[0], b) - a.args[1] if a.args[0] is not ir.const(64) else node  # Keep a bit_length.
    if op == "mul" and a.op == "mul" and a.args[1].is_const:
        return a.args[0] * (a.args[1] * b)
    if op == "and" and b is ir.const(-1, b.dtype):
        return a
    if op in ("floordiv", "mod") and b.dtype == I64 and b.value > 0 and b.value.bit_count() == 1:
        return a >> ir.const(b.value.bit_length() - 1) if op == "floordiv" else a & (b - 1)
    return node


def _answers(condition: ir.Expr, holds: bool) -> Iterator[tuple[ir.Expr, ir.Expr]]:
    """What is true and what is false on one side of a branch."""
    yield condition, ir.TRUE if holds else ir.FALSE
    if condition.op == "not":
        yield from _answers(condition.args[0], not holds)
    elif condition.op == ("and" if holds else "or"):
        for part in condition.args:
            yield from _answers(part, holds)


def _is_narrow(buffer: ir.Buffer) -> bool:
    return isinstance(buffer, ir.Tile) and buffer.dtype.kind in "iu" and buffer.dtype.itemsize < 8


def _counted_rounds(loop: ir.Loop, known: Known) -> tuple[int, Known] | None:
    """For a `while` whose test depends only on constants: its rounds, and the constants that it leaves."""
    match loop.body:
        case [ir.If(finished, [ir.Break()], []), *rest] if not any(isinstance(step, ir.Jump) for step in ir.walk(rest)):
            values = {leaf: value for leaf, value in known.items() if value.is_const}
        case _:
            return None
    for rounds in range(_MOST_COUNTED_ROUNDS):
        if (test := value_of(finished, values)).is_const and test.value:
            return rounds, values
        if not test.is_const:
            break
        for step in rest:
            is_certain = not step.blocks()
            changes = [change for inner in ir.walk([step]) for change in set_by(inner).items()]
            for leaf, new in [(leaf, None if new is None else value_of(new, values)) for leaf, new in changes]:
                values.pop(leaf, None)
                if is_certain and new is not None and new.is_const:
                    values[leaf] = new
    return None


class Folded(KnownValues):
    """Also decides what the ranges of counters and elements decide, and counts the rounds of a `while`."""

    def __init__(self, block: ir.Block, given: Known | None = None) -> None:
        self._ranges: dict[ir.Expr, Range] = {}  # Of the values that `Known` has no expression for.
        if given and ir.CORE_COUNT in given:
            self._ranges[ir.CORE_ID] = Range(0, given[ir.CORE_COUNT].value - 1)
        self._answers: dict[ir.Expr, ir.Expr] = {}  # To the conditions that the enclosing branches have tested.
        self._counters: dict[ir.Expr, Range] = {}
        self._exact_writes: set[ir.Statement] = set()  # Those whose value a read gives back as it is.
        super().__init__(block, given)

    def _learn(self, known: Known, leaf: ir.Expr, value: ir.Expr | None) -> ir.Expr:
        learnt = super()._learn(known, leaf, value)
        if value is None and leaf in self._counters:
            self._ranges[learnt] = self._counters[leaf]
        return learnt

    def _range(self, expr: ir.Expr, known: Known) -> Range:
        return range_of(value_of(expr, known), self._ranges)

    def _is_short(self, loop: ir.For, known: Known) -> bool:
        start, stop, step = (self._range(bound, known) for bound in (loop.start, loop.stop, loop.step))
        length = terms_of(value_of(loop.stop - loop.start, known))
        most = length.get(ir.ONE, 0) if length.keys() <= {ir.ONE} else stop.greatest - start.least
        return step.least > 0 and most <= step.least

    def _simplest(self, node: ir.Expr, known: Known) -> ir.Expr:
        node = _plainest(super()._simplest(node, known))
        if node.dtype == BOOL and not node.is_const and (asked := value_of(node, known)) in self._answers:
            return self._answers[asked]
        if node.op in ("eq", "ne") and node.args[0].dtype == I64:
            a, b = (self._range(arg, known) for arg in node.args)
            is_above = node.args[1] is ir.ZERO and is_positive(value_of(node.args[0], known), self._positive)
            if is_above or a.greatest < b.least or b.greatest < a.least:
                return ir.FALSE if node.op == "eq" else ir.TRUE
        if node.op in ("floordiv", "mod") and node.dtype == I64:
            a, b = (self._range(arg, known) for arg in node.args)
            if a.least >= 0 and b.least > 0:  # Then C++'s own operators do.
                return ir.apply("div" if node.op == "floordiv" else "rem", *node.args)
        if node.op in ("lt", "le", "min", "max") and node.args[0].dtype == I64:
            a, b = (self._range(arg, known) for arg in node.args)
            is_strict = node.op == "lt"
            if a.greatest + is_strict <= b.least:
                return {"min": node.args[0], "max": node.args[1]}.get(node.op, ir.TRUE)
            if b.greatest + (node.op == "le") <= a.least:
                return {"min": node.args[1], "max": node.args[0]}.get(node.op, ir.FALSE)
        return node

    def _block(self, block: ir.Block, known: Known, condition: ir.Expr = ir.TRUE, holds: bool = True) -> ir.Block:
        outer, self._answers = self._answers, self._answers | dict(_answers(condition, holds))
        done, self._answers = super()._block(block, known, condition, holds), outer
        for at, (write, read) in enumerate(itertools.pairwise(done), 1):
            if write in self._exact_writes and isinstance(read, ir.ReadElement) and read.variable.dtype == I64:
                assert isinstance(write, ir.WriteElement)
                if (read.buffer, read.row, read.col) == (write.buffer, write.row, write.col):
                    done[at] = ir.Assign(read.variable, write.value, location=read.location)
        return done

    def _statement(self, original: ir.Statement, known: Known) -> Iterator[ir.Statement]:
        counted = _counted_rounds(original, known) if isinstance(original, ir.Loop) else None
        if isinstance(original, ir.Loop) and counted and counted[0] < 2:
            yield from self._block(original.body[1:] * counted[0], known)
            return
        if isinstance(original, ir.For):
            bounds = with_expressions(original, lambda expr: value_of(expr, known))
            self._counters[original.variable] = counter_range(bounds, self._ranges, is_positive(bounds.step))
        for step in super()._statement(original, known):
            if (
                isinstance(step, ir.ReadElement | ir.WriteElement)
                and type(step) is type(original)
                and not communicates(step)
                and _is_narrow(step.buffer)
            ):
                self._note_element(step, known)
            yield step
        for leaf, value in counted[1].items() if counted else ():
            if known[leaf] is not value:
                self._learn(known, leaf, value)

    def _note_element(self, step: ir.ReadElement | ir.WriteElement, known: Known) -> None:
        possible = Range.of_type(step.buffer.dtype)
        if isinstance(step, ir.ReadElement):
            self._ranges.setdefault(known[step.variable], possible)
        elif step.value.dtype == I64 and possible.holds(self._range(step.value, known)):
            self._exact_writes.add(step)
