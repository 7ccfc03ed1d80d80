import numpy as np
import pytest
from staged_call import RunTime, run_instruction
from support.staging import assert_bits, given, noise, on_both, result, updated

import ptokit.lang as pto
from ptokit import KernelError

KEPT = {"P0101": np.s_[0::2], "P1010": np.s_[1::2], "P0010": np.s_[1::4], "P1000": np.s_[3::4], "P1111": np.s_[:]}


@on_both
@pytest.mark.parametrize(("layout", "order"), [(pto.BLayout.RowMajor, "C"), (pto.BLayout.ColMajor, "F")])
def test_offsets_follow_physical_storage_even_in_place(backend, layout, order):
    values, offsets = noise("f4", 4, 32), (7 * np.arange(128, dtype="u4") % 128).reshape(4, 32)
    tile = updated(values, layout=layout)
    run_instruction("TGATHER", tile, tile, given(offsets), backend=backend)
    assert_bits(tile.after, values.ravel(order)[offsets])
    back = updated(tile.after, layout=layout)
    run_instruction("TSCATTER", back, back, given(offsets), backend=backend)
    assert_bits(back.after, values)


def test_scatter_zeroes_the_rest_and_the_last_duplicate_wins_but_is_reported():
    operands = (dst := result("i2", 2, 3)), given([7, 8, 9], "i2"), given([4, 1, 4], "i2")
    run_instruction("TSCATTER", *operands, backend="cpu")
    assert dst.after.tolist() == [[0, 8, 0], [0, 9, 0]]
    with pytest.raises(KernelError, match="duplicate scatter targets"):
        run_instruction("TSCATTER", *operands, backend="sim")


@on_both
@pytest.mark.parametrize(("dtype", "index"), [("i4", 8), ("i4", -1), ("i2", -32768), ("i8", 2**32), ("u8", 2**40)])
@pytest.mark.parametrize("name", ["TGATHER", "TSCATTER"])
def test_an_index_outside_the_tile_is_a_fault(backend, name, dtype, index):
    with pytest.raises(KernelError, match=f"index {index} is outside the tile; keep it from 0 to 7"):
        run_instruction(
            name, result("f4", 1, 8), given(np.ones(8, "f4")), given([0] * 7 + [index], dtype), backend=backend
        )


@on_both
def test_block_gather(backend):
    values, dst = noise("i2", 3, 32), result("i2", 2, 20)
    run_instruction("TGATHERB", dst, given(values), given([[160, 0], [32, 32]], "u4"), backend=backend)
    assert_bits(dst.after, values.reshape(6, 16)[[5, 0, 1, 1]].reshape(2, 32)[:, :20])
    for bad in (8, 192):
        with pytest.raises(KernelError, match=f"byte offset {bad} "):
            run_instruction("TGATHERB", dst, given(values), given([[0, 0], [0, bad]], "u4"), backend=backend)


@on_both
@pytest.mark.parametrize(
    ("pattern", "axis", "packed_shape"),
    [
        ("P0101", "ROW", (8, 10)),
        ("P1000", "ROW", (1, 40)),
        ("P1111", "ROW", (5, 32)),
        ("P1010", "COL", (4, 20)),
        ("P0010", "COL", (2, 20)),
    ],
)
def test_patterns_pack_and_spread(backend, pattern, axis, packed_shape):
    values, where = noise("f4", 8, 20), (np.s_[:], KEPT[pattern]) if axis == "ROW" else KEPT[pattern]
    options = {"pattern": pto.MaskPattern[pattern], "axis": pto.GatherAxis[axis], "backend": backend}
    packed, spread, expected = result("u4", *packed_shape), result("f4", 8, 20), np.zeros_like(values)
    run_instruction("TGATHER", packed, given(values, shape=(9, 24)), **options)
    assert_bits(packed.after, values[where].view("u4").reshape(packed_shape))
    run_instruction("TSCATTER", spread, given(packed.after), **options)
    expected[where] = values[where]
    assert_bits(spread.after, expected)


@on_both
def test_a_pattern_needs_room(backend):
    with pytest.raises(KernelError, match="holds 7 elements, not 8"):
        run_instruction("TGATHER", result("i4", 1, 7), given(noise("i4", 2, 8)), pto.MaskPattern.P0101, backend=backend)


@on_both
@pytest.mark.parametrize(
    ("values", "mode", "width", "expected"),
    [
        (np.array([[2.5, 2, np.nan, 9], [-1, -3, -2, -1.5]], "f4"), "GT", 8, [[100, 103], [108, 111]]),
        (np.array([[2, 2, 1, 3], [2, -2, 0, -2]], "i4"), "EQ", 2, [[100, 101], [109, 111]]),
    ],
)
def test_gather_by_comparison(backend, values, mode, width, expected):
    dst, counts = result("i4", 2, 2, shape=(2, width)), result("u4", 2, 1)
    operands = given(values, shape=(2, 8)), given([[2], [-2]], "i4"), counts, RunTime(100), pto.CmpMode[mode]
    run_instruction("TGATHER", dst, *operands, backend=backend)
    assert dst.after.tolist() == expected
    assert counts.after.tolist() == [[2], [2]]
    with pytest.raises(KernelError, match=r"2 elements of row \d match, but a row of dst holds 1"):
        run_instruction("TGATHER", result("i4", 2, 1), *operands, backend=backend)


@on_both
@pytest.mark.parametrize(
    ("oob", "entries"), [("Clamp", [3, 5, 5, 0]), ("Wrap", [3, 1, (2**32 - 1) % 6, 0]), ("Zero", [3, 6, 6, 0])]
)
def test_table_gathers_treat_indices_as_unsigned(backend, oob, entries):
    table, idx = np.asfortranarray(noise("f4", 6, 10)), given([3, 7, -1, 0], "i4")
    dst = result("f4", 4, 10)
    run_instruction("MGATHER", dst, table, idx, pto.Coalesce.Row, pto.GatherOOB[oob], backend=backend)
    assert_bits(dst.after, np.vstack([table, np.zeros(10, "f4")])[entries])
    dst = result("f4", 1, 4)
    run_instruction("MGATHER", dst, table[:2, :3], idx, oob=pto.GatherOOB[oob], backend=backend)
    assert_bits(dst.after, np.append(table[:2, :3], np.float32(0))[entries])


@on_both
def test_no_index_leaves_a_table(backend):
    table, dst = np.zeros(5, "i4"), result("i4", 1, 2)
    for index in (5, -1, 2**40):
        with pytest.raises(KernelError, match=f"index {index} is outside the table, which has 5"):
            run_instruction("MGATHER", dst, table, given([0, index], "i8"), backend=backend)
        with pytest.raises(KernelError, match="outside the table"):
            run_instruction("MSCATTER", table, given([1, 1], "i4"), given([0, index], "i8"), backend=backend)
    assert not table.any()
    with pytest.raises(KernelError, match="the table is empty"):
        run_instruction("MGATHER", dst, table[:0], given([0, 0], "i4"), oob=pto.GatherOOB.Clamp, backend=backend)
    with pytest.raises(KernelError, match="must be 2 × 5"):
        run_instruction("MGATHER", result("i4", 2, 5), table[None], given([0, 0], "i4"), backend=backend)


@on_both
@pytest.mark.parametrize(
    ("dtype", "atomic", "expected"),
    [
        ("i4", "NONE", [-4, 1, 2]),
        ("i2", "Add", [0, 1, 3]),
        ("f2", "Add", [0, 1, 3]),
        ("f4", "Max", [3, 1, 2]),
        ("i8", "Min", [-4, 1, 1]),
    ],
)
def test_table_scatters_combine_duplicates(backend, dtype, atomic, expected):
    table, src, idx = np.ones(3, dtype), given([3, 2, 50, -4], dtype), given([0, 2, 3, 0], "u4")
    options = pto.Coalesce.Elem, pto.ScatterAtomicOp[atomic], pto.ScatterOOB.Skip, pto.ScatterConflict.Last
    run_instruction("MSCATTER", table, src, idx, *options, backend=backend)
    assert table.tolist() == expected


@on_both
def test_atomic_extremes_prefer_numbers_and_order_the_zeros(backend):
    table, src = np.array([np.nan, 1, -0.0, 0.0], "f4"), given([1, np.nan, 0.0, -0.0], "f4")
    run_instruction("MSCATTER", table, src, given(range(4), "i4"), atomic=pto.ScatterAtomicOp.Min, backend=backend)
    assert_bits(table, [1, 1, -0.0, -0.0])


@on_both
def test_row_scatter(backend):
    table, rows = np.zeros((4, 9), "u1"), noise("u1", 2, 9)
    options = {"coalesce": pto.Coalesce.Row, "oob": pto.ScatterOOB.Wrap}
    run_instruction("MSCATTER", table, given(rows), given([7, 0], "i4"), backend=backend, **options)
    assert_bits(table, [rows[1], np.zeros(9), np.zeros(9), rows[0]])


@on_both
def test_masked_off_indices_are_ignored(backend):
    table, idx, mask = np.arange(4, dtype="f2"), given([3, 10**9, 1], "i4"), given(0b101, "u4")
    dst = result("f2", 1, 3)
    run_instruction("MGATHER_MASK", dst, table, idx, mask, pad=pto.PadValue.Min, backend=backend)
    assert dst.after.tolist() == [[3, -65504, 1]]
    run_instruction("MSCATTER_MASK", table, given([7, 8, 9], "f2"), idx, mask, backend=backend)
    assert table.tolist() == [0, 9, 2, 7]


@on_both
def test_compare_and_swap_goes_in_order_and_compares_bits(backend):
    table, old = np.array([0.0, 5.0], "f4"), result("f4", 1, 4)
    tiles = given([0, 1, 1, 1], "i4"), given([-0.0, 5, 5, 6], "f4"), given([1, 6, 7, 8], "f4")
    run_instruction("MGATHER_CAS", old, table, *tiles, backend=backend)
    assert old.after.tolist() == [[0, 5, 6, 6]]
    assert table.tolist() == [0, 8]


@pto.kernel
def tally(total: pto.Tensor, bins: pto.Tensor, rounds: int):
    ones, idx = pto.Tile(total.dtype, (1, 16)), pto.Tile(np.int32, (1, 16))
    pto.TEXPANDS(ones, 1)
    pto.TCI(idx, 0)
    for _ in range(rounds):
        pto.TSTORE(total, ones, atomic=pto.AtomicType.AtomicAdd)
        pto.MSCATTER(bins, ones, idx, atomic=pto.ScatterAtomicOp.Add, oob=pto.ScatterOOB.Wrap)


@pytest.mark.parametrize(("backend", "rounds"), [("sim", 3), ("cpu", 5000)])
def test_cores_lose_no_atomic_update(backend, rounds):
    total, bins = np.zeros(16, "f4"), np.zeros(2, "f4")
    tally.run(total, bins, rounds, backend=backend, cores=4, target="a5")
    assert total.tolist() == [4 * rounds] * 16
    assert bins.tolist() == [32 * rounds] * 2
