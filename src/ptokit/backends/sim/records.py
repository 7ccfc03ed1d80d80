"""Who last touched each element of global memory.

Arrays that may overlap share one `GlobalMemory`, whose records follow addresses, so strides and aliases need no
special care. Memory that the kernel never writes cannot race and keeps no records.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ptokit.backends.sim.timeline import Timeline
from ptokit.dtypes import I64, Array

_FEWEST_CROWDS = 1024  # That a record keeps before it looks for those that no cell names.
_CHUNK_BITS, _MOST_CHUNKS = 5, 4096


def distinct(cells: Array) -> list[int]:
    """The values among some cells, in order. Nearly always there is one, which comparing bytes finds soonest."""
    raw = cells.tobytes()
    if raw == raw[:8] * cells.size:
        return [cells.item(0)] if raw else []
    flat = np.frombuffer(raw, I64)
    return sorted({flat.item(0), *flat[1:][flat[1:] != flat[:-1]].tolist()})


class Record:
    """One kind of access to each cell: writes, reads or atomic updates. 0 is none.

    A write follows all that came before it, so the latest one's stamp is enough. Reads and atomic updates need not
    follow each other; a cell with several holds the negative number of a *crowd*, which has a stamp for each lane.

    Cells `low` to `high` hold every access since the timeline's floor. `lane` is theirs, or -1 if they have several.
    """

    def __init__(self, cells: int, writes: bool, shared: bool, timeline: Timeline) -> None:
        self.writes, self.shared, self._timeline = writes, shared, timeline
        self.cells = np.zeros(cells, I64)
        self.low = self.high = self.latest = self.lane = 0
        # Which chunks of cells have ever been touched, since cores that take turns at rows soon span them all.
        self._touched: bytearray | None = bytearray((cells >> _CHUNK_BITS) + 1)
        self._crowds: dict[int, dict[int, int]] = {}
        self._last_crowd, self._most_crowds = 0, max(_FEWEST_CROWDS, cells >> 8)

    def may_race(self, low: int, high: int) -> bool:
        """Whether the running access, to these cells, needs a closer look."""
        timeline = self._timeline
        if self.latest <= timeline.floor or high <= self.low or self.high <= low:
            return False
        if self._touched and self._touched.find(1, low >> _CHUNK_BITS, (high - 1 >> _CHUNK_BITS) + 1) < 0:
            return False
        return self.lane < 0 or self.latest == timeline.stamp or not timeline.knows(self.latest)

    def stamps_of(self, value: int) -> Iterable[int]:
        return self._crowds[value].values() if value < 0 else (value,)

    def unknown(self, cells: Array) -> tuple[int, int] | None:
        """The latest stamp in these cells that the running access does not follow, and the value that holds it."""
        knows, found = self._timeline.knows, None
        for value in distinct(cells):
            for stamp in self.stamps_of(value) if value else ():
                if not knows(stamp) and (not found or stamp > found[0]):
                    found = stamp, value
        return found

    def add(self, cells: Array, index: Any, low: int, high: int) -> None:
        timeline = self._timeline
        stamp = timeline.stamp
        lane = stamp & timeline.lane_mask
        if self.shared and lane != self.lane and self.may_race(low, high):
            self._join(cells, index)
        else:
            cells[index] = stamp
        if self.latest <= timeline.floor:
            self.low, self.high, self.lane = low, high, lane
        else:
            if low < self.low:
                self.low = low
            if high > self.high:
                self.high = high
            if lane != self.lane:
                self.lane = -1
        self.latest = stamp
        first, stop = low >> _CHUNK_BITS, (high - 1 >> _CHUNK_BITS) + 1
        if self._touched and stop - first <= _MOST_CHUNKS:
            self._touched[first:stop] = b"\1" * (stop - first)
        else:
            self._touched = None

    def subdivide(self, factor: int) -> None:
        self.cells, self._touched = np.repeat(self.cells, factor), None
        self.low, self.high = self.low * factor, self.high * factor

    def _join(self, cells: Array, index: Any) -> None:
        before = cells[index]
        old = distinct(before)
        new = [self._with_running(value) for value in old]
        if len(set(new)) == 1:
            cells[index] = new[0]
        elif new != old:
            cells[index] = np.array(new)[np.searchsorted(old, before)]
        if len(self._crowds) > self._most_crowds:
            self._crowds = {value: self._crowds[value] for value in np.unique(self.cells[self.cells < 0]).tolist()}
            self._most_crowds = max(self._most_crowds, 2 * len(self._crowds))

    def _with_running(self, value: int) -> int:
        """What a cell holds once the running access has joined those in it."""
        timeline = self._timeline
        stamp, mask = timeline.stamp, timeline.lane_mask
        if value < 0:
            crowd = self._crowds[value]
            if max(crowd.values()) <= timeline.floor:
                return stamp
        elif value & mask == stamp & mask or timeline.knows(value):
            return stamp
        else:
            crowd = {value & mask: value}
        if not timeline.linked and timeline.core_of(other := max(crowd.values())) != timeline.pipes.core:
            return other  # Its core has had its turn, so it races with all that this one would, and more.
        self._last_crowd -= 1
        self._crowds[self._last_crowd] = crowd | {stamp & mask: stamp}
        return self._last_crowd


class GlobalMemory:
    """Addresses are counted in cells of `grain` bytes, the largest that keep distinct elements apart."""

    def __init__(self, arrays: Sequence[Array], timeline: Timeline, cache_lines: bool, grain: int = 0) -> None:
        """Memory that is reached only through other types may start with a coarser `grain`, for `refine` to cut."""
        bounds = [byte_bounds(array) for array in arrays]
        self.base, top = min(low for low, _ in bounds), max(high for _, high in bounds)
        steps = [step for array in arrays for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
        step, sizes = math.gcd(*steps, *(low - self.base for low, _ in bounds)), {array.itemsize for array in arrays}
        self.grain = grain or (step if len(sizes) == 1 and step >= max(sizes) else math.gcd(step, *sizes))
        self._size, self._cache_lines, self.timeline = top - self.base, cache_lines, timeline
        self.records: dict[tuple[bool, bool], Record] = {}  # By whether they write, and whether atomically.
        # Marks the whole cache line of each scalar write, where lines matter.
        self.lines = self._new_record(True, False) if cache_lines else None

    def _new_record(self, writes: bool, shared: bool) -> Record:
        return Record(-(-self._size // self.grain), writes, shared, self.timeline)

    def record(self, writes: bool, atomic: bool) -> Record:
        key = writes, atomic
        if key not in self.records:
            self.records[key] = self._new_record(writes, atomic or not writes)
        return self.records[key]

    def refine(self, *lengths: int) -> None:
        """Make the grain divide each of these numbers of bytes."""
        grain = math.gcd(self.grain, *lengths)
        if grain < self.grain:
            factor, self.grain = self.grain // grain, grain
            for record in filter(None, (*self.records.values(), self.lines)):
                record.subdivide(factor)
