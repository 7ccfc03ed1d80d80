"""What a call on the CPU launched, and whether launching that again would answer another call like it."""

from __future__ import annotations

import contextvars
from typing import Any, NamedTuple

from ptokit import ir
from ptokit.dtypes import Array

_MOST_LAUNCHES = 5
_MOST_MADE = 1 << 22  # Bytes. Beside the time to fill more, Python's is nothing.
_MOST_FIXED = 1 << 17


class Promise(NamedTuple):
    made: tuple[Array, ...]
    fixed: tuple[Array, ...]
    objection: Array | None


class Notes:
    def __init__(self) -> None:
        self.launches: list[tuple[ir.Launch, int, list[Any]]] = []
        self.count = 0
        self.tables: list[Array] = []
        self.promise: Promise | None = None
        self.detour: tuple[int, tuple[Array, ...], Array | None] = (0, (), None)

    def launched(self, start: ir.Launch, cores: int, arguments: list[Any]) -> None:
        self.count, self.promise = self.count + 1, None
        if self.count <= _MOST_LAUNCHES:
            self.launches.append((start, cores, arguments))
        else:
            self.launches.clear()  # They keep their workspaces alive.


NOTES: contextvars.ContextVar[Notes | None] = contextvars.ContextVar("notes", default=None)


def as_tables(*arrays: Array | None) -> tuple[Array | None, ...]:
    """The same arrays, noted as a route's own constants: they follow from the shapes and from what is `fixed`."""
    if (notes := NOTES.get()) is not None and notes.count < _MOST_LAUNCHES:
        notes.tables += [array for array in arrays if array is not None]
    return arrays


def stop_notes() -> None:
    """For a call that goes through one workspace after another, which notes would keep alive."""
    if (notes := NOTES.get()) is not None:
        notes.count += _MOST_LAUNCHES


def one_step(launches: int, made: tuple[Array, ...], objection: Array | None = None) -> None:
    """Let a route's launches count as one step. Python read none of what they `made`, but for the `objection`."""
    if (notes := NOTES.get()) is not None:
        notes.detour = (launches - 1, made, objection)


def repeatable(steps: int, made: tuple[Array, ...], fixed: tuple[Array, ...], objection: Array | None = None) -> None:
    """Promise that the call has so far only run so many steps, and that Python reads no element before it returns.

    The steps fill the dense arrays that are `made`, and the `fixed` ones follow from the call's signature alone. The
    promise lapses if a step took several launches or any other array, since Python may then have had a hand in it.
    It also lapses on an input for which the kernels leave `objection`, one int64 among those made, other than 0.
    """
    notes = NOTES.get()
    if notes is None:
        return
    further, workspaces, other = notes.detour
    if notes.count == steps + further and (objection is None or other is None):
        made, objection = (*made, *workspaces), other if objection is None else objection
        fixed = (*fixed, *notes.tables)
        small = sum(a.nbytes for a in made) <= _MOST_MADE and sum(a.nbytes for a in fixed) <= _MOST_FIXED
        notes.promise = Promise(made, fixed, objection) if small else None
