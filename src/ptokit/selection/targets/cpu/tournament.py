"""Top-k of short rows by min/max networks, with a row in each lane. Its time does not depend on the data.

A key and its position are packed into one *record*. In a round, eight records at a time are sorted and merged into
a bank of each lane's best eight, and the eight that lose go on to the next bank. Where k is a small part of the
row, a first round picks the k best groups of neighbours by their least keys, and only their members play on.
A last round on the winners' positions alone puts them in the row's order, if that is wanted.
"""

import ptokit.lang as pto
from ptokit.dtypes import F64, I16, I32, I64, signed
from ptokit.selection.contract import Order, keys_of, order_of, worst_like
from ptokit.selection.network import MERGE, SORT, WAYS, exchanged, lines_of, picked, write_ordered
from ptokit.selection.records import columns_of, widened
from ptokit.selection.rows import my_blocks

MOST_K = 32
GROUP = 4
_POSITION_BITS = 16
# A 64-bit record is compared as a double, since AVX2 has no minimum of such integers. This bit makes it a normal one.
_EXPONENT = 1 << 61
_GROUPS, _MEMBERS, _POSITIONS = range(3)


def _rounded_up(count: int, power_of_two: int) -> int:
    return (count + power_of_two - 1) & -power_of_two


def _records(order: Order, keys: pto.Tile, positions: pto.Tile) -> pto.Tile:
    digits = widened(order, keys) << _POSITION_BITS
    return digits | positions if order.key_type == I16 else (digits | (positions.astype(I64) | _EXPONENT)).view(F64)


def _positions_at(best: pto.Tile, slot: int) -> pto.Tile:
    return columns_of(best[slot].view(signed(best.dtype)), _POSITION_BITS)


def _load(order: Order, table: pto.Tile, rows: pto.Tensor, side_by_side: int) -> None:
    """Fill a line of the table for each position, and pad them to whole groups."""
    (count, n), (capacity, width) = rows.shape, table.shape
    table.set_valid(n, count)
    if side_by_side:
        for position in range(n):
            table[position] = pto.load(rows[:, position], width)
    else:
        pto.TTRANS(table, pto.load(rows, (width, capacity)))
    table.set_valid(_rounded_up(n, GROUP), count)
    for position in range(n, table.valid_rows):
        table[position] = worst_like(order, table[0])


def _enter(order: Order, players: pto.Tile, table: pto.Tile, best: pto.Tile, k: int, round_: int, grouped: int) -> int:
    """Write a round's records, and return how many there are."""

    def enter(slot: int, keys: pto.Tile, positions: pto.Tile) -> None:
        players[slot] = _records(order, keys, positions)

    if round_ == _GROUPS:
        for first in range(0, table.valid_rows, GROUP):
            a, b, c, d = (keys_of(order, line) for line in lines_of(table, [first + at for at in range(GROUP)]))
            enter(first // GROUP, pto.minimum(pto.minimum(a, b), pto.minimum(c, d)), pto.full_like(a, first, I32))
        return table.valid_rows // GROUP
    if round_ == _POSITIONS:
        for slot in range(k):
            positions = _positions_at(best, slot)
            enter(slot, pto.full_like(positions, 0, order.key_type), positions)
        return k
    if grouped:
        for slot in range(k * GROUP):
            positions = _positions_at(best, slot // GROUP) + slot % GROUP
            enter(slot, keys_of(order, picked(table, positions)), positions)
        return k * GROUP
    for position in range(table.valid_rows):
        keys = keys_of(order, table[position])
        enter(position, keys, pto.full_like(keys, position, I32))
    return table.valid_rows


def _eight(first: int) -> list[int]:
    return [first + way for way in range(WAYS)]


def _matches(best: pto.Tile, bank: int, players: pto.Tile, first: int) -> list[tuple[pto.Tile, pto.Tile]]:
    """The winner and loser of each pair, when the best of one sorted eight meets the worst of the other."""
    pairs = zip(lines_of(best, _eight(bank)), lines_of(players, _eight(first)[::-1]), strict=True)
    return [exchanged(*pair) for pair in pairs]


def _play(players: pto.Tile, entered: int, best: pto.Tile) -> None:
    """Leave the least records in `best`, in order."""
    nobody = 2.0 if best.dtype == F64 else 2**31 - 1
    pto.TEXPANDS(best, nobody)
    for slot in range(entered, _rounded_up(entered, WAYS)):
        players[slot] = best[0]
    for first in range(0, entered, WAYS):
        write_ordered(players, _eight(first), lines_of(players, _eight(first)), SORT)
        last_bank = min(first, best.valid_rows - WAYS)
        for bank in range(0, last_bank, WAYS):
            matches = _matches(best, bank, players, first)
            write_ordered(best, _eight(bank), [winner for winner, _ in matches], MERGE)
            write_ordered(players, _eight(first), [loser for _, loser in matches], MERGE)
        write_ordered(best, _eight(last_bank), [pair[0] for pair in _matches(best, last_bank, players, first)], MERGE)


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
    record_type = I32 if order.key_type == I16 else F64
    for outer, lanes in my_blocks(x, width):
        table = pto.Tile(x.dtype, shape)
        _load(order, table, x[outer, lanes], side_by_side)
        limits = pto.full_like(table[0], x.shape[2], I32)
        if lengths.shape[0]:  # What lies past a row's length becomes the worst value, and so loses even its ties.
            limits = pto.load(lengths[outer, lanes], width).astype(I32)
            for position in range(table.valid_rows):
                line = table[position]
                table[position] = pto.where(limits > position, line, worst_like(order, line))
        players, best = pto.Tile(record_type, shape), pto.Tile(record_type, (MOST_K, width))
        players.set_valid(shape[0], table.valid_cols)
        best.set_valid(_rounded_up(k, WAYS), table.valid_cols)
        for round_ in range(_GROUPS if grouped else _MEMBERS, _POSITIONS if ordered else _POSITIONS + 1):
            _play(players, _enter(order, players, table, best, k, round_, grouped), best)
        for slot in range(k):
            positions = _positions_at(best, slot)
            pto.store(values[outer, lanes, slot], picked(table, positions))
            pto.store(indices[outer, lanes, slot], pto.where(positions < limits, positions, -1).astype(I64))
