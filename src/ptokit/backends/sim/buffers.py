"""The on-chip buffers of one core: their bytes, whose data each byte holds, and who last touched it."""

from __future__ import annotations

import itertools
from typing import Any, TypeAlias

import numpy as np

from ptokit import ir
from ptokit.backends.sim.pipes import Pipes
from ptokit.backends.sim.timeline import Timeline
from ptokit.dtypes import I64, U8, U32, Array
from ptokit.errors import KernelError

# Elements of a tile or a view: a box as (top, bottom, left, right), or an array of rows and one of columns.
Part: TypeAlias = tuple[int, int, int, int] | tuple[Array, Array]

BACKLOG = 64
_MOST_BOXES = 64
_NOWHERE = (0, 0)


def index_of(part: Part) -> tuple[Any, Any]:
    return (slice(part[0], part[1]), slice(part[2], part[3])) if len(part) == 4 else part


def first_run(flags: Array) -> tuple[int, int]:
    """The first stretch of true values in a flat array that has one."""
    start = int(flags.argmax())
    rest = flags[start:]
    return start, start + (rest.size if rest.all() else int(rest.argmin()))


def _all_among(marks: Array, accepted: list[int]) -> bool:
    return sum(np.count_nonzero(marks == mark) for mark in set(accepted)) == marks.size


class ChipBuffer:
    """`marks()` tells whose data each byte holds: it is defined only for the slot that has that mark now.

    Few reads need the marks, so writes wait in `unmarked`, oldest first. `intact` has a bit for each slot that no
    other has written over since it last worked out which of its elements are defined.
    """

    def __init__(self, loc: ir.TileType, size: int) -> None:
        self.loc = loc
        self.bytes, self._marks = np.zeros(size, U8), np.zeros(0, U32)
        self.slots: list[Slot] = []
        self.unmarked: dict[Box, int] = {}
        self.intact = 0
        self.new_mark = itertools.count(1).__next__

    def grow(self, size: int) -> None:
        if size > self.bytes.size:
            self.marks()
            self.bytes = _widened(self.bytes, max(size, 2 * self.bytes.size))
            for slot in self.slots:
                slot.bind()

    def marks(self) -> Array:
        if self._marks.size < self.bytes.size:
            self._marks = _widened(self._marks, self.bytes.size)
        for box, mark in self.unmarked.items():
            box.slot.by_element(self._marks)[index_of(box.part)] = mark
        self.unmarked.clear()
        return self._marks


def _widened(array: Array, size: int) -> Array:
    wider = np.zeros(size, array.dtype)
    wider[: array.size] = array
    return wider


class Box:
    """Some elements of a slot. `corner` is their extent if they are a rectangle at the top left."""

    __slots__ = ("corner", "part", "slot", "values")

    def __init__(self, slot: Slot, part: tuple[int, int, int, int]) -> None:
        top, bottom, left, right = self.part = part
        self.slot, self.values = slot, slot.values[top:bottom, left:right]
        self.corner = None if top or left else (bottom, right)


class Log:
    """One pipe's reads, or its writes, of one slot: the latest stamp for each element.

    Nearly every check needs only `latest`, so boxes wait in a short backlog before they are written out.
    """

    def __init__(self, slot: Slot, pipe: int, writes: bool) -> None:
        self.slot, self.pipe, self.writes = slot, pipe, writes
        self.latest = 0
        self.backlog: dict[Part, int] = {}
        self._stamps: Array | None = None

    def stamps(self) -> Array:
        if self._stamps is None:
            self._stamps = np.zeros(self.slot.tile.shape, I64)
        for part in sorted(self.backlog, key=self.backlog.__getitem__):
            self._stamps[index_of(part)] = self.backlog[part]
        self.backlog.clear()
        return self._stamps


class Slot:
    """A tile at one address. Fractal layouts are stored like plain ones, in the order of their outer layout.

    `pipes` are those of the core that uses it, which on A5 may be a partner of the buffer's own core.
    """

    def __init__(self, buffer: ChipBuffer, tile: ir.Tile, address: int, timeline: Timeline, pipes: Pipes) -> None:
        self.buffer, self.tile, self.timeline, self._pipes = buffer, tile, timeline, pipes
        self.start, self.stop = start, stop = address, address + tile.nbytes
        self._order: Any = "F" if tile.layout is ir.BLayout.ColMajor else "C"
        self._logs: tuple[dict[int, Log], dict[int, Log]] = ({}, {})  # Its reads and its writes, by pipe.
        # The logs of every slot that shares bytes with this one: those that a read must follow, and a write.
        # This core's are by pipe, so that all those of a pipe that has nothing in flight are passed over at once.
        self._rivals: tuple[dict[int, list[Log]], dict[int, list[Log]]] = ({}, {})
        self._foreign_logs: list[Log] = []
        self._neighbours = [other for other in buffer.slots if other.start < stop and start < other.stop]
        self._bit, self._spared = 1 << len(buffer.slots), -1  # A write leaves the `_spared` bits of `intact`.
        for other in self._neighbours:
            other._neighbours.append(self)
            other._spared &= ~self._bit
            self._spared &= ~other._bit
            for logs in other._logs:
                for log in logs.values():
                    self._watch(log)
        buffer.grow(stop)
        buffer.slots.append(self)
        self.bind()
        self._aliases = {self}  # One set for all the slots that are views of one another.
        self.begin(-1, keep=False)

    def bind(self) -> None:
        tile = self.tile
        self.values: Array = np.ndarray(tile.shape, tile.dtype, self.buffer.bytes, self.start, order=self._order)
        self.boxes: dict[Any, Box] = {}

    def new_box(self, key: Any, part: tuple[int, int, int, int]) -> Box:
        if len(self.boxes) >= _MOST_BOXES:
            if self.buffer.unmarked:
                self.buffer.marks()
            self.boxes.clear()
        self.boxes[key] = box = Box(self, part)
        return box

    def by_element(self, by_byte: Array) -> Array:
        """This slot's part of an array over the whole buffer, with an axis for the bytes of one element."""
        own, shape = by_byte[self.start : self.stop], self.tile.shape
        return own.reshape(*shape, -1) if self._order == "C" else own.reshape(*shape[::-1], -1).swapaxes(0, 1)

    def begin(self, life: int, keep: bool) -> None:
        """The tile has been declared anew. With `keep`, the bytes that it held before still count as written."""
        self.life, self.last_write = life, 0
        self.arrived = False  # The tile has moved here from elsewhere, and has not been replaced since.
        self._contest = (-1, 0)  # The mark of the elements that a scatter named twice, and its stamp.
        if not keep:
            self.mark, self._defined = self.buffer.new_mark(), _NOWHERE

    def forget(self) -> None:
        """Make every element undefined."""
        self.mark, self.arrived = self.buffer.new_mark(), False
        self._defined = _NOWHERE  # A box at the top left that is known to be defined, while the slot is intact.

    def _watch(self, log: Log) -> None:
        if log.slot._pipes is not self._pipes:
            self._foreign_logs.append(log)
            return
        self._rivals[True].setdefault(log.pipe, []).append(log)
        if log.writes:
            self._rivals[False].setdefault(log.pipe, []).append(log)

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
        timeline, issued = self.timeline, self._pipes.issued
        clock = timeline.clock
        for pipe, logs in self._rivals[writes].items():
            if issued[pipe] > (known := clock[pipe]):
                for log in logs:
                    if log.latest > known:
                        self._look_closer(part, writes)
                        break
        for log in self._foreign_logs:
            if (writes or log.writes) and not timeline.knows(log.latest):
                self._check_bytes(part, writes, log)
        try:
            return self._logs[writes][timeline.site.pipe_number]
        except KeyError:
            log = self._logs[writes][timeline.site.pipe_number] = Log(self, timeline.site.pipe_number, writes)
            for slot in (self, *self._neighbours):
                slot._watch(log)
            return log

    def _look_closer(self, part: Part, writes: bool) -> None:
        clock = self.timeline.clock
        unordered = [log for logs in self._rivals[writes].values() for log in logs if log.latest > clock[log.pipe]]
        # The latest race comes first, since its mend is the likeliest to cover the others.
        for log in sorted(unordered, key=lambda log: -log.latest):
            self._check_bytes(part, writes, log)

    def _check_bytes(self, part: Part, writes: bool, log: Log) -> None:
        other, timeline = log.slot, self.timeline
        if other is self and timeline.knows(int(log.stamps()[index_of(part)].max(initial=0))):
            return
        start, stop = max(self.start, other.start), min(self.stop, other.stop)
        stamps = other._by_byte(log.stamps(), start, stop) * self._covered(part, start, stop)
        latest = int(stamps.max())
        if not timeline.knows(latest):
            first, last = first_run(stamps == latest)
            note = "" if other.tile is self.tile else f" as tile {other.tile.name}, which overlaps {self.tile.name}"
            place = self._describe(start + first, start + last)
            timeline.report(timeline.race(place, writes, latest, log.writes, note), latest)

    def define(self, box: Box, replacing: bool = False) -> None:
        """Account for a write of a rectangle, which may leave the rest undefined."""
        buffer, corner = self.buffer, box.corner
        if replacing:
            self.mark, self.arrived, self._defined = buffer.new_mark(), False, corner or _NOWHERE
        else:
            rows, cols = self._defined if buffer.intact & self._bit else _NOWHERE
            self._defined = corner if corner and corner[0] * corner[1] > rows * cols else (rows, cols)
        buffer.unmarked.pop(box, None)
        buffer.unmarked[box] = self.mark
        self.last_write = self.timeline.stamp
        buffer.intact = buffer.intact & self._spared | self._bit

    def define_scattered(self, part: Part) -> None:
        self.by_element(self.buffer.marks())[index_of(part)] = self.mark
        self.last_write = self.timeline.stamp
        self.buffer.intact &= self._spared

    def contest(self, part: Part) -> None:
        """Undefine these elements. Reading them is the fault, so a scatter may keep a slot for what it discards."""
        self._contest = self.buffer.new_mark(), self.timeline.stamp
        self.by_element(self.buffer.marks())[index_of(part)], self._defined = self._contest[0], _NOWHERE

    def check_defined(self, part: Part, may_alias: bool) -> None:
        rows, cols = self._defined if self.buffer.intact & self._bit else _NOWHERE
        if len(part) == 4 and part[1] <= rows and part[3] <= cols:
            return
        marks = self.by_element(self.buffer.marks())[index_of(part)]
        if not (marks == self.mark).all():
            self._check_shared(part, marks, may_alias)
        if len(part) == 4 and not (part[0] or part[2]) and part[1] * part[3] > rows * cols:
            self._defined = part[1], part[3]
            self.buffer.intact |= self._bit

    def _check_shared(self, part: Part, marks: Array, may_alias: bool) -> None:
        """Another slot's data will do if a partner core sent it, or if this one is a view of that one."""
        sent = [other.mark for other in self._neighbours if other._pipes is not self._pipes]
        if sent and _all_among(marks, [self.mark, *sent]):
            return
        for other in self._neighbours if may_alias else ():
            if other not in self._aliases and self._is_view_of(other) and (marks == other.mark).any():
                self._aliases |= other._aliases
                for slot in self._aliases:
                    slot._aliases = self._aliases
        accepted = [*sent, *(slot.mark for slot in self._aliases)]
        if not _all_among(marks, accepted):
            foreign = ~np.isin(self.buffer.marks()[self.start : self.stop], accepted)
            raise self._undefined(*first_run(foreign & self._covered(part, self.start, self.stop)), may_alias)

    def _is_view_of(self, other: Slot) -> bool:
        """Whether reading another slot's data through this one is what the author meant, and not an accident.

        It is if this one was never written. It is also if the tile has just come back to an address where it holds
        the other whole, or lies wholly within it, as when two tiles swap places, or if the program says so.
        """
        nested = (self.start - other.start) * (self.stop - other.stop) <= 0
        return not self.last_write or (self.arrived and nested) or self.tile.is_alias_of(other.tile)

    def _undefined(self, first: int, last: int, placed_by_author: bool) -> KernelError:
        timeline, name, start = self.timeline, self.tile.name, self.start + first
        row, col = np.unravel_index(first // self.tile.dtype.itemsize, self.tile.shape, order=self._order)
        reads = f"{timeline.site.title} reads {self._describe(start, self.start + last)}, from {name}[{row}, {col}] on"
        if any(other._pipes is not self._pipes and other.last_write > self.last_write for other in self._neighbours):
            return timeline.fault(f"{reads}, which the other core did not send; give both tiles the same valid region")
        if not self.last_write:
            return timeline.fault(f"{reads}, which were never written; load or fill {name} first")
        if self.buffer.marks()[start] == self._contest[0]:
            return timeline.fault(
                f"duplicate scatter targets: {reads}, which more than one index named, so a chip may keep either "
                "value; make the indices distinct. They are flat element offsets, not rows",
                "The scatter:",
                self._contest[1],
            )
        covering = [other for other in self._neighbours if other.start <= start < other.stop]
        other = max(covering, key=lambda slot: slot.last_write, default=self)
        if placed_by_author and (other.last_write > self.last_write or other.mark == self.buffer.marks()[start]):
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
