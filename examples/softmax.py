"""Softmax along the rows of a float32 matrix, with one row on chip at a time."""

import numpy as np

import ptokit
import ptokit.lang as pto

LANES = 64


@pto.kernel
def softmax_kernel(out: pto.Tensor, x: pto.Tensor, width: pto.Const[int]):
    """`width` is a multiple of LANES, and no less than the length of a row."""
    row = pto.Tile(np.float32, (1, width), pad=pto.PadValue.Zero)
    folded, lanes = pto.Tile(np.float32, (width // LANES, LANES)), pto.Tile(np.float32, (1, LANES))
    # The chips want 32 bytes in a column, of which one element is used.
    peak, total = pto.Tile(np.float32, (8, 1)), pto.Tile(np.float32, (8, 1))
    row.set_valid(1, x.shape[1])
    peak.set_valid(1, 1)
    total.set_valid(1, 1)
    for r in range(pto.core_id(), x.shape[0], pto.core_count()):
        pto.TLOAD(row, x[r])
        pto.TROWMAX(peak, row)
        pto.TROWEXPANDEXPDIF(row, row, peak)
        # A float TROWSUM adds in order, one element at a time. Summing columns first keeps every lane busy.
        pto.TFILLPAD_INPLACE(row, row)
        pto.TRESHAPE(folded, row)
        pto.TCOLSUM(lanes, folded)
        pto.TROWSUM(total, lanes)
        pto.TMULS(row, row, 1 / total[0, 0])
        pto.TSTORE(out[r], row)


def softmax(x, out=None, cores=None, **launch):
    """`launch` holds the `backend` and `target` of `Kernel.run`. By default there is a core for each thread."""
    out = np.empty(x.shape, np.float32) if out is None else out
    if x.size:
        width = max(LANES, 1 << (x.shape[1] - 1).bit_length())
        softmax_kernel.run(out, x, width, cores=ptokit.get_num_threads() if cores is None else cores, **launch)
    return out


if __name__ == "__main__":
    logits = np.random.default_rng(0).normal(size=(100, 1000)).astype(np.float32)
    exact = np.exp(logits.astype(np.float64))
    exact /= exact.sum(axis=1, keepdims=True)
    for backend, target in (("sim", "a5"), ("cpu", None)):
        error = np.abs(softmax(logits, backend=backend, target=target, cores=2) / exact - 1).max()
        print(f"{backend}: greatest relative error {error:.1e}")
