"""Kernels that between them use every primitive, on tiles large enough for several warps and several turns."""

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import F32, I32, I64, U8, U16, U32


def _row(dtype, capacity, count):
    tile = pto.Tile(dtype, (1, capacity))
    tile.set_valid(1, count)
    return tile


@pto.kernel
def along_rows(out: pto.Tensor, counts: pto.Tensor, x: pto.Tensor, shape: pto.Const):
    """A scan, a compress, reductions both ways, packed bits and a histogram."""
    tile, rows = pto.load(x, shape), x.shape[0]
    pto.store(out[0], tile.cumsum(axis=1))
    mask, packed, lengths = tile > 20000, pto.Tile(x.dtype, shape), pto.Tile(I32, (shape[0], 1))
    packed.set_valid(*x.shape)
    pto.TCOMPRESS(packed, lengths, tile, mask)
    for row in range(rows):
        line = _row(x.dtype, shape[1], lengths[row, 0])
        pto.TEXTRACT(line, packed, row, 0)
        pto.store(out[1, row, : line.valid_cols], line)
    pto.store(out[2], pto.where(mask, tile, 7))
    pto.store(out[3, :, :1], tile.max(axis=1))
    pto.store(out[4, 0], tile.sum(axis=0))
    bins = pto.Tile(U32, (shape[0], 256))
    bins.set_valid(rows, 256)
    pto.THISTOGRAM(bins, tile, pto.Tile(U8, (1, 1)), byte=pto.HistByte.BYTE_1)
    pto.TSTORE(counts, bins)


@pto.kernel
def sort_and_merge(out: pto.Tensor, merged: pto.Tensor, x: pto.Tensor, shape: pto.Const):
    tile = pto.load(x, shape)
    pto.TROWSORT(tile, tile)
    pto.TSTORE(out, tile)
    left, right = _row(x.dtype, shape[1], x.shape[1]), _row(x.dtype, shape[1], x.shape[1] // 3)
    pto.TEXTRACT(left, tile, 0, 0)
    pto.TEXTRACT(right, tile, x.shape[0] - 1, 0)
    both = _row(x.dtype, 2 * shape[1], left.valid_cols + right.valid_cols)
    pto.TMRGSORT(both, left, right, descending=False)
    pto.store(merged[: both.valid_cols], both)


@pto.kernel
def in_order(table: pto.Tensor, sums: pto.Tensor, product: pto.Tensor, x: pto.Tensor, places: pto.Tensor):
    """What depends on the order of positions: colliding scatters, float sums, and a matmul."""
    tile, where = pto.load(x, (8, 48)), pto.load(places, (8, 48))
    pto.MSCATTER(table[0], tile, where, coalesce=pto.Coalesce.Elem, atomic=pto.ScatterAtomicOp.Add)
    pto.MSCATTER(table[1], tile, where, coalesce=pto.Coalesce.Elem, conflict=pto.ScatterConflict.Last)
    pto.TSTORE(sums, tile.cumsum(axis=1))
    staged, left = (pto.Tile(F32, (8, 8), loc=loc) for loc in (pto.TileType.Mat, pto.TileType.Left))
    right, result = (pto.Tile(F32, (8, 8), loc=loc) for loc in (pto.TileType.Right, pto.TileType.Acc))
    pto.TLOAD(staged, x[:, :8])
    pto.TMOV(left, staged)
    pto.TMOV(right, staged)
    pto.TMATMUL(result, left, right)
    pto.TSTORE(product, result)


@pto.kernel
def across_cores(seen: pto.Tensor, wide: pto.Tensor, narrow: pto.Tensor):
    """Atomic adds from every core, read back after a barrier."""
    for round_ in range(2):
        for total in (wide, narrow):
            ones = pto.full_like(_row(total.dtype, 40, total.shape[0]), pto.core_id() + 1)
            pto.TSTORE(total, ones, atomic=pto.AtomicType.AtomicAdd)
        pto.SYNCALL()
        seen[round_, pto.core_id()] = wide[pto.core_id()] + narrow[pto.core_id()]
        pto.SYNCALL()


def cases(size=(3, 300), shape=(4, 320)):
    """Each kernel with its arguments and cores. The inputs are skewed, so that histograms and sorts meet ties."""
    rng = np.random.default_rng(size)
    x = (rng.integers(0, 256, size) ** 2).astype(U16)
    keys = rng.integers(-40, 40, size) << 56
    floats = (rng.standard_normal((8, 41)) * 10.0 ** rng.integers(-42, 3, (8, 41))).astype(F32)
    results = np.zeros((2, 16), F32), np.zeros_like(floats), np.zeros((8, 8), F32)
    return {
        along_rows: ((np.zeros((5, *size), U16), np.zeros((size[0], 256), U32), x, shape), 1),
        sort_and_merge: ((np.zeros_like(keys), np.zeros(2 * size[1], I64), keys, shape), 1),
        in_order: ((*results, floats, rng.integers(0, 16, floats.shape, I32)), 1),
        across_cores: ((np.zeros((2, 5), I64), np.zeros(37, I64), np.zeros(37, U8)), 5),
    }


KERNELS = (along_rows, sort_and_merge, in_order, across_cores)
