"""`pto.ConvTile`: a feature map in the Mat buffer, whose fields are run-time variables."""

from __future__ import annotations

import functools
import math
from typing import Any

from ptokit import ir
from ptokit.dtypes import F64, I64, is_float
from ptokit.errors import Fault
from ptokit.isa.conv_tiles import FIELDS, FROM_SHAPE, ConvOperand, channels_in_block
from ptokit.isa.enums import Layout
from ptokit.lang import scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, operands, reshaping
from ptokit.lang.values import Opaque

_MOST_ELEMENTS = (1 << 31) - 1


class ConvTileValue(ConvOperand, Opaque):
    noun = "a ConvTile"

    def __init__(self, tile: ir.Tile, shape: tuple[int, ...]) -> None:
        number = F64 if is_float(tile.dtype) else I64
        super().__init__(tile, {name: ir.variable(name, number if name == "pad_value" else I64) for name in FIELDS})
        self.shape = shape

    def set(self, builder: Builder, *extra: Any, **fields: Any) -> None:
        if unknown := [*fields.keys() - FIELDS.keys(), *extra]:
            raise Fault(f"a ConvTile's fields go by keyword, and {unknown[0]!r} is none of {', '.join(FIELDS)}")
        for name, value in fields.items():
            variable = self.fields[name]
            number = scalars.lift(value) if variable.dtype == F64 else scalars.integer(value, f"the field {name}")
            builder.emit(ir.Assign(variable, number.convert(variable.dtype)))

    def attribute(self, builder: Builder, name: str) -> Any:
        if name in ("dtype", "shape"):
            return self.tile.dtype if name == "dtype" else self.shape
        if name not in FIELDS:
            raise Fault(f"`{name}` is not an attribute of a ConvTile, which has set(), and {', '.join(FIELDS)}")
        copy = ir.variable(name, self.fields[name].dtype)  # The field may be set again while this is in use.
        builder.emit(ir.Assign(copy, self.fields[name]))
        return copy


def declare(builder: Builder, dtype: Any, shape: Any, *extra: Any, **fields: Any) -> ConvTileValue:
    element = operands.element_type(dtype)
    c0, sides = channels_in_block(element), tuple(shape) if isinstance(shape, tuple | list) else ()
    sides = tuple(scalars.lower(scalars.integer(side, "a ConvTile's side")) for side in sides)
    if len(sides) not in (5, 6) or not all(isinstance(side, int) and side > 0 for side in sides) or sides[-1] != c0:
        raise Fault(
            f"a ConvTile of {element} has the shape (N, C1, H, W, {c0}) or (N, D, C1, H, W, {c0}), known when compiling"
        )
    if math.prod(sides) > _MOST_ELEMENTS:
        raise Fault(f"a ConvTile holds at most {_MOST_ELEMENTS} elements; load fewer rows at a time")
    tile = emitting.undeclared(builder, "feature_map", element, (1, math.prod(sides)), loc=ir.TileType.Mat)
    builder.emit(ir.Declare(tile))
    value, (c1, height, width) = ConvTileValue(tile, sides), sides[-4:-1]
    initial = {name: field.default for name, field in FIELDS.items()}
    value.set(builder, *extra, **initial | dict(zip(FROM_SHAPE, (height, width, c1, c1 * c0), strict=True)) | fields)
    return value


def loaded_planes(builder: Builder, dst: ConvTileValue, src: Any) -> tuple[ir.Tile, ir.View, Layout]:
    """The operands of a TLOAD that fills a ConvTile from the front, with each plane of a view as one row."""
    if not isinstance(src, ir.View):
        raise Fault(f"TLOAD fills a ConvTile from a view of a tensor, not {scalars.describe(src)}")
    tile, c0 = dst.tile, channels_in_block(dst.tile.dtype)
    if len(src.shape) > 2:
        builder.check(src.shape[-1].eq(c0), f"the last axis of a feature map is C0 = {c0}, not {{}}", src.shape[-1])
        product = functools.partial(math.prod, start=ir.ONE)
        src = reshaping.reshape(src, builder, *src.shape[:-3], product(src.shape[-3:]))
        src = reshaping.reshape(src, builder, product(src.shape[:-1]), src.shape[-1])
    src = src.as_matrix()
    size = builder.name("size", src.rows * src.cols)
    builder.check(size <= tile.shape[1], f"a view of {{}} elements does not fit a ConvTile of {dst.shape}", size)
    builder.emit(ir.SetValid(tile, ir.ONE, size))
    return tile, src, Layout.NC1HWC0
