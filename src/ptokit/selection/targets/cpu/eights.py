"""Min/max networks on eight rows of a table. Each column of the table, or lane, is a problem of its own."""

import ptokit.lang as pto
from ptokit.dtypes import F64
from ptokit.kernels import vectors as v

WAYS = 8
Comparisons = tuple[tuple[int, int], ...]
SORT: Comparisons = (
    *((0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6)),
    *((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6)),
)
MERGE: Comparisons = tuple((low, low | bit) for bit in (4, 2, 1) for low in range(WAYS) if not low & bit)


def row_of(table: pto.Tile, row: int, count: int) -> pto.Tile:
    lanes = v.row(table.dtype, table.shape[1], count)
    pto.TEXTRACT(lanes, table, row, 0)
    return lanes


def picked(table: pto.Tile, rows: pto.Tile) -> pto.Tile:
    """Each lane's element from a row of its own."""
    return v.gathered(table, v.applied(pto.TADD, v.applied(pto.TMULS, rows, table.shape[1]), v.counting(rows)))


def exchanged(a: pto.Tile, b: pto.Tile) -> tuple[pto.Tile, pto.Tile]:
    """The lesser and the greater. Floats are never NaN here, and TMIN would spend instructions on that."""
    if a.dtype == F64:
        return v.chosen(v.where(a, v.LT, b), a, b), v.chosen(v.where(a, v.GT, b), a, b)
    return v.applied(pto.TMIN, a, b), v.applied(pto.TMAX, a, b)


def write_ordered(table: pto.Tile, rows: list[int], inputs: list[pto.Tile], comparisons: Comparisons) -> None:
    lanes = list(inputs)
    for low, high in comparisons:
        lanes[low], lanes[high] = exchanged(lanes[low], lanes[high])
    for way, row in enumerate(rows):
        pto.TINSERT(table, lanes[way], row, 0)
