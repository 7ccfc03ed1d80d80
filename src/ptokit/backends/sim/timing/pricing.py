"""Find the cost of one instruction, and count the units of work that it does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ptokit import ir
from ptokit.backends.sim.observer import Span
from ptokit.dtypes import F32
from ptokit.isa.costs import COSTS, REPEAT_BYTES, Cost, Source, Unit

_FRACTAL, _FRACTAL_BYTES, _RECORD_BYTES = 16, 32, 8
_TRANSFERS = ("TLOAD", "TPREFETCH", "TSTORE", "TSTORE_FP")
_MOVES = ("TMOV", "TMOV_FP", "TEXTRACT", "TEXTRACT_FP", "TINSERT", "TINSERT_FP")
_FILLS = ("TEXPANDS", "TFILLPAD", "TFILLPAD_INPLACE", "TFILLPAD_EXPAND")
# The operands that say how much work there is, where the largest does not.
_SIZED_BY = {
    **dict.fromkeys(("TGATHER", "TGATHERB", "MGATHER", "MGATHER.rows", "TEXTRACT", "TEXTRACT_FP"), "dst"),
    **dict.fromkeys(("TSCATTER", "MSCATTER", "MSCATTER.rows", "TINSERT", "TINSERT_FP", "THISTOGRAM"), "src"),
    **dict.fromkeys(("TGATHER.compare", "TSORT32", "TMRGSORT", "TMRGSORT.runs_of_32"), "src"),
}


class Price(NamedTuple):
    """A pipe that overlaps its instructions can hide `startup`, but never `work`."""

    startup: float
    work: float
    source: Source


def cost_name(call: ir.Call, block_len: int | None = None) -> str:
    """The instruction's entry in `COSTS`."""
    name, arguments = call.form.name, call.arguments
    if name in _TRANSFERS or name in _MOVES:
        return f"{_place(arguments['src'])}>{_place(arguments[call.form.operands[0].name])}"
    if name in _FILLS and arguments["dst"].loc is ir.TileType.Mat:
        return "Mat.fill"
    if name == "TCI" and call.form.pipe_for(arguments) is ir.Pipe.S:
        return "TCI.scalar"
    if "pattern" in arguments:
        return f"{name}.pattern"
    if name == "TGATHER" and "counts" in arguments:
        return "TGATHER.compare"
    if "coalesce" in arguments and arguments["coalesce"].name == "Row":
        return f"{name}.rows"
    if block_len and int(block_len) * arguments["src"].dtype.itemsize == 32 * _RECORD_BYTES:
        return "TMRGSORT.runs_of_32"
    return name


def price(target: str, cores: int, call: ir.Call, operands: Sequence[Span], block_len: int | None) -> Price:
    """The cycles of a call while `cores` cores run. `block_len` is the only scalar operand that matters."""
    name = cost_name(call, block_len)
    costs, spans = COSTS[target], {span.name: span for span in operands if span.name != "tmp"}
    cost = costs[name]
    if cost.unit is Unit.EACH:
        return Price(cost.startup, cost.per_unit, cost.source)
    if cost.unit is Unit.FRACTAL:
        return Price(cost.startup, cost.per_unit * _fractals(spans["a"], spans["b"]), cost.source)
    if call.form.name in _TRANSFERS:
        return _transfer(costs, name, cores, spans)
    prefix = _SIZED_BY.get(call.form.name if call.form.name in _MOVES else name, "")
    sizing = [span for span in spans.values() if span.name.startswith(prefix)]
    if cost.unit is Unit.RECORD:
        records = _elements(sizing[0]) if name == "TSORT32" else sum(map(_bytes, sizing)) / _RECORD_BYTES
        return Price(cost.startup, cost.per_unit * records, cost.source)
    widest = max(sizing, key=_bytes)
    if call.form.name.startswith("TFILLPAD") and isinstance(tile := spans["dst"].buffer, ir.Tile):
        widest = spans["dst"]._replace(rows=tile.shape[0], cols=tile.shape[1])
    if cost.unit is Unit.REPEAT:
        return _vector(target, call, cost, widest)
    units = sum(map(_bytes, sizing if prefix else [widest])) if cost.unit is Unit.BYTE else _elements(widest)
    return Price(cost.startup, cost.per_unit * units + cost.per_row * widest.rows, cost.source)


def _place(buffer: ir.Buffer) -> str:
    return buffer.loc.name if isinstance(buffer, ir.Tile) else "GM"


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


def _transfer(costs: dict[str, Cost], path: str, cores: int, spans: dict[str, Span]) -> Price:
    cost, shared, burst = costs[path], costs["GM.shared"], costs["GM.burst"]
    view, tile = (spans["src"], spans["dst"]) if path.startswith("GM") else (spans["dst"], spans["src"])
    view = view._replace(rows=min(view.rows, tile.rows), cols=min(view.cols, tile.cols))
    limits = [(cost.per_unit * _bytes(view), cost), (burst.per_unit * _pieces(view)[0], burst)]
    if "Vec" in path:
        limits.append((shared.per_unit * cores * _bytes(view), shared))
    work, slowest = max(limits, key=lambda limit: limit[0])
    # A limit lends its source only when it adds more than a tenth.
    limited = cost.startup + work > 1.1 * cost.cycles(_bytes(view))
    return Price(cost.startup, work, slowest.source if limited else cost.source)


def _vector(target: str, call: ir.Call, cost: Cost, span: Span) -> Price:
    family = call.form.family
    keeps_rows = family in ("reduce", "broadcast") or (target == "a2a3" and cost.per_row > 0)
    rows, size = _pieces(span, joined=False)
    # A2/A3's arithmetic gives each row a repeat of its own when it is shorter than one.
    if not keeps_rows and not (target == "a2a3" and family.startswith("tile-") and size < REPEAT_BYTES):
        rows, size = _pieces(span)
    startup = cost.startup
    if target == "a2a3" and family == "tile-tile" and size % REPEAT_BYTES:
        startup += COSTS[target]["partial_repeat"].per_unit
    return Price(startup, rows * (cost.per_row + cost.per_unit * _whole(size, REPEAT_BYTES)), cost.source)
