"""A tiled matrix product. The compiler brings the factors to the cube unit, and keeps the sum in its accumulator."""

import math

import numpy as np

import ptokit.lang as pto

M, N, K = 128, 128, 64  # Blocks that fit a chip's buffers.
# A CPU reads the factors where they lie, so only the block of sums needs room. With few rows it is best wide.
CPU_BLOCKS, CPU_BLOCKS_OF_FEW_ROWS = (1024, 256, 16384), (24, 4096, 16384)


def product(a: pto.Tensor, b: pto.Tensor, start: int, room: tuple[int, int, int]):
    m, n, k = room
    stop = min(start + k, a.shape[1])
    return pto.load(a[:, start:stop], (m, k)) @ pto.load(b[start:stop, :], (k, n))


def by_blocks(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor, height: int, width: int, room: tuple[int, int, int]):
    """The cores share out the blocks of `out`."""
    down, across = (out.shape[0] + height - 1) // height, (out.shape[1] + width - 1) // width
    for block in range(pto.core_id(), down * across, pto.core_count()):
        row, col = block // across * height, block % across * width
        rows, cols = slice(row, min(row + height, out.shape[0])), slice(col, min(col + width, out.shape[1]))
        total = product(a[rows], b[:, cols], 0, room)
        for start in range(room[2], a.shape[1], room[2]):
            total += product(a[rows], b[:, cols], start, room)
        pto.store(out[rows, cols], total)


@pto.kernel
def gemm_kernel(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    by_blocks(out, a, b, M, N, (M, N, K))


@pto.kernel
def large_blocks_kernel(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor, height: int, width: int, room: pto.Const):
    by_blocks(out, a, b, height, width, room)


def equal_blocks(rows, cols, room, cores):
    """The height and width of blocks that fit the room, and of which each core gets as many."""
    down, across = math.ceil(rows / room[0]), math.ceil(cols / room[1])
    while down * across % max(cores, 1):
        down, across = (down + 1, across) if rows / down >= cols / across else (down, across + 1)
    return math.ceil(rows / down), 32 * math.ceil(cols / across / 32)


def gemm(a, b, backend="cpu", target=None, cores=1, **options):
    """a @ b: int32 from int8, and float32 from float16, bfloat16 or float32. Blocks of any size give the same bits."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    shape, dtype = (a.shape[0], b.shape[1]), np.int32 if a.dtype == np.int8 else np.float32
    if not a.size or not b.size:  # A chip has no product of depth 0.
        return np.zeros(shape, dtype)
    out = np.empty(shape, dtype)
    if backend == "cpu" and target is None:
        room = CPU_BLOCKS if shape[0] > CPU_BLOCKS_OF_FEW_ROWS[0] else CPU_BLOCKS_OF_FEW_ROWS
        large_blocks_kernel.run(out, a, b, *equal_blocks(*shape, room, cores), room, cores=cores, **options)
    else:
        gemm_kernel.run(out, a, b, backend=backend, target=target, cores=cores, **options)
    return out


if __name__ == "__main__":
    random = np.random.default_rng(0)
    left, right = random.normal(size=(200, 300)).astype(np.float16), random.normal(size=(300, 150)).astype(np.float16)
    exact = left.astype(np.float64) @ right.astype(np.float64)
    for backend, target in (("sim", "a2a3"), ("cpu", None)):
        error = np.abs(gemm(left, right, backend=backend, target=target, cores=2) - exact).max()
        print(f"{backend}: greatest error {error:.1e}")
