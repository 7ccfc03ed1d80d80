"""`ptokit.topk`, `sort`, `kthvalue`, `median` and `nanmedian` of a tile, along each of its valid rows.

Results are tiles with the same rows, and int32 indices. Where a row has too few valid columns to fill a slot, that
gets index -1 and the worst value.
"""

from typing import Any

import ptokit.lang as pto
from ptokit.dtypes import FLOAT8S, I32, DType
from ptokit.selection import radix
from ptokit.selection.contract import Nans, Order, keys_of, lower_middle, worst_like
from ptokit.selection.plans import Selection
from ptokit.selection.sort import rank_in_tile
from ptokit.selection.tuning import Tuning

MOST_PICKS = 16  # Up to here, finding the least key of all rows k times is quicker than sorting each row.


def _tuning(target: str | None, dtype: DType, columns: int, axis: Any, **unused: Any) -> Tuning:
    """Check a call, and choose the sizes. A chip sorts a row in less time than its radix rounds would take."""
    if axis not in (-1, 1):
        raise ValueError(f"a tile is selected from along its rows, not along axis {axis}; transpose it with .T")
    if dtype in FLOAT8S:
        raise TypeError(f"ptokit selects among integers, bools and 16- to 64-bit floats, not {dtype}; use .astype()")
    if dtype.itemsize <= 2 and columns > 1 << 16:
        raise ValueError(f"a tile of {dtype} is selected from in at most 65536 columns, not {columns}; use .astype()")
    for name, value in unused.items():
        if value is not None:
            raise ValueError(f"{name}= has no meaning for a tile; leave it out")
    return Tuning(columns) if target is None else Tuning(columns, few=columns, narrowest=I32)


def _checked_k(k: int, least: int, columns: int) -> int:
    if not isinstance(k, int) or not least <= k <= columns:
        raise ValueError(f"k must be an integer from {least} to {columns}, the tile's columns, not {k!r}")
    return k


def _slots(x: pto.Tile, count: int, capacity: int) -> pto.Tile:
    slots = pto.full((x.shape[0], max(capacity, 1)), 0, I32)
    slots.set_valid(x.valid_rows, count)
    return slots


def _by_picking(keys: pto.Tile, taken: int, k: int, columns: pto.Tile) -> pto.Tile:
    """Take the first of each row's least keys, k times. `taken` is beyond every key."""
    keys, numbers, slots = keys.copy(), pto.arange_like(keys), pto.arange_like(columns)
    for slot in range(min(k, keys.valid_cols)):
        least = keys.argmin(axis=1)
        columns = pto.where(slots == slot, least, columns)
        keys = pto.where(numbers == least, taken, keys)
    return columns


def _by_sorting(order: Order, keys: pto.Tile, columns: pto.Tile, tuning: Tuning) -> pto.Tile:
    count = min(columns.valid_cols, keys.valid_cols)
    for row in range(keys.valid_rows if count else 0):
        columns[row, :count] = tuning.stable_order(order, keys[row].copy(), count)
    return columns


def _selection(order: Order, x: pto.Tile, columns: pto.Tile, filled: pto.Mask) -> Selection:
    """The elements at each row's columns, in the slots that the mask says are filled."""
    values = worst_like(order, columns)
    if x.valid_cols:
        offsets = columns
        if x.shape[0] > 1:
            offsets = columns + (pto.arange(x.shape[0], I32) * x.shape[1])[:, : x.valid_rows].T
        found = values.copy()
        pto.TGATHER(found, x, offsets)
        values = pto.where(filled, found, values)
    return Selection(values, pto.where(filled, columns, -1))


def topk(
    x: pto.Tile,
    k: pto.Const[int],
    axis: int = -1,
    *,
    largest: pto.Const[bool] = True,
    sorted: pto.Const[bool] = True,
    lengths: Any = None,
    groups: None = None,
    backend: None = None,
) -> Selection:
    """`lengths` is a number, or a tile of one column. The results are sorted even if they need not be."""
    tuning = _tuning(pto.target(), x.dtype, x.shape[1], axis, groups=groups, backend=backend)
    order, columns = tuning.order(x.dtype, bool(largest)), _slots(x, _checked_k(k, 0, x.shape[1]), k)
    limit: Any = x.valid_cols
    keys = keys_of(order, x).astype(order.wide_type)
    if lengths is not None:
        limit = pto.minimum(lengths.astype(I32) if isinstance(lengths, pto.Tile) else lengths, limit)
        keys = pto.where(pto.arange_like(keys) < limit, keys, order.last)
    if k <= MOST_PICKS and (order.infinity or x.dtype.itemsize <= 2):  # Wider integers leave no key to spare.
        columns = _by_picking(keys, order.last + 1, k, columns)
    else:
        columns = _by_sorting(order, keys, columns, tuning)
    return _selection(order, x, columns, pto.arange_like(columns) < limit)


def sort(x: pto.Tile, axis: int = -1, *, descending: pto.Const[bool] = False, backend: None = None) -> Selection:
    tuning = _tuning(pto.target(), x.dtype, x.shape[1], axis, backend=backend)
    order = tuning.order(x.dtype, bool(descending))
    columns = _by_sorting(order, keys_of(order, x), pto.full_like(x, 0, I32), tuning)
    return _selection(order, x, columns, columns >= 0)


def _one_rank(x: pto.Tile, rank: int, nans: Nans, axis: int, **unused: Any) -> Selection:
    tuning = _tuning(pto.target(), x.dtype, x.shape[1], axis, **unused)
    order, columns = tuning.order(x.dtype), _slots(x, 1, 1)
    for row in range(x.valid_rows if rank < x.valid_cols else 0):
        values = x[row].copy()
        keys = keys_of(order, values).astype(order.wide_type)
        columns[row, 0] = radix.select(order, keys, rank_in_tile(order, values, rank, nans), tuning)[1]
    return _selection(order, x, columns, pto.full_like(columns, rank) < x.valid_cols)


def kthvalue(
    x: pto.Tile, k: pto.Const[int], axis: int = -1, *, keepdims: bool = False, groups: None = None, backend: None = None
) -> Selection:
    """A tile always has two axes, so the results are one column whatever `keepdims` says."""
    return _one_rank(x, _checked_k(k, 1, x.shape[1]) - 1, Nans.ORDERED, axis, groups=groups, backend=backend)


def median(
    x: pto.Tile, axis: int = -1, *, keepdims: bool = False, groups: None = None, backend: None = None
) -> Selection:
    return _one_rank(x, lower_middle(x.valid_cols), Nans.PROPAGATE, axis, groups=groups, backend=backend)


def nanmedian(
    x: pto.Tile, axis: int = -1, *, keepdims: bool = False, groups: None = None, backend: None = None
) -> Selection:
    return _one_rank(x, lower_middle(x.valid_cols), Nans.MEDIAN_OF_REST, axis, groups=groups, backend=backend)
