"""What ran when: the record of a replay, which the report and the pictures read."""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptokit import ir
from ptokit.backends.sim.layout import GROUP_SIZE, Layout
from ptokit.dtypes import Array
from ptokit.errors import Location
from ptokit.isa.costs import Source

NOTHING = -1
SCALAR_WORK = "scalar work"


def short_place(location: Location) -> str:
    return f"{os.path.basename(location.file)}:{location.line}"


def callers(location: Location) -> Iterator[Location]:
    """The lines through which a helper was inlined, innermost first."""
    while location.caller:
        location = location.caller
        yield location


def functions_of(location: Location | None) -> list[str]:
    """The functions that are running at a line, innermost first, each with its file."""
    chain = (location, *callers(location)) if location else ()
    return list(dict.fromkeys(f"{at.function} in {os.path.basename(at.file)}" for at in chain))


class Step(NamedTuple):
    """Something that a pipe does, once or many times."""

    name: str
    pipe: ir.Pipe
    location: Location | None
    source: Source
    operands: tuple[str, ...] = ()


class PlacedTile(NamedTuple):
    tile: ir.Tile
    address: int


# A slice is one run of a step. `cause` is the slice whose end decided when this one ended.
SLICE = np.dtype([(name, float) for name in ("start", "end", "step", "core", "cause")])
# A flag, from the last slice before its set to the first after its wait.
ARROW = np.dtype([(name, float) for name in ("source", "target", "flag")])
# A tile holds one value from the start of the slice that writes it to the end of the last that uses it.
LIFE = np.dtype([(name, float) for name in ("placement", "first", "last")])


class GrowingArray:
    """Rows of numbers, packed as they come."""

    def __init__(self, row: np.dtype[Any]) -> None:
        self.numbers, self._row, self._width = array("d"), row, len(row.names or ())

    def add(self, *row: float) -> int:
        """Returns the row's number."""
        self.numbers.extend(row)
        return len(self.numbers) // self._width - 1

    def set_last_field(self, row: int, value: float) -> None:
        self.numbers[(row + 1) * self._width - 1] = value

    def finished(self) -> Array:
        typed = [(name, float if name in ("start", "end") else np.int32) for name in self._row.names or ()]
        return np.frombuffer(self.numbers, self._row).astype(typed)


class Recording(NamedTuple):
    """Times are in cycles. The slices of one pipe of one core are in order, and do not overlap."""

    steps: list[Step]
    placements: list[PlacedTile]
    slices: Array
    arrows: Array
    lives: Array
    mixed: bool = False  # The cores are in threes: a cube core and its two vector cores.
    groups_of_device: int = 0  # How many groups or single cores each device has, if there are several devices.

    @property
    def cycles(self) -> float:
        return float(self.slices["end"].max(initial=0))

    @property
    def group_size(self) -> int:
        return GROUP_SIZE if self.mixed else 1

    def name_of(self, core: int) -> str:
        layout = Layout(
            self.groups_of_device or core + 1, self.mixed, devices=ir.MAX_DEVICES if self.groups_of_device else 1
        )
        return layout.name(core).removeprefix("the ")

    def in_groups(self) -> Recording:
        """With its cores numbered as in a mixed run."""
        if self.mixed:
            return self
        slices, cores = self.slices.copy(), self.slices["core"]
        if any(tile.loc is not ir.TileType.Vec for tile, _ in self.placements):
            slices["core"] = cores * GROUP_SIZE
        else:
            slices["core"] = cores + cores // ir.VECTORS_IN_GROUP + 1
        return self._replace(slices=slices, mixed=True)

    def critical_path(self) -> tuple[Array, Array]:
        """The chain of slices that decides the length of the run, and the cycles that each adds to it."""
        ends, causes, path = self.slices["end"], self.slices["cause"].tolist(), []
        at = int(ends.argmax()) if len(ends) else NOTHING
        while at != NOTHING:
            path.append(at)
            at = causes[at]
        chain = np.array(path[::-1], int)
        return chain, np.diff(ends[chain], prepend=0)


def in_sequence(recordings: Sequence[Recording]) -> Recording:
    """One run after another."""
    if mixed := any(part.mixed for part in recordings):
        recordings = [part.in_groups() for part in recordings]
    whole = recordings[0]
    for part in recordings[1:]:
        slices, arrows, lives, count = part.slices.copy(), part.arrows.copy(), part.lives.copy(), len(whole.slices)
        last = whole.slices["end"].argmax() if count else NOTHING
        slices["cause"] = np.where(slices["cause"] == NOTHING, last, slices["cause"] + count)
        slices["start"] += whole.cycles
        slices["end"] += whole.cycles
        slices["step"] += len(whole.steps)
        lives["placement"] += len(whole.placements)
        for column in (arrows["source"], arrows["target"], lives["first"], lives["last"]):
            column += count
        tables = zip((whole.slices, whole.arrows, whole.lives), (slices, arrows, lives), strict=True)
        slices, arrows, lives = map(np.concatenate, tables)
        whole = Recording(whole.steps + part.steps, whole.placements + part.placements, slices, arrows, lives, mixed)
    return whole
