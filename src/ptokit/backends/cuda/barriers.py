"""Find the statements that need a barrier before them.

Every thread of a block runs the scalar code and a part of each primitive, so control flow is the same in all of
them and a barrier is safe anywhere. One is needed between two accesses to the same bytes, of which one writes,
unless one thread is known to make both.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.backends.cuda.frame import Frame, padded_bytes
from ptokit.backends.cuda.teams import LOOPS, is_in_place, writes_in_place


class _Access(NamedTuple):
    """Two accesses with the same `owner` give each element to the same thread."""

    memory: int | None  # A tensor's number, or None for tiles. Only tiles are told apart by their range of bytes.
    start: int
    stop: int
    writes: bool
    owner: Hashable | None

    def clashes(self, other: _Access) -> bool:
        overlap = self.memory == other.memory and self.start < other.stop and other.start < self.stop
        return overlap and (self.writes or other.writes) and (self.owner is None or self.owner != other.owner)


Pending: TypeAlias = frozenset[_Access]
_NONE: Pending = frozenset()
_COUNTING = "counting"  # As an owner: atomic additions, which need no order among themselves.


def needing_barriers(body: ir.Block, frame: Frame) -> set[ir.Statement]:
    analysis = _Analysis(frame)
    analysis.block(body, _NONE, {})
    return analysis.found


class _Analysis:
    """Follows the accesses that may have happened since the last barrier."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.found: set[ir.Statement] = set()
        self._own: dict[ir.Statement, Pending] = {}
        self._heads: dict[ir.Statement, Pending] = {}

    def block(self, block: ir.Block, pending: Pending, jumps: dict[object, set[_Access]]) -> Pending:
        for statement in block:
            if statement not in self._own:
                self._own[statement] = frozenset(self._accesses(statement))
            own = self._own[statement]
            if statement in self.found or any(new.clashes(old) for new in own for old in pending):
                self.found.add(statement)
                pending = _NONE
            pending = self._after(statement, pending | own, jumps)
        return pending

    def _after(self, statement: ir.Statement, pending: Pending, jumps: dict[object, set[_Access]]) -> Pending:
        match statement:
            case ir.SyncAll() | ir.Return():
                return _NONE
            case ir.Fused() if any(isinstance(step, ir.Require) for step in statement.steps):
                return _NONE  # The loop ends by asking whether any thread has failed.
            case ir.Jump():
                jumps[statement.label if isinstance(statement, ir.Leave) else type(statement)].update(pending)
                return _NONE
            case ir.If():
                return self.block(statement.then, pending, jumps) | self.block(statement.otherwise, pending, jumps)
            case ir.Scope():
                left: set[_Access] = set()
                return self.block(statement.body, pending, jumps | {statement.label: left}) | left
            case ir.Nest():
                return self._loop(statement, pending, jumps)
        return pending

    def _loop(self, loop: ir.Nest, pending: Pending, jumps: dict[object, set[_Access]]) -> Pending:
        head = pending | self._heads.get(loop, _NONE)
        while True:
            broken: set[_Access] = set()
            continued: set[_Access] = set()
            again = self.block(loop.body, head, jumps | {ir.Break: broken, ir.Continue: continued}) | continued
            if again <= head:
                self._heads[loop] = head
                return (pending | again if isinstance(loop, ir.For) else _NONE) | broken
            head |= again

    def _accesses(self, statement: ir.Statement) -> Iterator[_Access]:
        for buffer, writes, owner in self._touches(statement):
            if not isinstance(buffer, ir.Tile):
                yield _Access(buffer.tensor.memory, 0, 1, writes, None)
            elif not self.frame.registers.holds(buffer):
                start = self.frame.arena.offsets[buffer]
                yield _Access(None, start, start + padded_bytes(buffer), writes, (buffer, owner) if owner else None)

    def _touches(self, statement: ir.Statement) -> Iterator[tuple[ir.Memory, bool, Hashable | None]]:
        registers = self.frame.registers
        if not isinstance(statement, LOOPS) or registers.is_scalar_code(statement):
            yield from ((effect.buffer, effect.writes, None) for effect in ir.effects(statement))
            return
        teams = registers.teams[statement]
        for step in ir.steps_of(statement):
            for load in (load for expr in ir.expressions(step) for load in expr.loads):
                yield load.payload, False, teams if is_in_place(load) else None
            owner = _COUNTING if ir.counts(step) else teams if writes_in_place(step) else None
            yield from ((effect.buffer, True, owner) for effect in ir.effects(step) if effect.writes)
