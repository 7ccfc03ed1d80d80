"""Global memory: tensors, views of them, and who last touched each element.

Arrays that may overlap share one `GlobalMemory`, whose records follow addresses, so strides and aliases need no
special care. Memory that the kernel never writes cannot race and keeps no records.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from ptokit import ir
from ptokit.backends.sim.buffers import Part, index_of
from ptokit.backends.sim.observer import Span
from ptokit.backends.sim.tiles import Elements
from ptokit.backends.sim.timeline import Timeline
from ptokit.dtypes import I64, U8, Array
from ptokit.errors import Fault
from ptokit.isa.model import Access

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core

CACHE_LINE = 64


class Record:
    """For each cell, the stamp of one pipe's latest access of one kind: a read, a write or an atomic update.

    Cells `low` to `high` hold every access since the last SYNCALL. `first` and `latest` bound their stamps.
    """

    def __init__(self, cells: int, pipe: int, writes: bool, atomic: bool) -> None:
        self.pipe, self.writes, self.atomic = pipe, writes, atomic
        self.stamps = np.zeros(cells, I64)
        self.low = self.high = self.first = self.latest = 0

    def extend(self, low: int, high: int, timeline: Timeline) -> None:
        if self.latest < timeline.phase_start:
            self.low, self.high, self.first = low, high, timeline.stamp
        self.low, self.high, self.latest = min(self.low, low), max(self.high, high), timeline.stamp


class GlobalMemory:
    """Addresses are counted in cells of `grain` bytes, the largest that keep distinct elements apart."""

    def __init__(self, arrays: Sequence[Array], timeline: Timeline, cache_lines: bool) -> None:
        bounds = [byte_bounds(array) for array in arrays]
        self.base, top = min(low for low, _ in bounds), max(high for _, high in bounds)
        steps = [step for array in arrays for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
        grain, sizes = math.gcd(*steps, *(low - self.base for low, _ in bounds)), {array.itemsize for array in arrays}
        self.grain = grain if len(sizes) == 1 and grain >= max(sizes) else math.gcd(grain, *sizes)
        self.cells = -(-(top - self.base) // self.grain)
        self.timeline = timeline
        self.records: dict[tuple[int, bool, bool], Record] = {}
        # Marks the whole cache line of each scalar write, where lines matter.
        self.lines = Record(self.cells, 0, True, False) if cache_lines else None

    def record(self, writes: bool) -> Record:
        site = self.timeline.site
        key = site.pipe_number, writes, site.atomic
        if key not in self.records:
            self.records[key] = Record(self.cells, *key)
        return self.records[key]

    def by_other_cores(self, stamps: Array) -> Array:
        return (stamps > self.timeline.phase_start) & (stamps < self.timeline.turn_start)


class TensorData:
    def __init__(self, tensor: ir.Tensor, array: Array, memory: GlobalMemory | None) -> None:
        self.tensor, self.shape, self.strides = tensor, array.shape, array.strides
        self.memory = memory
        low, high = byte_bounds(array)
        self.first = array.ctypes.data - low  # Where element 0 is among `bytes`.
        self.offset = low - memory.base if memory else 0
        self.bytes: Array = np.zeros(0, U8)
        if array.size:
            lowest = array[(*(slice(-1, None) if step < 0 else slice(1) for step in array.strides), ...)]
            self.bytes = as_strided(lowest.reshape(1).view(U8), (high - low,), (1,))

    def view(
        self,
        core: Core,
        origin: Sequence[int],
        axes: Sequence[int | None],
        rows: int,
        cols: int,
        row_step: int = 1,
        col_step: int = 1,
    ) -> ViewData:
        first = self.first + sum(map(int.__mul__, origin, self.strides))
        down = 0 if axes[0] is None or rows < 2 else self.strides[axes[0]] * row_step
        across = 0 if axes[1] is None or cols < 2 else self.strides[axes[1]] * col_step
        return ViewData(core, self, first, rows, cols, (down, across))


class ViewData(Elements):
    tile = None

    def __init__(self, core: Core, owner: TensorData, first: int, rows: int, cols: int, steps: tuple[int, int]) -> None:
        self.core, self.owner, self.dtype = core, owner, owner.tensor.dtype
        self.rows, self.cols = rows, cols
        self._first, self._steps = first, steps
        shape, empty = (rows, cols), not (rows and cols)
        self._values = (
            np.empty(shape, self.dtype) if empty else np.ndarray(shape, self.dtype, owner.bytes, first, steps)
        )

    def _bounds(self) -> tuple[int, int]:
        """The view's lowest byte and the end of its highest, counted from the tensor's lowest."""
        if not self._values.size:
            return 0, 0
        down, across = self._steps[0] * (self.rows - 1), self._steps[1] * (self.cols - 1)
        low = self._first + min(down, 0) + min(across, 0)
        return low, low + abs(down) + abs(across) + self.dtype.itemsize

    def span(self, name: str, access: Access) -> Span:
        return Span(name, access, self.owner.tensor, self.rows, self.cols, *self._bounds(), self._steps)

    def load(self, part: Part) -> Array:
        if self.owner.memory and self._values.size:
            self._track(self.owner.memory, index_of(part), False)
        return self._values[index_of(part)]  # type: ignore[no-any-return]

    def store(self, part: Part, values: Array | np.generic) -> None:
        if self.owner.memory and self._values.size:
            self._track(self.owner.memory, index_of(part), True)
        self._values[index_of(part)] = values

    def contest(self, rows: Array, cols: Array) -> None:
        if self.owner.memory:
            raise Fault(
                f"duplicate scatter targets: more than one index names {self._describe((rows[:1], cols[:1]))}, and a "
                "chip may keep either value; make the indices distinct, use an atomic, or pass "
                "conflict=pto.ScatterConflict.Last"
            )

    def _cells(self, memory: GlobalMemory, record: Record) -> Array:
        """The record's stamps for each element of the view, with an axis for the cells of one element."""
        grain, size = memory.grain, I64.itemsize
        shape = (self.rows, self.cols, max(1, self.dtype.itemsize // grain))
        steps = (self._steps[0] // grain * size, self._steps[1] // grain * size, size)
        return np.ndarray(shape, I64, record.stamps, (self.owner.offset + self._first) // grain * size, steps)

    def _track(self, memory: GlobalMemory, index: tuple[Any, Any], writes: bool) -> None:
        timeline = memory.timeline
        start, stop = self._bounds()
        low, high = (self.owner.offset + start) // memory.grain, -(-(self.owner.offset + stop) // memory.grain)
        for record in memory.records.values():
            conflicts = (writes or record.writes) and not (record.atomic and timeline.site.atomic)
            if conflicts and record.latest > timeline.phase_start and record.low < high and low < record.high:
                self._check_order(memory, record, index, writes)
        if writes and memory.lines:
            self._track_lines(memory, memory.lines, index)
        record = memory.record(writes)
        cells = self._cells(memory, record)
        if timeline.phase_start < record.first < timeline.turn_start and record.low < high and low < record.high:
            # Another core's access races with all that this one's would, and more.
            cells[index] = np.where(memory.by_other_cores(cells[index]), cells[index], timeline.stamp)
        else:
            cells[index] = timeline.stamp
        record.extend(low, high, timeline)

    def _check_order(self, memory: GlobalMemory, record: Record, index: tuple[Any, Any], writes: bool) -> None:
        timeline = memory.timeline
        known = timeline.clock[record.pipe]
        if record.first > timeline.turn_start and record.latest <= known:
            return
        stamps = self._cells(memory, record)[index]
        racing = memory.by_other_cores(stamps) | ((stamps > known) & (stamps != timeline.stamp))
        if racing.any():
            stamp = int(stamps[racing].max())
            raise timeline.race(self._describe(index, (stamps == stamp).any(axis=-1)), writes, stamp, record.writes)

    def _track_lines(self, memory: GlobalMemory, lines: Record, index: tuple[Any, Any]) -> None:
        """A scalar write goes through a cache that writes whole lines back, over whatever others put there."""
        timeline, rivals = memory.timeline, []
        if lines.latest > timeline.phase_start:
            rivals.append(self._cells(memory, lines)[index])
        if isinstance(timeline.site.statement, ir.WriteElement):
            start = (self.owner.offset + self._first) // CACHE_LINE * CACHE_LINE
            line = slice(-(-start // memory.grain), -(-(start + CACHE_LINE) // memory.grain))
            rivals += [record.stamps[line] for record in memory.records.values() if record.writes]
            rivals = [stamps.copy() for stamps in rivals]
            lines.stamps[line] = lines.latest = timeline.stamp
        for stamps in rivals:
            foreign = stamps[memory.by_other_cores(stamps)]
            if foreign.size:
                stamp = int(foreign.max())
                raise timeline.fault(
                    f"race between cores on a cache line: core {timeline.core_of(timeline.stamp)} writes "
                    f"{self._describe(index)}, and core "
                    f"{timeline.core_of(stamp)} writes in the same {CACHE_LINE}-byte line; a scalar write stores its "
                    f"whole line, so one is lost. Give each core its own {CACHE_LINE} bytes, write with TSTORE, or put "
                    "pto.SYNCALL() between them",
                    f"The write on core {timeline.core_of(stamp)}:",
                    stamp,
                )

    def _describe(self, index: tuple[Any, Any], chosen: Any = ...) -> str:
        axes = np.broadcast_arrays(*np.indices((self.rows, self.cols), sparse=True))
        rows, cols = (axis[index][chosen] for axis in axes)
        addresses = self._first + rows * self._steps[0] + cols * self._steps[1]
        stop = addresses.max() + self.dtype.itemsize
        return f"bytes {addresses.min()} to {stop} of tensor {self.owner.tensor.name} in global memory"
