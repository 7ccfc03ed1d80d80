"""Why a core cannot go on, and the report when none can."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from typing import TypeAlias

from ptokit import ir
from ptokit.backends.sim.layout import Layout
from ptokit.backends.sim.sites import captioned
from ptokit.errors import KernelError

_MOST_SHOWN = 6


class Blocked:
    """What a core's program yields. It is resumed once `ready` is true."""

    statement: ir.Statement
    is_barrier = False  # Such a core is more likely the victim of a deadlock than its cause.

    def ready(self) -> bool:
        raise NotImplementedError

    def give_up(self) -> bool:
        """Become ready without what it waits for, if it can. It is asked when no core is ready."""
        return False

    def describe(self, ended: Sequence[bool]) -> str:
        """What follows the core's name in a report, as "waits for ...". `ended` tells which cores have."""
        raise NotImplementedError


# A core's program, or a part of it that may block.
Blocking: TypeAlias = Generator[Blocked, None, None]


def deadlock(blocked: Mapping[int, Blocked], ended: Sequence[bool], layout: Layout) -> KernelError:
    """Shows every core of the first group that is stuck, and one for each other device and line at which any waits."""
    numbers = sorted(blocked, key=lambda number: (blocked[number].is_barrier, number))
    group = numbers[0] // layout.group_size
    shown = [number for number in numbers if number // layout.group_size == group]
    places = {number: (layout.seat(number)[0], blocked[number].statement.location) for number in numbers}
    seen = {places[number] for number in shown}
    for number in numbers:
        if places[number] not in seen and len(shown) < _MOST_SHOWN:
            seen.add(places[number])
            shown.append(number)
    first, *others = (f"{layout.name(number)} {blocked[number].describe(ended)}" for number in shown)
    related = [
        line
        for number, text in zip(shown[1:], others, strict=True)
        for line in captioned(f"Meanwhile {text}:", blocked[number].statement)
    ]
    return KernelError(f"deadlock: {first}", blocked[shown[0]].statement.location, related)
