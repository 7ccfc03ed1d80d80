"""Copy a matrix whose source and destination run along different axes, a block at a time."""

import ptokit.lang as pto
from ptokit.kernels import vectors as v


@pto.kernel
def transpose(dst: pto.Tensor, src: pto.Tensor, side: pto.Const[int]) -> None:
    across = (src.shape[1] + side - 1) // side
    for task in range(*v.share((src.shape[0] + side - 1) // side * across)):
        top, left = task // across * side, task % across * side
        rows, cols = min(side, src.shape[0] - top), min(side, src.shape[1] - left)
        block, turned = pto.Tile(src.dtype, (side, side)), pto.Tile(src.dtype, (side, side))
        block.set_valid(rows, cols)
        turned.set_valid(cols, rows)
        pto.TLOAD(block, src[top : top + rows, left : left + cols])
        pto.TTRANS(turned, block)
        pto.TSTORE(dst[left : left + cols, top : top + rows], turned)
