"""Operations on one-row integer tiles, in the shapes and comparisons that both chips have.

A tile's rows are whole 32-byte blocks there, and a2a3 compares integers only for equality.
"""

import ptokit.lang as pto
from ptokit.dtypes import I32, U8
from ptokit.kernels import vectors as v
from ptokit.kernels.ascend.spec import Spec

CELL = 8  # The narrowest row of int32.
LEAST, GREATEST = -(1 << 31), (1 << 31) - 1
_COUNTED = 64


def columns(capacity: int) -> pto.Tile:
    """0, 1, 2 and so on. TCI runs on the scalar pipe, so it makes only the first few and vector adds double them."""
    tile, done = pto.Tile(I32, (1, capacity)), _COUNTED
    tile.set_valid(1, done)
    pto.TCI(tile, 0)
    while done < capacity:
        v.put(tile, done, v.applied(pto.TADDS, tile, done))
        done *= 2
    return tile


def window(tile: pto.Tile, start: int, count: int, capacity: int) -> pto.Tile:
    result = v.row(tile.dtype, capacity, count)
    pto.TEXTRACT(result, tile, 0, start)
    return result


def cell(value: int) -> pto.Tile:
    result = v.row(I32, CELL, 1)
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


def at_least(spec: Spec, tile: pto.Tile, bound: int) -> pto.Tile:
    if spec.target == "a5":
        return _compared(tile, bound, pto.CmpMode.GE)
    return equal(v.applied(pto.TMINS, tile, bound), bound)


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


def compressed(tile: pto.Tile, mask: pto.Tile) -> pto.Tile:
    result, count = pto.Tile(tile.dtype, tile.shape), v.row(I32, CELL, 1)
    pto.TCOMPRESS(result, count, tile, mask)
    result.set_valid(1, count[0, 0])
    return result


def marked_columns(mask: pto.Tile, count: int, iota: pto.Tile) -> pto.Tile:
    """The columns that a predicate of `count` bits selects. `iota` comes from `columns`."""
    return compressed(window(iota, 0, count, mask.shape[1] * 8), mask)
