"""The best few of short rows, many to a tile: one search of every row for each of the k."""

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.selection.contract import keys_of, order_of
from ptokit.selection.targets.ascend.scores import GREATEST
from ptokit.selection.targets.ascend.short_rows import row_tiles
from ptokit.selection.targets.ascend.sizes import Spec

TILE = 8192
WIDTHS = (128, 256, 512, 1024)
MOST = 32
TAKEN = GREATEST  # It comes after every key, so the route leaves out the types that have this one.


def _taken(descending: bool) -> int:
    return ~TAKEN if descending else TAKEN


def _picked(keys: pto.Tile, k: int, descending: bool) -> pto.Tile:
    """The offsets in the tile of each row's k best keys, in order. A search gives a tie to the lowest column."""
    offsets = pto.Tile(I32, (keys.shape[0], MOST))
    offsets.set_valid(keys.valid_rows, k)
    for slot in range(k):
        best = keys.argmax(axis=1) if descending else keys.argmin(axis=1)
        for row in range(keys.valid_rows):
            column = best[row, 0]
            keys[row, column], offsets[row, slot] = _taken(descending), row * keys.shape[1] + column
    return offsets


@pto.kernel
def repeated_argmax(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    height: int,
    spec: pto.Const[Spec],
    width: pto.Const[int],
) -> None:
    """The best k of `height` rows at a time, for k up to MOST."""
    k, shape = values.shape[2], (TILE // width, width)
    for outer, rows in row_tiles(x.shape[0], x.shape[1], height):
        elements = pto.load(x[outer, rows], shape)
        keys = keys_of(
            order_of(spec.order.dtype, narrowest=I32), elements
        ).copy()  # Ascending, which spares an instruction.
        if spec.ragged:
            ends = pto.load(lengths[outer, rows], (shape[0], 1))
            keys = pto.where(pto.arange_like(keys) < ends, keys, _taken(spec.order.descending))
        offsets = _picked(keys, k, spec.order.descending)
        chosen, columns = pto.Tile(elements.dtype, offsets.shape), offsets & width - 1
        chosen.set_valid(offsets.valid_rows, k)
        pto.TGATHER(chosen, elements, offsets)
        if spec.ragged:
            inside = pto.arange_like(offsets) < ends
            chosen, columns = pto.where(inside, chosen, spec.order.worst), pto.where(inside, columns, -1)
        pto.store(values[outer, rows], chosen)
        pto.store(indices[outer, rows], columns.astype(indices.dtype))
