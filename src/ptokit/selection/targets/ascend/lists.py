"""Windows, searches and counts on one-row tiles whose length is known only at run time."""

import ptokit.lang as pto
from ptokit.dtypes import I32, U8, U32
from ptokit.selection.rows import undefined


def part_of(tile: pto.Tile, start: int, length: int, capacity: int) -> pto.Tile:
    """A copy of a window, in less room than the tile takes."""
    part = undefined(tile.dtype, capacity, length)
    pto.TEXTRACT(part, tile, 0, start)
    return part


def columns_holding(tile: pto.Tile, value: int, mode: pto.CmpMode = pto.CmpMode.EQ) -> pto.Tile:
    """It is one instruction, where `arange_like(tile)[tile == value]` is five. The other mode is GT."""
    words = tile if tile.dtype.itemsize == I32.itemsize else tile.astype(I32)
    columns, count = pto.Tile(I32, tile.shape), pto.Tile(I32, (1, 1))
    pto.TGATHER(columns, words, pto.full(1, value, words.dtype), count, 0, mode=mode)
    columns.set_valid(1, count[0, 0])
    return columns


def _prefix(keys: pto.Tile, low: int, byte: int) -> pto.Tile:
    """The bytes of `low` above that one, in the tile that THISTOGRAM wants for these keys."""
    lines = keys.dtype.itemsize - 1 - byte
    if keys.dtype == U32:
        prefix = pto.Tile(U8, (lines, keys.shape[1]) if lines else (1, 32))
    else:
        prefix = pto.Tile(U8, (32, 1), layout=pto.BLayout.ColMajor)
    for line in range(lines):
        prefix[line, 0] = low >> 8 * (byte + lines - line) & 255
    return prefix


def histogram(counts: pto.Tile, keys: pto.Tile, low: int, shift: int, adds: bool) -> None:
    """Set, or add to, the cumulative counts of a byte of those unsigned keys whose higher bytes are `low`'s."""
    found = pto.Tile(U32, counts.shape)
    for byte in tuple(pto.HistByte)[: keys.dtype.itemsize]:
        if shift == 8 * byte.value:
            pto.THISTOGRAM(found if adds else counts, keys, _prefix(keys, low, byte.value), byte=byte)
    if adds:
        counts += found
