"""Sorts of rows that have only a few values: count each by comparing, and write it so often."""

import ptokit.lang as pto
from ptokit.dtypes import I64, signed
from ptokit.selection.contract import Order, keys_of, order_of, values_of
from ptokit.selection.rows import Row, share, undefined
from ptokit.selection.targets.cpu.outputs import Outputs

MOST = 24
LEAST_ROW = 1024
_GLANCE = 256
_CHUNK = 2048


def likely_keys(order: Order, row: Row) -> pto.Tile:
    """The keys in a row's first elements, in order, or none if they are many."""
    keys, found, count = keys_of(order, row.load(0, _GLANCE, _GLANCE)), pto.Tile(order.key_type, (1, MOST)), 0
    if ((keys == keys[0, 0]) | (keys == keys[0, _GLANCE // 2])).sum(axis=1)[0, 0] > _GLANCE // MOST:
        left = keys.copy()
        while left.valid_cols and count < MOST:
            found[0, count] = left.min(axis=1)[0, 0]
            left, count = left[left != found[0, count]], count + 1
        count = 0 if left.valid_cols else count
    found.set_valid(1, count)
    return found


def counts_of(order: Order, row: Row, keys: pto.Tile) -> pto.Tile:
    """How many elements have the very bits of each key's value, which a negative zero has not."""
    counts, wanted = pto.full_like(keys, 0, I64), values_of(order, keys).view(signed(order.dtype))
    for _, values in row.chunks(_CHUNK):
        for number in range(keys.valid_cols):
            counts[0, number] += (values.view(wanted.dtype) == wanted[0, number]).sum(axis=1)[0, 0]
    return counts


def repeat(order: Order, outputs: Outputs, keys: pto.Tile, counts: pto.Tile, first: int, stop: int) -> None:
    """Fill some slots of the sorted row."""
    wanted, start = values_of(order, keys).view(signed(order.dtype)), 0
    for number in range(keys.valid_cols):
        end = min(start + counts[0, number], stop)
        for slot in range(max(start, first), end, _CHUNK):
            same = pto.full_like(undefined(wanted.dtype, _CHUNK, min(_CHUNK, end - slot)), wanted[0, number])
            outputs.put_values(slot, same.view(order.dtype))
        start = end


def sort_if_few(order: Order, outputs: Outputs, row: Row, first: int, stop: int) -> bool:
    """Fill some slots of the sorted row's values, if it is of this kind."""
    if row.length < LEAST_ROW or order.dtype.itemsize == 1:
        return False
    keys = likely_keys(order, row)
    if not keys.valid_cols:
        return False
    counts = counts_of(order, row, keys)
    if counts.sum(axis=1)[0, 0] != row.length:
        return False
    repeat(order, outputs, keys, counts, first, stop)
    return True


@pto.kernel
def count_keys(counts: pto.Tensor, x: pto.Tensor, keys: pto.Tensor, descending: pto.Const[bool]) -> None:
    """counts[core, key], for each core's share of a row."""
    segment = Row(x).part(*share(x.shape[0]))
    pto.store(counts[pto.core_id()], counts_of(order_of(x.dtype, descending), segment, pto.load(keys, MOST)))


@pto.kernel
def repeat_counted(values: pto.Tensor, keys: pto.Tensor, counts: pto.Tensor, descending: pto.Const[bool]) -> None:
    order, outputs = order_of(values.dtype, descending), Outputs(values, values, (0, 0))
    repeat(order, outputs, pto.load(keys, MOST), pto.load(counts, MOST), *share(values.shape[2]))


@pto.kernel
def list_positions(
    indices: pto.Tensor,
    x: pto.Tensor,
    keys: pto.Tensor,
    starts: pto.Tensor,
    counts: pto.Tensor,
    descending: pto.Const[bool],
) -> None:
    """Write counts[core, key] positions from starts[core, key] on."""
    order, slots = order_of(x.dtype, descending), pto.load(starts[pto.core_id()], MOST)
    wanted, ends = (
        values_of(order, pto.load(keys, MOST)).view(signed(x.dtype)),
        slots + pto.load(counts[pto.core_id()], MOST),
    )
    for part in Row(x).part(*share(x.shape[0])).parts(_CHUNK):
        for number in range(keys.shape[0]):
            read, slot = part.values(_CHUNK), slots[0, number]
            columns = pto.arange_like(read)[read.view(wanted.dtype) == wanted[0, number]]
            pto.store(indices[slot : slot + columns.valid_cols], columns.astype(I64) + part.start)
            slots[0, number] += columns.valid_cols
    assert (slots != ends).sum(axis=1)[0, 0] == 0, "two counts of one segment differ"
