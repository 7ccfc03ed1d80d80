"""Leave only the statements that a reader needs, in a shape that C++ can say without a jump."""

from __future__ import annotations

import dataclasses
from collections import Counter

from ptokit import ir
from ptokit.passes.known_values import ends_in_jump
from ptokit.passes.mentions import Thing, mentioned_in, mentions, subject, things_in
from ptokit.passes.rewriting import rewritten, with_blocks, with_expressions


def without_unread_counts(block: ir.Block) -> ir.Block:
    """On a chip a merge counts into a struct, so `executed` need be a tile only if something reads it."""
    read = {effect.buffer for step in ir.walk(block) for effect in ir.effects(step) if effect.reads}

    def rule(_: ir.Statement, step: ir.Statement) -> ir.Block:
        if isinstance(step, ir.Call) and "executed" in step.arguments and step.arguments["executed"] not in read:
            return [dataclasses.replace(step, arguments=step.arguments | {"executed": None})]
        return [step]

    return rewritten(block, rule)


def without_dead_code(block: ir.Block) -> ir.Block:
    """The compiler's own checks go too. The simulator has made them, and a chip does not."""
    block = rewritten(block, lambda _, step: [] if isinstance(step, ir.Check) and step.condition.values else [step])
    while True:
        size = sum(1 for _ in ir.walk(block))
        needs: dict[Thing | None, set[Thing]] = {None: set()}
        for step in ir.walk(block):
            needs.setdefault(subject(step), set()).update(mentions(step))
        needed, pending = set(needs[None]), list(needs[None])
        while pending:
            found = needs.get(pending.pop(), set()) - needed
            needed |= found
            pending += found
        block = _pruned(block, needed)
        if sum(1 for _ in ir.walk(block)) == size:
            return block


def _pruned(block: ir.Block, needed: set[Thing]) -> ir.Block:
    kept: ir.Block = []
    unseen: set[Thing] = set()  # The tiles whose valid region is set again before anything looks at it.
    for original in reversed(block):
        step = with_blocks(original, lambda nested: _pruned(nested, needed))
        thing = subject(step)
        idle = isinstance(step, ir.If | ir.For | ir.Scope) and not any(step.blocks())
        if idle or (thing is not None and thing not in needed) or (isinstance(step, ir.SetValid) and thing in unseen):
            continue
        if isinstance(step, ir.SetValid):
            unseen.add(step.tile)
            unseen.difference_update(things_in((step.rows, step.cols)))
        elif step.blocks() or isinstance(step, ir.Jump):
            unseen.clear()
        elif not isinstance(step, ir.Place):
            unseen.difference_update(mentions(step))
        kept.append(step)
    return kept[::-1]


def _leaves(block: ir.Block, label: object) -> bool:
    return any(isinstance(step, ir.Leave) and step.label is label for step in ir.walk(block))


def _without_leaves(block: ir.Block, label: object) -> ir.Block:
    """For a block that ends where its scope does: what follows a branch that leaves becomes its `else`."""
    for at, step in enumerate(block):
        rest = block[at + 1 :]
        if isinstance(step, ir.Leave) and step.label is label:
            return block[:at]
        if isinstance(step, ir.If) and _leaves([step], label) and (not rest or any(map(ends_in_jump, step.blocks()))):

            def change(branch: ir.Block, rest: ir.Block = rest) -> ir.Block:
                return _without_leaves(branch if ends_in_jump(branch) else branch + rest, label)

            return [*block[:at], with_blocks(step, change)]
    return block


def structured(block: ir.Block) -> ir.Block:
    """A Scope stays only where a loop, or a branch within a branch, has to be left."""

    def rule(_: ir.Statement, step: ir.Statement) -> ir.Block:
        if isinstance(step, ir.For | ir.Loop) and step.body and isinstance(step.body[-1], ir.Continue):
            return [dataclasses.replace(step, body=step.body[:-1])]
        if not isinstance(step, ir.Scope):
            return [step]
        body = _without_leaves(step.body, step.label)
        return [dataclasses.replace(step, body=body)] if _leaves(body, step.label) else body

    return rewritten(block, rule)


def _origin(steps: ir.Block, copy: ir.Assign, counts: Counter[Thing]) -> int | None:
    """Where the copied variable is set, if the copy's variable can stand for it from there on."""
    for at in reversed(range(len(steps) if copy.value.op == "var" else 0)):
        step = steps[at]
        if subject(step) is copy.value:
            return at if mentioned_in([*steps[at:], copy])[copy.value] == counts[copy.value] else None
        if any(isinstance(inner, ir.Jump) or copy.variable in mentions(inner) for inner in ir.walk([step])):
            break
    return None


def without_copies(block: ir.Block) -> ir.Block:
    """`next = total + 1; ...; total = next` becomes `total = total + 1; ...`."""
    counts = mentioned_in(block)

    def renamed(steps: ir.Block, copy: ir.Assign) -> ir.Block:
        def change(expr: ir.Expr) -> ir.Expr:
            return ir.substitute(expr, {copy.value: copy.variable})

        counts[copy.variable] += counts[copy.value] - 2
        return rewritten(steps, lambda _, step: [with_expressions(step, change)])

    def folded(steps: ir.Block) -> ir.Block:
        kept: ir.Block = []
        for step in (with_blocks(step, folded) for step in steps):
            if isinstance(step, ir.Assign) and (at := _origin(kept, step, counts)) is not None:
                kept[at:] = renamed(kept[at:], step)
            else:
                kept.append(step)
        return kept

    return folded(block)
