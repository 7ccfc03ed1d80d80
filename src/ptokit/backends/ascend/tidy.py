"""Leave only the statements that a reader needs, in a shape that C++ can say without a jump."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection

from ptokit import ir
from ptokit.backends.ascend.lives import Lives
from ptokit.isa.traits import Computes, Trait
from ptokit.passes.ascend.aliases import seen_arguments
from ptokit.passes.ascend.temporaries import without_dead_calls
from ptokit.passes.known_values import ends_in_jump
from ptokit.passes.liveness import Liveness
from ptokit.passes.mentions import Thing, mentions, subject
from ptokit.passes.rewriting import rewritten, with_blocks
from ptokit.passes.unissued import is_issued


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
    return without_unused(
        rewritten(block, lambda _, step: [] if isinstance(step, ir.Check) and step.condition.values else [step])
    )


def without_unused(block: ir.Block) -> ir.Block:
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
    lives = Lives(block)

    def rule(original: ir.Statement, step: ir.Statement) -> ir.Block:
        thing = subject(step)
        is_idle = isinstance(step, ir.If | ir.For | ir.Scope) and not any(step.blocks())
        is_unseen = isinstance(step, ir.Assign | ir.ReadElement | ir.SetValid) and thing not in lives.after[original]
        return [] if is_idle or is_unseen or (thing is not None and thing not in needed) else [step]

    return rewritten(block, rule)


def second_names(block: ir.Block) -> dict[ir.Tile, ir.Tile]:
    """The tiles that get another's contents with no instruction, by lying at its address."""
    writes = Counter(effect.buffer for step in ir.walk(block) for effect in ir.effects(step) if effect.writes)
    calls = (step for step in ir.walk(block) if isinstance(step, ir.Call) and not is_issued(step))
    copies = (call.arguments for call in calls if Trait.WHOLE_COPY in call.form.traits)
    return {copy["dst"]: copy["src"] for copy in copies if writes[copy["dst"]] == 1}


def without_unissued_calls(block: ir.Block) -> ir.Block:
    """Only the simulator runs these. A tile that nothing else has goes with them."""
    issued = rewritten(block, lambda _, step: [] if isinstance(step, ir.Call) and not is_issued(step) else [step])
    return without_dead_code(issued)


def without_dead_writes(block: ir.Block, kept: Collection[ir.Buffer]) -> ir.Block:
    """For an automatic kernel, in which a tile's contents are reached only by its own name."""

    def may_go(tile: ir.Buffer) -> bool:
        return isinstance(tile, ir.Tile) and tile.loc is ir.TileType.Vec and tile not in kept

    block = without_dead_calls(block, may_go)
    live = Liveness(block).after

    def rule(original: ir.Statement, step: ir.Statement) -> ir.Block:
        is_dead = isinstance(step, ir.WriteElement) and may_go(step.buffer) and step.buffer not in live[original]
        return [] if is_dead else [step]

    return rewritten(block, rule)


def without_added_zeros(block: ir.Block) -> ir.Block:
    """An offset that came out as 0. Floats keep theirs, which makes -0.0 positive."""

    def is_idle(step: ir.Statement) -> bool:
        if not isinstance(step, ir.Call) or step.form.computes not in (Computes.SUM, Computes.DIFFERENCE):
            return False
        dst, scalar = seen_arguments(step)["dst"], step.arguments.get("scalar")
        is_zero = isinstance(scalar, ir.Expr) and scalar.is_const and scalar.value == 0
        tiles = {value for value in step.arguments.values() if isinstance(value, ir.Tile)}
        return is_zero and dst.dtype.kind in "iu" and len(tiles) == 1

    return rewritten(block, lambda _, step: [] if is_idle(step) else [step])


def without_repeated_barriers(block: ir.Block, drained: set[ir.Pipe] | None = None) -> ir.Block:
    """Those that stood around a call which is not printed. `drained` has the pipes with no work since their last."""
    drained, kept = set() if drained is None else drained, list[ir.Statement]()
    for step in block:
        if isinstance(step, ir.PipeBarrier) and step.pipe is not ir.Pipe.ALL:
            if step.pipe in drained:
                continue
            drained.add(step.pipe)
        elif isinstance(step, ir.If):
            otherwise = set(drained)
            then = without_repeated_barriers(step.then, drained)
            step = dataclasses.replace(step, then=then, otherwise=without_repeated_barriers(step.otherwise, otherwise))
            drained &= otherwise
        elif step.blocks():
            step = with_blocks(step, without_repeated_barriers)
            drained.clear()
        elif isinstance(step, ir.Call | ir.FifoCall):  # An instruction may use other pipes than its own.
            drained.clear()
        kept.append(step)
    return kept


def with_regions_set_once(block: ir.Block) -> ir.Block:
    """A valid region that both sides of a branch start by setting is set ahead of it."""

    def rule(_: ir.Statement, step: ir.Statement) -> ir.Block:
        match step:
            case ir.If(test, [ir.SetValid(tile) as first, *then], [ir.SetValid() as other, *otherwise]) if (
                tile,
                first.rows,
                first.cols,
            ) == (other.tile, other.rows, other.cols) and tile not in mentions(step):
                return [first, ir.If(test, then, otherwise, location=step.location)]
        return [step]

    return rewritten(block, rule)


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
        inside = list(itertools.dropwhile(lambda each: not _leaves([each], step.label), body))
        return body[: len(body) - len(inside)] + [dataclasses.replace(step, body=inside)] * bool(inside)

    return rewritten(block, rule)
