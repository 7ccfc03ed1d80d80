"""Sequences that are chosen at run time, or only for long or tall tiles, against NumPy."""

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.isa.families.patterns import PATTERNS


@pto.kernel
def equal_to_one(positions: pto.Tensor, counts: pto.Tensor, x: pto.Tensor):
    for row in range(x.shape[0]):
        t = pto.load(x[row], 2048)
        found = pto.arange_like(t)[t == 1]
        pto.store(positions[row, : found.valid_cols], found)
        counts[row] = found.valid_cols


@pytest.mark.parametrize("n", [100, 512, 1025, 2047])
def test_a2a3_lists_few_matches_and_many(n):
    x = (np.random.default_rng(n).random((5, n)) < np.array([[0], [0.002], [0.02], [0.5], [1]])).astype(np.int32)
    x[1, [0, 31, 32, n - 1]] = 1
    positions, counts = np.full(x.shape, -1, np.int32), np.zeros(len(x), np.int32)
    equal_to_one.run(positions, counts, x, backend="sim", target="a2a3")
    for row, listed, count in zip(x, positions, counts, strict=True):
        assert listed[:count].tolist() == np.flatnonzero(row).tolist()


@pto.kernel
def spread(out: pto.Tensor, x: pto.Tensor, pattern: pto.Const[pto.MaskPattern], room: pto.Const[tuple]):
    result = pto.Tile(out.dtype, (8, 128))
    result.set_valid(out.shape[0], out.shape[1])
    pto.TSCATTER(result, pto.load(x, room), pattern)
    pto.store(out, result)


@pytest.mark.parametrize("target", ["a5", "a2a3"])
@pytest.mark.parametrize(
    ("pattern", "room", "dtype"),
    [("P1010", (8, 64), "f4"), ("P0100", (2, 256), "i2"), ("P1111", (8, 128), "i4"), ("P0101", (8, 64), "u1")],
)
def test_a_pattern_scatter_takes_its_source_back_to_back(target, pattern, room, dtype):
    period, phase = PATTERNS[pto.MaskPattern[pattern]]
    x = (np.arange(room[0] * room[1]) % 250 + 1).astype(dtype).reshape(room)
    for shape in ((8, 128), (5, 128), (8, 36), (1, 4)):
        out, expected = np.ones(shape, dtype), np.zeros(shape, dtype)
        expected[:, phase::period] = x.ravel()[: out.size // period].reshape(shape[0], -1)
        spread.run(out, x, pto.MaskPattern[pattern], room, backend="sim", target=target)
        np.testing.assert_array_equal(out, expected)


@pto.kernel
def look_up(out: pto.Tensor, table: pto.Tensor, positions: pto.Tensor, oob: pto.Const[pto.GatherOOB]):
    idx = pto.load(positions, (4, 256))
    found = pto.full_like(idx, 0, table.dtype)
    pto.MGATHER(found, table, idx, coalesce=pto.Coalesce.Elem, oob=oob)
    pto.store(out, found)


@pytest.mark.parametrize(
    ("oob", "dtype", "index_type"),
    [
        ("Undefined", "f4", "i8"),
        ("Zero", "f2", "i4"),
        ("Clamp", "u4", "u4"),
        ("Wrap", "i1", "u4"),
        ("Wrap", "f8", "u4"),
        pytest.param("Zero", "i8", "i4", marks=pytest.mark.slow),
    ],
)
def test_a2a3_gathers_from_short_tables_and_long_ones(oob, dtype, index_type):
    rng = np.random.default_rng(0)
    for size, shape in ((1, (4, 256)), (4096, (3, 77)), (9001, (4, 250)), (9001, (1, 2))):
        table = rng.integers(0, 256, size * np.dtype(dtype).itemsize, np.uint8).view(dtype)
        positions = rng.integers(*((0, size) if oob == "Undefined" else (-9, size + 9)), shape).astype(index_type)
        inside = (positions >= 0) & (positions < size)
        expected, out = table[np.where(inside, positions, size - 1)], np.ones(shape, dtype)
        if oob == "Zero":
            expected[~inside] = 0
        elif oob == "Wrap":
            positions[:, 1::2] = rng.integers(0, 1 << 32, positions[:, 1::2].shape)
            expected = table[positions % size]
        look_up.run(out, table, positions, pto.GatherOOB[oob], backend="sim", target="a2a3")
        assert out.tobytes() == expected.tobytes()


@pto.kernel
def own_half(out: pto.Tensor, table: pto.Tensor, positions: pto.Tensor):
    core = pto.core_id()
    pto.store(table[512 * core : 512 * core + 512], pto.load(positions[core], 512) * 3)
    pto.store(out[core], table[pto.load(positions[core], 512)])


def test_a2a3_gathers_from_a_table_whose_other_entries_are_being_written():
    positions = np.random.default_rng(0).integers(0, 512, (2, 512), np.int32) + np.array([[0], [512]], np.int32)
    out, table = np.zeros_like(positions), np.zeros(1024, np.int32)
    own_half.run(out, table, positions, backend="sim", target="a2a3", cores=2)
    np.testing.assert_array_equal(out, 3 * positions.ravel()[positions])
    assert "MGATHER" not in own_half.profile(out, table, positions, target="a2a3", cores=2).by_instruction
    positions[0, 7] = 600
    with pytest.raises(KernelError, match="race between cores"):
        own_half.run(out, table, positions, backend="sim", target="a2a3", cores=2)


@pto.kernel
def running_totals(out: pto.Tensor, x: pto.Tensor):
    pto.store(out, pto.load(x, (8, 40)).cumsum(axis=1))


@pytest.mark.parametrize(("target", "dtype"), [("a5", "f4"), ("a2a3", "f4"), ("a2a3", "f2")])
def test_a_few_rows_of_floats_are_added_a_column_at_a_time(target, dtype):
    x = np.random.default_rng(0).standard_normal((7, 37)).astype(dtype)
    out = np.empty_like(x)
    running_totals.run(out, x, backend="sim", target=target)
    np.testing.assert_array_equal(out, x.cumsum(axis=1))
