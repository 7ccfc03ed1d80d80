import heapq
import itertools
import math

import numpy as np
import pytest
from staged_call import RunTime, Staged, run_instruction
from support.staging import assert_bits, given, noise, on_both, result, updated

import ptokit.lang as pto
from ptokit import KernelError

both_floats = pytest.mark.parametrize("dtype", ["f2", "f4"])


def awkward(dtype, *shape, seed=0):
    """Floats with many ties, both zeros, both infinities and NaNs of both signs."""
    pool = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1, -1, 6e-8, *noise(dtype, 8)], dtype)
    return np.random.default_rng(seed).choice(pool, shape)


def greatest_first(value):
    return (0, 0) if math.isnan(value) else (1, -float(value))


def records(pairs, dtype):
    table = np.zeros(len(pairs), {"names": ["value", "index"], "formats": [dtype, "u4"], "offsets": [0, 4]})
    table["value"], table["index"] = [value for value, _ in pairs], [index for _, index in pairs]
    return table.view(dtype)


def sorted_lists(dtype, lengths):
    numbers = itertools.count()
    lists = (sorted(awkward(dtype, n, seed=seed), key=greatest_first) for seed, n in enumerate(lengths))
    return [[(value, next(numbers)) for value in values] for values in lists]


def merged(lists):
    return list(heapq.merge(*lists, key=lambda pair: greatest_first(pair[0])))


@on_both
@both_floats
@pytest.mark.parametrize(("idx_rows", "greatest"), [(3, 40), (3, 2**32), (1, 2**32)])
def test_sort32_breaks_ties_by_index(backend, dtype, idx_rows, greatest):
    values, idx = awkward(dtype, 3, 77), np.random.default_rng(1).integers(0, greatest, (idx_rows, 77), "u4")
    dst = result(dtype, 3, 77 * 8 // values.itemsize)
    run_instruction("TSORT32", dst, given(values, shape=(3, 96)), given(idx), backend=backend)
    for got, row, indices in zip(dst.after, values, itertools.cycle(idx)):
        order = sorted(range(77), key=lambda c: (c // 32, greatest_first(row[c]), indices[c]))
        assert_bits(got, records([(row[c], indices[c]) for c in order], dtype))


@on_both
@both_floats
def test_block_merge(backend, dtype):
    lists = sorted_lists(dtype, [32] * 8)
    src = np.concatenate([records(pairs, dtype) for pairs in lists])
    dst = result(dtype, 1, src.size)
    run_instruction("TMRGSORT", dst, given(src), RunTime(src.size // 8), backend=backend)
    assert_bits(dst.after, records(merged(lists[:4]) + merged(lists[4:]), dtype))
    for length, message in (
        (0, "block_len is 0"),
        (2**62, "block_len is"),
        (96, "multiple of 64"),
        (src.size // 4, "out of order"),
    ):
        with pytest.raises(KernelError, match=message):
            run_instruction("TMRGSORT", dst, given(src), RunTime(length), backend=backend)


@on_both
@pytest.mark.parametrize(
    ("dtype", "lengths", "room", "exhausted"),
    [
        ("f4", (40, 9), 49, False),
        ("f2", (5, 0, 30), 50, False),
        ("f4", (20, 33, 7, 18), 25, False),
        ("f4", (20, 33, 7, 18), 78, True),
        ("f2", (6, 0), 6, True),
    ],
)
def test_list_merge(backend, dtype, lengths, room, exhausted):
    lists = sorted_lists(dtype, lengths)
    expected, left = [], [len(pairs) for pairs in lists]
    for pair in merged(lists)[:room]:
        if exhausted and 0 in left:
            break
        expected.append(pair)
        left[np.searchsorted(np.cumsum(lengths), pair[1], side="right")] -= 1
    width = 8 // np.dtype(dtype).itemsize
    dst, executed = result(dtype, 1, len(expected) * width, valid=(1, room * width)), result("u2", 1, len(lists))
    sources = [given(records(pairs, dtype)) for pairs in lists]
    run_instruction("TMRGSORT", dst, executed, *sources, exhausted=exhausted, backend=backend)
    assert_bits(dst.after, records(expected, dtype))
    assert executed.after[0].tolist() == [n - rest for n, rest in zip(lengths, left, strict=True)]


@on_both
@pytest.mark.parametrize(
    ("dtype", "bits"), [("i1", None), ("u2", 9), ("i4", None), ("u4", None), ("u4", 32), ("i8", 40), ("u8", None)]
)
def test_row_sort(backend, dtype, bits):
    values = noise(dtype, 3, 45)
    tile = updated(values & (1 << bits) - 1 if bits else values, shape=(4, 64))
    run_instruction("TROWSORT", tile, tile, bits=bits, backend=backend)
    assert tile.after.tolist() == [sorted(row) for row in tile.before.tolist()]


def test_the_simulator_holds_keys_to_their_promised_bits():
    with pytest.raises(KernelError, match="bits=4 promises keys from 0 to 15, but one is 16"):
        run_instruction("TROWSORT", result("i4", 1, 2), given([16, 1], "i4"), bits=4, backend="sim")


@on_both
@pytest.mark.parametrize(
    ("dtype", "descending", "bits"), [("i4", False, None), ("i8", False, 50), ("i8", True, None), ("i4", True, 7)]
)
def test_integer_merge(backend, dtype, descending, bits):
    pool = noise(dtype, 70) & ((1 << bits) - 1 if bits else -1)
    for split in (0, 29, 70):
        lists = [given(sorted(part, reverse=descending), dtype, shape=(1, 70)) for part in np.split(pool, [split])]
        dst = result(dtype, 1, 70)
        run_instruction("TMRGSORT", dst, *lists, descending=descending, bits=bits, backend=backend)
        assert dst.after[0].tolist() == sorted(pool.tolist(), reverse=descending)


@on_both
@pytest.mark.parametrize(("dtype", "width", "descending"), [("f2", 32, True), ("f4", 7, False)])
def test_sort_puts_nans_last_either_way(backend, dtype, width, descending):
    (row,), dst, places = (src := given(awkward(dtype, 50))).before, result(dtype, 1, 50), result("u4", 1, 50)
    run_instruction("TSORT", dst, places, src, sort_width=width, descending=descending, backend=backend)
    sign = -1 if descending else 1
    order = sorted(
        range(50), key=lambda c: (c // width, *((1, 0) if math.isnan(row[c]) else (0, sign * float(row[c]))))
    )
    assert_bits(dst.after, row[order])
    assert places.after[0].tolist() == [c % width for c in order]


@on_both
@pytest.mark.parametrize("dtype", ["u1", "i4", "u8", "f2", "f4"])
def test_scan(backend, dtype):
    values = np.random.default_rng(0).normal(size=(2, 75)).astype(dtype) if "f" in dtype else noise(dtype, 2, 75)
    tile = updated(values)
    run_instruction("TSCAN", tile, tile, backend=backend)
    with np.errstate(over="ignore"):
        assert_bits(tile.after, [list(itertools.accumulate(row)) for row in values])


@on_both
def test_count_adds_to_its_bins_and_passes_over_values_beyond_them(backend):
    values = np.random.default_rng(0).integers(0, 400, (2, 500)).astype("u2")
    counts = updated(np.full((2, 300), 7, "i4"))
    run_instruction("TCOUNT", counts, given(values, "u2"), backend=backend)
    assert_bits(counts.after, [7 + np.bincount(row, minlength=400)[:300] for row in values])


@on_both
@pytest.mark.parametrize(
    ("dtype", "mask_type", "in_place"), [("f2", "u1", False), ("f4", "u4", True), ("i8", "u1", False)]
)
def test_compress(backend, dtype, mask_type, in_place):
    values, chosen = noise(dtype, 3, 50), np.random.default_rng(0).permuted(np.tile(np.arange(50) < 21, (3, 1)), axis=1)
    spare = np.ones((3, 14), bool)
    mask = given(np.packbits(np.hstack([chosen, spare]), axis=1, bitorder="little").view(mask_type))
    dst, count = Staged(values if in_place else None, np.zeros((3, 21), dtype), shape=(3, 50)), result("i4", 3, 1)
    run_instruction("TCOMPRESS", dst, count, dst if in_place else given(values), mask, backend=backend)
    assert_bits(dst.after, values[chosen].reshape(3, 21))
    assert count.after.tolist() == [[21]] * 3
    with pytest.raises(KernelError, match="needs room for 3 × 50"):
        run_instruction("TCOMPRESS", result(dtype, 3, 49), count, given(values), mask, backend=backend)


@on_both
@pytest.mark.parametrize(("dtype", "byte"), [("u2", 0), ("u2", 1), ("u4", 0), ("u4", 2), ("u4", 3)])
def test_histogram(backend, dtype, byte):
    size = np.dtype(dtype).itemsize
    values = np.random.default_rng(0).choice(np.array([3, 255], "u1"), (3, 100 * size)).view(dtype)
    idx, dst = np.array([[255], [3], [255]], "u1"), result("u4", 3, 256)
    run_instruction("THISTOGRAM", dst, given(values), given(idx), byte=pto.HistByte(byte), backend=backend)
    for r, row in enumerate(values.tolist()):
        prefix = bytes(idx[r] if size == 2 else idx[:, 0])[: size - 1 - byte]
        digits = [text[len(prefix)] for value in row if (text := value.to_bytes(size, "big")).startswith(prefix)]
        assert dst.after[r].tolist() == [sum(digit <= b for digit in digits) for b in range(256)]
