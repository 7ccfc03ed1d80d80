"""Where linear quantiles lie in rows whose NaNs do not count, found by a kernel so that the host need not look."""

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.selection import methods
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
        last = max(numbers - 1, 0)
        position, shares = methods.located(methods.TILES, "linear", fractions, pto.full_like(fractions, last + 1), last)
        lower = position.astype(I64)
        pto.store(weights[at], shares)
        pto.store(ranks[at][:, 0], lower)
        pto.store(ranks[at][:, 1], pto.where(shares > 0, lower + 1, lower))
        empty += numbers == 0
    empties[0] = empty
