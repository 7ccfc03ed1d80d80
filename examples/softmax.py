"""Softmax along the rows of a float32 matrix, with one row on chip at a time."""

import numpy as np

import ptokit
import ptokit.lang as pto


@pto.kernel
def softmax_kernel(out: pto.Tensor, x: pto.Tensor, width: pto.Const[int]):
    """`width` is no less than the length of a row."""
    for r in range(pto.core_id(), x.shape[0], pto.core_count()):
        row = pto.load(x[r], (1, width))
        powers = pto.exp(row - row.max(axis=1))
        pto.store(out[r], powers * (1 / powers.sum(axis=1)))


def softmax(x, out=None, cores=None, **launch):
    """`launch` holds the `backend` and `target` of `Kernel.run`. By default there is a core for each thread."""
    out = np.empty(x.shape, np.float32) if out is None else out
    if x.size:
        width = max(64, 1 << (x.shape[1] - 1).bit_length())  # Rows of like lengths share their code.
        softmax_kernel.run(out, x, width, cores=ptokit.get_num_threads() if cores is None else cores, **launch)
    return out


if __name__ == "__main__":
    logits = np.random.default_rng(0).normal(size=(100, 1000)).astype(np.float32)
    exact = np.exp(logits.astype(np.float64))
    exact /= exact.sum(axis=1, keepdims=True)
    for backend, target in (("sim", "a5"), ("cpu", None)):
        error = np.abs(softmax(logits, backend=backend, target=target, cores=2) / exact - 1).max()
        print(f"{backend}: greatest relative error {error:.1e}")
