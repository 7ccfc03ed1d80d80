"""Follow valid regions and variables through a program, to learn which are constant and which are equal."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TypeAlias

from ptokit import ir
from ptokit.dtypes import BOOL, I64
from ptokit.passes.linear import Terms, combined, terms_of
from ptokit.passes.rewriting import rewritten, with_blocks, with_expressions

# For each variable and valid extent, its value in terms that no later statement changes.
Known: TypeAlias = dict[ir.Expr, ir.Expr]


def set_by(statement: ir.Statement) -> dict[ir.Expr, ir.Expr | None]:
    """The variables and valid extents that a statement sets, each with its new value if that is an expression."""
    match statement:
        case ir.Assign(variable=variable, value=value):
            return {variable: value}
        case ir.ReadElement(variable=variable) | ir.For(variable=variable):
            return {variable: None}
        case ir.Declare(tile=tile):
            return {tile.rows: ir.const(tile.shape[0]), tile.cols: ir.const(tile.shape[1])}
        case ir.SetValid(tile=tile, rows=rows, cols=cols):
            return {tile.rows: rows, tile.cols: cols}
    return {}


def value_of(expr: ir.Expr, known: Known) -> ir.Expr:
    return ir.rewrite(expr, lambda node: known.get(node, node))


def is_positive(expr: ir.Expr, given: frozenset[ir.Expr] = frozenset()) -> bool:
    """Whether an integer is above zero, if those that are `given` are."""
    if expr in given:
        return True
    if expr.op in ("mul", "min", "max", "add"):
        return (any if expr.op == "max" else all)(is_positive(part, given) for part in expr.args)
    if expr.op == "select":
        return all(is_positive(side, given) for side in expr.args[1:])
    if expr.op in ("floordiv", "shr") and expr.args[1].is_const and 0 < expr.args[1].value < 64:
        divisor = expr.args[1].value if expr.op == "floordiv" else 1 << expr.args[1].value
        is_exact = all(weight % divisor == 0 for weight in terms_of(expr.args[0]).values())
        return is_exact and is_positive(expr.args[0], given)
    if expr.op == "sub" and expr.dtype == I64:
        return _sum_is_positive(terms_of(expr), given)
    return expr is ir.CORE_COUNT or (expr.is_const and expr.value > 0)


def _sum_is_positive(terms: Terms, given: frozenset[ir.Expr], splits: int = 2) -> bool:
    common = math.gcd(*terms.values()) or 1
    terms = {term: weight // common for term, weight in terms.items()}
    if all(weight > 0 and is_positive(term, given) for term, weight in terms.items()):
        return bool(terms)
    if any(fact.op == "sub" and terms_of(fact) == terms for fact in given):
        return True
    for term, weight in terms.items():
        if splits and term.op == "min" and weight > 0:
            sides = (combined(terms | {term: 0}, terms_of(side), weight) for side in term.args)
            return all(_sum_is_positive(side, given, splits - 1) for side in sides)
    return False


def _is_natural(value: ir.Expr, known: Known) -> bool:
    """An extent is never negative."""
    if value.op == "extent" or any(side.op == "valid" and held is value for side, held in known.items()):
        return True
    if value.op in ("min", "max"):
        return (any if value.op == "max" else all)(_is_natural(part, known) for part in value.args)
    return value.is_const and value.value >= 0


def _truth(value: ir.Expr) -> ir.Expr:
    """`value != 0`, without the detour through integers that Python's `and` and `or` take."""
    if value.op == "convert" and value.args[0].dtype == BOOL:
        return value.args[0]
    if value.op == "select":
        condition, yes, no = value.args[0], *map(_truth, value.args[1:])
        if condition in (yes, no):
            return condition | no if condition is yes else condition & yes
    return ir.TRUE if is_positive(value) else value.ne(0)


def own_jumps(body: ir.Block) -> Iterator[ir.Statement]:
    """Each break and continue of a loop with this body."""
    for step in body:
        if isinstance(step, ir.Break | ir.Continue):
            yield step
        elif not isinstance(step, ir.For | ir.Loop):
            yield from (jump for block in step.blocks() for jump in own_jumps(block))


def ends_in_jump(block: ir.Block) -> bool:
    last = block[-1] if block else None
    return isinstance(last, ir.Jump) or (isinstance(last, ir.If) and all(map(ends_in_jump, last.blocks())))


def _without_repeats(loop: ir.Nest, known: Known, is_short: bool) -> ir.Block | None:
    """What a loop does if it never reaches a second round."""
    if isinstance(loop, ir.Scope):
        return None
    jumps, label = list(own_jumps(loop.body)), object()
    is_single = is_short or (ends_in_jump(loop.body) and not any(isinstance(jump, ir.Continue) for jump in jumps))
    entered, first = ir.TRUE, list[ir.Statement]()
    if isinstance(loop, ir.For):
        start, stop, step = (value_of(bound, known) for bound in (loop.start, loop.stop, loop.step))
        first.append(ir.Assign(loop.variable, loop.start, location=loop.location))
        if start.is_const and stop.is_const and step.is_const:
            rounds = range(start.value, stop.value, step.value)
            if not rounds:
                return []
            is_single |= not rounds[1:]
        elif is_positive(step):
            entered = loop.start < loop.stop
        else:
            return None
    if not is_single:
        return None
    body = rewritten(loop.body, lambda step, copy: [ir.Leave(label, location=step.location) if step in jumps else copy])
    body = [*first, *([ir.Scope(body, label, location=loop.location)] if jumps else body)]
    return [ir.If(entered, body, [], location=loop.location)]


def _cases(step: ir.Statement, subject: ir.Expr) -> set[ir.Expr] | None:
    """The constants in a chain of `if subject == constant`, provided that it has no last `else`."""
    if not isinstance(step, ir.If) or step.condition.op != "eq" or len(step.otherwise) > 1:
        return None
    tested, constant = step.condition.args
    rest = _cases(step.otherwise[0], subject) if step.otherwise else set()
    is_case = tested is subject and constant.is_const and constant.dtype == I64
    return rest | {constant} if is_case and rest is not None else None


def _chained(block: ir.Block) -> ir.Block:
    """Branches that exclude each other become `elif`s, so that no event is spent on ordering one after another."""
    done: ir.Block = []
    for step in reversed(block):
        if done and isinstance(step, ir.If) and step.condition.op == "eq" and not step.otherwise:
            subject = step.condition.args[0]
            own, later = _cases(step, subject), _cases(done[-1], subject)
            is_steady = all(subject.leaves.isdisjoint(set_by(inner)) for inner in ir.walk(step.then))
            if own and later and own.isdisjoint(later) and is_steady:
                step = ir.If(step.condition, step.then, [done.pop()], location=step.location)
        done.append(step)
    return done[::-1]


class KnownValues:
    """`body` is the block with constants and copies folded in, and `at` says what is known at each of its calls."""

    def __init__(self, block: ir.Block, given: Known | None = None) -> None:
        self.at: dict[ir.Statement, Known] = {}
        # What has held each value, earliest first.
        self._holders: dict[ir.Expr, list[ir.Expr]] = {}
        self._copies: set[ir.Expr] = set()
        # What the enclosing loops and branches show to be above zero, in the terms that `Known` has its values in.
        self._positive: frozenset[ir.Expr] = frozenset()
        self.body = self._block(block, dict(given or {}))

    def _learn(self, known: Known, leaf: ir.Expr, value: ir.Expr | None) -> ir.Expr:
        known[leaf] = value = ir.variable("unknown", leaf.dtype) if value is None else value
        self._holders.setdefault(value, []).append(leaf)
        return value

    def _assume(self, condition: ir.Expr, holds: bool, known: Known) -> None:
        if condition.op == "not":
            self._assume(condition.args[0], not holds, known)
        elif condition.op == ("and" if holds else "or"):
            for part in condition.args:
                self._assume(part, holds, known)
        elif condition.args and condition.args[0].dtype == I64:
            if condition.op == ("lt" if holds else "le"):
                low, high = condition.args if holds else condition.args[::-1]
                self._note_positive(value_of(high - low, known))
            elif condition.op == ("ne" if holds else "eq") and condition.args[1] is ir.ZERO:
                value = value_of(condition.args[0], known)
                if _is_natural(value, known):
                    self._note_positive(value)

    def _note_positive(self, value: ir.Expr) -> None:
        self._positive |= {value}
        for part in value.args if value.op == "min" else ():
            self._note_positive(part)

    def _simplest(self, node: ir.Expr, known: Known) -> ir.Expr:
        if node.op == "lt" and node.args[0] is ir.ZERO and is_positive(value_of(node.args[1], known), self._positive):
            return ir.TRUE
        if node.op == "ne" and node.args[1] is ir.ZERO:
            return _truth(node.args[0])
        if node.op == "clz" and node.args[0].is_const and node.args[0].value >= 0:
            return ir.const(64 - node.args[0].value.bit_length(), node.dtype)
        value = known.get(node, node)
        if value.is_const or value.op == "extent":
            return value
        if node in known and (node.op == "valid" or node in self._copies):
            return next(holder for holder in self._holders[value] if known.get(holder) is value)
        return node

    def _block(self, block: ir.Block, known: Known, condition: ir.Expr = ir.TRUE, holds: bool = True) -> ir.Block:
        done: ir.Block = []
        outer = self._positive
        self._assume(condition, holds, known)
        for statement in block:
            for step in self._statement(statement, known):
                checks = [each.condition for each in (*done[-1:], step) if isinstance(each, ir.Check)]
                if len(checks) < 2 or checks[0] != checks[1]:
                    done.append(step)
            if done and isinstance(done[-1], ir.Jump):
                break
        self._positive = outer
        return _chained(done)

    def _statement(self, original: ir.Statement, known: Known) -> Iterator[ir.Statement]:
        step = with_expressions(original, lambda expr: ir.rewrite(expr, lambda node: self._simplest(node, known)))
        if isinstance(step, ir.Assign | ir.ReadElement | ir.For):
            (step.variable,) = set_by(original)
        if isinstance(step, ir.If):
            yield from self._branch(step, known)
        elif isinstance(step, ir.Nest):
            unrolled = _without_repeats(step, known, isinstance(step, ir.For) and self._is_short(step, known))
            yield from [self._nest(step, known)] if unrolled is None else self._block(unrolled, known)
        elif isinstance(step, ir.Call):
            tiles = [value for value in step.arguments.values() if isinstance(value, ir.Tile)]
            self.at[step] = {side: known[side] for tile in tiles for side in (tile.rows, tile.cols) if side in known}
            yield step
        elif not (isinstance(step, ir.Check) and step.condition.holds is ir.TRUE):
            values = {leaf: None if new is None else value_of(new, known) for leaf, new in set_by(step).items()}
            if isinstance(step, ir.SetValid) and all(known.get(side) is value for side, value in values.items()):
                return
            if isinstance(original, ir.Assign) and original.value.op == "valid":
                self._copies.add(original.variable)
            for leaf, value in values.items():
                self._learn(known, leaf, value)
            yield step

    def _is_short(self, loop: ir.For, known: Known) -> bool:
        """Whether one step passes the end of a range whose bounds are not constants."""
        return False

    def _nest(self, nest: ir.Nest, known: Known) -> ir.Statement:
        changes = [change for step in ir.walk([nest]) for change in set_by(step).items()]
        touched = {leaf for leaf, _ in changes}
        changed = dict.fromkeys(
            leaf
            for leaf, new in changes
            if new is None or new.leaves & touched or known.get(leaf) is not value_of(new, known)
        )
        before, inside = dict(known), dict(known)
        for leaf in changed:
            self._learn(known, leaf, None)
            if not isinstance(nest, ir.Scope):
                self._learn(inside, leaf, None)
        running = ir.TRUE
        if isinstance(nest, ir.For) and is_positive(nest.step):
            running = inside[nest.variable] < value_of(nest.stop, before)
        return with_blocks(nest, lambda body: self._block(body, inside, running))

    def _branch(self, branch: ir.If, known: Known) -> ir.Block:
        condition = value_of(branch.condition, known)
        if condition.is_const:
            return self._block(branch.then if condition.value else branch.otherwise, known)
        yes, no = dict(known), dict(known)
        branch.then = self._block(branch.then, yes, condition)
        branch.otherwise = self._block(branch.otherwise, no, condition, holds=False)
        if branch.then and isinstance(branch.then[-1], ir.Jump):
            self._assume(condition, False, known)
        joined: dict[tuple[ir.Expr, ir.Expr], ir.Expr] = {}
        for leaf in yes | no:
            a, b = yes.get(leaf), no.get(leaf)
            if a is None or b is None:
                self._learn(known, leaf, None)
            elif a is b:
                known[leaf] = a
            else:
                joined[a, b] = self._learn(known, leaf, joined.get((a, b)))
                if leaf.dtype == I64 and a.is_const and b.is_const and min(a.value, b.value) > 0:
                    self._note_positive(joined[a, b])
        return [branch]
