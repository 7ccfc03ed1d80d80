"""Where quantiles lie in each row, found on the GPU so that the host neither reads a count nor sends a table."""

from __future__ import annotations

import ptokit.lang as pto
from ptokit.dtypes import F64, I64, DType
from ptokit.selection import methods
from ptokit.selection.contract import order_of
from ptokit.selection.rows import my_blocks, my_segments, undefined

LANES = 64  # Two for each thread of a warp. With eight, their 64-bit counts and positions spill.
IN_ARGUMENTS = 8  # So many q need no tensor.


@pto.kernel
def count_numbers(counts: pto.Tensor, x: pto.Tensor, chunk: pto.Const[int]) -> None:
    """counts[outer, inner, segment] = how many of its elements are not NaN."""
    for at, number, segment in my_segments(x, counts.shape[2]):
        counts[at][number] = segment.census(order_of(x.dtype), chunk, True)[1]


@pto.kernel
def place(
    ranks: pto.Tensor,
    weights: pto.Tensor | None,
    totals: pto.Tensor,
    counts: pto.Tensor,
    n: int,
    q: pto.Tensor,
    q0: float,
    q1: float,
    q2: float,
    q3: float,
    q4: float,
    q5: float,
    q6: float,
    q7: float,
    method: pto.Const[str],
    dtype: pto.Const[DType],
) -> None:
    """As `methods.neighbours` in `dtype`, into ranks[quantile, row, the lower or the upper] and weights[quantile, row].

    A row has the sum of counts[row] numbers, or n if there are no counts. That goes to `totals`, unless it is empty.
    The quantiles are the float64 in `q`, or the arguments after it if it is empty.
    """
    for at, lanes in my_blocks(ranks, LANES):
        numbers, fraction = undefined(I64, LANES, lanes.stop - lanes.start), q0
        numbers[:, :] = 0 if counts.shape[1] else n
        for segment in range(counts.shape[1]):
            numbers += pto.load(counts[lanes, segment], LANES)
        if q.shape[0]:
            fraction = q[at]
        else:
            for number, given in enumerate((q1, q2, q3, q4, q5, q6, q7)):
                fraction = given if at == number + 1 else fraction
        last, fractions = pto.maximum(numbers - 1, 0), pto.full_like(numbers, fraction, F64).astype(dtype)
        position, share = methods.located(methods.TILES, method, fractions, numbers.astype(dtype), last)
        lower = pto.minimum(pto.maximum(position.astype(I64), 0), last)
        pto.store(ranks[at, lanes, 0], lower)
        if weights is not None:
            pto.store(ranks[at, lanes, 1], pto.where(share > 0, lower + 1, lower))
            pto.store(weights[at, lanes], share.astype(weights.dtype))
        if at == 0 and totals.shape[0]:
            pto.store(totals[lanes], numbers)
