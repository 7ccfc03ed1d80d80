"""The examples' kernels as a careful author writes them in instructions: aligned tiles, declared once and reused."""

import numpy as np

import ptokit
import ptokit.lang as pto


def column(rows: int):
    """The chips want 32 bytes in a column."""
    return pto.Tile(np.float32, (max(rows, 8), 1))


@pto.kernel
def softmax_kernel(out: pto.Tensor, x: pto.Tensor, width: pto.Const[int]):
    row, peak, total = pto.Tile(np.float32, (1, width)), column(1), column(1)
    row.set_valid(1, x.shape[1])
    peak.set_valid(1, 1)
    total.set_valid(1, 1)
    for r in range(pto.core_id(), x.shape[0], pto.core_count()):
        pto.TLOAD(row, x[r])
        pto.TROWMAX(peak, row)
        pto.TROWEXPANDEXPDIF(row, row, peak)
        pto.TROWSUM(total, row, striped=True)
        pto.TDIVS(total, 1.0, total)
        pto.TROWEXPANDMUL(row, row, total)
        pto.TSTORE(out[r], row)


@pto.kernel
def rms_norm_kernel(
    out: pto.Tensor, scales: pto.Tensor, x: pto.Tensor, gain: pto.Tensor, epsilon: float, width: pto.Const[int]
):
    given, gains = pto.Tile(gain.dtype, (1, width)), pto.Tile(np.float32, (1, width))
    loaded, quantised = pto.Tile(x.dtype, (4, width)), pto.Tile(np.int8, (4, width))
    t, work = pto.Tile(np.float32, (4, width)), pto.Tile(np.float32, (4, width))
    factor, scale = column(4), column(4)
    for tile in (given, gains):
        tile.set_valid(1, x.shape[1])
    pto.TLOAD(given, gain)
    pto.TCVT(gains, given)
    for row in range(pto.core_id() * 4, x.shape[0], pto.core_count() * 4):
        rows = min(4, x.shape[0] - row)
        for tile in (loaded, quantised, t, work):
            tile.set_valid(rows, x.shape[1])
        for tile in (factor, scale):
            tile.set_valid(rows, 1)
        pto.TLOAD(loaded, x[row : row + rows])
        pto.TCVT(t, loaded)
        pto.TMUL(work, t, t)
        pto.TROWSUM(factor, work, striped=True)
        pto.TDIVS(factor, factor, x.shape[1])
        pto.TADDS(factor, factor, epsilon)
        pto.TRSQRT(factor, factor)
        pto.TROWEXPANDMUL(t, t, factor)
        pto.TCOLEXPANDMUL(t, t, gains)
        pto.TABS(work, t)
        pto.TROWMAX(scale, work)
        pto.TMAXS(scale, scale, 1e-30)
        pto.TDIVS(scale, scale, 127.0)
        pto.TROWEXPANDDIV(work, t, scale)
        pto.TCVT(quantised, work, pto.RoundMode.CAST_RINT)
        pto.TSTORE(out[row : row + rows], quantised)
        pto.TSTORE(scales[row : row + rows], scale)


@pto.kernel
def rope_kernel(out: pto.Tensor, x: pto.Tensor, cos: pto.Tensor, sin: pto.Tensor, half: pto.Const[int]):
    c, s = (pto.Tile(x.dtype, (1, half)) for _ in range(2))
    a, b, first, second, work = tiles = [pto.Tile(x.dtype, (32, half)) for _ in range(5)]
    for token in range(pto.core_id(), x.shape[0], pto.core_count()):
        pto.TLOAD(c, cos[token])
        pto.TLOAD(s, sin[token])
        source, target = x[token].reshape(-1, 2, half), out[token].reshape(-1, 2, half)
        for head in range(0, source.shape[0], 32):
            count = min(32, source.shape[0] - head)
            for tile in tiles:
                tile.set_valid(count, half)
            pto.TLOAD(a, source[head : head + count, 0])
            pto.TLOAD(b, source[head : head + count, 1])
            pto.TCOLEXPANDMUL(first, a, c)
            pto.TCOLEXPANDMUL(work, b, s)
            pto.TSUB(first, first, work)
            pto.TSTORE(target[head : head + count, 0], first)
            pto.TCOLEXPANDMUL(second, a, s)
            pto.TCOLEXPANDMUL(work, b, c)
            pto.TADD(second, second, work)
            pto.TSTORE(target[head : head + count, 1], second)


@pto.kernel
def route_kernel(weights: pto.Tensor, experts: pto.Tensor, logits: pto.Tensor, k: pto.Const[int]):
    """The top k is the library's here too: it has no one instruction."""
    t, reduced = pto.Tile(np.float32, (8, 256)), column(8)
    for row in range(pto.core_id() * 8, logits.shape[0], pto.core_count() * 8):
        rows = min(8, logits.shape[0] - row)
        t.set_valid(rows, logits.shape[1])
        reduced.set_valid(rows, 1)
        pto.TLOAD(t, logits[row : row + rows])
        pto.TROWMAX(reduced, t)
        pto.TROWEXPANDEXPDIF(t, t, reduced)
        pto.TROWSUM(reduced, t, striped=True)
        pto.TROWEXPANDDIV(t, t, reduced)
        values, indices = ptokit.topk(t, k)
        pto.TSTORE(weights[row : row + rows], values)
        pto.TSTORE(experts[row : row + rows], indices)


@pto.kernel
def dispatch_kernel(
    out: pto.Tensor, starts: pto.Tensor, tokens: pto.Tensor, experts: pto.Tensor, width: pto.Const[int]
):
    choices, token = experts.reshape(-1), pto.Tile(tokens.dtype, (1, width))
    chosen, work, mine = (pto.Tile(np.int32, (1, 1024)) for _ in range(3))
    before, count, mask = pto.Tile(np.int32, (1, 8)), pto.Tile(np.int32, (1, 8)), pto.Tile(np.uint8, (1, 128))
    token.set_valid(1, tokens.shape[1])
    for tile in (before, count):
        tile.set_valid(1, 1)
    for expert in range(pto.core_id(), starts.shape[0], pto.core_count()):
        pto.TEXPANDS(before, 0)
        for start in range(0, choices.shape[0], 1024):
            for tile in (chosen, work):
                tile.set_valid(1, min(1024, choices.shape[0] - start))
            pto.TLOAD(chosen, choices[start : start + chosen.valid_cols])
            pto.TCMPS(mask, chosen, expert, pto.CmpMode.LT)
            pto.TEXPANDS(work, 1)
            pto.TSELS(work, mask, work, 0)
            pto.TROWSUM(count, work)
            pto.TADD(before, before, count)
        pto.TSTORE(starts[expert : expert + 1], before)
        slot = before[0, 0]
        for start in range(0, choices.shape[0], 1024):
            for tile in (chosen, work):
                tile.set_valid(1, min(1024, choices.shape[0] - start))
            pto.TLOAD(chosen, choices[start : start + chosen.valid_cols])
            pto.TCI(work, start)
            pto.TCMPS(mask, chosen, expert, pto.CmpMode.EQ)
            pto.TCOMPRESS(mine, count, work, mask)
            found = count[0, 0]
            for at in range(found):
                pto.TLOAD(token, tokens[mine[0, at] // experts.shape[1]])
                pto.TSTORE(out[slot + at], token)
            slot += found
