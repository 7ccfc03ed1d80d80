"""One core's ends of its FIFOs: the slots, the splits and the credits, on top of the flags between cores."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ptokit import ir
from ptokit.backends.sim.signals import BOTH
from ptokit.backends.sim.sites import FifoSite, captioned
from ptokit.backends.sim.tensors import EntryData, ViewData
from ptokit.backends.sim.tiles import TileData
from ptokit.backends.sim.waiting import Blocking
from ptokit.errors import Fault, KernelError
from ptokit.isa.fifos import place_in_slot
from ptokit.isa.targets import ALIGNMENT

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core

_Split = ir.TileSplitAxis
_SPLIT_COLUMNS = 32  # A5 splits an Acc tile left and right only at multiples of this.


def _flags_of(fifo: ir.Fifo) -> set[tuple[int, ir.CoreKind]]:
    """Each id that it uses, and the kind of core that sets it."""
    ready = {(fifo.ready_flag(producer), producer) for producer in fifo.producers}
    return ready | {(flag + 1, producer.other) for flag, producer in ready}


class FifoEnd:
    """A core fills at most one of a FIFO's rings, and empties at most one."""

    def __init__(self, core: Core, opening: ir.OpenFifo, ring: ViewData | None, c2v_base: int, v2c_base: int) -> None:
        self.core, self.opening, self.fifo, self._ring = core, opening, opening.fifo, ring
        self._bases = {ir.CoreKind.Cube: c2v_base, ir.CoreKind.Vector: v2c_base}
        self._pushes = self._signalled = self._pops = self._credits_taken = 0
        self._last_room: ir.FifoCall | None = None
        self._landings: dict[tuple[ir.Tile, int], TileData] = {}

    def check_apart_from(self, other: FifoEnd) -> None:
        if shared := _flags_of(self.fifo) & _flags_of(other.fifo):
            raise KernelError(
                f"two TPipes share flag {min(flag for flag, _ in shared)}, so one would take the other's signals; a "
                "TPipe uses two ids from its flag on, or four if it runs both ways",
                self.opening.location,
                captioned("The other TPipe:", other.opening),
            )

    def run(self, site: FifoSite, operand: Any = None, *scale: Any) -> Blocking:
        """`operand` is a `TileData`, an `EntryData` or None, and `scale` a push's pre_quant if it has one."""
        call = site.statement
        try:
            if isinstance(call, ir.Free):
                if self.fifo.on_chip or operand is not None:
                    self._release(call)
            elif isinstance(call, ir.Pop):
                yield from self._pop(site, operand)
            elif isinstance(call, ir.Allocate):
                yield from self._wait_for_room(call)
                self._point(call, operand, operand.shape, self._pushes - 1)
            else:
                if isinstance(operand, TileData):
                    yield from self._wait_for_room(call)
                    (self._push_on_chip if self.fifo.on_chip else self._push_to_memory)(site, operand, scale)
                self._signal_ready(call)
        except Fault as fault:
            raise KernelError(f"{site.title}: {fault}", call.location) from None

    def close(self) -> Blocking:
        """Take the credits that the consumer sends after the last push that needed one."""
        while self._last_room and self._credits_taken < self._pushes // self.fifo.period:
            yield from self._take_credit(self._last_room, self.opening, "to close this TPipe as the kernel ends")

    def _vectors(self, call: ir.FifoCall) -> tuple[int, ...]:
        return (0,) if call.split is _Split.TILE_NO_SPLIT and self.fifo.chip == "a5" else BOTH

    def _send(self, call: ir.FifoCall, flag: int) -> None:
        self.core.machine.signals.send(self.core, call, call.pipe, flag, self._vectors(call))

    def _signal_ready(self, call: ir.FifoCall) -> None:
        if self._signalled == self._pushes:
            raise Fault("this entry has no slot of its own; call TALLOC before each TPUSH of an entry")
        self._signalled += 1
        self._send(call, self.fifo.ready_flag(call.producer))

    def _take(self, call: ir.FifoCall, at: ir.Statement, flag: int, purpose: Callable[[], str]) -> Blocking:
        pipe = ir.Pipe.S if self.fifo.chip == "a2a3" else call.pipe
        signals, vectors = self.core.machine.signals, self._vectors(call)
        return signals.take(self.core, at, pipe, flag, vectors, lambda: purpose() + self._advice(call))

    def _advice(self, call: ir.FifoCall) -> str:
        if call.split is not _Split.TILE_NO_SPLIT:
            return ""
        if self.fifo.chip == "a2a3":
            return ". On a2a3 both vector cores must attend an unsplit FIFO" * (call.core is ir.CoreKind.Cube)
        return ". On a5 only vector core 0 attends an unsplit FIFO; test pto.subcore_id()" * (self.core.subcore == 1)

    def _wait_for_room(self, call: ir.FifoCall) -> Blocking:
        if self._pushes >= self.fifo.slots and self._pushes % self.fifo.period == 0:
            yield from self._take_credit(call, call, f"for room in a FIFO of {self.fifo.slots}")
        self._pushes += 1
        self._last_room = call

    def _take_credit(self, call: ir.FifoCall, at: ir.Statement, why: str) -> Blocking:
        def purpose() -> str:
            frees = "TFREE" if self.fifo.on_chip or isinstance(call, ir.Allocate) else "TPOP"
            released = (self._credits_taken + 1) * self.fifo.period
            return f"{why}: it has pushed {self._pushes}, and needs the consumer's {frees} number {released}"

        yield from self._take(call, at, self.fifo.ready_flag(call.producer) + 1, purpose)
        self._credits_taken += 1

    def _release(self, call: ir.FifoCall) -> None:
        """As in the chips' library, the number of pops decides whether a credit is due."""
        if not self._pops:
            raise Fault("nothing has been popped, so there is no slot to release; call TPOP first")
        if self._pops % self.fifo.period == 0:
            self._send(call, self.fifo.ready_flag(call.producer) + 1)

    def _pop(self, site: FifoSite, operand: TileData | EntryData) -> Blocking:
        call, fifo, index = site.statement, self.fifo, self._pops
        yield from self._take(
            call, call, fifo.ready_flag(call.producer), lambda: f"for the FIFO's TPUSH number {index + 1}"
        )
        self._pops += 1
        if isinstance(operand, EntryData):
            self._point(call, operand, operand.shape, index)
        elif fifo.on_chip:
            operand.place(self._bases[call.producer] + index % fifo.slots * fifo.slot_size)
            operand.leave_undefined()
        else:
            spacing = fifo.slot_size if fifo.chip == "a2a3" else operand.tile.nbytes
            operand.place(self._bases[call.producer] + index % fifo.local_slots * spacing)
            self.core.call(site.move, operand, self._slot_view(site, operand, index))
            self._release(call)

    def _push_to_memory(self, site: FifoSite, tile: TileData, scale: tuple[Any, ...]) -> None:
        self.core.call(site.move, self._slot_view(site, tile, self._pushes - 1), tile, *scale)

    def _slot_view(self, site: FifoSite, tile: TileData, index: int) -> ViewData:
        entry = EntryData(site.far_entry)
        self._point(site.statement, entry, (tile.rows, tile.cols), index)
        return entry.view(self.core, (0, 0), (0, 1), tile.rows, tile.cols)

    def _point(self, call: ir.FifoCall, entry: EntryData, shape: tuple[int, ...], index: int) -> None:
        assert self._ring is not None
        rows, cols = shape
        first, pitch = place_in_slot(call, self.core.subcore, rows, cols)
        fifo, size = self.fifo, entry.tensor.dtype.itemsize
        self._check_fits((first + (rows - 1) * pitch + cols) * size if rows and cols else 0)
        slot = fifo.ring_of(call.producer) * fifo.slots + index % fifo.slots
        entry.point(self._ring, slot * fifo.slot_size + first * size, pitch * size)

    def _check_fits(self, size: int) -> None:
        if size > self.fifo.slot_size:
            raise Fault(
                f"this entry reaches byte {size} of a slot of {self.fifo.slot_size}; slot_size is the bytes of a "
                "whole entry, before it is split"
            )

    def _push_on_chip(self, site: FifoSite, tile: TileData, scale: tuple[Any, ...]) -> None:
        call, core, rows, cols = site.statement, self.core, tile.rows, tile.cols
        down, across = call.split is _Split.TILE_UP_DOWN, call.split is _Split.TILE_LEFT_RIGHT
        self._check_fits(site.far_tile.nbytes)
        if call.producer is ir.CoreKind.Vector:
            if across and core.settings.target and cols * tile.dtype.itemsize % ALIGNMENT:
                raise Fault(f"a5 joins a left and a right half only if their rows are multiples of {ALIGNMENT} bytes")
            row, col = core.subcore * rows * down, core.subcore * cols * across
            core.call(site.move, self._landing(site, 0, rows << down, cols << across), tile, row, col)
            return
        multiple = _SPLIT_COLUMNS if core.settings.target else 2
        if (down and rows % 2) or (across and cols % multiple):
            raise Fault(
                f"a5 splits an even number of rows, or a multiple of {multiple} columns, but the valid region of "
                f"{tile.tile.name} is {rows} × {cols}; widen it"
            )
        rows, cols = rows >> down, cols >> across
        for vector in self._vectors(call):
            landing = self._landing(site, 1 + vector, rows, cols)
            core.call(site.move, landing, tile, *scale, vector * rows * down, vector * cols * across)

    def _landing(self, site: FifoSite, place: int, rows: int, cols: int) -> TileData:
        """The slot that the latest push fills, in the buffer of the core at this place in the group."""
        key, fifo = (site.far_tile, place), self.fifo
        if key not in self._landings:
            self._landings[key] = TileData(self.core, site.far_tile, self.core.group[place])
        data = self._landings[key]
        data.place(self._bases[site.statement.producer] + (self._pushes - 1) % fifo.slots * fifo.slot_size)
        data.leave_undefined()
        data.rows, data.cols = rows, cols
        return data
