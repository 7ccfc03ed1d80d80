"""Find the cost of one instruction, and count the units of work that it does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ptokit import ir
from ptokit.backends.sim.observer import Span
from ptokit.dtypes import F32
from ptokit.isa.costs import COSTS, RECORD_BYTES, REPEAT_BYTES, Cost, Rows, Source, Unit
from ptokit.isa.traits import Trait

_FRACTAL, _FRACTAL_BYTES = 16, 32


class Price(NamedTuple):
    """A pipe that overlaps its instructions can hide `startup`, but never `work`."""

    startup: float
    work: float
    source: Source


def price(target: str, cores: int, call: ir.Call, cost: Cost, operands: Sequence[Span]) -> Price:
    """The cycles of a call while `cores` cores run, given the cost that its declaration picks."""
    form, spans = call.form, {span.name: span for span in operands if span.name != "tmp"}
    if cost.unit is Unit.EACH:
        return Price(cost.startup, cost.per_unit, cost.source)
    if cost.unit is Unit.FRACTAL:
        return Price(cost.startup, cost.per_unit * _fractals(spans["a"], spans["b"]), cost.source)
    if Trait.TRANSFER in form.traits:
        return _transfer(target, cost, cores, spans["dst"], spans["src"])
    sizing = [spans[name] for name in form.sized_by or spans]
    if cost.unit is Unit.RECORD:
        return Price(cost.startup, cost.per_unit * (sum(map(_bytes, sizing)) / RECORD_BYTES), cost.source)
    widest = max(sizing, key=_bytes)
    if Trait.PADS in form.traits and isinstance(tile := spans["dst"].buffer, ir.Tile):
        widest = spans["dst"]._replace(rows=tile.shape[0], cols=tile.shape[1])
    if cost.unit is Unit.REPEAT:
        return _vector(target, cost, widest)
    units = _bytes(widest) if cost.unit is Unit.BYTE else _elements(widest)
    return Price(cost.startup, cost.per_unit * units + cost.per_row * widest.rows, cost.source)


def _elements(span: Span) -> int:
    return span.rows * span.cols


def _bytes(span: Span) -> int:
    return _elements(span) * span.buffer.dtype.itemsize


def _whole(count: int, size: int) -> int:
    return -(-count // size)


def _fractals(a: Span, b: Span) -> int:
    depth = _whole(a.cols * a.buffer.dtype.itemsize, _FRACTAL_BYTES) * (2 if a.buffer.dtype == F32 else 1)
    return _whole(a.rows, _FRACTAL) * _whole(b.cols, _FRACTAL) * depth


def _pieces(span: Span, joined: bool = True) -> tuple[int, int]:
    """How many contiguous pieces an operand has, and the bytes of each. `joined` lets one row run into the next."""
    count, size = 1, span.buffer.dtype.itemsize
    for stride, extent in sorted(zip(span.strides, (span.rows, span.cols), strict=True)):
        if stride == size and (joined or size == span.buffer.dtype.itemsize):
            size *= extent
        else:
            count *= extent
    return count, size


def stays_in_cache(view: Span) -> bool:
    """A FIFO's ring is small and used again and again, so it is assumed to stay in L2."""
    return isinstance(view.buffer, ir.Entry)


def _transfer(target: str, cost: Cost, cores: int, dst: Span, src: Span) -> Price:
    shared, burst = COSTS[target]["GM.shared"], COSTS[target]["GM.burst"]
    view, tile = (src, dst) if isinstance(dst.buffer, ir.Tile) else (dst, src)
    view = view._replace(rows=min(view.rows, tile.rows), cols=min(view.cols, tile.cols))
    limits = [(cost.per_unit * _bytes(view), cost), (burst.per_unit * _pieces(view)[0], burst)]
    if isinstance(tile.buffer, ir.Tile) and tile.buffer.loc is ir.TileType.Vec and not stays_in_cache(view):
        limits.append((shared.per_unit * cores * _bytes(view), shared))
    work, slowest = max(limits, key=lambda limit: limit[0])
    # A limit lends its source only when it adds more than a tenth.
    limited = cost.startup + work > 1.1 * cost.cycles(_bytes(view))
    return Price(cost.startup, work, slowest.source if limited else cost.source)


def _vector(target: str, cost: Cost, span: Span) -> Price:
    rows, size = _pieces(span, joined=False)
    # On A2/A3, an instruction that pays for each row is issued once for each.
    always_apart = cost.apart is Rows.ALWAYS or (target == "a2a3" and cost.per_row > 0)
    if not always_apart and not (cost.apart is Rows.IF_SHORT and size < REPEAT_BYTES):
        rows, size = _pieces(span)
    startup = cost.startup + (cost.partial_repeat if size % REPEAT_BYTES else 0)
    return Price(startup, rows * (cost.per_row + cost.per_unit * _whole(size, REPEAT_BYTES)), cost.source)
