"""The calls between the cores of a group as C++: flags, FIFOs and their entries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ptokit import ir
from ptokit.backends.ascend.expressions import Scalars, element_type
from ptokit.backends.ascend.text import Names
from ptokit.isa.fifos import NAMES

_SECOND_VECTOR = 16  # What a5's cube adds to a flag's id to mean its second vector core.
_MODES = {ir.Peers.SameKind: 0, ir.Peers.BothVectors: 1, ir.Peers.Partners: 2}


class Invocation(NamedTuple):
    callee: str
    arguments: tuple[str, ...]
    template: tuple[str, ...] = ()


def flag_calls(step: ir.CoreFlag, core: ir.CoreKind | None, target: str, scalars: Scalars) -> Iterator[Invocation]:
    pipe, flag, sets = f"PIPE_{step.pipe.name}", scalars.text(step.flag), isinstance(step, ir.SetCoreFlag)
    if target == "a5" and step.peers not in (ir.Peers.SameKind, ir.Peers.BothVectors):
        offsets = [0] * (step.peers is not ir.Peers.Vector1)
        offsets += [_SECOND_VECTOR] * (core is ir.CoreKind.Cube and step.peers is not ir.Peers.Vector0)
        callee = "set_intra_block" if sets else "wait_intra_block"
        yield from (Invocation(callee, (pipe, scalars.text(step.flag + offset))) for offset in offsets)
    elif sets:
        yield Invocation("ffts_cross_core_sync", (pipe, f"getFFTSMsg({_MODES[step.peers]}, {flag})"))
    else:
        yield Invocation("wait_flag_dev", (pipe, flag) if target == "a5" else (flag,))


class Fifos:
    """What one half's statements say about its FIFOs."""

    def __init__(self, body: ir.Block, names: Names, scalars: Scalars) -> None:
        self._names, self._scalars = names, scalars
        self._calls = [step for step in ir.walk(body) if isinstance(step, ir.FifoCall)]
        self.entries = list(dict.fromkeys(call.operand for call in self._calls if isinstance(call.operand, ir.Entry)))

    def pitch(self, entry: ir.Entry) -> int:
        """The elements from one row of an entry to the next."""
        calls = (call for call in self._calls if call.operand is entry and call.core is ir.CoreKind.Vector)
        is_half = any(call.split is ir.TileSplitAxis.TILE_LEFT_RIGHT for call in calls)
        return entry.shape[1] * (ir.VECTORS_IN_GROUP if is_half else 1)

    def entry_declaration(self, entry: ir.Entry) -> str:
        sizes = [*entry.shape, *[self.pitch(entry)] * (self.pitch(entry) != entry.shape[1])]
        parts = ", ".join((element_type(entry.dtype), *map(str, sizes)))
        return f"Entry<{parts}> {self._names.declare(entry, entry.name)}(nullptr);"

    def type_of(self, fifo: ir.Fifo) -> str:
        """On a5 the producer has to know whether both vector cores return credits."""
        splits = {call.split for call in self._calls if call.fifo is fifo}
        is_unsplit = fifo.no_split or (fifo.chip == "a5" and splits == {ir.TileSplitAxis.TILE_NO_SPLIT})
        parts = [str(fifo.flag), f"DIR_{fifo.direction.name}", str(fifo.slot_size), str(fifo.slots)]
        if is_unsplit or fifo.local_slots != ir.Fifo.local_slots:
            parts += [str(fifo.local_slots), str(is_unsplit).lower()]
        return f"Fifo<{', '.join(parts)}>"

    def calls(self, step: ir.FifoCall) -> Iterator[Invocation]:
        named = [self._names[thing] for thing in (step.fifo, step.operand) if thing is not None]
        mode = step.split.name
        if isinstance(step, ir.Push) and step.dtype is not None:
            assert step.operand is not None
            scale, relu = step.drain.get("pre_quant"), step.drain.get("relu")
            types = f"{element_type(step.operand.dtype)}, {element_type(step.dtype)}"
            quantising = f"Get{'Cast' if scale is None else 'Scalar'}PreQuantMode<{types}>()"
            mode = f"FixpipeParams<LayoutMode_t::NZ2ND, {quantising}, ReluPreMode::{relu.name if relu else 'NoRelu'}>"
            if scale is not None:
                yield Invocation("SET_QUANT_SCALAR", (self._scalars.text(scale),), (element_type(step.dtype),))
        yield Invocation(NAMES[type(step)], tuple(named), (*(f"decltype({name})" for name in named), mode))
