"""Tensors and views of them, as a reference sees them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import mul
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from ptokit import ir
from ptokit.backends.sim.buffers import Part, index_of
from ptokit.backends.sim.observer import Span
from ptokit.backends.sim.records import GlobalMemory, Record, distinct
from ptokit.backends.sim.tiles import ORIGIN, Elements
from ptokit.dtypes import I64, U8, Array
from ptokit.errors import Fault
from ptokit.isa.model import Access

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core

CACHE_LINE = 64
_CELL = I64.itemsize


class TensorData:
    def __init__(self, tensor: ir.Tensor, array: Array, memory: GlobalMemory | None) -> None:
        self.tensor, self.name, self.shape, self.strides = tensor, tensor.name, array.shape, array.strides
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
        strides, (row_axis, col_axis) = self.strides, axes
        down = 0 if row_axis is None or rows < 2 else strides[row_axis] * row_step
        across = 0 if col_axis is None or cols < 2 else strides[col_axis] * col_step
        return ViewData(self, sum(map(mul, origin, strides), self.first), rows, cols, (down, across))


class _DistributedData(TensorData):
    def view(
        self, core: Core, origin: Sequence[int], axes: Sequence[int | None], rows: int, cols: int, *steps: int
    ) -> ViewData:
        view = super().view(core, origin, axes, rows, cols, *steps)
        view.is_remote = origin[0] != core.device
        return view


class _WorkspaceData(TensorData):
    """Each device's rows follow those of the device before it."""

    def view(
        self, core: Core, origin: Sequence[int], axes: Sequence[int | None], rows: int, cols: int, *steps: int
    ) -> ViewData:
        row = origin[0] + core.device * core.machine.layout.count
        return super().view(core, (row, *origin[1:]), axes, rows, cols, *steps)


def data_of(tensor: ir.Tensor, array: Array, memory: GlobalMemory | None) -> TensorData:
    kind = {ir.Distributed: _DistributedData, ir.Workspace: _WorkspaceData}.get(type(tensor), TensorData)
    return kind(tensor, array, memory)


class EntryData(TensorData):
    """A matrix of any type in the bytes of another tensor."""

    def __init__(self, entry: ir.Entry) -> None:
        self.tensor, self.shape, self._is_pointed = entry, entry.shape, False
        self.strides = entry.shape[1] * entry.dtype.itemsize, entry.dtype.itemsize

    def point(self, ring: ViewData, offset: int, row_bytes: int) -> None:
        owner, size = ring.owner, self.tensor.dtype.itemsize
        self.name, self.bytes, self.memory, self.offset = owner.name, owner.bytes, owner.memory, owner.offset
        self.first, self.strides, self._is_pointed = ring.first + offset, (row_bytes, size), True
        if self.memory:
            self.memory.refine(self.offset + self.first, size)

    def view(
        self, core: Core, origin: Sequence[int], axes: Sequence[int | None], rows: int, cols: int, *steps: int
    ) -> ViewData:
        return (
            super().view(core, origin, axes, rows, cols, *steps) if self._is_pointed else _Unpointed(self, rows, cols)
        )


class ViewData(Elements):
    """`first` is the byte of its first element among its owner's, and `steps` are in bytes."""

    tile = None
    is_remote = False

    def __init__(self, owner: TensorData, first: int, rows: int, cols: int, steps: tuple[int, int]) -> None:
        self.owner, self.first, self.rows, self.cols, self._steps = owner, first, rows, cols, steps
        self.dtype = dtype = owner.tensor.dtype
        if rows and cols:
            self._values = np.ndarray((rows, cols), dtype, owner.bytes, first, steps)
            self._memory = owner.memory
        else:
            self._values, self._memory = np.empty((rows, cols), dtype), None

    @property
    def address(self) -> int:
        return int(self._values.ctypes.data)

    def peek(self) -> int:
        """The first element, without an access."""
        return int(self._values[0, 0])

    def unchecked(self) -> Array:
        """The elements themselves, without an access."""
        return self._values

    def untracked(self) -> ViewData:
        """The same view, whose accesses race with nothing."""
        view = self.part(0, 0, self.rows, self.cols)
        view._memory = None
        return view

    def elements(self) -> Iterator[tuple[int, int]]:
        """The address and the value of each, without an access."""
        start, (down, across) = self.address, self._steps
        return ((start + row * down + col * across, int(value)) for (row, col), value in np.ndenumerate(self._values))

    def part(self, row: int, col: int, rows: int, cols: int) -> ViewData:
        down, across = self._steps
        part = ViewData(self.owner, self.first + row * down + col * across, rows, cols, self._steps)
        part.is_remote = self.is_remote
        return part

    def _bounds(self) -> tuple[int, int]:
        """The view's lowest byte and the end of its highest, counted from the tensor's lowest."""
        if not (self.rows and self.cols):
            return 0, 0
        down, across = self._steps[0] * (self.rows - 1), self._steps[1] * (self.cols - 1)
        low = self.first + (down if down < 0 else 0) + (across if across < 0 else 0)
        return low, low + abs(down) + abs(across) + self.dtype.itemsize

    def span(self, name: str, access: Access) -> Span:
        return Span(name, access, self.owner.tensor, self.rows, self.cols, *self._bounds(), self._steps, self.is_remote)

    def read(self, rows: int | None = None, cols: int | None = None, at: tuple[int, int] = ORIGIN) -> Array:
        if rows is not None or cols is not None or at is not ORIGIN:
            return super().read(rows, cols, at)
        if self._memory:
            self._track(self._memory, ..., False)
        return self._values.copy()

    def write(self, values: Array, at: tuple[int, int] = ORIGIN) -> None:
        if at is not ORIGIN or values.shape != self._values.shape or values.dtype != self.dtype:
            return super().write(values, at)
        if self._memory:
            self._track(self._memory, ..., True)
        self._values[...] = values

    def load(self, part: Part) -> Array:
        if self._memory:
            self._track(self._memory, index_of(part), False)
        return self._values[index_of(part)]  # type: ignore[no-any-return]

    def store(self, part: Part, values: Array | np.generic) -> None:
        if self._memory:
            self._track(self._memory, index_of(part), True)
        self._values[index_of(part)] = values

    def contest(self, rows: Array, cols: Array) -> None:
        if self._memory:
            raise Fault(
                f"duplicate scatter targets: more than one index names {self._describe((rows[:1], cols[:1]))}, and a "
                "chip may keep either value; make the indices distinct, use an atomic, or pass "
                "conflict=pto.ScatterConflict.Last"
            )

    def _cells(self, memory: GlobalMemory, record: Record) -> Array:
        """The record's cells for each element of the view, with an axis for the cells of one element."""
        grain, (down, across) = memory.grain, self._steps
        shape = self.rows, self.cols, self.dtype.itemsize // grain or 1
        steps = down // grain * _CELL, across // grain * _CELL, _CELL
        return np.ndarray(shape, I64, record.cells, (self.owner.offset + self.first) // grain * _CELL, steps)

    def _track(self, memory: GlobalMemory, index: Any, writes: bool) -> None:
        timeline, offset = memory.timeline, self.owner.offset
        start, stop = self._bounds()
        low, high = (offset + start) // memory.grain, -(-(offset + stop) // memory.grain)
        atomic = timeline.site.atomic
        own = memory.record(writes, atomic)
        own_cells = self._cells(memory, own)
        for (wrote, was_atomic), record in memory.records.items():
            if (writes or wrote) and not (atomic and was_atomic) and record.may_race(low, high):
                cells = (own_cells if record is own else self._cells(memory, record))[index]
                if found := record.unknown(cells):
                    place = self._describe(index, (cells == found[1]).any(axis=-1))
                    timeline.report(timeline.race(place, writes, found[0], wrote), found[0])
        if writes and memory.lines:
            self._track_lines(memory, memory.lines, index)
        own.add(own_cells, index, low, high)

    def _track_lines(self, memory: GlobalMemory, lines: Record, index: Any) -> None:
        """A scalar write goes through a cache that writes whole lines back, over whatever others put there."""
        timeline, rivals = memory.timeline, []
        if lines.latest > timeline.floor:
            rivals += distinct(self._cells(memory, lines)[index])
        if isinstance(timeline.site.statement, ir.WriteElement):
            start = (self.owner.offset + self.first) // CACHE_LINE * CACHE_LINE
            line = slice(-(-start // memory.grain), -(-(start + CACHE_LINE) // memory.grain))
            for record in memory.records.values():
                for value in distinct(record.cells[line]) if record.writes else ():
                    rivals += record.stamps_of(value)
            lines.cells[line] = lines.latest = timeline.stamp
        foreign = [s for s in rivals if not timeline.knows(s) and timeline.core_of(s) != timeline.pipes.core]
        if foreign:
            other = timeline.name_of(max(foreign))
            raise timeline.fault(
                f"race between cores on a cache line: {timeline.name_of(timeline.stamp)} writes "
                f"{self._describe(index)}, and {other} writes in the same {CACHE_LINE}-byte line; a scalar write "
                f"stores its whole line, so one is lost. Give each core its own {CACHE_LINE} bytes, write with TSTORE, "
                "or put pto.SYNCALL() between them",
                f"The write on {other}:",
                max(foreign),
            )

    def _describe(self, index: Any, chosen: Any = ...) -> str:
        axes = np.broadcast_arrays(*np.indices((self.rows, self.cols), sparse=True))
        rows, cols = (axis[index][chosen] for axis in axes)
        addresses = self.first + rows * self._steps[0] + cols * self._steps[1]
        start, stop, owner = addresses.min(), addresses.max() + self.dtype.itemsize, self.owner
        if (
            isinstance(owner.tensor, ir.Distributed)
            and (apart := owner.strides[0]) >= len(owner.bytes) / owner.shape[0]
        ):
            device = start // apart
            return (
                f"bytes {start - device * apart} to {stop - device * apart} of tensor {owner.name} on device {device}"
            )
        return f"bytes {start} to {stop} of tensor {owner.name} in global memory"


class _Unpointed(ViewData):
    def __init__(self, owner: TensorData, rows: int, cols: int) -> None:
        self.rows, self.cols, self.dtype = rows, cols, owner.tensor.dtype

    def __getattr__(self, name: str) -> Any:
        raise Fault("this entry points at no slot yet; call TALLOC or TPOP with it first")
