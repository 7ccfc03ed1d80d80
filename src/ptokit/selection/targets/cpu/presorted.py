"""Rows that are already in order, or in just the opposite one, and need only be copied."""

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.selection.contract import Order, keys_of, order_of
from ptokit.selection.rows import Row, share, undefined
from ptokit.selection.targets.cpu.outputs import Outputs

_GLANCE = 32  # Steps, which are enough to turn most rows away.
_CHUNK = 4096


def trend(order: Order, row: Row) -> int:
    """1 if no key is less than the one before it, -1 if each is, and otherwise 0."""
    steps, falls = 0, 0
    while steps < row.length - 1:
        count = min(_CHUNK if steps else _GLANCE, row.length - 1 - steps)
        earlier, later = (keys_of(order, row.load(steps + ahead, count, _CHUNK)) for ahead in (0, 1))
        steps, falls = steps + count, falls + (later < earlier).sum(axis=1)[0, 0]
        if 0 < falls < steps:
            return 0
    return -1 if falls else 1


def copy_along(outputs: Outputs, row: Row, direction: int, first: int, stop: int) -> None:
    """Fill some slots for a row with a `trend`."""
    for slot in range(first, stop, _CHUNK):
        count = min(_CHUNK, stop - slot)
        start = slot if direction > 0 else row.length - slot - count
        columns = pto.arange_like(undefined(I32, _CHUNK, count)) * direction + (0 if direction > 0 else count - 1)
        outputs.take(slot, row.part(start, start + count), columns)


@pto.kernel
def find_trends(trends: pto.Tensor, x: pto.Tensor, descending: pto.Const[bool]) -> None:
    """That of each core's share of a row's steps."""
    first, stop = share(x.shape[0] - 1)
    trends[pto.core_id()] = trend(order_of(x.dtype, descending), Row(x).part(first, stop + 1))


@pto.kernel
def copy_row(values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, direction: int) -> None:
    copy_along(Outputs(values, indices, (0, 0)), Row(x), direction, *share(max(values.shape[2], indices.shape[2])))
