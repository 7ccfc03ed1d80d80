"""Top-k of short rows by min/max networks, with a row in each lane. Its time does not depend on the data.

A key and its position are packed into one *record*. In a round, eight records at a time are sorted and merged into
a bank of each lane's best eight, and the eight that lose go on to the next bank. Where k is a small part of the
row, a first round picks the k best groups of neighbours by their least keys, and only their members play on.
A last round on the winners' positions alone puts them in the row's order, if that is wanted.
"""

import ptokit.lang as pto
from ptokit.dtypes import F64, I16, I32, I64, signed
from ptokit.kernels import vectors as v
from ptokit.selection.contract import Order, keys_of, order_of
from ptokit.selection.targets.cpu.eights import MERGE, SORT, WAYS, exchanged, picked, row_of, write_ordered
from ptokit.selection.tile_sort import columns_of, widened, worst_values

MOST_K = 32
GROUP = 4
_POSITION_BITS = 16
# A 64-bit record is compared as a double, since AVX2 has no minimum of such integers. This bit makes it a normal one.
_EXPONENT = 1 << 61
_GROUPS, _MEMBERS, _POSITIONS = range(3)


def _rounded_up(count: int, power_of_two: int) -> int:
    return (count + power_of_two - 1) & -power_of_two


def _records(order: Order, keys: pto.Tile, positions: pto.Tile) -> pto.Tile:
    digits = v.applied(pto.TSHLS, widened(order, keys), _POSITION_BITS)
    if order.key_type == I16:
        return v.applied(pto.TOR, digits, positions)
    tags = v.applied(pto.TORS, v.converted(positions, I64), _EXPONENT)
    return v.reinterpreted(v.applied(pto.TOR, digits, tags), F64)


def _positions(records: pto.Tile) -> pto.Tile:
    return v.converted(columns_of(v.reinterpreted(records, signed(records.dtype)), _POSITION_BITS), I32)


def _load(order: Order, table: pto.Tile, source: pto.Tensor, side_by_side: int) -> None:
    """Fill a row of the table for each position, and pad them to whole groups."""
    (count, n), (capacity, width) = source.shape, table.shape
    table.set_valid(n, count)
    if side_by_side:
        for position in range(n):
            pto.TINSERT(table, v.loaded(source[:, position], 0, count, width), position, 0)
    else:
        rows = pto.Tile(table.dtype, (width, capacity))
        rows.set_valid(count, n)
        pto.TLOAD(rows, source)
        pto.TTRANS(table, rows)
    table.set_valid(_rounded_up(n, GROUP), count)
    for position in range(n, table.valid_rows):
        pto.TINSERT(table, worst_values(order, width, count), position, 0)


def _cut_short(order: Order, table: pto.Tile, limits: pto.Tile) -> None:
    """What lies past a row's length becomes the worst value, and so loses even its ties."""
    count = table.valid_cols
    for position in range(table.valid_rows):
        worst = worst_values(order, table.shape[1], count)
        pto.TINSERT(
            table, v.chosen(v.where(limits, v.GT, position), row_of(table, position, count), worst), position, 0
        )


def _enter(order: Order, players: pto.Tile, table: pto.Tile, best: pto.Tile, k: int, round_: int, grouped: int) -> int:
    """Write a round's records, and return how many there are."""
    count = table.valid_cols
    if round_ == _GROUPS:
        for first in range(0, table.valid_rows, GROUP):
            keys = [keys_of(order, row_of(table, first + member, count)) for member in range(GROUP)]
            least = v.applied(pto.TMIN, v.applied(pto.TMIN, *keys[:2]), v.applied(pto.TMIN, *keys[2:]))
            pto.TINSERT(players, _records(order, least, v.filled(least, first, I32)), first // GROUP, 0)
        return table.valid_rows // GROUP
    if round_ == _POSITIONS:
        for slot in range(k):
            positions = _positions(row_of(best, slot, count))
            pto.TINSERT(players, _records(order, v.filled(positions, 0, order.key_type), positions), slot, 0)
        return k
    if grouped:
        for slot in range(k * GROUP):
            positions = v.applied(pto.TADDS, _positions(row_of(best, slot // GROUP, count)), slot % GROUP)
            pto.TINSERT(players, _records(order, keys_of(order, picked(table, positions)), positions), slot, 0)
        return k * GROUP
    for position in range(table.valid_rows):
        own = keys_of(order, row_of(table, position, count))
        pto.TINSERT(players, _records(order, own, v.filled(own, position, I32)), position, 0)
    return table.valid_rows


def _eight(first: int) -> list[int]:
    return [first + way for way in range(WAYS)]


def _rows(table: pto.Tile, first: int) -> list[pto.Tile]:
    return [row_of(table, row, table.valid_cols) for row in _eight(first)]


def _play(players: pto.Tile, entered: int, best: pto.Tile) -> None:
    """Leave the least records in `best`, in order."""
    nobody = 2.0 if best.dtype == F64 else 2**31 - 1
    pto.TEXPANDS(best, nobody)
    for slot in range(entered, _rounded_up(entered, WAYS)):
        pto.TINSERT(players, v.filled(v.row(best.dtype, best.shape[1], best.valid_cols), nobody), slot, 0)
    for first in range(0, entered, WAYS):
        write_ordered(players, _eight(first), _rows(players, first), SORT)
        last_bank = min(first, best.valid_rows - WAYS)
        for bank in range(0, last_bank, WAYS):
            pairs = [exchanged(*pair) for pair in zip(_rows(best, bank), _rows(players, first)[::-1], strict=True)]
            write_ordered(best, _eight(bank), [winner for winner, _ in pairs], MERGE)
            write_ordered(players, _eight(first), [loser for _, loser in pairs], MERGE)
        finalists = zip(_rows(best, last_bank), _rows(players, first)[::-1], strict=True)
        write_ordered(best, _eight(last_bank), [exchanged(*pair)[0] for pair in finalists], MERGE)


@pto.kernel
def top_k_across(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    side_by_side: int,
    grouped: int,
    ordered: int,
    descending: pto.Const[bool],
    shape: pto.Const[tuple[int, int]],
) -> None:
    """For keys of up to 32 bits, and rows no longer than the first side of `shape`. `grouped` needs k groups."""
    order, k, width = order_of(x.dtype, descending), values.shape[2], shape[1]
    record_type, blocks = I32 if order.key_type == I16 else F64, (x.shape[1] + width - 1) // width
    for task in range(*v.share(x.shape[0] * blocks)):
        outer, block = v.split(task, blocks)
        start = block * width
        count = min(width, x.shape[1] - start)
        table, limits = pto.Tile(x.dtype, shape), v.filled(v.row(I32, width, count), x.shape[2])
        _load(order, table, x[outer, start : start + count], side_by_side)
        if lengths.shape[0]:
            pto.TCVT(limits, v.loaded(lengths[outer], start, count, width))
            _cut_short(order, table, limits)
        players, best = pto.Tile(record_type, shape), pto.Tile(record_type, (MOST_K, width))
        players.set_valid(shape[0], count)
        best.set_valid(_rounded_up(k, WAYS), count)
        for round_ in range(_GROUPS if grouped else _MEMBERS, _POSITIONS if ordered else _POSITIONS + 1):
            _play(players, _enter(order, players, table, best, k, round_, grouped), best)
        for slot in range(k):
            positions = _positions(row_of(best, slot, count))
            v.store(values[outer, :, slot], start, picked(table, positions))
            found = v.chosen(v.where(positions, v.LT, limits), positions, -1)
            v.store(indices[outer, :, slot], start, v.converted(found, I64))
