"""Kernels that the simulator would pass and a device would get wrong. Each gets a right sequence, or is refused.

What a device does with each is read from the library's headers at the pinned commit.
"""

import re

import numpy as np
import pytest
from support.export_cases import CASES, loaded, operand, result_for

import ptokit.lang as pto
from ptokit import KernelError, ir
from ptokit.dtypes import F16, F32, I8, I32

Left, Right, Acc, Mat = pto.TileType.Left, pto.TileType.Right, pto.TileType.Acc, pto.TileType.Mat
TARGETS = ("a5", "a2a3")


@pto.kernel
def calling(out: pto.Tensor, a: pto.Tensor, helper: pto.Const):
    helper(out, a)


@pytest.fixture
def exported(tmp_path):
    """The statements of an export's kernel and launcher, without comments."""

    def export(kernel, *arguments, target="a2a3", **options):
        source = kernel.export(tmp_path, *arguments, target=target, **options)[0].read_text("utf-8")
        return re.sub(r" *//.*\n", "", source)

    return export


def case(name):
    return CASES[name].kernel, *CASES[name].arguments()


def test_a2a3_never_counts_down_on_the_vector_pipe_and_gets_its_mask_back(exported):
    for name in ("counting", "sort-32"):
        calls = re.findall(r"TCI<([^<]*)>\([^;]*;\n(.*)\n(.*)", exported(*case(name)))
        assert calls
        for template, *following in calls:
            assert template.split(", ")[-1] in ("0", "false")
            assert [line.strip() for line in following] == ["set_mask_norm();", "set_vector_mask(-1, -1);"]


@pytest.mark.parametrize(
    ("name", "target", "resets"),
    [
        ("unary", "a2a3", ["set_atomic_none", "set_mask_norm", "set_vector_mask"]),
        ("unary", "a5", ["set_atomic_none", "set_loop_size_outtoub"]),
        ("product", "a2a3", ["set_atomic_none"]),
        ("product", "a5", ["set_atomic_none", "set_loop_size_outtol1"]),
    ],
)
def test_a_kernel_starts_by_resetting_the_modes_that_it_may_inherit(exported, name, target, resets):
    start = exported(*case(name), target=target).partition("\n{\n")[2].partition("\n\n")[0]
    assert re.findall(r"(\w+)\(", start) == resets


def panel(out, w):
    loaded(w[:, 0:32], 16, 32, loc=Mat)


def test_a_row_stride_past_its_field_is_refused_in_the_simulator_and_by_the_launcher(exported):
    out, wide = np.zeros(1), np.zeros((16, 151_936), F16)
    with pytest.raises(KernelError, match="at most 65535 elements apart") as refusal:
        calling.run(out, wide, panel, backend="sim", target="a2a3", as_exported=True)
    assert "TLOAD" in refusal.value.location.text
    assert "a_shape1 <= 0x7fffffff" in exported(calling, out, wide, panel, target="a5")
    launcher = exported(calling, out, wide[:, :65_535], panel).partition("void launch_")[2]
    assert re.search(r"require_at_launch\(\s*a_shape1 <= 65535,.*PTOKIT_LAUNCH", launcher, re.DOTALL)


def test_the_launcher_refuses_more_cores_than_can_meet_at_a_barrier(exported):
    assert re.search(r"require_at_launch\(\s*cores <= 48,", exported(*case("cores"), cores=3))


def tall(out, a):
    pto.TSTORE(out, loaded(a, 4096, 8))


def test_a2a3_moves_fewer_than_4096_rows_at_once(exported):
    a = np.zeros((4096, 8), F32)
    with pytest.raises(KernelError, match="at most 4095 rows"):
        exported(calling, a.copy(), a, tall)
    assert re.search(r"PTOKIT_REQUIRE\(\s*a_shape0 <= 4095,", exported(calling, a[1:].copy(), a[1:], tall))


@pytest.mark.parametrize("target", TARGETS)
def test_an_element_of_a_stored_tensor_goes_through_a_tile(exported, target):
    assert "store_scalar" not in exported(*case("patched-rows"), target=target)
    assert "store_scalar" in exported(*case("scalars"), target=target)


def test_a2a3_scatters_no_elements_through_the_scalar_cache_and_gathers_no_stale_ones(exported):
    assert "MSCATTER" not in exported(*case("tables"))
    assert re.search(r"drop_scalar_cache\(\);\s*MGATHER", exported(*case("scattered")))


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_is_moved_or_reduced_while_it_is_empty(exported, target):
    source = exported(*case("empty-rows"), target=target)
    assert re.search(r"if \(a_shape0 > 0 && valid_cols\(x\) > 0\) {\s*GlobalRows.*\s*TLOAD", source)
    assert re.search(r"TROWSUM.*\s*} else if \(a_shape0 > 0\) {\s*TEXPANDS\(total, 0\)", source)


def test_padding_reaches_the_whole_tile(exported):
    assert re.search(r"TFILLPAD_INPLACE\(cut\(\w+, 4, 64\), \w+\)", exported(*case("padded-in-place"), target="a5"))
    assert "TFILLPAD" not in exported(*case("padded-in-place"))


def test_a_prefetch_keeps_the_tiles_pitch(exported):
    assert "TPREFETCH" not in exported(*case("blocks"))


def test_the_scalar_unit_waits_before_it_writes_a_selections_scratch(exported):
    source = exported(*case("choose-float32"))
    assert source.count("TSELS(") == len(re.findall(r"wait_for_vector_pipe\(\);\s*TSELS\(", source)) > 0


@pto.kernel(manual=True)
def flagged(out: pto.Tensor, ids: pto.Const):
    x = pto.Tile(I32, (1, 8))
    pto.TASSIGN(x, 0)
    pto.TEXPANDS(x, 1)
    for number in ids:
        pto.set_flag(pto.Pipe.V, pto.Pipe.S, number)
    for number in ids:
        pto.wait_flag(pto.Pipe.V, pto.Pipe.S, number)
    out[0] = x[0, 0]


def test_flag_zero_is_left_to_the_library(exported):
    out = np.zeros(1, I32)
    assert re.findall(r"EVENT_ID(\d)", exported(flagged, out, (0, 1))) == ["2", "1", "2", "1"]
    with pytest.raises(KernelError, match="leave an id free"):
        exported(flagged, out, tuple(range(8)))


def test_each_product_reads_the_layout_that_its_left_tile_has(exported):
    assert set(re.findall(r"(TMATMUL|TGEMV)\w*\(", exported(*case("vector-product")))) == {"TMATMUL"}
    assert set(re.findall(r"(TMATMUL|TGEMV)\w*\(", exported(*case("row-product")))) == {"TGEMV"}


def accumulator(rows=32):
    total = pto.Tile(F32, (32, 32), loc=Acc)
    total.set_valid(rows, 32)
    return total


def multiplied(a):
    total = accumulator()
    pto.TMATMUL(total, operand(a, Left), operand(a, Right))
    return total


def narrowed_result(out, a):
    total = multiplied(a)
    total.set_valid(out.shape[0], 32)
    pto.TSTORE(out, total)


@pytest.mark.parametrize("target", TARGETS)
def test_a_result_is_read_with_the_pitch_that_it_was_written_with(exported, target):
    a = np.ones((32, 32), F16)
    with pytest.raises(KernelError, match="lays total out by the valid rows"):
        exported(calling, np.zeros((16, 32), F32), a, narrowed_result, target=target)
    source = exported(calling, np.zeros((17, 32), F32), a, narrowed_result, target=target)
    assert re.search(r"PTOKIT_REQUIRE\([^;]*out_shape0[^;]*lays total out", source)


def other_accumulator(out, a):
    pto.TMATMUL_ACC(accumulator(), multiplied(a), operand(a, Left), operand(a, Right))


def askew_window(out, a):
    pto.TEXTRACT(pto.Tile(F16, (16, 16), loc=Left), loaded(a, 32, 32, loc=Mat), 8, 0)


def short_result_to_mat(out, a):
    total = accumulator(16)
    pto.TMATMUL(total, operand(a[:16], Left), operand(a, Right))
    pto.TMOV(result_for(a[:16], 32, 32, loc=Mat), total)


def no_depth(out, a):
    pto.TMATMUL(accumulator(), operand(a[:, :0], Left), operand(a[:0], Right))


def patched_product(out, a):
    pto.TSTORE(out, multiplied(a))
    out[0, 0] = 1.0


def part_of_a_block(out, a):
    loaded(a[:, :20], 32, 32, loc=Mat, layout=pto.BLayout.RowMajor)


def spread_bytes(out, a):
    small = pto.Tile(I8, (2, 32))
    pto.TEXPANDS(small, 1)
    pto.TSCATTER(pto.Tile(I8, (4, 32)), small, pto.MaskPattern.P0101, pto.GatherAxis.COL)


@pytest.mark.parametrize(
    ("helper", "reason"),
    [
        (other_accumulator, "adds the product to dst"),
        (askew_window, "first row of a window .* multiple of 16"),
        (short_result_to_mat, "only if its valid rows reach its last 16"),
        (no_depth, "no product over K = 0"),
        (patched_product, "a cube core loses data"),
        (part_of_a_block, "only whole 32-byte blocks"),
        (spread_bytes, "spreads rows only of 16- or 32-bit"),
    ],
)
def test_refusal(exported, helper, reason):
    arguments = np.zeros((32, 32), F32), np.ones((32, 32), F16), helper
    calling.run(*arguments, backend="sim")
    with pytest.raises(KernelError, match=reason):
        exported(calling, *arguments)


def test_a2a3_compares_into_bytes(exported):
    assert set(re.findall(r"TCMP\((as<\w+>)?", exported(*case("choose-by-words")))) == {"as<uint8_t>"}


def test_the_vector_count_has_room_for_what_it_writes():
    program, _ = CASES["counting"].kernel.bind(*CASES["counting"].arguments(), target="a2a3", as_exported=True)
    calls = (step for step in ir.walk(program.body) if isinstance(step, ir.Call) and step.form.name == "TCI")
    assert min(call.arguments["tmp"].nbytes for call in calls) >= 128 * 4 + 8 * 256
