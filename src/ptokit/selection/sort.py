"""Selection by sorting a row that fits on chip."""

import ptokit.lang as pto
from ptokit.selection.contract import Nans, Order, is_nan, keys_of, rank_among
from ptokit.selection.rows import Results, my_rows, row_at
from ptokit.selection.tuning import Tuning


@pto.kernel
def sort_rows(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Write as many of each row's first elements as the outputs hold."""
    order = tuning.order(x.dtype, descending)
    for at in my_rows(x):
        row, results = row_at(x, at, lengths), Results(values[at], indices[at])
        count = min(row.length, values.shape[2])
        if count:
            tile = row.values(tuning.capacity)
            columns = tuning.stable_order(order, keys_of(order, tile), count)
            results.put(0, tile[columns], columns)
        results.pad(order, count, min(tuning.chunk, tuning.capacity))


def rank_in_tile(order: Order, values: pto.Tile, rank: int, nans: Nans) -> int:
    """`rank_among`, for a row that one tile holds."""
    n = values.valid_cols
    return int(rank_among(nans, rank, n, n - is_nan(order, values).sum(axis=1)[0, 0] if order.counts_nans(nans) else n))
