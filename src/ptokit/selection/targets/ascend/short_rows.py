"""Short rows, many to a tile.

Each row is padded to a width of 32, 128 or 512, and the tile is then treated as one long row in which the merges
stop at that width.
"""

from collections.abc import Iterator

import ptokit.lang as pto
from ptokit.selection.contract import Nans, is_nan, keys_of, rank_among
from ptokit.selection.rows import undefined
from ptokit.selection.targets.ascend.scores import small_order, stable_order
from ptokit.selection.targets.ascend.sizes import Spec
from ptokit.selection.targets.ascend.tasks import as_returned

TILE = 4096


def _flat(rows: pto.Tile) -> pto.Tile:
    flat = undefined(rows.dtype, TILE, rows.valid_rows * rows.shape[1])
    pto.TRESHAPE(flat, rows)
    return flat


def _as_rows(flat: pto.Tile, width: int, cols: int) -> pto.Tile:
    rows = pto.Tile(flat.dtype, (TILE // width, width))
    rows.set_valid(flat.valid_cols // width, cols)
    pto.TRESHAPE(rows, flat)
    return rows


def _padded(rows: pto.Tile) -> pto.Tile:
    """The rows end to end, each filled up with zeros."""
    padded = pto.Tile(rows.dtype, rows.shape, pad=pto.PadValue.Zero)
    pto.TFILLPAD(padded, rows)
    padded.set_valid(rows.valid_rows, rows.shape[1])
    return _flat(padded)


def _spread(column: pto.Tile, width: int) -> pto.Tile:
    """Each row's number, in all of that row's places."""
    rows = pto.Tile(column.dtype, (TILE // width, width))
    rows.set_valid(column.valid_rows, width)
    pto.TROWEXPAND(rows, column)
    return _flat(rows)


def _ranks(spec: Spec, elements: pto.Tile, asked: pto.Tile, n: int, width: int) -> pto.Tile:
    assert spec.nans is not None
    if spec.nans is Nans.ORDERED:
        return asked
    numbers = pto.full_like(asked, n)
    if spec.counts_nans:
        nans = _as_rows(is_nan(spec.order, elements).astype(asked.dtype), width, n)
        numbers = _spread(n - nans.sum(axis=1), width)
    ranks: pto.Tile = rank_among(spec.nans, asked, n, numbers, pto.where)
    return ranks


def _store(array: pto.Tensor, flat: pto.Tile, width: int, across: bool) -> None:
    rows = _as_rows(flat, width, array.shape[0 if across else 1])
    pto.store(array, (rows.T if across else rows).astype(array.dtype))


def row_tiles(planes: int, rows: int, height: int) -> Iterator[tuple[int, slice]]:
    """The plane and the rows of each of this core's tiles."""
    tiles = (rows + height - 1) // height
    for task in range(pto.core_id(), planes * tiles, pto.core_count()):
        first = task % tiles * height
        yield task // tiles, slice(first, min(first + height, rows))


@pto.kernel
def short_rows(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    given: pto.Tensor,
    height: int,
    spec: pto.Const[Spec],
    width: pto.Const[int],
    across: pto.Const[bool],
) -> None:
    """Sort `height` rows at a time. If `across`, values, indices and x have their last two axes exchanged."""
    inner, n, count = x.shape[2 if across else 1], x.shape[1 if across else 2], values.shape[1 if across else 2]
    order, shape = spec.order, (TILE // width, width)
    for outer, rows in row_tiles(x.shape[0], inner, height):
        block = (outer, slice(None), rows) if across else (outer, rows)
        elements = _padded(pto.load(x[block], shape[::-1]).T if across else pto.load(x[block], shape))
        keys = keys_of(order, elements)
        places = pto.arange_like(keys) & width - 1
        inside = (
            places < _spread(pto.load(given[outer, rows], (shape[0], 1)), width) if spec.ragged else places <= n - 1
        )

        # Padding takes a key that no element's exceeds, and stands later, so it sorts last.
        keys = pto.where(inside, keys, order.last if order.dtype.itemsize < 4 else keys.max())
        columns = stable_order(order, keys, keys.valid_cols, width)
        if spec.nans is not None:
            ranks = _ranks(spec, elements, _padded(pto.load(given[outer, rows], shape)), n, width)
            columns = columns[columns & -width | ranks]
        elif spec.by_position:
            columns = columns[small_order(pto.where(places <= count - 1, columns, TILE), keys.valid_cols, width)]

        chosen, positions = as_returned(spec, elements[columns]), columns & width - 1
        if spec.ragged:
            chosen, positions = pto.where(inside, chosen, order.worst), pto.where(inside, positions, -1)
        _store(values[block], chosen, width, across)
        if spec.with_indices:
            _store(indices[block], positions, width, across)
