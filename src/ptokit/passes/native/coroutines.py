"""Make a block that can stop where it has to wait, and go on from there when it is run again."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import BOOL, I64
from ptokit.passes.rewriting import with_blocks

RUNNING, ENDED = 0, -1  # Any other state is the number of the Await at which it stands.


@dataclasses.dataclass(eq=False)
class Await(ir.Statement):
    """Let the other coroutines run until `ready` holds. `reason` says what for, as in "for flag 3"."""

    ready: ir.Expr
    reason: str


def _waits(statement: ir.Statement) -> bool:
    return any(isinstance(step, Await) for step in ir.walk([statement]))


class Coroutine:
    """`start` runs once, and `turn` as often as it takes. `progress` is set whenever an Await is passed.

    A turn skips everything up to the Await that the state names. It keeps its variables, which the caller declares.
    """

    def __init__(self, block: ir.Block, progress: ir.Expr) -> None:
        self.state, self._progress = ir.variable("state", I64), progress
        self.awaits: list[Await] = []
        self.start: ir.Block = []
        self._running = self.state.eq(RUNNING)
        body = [*self._block(block), ir.Assign(self.state, ir.const(ENDED))]
        self.turn = ir.If(self.state.ne(ENDED), [ir.Scope(body, self)], [])

    def _block(self, block: ir.Block) -> ir.Block:
        done: ir.Block = []
        for waits, steps in itertools.groupby(block, key=_waits):
            if not waits:
                done.append(ir.If(self._running, list(map(self._outliving_turns, steps)), []))
                continue
            for step in steps:
                first, inside = len(self.awaits) + 1, list(self._resumable(step))
                is_here = (self.state >= first) & (self.state <= len(self.awaits))
                done.append(ir.If(self._running | is_here, inside, [], location=step.location))
        return done

    def _outliving_turns(self, step: ir.Statement) -> ir.Statement:
        if not isinstance(step, ir.Declare):
            return step
        self.start.append(step)
        rows, cols = map(ir.const, step.tile.shape)
        return ir.SetValid(step.tile, rows, cols, location=step.location)

    def _resumable(self, step: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(step, Await):
            self.awaits.append(step)
            yield ir.If(~step.ready, [ir.Assign(self.state, ir.const(len(self.awaits))), ir.Leave(self)], [])
            yield from (ir.Assign(self.state, ir.const(RUNNING)), ir.Assign(self._progress, ir.TRUE))
        elif isinstance(step, ir.If):
            taken = ir.variable("taken", BOOL)
            yield ir.If(self._running, [ir.Assign(taken, step.condition)], [])
            yield with_blocks(dataclasses.replace(step, condition=taken), self._block)
        elif isinstance(step, ir.For):
            following, stop, stride = (ir.variable(name, I64) for name in ("next", "stop", "step"))
            bounds = zip((following, stop, stride), (step.start, step.stop, step.step), strict=True)
            yield ir.If(self._running, [ir.Assign(*pair) for pair in bounds], [])
            is_over = ir.select(stride > 0, following >= stop, following <= stop)
            head = [ir.If(is_over, [ir.Break()], []), ir.Assign(step.variable, following)]
            yield ir.Loop(self._block([*head, ir.Assign(following, following + stride), *step.body]))
        else:
            yield with_blocks(step, self._block)
