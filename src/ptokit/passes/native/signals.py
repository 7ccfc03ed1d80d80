"""The flags and FIFOs between the cores of a group as counters, and a ring as memory of the group's own."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from ptokit import ir
from ptokit.dtypes import I64, U8, DType
from ptokit.isa.fifos import place_in_slot
from ptokit.isa.targets import CORE_FLAG_IDS
from ptokit.passes.instructions import call
from ptokit.passes.native.coroutines import Await
from ptokit.passes.native.lower import is_for_all

CUBE, VECTORS = 2, (0, 1)  # The cores' numbers.
_EVERY_GROUP = -1  # Stands for the setter of a flag that all cores of a kind set.
_RINGS = -(1 << 16)  # The rings' number as a memory, below those of the buffers that tiles share.
_Split = ir.TileSplitAxis
_Pair = tuple[ir.Expr, ir.Expr]


class _Ring(ir.Overlay):
    def stride(self, axis: int | None) -> ir.Expr:
        return ir.ZERO if axis is None else ir.ONE


def _slot_bytes(step: ir.FifoCall) -> int:
    """On the chip, each vector core has a slot for its own half."""
    is_twice = step.fifo.on_chip and step.producer is ir.CoreKind.Cube
    return step.fifo.slot_size * (ir.VECTORS_IN_GROUP if is_twice else 1)


class Group:
    """What the three cores share. A core is `waiting` with 1 + the value of a SYNCALL's kind until it is let go."""

    def __init__(self) -> None:
        self.waiting = [ir.variable("waiting", I64) for _ in range(3)]
        self.barriers: dict[ir.SyncCoreType, ir.Statement] = {}
        self._counters: dict[tuple[int, int, int], ir.Expr] = {}
        self._block = ir.Tile(U8, (1, 0), "rings")
        self._starts: dict[tuple[object, ...], int] = {}
        self._rings: dict[DType, _Ring] = {}

    @property
    def counters(self) -> list[ir.Expr]:
        return [*self.waiting, *self._counters.values()]

    def _chosen(self, setter: int, waiter: int, flag: ir.Expr) -> Iterator[tuple[ir.Expr, ir.Expr]]:
        """Each counter that the flag may mean, with 1 if it does and otherwise 0."""
        for number in [flag.value] if flag.is_const else range(CORE_FLAG_IDS):
            counter = self._counters.setdefault((setter, waiter, number), ir.variable(f"flag{number}", I64))
            yield counter, ir.select(flag.eq(number), 1, 0)

    def is_set(self, setter: int, waiter: int, flag: ir.Expr) -> ir.Expr:
        return sum((counter * chosen for counter, chosen in self._chosen(setter, waiter, flag)), ir.ZERO) > 0

    def add(self, setter: int, waiter: int, flag: ir.Expr, amount: int) -> ir.Block:
        return [ir.Assign(counter, counter + chosen * amount) for counter, chosen in self._chosen(setter, waiter, flag)]

    def ring_start(self, step: ir.FifoCall) -> int:
        """The first byte of the ring that this call uses."""
        size, end = step.fifo.slots * _slot_bytes(step), self._block.shape[1]
        key = step.fifo.ready_flag(step.producer), step.producer, size
        if key not in self._starts:
            self._starts[key], self._block.shape = end, (1, end + size)
        return self._starts[key]

    def view(self, dtype: DType, start: ir.Expr, shape: tuple[ir.Expr, ...], steps: tuple[ir.Expr, ...]) -> ir.View:
        """All rings lie in one memory, since an entry may point into one and then into another."""
        rings = self._rings.setdefault(dtype, _Ring("ring", dtype, 1, _RINGS, self._block))
        return ir.View(rings, (start,), (0, 0), shape, steps)


class Signals:
    """Rewrites one core's statements."""

    def __init__(self, group: Group, core: int, block: ir.Block) -> None:
        self._group, self._core = group, core
        self._own_kind = {step.peers for step in ir.walk(block) if isinstance(step, ir.SetCoreFlag)}
        self._openings = {step.fifo: step for step in ir.walk(block) if isinstance(step, ir.OpenFifo)}
        self._variables: dict[object, ir.Expr] = {}

    @property
    def counters(self) -> list[ir.Expr]:
        return list(self._variables.values())

    def _variable(self, *key: object) -> ir.Expr:
        return self._variables.setdefault(key, ir.variable(str(key[0]), I64))

    def rule(self, _: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        match step:
            case ir.SyncAll():
                steps = self._sync_all(step)
            case ir.CoreFlag():
                steps = self._flag(step)
            case ir.OpenFifo():
                bases = zip(ir.CoreKind, (step.c2v_base, step.v2c_base), strict=True)
                steps = [ir.Assign(self._variable("base", step.fifo, producer), base) for producer, base in bases]
            case ir.FifoCall():
                steps = list(self._fifo_call(step))
            case _:
                steps = [dataclasses.replace(step, **{name: self._in_ring(part) for name, part in vars(step).items()})]
        for new in ir.walk(steps):
            new.location = new.location or step.location
        return iter(steps)

    def _partners(self, is_alone: bool) -> tuple[int, ...]:
        return (CUBE,) if self._core != CUBE else VECTORS[:1] if is_alone else VECTORS

    def _wait(self, setters: tuple[int, ...], flag: ir.Expr, reason: str) -> ir.Block:
        ready = ir.TRUE
        for setter in setters:
            ready &= self._group.is_set(setter, self._core, flag)
        return [Await(ready, reason), *(s for setter in setters for s in self._group.add(setter, self._core, flag, -1))]

    def _set(self, waiters: tuple[int, ...], flag: ir.Expr) -> ir.Block:
        return [step for waiter in waiters for step in self._group.add(self._core, waiter, flag, 1)]

    def _barrier(self, kind: ir.SyncCoreType, step: ir.Statement) -> ir.Block:
        self._group.barriers.setdefault(kind, step)
        waiting = self._group.waiting[self._core]
        return [ir.Assign(waiting, ir.const(1 + kind.value)), Await(waiting.eq(0), "for the other cores to arrive")]

    def _sync_all(self, step: ir.SyncAll) -> ir.Block:
        kind = step.kind or ir.SyncCoreType.Mix
        return [is_for_all(step, ir.CORE_COUNT * len(participants(kind))), *self._barrier(kind, step)]

    def _flag(self, step: ir.CoreFlag) -> ir.Block:
        group, core, flag = self._group, self._core, step.flag
        message = f"a flag between cores has an id from 0 to {CORE_FLAG_IDS - 1}, not {{}}"
        check = ir.Check(ir.Condition((flag >= 0) & (flag < CORE_FLAG_IDS), message, (flag,)))
        alone = {ir.Peers.Vector0: VECTORS[:1], ir.Peers.Vector1: VECTORS[1:]}
        peers = alone.get(step.peers) or self._partners(is_alone=False)
        if isinstance(step, ir.SetCoreFlag):
            if step.peers is ir.Peers.SameKind:
                return [check, *group.add(_EVERY_GROUP, core, flag, 1)]
            return [check, *self._set(VECTORS if step.peers is ir.Peers.BothVectors else peers, flag)]
        # A wait does not say who sets its flag, but a core has set a flag among its own kind before it waits for it.
        wait = self._wait(peers, flag, "for a flag")
        if ir.Peers.BothVectors in self._own_kind:
            wait = [ir.If(group.is_set(core, core, flag), self._wait(VECTORS, flag, "for a flag"), wait)]
        if ir.Peers.SameKind in self._own_kind:
            kind = ir.SyncCoreType.AICOnly if core == CUBE else ir.SyncCoreType.AIVOnly
            met = [*group.add(_EVERY_GROUP, core, flag, -1), *self._barrier(kind, step)]
            wait = [ir.If(group.is_set(_EVERY_GROUP, core, flag), met, wait)]
        return [check, *wait]

    def _fifo_call(self, step: ir.FifoCall) -> Iterator[ir.Statement]:
        fifo, operand = step.fifo, step.operand
        peers = self._partners(is_alone=fifo.chip == "a5" and step.split is _Split.TILE_NO_SPLIT)
        ready = ir.const(fifo.ready_flag(step.producer))
        count, freed = self._variable("entries", fifo, step.producer), self._variable("freed", fifo)
        is_tile = isinstance(operand, ir.Tile)
        if isinstance(step, ir.Allocate) or (isinstance(step, ir.Push) and is_tile):
            is_due = (count >= fifo.slots) & (count % fifo.period).eq(0)
            yield ir.If(is_due, self._wait(peers, ready + 1, f"for room in {fifo.name}"), [])
        elif isinstance(step, ir.Pop):
            yield from self._wait(peers, ready, f"for an entry of {fifo.name}")
        if isinstance(step, ir.Allocate | ir.Pop) or is_tile:
            yield from self._reach_slot(step, count)
            yield ir.Assign(count, count + 1)
        if isinstance(step, ir.Push):
            yield from self._set(peers, ready)
        frees_itself = isinstance(step, ir.Pop) and is_tile and not fifo.on_chip
        if frees_itself or (isinstance(step, ir.Free) and (operand is not None or fifo.on_chip)):
            yield ir.Assign(freed, freed + 1)
            yield ir.If((freed % fifo.period).eq(0), self._set(peers, ready + 1), [])

    def _reach_slot(self, step: ir.FifoCall, count: ir.Expr) -> Iterator[ir.Statement]:
        """Point an entry at the next slot, or move a tile into or out of it."""
        fifo, operand = step.fifo, step.operand
        assert operand is not None
        slot = self._group.ring_start(step) + count % fifo.slots * _slot_bytes(step)
        if isinstance(operand, ir.Entry):
            rows, cols = map(ir.const, operand.shape)
            start, pitch = place_in_slot(step, self._core, rows, cols)
            yield _fits(fifo, operand.dtype, start, (rows, cols), (pitch, ir.ONE))
            yield ir.Assign(self._variable("slot", operand), slot // operand.dtype.itemsize + start)
            yield ir.Assign(self._variable("pitch", operand), pitch)
            return
        if isinstance(step, ir.Pop):
            base = (self._openings[fifo].c2v_base, self._openings[fifo].v2c_base)[self._core == CUBE]
            base = base if base.is_const else self._variable("base", fifo, step.producer)
            distance = operand.nbytes if fifo.chip == "a5" and not fifo.on_chip else fifo.slot_size
            yield ir.Place(operand, base + count % (fifo.slots if fifo.on_chip else fifo.local_slots) * distance)
        if fifo.on_chip:
            yield from self._move_on_chip(step, operand, slot)
        else:
            start, pitch = place_in_slot(step, self._core, operand.rows, operand.cols)
            yield from self._move(step, operand, slot, start, (pitch, ir.ONE))

    def _move_on_chip(self, step: ir.FifoCall, tile: ir.Tile, slot: ir.Expr) -> Iterator[ir.Statement]:
        """The producer cuts or joins the halves. A tile's pitch is its capacity: columns in Vec, and rows in Mat."""
        (height, width), rows, cols = tile.shape, tile.rows, tile.cols
        down = int(step.produces and step.split is _Split.TILE_UP_DOWN)
        across = int(step.produces and step.split is _Split.TILE_LEFT_RIGHT)
        if step.producer is ir.CoreKind.Vector:
            start = (rows * down + cols * across * (height << down)) * self._core
            yield from self._move(step, tile, slot, start, (ir.ONE, ir.const(height << down)))
        elif down or across:
            half = ir.Tile(tile.dtype, (-(-height >> down), -(-width >> across)), tile.name, location=step.location)
            yield from (ir.Declare(half), ir.SetValid(half, rows // (1 + down), cols // (1 + across)))
            for vector in VECTORS:
                corner = half.rows * vector * down, half.cols * vector * across
                yield call("TEXTRACT", step.location, half, tile, *corner)
                own = slot + vector * step.fifo.slot_size
                yield from self._move(step, half, own, ir.ZERO, (ir.const(half.shape[1]), ir.ONE))
        else:
            own = slot + self._core % CUBE * step.fifo.slot_size
            yield from self._move(step, tile, own, ir.ZERO, (ir.const(width), ir.ONE))

    def _move(self, step: ir.FifoCall, tile: ir.Tile, slot: ir.Expr, start: ir.Expr, steps: _Pair) -> ir.Block:
        """`slot` counts bytes, and `start` and `steps` elements."""
        dtype = step.dtype if isinstance(step, ir.Push) and step.dtype is not None else tile.dtype
        view = self._group.view(dtype, slot // dtype.itemsize + start, (tile.rows, tile.cols), steps)
        check = _fits(step.fifo, dtype, start, (tile.rows, tile.cols), steps)
        if isinstance(step, ir.Push):
            return [check, call("TSTORE", step.location, view, tile, **step.drain)]
        return [check, call("TLOAD", step.location, tile, view)]

    def _in_ring(self, value: Any) -> Any:
        """A statement's field, with any view of an entry as one of the ring."""
        if isinstance(value, dict):
            return {name: self._in_ring(part) for name, part in value.items()}
        if not isinstance(value, ir.View) or not isinstance(entry := value.tensor, ir.Entry):
            return value
        strides = self._variable("pitch", entry), ir.ONE
        start = self._variable("slot", entry) + value.origin[0] * strides[0] + value.origin[1]
        steps = tuple(value.step(side) * (0 if at is None else strides[at]) for side, at in enumerate(value.axes))
        return self._group.view(entry.dtype, start, value.shape, steps)


def _fits(fifo: ir.Fifo, dtype: DType, start: ir.Expr, shape: _Pair, steps: _Pair) -> ir.Check:
    size = (start + (shape[0] - 1) * steps[0] + (shape[1] - 1) * steps[1] + 1) * dtype.itemsize
    message = f"this entry takes {{}} bytes, but a slot of {fifo.name} has {fifo.slot_size}; enlarge slot_size"
    return ir.Check(ir.Condition(size <= fifo.slot_size, message, (size,)))


def participants(kind: ir.SyncCoreType) -> tuple[int, ...]:
    return {ir.SyncCoreType.AIVOnly: VECTORS, ir.SyncCoreType.AICOnly: (CUBE,)}.get(kind, (*VECTORS, CUBE))
