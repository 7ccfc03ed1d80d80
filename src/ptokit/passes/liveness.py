"""Which tiles still hold something that will be read."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from ptokit import ir

Tiles: TypeAlias = frozenset[ir.Tile]
_NONE: Tiles = frozenset()
_CONTROL = (ir.Jump, ir.Nest, ir.If)


class Liveness:
    """`before` and `after` give the live tiles around each statement of a block, before or after lowering.

    `summary` may say in its own way what a statement needs and what it replaces.
    """

    def __init__(self, block: ir.Block, summary: Callable[[ir.Statement], tuple[Tiles, Tiles]] | None = None) -> None:
        self._summary = summary or needs_and_replaces
        self.before: dict[ir.Statement, Tiles] = {}
        self.after: dict[ir.Statement, Tiles] = {}
        self._summaries: dict[ir.Statement, tuple[Tiles, Tiles]] = {}
        self._heads: dict[ir.Statement, Tiles] = {}
        self._block(block, _NONE, {ir.Return: _NONE})

    def _block(self, block: ir.Block, live: Tiles, targets: dict[object, Tiles]) -> Tiles:
        for statement in reversed(block):
            self.after[statement] = live
            if isinstance(statement, _CONTROL):
                live = self._control(statement, live, targets)
            else:
                live = self._step(statement, live)
            self.before[statement] = live
        return live

    def _control(self, statement: ir.Jump | ir.Nest | ir.If, live: Tiles, targets: dict[object, Tiles]) -> Tiles:
        if isinstance(statement, ir.Jump):
            return targets[statement.label if isinstance(statement, ir.Leave) else type(statement)]
        if isinstance(statement, ir.Scope):
            return self._block(statement.body, live, targets | {statement.label: live})
        if isinstance(statement, ir.Nest):
            return self._loop(statement, live, targets)
        then, otherwise = self._block(statement.then, live, targets), self._block(statement.otherwise, live, targets)
        return self._step(statement, then | otherwise)

    def _step(self, statement: ir.Statement, live: Tiles) -> Tiles:
        if statement not in self._summaries:
            self._summaries[statement] = self._summary(statement)
        used, replaced = self._summaries[statement]
        return (live - replaced) | used if used or replaced else live

    def _loop(self, loop: ir.Nest, live: Tiles, targets: dict[object, Tiles]) -> Tiles:
        head = self._heads.get(loop, _NONE) | (live if isinstance(loop, ir.For) else _NONE)
        while True:
            entering = self._block(loop.body, head, targets | {ir.Break: live, ir.Continue: head})
            if entering <= head:
                self._heads[loop] = head
                return head
            head |= entering


def needs_and_replaces(statement: ir.Statement) -> tuple[Tiles, Tiles]:
    """The tiles whose earlier contents a statement needs, and those that it replaces."""
    if isinstance(statement, ir.Declare):
        return _NONE, frozenset((statement.tile,))
    accesses = [(effect, effect.buffer) for effect in ir.effects(statement)]
    if not accesses:
        return _NONE, _NONE
    used = frozenset(tile for effect, tile in accesses if isinstance(tile, ir.Tile) and effect.reads)
    return used, frozenset(tile for effect, tile in accesses if isinstance(tile, ir.Tile) and not effect.reads)
