"""One-row tiles whose length is known only at run time."""

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.selection.rows import undefined


def part_of(tile: pto.Tile, start: int, length: int, capacity: int) -> pto.Tile:
    """A copy of a window, in less room than the tile takes."""
    part = undefined(tile.dtype, capacity, length)
    pto.TEXTRACT(part, tile, 0, start)
    return part


def columns_holding(tile: pto.Tile, value: int) -> pto.Tile:
    """It is one instruction, where `arange_like(tile)[tile == value]` is five."""
    columns, count = pto.Tile(I32, tile.shape), pto.Tile(I32, (1, 1))
    pto.TGATHER(columns, tile, pto.full(1, value, tile.dtype), count, 0, mode=pto.CmpMode.EQ)
    columns.set_valid(1, count[0, 0])
    return columns
