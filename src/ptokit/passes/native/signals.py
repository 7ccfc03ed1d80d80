"""The flags and FIFOs between the cores of a group as counters, and a ring as memory of the group's own."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from ptokit import ir
from ptokit.dtypes import I64, U8, DType
from ptokit.isa.targets import CORE_FLAG_IDS
from ptokit.passes.instructions import call
from ptokit.passes.native.coroutines import Await
from ptokit.passes.native.lower import is_for_all

CUBE, VECTORS = 2, (0, 1)  # The cores' numbers.
_EVERY_GROUP = -1  # Stands for the setter of a flag that all cores of a kind set.
_FIRST_RING = -(1 << 16)  # The rings' numbers as memories, below those of the buffers that tiles share.
_Split = ir.TileSplitAxis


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
        self._blocks: dict[int, ir.Tile] = {}
        self._rings: dict[tuple[int, DType], _Ring] = {}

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

    def ring(self, flag: int, size: int, dtype: DType) -> _Ring:
        block = self._blocks.setdefault(flag, ir.Tile(U8, (1, size), "ring"))
        block.shape = 1, max(block.shape[1], size)
        return self._rings.setdefault((flag, dtype), _Ring("ring", dtype, 1, _FIRST_RING - flag, block))


class Signals:
    """Rewrites one core's statements."""

    def __init__(self, group: Group, core: int, block: ir.Block) -> None:
        self._group, self._core = group, core
        self._own_kind = {step.peers for step in ir.walk(block) if isinstance(step, ir.SetCoreFlag)}
        self._openings = {step.fifo: step for step in ir.walk(block) if isinstance(step, ir.OpenFifo)}
        self._variables: dict[object, ir.Expr] = {}
        self._entries: dict[ir.Tensor, ir.FifoCall] = {
            step.operand: step
            for step in ir.walk(block)
            if isinstance(step, ir.FifoCall) and isinstance(step.operand, ir.Entry)
        }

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
        ready = ir.const(fifo.flag + 2 * fifo.ring_of(step.producer))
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

    def _ring(self, step: ir.FifoCall, dtype: DType) -> _Ring:
        fifo = step.fifo
        return self._group.ring(fifo.flag + 2 * fifo.ring_of(step.producer), fifo.slots * _slot_bytes(step), dtype)

    def _part(self, step: ir.FifoCall, rows: ir.Expr, cols: ir.Expr, width: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
        """Where this core's part starts in a slot, and the distance between its rows."""
        if self._core == CUBE or step.split is _Split.TILE_NO_SPLIT:
            return ir.ZERO, width
        second = self._core
        return {
            _Split.TILE_UP_DOWN: (rows * width * second, width),
            _Split.TILE_LEFT_RIGHT: (cols * second, width * 2),
            _Split.TILE_UP_DOWN_ODD: ((rows + 1) * width * second, width),
            _Split.TILE_LEFT_RIGHT_ODD: ((cols + 1) * second, width * 2 + (2 * second - 1)),
        }[step.split]

    def _reach_slot(self, step: ir.FifoCall, count: ir.Expr) -> Iterator[ir.Statement]:
        """Point an entry at the next slot, or move a tile into or out of it."""
        fifo, operand = step.fifo, step.operand
        assert operand is not None
        dtype = step.dtype if isinstance(step, ir.Push) and step.dtype is not None else operand.dtype
        if isinstance(operand, ir.Entry):
            rows, cols = map(ir.const, operand.shape)
        else:
            rows, cols = operand.rows, operand.cols
        start, pitch = self._part(step, rows, cols, ir.const(operand.shape[1]) if fifo.on_chip else cols)
        size = (start + (rows - 1) * pitch + cols) * dtype.itemsize
        message = f"this entry takes {{}} bytes, but a slot of {fifo.name} has {fifo.slot_size}; enlarge slot_size"
        yield ir.Check(ir.Condition(size <= _slot_bytes(step), message, (size,)))
        start += count % fifo.slots * (_slot_bytes(step) // dtype.itemsize)
        if isinstance(operand, ir.Entry):
            yield ir.Assign(self._variable("slot", operand), start)
            return
        view = ir.View(self._ring(step, dtype), (start,), (0, 0), (rows, cols), (pitch, ir.ONE))
        if isinstance(step, ir.Push):
            yield call("TSTORE", step.location, view, operand, **step.drain)
            return
        base = (self._openings[fifo].c2v_base, self._openings[fifo].v2c_base)[self._core == CUBE]
        base = base if base.is_const else self._variable("base", fifo, step.producer)
        distance = operand.nbytes if fifo.chip == "a5" and not fifo.on_chip else fifo.slot_size
        yield ir.Place(operand, base + count % (fifo.slots if fifo.on_chip else fifo.local_slots) * distance)
        yield call("TLOAD", step.location, operand, view)

    def _in_ring(self, value: Any) -> Any:
        """A statement's field, with any view of an entry as one of the ring."""
        if isinstance(value, dict):
            return {name: self._in_ring(part) for name, part in value.items()}
        if not isinstance(value, ir.View) or not isinstance(entry := value.tensor, ir.Entry):
            return value
        step, (rows, cols) = self._entries[entry], map(ir.const, entry.shape)
        strides = self._part(step, rows, cols, cols)[1], ir.ONE
        start = self._variable("slot", entry) + value.origin[0] * strides[0] + value.origin[1]
        steps = tuple(value.step(side) * (0 if at is None else strides[at]) for side, at in enumerate(value.axes))
        return ir.View(self._ring(step, entry.dtype), (start,), (0, 0), value.shape, steps)


def participants(kind: ir.SyncCoreType) -> tuple[int, ...]:
    return {ir.SyncCoreType.AIVOnly: VECTORS, ir.SyncCoreType.AICOnly: (CUBE,)}.get(kind, (*VECTORS, CUBE))
