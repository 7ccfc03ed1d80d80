"""Which variables, and which tiles' valid regions, are still to be looked at."""

from __future__ import annotations

from typing import Any, cast

from ptokit import ir
from ptokit.passes.liveness import Liveness
from ptokit.passes.mentions import Thing, mentions, subject

Things = frozenset[Thing]


def _needs_and_replaces(step: ir.Statement) -> tuple[Any, Any]:
    needed, own = mentions(step), step.variable if isinstance(step, ir.For) else subject(step)
    if own is not None:
        needed.remove(own)
    return frozenset(needed), frozenset(() if own is None or isinstance(step, ir.Place) else (own,))


class _Names(Liveness):
    def _loop(self, loop: ir.Nest, live: Any, targets: dict[object, Any]) -> Any:
        return self._step(loop, super()._loop(loop, live, targets))


class Lives:
    """`before` and `after` give what is live around each statement. A tile's contents do not count."""

    def __init__(self, block: ir.Block) -> None:
        names = _Names(block, _needs_and_replaces)
        self.before = cast("dict[ir.Statement, Things]", names.before)
        self.after = cast("dict[ir.Statement, Things]", names.after)
