"""Small kernels that between them use every family of instructions, every rewrite, and every kind of statement.

Each case is a kernel and a function that makes its arguments. The arrays named `out...` are its results.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, is_float

BOTH = ("a5", "a2a3")
Mode, Round, Pattern = pto.CmpMode, pto.RoundMode, pto.MaskPattern
ON, OFF = pto.SaturationMode.ON, pto.SaturationMode.OFF


class Case(NamedTuple):
    kernel: pto.Kernel
    given: tuple[Any, ...]
    targets: tuple[str, ...] = BOTH
    cores: int = 1

    def arguments(self):
        return [value.copy() if isinstance(value, np.ndarray) else value for value in self.given]


def sample(dtype, shape=(3, 45), seed=0, special=False):
    random = np.random.default_rng(seed)
    if not is_float(dtype):
        limits = np.iinfo(dtype)
        values = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        values.flat[:4] = limits.min, limits.max, 0, 1
        return values
    values = (random.integers(-12, 12, shape) / 4).astype(dtype)
    if special:
        values.flat[1:24:3] = np.nan, -np.inf, -0.0, np.inf, 0.0, np.nan, -np.inf, -0.0
    return values


def loaded(source, rows=4, cols=64, **options):
    tile = pto.Tile(source.dtype, (rows, cols), **options)
    tile.set_valid(*source.shape)
    pto.TLOAD(tile, source)
    return tile


def result_for(out, rows=4, cols=64, **options):
    tile = pto.Tile(out.dtype, (rows, cols), **options)
    tile.set_valid(*out.shape)
    return tile


@pto.kernel
def applied(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor, n: int, calls: pto.Const):
    """out[i] comes from calls[i]: a name and its arguments, where "a", "b" and "n" stand for these."""
    named = {"b": loaded(b), "n": n}
    for at, (name, *given) in enumerate(calls):
        named["a"] = loaded(a)
        named["dst"] = result = result_for(out[at])
        operands = [named[part] if isinstance(part, str) else part for part in given]
        getattr(pto, name)(*operands)
        pto.TSTORE(out[at], operands[0] if given[0] == "a" else result)


def applying(dtype, *calls, n=3, result=None, shape=None, a=None, b=None, targets=BOTH):
    a = sample(dtype) if a is None else a
    b = sample(dtype, seed=1)[:, ::-1].copy() if b is None else b
    calls = tuple(tuple(call.split()) if isinstance(call, str) else call for call in calls)
    return Case(applied, (np.zeros((len(calls), *(shape or a.shape)), result or dtype), a, b, n, calls), targets)


def binary(*names):
    return [f"{name} dst a b" for name in names]


def scalar(*names):
    return [f"{name} dst a n" for name in names]


def unary(*names):
    return [f"{name} dst a" for name in names]


@pto.kernel
def choose(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor, n: int, words: pto.Const):
    x, y, mask = loaded(a), loaded(b, cols=96), pto.Tile(words, (4, 32))
    result = result_for(out[0, 0])
    for mode in Mode:
        pto.TCMP(mask, x, y, mode)
        pto.TPARTSEL(result, mask, x, y)
        pto.TSTORE(out[mode.value, 0], result)
        pto.TCMPS(mask, x, n, mode)
        pto.TSELS(result, mask, x, 7)
        pto.TSTORE(out[mode.value, 1], result)


def choosing(dtype, words=U8, cols=40):
    a, b = sample(dtype, (3, cols)), sample(dtype, (3, cols), seed=1)
    b[:, ::3] = a[:, ::3]
    return Case(choose, (np.zeros((6, 2, *a.shape), dtype), a, b, 1, words))


@pto.kernel
def normalise(out: pto.Tensor, sums: pto.Tensor, a: pto.Tensor):
    """Row statistics live in ColMajor tiles, which the vector unit cannot work on as they are."""
    x = loaded(a)
    low, high, mean = pto.Tile(a.dtype, (16, 1)), pto.Tile(a.dtype, (16, 1)), pto.Tile(a.dtype, (4, 16))
    for tile in (low, high, mean):
        tile.set_valid(a.shape[0], 1)
    pto.TROWMIN(low, x)
    pto.TROWMAX(high, x)
    pto.TSUB(high, high, low)
    pto.TROWSUM(mean, x)
    pto.TADD(low, low, mean)
    pto.TROWEXPANDSUB(x, x, mean)
    pto.TROWEXPANDMUL(x, x, high)
    pto.TSTORE(out, x)
    pto.TSTORE(sums[:, 0], low)
    pto.TSTORE(sums[:, 1:2], mean)


@pto.kernel
def strided(out: pto.Tensor, a: pto.Tensor):
    column = pto.Tile(a.dtype, (1, 16))
    column.set_valid(1, a.shape[0])
    pto.TLOAD(column, a[:, 2])
    pto.TSTORE(out[:, 1], column)
    pto.TSTORE(out[:, 2:], loaded(a[:, 2:], 16, 64, layout=pto.BLayout.ColMajor))


@pto.kernel
def compress(out: pto.Tensor, out_counts: pto.Tensor, a: pto.Tensor, chosen: pto.Tensor, height: pto.Const):
    x, mask, count = loaded(a, height), loaded(chosen, height, 32), result_for(out_counts, height, 8)
    packed = x if height == 1 else pto.Tile(a.dtype, x.shape)
    pto.TCOMPRESS(packed, count, x, mask)
    pto.TSTORE(out_counts, count)
    store_ragged(out, packed, count)


def store_ragged(out, tile, count):
    line = pto.Tile(tile.dtype, (1, tile.shape[1]))
    for row in range(out.shape[0]):
        if count[row, 0]:
            line.set_valid(1, count[row, 0])
            pto.TEXTRACT(line, tile, row, 0)
            pto.TSTORE(out[row, : count[row, 0]], line)


def compressing(dtype, rows):
    chosen = sample(U8, (rows, 6), seed=2)
    chosen[1:2] = 0
    a = sample(dtype, (rows, 45), special=True)
    return Case(compress, (np.zeros_like(a), np.zeros((rows, 1), I32), a, chosen, rows))


@pto.kernel
def matches(out: pto.Tensor, out_counts: pto.Tensor, a: pto.Tensor, k: pto.Tensor, height: pto.Const):
    x, keys, counts = loaded(a, height), loaded(k, height, 16), result_for(out_counts[0], height, 8)
    positions = pto.Tile(I32, (height, 64))
    for at, mode in enumerate((Mode.GT, Mode.EQ)):
        pto.TGATHER(positions, x, keys, counts, 100, mode)
        pto.TSTORE(out_counts[at], counts)
        store_ragged(out[at], positions, counts)


def matching(a, k):
    rows = len(a)
    return Case(matches, (np.zeros((2, *a.shape), I32), np.zeros((2, rows, 1), I32), a, k.reshape(rows, 1), rows))


@pto.kernel
def sort_runs(out: pto.Tensor, out_index: pto.Tensor, a: pto.Tensor, width: pto.Const, descending: pto.Const):
    values, index = result_for(out, cols=96), result_for(out_index, cols=96)
    pto.TSORT(values, index, loaded(a, cols=96), width, descending)
    pto.TSTORE(out, values)
    pto.TSTORE(out_index, index)


def sorting(dtype, width, descending):
    a = sample(dtype, (2, 70), special=True)
    a[0, 40:42] = -np.inf, np.inf
    return Case(sort_runs, (np.zeros_like(a), np.zeros(a.shape, U32), a, width, descending))


@pto.kernel
def merge(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    merged = result_for(out, 1, 96)
    pto.TMRGSORT(merged, loaded(a, 1), loaded(b, 1), descending=False)
    pto.TSTORE(out, merged)


def merging(dtype, second):
    a, b = (np.sort(sample(dtype, (1, 40), seed, special=True), kind="stable") for seed in (0, 1))
    return Case(merge, (np.zeros((1, 40 + second), dtype), a, b[:, 40 - second :].copy()))


@pto.kernel
def sort_records(out: pto.Tensor, out_taken: pto.Tensor, a: pto.Tensor):
    index, runs, whole = pto.Tile(U32, (1, 128)), pto.Tile(F32, (1, 256)), pto.Tile(F32, (1, 256))
    pto.TCI(index, 0)
    pto.TSORT32(runs, loaded(a, 1, 128), index)
    pto.TMRGSORT(whole, runs, 64)
    pto.TSTORE(out[0], whole)
    first, merged, taken = pto.Tile(F32, (1, 64)), pto.Tile(F32, (1, 320)), result_for(out_taken, 1, 8)
    pto.TEXTRACT(first, runs, 0, 64)
    pto.TMRGSORT(merged, taken, first, whole, exhausted=True)
    pto.TSTORE(out_taken, taken)
    merged.set_valid(1, 64)
    pto.TSTORE(out[1, :64], merged)


@pto.kernel
def histogram(out: pto.Tensor, a: pto.Tensor, top: int):
    x, counts, wanted = loaded(a, 1, 256), pto.Tile(U32, (1, 256)), pto.Tile(U8, (32, 1))
    wanted[0, 0] = top
    for byte in (pto.HistByte.BYTE_0, pto.HistByte.BYTE_1):
        pto.THISTOGRAM(counts, x, wanted, byte=byte)
        pto.TSTORE(out[byte.value], counts)


@pto.kernel
def tables(out: pto.Tensor, out_table: pto.Tensor, table: pto.Tensor, at: pto.Tensor, chosen: pto.Tensor):
    index, mask, values = loaded(at), loaded(chosen, cols=32), result_for(out[0])
    pto.MGATHER(values, table, index, oob=pto.GatherOOB.Clamp)
    pto.TSTORE(out[0], values)
    pto.MSCATTER(out_table[0], values, index, conflict=pto.ScatterConflict.Last)
    pto.MSCATTER(out_table[1], values, index, atomic=pto.ScatterAtomicOp.Add)
    pto.MGATHER_MASK(values, table, index, mask, pad=pto.PadValue.Max)
    pto.TSTORE(out[1], values)
    pto.MSCATTER_MASK(out_table[2], index, index, mask)
    offsets = result_for(at)
    pto.TMULS(offsets, index, 4)
    pto.MGATHER(values, table, offsets, byte_base=8)
    pto.TSTORE(out[2], values)
    pto.TEXPANDS(offsets, 0)
    pto.MGATHER_CAS(values, out_table[3], index, offsets, values)
    pto.TSTORE(out[3], values)


@pto.kernel
def table_rows(out: pto.Tensor, table: pto.Tensor, at: pto.Tensor):
    rows, index = result_for(out[:3]), loaded(at, 1, 8)
    pto.MGATHER(rows, table, index, pto.Coalesce.Row)
    pto.MSCATTER(out, rows, index, pto.Coalesce.Row)


@pto.kernel
def windows(out: pto.Tensor, a: pto.Tensor, n: int):
    x, part, other = loaded(a), result_for(a[:2, :21], cols=32), result_for(a[:1, :32], cols=32)
    pto.TEXTRACT(part, other, x, 1, n, 2, 0)
    pto.TINSERT(x, part, 0, n + 8)
    pto.TINSERT(x, other, 2, 0)
    pto.TSTORE(out[0, :3, :45], x)
    padded = pto.Tile(a.dtype, (4, 64), pad=pto.PadValue.Max)
    pto.TFILLPAD_EXPAND(padded, part)
    pto.TSTORE(out[1], padded)
    pto.TFILLPAD(x, x, 9)
    x.set_valid(4, 64)
    pto.TSTORE(out[2], x)
    pto.TRESHAPE(padded, x)
    pto.TEXPANDS(x, 0)
    pto.TSTORE(out[3], padded)


@pto.kernel
def patterns(out: pto.Tensor, a: pto.Tensor):
    x, half, spread = loaded(a), pto.Tile(a.dtype, (2, 64)), pto.Tile(a.dtype, (4, 64))
    for at, axis in enumerate(pto.GatherAxis):
        pto.TGATHER(half, x, Pattern.P1010, axis)
        pto.TSCATTER(spread, half, Pattern.P0101, axis)
        pto.TSTORE(out[at], spread)
    x.set_valid(3, 20)
    pto.TSCATTER(x, x, Pattern.P0100)
    pto.TSTORE(out[0, :3, :20], x)


@pto.kernel
def indexed(out: pto.Tensor, a: pto.Tensor, at: pto.Tensor, rows: pto.Tensor):
    x, index, moved = loaded(a), loaded(at), pto.Tile(a.dtype, (4, 64))
    pto.TSCATTER(moved, x, index)
    pto.TSTORE(out[0], moved)
    pto.TGATHER(x, x, index)
    pto.TSTORE(out[1], x)
    pto.TGATHER(moved, x, loaded(rows), by_row=True)
    pto.TSTORE(out[2], moved)


def indexing(dtype, index):
    at, rows = np.random.default_rng(0).permutation(256).reshape(4, 64), sample(U8, (4, 64)) % 4
    return Case(indexed, (np.zeros((3, 4, 64), dtype), sample(dtype, (4, 64)), at.astype(index), rows.astype(index)))


@pto.kernel
def rearrange(out: pto.Tensor, a: pto.Tensor):
    x, y, wide = loaded(a, 32, 32), pto.Tile(a.dtype, (32, 32)), pto.Tile(a.dtype, (32, 64))
    pto.TTRANS(y, x)
    pto.TTRI(x, 1, upper=True)
    pto.TCONCAT(wide, x, y)
    pto.TSTORE(out, wide)
    pto.TSTORE(out[:, :32], y, atomic=pto.AtomicType.AtomicAdd)


@pto.kernel
def interleave(out: pto.Tensor, a: pto.Tensor):
    x, y, first, second = loaded(a[0]), loaded(a[1]), result_for(a[0]), result_for(a[0])
    pto.TINTERLEAVE(second, first, y, x)
    pto.TSTORE(out[0], first)
    pto.TDEINTERLEAVE(y, x, first, second)
    pto.TSTORE(out[1], y)


@pto.kernel
def quantise(out: pto.Tensor, a: pto.Tensor, scales: pto.Tensor):
    x, small = loaded(a), pto.Tile(I8, (4, 64))
    scale, offset = (loaded(scales[at, :, None], 8, 1) for at in (0, 1))
    small.set_valid(*a.shape)
    pto.TQUANT(small, x, scale)
    pto.TDEQUANT(x, small, scale, offset)
    pto.TSTORE(out, x)


def operand(source, loc):
    tile = result_for(source, 32, 32, loc=loc)
    pto.TMOV(tile, loaded(source, 32, 32, loc=pto.TileType.Mat))
    return tile


@pto.kernel
def product(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    left, right = operand(a, pto.TileType.Left), operand(b, pto.TileType.Right)
    total = result_for(out[0], 32, 32, loc=pto.TileType.Acc)
    pto.TMATMUL(total, left, right)
    pto.TSTORE(out[0], total)
    pto.TMATMUL_ACC(total, total, left, right)
    pto.TSTORE(out[1], total, relu=pto.ReluPreMode.NormalRelu)


@pto.kernel
def vector_product(out: pto.Tensor, out_small: pto.Tensor, a: pto.Tensor, b: pto.Tensor, bias: pto.Tensor):
    left, right = operand(a, pto.TileType.Left), operand(b, pto.TileType.Right)
    total, start = result_for(bias, 32, 32, loc=pto.TileType.Acc), result_for(bias, 1, 32, loc=pto.TileType.Bias)
    pto.TMOV(start, loaded(bias, 1, 32, loc=pto.TileType.Mat))
    for at, instruction in enumerate((pto.TGEMV_BIAS, pto.TMATMUL_BIAS)):
        instruction(total, left, right, start)
        pto.TSTORE(out[at], total)
    pto.TGEMV(total, left, right)
    pto.TGEMV_ACC(total, total, left, right)
    pto.TSTORE(out_small, total, 0.5)


@pto.kernel
def row_product(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    left, total = pto.Tile(F16, (1, 256), loc=pto.TileType.Left), result_for(out, 1, 32, loc=pto.TileType.Acc)
    right = pto.Tile(F16, (256, 32), loc=pto.TileType.Right)
    pto.TMOV(left, loaded(a, 1, 256, loc=pto.TileType.Mat))
    pto.TMOV(right, loaded(b, 256, 32, loc=pto.TileType.Mat))
    pto.TMATMUL(total, left, right)
    pto.TSTORE(out, total)


@pto.kernel
def counting(out: pto.Tensor, start: int):
    for at, descending in enumerate((False, True)):
        row, converted = result_for(out[at, :1], 1, 128), pto.Tile(F32, (1, 128))
        pto.TCI(row, start, descending=descending, tmp=pto.Tile(F32, (1, 192)))
        pto.TSTORE(out[at], row)
        converted.set_valid(1, out.shape[2])
        pto.TCVT(converted, row)


@pto.kernel
def patched_rows(out: pto.Tensor, a: pto.Tensor):
    for row in range(a.shape[0]):
        pto.TSTORE(out[row], loaded(a[row : row + 1], 1))
        out[row, 0] = row + 1


@pto.kernel
def scattered(out: pto.Tensor, out_table: pto.Tensor, a: pto.Tensor, index: pto.Tensor):
    x, positions, add = loaded(a), loaded(index), pto.ScatterAtomicOp.Add
    for at, oob in enumerate((pto.ScatterOOB.Skip, pto.ScatterOOB.Clamp, pto.ScatterOOB.Wrap)):
        pto.MSCATTER(out_table[at], x, positions, atomic=add, oob=oob)
    pto.MGATHER(x, out_table[0], positions, oob=pto.GatherOOB.Zero)
    pto.TSTORE(out, x)


@pto.kernel
def empty_rows(out: pto.Tensor, a: pto.Tensor, n: int):
    x, total = loaded(a[:, :n]), result_for(out[0], 4, 8)
    for at, instruction in enumerate((pto.TROWSUM, pto.TROWMAX)):
        instruction(total, x)
        pto.TSTORE(out[at], total)


@pto.kernel
def padded_in_place(out: pto.Tensor, a: pto.Tensor):
    x = loaded(a, pad=pto.PadValue.Min)
    pto.TFILLPAD(x, x)
    x.set_valid(4, 64)
    pto.TSTORE(out, x)


@pto.kernel
def positions(out: pto.Tensor, out_index: pto.Tensor, a: pto.Tensor):
    x, y, best, index = loaded(a[0]), loaded(a[1]), result_for(a[0]), result_for(out_index[0])
    first, second = result_for(out_index[0]), result_for(out_index[0])
    pto.TEXPANDS(first, 1)
    pto.TEXPANDS(second, 2)
    pto.TPARTARGMAX(best, x, y, index, first, second)
    pto.TSTORE(out_index[0], index)
    for tile in (best, index):
        tile.set_valid(1, a.shape[2])
    pto.TCOLARGMIN(best, index, x)
    pto.TSTORE(out[0], best)
    pto.TSTORE(out_index[1, 0], index)


@pto.kernel
def blocks(out: pto.Tensor, a: pto.Tensor, offsets: pto.Tensor, lengths: pto.Tensor):
    x, y, joined = pto.Tile(a.dtype, (1, 64)), pto.Tile(a.dtype, (1, 64)), pto.Tile(a.dtype, (1, 128))
    pto.TPREFETCH(x, a)
    pto.TGATHERB(y, x, loaded(offsets, 1, 8))
    pto.TSTORE(out[0], y)
    size = loaded(lengths, 1, 8)
    pto.TCONCAT(joined, x, y, size, size)
    joined.set_valid(1, 64)
    pto.TSTORE(out[1], joined)


def first_above(tile, bound):
    for row in range(tile.valid_rows):
        for col in range(tile.valid_cols):
            if tile[row, col] > bound:
                return row * 100 + col
    return -1


def sign(value):
    if value < 0:
        return -1
    if value == 0:
        return 0
    return 1


@pto.kernel
def scalars(out: pto.Tensor, a: pto.Tensor, n: int, scale: float):
    x, total, steps = loaded(a), 0.0, 0
    for at in range(10, n, n // 2):
        if at % 4 == 0:
            continue
        total += x[at % 3, abs(at)] * scale
        n -= 1
    while steps < 5:
        steps += 2
        if steps > abs(n):
            break
    results = (
        *(first_above(x, 2.0), first_above(x, 9.0), sign(n), steps, math.floor(total), round(total), int(-total)),
        *(n // 4, n % 4, n >> 1, n.bit_length(), max(n, -3, steps), ~n & 0xF0 | 1 ^ steps, not n < 0 or total > 1),
        *(np.uint64(n) >> 60, math.ceil(math.sqrt(abs(total))), n - (steps - 1), n * (steps + 2), a[1, 2] * 4 > 1),
    )
    for at, value in enumerate(results):
        out[at] = value


@pto.kernel
def totals(out: pto.Tensor, board: pto.Tensor, a: pto.Tensor):
    mine = pto.core_id()
    pto.TSTORE(board[mine : mine + 1], loaded(a[mine : mine + 1]))
    pto.SYNCALL()
    total = result_for(out[:1], 1)
    pto.TCOLSUM(total, loaded(board))
    pto.TSTORE(out[mine], total)


@pto.kernel(manual=True)
def by_hand(out: pto.Tensor, a: pto.Tensor, n: int):
    x, y = pto.Tile(I32, (1, 64)), pto.Tile(I32, (1, 64))
    stored = None
    for row in range(a.shape[0]):
        pto.TASSIGN(x, row % 2 * 256)
        pto.TASSIGN(y, 512)
        arrived = pto.TLOAD(x, a[row], wait=stored)
        shifted = pto.TSRL(y, x, n, wait=(arrived, stored))
        stored = pto.TSTORE(out[row], y, wait=pto.TSCAN(y, y, wait=shifted))


@pto.kernel
def odd_shapes(out: pto.Tensor, out_sums: pto.Tensor, a: pto.Tensor, at: pto.Tensor):
    x, picked = pto.load(a.T, (5, 11)), pto.Tile(a.dtype, (1, 4))
    pto.store(out, x - x.max(axis=1))
    pto.store(out_sums[0], x.sum(axis=1))
    pto.TGATHER(picked, x, pto.load(at, 4))
    pto.store(out_sums[1, :4], picked)


@pto.kernel
def long_integers(out: pto.Tensor, table: pto.Tensor, a: pto.Tensor, height: pto.Const):
    x = pto.load(a, (height, 18))
    pto.store(out[0], pto.where(x < 5, x * 3 + (x >> 40), x ^ 0x123456789))
    pto.store(out[1], x - x.min(axis=1))
    pto.store(out[2, :1], table[pto.arange(16, I64) * 2])


@pto.kernel
def sort_integers(out: pto.Tensor, a: pto.Tensor):
    x = pto.load(a, (2, 300))
    pto.TROWSORT(x, x)
    pto.store(out, x)


@pto.kernel
def moved_bits(out: pto.Tensor, a: pto.Tensor, n: int):
    x = pto.load(a, (3, 45))
    x[:, n : n + 20] = x[:, 21:41].copy()
    pto.store(out, x)


@pto.kernel
def compare_all(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    x, y = pto.load(a, (3, 40)), pto.load(b, (3, 40))
    for at, mask in enumerate((x == y, x < y, x >= y, x != -0.0, x <= -0.0, x > -0.0)):
        pto.store(out[at], mask.astype(I32))


def _zeros(*shape, dtype=I32):
    return np.zeros(shape, dtype)


def _conversions(source, dtype, *modes, a=None, targets=BOTH):
    return applying(source, *(("TCVT", "dst", "a", *mode) for mode in modes), result=dtype, a=a, targets=targets)


_EDGES = np.array([[np.nan, np.inf, -np.inf, 127.4, 127.5, -128.5, -128.6, 255.5, -0.6, 32767.5, 4e4, -4e4, 3e9, 2.5]])
_DOUBLES = sample(F64, (3, 40), special=True)
_POSITIVE = np.abs(sample(F32, seed=3)) + 0.5
_ROUNDINGS = (), (Round.CAST_RINT,), (Round.CAST_FLOOR, ON)
_WRAP_AND_CLAMP = (), (Round.CAST_NONE, ON)
_ORDERS = (*binary("TADD", "TSUB", "TMUL", "TMIN", "TMAX"), *scalar("TADDS", "TMULS", "TMINS", "TMAXS"))
_BITS = (*binary("TAND", "TOR", "TXOR"), *unary("TNOT"), "TANDS a a n", "TORS a a n", "TXORS a a n", "TXOR a a b")
_SHIFTS = (*scalar("TSLL", "TSRL", "TSHLS", "TSHRS"), ("TSRL", "a", "a", 3), *binary("TSHL", "TSHR"))

with np.errstate(all="ignore"):
    CASES = {
        **{f"arithmetic-{dtype}": applying(dtype, *_ORDERS) for dtype in (F32, F16, BF16, I32, U32, U16, I8, U64)},
        "division": applying(F32, *binary("TDIV", "TPRELU", "TFMOD"), "TREM a a b", *scalar("TDIVS"), b=_POSITIVE),
        "division-uint32": applying(U32, *scalar("TDIVS", "TREMS"), n=77),
        "unary": applying(F32, *unary("TABS", "TNEG", "TRELU"), *scalar("TLRELU"), "TEXPANDS dst n"),
        "functions": applying(F32, *unary("TEXP", "TLOG", "TSQRT", "TRSQRT", "TRECIP"), *binary("TPOW"), a=_POSITIVE),
        "fused": applying(F32, "TFMA a b b a", "TMADD a b b", "TMULA a b b", "TAXPY a b n"),
        **{f"bits-{dtype}": applying(dtype, *_BITS, n=0x5A) for dtype in (I32, U16, I64)},
        **{
            f"shifts-{dtype}": applying(dtype, *_SHIFTS, n=n) for dtype, n in ((I32, 37), (I16, 20), (I8, 3), (I64, 99))
        },
        **{f"scan-{dtype}": applying(dtype, "TSCAN dst a", "TSCAN a a") for dtype in (I32, U16, F32)},
        **{f"choose-{dtype}": choosing(dtype) for dtype in (F32, I32, U32, I16)},
        "compare-float64": Case(compare_all, (_zeros(6, 3, 40), _DOUBLES, _DOUBLES[::-1].copy())),
        "choose-ragged": choosing(I32, cols=45),
        "choose-by-words": choosing(F16, U32),
        **{
            f"rows-{dtype}": applying(dtype, *unary("TROWSUM", "TROWMAX", "TROWMIN"), shape=(3, 1))
            for dtype in (F32, I32, U32)
        },
        "row-positions": applying(F32, *unary("TROWARGMAX", "TROWARGMIN"), shape=(3, 1), result=U32),
        "columns": applying(F32, *unary("TCOLSUM", "TCOLMAX", "TCOLMIN", "TCOLPROD"), shape=(1, 45)),
        "broadcast": applying(F32, *unary("TROWEXPAND", "TCOLEXPAND"), *binary("TROWEXPANDADD", "TCOLEXPANDMAX")),
        "partial": applying(F32, *binary("TPARTADD", "TPARTMUL", "TPARTMAX"), b=sample(F32, (2, 45), 1)),
        "normalise": Case(normalise, (_zeros(3, 45, dtype=F32), _zeros(3, 2, dtype=F32), sample(F32))),
        "strided": Case(strided, (_zeros(9, 45, dtype=F32), sample(F32, (9, 45)))),
        "convert": _conversions(F32, I32, *_ROUNDINGS),
        "convert-floats": _conversions(F32, F16, (), a=sample(F32) / 3),
        **{
            f"overflow-{source}-{dtype}": _conversions(source, dtype, *_ROUNDINGS, a=_EDGES.astype(source))
            for source, dtype in ((F32, I32), (F32, I16), (F16, I8), (F16, U8), (F16, I32))
        },
        **{
            f"convert-{source}-{dtype}": _conversions(source, dtype, *_WRAP_AND_CLAMP)
            for source, dtype in ((I32, U32), (U16, I32), (I32, I8), (I8, I32), (U32, I64), (I64, U16), (U8, I16))
        },
        "convert-through": _conversions(U16, F32, ()),
        "quantise": Case(quantise, (_zeros(3, 45, dtype=F32), sample(F32), np.array([[2, 8, 4], [1, 0, -3]], F32))),
        **{f"compress-{dtype}": compressing(dtype, rows) for dtype, rows in ((I32, 1), (F32, 3), (F16, 1), (U8, 3))},
        "matches-uint32": matching(sample(U32, (1, 45)), np.array(1, U32)),
        "matches-int32": matching(sample(I32) % 5 - 2, np.array([-1, 0, 7], I32)),
        "matches-uint16": matching(sample(U16), np.array([-1, 30000, 70000], I32)),
        "matches-float32": matching(
            sample(F32, special=True) + np.array([[0], [0], [2**24 + 4]], F32), np.array([0, -1, 2**24 + 3], I32)
        ),
        "sort-32": sorting(F32, 32, True),
        "sort-7": sorting(F16, 7, False),
        "sort-50": sorting(F32, 50, False),
        "merge": merging(F32, 25),
        "merge-nothing": merging(F16, 0),
        "records": Case(sort_records, (_zeros(2, 256, dtype=F32), _zeros(1, 2), sample(F32, (1, 128)))),
        "histogram": Case(histogram, (_zeros(2, 256, dtype=U32), sample(U16, (1, 200)) % 999, 2)),
        "tables": Case(
            tables,
            (_zeros(4, 3, 45), _zeros(4, 64), sample(I32, (64,)) >> 8, sample(I32) % 60, sample(U8, (3, 6), 2)),
        ),
        "table-rows": Case(table_rows, (_zeros(5, 64), sample(I32, (5, 64)), np.array([[4, 0, 2]], I32))),
        **{
            f"windows-{dtype}": Case(windows, (_zeros(4, 4, 64, dtype=dtype), a.view(dtype), 3))
            for dtype, a in ((F16, sample(U16) | 0x7C00), (I32, sample(I32)), (U8, sample(U8)))
        },
        "patterns": Case(patterns, (_zeros(2, 4, 64), sample(I32, (4, 64)))),
        **{f"indexed-{dtype}": indexing(dtype, index) for dtype, index in ((F32, I16), (F16, I32), (I8, I32))},
        "rearrange": Case(rearrange, (_zeros(32, 64, dtype=F32), sample(F32, (32, 32)))),
        "interleave": Case(interleave, (_zeros(2, 4, 64), sample(I32, (2, 4, 64)))),
        "product": Case(product, (_zeros(2, 20, 24, dtype=F32), sample(F16, (20, 32)), sample(F16, (32, 24), 1))),
        "vector-product": Case(
            vector_product,
            (
                *(_zeros(2, 1, 32, dtype=F32), _zeros(1, 32, dtype=I8)),
                *(sample(F16, (1, 32)), sample(F16, (32, 32), 1), sample(F32, (1, 32), 2)),
            ),
        ),
        "row-product": Case(row_product, (_zeros(1, 32, dtype=F32), sample(F16, (1, 256)), sample(F16, (256, 32), 1))),
        "counting": Case(counting, (_zeros(2, 1, 32), 31)),
        "patched-rows": Case(patched_rows, (_zeros(3, 45), sample(I32))),
        "scattered": Case(
            scattered, (_zeros(2, 9), _zeros(3, 2, 8), sample(I32, (2, 9)), sample(I32, (2, 9)) % 25 - 4)
        ),
        "empty-rows": Case(empty_rows, (_zeros(2, 3, 1) + 5, sample(I32), 0)),
        "padded-in-place": Case(padded_in_place, (_zeros(4, 64), sample(I32))),
        "positions": Case(positions, (_zeros(1, 45, dtype=F32), _zeros(2, 3, 45, dtype=U32), sample(F32, (2, 3, 45)))),
        "blocks": Case(
            blocks, (_zeros(2, 64), sample(I32, (64,)), np.arange(224, -1, -32).astype(U32)[None], _zeros(1, 1) + 128)
        ),
        "odd-shapes": Case(
            odd_shapes,
            (_zeros(5, 9, dtype=F32), _zeros(2, 5, dtype=F32), sample(F32, (9, 5)), np.array([0, 12, 52, 8], I32)),
        ),
        **{
            f"long-integers-{rows}": Case(
                long_integers, (_zeros(3, rows, 16, dtype=I64), sample(I64, (32,)), sample(I64, (rows, 16)), rows)
            )
            for rows in (1, 3)
        },
        **{
            f"row-sort-{dtype}": Case(sort_integers, (_zeros(2, 280, dtype=dtype), sample(dtype, (2, 280))))
            for dtype in (I16, I64)
        },
        "moved-float64": Case(moved_bits, (_zeros(3, 45, dtype=F64), sample(I64).view(F64), 3)),
        "scalars": Case(scalars, (_zeros(19, dtype=I64), sample(F32), -7, 2.5)),
        "cores": Case(totals, (_zeros(3, 45, dtype=F32), _zeros(3, 45, dtype=F32), sample(F32)), cores=3),
        "manual": Case(by_hand, (_zeros(3, 64), sample(I32, (3, 64)), 9)),
    }
