"""Which objects the kernel made, and where they may change.

A list, an object or an iterator changes when compiling, and so just once, whatever path a run takes. That agrees with
Python only if every path that can see the change passes its line exactly once.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ptokit import ir
from ptokit.errors import Fault
from ptokit.lang.compile_time.constants import ATOMS
from ptokit.lang.compile_time.contents import ARRAYS, contents_of
from ptokit.lang.values import RUN_TIME, Opaque, Unusable

if TYPE_CHECKING:
    from ptokit.lang.builder import Builder, Exit

_LEFT_BEHIND = Unusable(
    "holds something that changes after a run-time jump has left with it; make the change before the jump"
)


@dataclass(eq=False, slots=True)
class _Birth:
    value: Any  # Kept alive, so that no other object takes its id.
    block: ir.Block
    loop: ir.Nest | None
    jumps: dict[Exit, int]  # How many paths had jumped to each of the places that were open.
    changed: bool = False
    skipping: tuple[Exit, ...] = ()  # Paths to these places miss an iterator's latest step.


def root_of(value: Any) -> Any:
    """An array's views are one thing with it."""
    while isinstance(value, ARRAYS) and isinstance(value.base, np.ndarray):
        value = value.base
    return value


class Ownership:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._births: dict[int, _Birth] = {}

    def made(self, value: Any) -> Any:
        builder = self._builder
        jumps = {scope: len(scope.edges) for scope in builder.scopes}
        self._births[id(value)] = _Birth(value, builder.block, builder.loop, jumps)
        return value

    def owns(self, value: Any) -> bool:
        return id(value) in self._births or (isinstance(value, ARRAYS) and id(root_of(value)) in self._births)

    def _jumped_to(self, birth: _Birth) -> tuple[Exit, ...]:
        return tuple([scope for scope in self._builder.scopes if len(scope.edges) > birth.jumps.get(scope, 0)])

    def require_mutable(self, value: Any) -> None:
        what, birth = getattr(value, "__name__", None) or type(value).__name__, self._births.get(id(root_of(value)))
        if birth is None:
            raise Fault(
                f"this {what} was made outside the kernel, so it cannot change here; change a copy, keep the values in "
                "a tensor, or use functools.cache to remember results"
            )
        places = self._jumped_to(birth)
        if birth.block is not self._builder.block or any(self._is_seen_past(place, birth) for place in places):
            raise Fault(
                f"this {what} was made before a run-time branch, loop or jump that may skip or repeat this line, so it "
                "cannot change here; keep the values in plain names, a tuple or a tile"
            )
        birth.changed = True
        for place in places:
            for edge in place.edges[birth.jumps[place] :]:
                left = [name for name, held in edge.names.items() if self._holds(held, birth, place, set())]
                edge.names.update(dict.fromkeys(left, _LEFT_BEHIND))

    def _is_seen_past(self, place: Exit, birth: _Birth) -> bool:
        """Whether a path that jumped to the place has the value other than through the names that it carries."""
        older = (other for other in self._births.values() if other.changed and place not in other.jumps)
        return place not in birth.jumps or any(self._holds(other.value, birth, place, set()) for other in older)

    def _holds(self, value: Any, birth: _Birth, place: Exit, seen: set[int]) -> bool:
        if root_of(value) is birth.value:
            return True
        if isinstance(value, Opaque):  # One that is as new may hold anything.
            return id(value) in self._births and place in self._births[id(value)].jumps
        if type(value) in ATOMS or isinstance(value, RUN_TIME) or id(value) in seen:
            return False
        seen.add(id(value))
        if isinstance(value, tuple) or self.owns(value):
            contents = contents_of(value)
            parts = [*contents.parts, *contents.attributes.values()]
        else:
            parts = [value.__self__] if callable(value) and hasattr(value, "__self__") else []
        return any(self._holds(part, birth, place, seen) for part in parts)

    def advance(self, iterator: Any) -> None:
        """An iterator may take a step in a branch, so long as no path that missed the step takes another."""
        builder, birth = self._builder, self._births[id(iterator)]
        followed = birth.block is builder.block or any(block is birth.block for block in builder.outer_blocks)
        if not followed or birth.loop is not builder.loop or any(each not in builder.scopes for each in birth.skipping):
            raise Fault(
                "how far this iterator has got depends on a run-time branch, loop or jump; loop over it with `for`, "
                "make it anew where it is used, or index a tensor instead"
            )
        birth.block, birth.skipping = builder.block, self._jumped_to(birth)
