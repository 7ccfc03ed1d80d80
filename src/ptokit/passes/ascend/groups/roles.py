"""Which of a group's three cores run each statement.

A core runs its own instructions, and whatever scalar work and control flow they depend on. The second vector core's
own instructions are those on shared tiles, so it also computes any whole tile that they read.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable

from ptokit import ir
from ptokit.passes.ascend.groups.channels import channel_of, is_cube_work
from ptokit.passes.ascend.groups.sharing import Shares, share_of
from ptokit.passes.mentions import Thing, changed_by, mentions


@dataclasses.dataclass(eq=False)
class Meeting(ir.Statement):
    """The group's three cores finish their work, and wait for each other."""


class Roles:
    """`cube`, `first` and `second` are the statements that each core runs.

    Only a vector core can read a tile, or a tensor that is being written. The cube is sent the reads in `relayed`.
    The second vector core also takes a turn at the ring for each statement in `attended`, even if it moves no data.
    """

    def __init__(self, block: ir.Block, shares: Shares, written: set[int]) -> None:
        self._written = written
        self._around: dict[ir.Statement, tuple[ir.Statement, ...]] = {}
        self._companions: dict[ir.Statement, ir.Block] = defaultdict(list)  # A loop's jumps, and a fault's message.
        self._makers: dict[Thing, ir.Block] = defaultdict(list)
        self._survey(block, (), {})
        steps = list(self._around)
        everyone = [step for step in steps if isinstance(step, ir.SyncAll | Meeting | ir.Return)]
        self.cube = self._slice([*everyone, *filter(is_cube_work, steps)], self._is_vector_work)
        self.relayed = set(filter(self._is_vector_work, self.cube))
        vector_work = list(filter(self._is_vector_work, steps))
        self.attended = self.relayed.union(filter(channel_of, vector_work))
        unchecked = (step for step in steps if isinstance(step, ir.Check) and step not in self.cube)
        self.first = self._slice([*everyone, *vector_work, *unchecked])
        around = (outer for step in self.attended for outer in self._around[step])
        self.second = self._slice([*everyone, *around, *(step for step in vector_work if share_of(step, shares))])
        self.first |= self.second

    def _is_vector_work(self, step: ir.Statement) -> bool:
        if isinstance(step, ir.ReadElement):
            return isinstance(step.buffer, ir.Tile) or step.buffer.tensor.memory in self._written
        if isinstance(step, ir.Print):
            return not step.is_fault
        return isinstance(step, ir.Call | ir.WriteElement) and not is_cube_work(step)

    def _survey(self, block: ir.Block, around: tuple[ir.Statement, ...], exits: dict[object, ir.Statement]) -> None:
        for at, step in enumerate(block):
            self._around[step] = around
            for thing in changed_by(step):
                self._makers[thing].append(step)
            if isinstance(step, ir.Jump) and not isinstance(step, ir.Return):
                self._companions[exits[step.label if isinstance(step, ir.Leave) else type(step)]].append(step)
            elif isinstance(step, ir.Check) and at and isinstance(block[at - 1], ir.Print):
                parts = (part for part in ir.walk(block[:at]) if isinstance(part, ir.Print) and part.is_fault)
                self._companions[step] += parts
            labels = [step.label] if isinstance(step, ir.Scope) else [ir.Break, ir.Continue]
            inner = exits | dict.fromkeys(labels, step) if isinstance(step, ir.Nest) else exits
            for nested in step.blocks():
                self._survey(nested, (*around, step), inner)

    def _needs(
        self, roots: Iterable[ir.Statement], have: set[ir.Statement], is_sent: Callable[[ir.Statement], bool]
    ) -> set[ir.Statement]:
        found: set[ir.Statement] = set()
        pending, seen = list(roots), set[Thing]()
        while pending:
            step = pending.pop()
            if step in found or step in have:
                continue
            found.add(step)
            pending += (*self._around[step][-1:], *self._companions.get(step, ()))
            for thing in () if is_sent(step) else mentions(step):
                if thing not in seen:
                    seen.add(thing)
                    pending += self._makers.get(thing, ())
        return found

    def _slice(
        self, roots: Iterable[ir.Statement], is_sent: Callable[[ir.Statement], bool] = lambda step: False
    ) -> set[ir.Statement]:
        """What the roots need, and each check that takes no more than scalar work outside loops of its own."""
        kept = self._needs(roots, set(), is_sent)
        for check in (step for step in self._around if isinstance(step, ir.Check)):
            extra = self._needs([check], kept, self._is_vector_work)
            if not any(isinstance(step, ir.For | ir.Loop) or self._is_vector_work(step) for step in extra):
                kept |= extra
        return kept
