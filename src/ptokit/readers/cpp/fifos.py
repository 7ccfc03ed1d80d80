"""A C++ kernel's TPipe objects, as the simulator's FIFOs."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ptokit import ir
from ptokit.backends.sim.core import Core
from ptokit.backends.sim.tensors import EntryData
from ptokit.backends.sim.waiting import Blocking
from ptokit.dtypes import U8
from ptokit.errors import Fault, Location
from ptokit.isa import fifos
from ptokit.readers.cpp.channel import Message
from ptokit.readers.cpp.instructions import Instructions
from ptokit.readers.cpp.memory import Memory
from ptokit.readers.cpp.operands import TileWords, Unseen, ViewWords, arguments_of, dtype_of

_CALLS: dict[int, type[ir.FifoCall]] = {
    Message.ALLOCATE: ir.Allocate,
    Message.PUSH: ir.Push,
    Message.POP: ir.Pop,
    Message.FREE: ir.Free,
}


class Fifos:
    def __init__(self, core: Core, memory: Memory, instructions: Instructions, answer: Callable[[bytes], None]) -> None:
        self._core, self._memory, self._instructions, self._answer = core, memory, instructions, answer
        self._by_type: dict[Hashable, ir.Fifo] = {}
        self._opened: list[tuple[ir.Fifo, int, int]] = []  # Each with its ring's pointer, and that one's offset.
        self._sites: dict[Hashable, tuple[Any, Any]] = {}

    def open(self, location: Location | None, words: Sequence[int]) -> Blocking:
        flag, direction, slot_size, slots, local_slots, no_split, _, pointer, c2v_base, v2c_base = words
        if direction not in {each.value for each in ir.Direction}:
            raise Unseen("a TPipe with DIR_V2C_CTRL")
        chip = str(self._core.settings.target)
        fifo = ir.Fifo(flag, ir.Direction(direction), slot_size, slots, chip, local_slots, bool(no_split))
        fifo = self._by_type.setdefault(tuple(words[:6]), fifo)
        fifos.check_fifo(fifo)
        size = fifos.ring_bytes(fifo)
        ring = self._memory.strided(pointer, U8, (1, 0), (size, 1), True, whole_blocks=True) if size else None
        statement = ir.OpenFifo(fifo, None, ir.const(c2v_base), ir.const(v2c_base), location=location)
        yield from self._core.open_fifo(statement, ring, c2v_base, v2c_base)
        self._answer(struct.pack("q", len(self._opened)))
        self._opened.append((fifo, pointer, ring.first if ring else 0))

    def call(self, kind: int, location: Location | None, words: Sequence[int]) -> Blocking:
        (fifo, pointer, first), split = self._opened[words[0] // 8], ir.TileSplitAxis(words[0] % 8)
        given: Any = next(iter(arguments_of(words)), None)
        is_popped_tile = isinstance(given, TileWords) and kind == Message.POP
        if is_popped_tile:  # TPOP chooses the address.
            given = given._replace(key=given.key._replace(placed_at=0, address=0))
        key = (
            kind,
            location,
            fifo,
            split,
            given.key if isinstance(given, TileWords) else given and (given.code, *given.shape),
        )
        if key not in self._sites:
            self._sites[key] = self._prepared(_CALLS[kind], fifo, split, given, location)
        site, data = self._sites[key]
        if isinstance(given, TileWords):
            self._instructions.with_region(given, data)
        yield from self._core.fifo_call(site, *([data] if data else []))
        if is_popped_tile:
            if fifo.on_chip:
                data.receive()
                self._instructions.landed.add((data.tile.loc, data.slot.start))
            self._answer(struct.pack("q", data.slot.start))
        elif kind in (Message.ALLOCATE, Message.POP):
            self._answer(struct.pack("q", pointer + data.first - first))

    def _prepared(
        self, kind: type[ir.FifoCall], fifo: ir.Fifo, split: ir.TileSplitAxis, given: Any, location: Location | None
    ) -> tuple[Any, Any]:
        core, instructions, produces = self._core, self._instructions, kind in (ir.Allocate, ir.Push)
        assert core.kind
        operand: ir.Tile | ir.Entry | None = None
        data: Any = None
        if isinstance(given, ViewWords):
            dtype, (*outer, cols) = dtype_of(given.code), given.shape
            operand = ir.Entry("entry", dtype, 2, -1, (math.prod(outer), cols), ir.Tensor("ring", dtype, 1, -1))
            data = EntryData(operand)
        elif kind is ir.Pop:
            operand = instructions.tile(given.key)
            data = instructions.new_data(operand, True, 0 if fifo.on_chip else given.key.fractal_bytes)
        elif kind is ir.Push:
            data = instructions.placed(given.key)
            operand = data.tile
        call = kind(fifo, core.kind if produces else core.kind.other, operand, split, location=location)
        carriers = fifos.PUSHED if produces else fifos.POPPED
        if isinstance(operand, ir.Tile) and carriers.get(operand.loc) is not call.producer:
            raise Fault(f"a {core.kind.noun} cannot give {fifos.NAMES[kind]} a {operand.loc.name} tile")
        fifos.check_call(call)
        return core.timeline.sites.add(call), data
