"""Supply the events of a program whose author placed the tiles, and left their ordering to the compiler."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import U8
from ptokit.isa.fifos import POPPED, landing_bytes
from ptokit.isa.model import Access, Form, Operand
from ptokit.passes.native.overlaps import reaches_of
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.events import plan_events
from ptokit.passes.scheduling.placement import Extent
from ptokit.passes.scheduling.signalling import with_drained_signals

_ANYWHERE = Extent(0, 1 << 31)


@ir.verified(ir.Stage.INSTRUCTIONS)
def with_events(program: ir.Program) -> ir.Program:
    """Each core's accesses to tiles and to global memory happen in the program's order. Its barriers are kept."""
    return ir.on_each_half(program, _with_events)


def _with_events(program: ir.Program) -> ir.Program:
    extents = {
        tile: Extent(reach.start, reach.stop) for tile, reach in reaches_of(program.body, _ANYWHERE.stop).items()
    }
    openings = {step.fifo: step for step in ir.walk(program.body) if isinstance(step, ir.OpenFifo)}
    originals: dict[ir.Statement, ir.Statement] = {}

    def as_instruction(_: ir.Statement, step: ir.Statement) -> ir.Block:
        if isinstance(step, ir.FifoCall) and (tile := _touched(step)):
            if not step.produces:
                extents[tile] = _landing(openings[step.fifo], step.producer)
            stand_in = _touching(tile, step)
            originals[stand_in] = step
            return [stand_in]
        return [step]

    plain = dataclasses.replace(
        program, body=rewritten(with_drained_signals(program.body), as_instruction), manual=False
    )
    events = plan_events(plain, extents, {}, {})

    def rule(original: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        yield from events.get(original, ())
        yield originals.get(original, step)

    return dataclasses.replace(program, body=rewritten(plain.body, rule))


def _touched(call: ir.FifoCall) -> ir.Tile | None:
    """Freeing a slot on chip lets the producer overwrite it, so that counts as writing all of the slots."""
    if isinstance(call, ir.Free) and call.fifo.on_chip:
        return ir.Tile(U8, (1, 1), "slots", next(loc for loc, kind in POPPED.items() if kind is call.producer))
    return call.operand if isinstance(call.operand, ir.Tile) else None


def _landing(opening: ir.OpenFifo, producer: ir.CoreKind) -> Extent:
    base = opening.c2v_base if producer is ir.CoreKind.Cube else opening.v2c_base
    return Extent(base.value, base.value + landing_bytes(opening.fifo)) if base.is_const else _ANYWHERE


def _touching(tile: ir.Tile, call: ir.FifoCall) -> ir.Call:
    """An instruction that needs the same events as the call. It is never run."""
    operands = (Operand("tile", access=Access.READ if call.produces else Access.WRITE),)
    form = Form(type(call).__name__, "", "", operands, lambda tile: None, lambda tile: (), pipe=call.pipe)
    return ir.Call(form, {"tile": tile}, location=call.location)
