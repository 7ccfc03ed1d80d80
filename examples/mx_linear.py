"""A linear layer in MXFP8. The vector cores quantise the activations, and the cube multiplies them by the weights."""

import ml_dtypes
import numpy as np

import ptokit.lang as pto

M, N, K = 128, 128, 256  # One product's sides.
ROWS, COLS = 16, 1024  # What is quantised at a time.
GROUP = 32
FP8 = ml_dtypes.float8_e4m3fn
Loc = pto.TileType


def quantise_rows(elements: pto.Tensor, scales: pto.Tensor, x: pto.Tensor):
    for row in range(0, x.shape[0], ROWS):
        for col in range(0, x.shape[1], COLS):
            rows, stop = slice(row, min(row + ROWS, x.shape[0])), min(col + COLS, x.shape[1])
            values = pto.load(x[rows, col:stop], (ROWS, COLS))
            narrow, exponents = pto.Tile(FP8, (ROWS, COLS)), pto.Tile(pto.float8_e8m0, (ROWS, COLS // GROUP))
            narrow.set_valid(values.valid_rows, values.valid_cols)
            exponents.set_valid(values.valid_rows, values.valid_cols // GROUP)
            pto.TQUANT(narrow, values, exponents, pto.MxQuantAlg.OcpMxFp8E4M3)
            pto.TSTORE(elements[rows, col:stop], narrow)
            pto.TSTORE(scales[rows, col // GROUP : stop // GROUP], exponents)


@pto.kernel
def quantise_kernel(elements: pto.Tensor, scales: pto.Tensor, x: pto.Tensor):
    for row in range(pto.core_id() * ROWS, x.shape[0], pto.core_count() * ROWS):
        rows = slice(row, min(row + ROWS, x.shape[0]))
        quantise_rows(elements[rows], scales[rows], x[rows])


def on_the_cube(view: pto.Tensor, shape: tuple[int, int], loc: pto.TileType):
    staged, tile = pto.Tile(view.dtype, shape, loc=Loc.Mat), pto.Tile(view.dtype, shape, loc=loc)
    for each in (staged, tile):
        each.set_valid(*view.shape)
    pto.TLOAD(staged, view)
    pto.TMOV(tile, staged)
    return tile


def factors(x: tuple[pto.Tensor, pto.Tensor], w: tuple[pto.Tensor, pto.Tensor], start: int):
    """Each factor is followed by its scales, which the compiler places where the cube will look for them."""
    stop = min(start + K, x[0].shape[1])
    groups = slice(start // GROUP, stop // GROUP)
    return (
        on_the_cube(x[0][:, start:stop], (M, K), Loc.Left),
        on_the_cube(x[1][:, groups], (M, K // GROUP), Loc.ScaleLeft),
        on_the_cube(w[0][:, start:stop].T, (K, N), Loc.Right),
        on_the_cube(w[1][:, groups].T, (K // GROUP, N), Loc.ScaleRight),
    )


@pto.kernel
def linear_kernel(
    out: pto.Tensor,
    x: pto.Tensor,
    x_elements: pto.Tensor,
    x_scales: pto.Tensor,
    w_elements: pto.Tensor,
    w_scales: pto.Tensor,
    bias: pto.Tensor,
):
    """Each group takes M rows at a time. x_elements and x_scales carry them from its vector cores to its cube."""
    for row in range(pto.core_id() * M, x.shape[0], pto.core_count() * M):
        rows = slice(row, min(row + M, x.shape[0]))
        left = x_elements[rows], x_scales[rows]
        quantise_rows(*left, x[rows])
        for col in range(0, out.shape[1], N):
            cols = slice(col, min(col + N, out.shape[1]))
            right = w_elements[cols], w_scales[cols]
            total = pto.Tile(np.float32, (M, N), loc=Loc.Acc)
            total.set_valid(rows.stop - row, cols.stop - col)
            pto.TMATMUL_MX(total, *factors(left, right, 0), on_the_cube(bias[None, cols], (1, N), Loc.Bias))
            for start in range(K, x.shape[1], K):
                pto.TMATMUL_MX(total, total, *factors(left, right, start))
            pto.TSTORE(out[rows, cols], total)


def room_for(x):
    """Arrays for a matrix's elements and scales."""
    if x.ndim != 2 or x.shape[1] % (2 * GROUP) or not x.shape[1]:
        raise ValueError(f"a chip takes matrices whose rows are in 64s, not of shape {x.shape}")
    return np.empty(x.shape, FP8), np.empty((len(x), x.shape[1] // GROUP), pto.float8_e8m0)


def quantise(x, **launch):
    """The float8 elements of a matrix, and a scale for each 32 of a row."""
    elements, scales = room_for(x)
    quantise_kernel.run(elements, scales, x, **launch)
    return elements, scales


def linear_arguments(x, weight, bias):
    """The kernel's arguments. The first is the result."""
    if x.shape[1:] != weight[0].shape[1:] or bias.shape != weight[0].shape[:1]:
        raise ValueError(f"cannot apply weights {weight[0].shape} and a bias {bias.shape} to {x.shape}")
    return np.empty((len(x), len(bias)), np.float32), x, *room_for(x), *weight, bias.astype(np.float32)


def linear(x, weight, bias, **launch):
    """x @ w.T + bias in float32, where `weight` is `quantise(w)`."""
    arguments = linear_arguments(x, weight, bias)
    linear_kernel.run(*arguments, **launch)
    return arguments[0]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    inputs, w, b = (random.normal(size=shape).astype(np.float32) for shape in ((150, 320), (200, 320), 200))
    exact = inputs @ w.T + b
    for backend, target in (("sim", "a5"), ("cpu", None)):
        launch = {"backend": backend, "target": target, "cores": 2}
        result = linear(inputs, quantise(w, **launch), b, **launch)
        print(f"{backend}: {np.linalg.norm(result - exact) / np.linalg.norm(exact):.1%} from the float32 layer")
