"""Choose the FIFOs for a group's channels, and lay them out in the workspace or in the consumers' buffers.

Entries leave a ring in the order of the sequential program that both ends come from, and the ring has room for as
many as that program ever holds in it. So no core can wait for one that is waiting for it.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ptokit import ir
from ptokit.dtypes import U8
from ptokit.errors import Location
from ptokit.isa.fifos import IN_MEMORY, ONE_WAY, POPPED, landing_bytes, ring_bytes
from ptokit.isa.targets import TARGETS
from ptokit.passes.ascend.groups.channels import Channel
from ptokit.passes.ascend.groups.sharing import Share

_CUBE, _VECTOR = ir.CoreKind.Cube, ir.CoreKind.Vector
_SPLITS = (ir.TileSplitAxis.TILE_UP_DOWN, ir.TileSplitAxis.TILE_LEFT_RIGHT)
MOST_IN_FLIGHT = 8  # Their ring has 14 slots, and a flag counts up to 15.
_LEAST_SLOTS, _LEAST_SLOTS_ON_CHIP = 4, 3  # With two, a credit comes only once both are empty.
_MOST_ON_CHIP = 0.4  # The part of a buffer that rings may take from the tiles.
_SLOT_ALIGNMENT = 512  # A line of the chips' second-level cache.
_ARRIVED, _RELEASED = 8, 9  # The flags of a meeting. Four rings take those below, and SYNCALL 11 to 14.


class Link(NamedTuple):
    """How the vector cores share a channel's tile, if they do, and whether it could stay on the chip."""

    share: Share | None
    is_direct: bool


def _shape(channel: Channel, share: Share | None, kind: ir.CoreKind) -> tuple[int, int]:
    """Of an entry in global memory. If the vector cores do not share the tile, each has room for all of it."""
    axis, half = share or Share(0, channel.shape[0])
    lines = half * (ir.VECTORS_IN_GROUP if kind is _CUBE else 1)
    return (channel.shape[0], lines) if axis else (lines, channel.shape[1])


class Rings:
    """Channels of one direction share a ring, or two if some of them lag."""

    def __init__(self, program: ir.Program, links: Mapping[Channel, Link], most_in_flight: int) -> None:
        assert program.target is not None
        self._links, self._target = links, program.target
        self._ends: dict[Channel, dict[ir.CoreKind, ir.Fifo]] = {}
        self._places: list[tuple[dict[ir.CoreKind, ir.Fifo], int]] = []
        self._on_chip, size = dict.fromkeys(ir.CoreKind, 0), 0
        together: dict[tuple[ir.CoreKind, bool], list[Channel]] = {}
        for channel in links:
            together.setdefault((channel.producer, channel.lag > 0), []).append(channel)
        for number, ((producer, lags), channels) in enumerate(together.items()):
            # Credits come for half a ring at a time, so 2n slots always have room for n + 1 entries.
            slots = 2 * (most_in_flight - 1) if lags and most_in_flight > _LEAST_SLOTS_ON_CHIP else 0
            fifo = self._direct(2 * number, channels, slots) or self._in_memory(2 * number, channels, slots)
            fifo.name = f"to_{producer.other.name.lower()}{'_late' * lags}"
            ends = {kind: dataclasses.replace(fifo) for kind in ir.CoreKind}
            self._ends |= dict.fromkeys(channels, ends)
            self._on_chip[producer] += landing_bytes(fifo) * fifo.on_chip
            self._places.append((ends, self._room(producer) - self._on_chip[producer] if fifo.on_chip else size))
            size += ring_bytes(fifo)
        memories = (part.memory for part in program.parameters if isinstance(part, ir.Tensor))
        self.workspace = ir.Workspace("workspace", U8, 2, max(memories, default=0) + 1, size)

    def _room(self, producer: ir.CoreKind) -> int:
        return next(TARGETS[self._target].capacity(loc) for loc, kind in POPPED.items() if kind is producer)

    def _direct(self, flag: int, channels: list[Channel], slots: int) -> ir.Fifo | None:
        producer, links = channels[0].producer, [self._links[channel] for channel in channels]
        is_shared = {link.share is not None for link in links}
        if not all(link.is_direct for link in links) or len(is_shared) > 1:
            return None
        size = max(math.prod(channel.shape) * channel.dtype.itemsize for channel in channels)
        size //= ir.VECTORS_IN_GROUP if producer is _CUBE and True in is_shared else 1
        fifo = ir.Fifo(flag, ONE_WAY[producer], size, slots or _LEAST_SLOTS_ON_CHIP, self._target)
        return fifo if self._on_chip[producer] + landing_bytes(fifo) <= _MOST_ON_CHIP * self._room(producer) else None

    def _in_memory(self, flag: int, channels: list[Channel], slots: int) -> ir.Fifo:
        size = max(math.prod(_shape(each, self._links[each].share, _CUBE)) * each.dtype.itemsize for each in channels)
        direction = IN_MEMORY[self._target][channels[0].producer]
        return ir.Fifo(flag, direction, size + -size % _SLOT_ALIGNMENT, slots or _LEAST_SLOTS, self._target)

    def opened(self, kind: ir.CoreKind, location: Location | None) -> ir.Block:
        block: ir.Block = []
        for ends, start in self._places:
            fifo = ends[kind]
            ring = ir.View(
                self.workspace, (ir.CORE_ID, ir.const(start)), (None, 1), (ir.ONE, ir.const(ring_bytes(fifo)))
            )
            bases = (ir.const(start if fifo.on_chip and end in fifo.producers else 0) for end in ir.CoreKind)
            block.append(ir.OpenFifo(fifo, None if fifo.on_chip else ring, *bases, location=location))
        return block

    def end(self, channel: Channel, kind: ir.CoreKind) -> tuple[ir.Fifo, ir.CoreKind, ir.TileSplitAxis]:
        """A core's end of the channel's ring, the ring's producer, and how the channel's entries are split."""
        fifo, share = self._ends[channel][kind], self._links[channel].share
        whole = ir.TileSplitAxis.TILE_NO_SPLIT if fifo.on_chip else _SPLITS[0]
        return fifo, channel.producer, _SPLITS[share.axis] if share else whole

    def turn(self, channel: Channel, kind: ir.CoreKind, at: Location | None) -> tuple[ir.Entry, Iterable[ir.Statement]]:
        """An entry in global memory, and the two statements between which a core has it."""
        (fifo, producer, split), shape = self.end(channel, kind), _shape(channel, self._links[channel].share, kind)
        entry = ir.Entry(f"{channel.name}_entry", channel.dtype, 2, self.workspace.memory, shape, self.workspace)
        calls = (ir.Allocate, ir.Push) if kind is producer else (ir.Pop, ir.Free)
        return entry, (make(fifo, producer, entry, split, location=at) for make in calls)


def meeting(kind: ir.CoreKind, location: Location | None) -> ir.Block:
    """Both vector cores tell the cube that they have finished, and it lets them go on."""
    drain = ir.PipeBarrier(ir.Pipe.ALL, location=location)
    if kind is _CUBE:
        wait = ir.WaitCoreFlag(ir.Pipe.S, ir.const(_ARRIVED), location=location)
        return [wait, drain, ir.SetCoreFlag(ir.Pipe.FIX, ir.const(_RELEASED), location=location)]
    arrive = ir.SetCoreFlag(ir.Pipe.MTE3, ir.const(_ARRIVED), location=location)
    return [drain, arrive, ir.WaitCoreFlag(ir.Pipe.S, ir.const(_RELEASED), location=location)]
