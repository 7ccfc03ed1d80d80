"""Follow valid regions and variables through a program, to learn which are constant and which are equal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from ptokit import ir
from ptokit.passes.rewriting import with_blocks, with_expressions

# For each variable and valid extent, its value in terms that no later statement changes.
Known: TypeAlias = dict[ir.Expr, ir.Expr]


def set_by(statement: ir.Statement) -> tuple[ir.Expr, ...]:
    if isinstance(statement, ir.Assign | ir.ReadElement | ir.For):
        return (statement.variable,)
    return (statement.tile.rows, statement.tile.cols) if isinstance(statement, ir.Declare | ir.SetValid) else ()


def value_of(expr: ir.Expr, known: Known) -> ir.Expr:
    return ir.rewrite(expr, lambda node: known.get(node, node))


def is_positive(expr: ir.Expr) -> bool:
    if expr.op == "mul":
        return all(map(is_positive, expr.args))
    return expr is ir.CORE_COUNT or (expr.is_const and expr.value > 0)


def _is_certain(condition: ir.Expr) -> bool:
    return condition is ir.TRUE or (
        condition.op == "ne" and condition.args[1] is ir.ZERO and is_positive(condition.args[0])
    )


def _unknown(like: ir.Expr) -> ir.Expr:
    return ir.variable("unknown", like.dtype)


class Regions:
    """`body` is the block with its constants folded in, and `at` says what is known at each of its calls."""

    def __init__(self, block: ir.Block) -> None:
        self.at: dict[ir.Statement, Known] = {}
        self.body = self._block(block, {})

    def _block(self, block: ir.Block, known: Known) -> ir.Block:
        done: ir.Block = []
        for statement in block:
            done += self._statement(statement, known)
            if done and isinstance(done[-1], ir.Jump):
                break
        return done

    def _statement(self, original: ir.Statement, known: Known) -> Iterator[ir.Statement]:
        def constant(node: ir.Expr) -> ir.Expr:
            return value if (value := known.get(node, node)).is_const else node

        step = with_expressions(original, lambda expr: ir.rewrite(expr, constant))
        if isinstance(step, ir.Assign | ir.ReadElement | ir.For):
            (step.variable,) = set_by(original)
        match step:
            case ir.If():
                yield from self._branch(step, known)
                return
            case ir.Nest():
                changed = {leaf for inner in ir.walk([step]) for leaf in set_by(inner)}
                if not isinstance(step, ir.Scope):
                    known.update({leaf: _unknown(leaf) for leaf in changed})
                step = with_blocks(step, lambda body: self._block(body, dict(known)))
                known.update({leaf: _unknown(leaf) for leaf in changed})
            case ir.Assign():
                known[step.variable] = value_of(step.value, known)
            case ir.ReadElement():
                known[step.variable] = _unknown(step.variable)
            case ir.Declare():
                known.update(zip(set_by(step), map(ir.const, step.tile.shape), strict=True))
            case ir.SetValid():
                region = dict(zip(set_by(step), (value_of(step.rows, known), value_of(step.cols, known)), strict=True))
                if all(known.get(side) is value for side, value in region.items()):
                    return
                known.update(region)
            case ir.Check() if _is_certain(value_of(step.condition.holds, known)):
                return
            case ir.Call():
                tiles = [value for value in step.arguments.values() if isinstance(value, ir.Tile)]
                self.at[step] = {
                    side: known[side] for tile in tiles for side in (tile.rows, tile.cols) if side in known
                }
        yield step

    def _branch(self, branch: ir.If, known: Known) -> ir.Block:
        condition = value_of(branch.condition, known)
        if condition.is_const:
            return self._block(branch.then if condition.value else branch.otherwise, known)
        yes, no = dict(known), dict(known)
        branch.then, branch.otherwise = self._block(branch.then, yes), self._block(branch.otherwise, no)
        joined: dict[tuple[ir.Expr, ir.Expr], ir.Expr] = {}
        for leaf in yes.keys() | no.keys():
            a, b = yes.get(leaf), no.get(leaf)
            if a is b and a is not None:
                known[leaf] = a
            else:
                known[leaf] = _unknown(leaf) if a is None or b is None else joined.setdefault((a, b), _unknown(leaf))
        return [branch]
