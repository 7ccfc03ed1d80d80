"""One simulated core: what the generated code calls for every statement that touches memory or a pipe."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple, NoReturn

from ptokit import ir
from ptokit.backends.sim.buffers import ChipBuffer, Log, Part, Slot
from ptokit.backends.sim.observer import Observer
from ptokit.backends.sim.pipes import Pipes
from ptokit.backends.sim.sites import TICK, CallSite, Site
from ptokit.backends.sim.tiles import Elements, TileData
from ptokit.backends.sim.timeline import Timeline
from ptokit.backends.transcript import Transcript
from ptokit.dtypes import F64, is_float
from ptokit.errors import Fault, KernelError
from ptokit.isa.model import Access
from ptokit.isa.numerics.exact import cast_scalar
from ptokit.isa.targets import ALIGNMENT, TARGETS
from ptokit.passes.scheduling.placement import describe_buffer

# Without a target a buffer grows as needed, but an address past this is surely a slip.
_LARGEST_BUFFER = 1 << 31


class Settings(NamedTuple):
    """What is the same for every core of a run."""

    target: str | None
    may_alias: bool  # The author chose the addresses, and may read one tile's bytes through another.
    buffer_sizes: dict[ir.TileType, int]  # To start with.
    step_limit: int
    observer: Observer | None


class Core:
    def __init__(self, number: int, settings: Settings, timeline: Timeline) -> None:
        self.number, self.settings, self.timeline = number, settings, timeline
        self.may_alias, self.observer = settings.may_alias, settings.observer
        self.pipes = Pipes(settings.target)
        self.transcript = Transcript()
        # The running access joins the logs only at its end, so that it never races with itself.
        self.touched: list[tuple[Log, Part]] = []
        self._buffers: dict[ir.TileType, ChipBuffer] = {}
        self._tiles: dict[ir.Tile, TileData] = {}

    def declare(self, statement: ir.Declare) -> TileData:
        if statement.tile not in self._tiles:
            self._tiles[statement.tile] = TileData(self, statement.tile)
        data = self._tiles[statement.tile]
        data.declare()
        return data

    def place(self, statement: ir.Place, data: TileData, address: int) -> None:
        try:
            data.place(address)
        except Fault as fault:
            raise KernelError(str(fault), statement.location) from None
        if self.observer:
            self.observer.place(self.number, statement, address)

    def new_slot(self, tile: ir.Tile, address: int) -> Slot:
        _check_address(tile, address, self.settings.target)
        if tile.loc not in self._buffers:
            self._buffers[tile.loc] = ChipBuffer(tile.loc, self.settings.buffer_sizes.get(tile.loc, 0))
        return Slot(self._buffers[tile.loc], tile, address, self.timeline)

    def release(self) -> None:
        """Free the buffers now. Slots refer to each other, so the garbage collector would be late."""
        for buffer in self._buffers.values():
            for slot in buffer.slots:
                vars(slot).clear()
            buffer.slots.clear()
        self._buffers.clear()

    def _issue(self, site: Site) -> None:
        timeline = self.timeline
        timeline.now += TICK
        timeline.stamp = self.pipes.issued[site.pipe_number] = timeline.now + site.number
        timeline.site, timeline.clock = site, self.pipes.clocks[site.pipe_number]

    def _retire(self) -> None:
        for log, part in self.touched:
            log.add(part, self.timeline.stamp)
        self.touched.clear()

    def call(self, site: CallSite, *operands: Any) -> None:
        self._issue(site)
        try:
            addresses = [operands[at].slot.start for at, _, _ in site.tiles]
            if addresses != site.checked_addresses and self.timeline.checks:
                _check_operands(site, operands, self.settings.target)
                site.checked_addresses = addresses
            for at in site.replaced:
                operands[at].replacing = True
            site.form.reference(**dict(zip(site.names, operands, strict=False)), **site.options)
        except Fault as fault:
            named = site.form.name in str(fault)
            raise KernelError(str(fault) if named else f"{site.form.name}: {fault}", site.call.location) from None
        if site.has_scratch:
            scratch = operands[-1]
            scratch.claim((0, scratch.tile.shape[0], 0, scratch.tile.shape[1]))
            scratch.replacing = True
        for at in site.replaced:
            if operands[at].replacing:
                operands[at].slot.forget()
                operands[at].replacing = False
        self._retire()
        if self.observer and site.is_issued:
            spans = [operands[at].span(name, access) for at, name, access in site.buffers]
            scalars = {name: operands[at] for at, name in site.scalars}
            self.observer.instruction(self.number, site.call, site.pipe, spans, scalars)

    def read(self, site: Site, data: Elements, row: int, col: int) -> Any:
        self._issue(site)
        try:
            value = data.load((row, row + 1, col, col + 1))[0, 0]
        except Fault as fault:
            raise KernelError(str(fault), site.statement.location) from None
        self._retire()
        if self.observer:
            self.observer.element(self.number, site.statement, data.span("src", Access.READ))
        if not is_float(data.dtype):
            return value.item()
        # A variable of a narrow float's own type keeps its bits.
        return value if data.dtype == site.read_type != F64 else float(value)

    def write(self, site: Site, data: Elements, row: int, col: int, value: Any) -> None:
        self._issue(site)
        try:
            data.store((row, row + 1, col, col + 1), cast_scalar(value, data.dtype))
        except Fault as fault:
            raise KernelError(str(fault), site.statement.location) from None
        self._retire()
        if self.observer:
            self.observer.element(self.number, site.statement, data.span("dst", Access.UPDATE))

    def set_flag(self, statement: ir.SetFlag, flag: int) -> None:
        self.pipes.set(statement, flag)
        if self.observer:
            self.observer.set_flag(self.number, statement, flag)

    def wait_flag(self, statement: ir.WaitFlag, flag: int) -> None:
        self.pipes.wait(statement, flag)
        if self.observer:
            self.observer.wait_flag(self.number, statement, flag)

    def barrier(self, statement: ir.PipeBarrier) -> None:
        if statement.pipe is ir.Pipe.ALL:
            self.timeline.now += TICK
            self.pipes.drain(self.timeline.now)
        else:
            self.pipes.barrier(statement.pipe)
        if self.observer:
            self.observer.barrier(self.number, statement)

    def scalar_work(self, statement: ir.Statement) -> None:
        if self.observer:
            self.observer.scalar_work(self.number, statement)

    def out_of_steps(self, loop: ir.Statement) -> NoReturn:
        raise KernelError(
            f"the kernel passed its step limit of {self.settings.step_limit} in this loop on core {self.number}, so it "
            "may never end; if it is only long, raise the limit by passing step_limit=. Cores take turns between "
            "SYNCALLs here, so one that polls for another's write must use pto.SYNCALL() instead",
            loop.location,
        )


def _check_address(tile: ir.Tile, address: int, target: str | None) -> None:
    stop = address + tile.nbytes
    place = f"{tile.name} would occupy bytes {address} to {stop} of"
    if address % ALIGNMENT:
        raise Fault(f"misaligned address: {place} the {tile.loc.name} buffer; align it to a multiple of {ALIGNMENT}")
    capacity = TARGETS[target].capacity(tile.loc) if target else _LARGEST_BUFFER
    if address >= 0 and stop <= capacity:
        return
    highest = (capacity - tile.nbytes) // ALIGNMENT * ALIGNMENT
    mend = f"give it an address from 0 to {highest}" if highest >= 0 else "make it smaller"
    reserved = target and address >= 0 and stop <= TARGETS[target].buffers[tile.loc]
    heading = "a tile in the reserved top of its buffer" if reserved else "a tile past the end of its buffer"
    buffer = describe_buffer(target, tile.loc) if target else f"the {tile.loc.name} buffer"
    raise Fault(f"{'a negative address' if address < 0 else heading}: {place} {buffer}; {mend}")


def _check_operands(site: CallSite, operands: tuple[Any, ...], target: str | None) -> None:
    """A written tile may coincide exactly with another operand, if the instruction allows it, or must lie apart."""
    for (at, name, access), (other_at, other_name, other_access) in itertools.combinations(site.tiles, 2):
        a, b = operands[at].slot, operands[other_at].slot
        if a.buffer is not b.buffer or a.stop <= b.start or b.stop <= a.start:
            continue
        shared = f"bytes {max(a.start, b.start)} to {min(a.stop, b.stop)} of the {a.buffer.loc.name} buffer"
        both = f"{name} ({a.tile.name}) and {other_name} ({b.tile.name})"
        if other_name == "tmp" or {(name, other_name), (other_name, name)} & set(site.form.distinct_for(target)):
            raise Fault(f"{site.form.name} cannot work in place: {both} overlap in {shared}; use tiles that lie apart")
        coincide = a.start == b.start and a.values.strides == b.values.strides
        if (access.writes or other_access.writes) and not coincide:
            raise Fault(
                f"live tiles overlap: {site.form.name} has {both} in {shared}, so it would overwrite elements that "
                "it still needs; TASSIGN them addresses that do not meet"
            )
