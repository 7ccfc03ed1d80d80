"""What instructions ask of their operands, in types and valid regions, and how they find an offset in one."""

from collections.abc import Generator, Iterator, Sequence
from typing import Literal

import numpy as np

from ptokit.dtypes import (
    BF16,
    BOOL,
    F4_E1M2,
    F4_E2M1,
    F8_E8M0,
    F16,
    F32,
    FLOAT8S,
    I8,
    I16,
    I32,
    I64,
    STORED_TYPES,
    U8,
    U16,
    U32,
    U64,
    Array,
    DType,
    name_of,
    unsigned,
)
from ptokit.errors import Fault
from ptokit.ir import ZERO, BLayout, Condition, Expr, Map, SLayout, Statement, Tile, as_expr, const, load, minimum
from ptokit.isa.families.shared.elementwise import covers
from ptokit.isa.model import Data

A2A3_MOVES = (I8, U8, I16, U16, I32, U32, F16, BF16, F32, BOOL)
A5_MOVES = (*A2A3_MOVES, *FLOAT8S)
INDEX_TYPES = (I16, U16, I32, U32, I64, U64)


def on_targets(
    ours: Sequence[DType], a5: Sequence[DType] = A5_MOVES, a2a3: Sequence[DType] = A2A3_MOVES
) -> dict[str | None, Sequence[DType]]:
    """A form's `types`: `ours` without a target, and on each chip those of them that are in its list."""
    listed = {None: ours, "a5": a5, "a2a3": a2a3}
    shared = {target: tuple(dtype for dtype in ours if dtype in types) for target, types in listed.items()}
    return {target: types for target, types in shared.items() if types}


# Whole-tile transfers move bytes, so the chips take 64-bit integers too.
A5_COPIES = (*A5_MOVES, F8_E8M0, F4_E2M1, F4_E1M2)
TRANSFER_TYPES = on_targets(STORED_TYPES, (*A5_COPIES, I64, U64), (*A2A3_MOVES, I64, U64))


def need_type(name: str, role: str, tile: Tile, allowed: Sequence[DType], target: str | None = None) -> None:
    if tile.dtype not in allowed:
        where = f" on {target}" if target else ""
        raise Fault(f"{name}{where} takes {', '.join(map(name_of, allowed))} as {role}, not {name_of(tile.dtype)}")


def need_unboxed(name: str, *tiles: Tile) -> None:
    for tile in tiles:
        if tile.inner_layout is not SLayout.NoneBox:
            raise Fault(f"{name} cannot address the fractals of {tile.name}; TMOV it into an unboxed tile first")


def exactly(tile: Tile, rows: Expr | int, cols: Expr | int) -> Condition:
    return Condition(
        tile.rows.eq(rows) & tile.cols.eq(cols),
        f"the valid region of {tile.name} is {{}} × {{}} but must be {{}} × {{}} here; call set_valid",
        (tile.rows, tile.cols, as_expr(rows), as_expr(cols)),
    )


def at_least(tile: Tile, rows: Expr | int, cols: Expr | int) -> Condition:
    return covers(tile.name, tile, as_expr(rows), as_expr(cols))


def has_room(tile: Tile, rows: Expr | int, cols: Expr | int) -> Condition:
    """The tile's physical shape holds that many, whatever its valid region."""
    height, width = tile.shape
    return Condition(
        (as_expr(rows) <= height) & (as_expr(cols) <= width),
        f"{tile.name} is {height} × {width} but needs room for {{}} × {{}}; declare it larger",
        (as_expr(rows), as_expr(cols)),
    )


def same_region(dst: Tile, src: Tile, **others: object) -> Iterator[Condition]:
    yield exactly(dst, src.rows, src.cols)


def extents(tile: Tile) -> tuple[Expr, Expr]:
    """The physical shape, as a primitive's rows and columns."""
    return const(tile.shape[0]), const(tile.shape[1])


def apart_from(dst: Tile, src: Tile) -> Generator[Statement, None, Tile]:
    """`src`, or a copy of all of it if writing dst would change it. A copy has no valid region of its own."""
    if dst is not src:
        return src
    copy = Tile(src.dtype, src.shape, "copy", layout=src.layout)
    yield Map(*extents(src), copy, load(src))
    return copy


def below(index: Expr, limit: Expr) -> Expr:
    """index < limit, with the index read as unsigned. The comparison keeps the index's width."""
    dtype = unsigned(index.dtype)
    if dtype == U64:
        return index.convert(U64) < limit.convert(U64)
    return (index.convert(dtype) <= last_index(limit, dtype)) & (limit > 0)


def last_index(limit: Expr, dtype: DType) -> Expr:
    """The greatest value of an unsigned type that is below a positive limit."""
    return (limit - 1 if dtype == U64 else minimum(limit - 1, int(np.iinfo(dtype).max))).convert(dtype)


def position_at(tile: Tile, offset: Expr) -> tuple[Expr, Expr]:
    """Where native code keeps the element at a physical offset of an unboxed tile."""
    height, width = tile.shape
    if tile.layout is BLayout.RowMajor or 1 in (height, width):
        return ZERO, offset
    return offset % height, offset // height


def storage_order(data: Data) -> tuple[tuple[int, int], Literal["C", "F"]]:
    """An unboxed tile's physical shape and NumPy's name for its layout."""
    assert data.tile is not None
    return data.tile.shape, "C" if data.tile.layout is BLayout.RowMajor else "F"


def unravel(data: Data, offsets: Array) -> tuple[Array, Array]:
    """The rows and columns at physical offsets of an unboxed tile."""
    shape, order = storage_order(data)
    rows, cols = np.unravel_index(offsets.ravel(), shape, order=order)
    return rows.reshape(offsets.shape), cols.reshape(offsets.shape)


def last_of_each(offsets: Array) -> Array:
    """For each distinct value of a flat array, where it last occurs."""
    return offsets.size - 1 - np.unique(offsets[::-1], return_index=True)[1]
