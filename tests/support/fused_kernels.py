"""Kernels in the instructions that tile expressions stand for, on tiles of awkward widths."""

import numpy as np

import ptokit.lang as pto

EQ, NE, LT, LE, GT, GE = pto.CmpMode


def _tile(dtype, width, cols):
    tile = pto.Tile(dtype, (3, width))
    tile.set_valid(3, cols)
    return tile


def _applied(instruction, first, *others):
    result = _tile(first.dtype, first.shape[1], first.valid_cols)
    instruction(result, first, *others)
    return result


def _loaded(view, width):
    tile = _tile(view.dtype, width, view.shape[1])
    pto.TLOAD(tile, view)
    return tile


def _compared(tile, mode, bound):
    mask = _tile(np.uint8, -(-tile.shape[1] // 8), (tile.valid_cols + 7) // 8)
    pto.TCMPS(mask, tile, bound, mode)
    return mask


def _where(mask, tile, otherwise):
    result = _tile(tile.dtype, tile.shape[1], tile.valid_cols)
    pto.TSELS(result, mask, tile, otherwise)
    return result


@pto.kernel
def between(out: pto.Tensor, counts: pto.Tensor, x: pto.Tensor, y: pto.Tensor):
    a, b = _loaded(x, 100), _loaded(y, 100)
    assert a.valid_cols == b.valid_cols
    mask = _applied(pto.TAND, _compared(a, GT, 0), _applied(pto.TNOT, _compared(b, GT, 0.5)))
    pto.TXOR(mask, mask, _applied(pto.TOR, _compared(a, EQ, -3), _compared(b, LT, -1.0)))
    ones, total = _tile(np.int32, 100, a.valid_cols), pto.Tile(np.int32, (3, 1))
    pto.TEXPANDS(ones, 1)
    pto.TROWSUM(total, _where(mask, ones, 0))
    pto.TSTORE(out, _where(mask, b, 0.0))
    pto.TSTORE(counts, total)


@pto.kernel
def stored_complement(out: pto.Tensor, x: pto.Tensor):
    pto.TSTORE(out, _applied(pto.TNOT, _compared(_loaded(x, 40), GT, 0)))


@pto.kernel
def carried_mask(out: pto.Tensor, x: pto.Tensor):
    alive = _compared(_loaded(x[0], 40), GT, 0)
    for step in range(x.shape[0]):
        tile = _loaded(x[step], 40)
        pto.TAND(alive, alive, _compared(tile, GT, 0))
        pto.TSTORE(out[step], _where(alive, tile, -1))


@pto.kernel
def mask_beside_column_maxima(bits: pto.Tensor, greatest: pto.Tensor, x: pto.Tensor):
    tile, maxima = _loaded(x, 40), pto.Tile(x.dtype, (1, 40))
    maxima.set_valid(1, x.shape[1])
    pto.TCOLMAX(maxima, tile)
    pto.TSTORE(bits, _compared(tile, GT, 0))
    pto.TSTORE(greatest, maxima)


@pto.kernel
def halves_swapped(out: pto.Tensor, x: pto.Tensor, scale: pto.Tensor):
    tile, result = pto.Tile(x.dtype, (3, 40)), pto.Tile(x.dtype, (3, 40))
    pto.TLOAD(tile, x)
    factors, left, right = (pto.Tile(x.dtype, (3, 20)) for _ in range(3))
    pto.TEXTRACT(left, tile, 0, 0)
    pto.TEXTRACT(right, tile, 0, 20)
    pto.TROWEXPAND(factors, _loaded(scale[:, :1], 1))
    pto.TINSERT(result, _applied(pto.TMUL, _applied(pto.TMOV, right), factors), 0, 0)
    pto.TINSERT(result, _applied(pto.TMUL, left, factors), 0, 20)
    pto.TSTORE(out, result)


@pto.kernel
def through_transposed_views(out: pto.Tensor, x: pto.Tensor):
    pto.store(out.T, pto.load(x.T, (21, 37)).cumsum(axis=1))


@pto.kernel
def sums_of_chosen(out: pto.Tensor, x: pto.Tensor, y: pto.Tensor, everything: int):
    a, b = pto.load(x, (3, 100)), pto.load(y, (3, 100))
    chosen = (a > 0) & ~(b > 0.5) | (everything != 0)
    pto.store(out, pto.where(chosen, 1.5, b).sum(axis=1))


@pto.kernel
def two_reductions(out: pto.Tensor, x: pto.Tensor):
    tile, least, greatest = _loaded(x, 64), pto.Tile(x.dtype, (3, 1)), pto.Tile(x.dtype, (3, 1))
    pto.TROWMIN(least, tile)
    pto.TROWMAX(greatest, tile)
    pto.TSTORE(out[:, :1], least)
    pto.TSTORE(out[:, 1:2], greatest)
