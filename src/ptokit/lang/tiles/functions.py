"""The functions of `ptokit.lang` that make, combine and store tiles. Each takes the builder first."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import F64, I32, I64
from ptokit.errors import Fault
from ptokit.isa import INSTRUCTIONS
from ptokit.lang import scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import arithmetic, emitting, masks, methods, operands, public
from ptokit.lang.tiles.kinds import Region, TileValue, describe, region_of


def capacity(shape: Any) -> tuple[int, int]:
    sides = tuple(shape) if isinstance(shape, tuple | list) else ()
    if len(sides) != 2 or not all(isinstance(side, int | np.integer) and side > 0 for side in sides):
        raise Fault("a tile's shape is two positive compile-time integers; use set_valid for a run-time size")
    return int(sides[0]), int(sides[1])


def _whole(shape: Any) -> Region:
    """A fully valid region. One length is a row."""
    sides = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    height, width = capacity((1, *sides) if len(sides) == 1 else sides)
    return Region((height, width), ir.const(height), ir.const(width))


def _matrix(what: str, view: Any, shape: tuple[int, int]) -> ir.View:
    """A view of one axis is a row, unless the tile is one column."""
    if not isinstance(view, ir.View):
        raise Fault(f"{what} takes a view of a tensor, such as x[row:stop], not {scalars.describe(view)}")
    if len(view.axes) > 2:
        raise Fault(f"{what} takes a view of at most two axes, not {len(view.axes)}; index the others with integers")
    return view.as_matrix(column=shape[1] == 1 < shape[0])


def _load(builder: Builder, view: Any, shape: Any) -> ir.Tile:
    height, width = _whole(shape).shape
    view = _matrix("pto.load", view, (height, width))
    message = f"a view of {{}} × {{}} does not fit a tile of {height} × {width}; load it in blocks, or enlarge that"
    builder.check((view.rows <= height) & (view.cols <= width), message, view.rows, view.cols)
    region = Region((height, width), view.rows, view.cols)
    return emitting.result(builder, f"{view.name}_tile", view.dtype, region, "TLOAD", view)


def store(builder: Builder, view: Any, tile: Any) -> None:
    if not isinstance(tile, TileValue):
        raise Fault(f"a view takes a tile, not {scalars.describe(tile)}; make one with pto.load or pto.full")
    view = _matrix("pto.store", view, tile.shape)
    is_drained = isinstance(tile, ir.Tile) and tile.loc is ir.TileType.Acc  # It may be rounded on its way out.
    if view.dtype != tile.dtype and not is_drained:
        raise Fault(
            f"{view.name} holds {view.dtype}, but this is {describe(tile)}, and types never change silently; "
            f"convert it with .astype({view.name}.dtype)"
        )
    emitting.call(builder, "TSTORE", view, emitting.as_tile(builder, tile))


def _filled(builder: Builder, region: Region, value: Any, dtype: Any) -> ir.Tile:
    dtype = operands.element_type(dtype)
    number = operands.scalar_operand(builder, "filling a tile", value, dtype)
    return emitting.result(builder, "filled", dtype, region, "TEXPANDS", number)


def _like(what: str, tile: Any) -> Region:
    if not isinstance(tile, TileValue):
        raise Fault(f"{what} takes a tile, not {scalars.describe(tile)}")
    return region_of(tile)


def _full(builder: Builder, shape: Any, value: Any, dtype: Any) -> ir.Tile:
    return _filled(builder, _whole(shape), value, dtype)


def _full_like(builder: Builder, tile: Any, value: Any, dtype: Any = None) -> ir.Tile:
    return _filled(builder, _like("pto.full_like", tile), value, tile.dtype if dtype is None else dtype)


def _counted(builder: Builder, region: Region, start: Any, dtype: Any) -> ir.Tile:
    dtype = operands.element_type(dtype)
    counted = dtype if dtype in INSTRUCTIONS["TCI"][0].types[None] else I32
    first = operands.scalar_operand(builder, "counting", start, counted, wraps=True)
    row = emitting.result(builder, "positions", counted, region.reduced(0), "TCI", first)
    return operands.repeated_down(builder, row if counted == dtype else methods.astype(builder, row, dtype), region)


def _arange(builder: Builder, n: Any, dtype: Any = I32) -> ir.Tile:
    return _counted(builder, _whole((1, n)), 0, dtype)


def _arange_like(builder: Builder, tile: Any, start: Any = 0, dtype: Any = I32) -> ir.Tile:
    return _counted(builder, _like("pto.arange_like", tile), start, dtype)


def _of_one(op: str, builder: Builder, tile: Any) -> Any:
    if op == "sqrt" and scalars.is_scalar(tile):
        return ir.apply("sqrt", scalars.lift(tile).convert(F64))
    return arithmetic.unary(builder, op, tile)


def _extreme(op: str, builder: Builder, a: Any, b: Any) -> Any:
    if isinstance(a, TileValue) or isinstance(b, TileValue):
        return arithmetic.binary(builder, op, a, b)
    first, second = scalars.promote(a, b, least=I64)
    return ir.select(second.ne(second), first, ir.apply(op, first, second))  # As on tiles, a number beats a NaN.


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    public.target: lambda builder: builder.target,
    public.load: _load,
    public.store: store,
    public.full: _full,
    public.full_like: _full_like,
    public.arange: _arange,
    public.arange_like: _arange_like,
    public.where: masks.where,
    public.maximum: functools.partial(_extreme, "max"),
    public.minimum: functools.partial(_extreme, "min"),
    **{each: functools.partial(_of_one, each.__name__) for each in (public.exp, public.log, public.sqrt, public.rsqrt)},
}
