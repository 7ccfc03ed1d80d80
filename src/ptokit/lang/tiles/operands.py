"""Check the operands of an expression: their types, and that their shapes broadcast."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import (
    BLOCK_TYPES,
    BOOL,
    ELEMENT_TYPES,
    FROM_TORCH,
    I64,
    STORED_TYPES,
    TIME,
    U64,
    DType,
    is_float,
    name_of,
)
from ptokit.errors import Fault
from ptokit.isa import INSTRUCTIONS
from ptokit.lang import scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting
from ptokit.lang.tiles.kinds import Mask, Region, TileValue, describe, region_of


def element_type(dtype: Any) -> DType:
    """From a NumPy type, its name, or a torch dtype."""
    if type(dtype).__module__ == "torch":
        element = next(
            (each for each in ELEMENT_TYPES if f"torch.{each.name}" == str(dtype)), FROM_TORCH.get(str(dtype), dtype)
        )
    else:
        element = I64 if np.dtype(dtype) == TIME else np.dtype(dtype)
    if not isinstance(element, np.dtype) or element not in STORED_TYPES:
        raise Fault(f"a tile cannot hold {element}; use one of {', '.join(map(name_of, STORED_TYPES))}")
    return element


def require_numbers(what: str, dtype: DType) -> None:
    if dtype in BLOCK_TYPES:
        raise Fault(f"{what} takes numbers, and {name_of(dtype)} is only part of a block format; view it as uint8")


def tile_operand(builder: Builder, what: str, value: Any, instruction: str) -> ir.Tile:
    """The value as a tile of a type that the instruction takes. `what` is how the author wrote the operation."""
    if isinstance(value, Mask):
        raise Fault(f"{what} takes numbers, not a mask; choose by it with pto.where, or convert it with .astype()")
    if not isinstance(value, TileValue):
        raise Fault(f"{what} takes a tile, not {scalars.describe(value)}")
    allowed = INSTRUCTIONS[instruction][0].types[None]
    if value.dtype not in allowed:
        require_numbers(what, value.dtype)
        raise Fault(f"{what} takes {', '.join(map(str, allowed))}, not {value.dtype}; convert it with .astype()")
    return emitting.as_tile(builder, value)


def require_one_type(what: str, a: TileValue, b: TileValue) -> None:
    if a.dtype != b.dtype:
        raise Fault(
            f"{what} has tiles of {a.dtype} and {b.dtype}, and types never change silently; convert one with .astype()"
        )


def scalar_operand(builder: Builder, what: str, value: Any, dtype: DType, wraps: bool = False) -> Any:
    """A number that goes with a tile of `dtype`.

    It must fit that type, unless the operation `wraps`: then cutting a run-time integer short changes no result.
    """
    if not scalars.is_scalar(value):
        raise Fault(f"{what} takes tiles and numbers, not {scalars.describe(value)}")
    if is_float(dtype):
        return float(value) if isinstance(value, int) else value
    number = scalars.lift(value)
    if is_float(number.dtype):
        raise Fault(
            f"{what} has a float and a tile of {dtype}, and types never change silently; "
            "convert the tile with .astype(), or the number with int()"
        )
    require_numbers(what, dtype)
    low, high = (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    message = f"{{}} does not fit a tile of {dtype}; convert the tile with .astype(), or limit the number"
    if number.is_const:
        # Bit patterns are written with either sign.
        span = high - low + 1
        if not (-span // 2 <= number.value < span if wraps else low <= number.value <= high):
            raise Fault(message.format(number.value))
    elif not wraps and number.dtype not in (BOOL, dtype):
        if number.dtype == U64 or dtype == U64:
            fits = number.convert(U64) <= min(high, 2**63 - 1)
        else:
            fits = (number - low).convert(U64) <= high - low
        builder.check(fits, message, number.convert(I64))
    return value


def broadcast_region(builder: Builder, what: str, *values: TileValue) -> Region:
    """The region of a result. An operand with room for only one row or one column is repeated along that axis."""
    shape, extents = [], []
    agreements: dict[tuple[TileValue, TileValue], ir.Expr] = {}
    for axis in (0, 1):
        first, *others = [value for value in values if value.shape[axis] > 1] or values
        shape.append(min(value.shape[axis] for value in (first, *others)))
        extents.append(region_of(first).extent(axis))
        for other in others:
            agrees = extents[axis].eq(region_of(other).extent(axis))
            agreements[first, other] = agreements.get((first, other), ir.TRUE) & agrees
    for (a, b), agrees in agreements.items():
        message = (
            f"{what} has valid regions of {{}} × {{}} and {{}} × {{}}, in {describe(a)} and {describe(b)}, which do "
            "not broadcast; make them agree, or take a window of one row or one column, such as t[0:1, :]"
        )
        builder.check(agrees, message, a.rows, a.cols, b.rows, b.cols)
    return Region((shape[0], shape[1]), *extents)


def repeats(value: TileValue, region: Region) -> tuple[bool, bool]:
    """Whether the value must be repeated down the rows, and across the columns, to fill the region."""
    return value.shape[0] == 1 < region.shape[0], value.shape[1] == 1 < region.shape[1]


def repeated_down(builder: Builder, tile: ir.Tile, region: Region) -> ir.Tile:
    if not repeats(tile, region)[0]:
        return tile
    tall = Region((region.shape[0], tile.shape[1]), region.rows, tile.cols)
    return emitting.result(builder, f"{tile.name}_repeated", tile.dtype, tall, "TCOLEXPAND", tile)


def expanded(builder: Builder, tile: ir.Tile, region: Region) -> ir.Tile:
    tile = repeated_down(builder, tile, region)
    if not repeats(tile, region)[1]:
        return tile
    return emitting.result(builder, f"{tile.name}_repeated", tile.dtype, region, "TROWEXPAND", tile)
