"""A tiled matrix product on the cube unit: global memory to Mat, Mat to Left and Right, and sums in Acc."""

import numpy as np

import ptokit.lang as pto

M, N, K = 128, 128, 64


def stage(source: pto.Tensor, shape, loc):
    """A block of a matrix in an operand buffer, which only Mat can fill."""
    staged, operand = pto.Tile(source.dtype, shape, loc=pto.TileType.Mat), pto.Tile(source.dtype, shape, loc=loc)
    staged.set_valid(*source.shape)
    operand.set_valid(*source.shape)
    pto.TLOAD(staged, source)
    pto.TMOV(operand, staged)
    return operand


def factors(a: pto.Tensor, b: pto.Tensor, start):
    stop = min(start + K, a.shape[1])
    return stage(a[:, start:stop], (M, K), pto.TileType.Left), stage(b[start:stop, :], (K, N), pto.TileType.Right)


@pto.kernel
def gemm_kernel(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    """The cores share out the blocks of `out`."""
    total = pto.Tile(out.dtype, (M, N), loc=pto.TileType.Acc)
    down, across = (out.shape[0] + M - 1) // M, (out.shape[1] + N - 1) // N
    for block in range(pto.core_id(), down * across, pto.core_count()):
        row, col = block // across * M, block % across * N
        rows, cols = min(M, out.shape[0] - row), min(N, out.shape[1] - col)
        a_rows, b_cols = a[row : row + rows, :], b[:, col : col + cols]
        total.set_valid(rows, cols)
        pto.TMATMUL(total, *factors(a_rows, b_cols, 0))
        for start in range(K, a.shape[1], K):
            pto.TMATMUL_ACC(total, total, *factors(a_rows, b_cols, start))
        pto.TSTORE(out[row : row + rows, col : col + cols], total)


def gemm(a, b, **launch):
    """a @ b: int32 from int8, and float32 from float16, bfloat16 or float32."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    out = np.empty((a.shape[0], b.shape[1]), np.int32 if a.dtype == np.int8 else np.float32)
    gemm_kernel.run(out, a, b, **launch)
    return out


if __name__ == "__main__":
    random = np.random.default_rng(0)
    left, right = random.normal(size=(200, 300)).astype(np.float16), random.normal(size=(300, 150)).astype(np.float16)
    exact = left.astype(np.float64) @ right.astype(np.float64)
    for backend, target in (("sim", "a2a3"), ("cpu", None)):
        error = np.abs(gemm(left, right, backend=backend, target=target, cores=2) - exact).max()
        print(f"{backend}: greatest error {error:.1e}")
