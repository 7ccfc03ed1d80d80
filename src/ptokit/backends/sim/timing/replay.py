"""Follow a simulated run, and work out when each pipe would do each thing.

The scalar unit issues everything in program order, and never waits for room in a queue. Only flags and barriers
hold a pipe back: no dependency is inferred from addresses.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

from ptokit import ir
from ptokit.backends.sim.layout import Layout
from ptokit.backends.sim.observer import Observer, Span
from ptokit.backends.sim.timing.pricing import Price, price
from ptokit.backends.sim.timing.recording import (
    ARROW,
    LIFE,
    NOTHING,
    SCALAR_WORK,
    SLICE,
    GrowingArray,
    PlacedTile,
    Recording,
    Step,
)
from ptokit.errors import Location
from ptokit.isa.costs import COSTS, LINK
from ptokit.isa.model import Access
from ptokit.passes.scheduling.pipes import PIPES, unordered_pipes

# A time, and the slice that ended then.
Moment: TypeAlias = tuple[float, int]
_Raised: TypeAlias = tuple[Moment, int]  # When a flag rises, and the last slice before its set.
_START: Moment = (0.0, NOTHING)
_S = ir.Pipe.S


class _Queue:
    """One pipe of one core."""

    def __init__(self, start: Moment) -> None:
        self.end = start  # Of its latest slice.
        self.held = start  # By its waits and barriers.
        self.last = NOTHING
        self.awaited: list[tuple[int, int]] = []  # The source slice and id of each flag since `last`.


class _Core:
    """`unit` is the chip's core that it runs on."""

    def __init__(self, unit: int, start: Moment) -> None:
        self.unit = unit
        self.queues = {pipe: _Queue(start) for pipe in PIPES}
        self.scalar = self.queues[_S]
        self.flags: dict[tuple[ir.Pipe, ir.Pipe, int], _Raised] = {}
        self.lives: dict[tuple[ir.Tile, int], tuple[int, float]] = {}  # Each one's row, and its end so far.
        # The scalar work of one source line becomes one slice.
        self.owed, self.owed_at = 0.0, NOTHING


class Replay(Observer):
    """The groups or cores of a launch that the chip has no room for wait for one to be free."""

    def __init__(self, target: str, layout: Layout) -> None:
        self._target, self._layout = target, layout
        self._resident = min(layout.count, layout.resident(target))  # On each device.
        # How many cores share a device's bandwidth for Vec tiles.
        self._units = self._resident * (ir.VECTORS_IN_GROUP if layout.mixed else 1)
        self._costs = COSTS[target]
        self._overlapping = ir.Pipe.V if ir.Pipe.V in unordered_pipes(target) else None
        self._cores: dict[int, _Core] = {}
        self._signals: dict[int, _Raised] = {}
        self._engines: dict[int, Moment] = {}  # When each core's asynchronous transfers end.
        self._units_taken = [0] * layout.devices
        self._slices, self._arrows, self._lives = GrowingArray(SLICE), GrowingArray(ARROW), GrowingArray(LIFE)
        self._steps: dict[Step, int] = {}
        self._placements: dict[tuple[ir.Tile, int], int] = {}
        self._prices: dict[Hashable, tuple[int, Price]] = {}
        self._scalar_prices: dict[ir.Statement, tuple[int, float]] = {}

    def finished(self) -> Recording:
        for core in self._cores.values():
            self._issued(core)
        slices, arrows, lives = (table.finished() for table in (self._slices, self._arrows, self._lives))
        placements = [PlacedTile(*key) for key in self._placements]
        return Recording(
            list(self._steps),
            placements,
            slices,
            arrows,
            lives,
            self._layout.mixed,
            self._resident if self._layout.devices > 1 else 0,
        )

    def instruction(
        self, core: int, call: ir.Call, pipe: ir.Pipe, operands: Sequence[Span], scalars: Mapping[str, Any]
    ) -> None:
        state, declared = self._owe(core, call), call.form.costs_for({**call.arguments, **scalars})
        if any(span.is_remote for span in operands):
            declared = LINK
        key = (
            call,
            id(declared),
            *[(s.rows, s.cols, s.start if type(s.buffer) is ir.Tile else s.strides) for s in operands],
        )
        if key not in self._prices:
            cost = price(self._target, self._units, call, declared.on(self._target), operands)
            step = Step(call.form.name, pipe, call.location, cost.source, tuple(map(_described, operands)))
            self._prices[key] = self._number(step), cost
        number, cost = self._prices[key]
        queue = state.queues[pipe]
        ready = max(self._issued(state), queue.held)
        if pipe is not self._overlapping:
            ready = max(ready, queue.end)
        self._run(state, queue, number, ready, cost.startup, cost.work)
        self._use(state, queue.end, operands)

    def element(self, core: int, statement: ir.Statement, operand: Span) -> None:
        state, on_chip = self._core(core), isinstance(operand.buffer, ir.Tile)
        key = (statement, operand.start if on_chip else None)
        if key not in self._prices:
            cost = self._costs["Vec.scalar" if on_chip else "GM.scalar"]
            name = "scalar write" if operand.access.writes else "scalar read"
            step = Step(name, _S, statement.location, cost.source, (operand.buffer.name,))
            self._prices[key] = self._number(step), Price(0, cost.cycles(), cost.source)
        number, (_, work, _) = self._prices[key]
        self._run(state, state.scalar, number, self._issued(state), 0, work)
        self._use(state, state.scalar.end, (operand,))

    def scalar_work(self, core: int, statement: ir.Statement) -> None:
        self._owe(core, statement)

    def set_flag(self, core: int, statement: ir.SetFlag, flag: int) -> None:
        state = self._owe(core, statement)
        state.flags[statement.source, statement.target, flag] = self._raised(state, state.queues[statement.source])

    def wait_flag(self, core: int, statement: ir.WaitFlag, flag: int) -> None:
        state = self._owe(core, statement)
        raised = state.flags.pop((statement.source, statement.target, flag))
        self._hold(state, state.queues[statement.target], raised, flag)

    def barrier(self, core: int, statement: ir.PipeBarrier) -> None:
        state = self._owe(core, statement)
        if statement.pipe is ir.Pipe.ALL:
            state.scalar.held = self._drained(state)
        else:
            queue = state.queues[statement.pipe]
            queue.held = max(queue.held, queue.end)

    def sync_all(self, core: int, statement: ir.SyncAll) -> None:
        self._owe(core, statement)

    def met(self, cores: Sequence[int], statement: ir.SyncAll) -> None:
        cost, states = self._costs["SYNCALL"], list(map(self._core, cores))
        number = self._number(Step("SYNCALL", _S, statement.location, cost.source))
        everyone = max(map(self._drained, states))
        for state in states:
            self._run(state, state.scalar, number, everyone, 0, cost.cycles())

    def signal(self, core: int, statement: ir.Statement, pipe: ir.Pipe, number: int) -> None:
        state = self._owe(core, statement)
        (time, cause), source = self._raised(state, state.queues[pipe])
        delay = self._costs["device signal" if isinstance(statement, ir.Call) else "core flag"]
        self._signals[number] = (time + delay.cycles(), cause), source

    def transfer(self, core: int, call: ir.Call, number: int, size: int) -> None:
        state = self._core(core)
        time, cause = max(self._issued(state), self._engines.get(core, _START))
        self._engines[core] = time + self._costs["link"].cycles(size), cause
        self._signals[number] = self._engines[core], state.scalar.last

    def signalled(self, core: int, statement: ir.Statement, pipe: ir.Pipe, flag: int, numbers: Sequence[int]) -> None:
        state = self._owe(core, statement)
        signals = [self._signals[number] for number in numbers]
        if isinstance(statement, ir.Pop):  # In a ring on chip, no instruction of this core starts the tile's life.
            state.lives = {key: life for key, life in state.lives.items() if key[0] is not statement.operand}
        # Of a flag that many cores set, only the last set is worth an arrow.
        for signal in signals if len(signals) <= ir.VECTORS_IN_GROUP else [max(signals)]:
            self._hold(state, state.queues[pipe], signal, flag)

    def _raised(self, core: _Core, queue: _Queue) -> _Raised:
        return max(self._issued(core), queue.end, queue.held), queue.last

    def _hold(self, core: _Core, queue: _Queue, raised: _Raised, flag: int) -> None:
        if queue is core.scalar:
            self._issued(core)
        queue.held = max(queue.held, raised[0])
        if raised[1] != NOTHING:
            queue.awaited.append((raised[1], flag))

    def _core(self, number: int) -> _Core:
        if number not in self._cores:
            size, device = self._layout.group_size, self._layout.seat(number)[0]
            unit, start = (device * self._resident + self._units_taken[device]) * size, _START
            if self._units_taken[device] < self._resident:
                self._units_taken[device] += 1
            else:
                own = self._layout.members(device)
                firsts = (first for first in self._cores if first % size == 0 and first in own)
                start, earlier = min((self._group_end(first), first) for first in firsts)
                unit = min(self._cores.pop(earlier + place).unit for place in range(size))
            for place in range(size):
                self._cores[number - number % size + place] = _Core(unit + place, start)
        return self._cores[number]

    def _group_end(self, first: int) -> Moment:
        return max(self._drained(self._cores[first + place]) for place in range(self._layout.group_size))

    def _number(self, step: Step) -> int:
        return self._steps.setdefault(step, len(self._steps))

    def _owe(self, core: int, statement: ir.Statement) -> _Core:
        """Charge the scalar unit for a statement."""
        state = self._core(core)
        if statement not in self._scalar_prices:
            self._scalar_prices[statement] = self._scalar_step(statement.location), self._scalar_cycles(statement)
        number, cycles = self._scalar_prices[statement]
        if number != state.owed_at:
            self._issued(state)
            state.owed_at = number
        state.owed += cycles
        return state

    def _scalar_step(self, location: Location | None) -> int:
        return self._number(Step(SCALAR_WORK, _S, location, self._costs["operation"].source))

    def _scalar_cycles(self, statement: ir.Statement) -> float:
        if isinstance(statement, ir.SetFlag | ir.WaitFlag | ir.PipeBarrier | ir.CoreFlag | ir.FifoCall | ir.OpenFifo):
            return self._costs["flag"].cycles()
        if isinstance(statement, ir.Call | ir.SyncAll):
            return self._costs["issue"].cycles()
        pending, operations = [value for value in vars(statement).values() if isinstance(value, ir.Expr)], set()
        while pending:
            if (node := pending.pop()).args and node not in operations:
                operations.add(node)
                pending += node.args
        return self._costs["operation"].cycles(len(operations) + isinstance(statement, ir.If | ir.Nest))

    def _issued(self, core: _Core) -> Moment:
        """When the scalar unit has done all that it has been given."""
        scalar = core.scalar
        if core.owed:
            self._run(core, scalar, core.owed_at, max(scalar.end, scalar.held), 0, core.owed)
            core.owed = 0.0
        return max(scalar.end, scalar.held)

    def _drained(self, core: _Core) -> Moment:
        self._issued(core)
        return max(max(queue.end, queue.held) for queue in core.queues.values())

    def _run(self, core: _Core, queue: _Queue, step: int, ready: Moment, startup: float, work: float) -> None:
        begun, cause = max((ready[0] + startup, ready[1]), queue.end)
        queue.last = self._slices.add(max(ready[0], queue.end[0]), begun + work, step, core.unit, cause)
        queue.end = begun + work, queue.last
        while queue.awaited:
            source, flag = queue.awaited.pop()
            self._arrows.add(source, queue.last, flag)

    def _is_own(self, core: _Core, tile: ir.Tile) -> bool:
        return not self._layout.mixed or self._layout.kind_of(core.unit) is ir.CoreKind.holding(tile.loc)

    def _use(self, core: _Core, moment: Moment, operands: Sequence[Span]) -> None:
        time, number = moment
        for span in operands:
            if isinstance(span.buffer, ir.Tile) and self._is_own(core, span.buffer):
                key = span.buffer, span.start
                replaced = span.access is Access.WRITE and not any(
                    other.buffer is span.buffer and other.access.reads for other in operands
                )
                if replaced or key not in core.lives:
                    placement = self._placements.setdefault(key, len(self._placements))
                    core.lives[key] = self._lives.add(placement, number, number), time
                elif time > core.lives[key][1]:
                    self._lives.set_last_field(core.lives[key][0], number)
                    core.lives[key] = core.lives[key][0], time


def _described(span: Span) -> str:
    buffer = span.buffer
    place = f"{buffer.loc.name} at {span.start}" if isinstance(buffer, ir.Tile) else "global memory"
    return f"{span.name} = {buffer.name}, {span.rows} × {span.cols} {buffer.dtype}, {place}"
