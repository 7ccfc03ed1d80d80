"""Choose the FIFOs for a group's channels, and lay them out in the workspace.

Entries leave a ring in the order of the sequential program that both ends come from, and the ring has room for as
many as that program ever holds in it. So no core can wait for one that is waiting for it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from ptokit import ir
from ptokit.dtypes import U8
from ptokit.errors import Location
from ptokit.passes.groups.channels import Channel
from ptokit.passes.groups.sharing import Share

_CUBE, _VECTOR = ir.CoreKind.Cube, ir.CoreKind.Vector
_DIRECTIONS = {
    "a2a3": {_CUBE: ir.Direction.C2V, _VECTOR: ir.Direction.V2C},
    "a5": {_CUBE: ir.Direction.C2V_GM, _VECTOR: ir.Direction.V2C_GM},
}
# Credits come for half a ring at a time, so 2n slots always have room for n + 1 entries. A flag counts up to 15.
_SLOTS, MOST_IN_FLIGHT = 4, 8
_SLOT_ALIGNMENT = 512  # A line of the chips' second-level cache.
_ARRIVED, _RELEASED = 8, 9  # The flags of a meeting. Four rings take those below, and SYNCALL 11 to 14.
_Key: TypeAlias = tuple[ir.CoreKind, bool]  # The producer, and whether the consumer lags.


class Rings:
    """`shares` says how the vector cores share each channel's tile. If they do not, each has room for all of it."""

    def __init__(
        self, program: ir.Program, shares: Mapping[Channel, Share | None], most_in_flight: int, target: str
    ) -> None:
        self._shares = {channel: share or Share(0, channel.shape[0]) for channel, share in shares.items()}
        self._fifos: dict[_Key, dict[ir.CoreKind, ir.Fifo]] = {}
        self._starts: dict[_Key, int] = {}
        self._entries: dict[tuple[Channel, ir.CoreKind], ir.Entry] = {}
        size = 0
        for number, key in enumerate(dict.fromkeys((channel.producer, channel.lag > 0) for channel in shares)):
            producer, lags = key
            slot = max(self._bytes(channel) for channel in shares if (channel.producer, channel.lag > 0) == key)
            slots, name = (
                max(_SLOTS, 2 * (most_in_flight - 1) * lags),
                f"to_{producer.other.name.lower()}{'_late' * lags}",
            )
            fifo = ir.Fifo(2 * number, _DIRECTIONS[target][producer], slot + -slot % _SLOT_ALIGNMENT, slots, target)
            self._fifos[key] = {kind: dataclasses.replace(fifo, name=name) for kind in ir.CoreKind}
            self._starts[key], size = size, size + fifo.slots * fifo.slot_size
        memories = (part.memory for part in program.parameters if isinstance(part, ir.Tensor))
        self.workspace = ir.Workspace("workspace", U8, 2, max(memories, default=0) + 1, size)

    def _shape(self, channel: Channel, kind: ir.CoreKind) -> tuple[int, int]:
        axis, half = self._shares[channel]
        lines = half * (ir.VECTORS_IN_GROUP if kind is _CUBE else 1)
        return (channel.shape[0], lines) if axis else (lines, channel.shape[1])

    def _bytes(self, channel: Channel) -> int:
        rows, cols = self._shape(channel, _CUBE)
        return rows * cols * channel.dtype.itemsize

    def opened(self, kind: ir.CoreKind, location: Location | None) -> ir.Block:
        block: ir.Block = []
        for key, ends in self._fifos.items():
            origin, size = (ir.CORE_ID, ir.const(self._starts[key])), ends[kind].slots * ends[kind].slot_size
            ring = ir.View(self.workspace, origin, (None, 1), (ir.ONE, ir.const(size)))
            block.append(ir.OpenFifo(ends[kind], ring, ir.ZERO, ir.ZERO, location=location))
        return block

    def entry(self, channel: Channel, kind: ir.CoreKind) -> ir.Entry:
        if (channel, kind) not in self._entries:
            self._entries[channel, kind] = ir.Entry(
                f"{channel.name}_entry",
                channel.dtype,
                2,
                self.workspace.memory,
                self._shape(channel, kind),
                self.workspace,
            )
        return self._entries[channel, kind]

    def turn(self, channel: Channel, kind: ir.CoreKind, location: Location | None) -> Iterable[ir.Statement]:
        """The two statements between which a core has the channel's entry."""
        split = (ir.TileSplitAxis.TILE_UP_DOWN, ir.TileSplitAxis.TILE_LEFT_RIGHT)[self._shares[channel].axis]
        fifo, entry = self._fifos[channel.producer, channel.lag > 0][kind], self.entry(channel, kind)
        calls = (ir.Allocate, ir.Push) if kind is channel.producer else (ir.Pop, ir.Free)
        return (make(fifo, channel.producer, entry, split, location=location) for make in calls)


def meeting(kind: ir.CoreKind, location: Location | None) -> ir.Block:
    """Both vector cores tell the cube that they have finished, and it lets them go on."""
    drain = ir.PipeBarrier(ir.Pipe.ALL, location=location)
    if kind is _CUBE:
        wait = ir.WaitCoreFlag(ir.Pipe.S, ir.const(_ARRIVED), location=location)
        return [wait, drain, ir.SetCoreFlag(ir.Pipe.FIX, ir.const(_RELEASED), location=location)]
    arrive = ir.SetCoreFlag(ir.Pipe.MTE3, ir.const(_ARRIVED), location=location)
    return [drain, arrive, ir.WaitCoreFlag(ir.Pipe.S, ir.const(_RELEASED), location=location)]
