"""Instructions as functions that return a new tile. Chains of these fuse, so the tiles cost no memory.

A *mark* is an integer that is 1 or 0. Marks can be added up and combined with AND and OR, where packed
predicates would need a loop of their own.
"""

from collections.abc import Callable
from typing import Any

import ptokit.lang as pto
from ptokit.dtypes import I32, U8, DType, signed

Instruction = Callable[..., object]
EQ, NE, LT, LE, GT, GE = pto.CmpMode


def row(dtype: DType, capacity: int, count: int) -> pto.Tile:
    tile = pto.Tile(dtype, (1, capacity))
    tile.set_valid(1, count)
    return tile


def like(tile: pto.Tile, dtype: DType | None = None) -> pto.Tile:
    result = pto.Tile(tile.dtype if dtype is None else dtype, tile.shape)
    result.set_valid(1 if tile.shape[0] == 1 else tile.valid_rows, tile.valid_cols)
    return result


def loaded(source: pto.Tensor, start: int, count: int, capacity: int) -> pto.Tile:
    tile = row(source.dtype, capacity, count)
    pto.TLOAD(tile, source[start : start + count])
    return tile


def store(target: pto.Tensor, start: int, tile: pto.Tile) -> None:
    pto.TSTORE(target[start : start + tile.valid_cols], tile)


def filled(tile: pto.Tile, value: Any, dtype: DType | None = None) -> pto.Tile:
    result = like(tile, dtype)
    pto.TEXPANDS(result, value)
    return result


def counting(tile: pto.Tile, start: int = 0, dtype: DType = I32) -> pto.Tile:
    result = like(tile, dtype)
    pto.TCI(result, start)
    return result


def applied(instruction: Instruction, tile: pto.Tile, *operands: Any) -> pto.Tile:
    result = like(tile)
    instruction(result, tile, *operands)
    return result


def converted(tile: pto.Tile, dtype: DType) -> pto.Tile:
    if tile.dtype == dtype:
        return tile
    result = like(tile, dtype)
    pto.TCVT(result, tile)
    return result


def reinterpreted(tile: pto.Tile, dtype: DType) -> pto.Tile:
    if tile.dtype == dtype:
        return tile
    result = like(tile, dtype)
    pto.TRESHAPE(result, tile)
    return result


def where(tile: pto.Tile, mode: pto.CmpMode = NE, other: Any = 0) -> pto.Tile:
    """The packed predicate of a comparison with a scalar or a tile."""
    mask = pto.Tile(U8, (tile.shape[0], -(-tile.shape[1] // 8)))
    compare: Instruction = pto.TCMP if isinstance(other, pto.Tile) else pto.TCMPS
    compare(mask, tile, other, mode)
    return mask


def chosen(mask: pto.Tile, tile: pto.Tile, otherwise: Any) -> pto.Tile:
    result = like(tile)
    select: Instruction = pto.TSEL if isinstance(otherwise, pto.Tile) else pto.TSELS
    select(result, mask, tile, otherwise)
    return result


def marks(tile: pto.Tile, mode: pto.CmpMode, other: Any) -> pto.Tile:
    return chosen(where(tile, mode, other), filled(tile, 1, signed(tile.dtype)), 0)


def reduced(instruction: Instruction, tile: pto.Tile) -> pto.Tile:
    """A row's reduction, as a tile: reading it ends a fused loop, so that is left to the caller."""
    result = pto.Tile(tile.dtype, (1, 1))
    instruction(result, tile)
    return result


def selected_positions(marked: pto.Tile, start: int = 0) -> pto.Tile:
    """The columns that are marked, counted from `start`."""
    return compressed(counting(marked, start), where(marked))


def compressed(tile: pto.Tile, mask: pto.Tile) -> pto.Tile:
    result, count = pto.Tile(tile.dtype, tile.shape), pto.Tile(I32, (1, 1))
    pto.TCOMPRESS(result, count, tile, mask)
    result.set_valid(1, count[0, 0])
    return result


def gathered(source: Any, positions: pto.Tile) -> pto.Tile:
    """Elements of a one-row tile, or of a tensor with one axis."""
    result = like(positions, source.dtype)
    if isinstance(source, pto.Tile):
        pto.TGATHER(result, source, positions)
    else:
        pto.MGATHER(result, source, positions, coalesce=pto.Coalesce.Elem)
    return result


def put(target: pto.Tile, start: int, tile: pto.Tile) -> None:
    """Write a row into a buffer at `start`. The buffer then ends where the row does."""
    target.set_valid(1, start + tile.valid_cols)
    pto.TINSERT(target, tile, 0, start)


def assign(target: pto.Tile, tile: pto.Tile) -> None:
    target.set_valid(1, tile.valid_cols)
    pto.TEXTRACT(target, tile, 0, 0)


def share(tasks: int) -> tuple[int, int]:
    """This core's part of range(tasks)."""
    return tasks * pto.core_id() // pto.core_count(), tasks * (pto.core_id() + 1) // pto.core_count()


def split(task: int, inner: int) -> tuple[int, int]:
    """divmod, with no division in the commonest case."""
    if task < inner:
        return 0, task
    return task // inner, task % inner
