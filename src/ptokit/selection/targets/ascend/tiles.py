"""Operations on one-row integer tiles, in the shapes and comparisons that both chips have.

A tile's rows are whole 32-byte blocks there, and a2a3 compares integers only for equality.
"""

import ptokit.lang as pto
from ptokit.dtypes import I32, U8, DType
from ptokit.kernels import vectors as v
from ptokit.selection.targets.ascend.spec import Spec

CELL = 8  # The narrowest row of int32.
LEAST, GREATEST = -(1 << 31), (1 << 31) - 1
COUNTED = 64


def columns(capacity: int, count: int) -> pto.Tile:
    """0, 1, 2 and so on, up to a power of two that is at least `count`.

    TCI is a scalar loop, so it makes only the first few and vector adds double them.
    """
    tile = v.row(I32, capacity, COUNTED)
    pto.TCI(tile, 0)
    while tile.valid_cols < min(count, capacity):
        done = tile.valid_cols
        v.put(tile, done, v.applied(pto.TADDS, tile, done))
    return tile


def window(tile: pto.Tile, start: int, count: int, capacity: int) -> pto.Tile:
    result = v.row(tile.dtype, capacity, count)
    pto.TEXTRACT(result, tile, 0, start)
    return result


def append(spec: Spec, target: pto.Tile, tile: pto.Tile, iota: pto.Tile) -> None:
    """a2a3 inserts only at the start of a 32-byte block, so there a gather shifts the tile back to the last one."""
    size = target.valid_cols
    skew = size % CELL if spec.target == "a2a3" else 0
    if skew:
        tail = window(target, size - skew, skew, CELL)
        sources = v.applied(pto.TSUBS, window(iota, 0, skew + tile.valid_cols, target.shape[1]), skew)
        v.put(target, size - skew, v.gathered(tile, v.applied(pto.TMAXS, sources, 0)))
        pto.TINSERT(target, tail, 0, size - skew)
    else:
        v.put(target, size, tile)


def cell(value: int, dtype: DType = I32) -> pto.Tile:
    result = v.row(dtype, CELL, 1)
    pto.TEXPANDS(result, value)
    return result


def reduced(instruction: v.Instruction, tile: pto.Tile) -> pto.Tile:
    result = v.row(tile.dtype, CELL, 1)
    instruction(result, tile)
    return result


def equal(tile: pto.Tile, value: int) -> pto.Tile:
    return _compared(tile, value, v.EQ)


def at_most(spec: Spec, tile: pto.Tile, bound: int) -> pto.Tile:
    if spec.target == "a5":
        return _compared(tile, bound, v.LE)
    return equal(v.applied(pto.TMAXS, tile, bound), bound)


def _compared(tile: pto.Tile, value: int, mode: pto.CmpMode) -> pto.Tile:
    mask = v.row(U8, tile.shape[1] // 8, (tile.valid_cols + 7) // 8)
    pto.TCMPS(mask, tile, value, mode)
    return mask


def above(tile: pto.Tile, bound: int) -> pto.Tile:
    """1 where an element exceeds the bound, else 0. The bound is less than GREATEST."""
    marks = v.applied(pto.TMAXS, tile, bound)
    pto.TMINS(marks, marks, bound + 1)
    pto.TSUBS(marks, marks, bound)
    return marks


def occurrences(tile: pto.Tile, value: int) -> int:
    return int(reduced(pto.TROWSUM, v.chosen(equal(tile, value), v.filled(tile, 1, I32), 0))[0, 0])


def matching(tile: pto.Tile, value: int) -> pto.Tile:
    """The columns that hold a value, packed. Equality is the comparison that both chips get right in TGATHER."""
    found, count = pto.Tile(I32, tile.shape), v.row(I32, CELL, 1)
    pto.TGATHER(found, tile, cell(value, tile.dtype), count, 0, mode=v.EQ)
    found.set_valid(1, count[0, 0])
    return found


def columns_at_most(tile: pto.Tile, bound: int) -> pto.Tile:
    return matching(v.applied(pto.TMAXS, tile, bound), bound)
