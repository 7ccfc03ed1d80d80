import ml_dtypes
import numpy as np
import pytest
from staged_call import RunTime, Staged, run_instruction
from support.staging import assert_bits, given, noise, on_both, result, updated

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.isa.removed import BETWEEN_DEVICES

ROW_MAJOR, COL_MAJOR = pto.BLayout.RowMajor, pto.BLayout.ColMajor
ORDER = {ROW_MAJOR: "C", COL_MAJOR: "F"}


@on_both
def test_windows_move_by_run_time_offsets(backend):
    whole, first, second = noise("f2", 5, 40), result("f2", 2, 19), result("f2", 4, 3)
    run_instruction("TEXTRACT", first, second, given(whole), RunTime(3), RunTime(21), 0, 1, backend=backend)
    assert_bits(first.after, whole[3:, 21:])
    assert_bits(second.after, whole[:4, 1:4])
    dst = updated(whole)
    run_instruction("TINSERT", dst, given(first.after), RunTime(1), RunTime(2), backend=backend)
    whole[1:3, 2:21] = first.after
    assert_bits(dst.after, whole)


@on_both
@pytest.mark.parametrize(("row", "col"), [(-1, 0), (0, -1), (2, 0), (0, 5), (2**63 - 1, 0), (0, -(2**63))])
def test_a_window_cannot_leave_its_tile(backend, row, col):
    big, small = np.zeros((3, 8), "i4"), np.zeros((2, 4), "i4")
    for name, dst, src in (("TEXTRACT", small, big), ("TINSERT", big, small)):
        with pytest.raises(KernelError, match="leaves the valid region"):
            run_instruction(name, updated(dst), given(src), RunTime(row), RunTime(col), backend=backend)


@on_both
@pytest.mark.parametrize("target", [None, "a5"])  # A chip would corrupt it, so there it goes through a copy.
def test_a_transpose_in_place(backend, target):
    tile = updated(noise("f4", 8, 8))
    run_instruction("TTRANS", tile, tile, backend=backend, target=target)
    assert_bits(tile.after, tile.before.T)


@on_both
@pytest.mark.parametrize(
    ("source", "source_layout", "dtype", "shape", "layout"),
    [
        ("f4", ROW_MAJOR, "u4", (4, 12), ROW_MAJOR),
        ("f2", ROW_MAJOR, "i2", (3, 16), ROW_MAJOR),
        ("i4", COL_MAJOR, "f4", (2, 24), ROW_MAJOR),
        ("i4", ROW_MAJOR, "i4", (4, 12), COL_MAJOR),
        ("f8", ROW_MAJOR, "u2", (2, 96), ROW_MAJOR),
        ("u4", COL_MAJOR, "i1", (6, 32), COL_MAJOR),
        ("i1", COL_MAJOR, "f8", (2, 3), ROW_MAJOR),
        ("f4", ROW_MAJOR, "i8", (1, 24), ROW_MAJOR),
    ],
)
def test_reshape_copies_physical_bytes(backend, source, source_layout, dtype, shape, layout):
    values, dst = noise(source, 4, 12), result(dtype, *shape, layout=layout)
    run_instruction("TRESHAPE", dst, given(values, layout=source_layout), backend=backend)
    assert_bits(
        dst.after, np.frombuffer(values.tobytes(ORDER[source_layout]), dtype).reshape(shape, order=ORDER[layout])
    )


@on_both
@pytest.mark.parametrize(("dtype", "width"), [("u2", 32), ("f8", 8)])
def test_reshape_reads_only_the_bytes_of_the_valid_region(backend, dtype, width):
    values, dst = noise("f4", 2, 4), result(dtype, 2, width // 4, shape=(2, width))
    run_instruction("TRESHAPE", dst, given(values, shape=(2, 16)), backend=backend)
    assert_bits(dst.after, values.view(dtype))


@on_both
@pytest.mark.parametrize(
    ("name", "dtype", "pad", "value"),
    [
        ("TFILLPAD", "f4", "Max", np.inf),
        ("TFILLPAD", "i8", "Min", -(2**63)),
        ("TFILLPAD_INPLACE", ml_dtypes.bfloat16, "Min", -np.inf),
        ("TFILLPAD_INPLACE", "i1", "Zero", 0),
        ("TFILLPAD_EXPAND", "u2", "Max", 65535),
        ("TFILLPAD_EXPAND", ml_dtypes.float8_e4m3fn, "Min", -448),
    ],
)
def test_padding_defines_the_whole_tile(backend, name, dtype, pad, value):
    values, expected = noise(dtype, 2, 5), np.full((3, 20), value, dtype)
    dst = result(dtype, 3, 20, pad=pto.PadValue[pad], valid=(2, 5))
    src = given(values, shape=None if "EXPAND" in name else (3, 20))
    if "INPLACE" in name:
        dst.before, src = values, dst
    run_instruction(name, dst, src, backend=backend)
    expected[:2, :5] = values
    assert_bits(dst.after, expected)


@on_both
def test_concat_by_lengths_counts_in_bytes_and_clips(backend):
    a, b = np.arange(24, dtype="f4").reshape(3, 8), -np.arange(24, dtype="f4").reshape(3, 8)
    dst, total = result("f4", 3, 6, valid=(3, 10)), result("i4", 3, 1)
    lengths = given([[24], [0], [32]], "i4"), given([[0], [24], [32]], "i4")
    run_instruction("TCONCAT", dst, given(a), given(b), total, *lengths, backend=backend)
    assert_bits(dst.after, [a[0, :6], b[1, :6], a[2, :6]])
    assert total.after.ravel().tolist() == [24, 24, 40]

    dst = result("f4", 1, 5, valid=(1, 16))
    run_instruction("TCONCAT", dst, given(a), given(b), given(4, "u2"), given(6, "u2"), backend=backend)
    assert_bits(dst.after, [*a[0, :2], *b[0, :3]])
    for bad in (-4, 6, 36):
        with pytest.raises(KernelError, match=f"a length of {bad} in row 0"):
            run_instruction("TCONCAT", dst, given(a), given(b), given(bad, "i4"), given(0, "i4"), backend=backend)


@on_both
@pytest.mark.parametrize("cols", [7, 24])
def test_interleave_and_its_inverse(backend, cols):
    stream = noise("i2", 2, 2 * cols)
    halves, parities = (stream[:, cols:], stream[:, :cols]), (stream[:, 1::2], stream[:, ::2])
    for name, sources, expected in (("TINTERLEAVE", parities, halves), ("TDEINTERLEAVE", halves, parities)):
        results = [result("i2", 2, cols), result("i2", 2, cols)]
        run_instruction(name, *results, *map(given, sources), backend=backend)
        assert_bits(np.array([tile.after for tile in results]), expected)


@on_both
def test_counting_wraps_and_takes_64_bits(backend):
    dst = result("i8", 1, 11)
    run_instruction("TCI", dst, RunTime(2**40), descending=True, backend=backend)
    assert dst.after[0].tolist() == list(range(2**40, 2**40 - 11, -1))
    dst = result("u2", 1, 3)
    run_instruction("TCI", dst, RunTime(65535), backend=backend)
    assert dst.after.tolist() == [[65535, 0, 1]]


@pto.kernel(manual=True)
def count_with_scratch(out: pto.Tensor, flagged: pto.Const):
    numbers, scratch = pto.Tile(np.int32, (1, 8)), pto.Tile(np.float32, (1, 192))
    pto.TASSIGN(numbers, 0)
    pto.TASSIGN(scratch, 32)
    pto.TCI(numbers, 3, tmp=scratch)
    pto.set_flag(flagged, pto.Pipe.MTE3, 0)
    pto.wait_flag(flagged, pto.Pipe.MTE3, 0)
    pto.TSTORE(out, numbers)


def test_counting_with_scratch_runs_on_the_vector_pipe():
    out = np.zeros(8, "i4")
    count_with_scratch.run(out, pto.Pipe.V, backend="sim", target="a2a3")
    assert out.tolist() == list(range(3, 11))
    with pytest.raises(KernelError, match="TCI"):
        count_with_scratch.run(out, pto.Pipe.S, backend="sim", target="a2a3")


@on_both
@pytest.mark.parametrize("diagonal", [-1, 2, 2**63 - 1, -(2**63)])
def test_triangles(backend, diagonal):
    dst = result("f2", 3, 5)
    run_instruction("TTRI", dst, RunTime(diagonal), upper=True, backend=backend)
    assert dst.after.tolist() == [[float(c >= r + diagonal) for c in range(5)] for r in range(3)]


def floats(*shape, **details):
    return Staged(np.zeros(shape, "f4"), **details)


@pytest.mark.parametrize(
    ("name", "operands", "target", "message"),
    [
        ("TMOV", (result("f4", 16, 16, loc=pto.TileType.Left), floats(16, 16)), None, "cannot move from Vec to Left"),
        ("TMOV", (result("f2", 1, 8), floats(1, 8)), None, "TCVT"),
        ("TMOV", (result("f4", 1, 7), floats(1, 8)), None, "set_valid"),
        ("TRESHAPE", (result("f4", 1, 16), floats(1, 8)), None, "64 and 32 bytes"),
        ("TFILLPAD", (result("f4", 1, 8), floats(1, 8)), None, "pad=PadValue.Zero"),
        ("TFILLPAD", (result("f4", 1, 9, pad=pto.PadValue.Zero), floats(1, 8)), None, "TFILLPAD_EXPAND"),
        ("TFILLPAD_EXPAND", (result("f4", 1, 4, pad=pto.PadValue.Zero), floats(1, 8)), None, "needs room for 1 × 8"),
    ],
)
def test_misuse_names_the_cause(name, operands, target, message):
    with pytest.raises(KernelError, match=message):
        run_instruction(name, *operands, backend="sim", target=target)


@on_both
def test_only_the_simulator_prints_and_hints_change_nothing(backend, capsys):
    tile = updated([[1, 2, 3]], "i4")
    run_instruction("TPRINT", tile, backend=backend)
    assert ("[[1 2 3]]" in capsys.readouterr().out) == (backend == "sim")
    run_instruction("TPREFETCH_ASYNC", tile.before, backend=backend)
    run_instruction("SET_QUANT_SCALAR", RunTime(0.5), backend=backend)
    run_instruction("SET_QUANT_VECTOR", given([1, 2], "u8", loc=pto.TileType.Scaling), backend=backend)
    fetched = result("i4", 1, 3)
    run_instruction("TPREFETCH", fetched, tile.after, backend=backend)
    assert fetched.after.tolist() == [[1, 2, 3]]


def test_an_instruction_between_devices_says_where_it_is():
    for name in BETWEEN_DEVICES:
        assert hasattr(pto.comm, name)
        with pytest.raises(AttributeError, match=f"write pto.comm.{name}"):
            getattr(pto, name)
