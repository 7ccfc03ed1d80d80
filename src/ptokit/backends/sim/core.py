"""One simulated core: what its program calls for every statement that touches memory, a pipe or another core.

The calls that return `Blocking` are generators, for the program to `yield from`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from ptokit import ir
from ptokit.backends.sim.buffers import BACKLOG, ChipBuffer, Log, Part, Slot, index_of
from ptokit.backends.sim.fifos import FifoEnd
from ptokit.backends.sim.pipes import Pipes
from ptokit.backends.sim.sites import PIPE_NUMBERS, CallSite, DeviceSite, FifoSite, Site
from ptokit.backends.sim.tensors import ViewData
from ptokit.backends.sim.tiles import Elements, TileData
from ptokit.backends.sim.waiting import Blocked, Blocking
from ptokit.backends.transcript import Transcript
from ptokit.dtypes import F64, is_float
from ptokit.errors import Fault, KernelError
from ptokit.isa.model import Access
from ptokit.isa.numerics.exact import cast_scalar
from ptokit.isa.targets import ALIGNMENT, TARGETS
from ptokit.passes.scheduling.placement import describe_buffer

if TYPE_CHECKING:
    from ptokit.backends.sim.machine import Machine

# Without a target a buffer grows as needed, but an address past this is surely a slip.
_LARGEST_BUFFER = 1 << 31


class Core:
    """`number` counts all the machine's cores. `core_id` is its group's on its `device`, and `group` has that group."""

    def __init__(self, machine: Machine, number: int, group: list[Core]) -> None:
        self.machine, self.number, self.group = machine, number, group
        self.settings, self.timeline = machine.settings, machine.timeline
        self.device, self.core_id, place = machine.layout.seat(number)
        self.kind, self.subcore = machine.layout.kind_of(number), max(place - 1, 0)
        self.may_alias, self.observer = self.settings.may_alias, self.settings.observer
        self.pipes = Pipes(number, self.settings.target, self.timeline.advance())
        self.transcript = Transcript()
        # The running access joins the logs only at its end, so that it never races with itself.
        self.touched: list[tuple[Log, Part]] = []
        self._code = number << self.timeline.core_shift  # Its part of a stamp.
        self._buffers: dict[ir.TileType, ChipBuffer] = {}
        self._tiles: dict[ir.Tile, TileData] = {}
        self._fifos: dict[ir.Fifo, FifoEnd] = {}

    @property
    def name(self) -> str:
        return self.machine.layout.name(self.number)

    def declare(self, statement: ir.Declare) -> TileData:
        data = self._tiles.get(statement.tile)
        if data is None:
            data = self._tiles[statement.tile] = TileData(self, statement.tile, self._home_of(statement.tile))
        else:
            data.declare()
        return data

    def declare_at(self, statement: ir.Place, address: int) -> TileData:
        """A Declare and the Place that follows it, for a tile that has been at this address before, in one step."""
        data = self._tiles.get(statement.tile)
        if data is None or not data.declare_again(address):
            data = self.declare(ir.Declare(statement.tile))
            self.place(statement, data, address)
        return data

    def _home_of(self, tile: ir.Tile) -> Core:
        """A cube core's Vec tiles lie in vector core 0, and a vector core's Mat tiles in the cube core."""
        kind = ir.CoreKind.holding(tile.loc)
        return self if len(self.group) == 1 or kind is self.kind else self.group[kind is ir.CoreKind.Vector]

    def place(self, statement: ir.Place, data: TileData, address: int) -> None:
        try:
            data.place(address)
        except Fault as fault:
            raise KernelError(str(fault), statement.location) from None
        if self.observer:
            self.observer.place(self.number, statement, address)

    def new_slot(self, tile: ir.Tile, address: int, user: Pipes) -> Slot:
        _check_address(tile, address, self.settings.target, self.settings.whole_buffers)
        if tile.loc not in self._buffers:
            self._buffers[tile.loc] = ChipBuffer(tile.loc, self.settings.buffer_sizes.get(tile.loc, 0))
        return Slot(self._buffers[tile.loc], tile, address, self.timeline, user)

    def release(self) -> None:
        """Free the buffers now. Slots refer to each other, so the garbage collector would be late."""
        for buffer in self._buffers.values():
            for slot in buffer.slots:
                vars(slot).clear()
            vars(buffer).clear()
        self._buffers.clear()
        self._tiles.clear()

    def _issue(self, site: Site) -> None:
        timeline = self.timeline
        timeline.stamp = timeline.now + self._code + site.code
        timeline.now += timeline.tick
        timeline.site, timeline.clock = site, self.pipes.clocks[site.pipe_number]

    def _retire(self, site: Site) -> None:
        self.pipes.issued[site.pipe_number] = stamp = self.timeline.stamp
        for log, part in self.touched:
            log.latest = stamp
            if len(part) == 4 and len(log.backlog) < BACKLOG:
                log.backlog[part] = stamp
            else:
                log.stamps()[index_of(part)] = stamp
        self.touched.clear()

    @contextlib.contextmanager
    def accessing(self, site: Site) -> Iterator[None]:
        """The reads and writes within are one access, of this site."""
        self._issue(site)
        yield
        self._retire(site)

    def call(self, site: CallSite, *operands: Any) -> None:
        self._issue(site)
        try:
            site.run(*operands)
            self._retire(site)
            if self.observer and site.is_issued:
                spans = [operands[at].span(name, access) for at, name, access in site.buffers]
                scalars = {name: operands[at] for at, name in site.scalars}
                self.observer.instruction(self.number, site.call, site.pipe, spans, scalars)
        except Fault as fault:
            named = site.form.name in str(fault)
            raise KernelError(str(fault) if named else f"{site.form.name}: {fault}", site.call.location) from None

    def read(self, site: Site, data: Elements, row: int, col: int) -> Any:
        self._issue(site)
        try:
            value = data.load((row, row + 1, col, col + 1))[0, 0]
        except Fault as fault:
            raise KernelError(str(fault), site.statement.location) from None
        self._retire(site)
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
        self._retire(site)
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
            self.pipes.drain(self.timeline.advance())
        else:
            self.pipes.barrier(PIPE_NUMBERS[statement.pipe])
        if self.observer:
            self.observer.barrier(self.number, statement)

    def set_core_flag(self, statement: ir.SetCoreFlag, flag: int) -> None:
        self.machine.signals.set(self, statement, flag)

    def wait_core_flag(self, statement: ir.WaitCoreFlag, flag: int) -> Blocking:
        return self.machine.signals.wait(self, statement, flag)

    def sync_all(self, statement: ir.SyncAll, counter: ViewData | None = None, count: int = 0) -> Blocking:
        return self.machine.barriers.arrive(self, statement, counter, count)

    def open_fifo(self, statement: ir.OpenFifo, ring: ViewData | None, c2v_base: int, v2c_base: int) -> Blocking:
        """A FIFO that is made again, as in a loop, is closed first."""
        yield from self.close_fifo(statement.fifo)
        end = FifoEnd(self, statement, ring, c2v_base, v2c_base)
        for other in self._fifos.values():
            end.check_apart_from(other)
        self._fifos[statement.fifo] = end

    def fifo_call(self, site: FifoSite, *operands: Any) -> Blocking:
        """TALLOC, TPUSH, TPOP or TFREE, with the tile's or the entry's data if there is one, and then any scale."""
        return self._fifos[site.statement.fifo].run(site, *operands)

    def close_fifo(self, fifo: ir.Fifo) -> Blocking:
        if fifo in self._fifos:
            yield from self._fifos.pop(fifo).close()

    def device_call(self, site: DeviceSite, *operands: Any) -> Blocking:
        """An instruction between devices, with its operands in its form's order."""
        return self.machine.devices.run(self, site, *operands)

    def test_signal(self, site: Site, signal: ViewData, value: int, cmp: ir.WaitCmp) -> Generator[Blocked, None, bool]:
        return self.machine.devices.test_signal(self, site, signal, value, cmp)

    def new_engine(self, session: int) -> Core:
        """What runs the transfers of one of this core's sessions. An observer hears of them from the core."""
        engine = Core(self.machine, self.number + (session + 1) * self.machine.layout.cores, self.group)
        engine.observer = None
        return engine

    def finish(self) -> Blocking:
        for fifo in reversed(list(self._fifos)):
            yield from self.close_fifo(fifo)
        if self.timeline.checks:
            self.pipes.finish()
            self.machine.devices.finish(self)

    def scalar_work(self, statement: ir.Statement) -> None:
        if self.observer:
            self.observer.scalar_work(self.number, statement)

    def out_of_steps(self, loop: ir.Statement) -> NoReturn:
        poll = self.machine.devices.last_poll
        if poll and poll.statement in ir.walk([loop]):
            raise self.machine.deadlock({self.number: poll})
        raise KernelError(
            f"the kernel passed its step limit of {self.settings.step_limit} in this loop on {self.name}, so it "
            "may never end; if it is only long, raise the limit by passing step_limit=. Cores take turns between "
            "SYNCALLs here, so one that polls for another's write must use pto.SYNCALL() instead",
            loop.location,
        )


def _check_address(tile: ir.Tile, address: int, target: str | None, whole_buffers: bool) -> None:
    stop = address + tile.nbytes
    place = f"{tile.name} would occupy bytes {address} to {stop} of"
    if address % ALIGNMENT and not ir.may_start_anywhere(tile):
        raise Fault(f"misaligned address: {place} the {tile.loc.name} buffer; align it to a multiple of {ALIGNMENT}")
    capacity = TARGETS[target].capacity(tile.loc) if target else _LARGEST_BUFFER
    if target and whole_buffers:
        capacity = TARGETS[target].buffers[tile.loc]
    if address >= 0 and (stop <= capacity or isinstance(tile, ir.Subview)):
        return
    highest = (capacity - tile.nbytes) // ALIGNMENT * ALIGNMENT
    mend = f"give it an address from 0 to {highest}" if highest >= 0 else "make it smaller"
    reserved = target and address >= 0 and stop <= TARGETS[target].buffers[tile.loc]
    heading = "a tile in the reserved top of its buffer" if reserved else "a tile past the end of its buffer"
    buffer = describe_buffer(target, tile.loc) if target else f"the {tile.loc.name} buffer"
    raise Fault(f"{'a negative address' if address < 0 else heading}: {place} {buffer}; {mend}")
