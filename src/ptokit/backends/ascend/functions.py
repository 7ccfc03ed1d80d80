"""Find the inlined helpers again, so that the larger ones are printed as functions."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from ptokit import ir
from ptokit.backends.ascend.lives import Lives
from ptokit.backends.ascend.remarks import frames_of
from ptokit.backends.ascend.same_tiles import placed_once
from ptokit.errors import Location
from ptokit.isa.devices import communicates
from ptokit.passes.known_values import own_jumps, set_by
from ptokit.passes.mentions import Thing, mentioned_in, mentions, subject, things_in
from ptokit.passes.rewriting import rewritten, with_blocks

_WORK = (ir.Call, ir.If, ir.For, ir.Loop, ir.WriteElement)
_EVENTS = (ir.SetFlag, ir.WaitFlag, ir.PipeBarrier)
_PREPARATION = (ir.Declare, ir.Place, ir.SetValid, *_EVENTS)
_LEAST_WORK = 6  # A helper that does less is explained by the line that calls it.
_LEAST_OWN_WORK = 4  # Of a helper that passes the rest on to other functions.
_MOST_SHARED = 12


@dataclass(eq=False)
class Function:
    """`start` is a line of the helper's, and `changes` has what it sets that its caller then sees."""

    body: ir.Block
    start: Location
    changes: frozenset[ir.Expr]
    tensors: tuple[ir.Tensor, ...]
    declares: frozenset[ir.Tile]  # Those of its caller's tiles whose lives it starts.


@dataclass(eq=False, repr=False)
class Invoke(ir.Statement):
    """A call of a function, which sees the `shared` variables and tiles, and may give `result` its value."""

    function: Function
    shared: tuple[Thing, ...]
    result: ir.Expr | None


@dataclass(eq=False, repr=False)
class Give(ir.Jump):
    """Return from a function."""

    value: ir.Expr | None


def changed_in(block: ir.Block) -> set[ir.Expr]:
    steps = list(ir.walk(block))
    invoked = (step.function.changes | {step.result} for step in steps if isinstance(step, Invoke))
    return {leaf for leaves in (*map(set_by, steps), *invoked) for leaf in leaves if leaf is not None}


def _tensors_in(block: ir.Block) -> tuple[ir.Tensor, ...]:
    buffers = (effect.buffer for step in ir.walk(block) for effect in ir.effects(step))
    return tuple(dict.fromkeys(buffer.tensor for buffer in buffers if isinstance(buffer, ir.View)))


def _is_self_contained(run: ir.Block) -> bool:
    """Whether nothing jumps out of it, and it has no part in a FIFO or in the work between devices."""
    steps = list(ir.walk(run))
    labels = {step.label for step in steps if isinstance(step, ir.Scope)}
    return not (
        any(own_jumps(run))
        or any(isinstance(step, ir.Return | ir.FifoCall | ir.OpenFifo) for step in steps)
        or any(isinstance(step, ir.Leave) and step.label not in labels for step in steps)
        or any(isinstance(tensor, ir.Entry | ir.Distributed) for tensor in _tensors_in(run))
        or any(communicates(step) or ir.DEVICE_ID in mentions(step) for step in steps)
    )


def _returning(body: ir.Block, result: ir.Expr | None) -> ir.Block:
    """A body whose early exits and end are returns."""
    if isinstance(scope := body[-1], ir.Scope):

        def rule(_: ir.Statement, step: ir.Statement) -> ir.Block:
            leaves = isinstance(step, ir.Leave) and step.label is scope.label
            return [Give(result, location=step.location) if leaves else step]

        body = body[:-1] + rewritten(scope.body, rule)
    if result is None:
        return body

    def direct(steps: ir.Block) -> ir.Block:
        match [with_blocks(step, direct) for step in steps]:
            case [*rest, ir.Assign(variable, value) as last, Give()] if variable is result:
                return [*rest, Give(value, location=last.location)]
            case kept:
                return kept

    return direct(body if isinstance(body[-1], ir.Jump) else [*body, Give(result)])


class _Outliner:
    def __init__(self, block: ir.Block, second_names: dict[ir.Tile, ir.Tile]) -> None:
        self._second_names = second_names
        self._lives, self._counts, self._addresses = Lives(block), mentioned_in(block), placed_once(block)
        self._calls: dict[ir.Statement, list[Location]] = {}
        for step in reversed(list(ir.walk(block))):
            self._calls[step] = self._common_frames(step)

    @staticmethod
    def _activation(frame: Location) -> Hashable:
        return frame.file, frame.function, frame.caller

    def _common_frames(self, step: ir.Statement) -> list[Location]:
        """A line of each function that the whole statement is within, outermost first."""
        stacks = [self._calls[inner] for block in step.blocks() for inner in block]
        stacks = stacks if isinstance(step, ir.Scope) else [frames_of(step.location), *stacks]
        levels = zip(*stacks, strict=False)
        return [level[0] for level in itertools.takewhile(lambda at: len(set(map(self._activation, at))) == 1, levels)]

    def outlined(self, block: ir.Block, depth: int) -> ir.Block:
        def helper(step: ir.Statement) -> Hashable:
            return self._activation(self._calls[step][depth]) if len(self._calls[step]) > depth else None

        done: ir.Block = []
        for activation, steps in itertools.groupby(block, helper):
            if activation is None:
                done += (with_blocks(step, lambda nested: self.outlined(nested, depth)) for step in steps)
            else:
                done += self._call(list(steps), depth)
        return done

    def _births(self, body: ir.Block, shared: list[Thing], changed: set[ir.Expr]) -> Iterator[ir.Statement]:
        """The statements that set up a tile that outlives the helper, and that its caller can make as well."""
        for at, step in enumerate(body):
            if isinstance(step, ir.Declare) and step.tile in shared and step.tile in self._addresses:
                steps = itertools.takewhile(lambda each: self._is_fixed_part(each, step), body[at : at + 3])  # noqa: B023
                yield from steps if self._addresses[step.tile].leaves.isdisjoint(changed) else ()

    @staticmethod
    def _is_fixed_part(step: ir.Statement, birth: ir.Statement) -> bool:
        region = (step.rows, step.cols) if isinstance(step, ir.SetValid) else ()
        return subject(step) is subject(birth) and all(side.is_const for side in region)

    def _call(self, run: ir.Block, depth: int) -> ir.Block:
        body, inside, changed = self.outlined(run, depth + 1), mentioned_in(run), changed_in(run)
        if sum(isinstance(step, _WORK) for step in ir.walk(run)) < _LEAST_WORK or not _is_self_contained(run):
            return body
        before, after = self._lives.before[run[0]], self._lives.after[run[-1]]
        results = [thing for thing in inside if thing in changed and thing in after and thing not in before]
        result = results[0] if len(results) == 1 and isinstance(results[0], ir.Expr) else None
        shared = [thing for thing in inside if thing is not result and self._is_shared(thing, inside, before, after)]
        births = list(self._births(body, shared, changed))
        own = [step for step in body if step not in births]
        opening = itertools.takewhile(lambda step: isinstance(step, _PREPARATION), own)
        events = [step for step in opening if isinstance(step, _EVENTS) and not changed.intersection(mentions(step))]
        own = [step for step in own if step not in events]  # What it first waits for differs from call to call.
        if (
            len(shared) > _MOST_SHARED
            or sum(isinstance(step, (*_WORK, Invoke)) for step in ir.walk(own)) < _LEAST_OWN_WORK
        ):
            return body
        visible = (leaf for leaf in changed if leaf.op == "valid" or leaf in after)
        changes = frozenset(leaf for leaf in visible if next(things_in(leaf)) in shared)
        declares = {step.tile for step in ir.walk(run) if isinstance(step, ir.Declare) and step not in births}
        start = self._calls[run[0]][depth]
        function = Function(
            _returning(own, result), start, changes, _tensors_in(run), frozenset(declares.intersection(shared))
        )
        return [*births, *events, Invoke(function, tuple(shared), result, location=start.caller)]

    def _is_shared(
        self, thing: Thing, inside: Counter[Thing], before: frozenset[Thing], after: frozenset[Thing]
    ) -> bool:
        if isinstance(thing, ir.Tile):
            return inside[thing] < self._counts[thing] or self._second_names.get(thing, thing) not in inside
        return thing.op == "var" and (thing in before or thing in after)


def with_functions(block: ir.Block, second_names: dict[ir.Tile, ir.Tile]) -> ir.Block:
    return _Outliner(block, second_names).outlined(block, 1)
