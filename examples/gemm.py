"""A tiled matrix product. The compiler brings the factors to the cube unit, and keeps the sum in its accumulator."""

import numpy as np

import ptokit.lang as pto

M, N, K = 128, 128, 64


def product(a: pto.Tensor, b: pto.Tensor, start: int):
    stop = min(start + K, a.shape[1])
    return pto.load(a[:, start:stop], (M, K)) @ pto.load(b[start:stop, :], (K, N))


@pto.kernel
def gemm_kernel(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    """The cores share out the blocks of `out`."""
    down, across = (out.shape[0] + M - 1) // M, (out.shape[1] + N - 1) // N
    for block in range(pto.core_id(), down * across, pto.core_count()):
        row, col = block // across * M, block % across * N
        rows, cols = slice(row, min(row + M, out.shape[0])), slice(col, min(col + N, out.shape[1]))
        total = product(a[rows], b[:, cols], 0)
        for start in range(K, a.shape[1], K):
            total += product(a[rows], b[:, cols], start)
        pto.store(out[rows, cols], total)


def gemm(a, b, **launch):
    """a @ b: int32 from int8, and float32 from float16, bfloat16 or float32."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    out = np.zeros((a.shape[0], b.shape[1]), np.int32 if a.dtype == np.int8 else np.float32)
    if a.shape[1]:  # A chip has no product of depth 0.
        gemm_kernel.run(out, a, b, **launch)
    return out


if __name__ == "__main__":
    random = np.random.default_rng(0)
    left, right = random.normal(size=(200, 300)).astype(np.float16), random.normal(size=(300, 150)).astype(np.float16)
    exact = left.astype(np.float64) @ right.astype(np.float64)
    for backend, target in (("sim", "a2a3"), ("cpu", None)):
        error = np.abs(gemm(left, right, backend=backend, target=target, cores=2) - exact).max()
        print(f"{backend}: greatest error {error:.1e}")
