"""Lengths that the host has not seen, made safe for the routes."""

import ptokit.lang as pto
from ptokit.dtypes import I64, U64
from ptokit.selection.rows import my_blocks

LANES = 256


@pto.kernel
def clamp(clamped: pto.Tensor, lengths: pto.Tensor, n: int) -> None:
    """Integers of any type, with the axes (outer, inner), as int64 from 0 to n."""
    for outer, lanes in my_blocks(clamped, LANES):
        wide = pto.load(lengths[outer, lanes], LANES).astype(I64)
        pto.store(clamped[outer, lanes], pto.where(wide < 0, n if lengths.dtype == U64 else 0, pto.minimum(wide, n)))
