"""The on-chip buffers of one core: their bytes, whose data each byte holds, and who last touched it."""

from __future__ import annotations

import itertools
from typing import Any, TypeAlias

import numpy as np

from ptokit import ir
from ptokit.backends.sim.timeline import Timeline
from ptokit.dtypes import I64, U8, U32, Array
from ptokit.errors import KernelError

# Elements of a tile or a view: a box as (top, bottom, left, right), or an array of rows and one of columns.
Part: TypeAlias = tuple[int, int, int, int] | tuple[Array, Array]

_BACKLOG = 64


def index_of(part: Part) -> tuple[Any, Any]:
    return (slice(part[0], part[1]), slice(part[2], part[3])) if len(part) == 4 else part


def first_run(flags: Array) -> tuple[int, int]:
    """The first stretch of true values in a flat array that has one."""
    start = int(flags.argmax())
    rest = flags[start:]
    return start, start + (rest.size if rest.all() else int(rest.argmin()))


class ChipBuffer:
    """`marks` tells whose data each byte holds: it is defined only for the slot that has that mark now."""

    def __init__(self, loc: ir.TileType, size: int) -> None:
        self.loc = loc
        self.bytes, self.marks = np.zeros(size, U8), np.zeros(size, U32)
        self.slots: list[Slot] = []
        self.new_mark = itertools.count(1).__next__

    def grow(self, size: int) -> None:
        if size > self.bytes.size:
            old = self.bytes, self.marks
            self.bytes, self.marks = (np.zeros(max(size, 2 * array.size), array.dtype) for array in old)
            self.bytes[: old[0].size], self.marks[: old[0].size] = old
            for slot in self.slots:
                slot.bind()


class Log:
    """One pipe's reads, or its writes, of one slot: the latest stamp for each element.

    Nearly every check needs only `latest`, so boxes wait in a short backlog before they are written out.
    """

    def __init__(self, slot: Slot, pipe: int, writes: bool) -> None:
        self.slot, self.pipe, self.writes = slot, pipe, writes
        self.latest = 0
        self._backlog: dict[Part, int] = {}
        self._stamps: Array | None = None

    def add(self, part: Part, stamp: int) -> None:
        self.latest = stamp
        if len(part) == 2 or len(self._backlog) > _BACKLOG:
            self.stamps()[index_of(part)] = stamp
        else:
            self._backlog[part] = stamp

    def stamps(self) -> Array:
        if self._stamps is None:
            self._stamps = np.zeros(self.slot.tile.shape, I64)
        for part in sorted(self._backlog, key=self._backlog.__getitem__):
            self._stamps[index_of(part)] = self._backlog[part]
        self._backlog.clear()
        return self._stamps


class Slot:
    """A tile at one address. Fractal layouts are stored like plain ones, in the order of their outer layout."""

    def __init__(self, buffer: ChipBuffer, tile: ir.Tile, address: int, timeline: Timeline) -> None:
        self.buffer, self.tile, self.timeline = buffer, tile, timeline
        self.start, self.stop = address, address + tile.nbytes
        self._order: Any = "F" if tile.layout is ir.BLayout.ColMajor else "C"
        self.life = -1
        self._logs: dict[tuple[int, bool], Log] = {}
        # The logs of every slot that shares bytes with this one: those that a read must follow, and a write.
        self._rivals: tuple[list[Log], list[Log]] = ([], [])
        self._neighbours = [other for other in buffer.slots if other.start < self.stop and self.start < other.stop]
        for other in self._neighbours:
            other._neighbours.append(self)
            for log in other._logs.values():
                self._watch(log)
        buffer.grow(self.stop)
        buffer.slots.append(self)
        self.bind()
        self._aliases = {self}  # One set for all the slots that are views of one another.
        self.begin(-1, keep=False)

    def bind(self) -> None:
        tile, window = self.tile, slice(self.start, self.stop)
        self.values = self.buffer.bytes[window].view(tile.dtype).reshape(tile.shape, order=self._order)
        marks = self.buffer.marks[window]
        if self._order == "C":
            self._marks = marks.reshape(*tile.shape, -1)
        else:
            self._marks = marks.reshape(*tile.shape[::-1], -1).swapaxes(0, 1)

    def begin(self, life: int, keep: bool) -> None:
        """The tile has been declared anew. With `keep`, the bytes that it held before still count as written."""
        self.life, self.last_write = life, 0
        self.arrived = False  # The tile has moved here from elsewhere, and has not been replaced since.
        self._contest = (-1, 0)  # The mark of the elements that a scatter named twice, and its stamp.
        if not keep:
            self.forget()

    def forget(self) -> None:
        """Make every element undefined."""
        self.mark, self.arrived = self.buffer.new_mark(), False
        self._defined = (0, 0)  # A box at the top left that is known to be defined.

    def _watch(self, log: Log) -> None:
        self._rivals[True].append(log)
        if log.writes:
            self._rivals[False].append(log)

    def _by_byte(self, elements: Array, start: int, stop: int) -> Array:
        """A value for each element, as one for each byte from `start` to `stop` of the buffer."""
        flat = np.repeat(elements.ravel(self._order), self.tile.dtype.itemsize)
        return flat[start - self.start : stop - self.start]

    def _covered(self, part: Part, start: int, stop: int) -> Array:
        chosen = np.zeros(self.tile.shape, bool)
        chosen[index_of(part)] = True
        return self._by_byte(chosen, start, stop)

    def _describe(self, start: int, stop: int) -> str:
        return f"bytes {start} to {stop} of the {self.buffer.loc.name} buffer (tile {self.tile.name})"

    def check_order(self, part: Part, writes: bool) -> Log:
        """Raise if the running access races with an earlier one. Returns the log in which it belongs."""
        clock = self.timeline.clock
        if unordered := [log for log in self._rivals[writes] if log.latest > clock[log.pipe]]:
            # The latest race comes first, since its mend is the likeliest to cover the others.
            for log in sorted(unordered, key=lambda log: -log.latest):
                self._check_bytes(part, writes, log)
        key = self.timeline.site.pipe_number, writes
        if key not in self._logs:
            self._logs[key] = Log(self, *key)
            for slot in (self, *self._neighbours):
                slot._watch(self._logs[key])
        return self._logs[key]

    def _check_bytes(self, part: Part, writes: bool, log: Log) -> None:
        other, known = log.slot, self.timeline.clock[log.pipe]
        if other is self and not (log.stamps()[index_of(part)] > known).any():
            return
        start, stop = max(self.start, other.start), min(self.stop, other.stop)
        stamps = other._by_byte(log.stamps(), start, stop) * self._covered(part, start, stop)
        latest = int(stamps.max())
        if latest > known:
            first, last = first_run(stamps == latest)
            note = "" if other.tile is self.tile else f" as tile {other.tile.name}, which overlaps {self.tile.name}"
            raise self.timeline.race(self._describe(start + first, start + last), writes, latest, log.writes, note)

    def define(self, part: Part) -> None:
        self._marks[index_of(part)] = self.mark
        self.last_write = self.timeline.stamp
        for other in self._neighbours:
            other._defined = (0, 0)
        if len(part) == 4 and not (part[0] or part[2]) and part[1] * part[3] > self._defined[0] * self._defined[1]:
            self._defined = part[1], part[3]

    def contest(self, part: Part) -> None:
        """Undefine these elements. Reading them is the fault, so a scatter may keep a slot for what it discards."""
        self._contest = self.buffer.new_mark(), self.timeline.stamp
        self._marks[index_of(part)], self._defined = self._contest[0], (0, 0)

    def check_defined(self, part: Part, may_alias: bool) -> None:
        if len(part) == 4 and part[1] <= self._defined[0] and part[3] <= self._defined[1]:
            return
        marks = self._marks[index_of(part)]
        if (marks == self.mark).all():
            return
        for other in self._neighbours if may_alias else ():
            if other not in self._aliases and self._is_view_of(other) and (marks == other.mark).any():
                self._aliases |= other._aliases
                for slot in self._aliases:
                    slot._aliases = self._aliases
        accepted = [slot.mark for slot in self._aliases]
        if not np.isin(marks, accepted).all():
            foreign = ~np.isin(self.buffer.marks[self.start : self.stop], accepted)
            raise self._undefined(*first_run(foreign & self._covered(part, self.start, self.stop)), may_alias)

    def _is_view_of(self, other: Slot) -> bool:
        """Whether reading another slot's data through this one is what the author meant, and not an accident.

        It is if this one was never written. It is also if the tile has just come back to an address where it holds
        the other whole, or lies wholly within it, as when two tiles swap places.
        """
        nested = (self.start - other.start) * (self.stop - other.stop) <= 0
        return not self.last_write or (self.arrived and nested)

    def _undefined(self, first: int, last: int, placed_by_author: bool) -> KernelError:
        timeline, name, start = self.timeline, self.tile.name, self.start + first
        row, col = np.unravel_index(first // self.tile.dtype.itemsize, self.tile.shape, order=self._order)
        reads = f"{timeline.site.title} reads {self._describe(start, self.start + last)}, from {name}[{row}, {col}] on"
        if not self.last_write:
            return timeline.fault(f"{reads}, which were never written; load or fill {name} first")
        if self.buffer.marks[start] == self._contest[0]:
            return timeline.fault(
                f"duplicate scatter targets: {reads}, which more than one index named, so a chip may keep either "
                "value; make the indices distinct. They are flat element offsets, not rows",
                "The scatter:",
                self._contest[1],
            )
        covering = [other for other in self._neighbours if other.start <= start < other.stop]
        other = max(covering, key=lambda slot: slot.last_write, default=self)
        if placed_by_author and (other.last_write > self.last_write or other.mark == self.buffer.marks[start]):
            return timeline.fault(
                f"live tiles overlap: {reads}, but tile {other.tile.name}, at bytes {other.start} to {other.stop}, has "
                "overwritten them; TASSIGN the two addresses that do not meet",
                f"{other.tile.name} was written here:",
                other.last_write,
            )
        return timeline.fault(
            f"{reads}, which are undefined: they were never written, or lie outside the valid region that {name} had "
            "when it was last written; narrow the read with set_valid, or fill the rest with TFILLPAD or TEXPANDS",
            f"{name} was last written here:",
            self.last_write,
        )
