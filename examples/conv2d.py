"""A 2-D convolution as a matrix product: TIMG2COL lays out each output pixel's patch as a row of the left factor."""

from typing import NamedTuple

import numpy as np

import ptokit.lang as pto


class Block(NamedTuple):
    """One product's rows and columns, and its K, which C0 divides."""

    pixels: int
    filters: int
    depth: int


ON_CHIP, IN_CACHE = Block(128, 64, 96), Block(60, 256, 192)
IMAGE_BYTES = 192 * 1024  # Of the Mat buffer, for a band of the image's rows.
MAT, LEFT, RIGHT, ACC = pto.TileType.Mat, pto.TileType.Left, pto.TileType.Right, pto.TileType.Acc


def add_product(
    total: pto.Tile, image: pto.ConvTile, filters: pto.Tensor, pixel: int, start: int, block: Block, is_first: bool
):
    depth = min(block.depth, filters.shape[0] - start)
    patches = pto.Tile(filters.dtype, (block.pixels, block.depth), loc=LEFT)
    patches.set_valid(total.valid_rows, depth)
    pto.TIMG2COL(patches, image, pixel, start)
    staged, weights = (pto.Tile(filters.dtype, (block.depth, block.filters), loc=loc) for loc in (MAT, RIGHT))
    for tile in (staged, weights):
        tile.set_valid(depth, total.valid_cols)
    pto.TLOAD(staged, filters[start : start + depth])
    pto.TMOV(weights, staged)
    if is_first:
        pto.TMATMUL(total, patches, weights)
    else:
        pto.TMATMUL_ACC(total, total, patches, weights)


@pto.kernel
def conv2d_kernel(
    out: pto.Tensor,
    x: pto.Tensor,
    filters: pto.Tensor,
    band: int,
    block: pto.Const,
    size: pto.Const,
    stride: pto.Const,
    padding: pto.Const,
    dilation: pto.Const,
):
    """out is (N, Ho, Wo, F), x is (N, C1, H, W, C0) and filters is K × F. The cores share out bands of output rows."""
    count, planes, height, width, _ = x.shape
    c0 = 32 // x.dtype.itemsize
    image = pto.ConvTile(x.dtype, (1, 1, 1, IMAGE_BYTES // 32, c0), c1=planes, channel_size=planes * c0, fmap_w=width)
    image.set(filter_h=size[0], filter_w=size[1], stride_h=stride[0], stride_w=stride[1])
    image.set(dilation_h=dilation[0], dilation_w=dilation[1], pad_left=padding[1], pad_right=padding[1])
    bands = (out.shape[1] + band - 1) // band
    for task in range(pto.core_id(), count * bands, pto.core_count()):
        n, first = task // bands, task % bands * band
        last = min(first + band, out.shape[1])
        top = first * stride[0] - padding[0]
        bottom = (last - 1) * stride[0] - padding[0] + dilation[0] * (size[0] - 1) + 1
        rows = slice(max(top, 0), min(bottom, height))
        pto.TLOAD(image, x[n, :, rows])
        image.set(fmap_h=rows.stop - rows.start, pad_top=rows.start - top, pad_bottom=bottom - rows.stop)
        pto.SETFMATRIX(image)

        result = out[n, first:last].reshape((last - first) * out.shape[2], out.shape[3])
        for col in range(0, result.shape[1], block.filters):
            cols = slice(col, min(col + block.filters, result.shape[1]))
            for pixel in range(0, result.shape[0], block.pixels):
                pixels = slice(pixel, min(pixel + block.pixels, result.shape[0]))
                total = pto.Tile(out.dtype, (block.pixels, block.filters), loc=ACC)
                total.set_valid(pixels.stop - pixel, cols.stop - col)
                add_product(total, image, filters[:, cols], pixel, 0, block, True)
                for start in range(block.depth, filters.shape[0], block.depth):
                    add_product(total, image, filters[:, cols], pixel, start, block, False)
                pto.TSTORE(result[pixels, cols], total)


def in_planes(x, axes):
    """NCHW with its channels as C1 blocks of C0, the last filled out with zeros, and its five axes in a new order."""
    (count, channels, height, width), c0 = x.shape, 32 // x.itemsize
    if channels % c0:
        x = np.pad(x, ((0, 0), (0, -channels % c0), (0, 0), (0, 0)))
    return np.ascontiguousarray(x.reshape(count, x.shape[1] // c0, c0, height, width).transpose(axes))


def conv2d_arguments(x, weight, stride=1, padding=0, dilation=1, block=ON_CHIP):
    """The kernel's arguments. The first is the result."""
    if x.ndim != 4 or weight.ndim != 4 or x.shape[1] != weight.shape[1] or x.dtype != weight.dtype or 0 in weight.shape:
        raise ValueError(f"cannot convolve {x.dtype} {x.shape} with {weight.dtype} {weight.shape}")
    stride, padding, dilation = (tuple(np.broadcast_to(pair, 2).tolist()) for pair in (stride, padding, dilation))
    reach = [step * (taps - 1) + 1 for step, taps in zip(dilation, weight.shape[2:], strict=True)]
    sides = [(x.shape[2 + at] + 2 * padding[at] - reach[at]) // stride[at] + 1 for at in (0, 1)]
    if min(sides) < 1:
        raise ValueError(f"a filter that reaches {reach} does not fit an image of {x.shape[2:]}")
    if padding[0] >= reach[0]:  # A band could then lie wholly in the padding, and a feature map needs a row.
        x, padding = np.pad(x, ((0, 0), (0, 0), (padding[0],) * 2, (0, 0))), (0, padding[1])
    planes, filters = in_planes(x, (0, 1, 3, 4, 2)), in_planes(weight, (1, 3, 4, 2, 0)).reshape(-1, len(weight))
    band = (IMAGE_BYTES // (32 * planes.shape[1] * planes.shape[3]) - reach[0]) // stride[0] + 1
    if band < 1:
        raise ValueError(f"{reach[0]} rows of this image take more than {IMAGE_BYTES} bytes; split it")
    out = np.empty((len(x), *sides, len(weight)), np.int32 if x.dtype == np.int8 else np.float32)
    return (
        out,
        planes,
        filters,
        min(band, -(-8 * block.pixels // sides[1])),
        block,
        weight.shape[2:],
        stride,
        padding,
        dilation,
    )


def conv2d(x, weight, stride=1, padding=0, dilation=1, **launch):
    """As torch.nn.functional.conv2d, from NCHW and FCHW: int32 from int8, and float32 from the floats."""
    arguments = conv2d_arguments(x, weight, stride, padding, dilation, ON_CHIP if launch.get("target") else IN_CACHE)
    conv2d_kernel.run(*arguments, **launch)
    return arguments[0].transpose(0, 3, 1, 2)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    images, kernels = (random.normal(size=shape).astype(np.float16) for shape in ((2, 20, 14, 15), (24, 20, 3, 3)))
    padded = np.pad(images.astype(np.float64), ((0, 0), (0, 0), (1, 1), (1, 1)))
    exact = np.einsum("nchwij,fcij->nfhw", np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)), kernels)
    for backend, target in (("sim", "a2a3"), ("sim", "a5"), ("cpu", None)):
        error = np.abs(conv2d(images, kernels, padding=1, backend=backend, target=target, cores=2) - exact).max()
        print(f"{backend} {target or ''}: greatest error {error:.1e}")
