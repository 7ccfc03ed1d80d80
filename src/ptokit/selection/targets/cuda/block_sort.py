"""Two uses of a sort in shared memory, beside `sort.sort_rows`: to pick one rank, and to order top-k's winners."""

import ptokit.lang as pto
from ptokit.selection.contract import Nans, keys_of
from ptokit.selection.rows import Results, Row, my_rows
from ptokit.selection.sort import rank_in_tile
from ptokit.selection.tuning import Tuning


@pto.kernel
def sort_and_pick(
    values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, rank: int, nans: pto.Const[Nans], tuning: pto.Const[Tuning]
) -> None:
    order = tuning.order(x.dtype)
    for at in my_rows(x):
        row = Row(x[at])
        tile = row.values(tuning.capacity)
        sought = rank_in_tile(order, tile, rank, nans)
        position = tuning.stable_order(order, keys_of(order, tile), row.length)[0, sought]
        Results(values[at], indices[at]).take_one(0, row, position)


@pto.kernel
def sort_winners(
    values: pto.Tensor, indices: pto.Tensor, descending: pto.Const[bool], tuning: pto.Const[Tuning]
) -> None:
    """Sort results in place. Padding has the last key and comes last, so it stays there."""
    order = tuning.order(values.dtype, descending)
    for at in my_rows(values):
        keys = keys_of(order, pto.load(values[at], tuning.capacity))
        columns = tuning.stable_order(order, keys, keys.valid_cols)
        for results in (values[at], indices[at]):
            pto.store(results, results[columns])
