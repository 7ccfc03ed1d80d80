"""Top-k of short rows by min/max networks, with a row in each lane.

A key and its position are packed into one *record*. In a round, eight records at a time are sorted and merged into
a bank of each lane's best eight, and the eight that lose go on to the next bank. Where k is a small part of the
row, a first round picks the k best groups of neighbours by their least keys, and only their members play on.
A last round on the winners' positions alone puts them in the row's order, if that is wanted.

A record has no room for all of a 64-bit key. If keys differ only below the bits that it holds, which a count of the
better keys reveals, that row is done again by itself.
"""

import math
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import F32, F64, I16, I32, I64, U64, signed
from ptokit.selection.contract import Order, distance, keys_of, order_of, worst_like
from ptokit.selection.network import (
    MERGE,
    SORT,
    WAYS,
    exchanged,
    fetch_part,
    lines_of,
    next_block,
    picked,
    write_ordered,
)
from ptokit.selection.records import columns_of, widened
from ptokit.selection.rows import my_blocks

MOST_K = 32
GROUP = 4
LONGEST_ROW = 1024
_POSITION_BITS = 10
# A 64-bit record is compared as a double, since AVX2 has no minimum of such integers. This bit makes it a normal one.
_EXPONENT = 1 << 61
_DIGIT_BITS = 61 - _POSITION_BITS
_GROUPS, _MEMBERS, _POSITIONS = range(3)
_EIGHT = tuple(range(WAYS))


def _rounded_up(count: int, power_of_two: int) -> int:
    return (count + power_of_two - 1) & -power_of_two


class Field(NamedTuple):
    """The elements of a block of rows, with a line for each position. Past a row's end are worst values."""

    order: Order
    table: pto.Tile
    width: int
    # Keys of 64 bits take long to make, and so are kept. A record holds their distance from `low`, from bit `shift` up.
    keys: pto.Tile | None
    low: int
    shift: int

    def line(self, position: int) -> pto.Tile:
        """Masking the position proves that it needs no check."""
        return (self.table if self.keys is None else self.keys)[position & LONGEST_ROW - 1, : self.width].copy()

    def keys_of(self, line: pto.Tile) -> pto.Tile:
        return keys_of(self.order, line) if self.keys is None else line

    def picked(self, positions: pto.Tile) -> pto.Tile:
        return self.keys_of(picked(self.table if self.keys is None else self.keys, positions))

    def least_key(self, first: int) -> pto.Tile:
        """Of a group. Floats are compared as they are, so that only one key is made."""
        a, b, c, d = lines = [self.line(first + member) for member in range(GROUP)]
        if a.dtype != F32:
            a, b, c, d = map(self.keys_of, lines)
        if a.dtype != F32 or not self.order.descending:
            least = pto.minimum(pto.minimum(a, b), pto.minimum(c, d))
            return self.keys_of(least) if a.dtype == F32 else least
        greatest = exchanged(exchanged(a, b)[1], exchanged(c, d)[1])[1]
        return self.keys_of(pto.where((a != a) | (b != b) | ((c != c) | (d != d)), math.nan, greatest))

    def records(self, keys: pto.Tile, positions: pto.Tile | int) -> pto.Tile:
        if self.order.key_type == I16:
            return widened(self.order, keys) << _POSITION_BITS | positions
        if self.order.key_type == I32:
            digits = widened(self.order, keys)
        else:
            digits = pto.minimum((keys - self.low).view(U64) >> self.shift, (1 << _DIGIT_BITS) - 1).view(I64)
        tags = positions.astype(I64) if isinstance(positions, pto.Tile) else positions
        return (digits << _POSITION_BITS | (tags | _EXPONENT)).view(F64)


def _field(order: Order, rows: pto.Tensor, limits: pto.Tile | None, width: int) -> Field:
    # An odd number of cache lines from one line to the next spreads them over the cache's sets.
    (count, n), room = rows.shape, width + 64 // rows.dtype.itemsize
    table = pto.load(rows.T, (LONGEST_ROW, room))
    table.set_valid(LONGEST_ROW, room)
    worst = worst_like(order, table[0, :width])
    for position in range(n if count == width else 0, _rounded_up(n, WAYS)):
        kept = count if position < n else 0
        table[position, kept:width] = worst[:, kept:]
    if limits is not None:  # What lies past a row's length becomes the worst value, and so loses even its ties.
        for position in range(n):
            table[position, :width] = pto.where(limits > position, table[position, :width], worst)
    if order.key_type != I64:
        return Field(order, table, width, None, 0, 0)
    keys = keys_of(order, table[: _rounded_up(n, WAYS), :width])
    # The last key is beyond the range, and gets the last digit.
    least, greatest = keys.min(axis=0), pto.where(keys == order.last, order.first, keys).max(axis=0)
    low = least.min()
    span = distance(low, max(greatest.max(), low))
    return Field(order, table, width, keys, low, max(((span >> 1) + 1).bit_length() + 1 - _DIGIT_BITS, 0))


def _enter(players: pto.Tile, field: Field, chosen: pto.Tile, number: int, round_: int, grouped: int) -> None:
    """Write a round's record of this number in each lane. `chosen` has the positions that won the last round."""
    slot = number % WAYS
    if round_ == _GROUPS:
        players[slot] = field.records(field.least_key(number * GROUP), number * GROUP)
    elif round_ == _POSITIONS:
        players[slot] = field.records(pto.full(field.width, 0, field.order.key_type), chosen[number])
    elif grouped:
        positions = chosen[number // GROUP] + number % GROUP
        players[slot] = field.records(field.picked(positions), positions)
    else:
        players[slot] = field.records(field.keys_of(field.line(number)), number)


def _matches(bank: pto.Tile, players: pto.Tile) -> list[tuple[pto.Tile, pto.Tile]]:
    """The winner and loser of each pair, when the best of one sorted eight meets the worst of the other."""
    return [exchanged(*pair) for pair in zip(lines_of(bank, _EIGHT), lines_of(players, _EIGHT[::-1]), strict=True)]


def _play(field: Field, chosen: pto.Tile, entrants: int, round_: int, grouped: int, coming: pto.Tensor) -> None:
    """Leave the positions of the least records in `chosen`, in order. The first round fetches the `coming` rows."""
    k, record_type = chosen.valid_rows, I32 if field.order.key_type == I16 else F64
    nobody = 2.0 if record_type == F64 else 2**31 - 1
    # The banks, and after them the eight records that are on their way to each.
    pool, fresh = pto.Tile(record_type, (2 * MOST_K, field.width)), pto.Tile(record_type, (WAYS, field.width))

    def bound_for(top: int, first: int) -> pto.Tile:
        """Records that reach an empty bank go straight into it."""
        start = top if top == first else MOST_K + top
        return pool[start : start + WAYS]

    for first in range(0, entrants, WAYS):
        if round_ == (_GROUPS if grouped else _MEMBERS):
            fetch_part(coming, first // WAYS, (entrants + WAYS - 1) // WAYS)
        for way in range(WAYS):
            if first + way < entrants:
                _enter(fresh, field, chosen, first + way, round_, grouped)
            else:
                fresh[way] = nobody
        write_ordered(bound_for(0, first), _EIGHT, lines_of(fresh, _EIGHT), SORT)
        for top in range(0, min(first, k), WAYS):
            bank, eight = pool[top : top + WAYS], bound_for(top, first)
            if top + WAYS < k:
                write_ordered(
                    bound_for(top + WAYS, first), _EIGHT, [loser for _, loser in _matches(bank, eight)], MERGE
                )
            write_ordered(bank, _EIGHT, [winner for winner, _ in _matches(bank, eight)], MERGE)
    chosen[:, :] = columns_of(pool[:k].view(signed(record_type)), _POSITION_BITS)


def _mistakes(field: Field, chosen: pto.Tile, n: int) -> pto.Tile:
    """Not 0 in the lanes whose chosen keys are out of order, or pass over a better one."""
    assert field.keys is not None
    k, keys = chosen.valid_rows, field.picked(chosen)
    last = keys[k - 1].copy()
    mistakes = (keys[1:] < keys[: k - 1, :]).sum(axis=0) if k > 1 else pto.full_like(last, 0, I32)
    if k < n:
        mistakes |= (field.keys < last).sum(axis=0) - (keys < last).sum(axis=0)
    return mistakes


def _choose_alone(order: Order, row: pto.Tensor, chosen: pto.Tile, lane: int) -> None:
    """Take out the least keys of one row, again and again."""
    keys = keys_of(order, pto.load(row, LONGEST_ROW))
    positions, slot, slots = pto.arange_like(keys), 0, min(chosen.valid_rows, row.shape[0])
    while slot < slots:
        is_least = keys == keys.min()
        found, keys, positions = positions[is_least], keys[~is_least], positions[~is_least]
        for tie in range(min(found.valid_cols, slots - slot)):
            chosen[slot + tie, lane] = found[0, tie]
        slot += found.valid_cols


@pto.kernel
def top_k_across(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor | None,
    k: int,
    grouped: int,
    ordered: int,
    descending: pto.Const[bool],
    width: pto.Const[int],
) -> None:
    """Takes `width` rows at a time. `grouped` needs k groups. Either result may be empty, and is then not made."""
    order, n = order_of(x.dtype, descending), x.shape[2]
    for outer, lanes in my_blocks(x, width):
        rows = x[outer, lanes]
        limits = None if lengths is None else pto.full(width, 0, I32)
        if limits is not None and lengths is not None:
            limits[:, : rows.shape[0]] = pto.load(lengths[outer, lanes], width).astype(I32)
        field, chosen = _field(order, rows, limits, width), pto.Tile(I32, (MOST_K, width))
        chosen.set_valid(k, width)
        for round_ in range(_GROUPS if grouped else _MEMBERS, _POSITIONS if ordered else _POSITIONS + 1):
            members = k * GROUP if grouped else n
            entrants = (n + GROUP - 1) // GROUP if round_ == _GROUPS else members if round_ == _MEMBERS else k
            _play(field, chosen, entrants, round_, grouped, next_block(x, outer, lanes))
            if order.key_type == I64 and round_ == _MEMBERS and field.shift:
                mistakes = _mistakes(field, chosen, n)
                for lane in range(rows.shape[0] if (mistakes != 0).any() else 0):
                    if mistakes[0, lane]:
                        _choose_alone(order, rows[lane, : n if limits is None else limits[0, lane]], chosen, lane)
        chosen.set_valid(k, rows.shape[0])
        if values.shape[0]:
            pto.store(values[outer, lanes].T, picked(field.table, chosen))
        if indices.shape[0]:
            positions = chosen if limits is None else pto.where(limits[:, : rows.shape[0]] > chosen, chosen, -1)
            pto.store(indices[outer, lanes].T, positions.astype(I64))
