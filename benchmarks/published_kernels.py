"""Kernels with the tiling, instructions and buffering of the two whose A3 times the vendor has published."""

import numpy as np

import ptokit.lang as pto

M, N, K, STEPS = 128, 256, 64, 4
ROWS, WIDTH = 2, 1024
KIB = 1024


@pto.kernel(manual=True)
def gemm(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    """The 24 cores form a grid of 4 × 6. Mat holds four steps of each factor, and all but Acc are doubled."""
    a_panel = pto.Tile(a.dtype, (M, STEPS * K), loc=pto.TileType.Mat)
    b_panel = pto.Tile(b.dtype, (STEPS * K, N), loc=pto.TileType.Mat)
    left, right = pto.Tile(a.dtype, (M, K), loc=pto.TileType.Left), pto.Tile(b.dtype, (K, N), loc=pto.TileType.Right)
    total = pto.Tile(out.dtype, (M, N), loc=pto.TileType.Acc)
    pto.TASSIGN(total, 0)
    height, width = out.shape[0] // 4, out.shape[1] // 6
    top, edge = pto.core_id() % 4 * height, pto.core_id() // 4 * width
    older_panel = old_panel = older_product = old_product = stored = None
    half = 0
    for row in range(top, top + height, M):
        for col in range(edge, edge + width, N):
            for start in range(0, a.shape[1], STEPS * K):
                half = 1 - half
                pto.TASSIGN(a_panel, half * 64 * KIB)
                pto.TASSIGN(b_panel, (1 + half) * 128 * KIB)
                has_a = pto.TLOAD(a_panel, a[row : row + M, start : start + STEPS * K], wait=older_panel)
                has_b = pto.TLOAD(b_panel, b[start : start + STEPS * K, col : col + N])
                ready = None
                for step in range(STEPS):
                    pto.TASSIGN(left, step % 2 * 32 * KIB)
                    pto.TASSIGN(right, step % 2 * 32 * KIB)
                    pto.TEXTRACT(left, a_panel, 0, step * K, wait=(has_a, older_product))
                    ready = pto.TEXTRACT(right, b_panel, step * K, 0, wait=has_b)
                    older_product = old_product
                    if start + step == 0:
                        old_product = pto.TMATMUL(total, left, right, wait=(ready, stored))
                    else:
                        old_product = pto.TMATMUL_ACC(total, total, left, right, wait=ready)
                older_panel, old_panel = old_panel, ready
            stored = pto.TSTORE(out[row : row + M, col : col + N], total, wait=old_product)


def at(address, dtype, rows, cols):
    tile = pto.Tile(dtype, (rows, cols))
    pto.TASSIGN(tile, address)
    return tile


def in_turn(instruction, *operands, **options):
    pto.pipe_barrier(pto.Pipe.V)
    return instruction(*operands, **options)


def merge_row(best, records, dtype, k):
    """From runs of 32 records at one address to the best k at another: two passes of four ways and one of two."""
    per_record = 8 // dtype.itemsize
    size = WIDTH * per_record
    row, spare = at(records, dtype, 1, size), at(128 * KIB, dtype, 1, size)
    for run in (32, 128):
        in_turn(pto.TMRGSORT, spare, row, run * per_record)
        in_turn(pto.TMOV, row, spare)
    halves = at(records, dtype, 1, size // 2), at(records + 4 * WIDTH, dtype, 1, size // 2)
    counts, scratch = at(144 * KIB, np.uint32, 1, 8), at(136 * KIB, dtype, 1, size)
    in_turn(pto.TMRGSORT, spare, counts, *halves, tmp=scratch)
    in_turn(pto.TMOV, at(best, dtype, 1, k * per_record), at(128 * KIB, dtype, 1, k * per_record))


@pto.kernel(manual=True)
def top_k(values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, positions: pto.Tensor, k: pto.Const):
    """Each core sorts its rows two at a time, and the tiles that it loads and stores are doubled."""
    dtype, size = x.dtype, x.dtype.itemsize
    records, best, labels = 96 * KIB, 112 * KIB, at(148 * KIB, np.uint32, 1, WIDTH)
    value_pattern = pto.MaskPattern.P0101 if size == 4 else pto.MaskPattern.P0001
    pto.TLOAD(labels, positions)
    share = x.shape[0] // pto.core_count()
    older_sort = old_sort = older_store = old_store = None
    for top in range(pto.core_id() * share, (pto.core_id() + 1) * share, ROWS):
        base = top // ROWS % 2 * 32 * KIB
        found, places = base + 8 * KIB, base + 16 * KIB
        event = pto.TLOAD(at(base, dtype, ROWS, WIDTH), x[top : top + ROWS, :WIDTH], wait=older_sort)
        for row in range(ROWS):
            runs = at(records + row * 8 * KIB, dtype, 1, WIDTH * 8 // size)
            event = in_turn(pto.TSORT32, runs, at(base + row * WIDTH * size, dtype, 1, WIDTH), labels, wait=event)
        older_sort, old_sort = old_sort, event
        for row in range(ROWS):
            merge_row(best + row * 8 * KIB, records + row * 8 * KIB, dtype, k)
        event = older_store
        for row in range(ROWS):
            pairs = at(best + row * 8 * KIB, dtype, 1, k * 8 // size)
            event = in_turn(pto.TGATHER, at(found + row * k * size, dtype, 1, k), pairs, value_pattern, wait=event)
        pto.TSTORE(values[top : top + ROWS], at(found, dtype, ROWS, k), wait=event)
        for row in range(ROWS):
            words = at(best + row * 8 * KIB, np.uint32, 1, 2 * k)
            event = in_turn(pto.TGATHER, at(places + row * k * 4, np.uint32, 1, k), words, pto.MaskPattern.P1010)
        stored = pto.TSTORE(indices[top : top + ROWS], at(places, np.uint32, ROWS, k), wait=event)
        older_store, old_store = old_store, stored
