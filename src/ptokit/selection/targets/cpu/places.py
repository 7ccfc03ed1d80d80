"""Where linear quantiles lie in rows whose NaNs do not count, found by a kernel so that the host need not look."""

import ptokit.lang as pto
from ptokit.dtypes import I32, I64
from ptokit.selection.contract import order_of
from ptokit.selection.rows import Row, my_rows
from ptokit.selection.targets.cpu.sizes import CHUNK

MOST_QUANTILES = 512


@pto.kernel
def place_quantiles(ranks: pto.Tensor, weights: pto.Tensor, empties: pto.Tensor, x: pto.Tensor, q: pto.Tensor) -> None:
    """One core writes a pair of ranks and the second's weight for each row and q, and counts rows without numbers."""
    fractions, empty = pto.load(q, MOST_QUANTILES), 0
    for at in my_rows(x):
        _, numbers = Row(x[at]).census(order_of(x.dtype), CHUNK, True)
        positions = fractions * max(numbers - 1, 0)
        lower = positions.astype(I32, mode=pto.RoundMode.CAST_TRUNC)
        shares = positions - lower.astype(q.dtype)
        pto.store(weights[at], shares)
        pto.store(ranks[at][:, 0], lower.astype(I64))
        pto.store(ranks[at][:, 1], pto.where(shares > 0, lower + 1, lower).astype(I64))
        empty += numbers == 0
    empties[0] = empty
