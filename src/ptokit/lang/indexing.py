"""Subscripts of tiles and tensors. Unlike Python's, they never clip or count from the end."""

from typing import Any

from ptokit import ir
from ptokit.dtypes import U64, is_float
from ptokit.errors import Fault
from ptokit.lang import scalars
from ptokit.lang.builder import Builder


def within(value: ir.Expr, limit: ir.Expr) -> ir.Expr:
    """0 <= value <= limit, for a limit that is not negative."""
    return value.convert(U64) <= limit.convert(U64)


def _check_index(builder: Builder, index: ir.Expr, extent: ir.Expr, place: str) -> None:
    message = f"index {{}} is outside {place}, which has {{}}; keep it from 0 to one less than that"
    builder.check(index.convert(U64) < extent.convert(U64), message, index, extent)


def _length(builder: Builder, start: ir.Expr, stop: ir.Expr) -> ir.Expr:
    """stop - start, in a form that later passes can match with a tile's valid extent."""
    total = builder.definitions.get(stop, stop)
    if total.op == "add" and start in total.args:
        return total - start
    return stop - start


def subview(builder: Builder, view: ir.View, index: Any) -> ir.View:
    parts = list(index) if isinstance(index, tuple) else [index]
    spare = len(view.axes) - sum(part is not None and part is not ... for part in parts)
    if spare < 0:
        raise Fault(f"too many indices: {view.name} has {len(view.axes)} axes here")
    gap = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    parts[gap : gap + 1] = [slice(None)] * spare

    origin = list(view.origin)
    kept: list[tuple[int | None, ir.Expr]] = []
    remaining = enumerate(zip(view.axes, view.shape, strict=True))
    for part in parts:
        if part is None:
            kept.append((None, ir.ONE))
            continue
        position, (axis, extent) = next(remaining)
        place = f"axis {position} of {view.name}"
        if isinstance(part, slice):
            start, length = _slice(builder, part, extent, place)
            kept.append((axis, length))
        else:
            start = scalars.integer(part, "an index")
            _check_index(builder, start, extent, place)
        if axis is not None:
            origin[axis] += start
    return ir.View(view.tensor, tuple(origin), tuple(axis for axis, _ in kept), tuple(n for _, n in kept))


def _slice(builder: Builder, part: slice, extent: ir.Expr, place: str) -> tuple[ir.Expr, ir.Expr]:
    if part.step is not None and scalars.lift(part.step) is not ir.ONE:
        raise Fault("a slice in a kernel has no step; pass a strided array, or use MGATHER")
    start = ir.ZERO if part.start is None else scalars.integer(part.start, "a slice bound")
    stop = extent if part.stop is None else scalars.integer(part.stop, "a slice bound")
    message = f"slice {{}}:{{}} is outside {place}, which has {{}}; shorten the last block with min()"
    builder.check(within(start, stop) & within(stop, extent), message, start, stop, extent)
    return start, _length(builder, start, stop)


def _tile_position(builder: Builder, tile: ir.Tile, index: Any) -> tuple[ir.Expr, ir.Expr]:
    if not isinstance(index, tuple) or len(index) != 2 or any(isinstance(part, slice) for part in index):
        raise Fault("a tile is indexed as tile[row, column]; use TEXTRACT or TINSERT for a window")
    row, col = (scalars.integer(part, "an index") for part in index)
    _check_index(builder, row, tile.rows, f"the valid rows of {tile.name}")
    _check_index(builder, col, tile.cols, f"the valid columns of {tile.name}")
    return row, col


def read(builder: Builder, source: ir.Buffer, index: Any) -> ir.View | ir.Expr:
    """`source[index]`: a smaller view, or the value of one element."""
    if isinstance(source, ir.Tile):
        row, col = _tile_position(builder, source, index)
    else:
        view = subview(builder, source, index)
        if view.axes:
            return view
        source, row, col = view.as_matrix(), ir.ZERO, ir.ZERO
    variable = ir.variable(f"{source.name}_element", scalars.scalar_type(source.dtype))
    builder.emit(ir.ReadElement(variable, source, row, col))
    return variable


def write(builder: Builder, target: ir.Buffer, index: Any, value: Any) -> None:
    if isinstance(target, ir.Tile):
        row, col = _tile_position(builder, target, index)
    else:
        view = subview(builder, target, index)
        if view.axes:
            raise Fault("only one element can be assigned at a time; write a slice with pto.TSTORE")
        target, row, col = view.as_matrix(), ir.ZERO, ir.ZERO
    lifted = scalars.lift(value)
    if is_float(lifted.dtype) and not is_float(target.dtype):
        raise Fault(f"{target.name} holds {target.dtype}, not floats; convert the value with int()")
    builder.emit(ir.WriteElement(target, row, col, lifted))
