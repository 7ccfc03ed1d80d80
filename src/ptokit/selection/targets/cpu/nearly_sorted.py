"""Sorts of long rows that are nearly in order, or nearly in the opposite one.

Keys from the borders of a row's blocks serve as *fences*, between which nearly all of a block's keys lie. The others
are *strays*. They are sorted by themselves, and then each block is merged with those that belong between its fences.
A block has the keys after the fence before it, up to its own. Blocks are numbered in the order of the result.
"""

from __future__ import annotations

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device, InputChanged
from ptokit.dtypes import I32, I64, Array
from ptokit.selection import calls, records
from ptokit.selection.contract import Order, keys_of, order_of, sieve
from ptokit.selection.plans import Best
from ptokit.selection.rows import Row, share, undefined
from ptokit.selection.targets.cpu.outputs import Outputs
from ptokit.selection.targets.cpu.short_records import stable_order
from ptokit.selection.targets.cpu.sizes import cores_for

BLOCK = 2048
_JURY = 9  # Keys whose median is a fence, so that a stray is seldom one.
BYTES_PER_STRAY = 64


def _block(x: pto.Tensor, number: int, direction: int) -> Row:
    start = (number if direction > 0 else (x.shape[0] - 1) // BLOCK - number) * BLOCK
    return Row(x).part(start, min(start + BLOCK, x.shape[0]))


def _columns(order: Order, block: Row, fences: pto.Tensor, number: int, strays: bool) -> pto.Tile:
    """Those of a block's strays, or else of its other keys."""
    after = fences[max(number - 1, 0)]
    if number and after == fences[number]:
        return pto.arange_like(undefined(I32, BLOCK, block.length if strays else 0))
    test, read = sieve(order, after + 1 if number else order.first, fences[number]), block.values(BLOCK)
    inside = test.sides(read)[1]
    return pto.arange_like(read)[~inside if strays else inside]


@pto.kernel
def find_fences(fences: pto.Tensor, x: pto.Tensor, direction: int, descending: pto.Const[bool]) -> None:
    for number in range(*share(fences.shape[0])):
        border = _block(x, number + (direction > 0), direction).start
        jury = Row(x).load(max(min(border - _JURY // 2, x.shape[0] - _JURY), 0), _JURY, 16)
        keys = keys_of(order_of(x.dtype, descending), jury)
        for member in range(_JURY):
            below, ties = ((keys < keys[0, member]).sum(axis=1)[0, 0], (keys == keys[0, member]).sum(axis=1)[0, 0])
            if below <= _JURY // 2 < below + ties:
                fences[number] = keys[0, member]


@pto.kernel
def find_strays(
    positions: pto.Tensor,
    keys: pto.Tensor,
    staying: pto.Tensor,
    counts: pto.Tensor,
    x: pto.Tensor,
    fences: pto.Tensor,
    direction: int,
    descending: pto.Const[bool],
) -> None:
    """Each core lists its share's in the row's order. It gives up if they are too many, and then counts -1."""
    order, core, count = order_of(x.dtype, descending), pto.core_id(), 0
    for place in range(*share(fences.shape[0])):
        number = place if direction > 0 else fences.shape[0] - 1 - place
        block = _block(x, number, direction)
        found = _columns(order, block, fences, number, True)
        slots = slice(count, count + found.valid_cols)
        if slots.stop > positions.shape[1]:
            count = -1
            break
        pto.store(positions[core, slots], found.astype(I64) + block.start)
        pto.store(keys[core, slots], keys_of(order, block.gather(found)))
        staying[number], count = block.length - found.valid_cols, slots.stop
    counts[core] = count


def _place_among(keys: pto.Tile, key: int, after_ties: bool) -> int:
    place = 0
    for level in range(keys.valid_cols.bit_length() - 1, -1, -1):
        further = min(place + (1 << level), keys.valid_cols)
        other = keys[0, further - 1]
        place += (further - place) & -int((other < key) | ((other == key) & after_ties))
    return place


@pto.kernel
def merge_blocks(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    fences: pto.Tensor,
    bounds: pto.Tensor,
    positions: pto.Tensor,
    stray_keys: pto.Tensor,
    direction: int,
    descending: pto.Const[bool],
) -> None:
    """A block fills the slots from bounds[0, block] to the next, with the sorted strays from bounds[1, block] on."""
    order, outputs = order_of(x.dtype, descending), Outputs(values, indices, (0, 0))
    for number in range(*share(fences.shape[0])):
        block = _block(x, number, direction)
        columns = _columns(order, block, fences, number, False)
        keys = keys_of(order, block.gather(columns))
        if keys.valid_cols > 1 and not records.rises(keys, strictly=False):
            moves = stable_order(order, keys)
            columns, keys = columns[moves], keys[moves]
        slot, done, last = bounds[0, number], 0, bounds[1, number + 1]
        for stray in range(bounds[1, number], last + 1):
            place = keys.valid_cols
            if stray < last:
                place = _place_among(keys, stray_keys[stray], positions[stray] > block.start)
            if place > done:
                outputs.take(slot, block, columns[:, done:place])
                slot, done = slot + place - done, place
            if stray < last:
                outputs.take_one(slot, Row(x), positions[stray])
                slot += 1
        assert slot == bounds[0, number + 1], "two counts of one block differ"


def sort_if_near(
    device: Device, values: Array, indices: Array, x: Array, descending: bool, direction: int, room: int, threads: int
) -> bool:
    """Fill outputs with three axes, unless there are more than `room` strays."""
    order, blocks = order_of(x.dtype, descending), -(-x.size // BLOCK)
    cores, fences = cores_for(4 * x.size, blocks, threads), np.full(blocks, order.last, order.key_type)
    device.launch(
        find_fences, cores_for(256 * blocks, blocks, threads), fences[:-1], x, direction, descending=descending
    )
    np.maximum.accumulate(fences, out=fences)

    shape, staying = (min(cores, threads), room // min(cores, threads)), np.empty(blocks, I64)
    lists, counts = (np.empty(shape, I64), np.empty(shape, order.key_type)), np.empty(shape[0], I64)
    device.launch(find_strays, shape[0], *lists, staying, counts, x, fences, direction, descending=descending)
    if counts.min() < 0:
        return False
    positions, keys = (np.concatenate([row[:count] for row, count in zip(rows, counts, strict=True)]) for rows in lists)
    del lists
    _, moves = calls.along(device, Best(keys.size, descending), x[positions], 0, keys.size)
    positions, keys = positions[moves], keys[moves]

    bounds = np.zeros((2, blocks + 1), I64)
    bounds[1, 1:] = keys.searchsorted(fences, "right")
    bounds[0, 1:] = bounds[1, 1:] + staying.cumsum()
    if bounds[0, -1] != x.size:
        raise InputChanged
    arguments = (values, indices, x, fences, bounds, positions, keys, direction)
    device.launch(merge_blocks, cores, *arguments, descending=descending)
    return True
