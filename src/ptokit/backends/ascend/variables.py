"""Spare a reader the variables that only inlining and the joining of paths made."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from ptokit import ir
from ptokit.backends.ascend.lives import Lives
from ptokit.backends.ascend.remarks import frames_of
from ptokit.ir.naming import Placeholder
from ptokit.passes.known_values import set_by
from ptokit.passes.mentions import Thing, mentioned_in, mentions, subject
from ptokit.passes.rewriting import rewritten, with_blocks, with_expressions

_LONGEST_CHOICE = 20  # In operations and operands.
_LOOK_AHEAD = 12  # The statements within which a value is still put in the place of its one use.


def _substituted(block: ir.Block, values: dict[ir.Expr, ir.Expr]) -> ir.Block:
    return rewritten(block, lambda _, step: [with_expressions(step, lambda expr: ir.substitute(expr, values))])


def is_unnamed(variable: ir.Expr) -> bool:
    return isinstance(variable.payload, Placeholder)


def without_copies(block: ir.Block) -> ir.Block:
    """Make one variable of two that are copied into each other."""
    assignments = (step for step in ir.walk(block) if isinstance(step, ir.Assign))
    return _merged(block, [(step.variable, step.value) for step in assignments if step.value.op == "var"])


def with_names_reused(block: ir.Block) -> ir.Block:
    """Make one variable of those that a function assigns to one name, where the earlier is still in scope."""
    pairs, owners = [], dict[ir.Expr, Hashable]()

    def visit(steps: ir.Block, around: dict[Hashable, ir.Expr]) -> None:
        latest = dict(around)
        for step in steps:
            if isinstance(step, ir.Assign | ir.ReadElement) and (line := step.location):
                variable = step.variable
                key = owners.setdefault(variable, (variable.payload, variable.dtype, line.function, line.caller))
                if latest.get(key, variable) is not variable and not is_unnamed(variable):
                    pairs.append((variable, latest[key]))
                latest[key] = variable
            for nested in step.blocks():
                visit(nested, latest)

    visit(block, {})
    return _merged(block, pairs)


def _merged(block: ir.Block, copies: list[tuple[ir.Expr, ir.Expr]]) -> ir.Block:
    """Each pair becomes one variable, unless the two are ever needed with different values."""
    lives, depths = Lives(block), dict[ir.Expr, int]()
    clashes: dict[Thing, set[Thing]] = defaultdict(set)
    for step in ir.walk(block):
        if isinstance(step, ir.Assign | ir.ReadElement):
            depths.setdefault(step.variable, len(frames_of(step.location)))
            source = step.value if isinstance(step, ir.Assign) else None
            clashes[step.variable] |= lives.after[step] - {source, step.variable}
    groups = {variable: [variable] for variable in clashes if isinstance(variable, ir.Expr)}
    for target, source in copies:
        ours, theirs = groups[target], groups.get(source, groups[target])  # A parameter or a counter has no group.
        if ours is not theirs and not any(b in clashes[a] or a in clashes[b] for a in ours for b in theirs):
            ours += theirs
            groups |= dict.fromkeys(theirs, ours)

    def rank(variable: ir.Expr) -> tuple[bool, int]:
        """The best name is the one that the author gave furthest out."""
        return is_unnamed(variable), depths[variable]

    merged = {variable: min(group, key=rank) for variable, group in groups.items() if len(group) > 1}
    block = _substituted(block, merged) if merged else block
    return rewritten(
        block, lambda _, step: [] if isinstance(step, ir.Assign) and step.value is step.variable else [step]
    )


def _is_cheap(*exprs: ir.Expr) -> bool:
    """Whether they are short, and safe to evaluate on a path that has no use for them."""
    nodes = [node for expr in exprs for node in ir.nodes(expr)]
    divides = any(node.op in ("div", "rem", "floordiv", "mod") and not node.args[1].is_const for node in nodes)
    return len(nodes) <= _LONGEST_CHOICE and not divides


def with_choices(block: ir.Block) -> ir.Block:
    """A branch that only picks a value becomes `?:`. If one side does no more, its value is the default."""
    lives = Lives(block)

    def rule(original: ir.Statement, step: ir.Statement) -> ir.Block:
        match step:
            case ir.If(test, [ir.Assign(variable, yes)], [ir.Assign(other, no)]) if (
                variable is other and _is_cheap(yes, no) and not _has_choice(yes, no)
            ):
                return [ir.Assign(variable, ir.select(test, yes, no), location=step.location)]
            case ir.If(test, then, otherwise) if then and otherwise:
                for short, rest, condition in ((otherwise, then, test), (then, otherwise, ~test)):
                    match short:
                        case [ir.Assign(variable, value)] if not value.args and variable not in lives.before[original]:
                            default = ir.Assign(variable, value, location=step.location)
                            return [default, ir.If(condition, rest, [], location=step.location)]
        return [step]

    return rewritten(block, rule)


def _has_choice(*exprs: ir.Expr) -> bool:
    return any(node.op == "select" for expr in exprs for node in ir.nodes(expr))


def _is_passing(step: ir.Assign) -> bool:
    """Whether its line does not name the variable, which is then a helper's parameter or a rewrite's own."""
    line = step.location.text if step.location else ""
    return is_unnamed(step.variable) or step.variable.payload not in re.findall(r"(?<![.\w])\w+", line)


def unchanged_after(block: ir.Block, at: int, leaves: frozenset[ir.Expr]) -> Iterator[ir.Statement]:
    """The statements after one, as long as what they evaluate still sees the same `leaves`."""
    for step in itertools.islice(block, at + 1, None):
        changes = any(not leaves.isdisjoint(set_by(inner)) for inner in ir.walk([step]))
        if not (changes and step.blocks()):
            yield step
        if changes:
            return


def _reach(block: ir.Block, at: int, step: ir.Assign, uses: int) -> int | None:
    """How many statements hold all the uses of a variable, if its value can stand in their place."""
    following = unchanged_after(block, at, step.value.leaves)
    if step.value.op == "var":
        totals = itertools.accumulate(mentioned_in([each])[step.variable] for each in following)
    elif uses == 1 and _is_passing(step) and _is_cheap(step.value):
        nearby = itertools.islice(following, _LOOK_AHEAD)
        totals = itertools.accumulate(mentions(each).count(step.variable) for each in nearby)
    else:
        return None
    return next((count for count, total in enumerate(totals, 1) if total == uses), None)


def without_aliases(block: ir.Block) -> ir.Block:
    """Drop each second name for a variable, and each name that the author did not give to a value with one use."""
    counts, assignments = mentioned_in(block), Counter(map(subject, ir.walk(block)))

    def folded(steps: ir.Block) -> ir.Block:
        steps = [with_blocks(step, folded) for step in steps]
        for at in reversed(range(len(steps))):
            step = steps[at]
            if not isinstance(step, ir.Assign) or assignments[step.variable] > 1:
                continue
            uses = counts[step.variable] - 1
            if reach := _reach(steps, at, step, uses):
                steps[at : at + 1 + reach] = _substituted(steps[at + 1 : at + 1 + reach], {step.variable: step.value})
                counts[step.value] += uses - 1
        return steps

    return folded(block)


def with_better_names(block: ir.Block) -> ir.Block:
    """A variable that the author did not name is named for its first use, if that says more."""
    passing = {step.variable for step in ir.walk(block) if isinstance(step, ir.Assign) and _is_passing(step)}
    names: dict[ir.Expr, str] = {}
    for step in ir.walk(block):
        if isinstance(step, ir.SetValid):
            for side, value in (("rows", step.rows), ("cols", step.cols)):
                if value in passing and (is_unnamed(value) or value.payload in ("length", "size", "value")):
                    names.setdefault(value, f"{step.tile.name}_{side}")
        elif isinstance(step, ir.If):
            for leaf in step.condition.leaves & passing:
                if is_unnamed(leaf) and leaf.payload == "choice":
                    names.setdefault(leaf, "condition")
    return _substituted(block, {old: ir.variable(Placeholder(name), old.dtype) for old, name in names.items()})
