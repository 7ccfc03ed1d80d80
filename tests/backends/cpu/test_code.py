"""What the compiler makes of a filter, and the same answers on every instruction set."""

import numpy as np
import pytest
from support.machines import AARCH64, AVX2, AVX512, VBMI2, runnable
from support.random_kernels import random_kernel
from support.selection import PATTERNS, check_route, make_rows

import ptokit.lang as pto
from ptokit import ir
from ptokit.backends import cpu
from ptokit.backends.cpu import jit, routines
from ptokit.backends.cpu.runtime import launcher
from ptokit.backends.device import Checked
from ptokit.passes.native.arena import lay_out
from ptokit.passes.native.pipeline import to_loops
from ptokit.selection.plans import Best, Ranks
from ptokit.selection.targets.cpu.best import Threshold
from ptokit.selection.targets.cpu.ranks import Band
from ptokit.selection.targets.cpu.short_rows import Tournament


@pto.kernel
def keep_large(out: pto.Tensor, x: pto.Tensor, bound: int):
    values, keys, kept = (pto.Tile(x.dtype, (1, 512)) for _ in range(3))
    mask, count = pto.Tile(np.uint8, (1, 64)), pto.Tile(np.int32, (1, 1))
    for tile in (values, keys):
        tile.set_valid(1, x.shape[0])
    pto.TLOAD(values, x)
    pto.TXORS(keys, values, 5)
    pto.TCMPS(mask, keys, bound, pto.CmpMode.GT)
    pto.TCOMPRESS(kept, count, values, mask)
    kept.set_valid(1, count[0, 0])
    pto.TSTORE(out[: count[0, 0]], kept)


@pto.kernel
def sort_and_merge(out: pto.Tensor, x: pto.Tensor, cut: int, bits: pto.Const):
    left, right, merged = (pto.Tile(x.dtype, (1, 4096)) for _ in range(3))
    for tile, part in ((left, x[:cut]), (right, x[cut:])):
        tile.set_valid(1, part.shape[0])
        pto.TLOAD(tile, part)
        pto.TROWSORT(tile, tile, bits=bits)
    merged.set_valid(1, x.shape[0])
    pto.TMRGSORT(merged, left, right, descending=False, bits=bits)
    pto.TSTORE(out, merged)


@pto.kernel
def transposed(out: pto.Tensor, x: pto.Tensor):
    tile, turned = pto.Tile(x.dtype, (48, 80)), pto.Tile(x.dtype, (96, 48))
    tile.set_valid(*x.shape)
    turned.set_valid(*out.shape)
    pto.TLOAD(tile, x)
    pto.TTRANS(turned, tile)
    pto.TSTORE(out, turned)


@pto.kernel
def keep_odd(out: pto.Tensor, x: pto.Tensor, width: pto.Const[int]):
    values = pto.load(x[:width], width)
    odd = values[values & 1 != 0]
    pto.store(out[: odd.valid_cols], odd)


def filter_program():
    return keep_large.bind(np.zeros(8, np.int32), np.zeros(8, np.int32), 0)[0]


def test_a_filter_is_one_loop_that_stores_no_intermediate_tile():
    fused = to_loops(filter_program())
    first, _ = (statement for statement in ir.walk(fused.body) if isinstance(statement, ir.Fused))
    assert [type(step) for step in first.steps if not isinstance(step, ir.Let)] == [ir.Compress]
    assert sorted(tile.nbytes for tile in lay_out(fused, lambda tile: tile.nbytes).offsets) == [4, 2048]


@pytest.mark.parametrize(("machine", "instruction"), [(AVX2, "vperm"), (AVX512, "vpcompressd"), (AARCH64, "tbl")])
def test_compress_is_a_vector_instruction(machine, instruction):
    assert instruction in cpu.assembly(filter_program(), machine)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_compress_of_less_than_a_register(width, dtype):
    x, out = np.arange(1, width + 1, dtype=dtype), np.zeros(width, dtype)
    keep_odd.run(out, x, width)
    assert out[out != 0].tolist() == x[::2].tolist()
    for machine in (AVX512, VBMI2, AARCH64):
        assert cpu.assembly(keep_odd.bind(out, x, width)[0], machine)


@pytest.mark.parametrize(("machine", "instruction"), [(AVX512, "vpminsd"), (AARCH64, "smin")])
def test_the_launcher_and_the_routines_compile_for_other_processors(machine, instruction):
    assert instruction in jit.assembly(routines.generate("network.i32", machine), machine)
    names = ("histogram", "sort.i32", "merge.i64", "transpose.4x4xi32")
    for text in (launcher.module_text(machine), *(routines.generate(n, machine) for n in names)):
        assert jit.object_code(text, machine)


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["native", "sse4", "avx2", "512 bits"])
def test_compress_sort_and_merge_at_every_length(name):
    machine, rng = runnable(name), np.random.default_rng(0)
    for dtype in (np.int8, np.int16, np.int32, np.int64):
        for n in (*range(0, 140, 3), 512):
            x, out, bound = rng.integers(-100, 100, n).astype(dtype), np.zeros(n, dtype), int(rng.integers(-110, 110))
            keep_large.run(out, x, bound, isa=machine)
            expected = x[x ^ 5 > bound]
            np.testing.assert_array_equal(out[: expected.size], expected)
    for dtype, bits in ((np.int32, None), (np.int64, 62)):
        for n in (*range(2, 300, 5), 1025, 4096):
            high = 2**bits - 1 if bits else np.iinfo(dtype).max
            x, out = rng.integers(0 if bits else -high, high, n, dtype), np.zeros(n, dtype)
            x[::7] = high
            sort_and_merge.run(out, x, int(rng.integers(1, n)), bits, isa=machine)
            np.testing.assert_array_equal(out, np.sort(x))


@pto.kernel
def sort_long_row(out: pto.Tensor, x: pto.Tensor):
    row = pto.load(x, 50_000)
    pto.TROWSORT(row, row)
    pto.store(out, row)


@pytest.mark.parametrize("dtype", [np.int32, pytest.param(np.int64, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["native", "sse4", "512 bits"])
def test_long_rows_are_split_before_the_network(name, dtype):
    machine, rng = runnable(name), np.random.default_rng(0)
    for pattern in PATTERNS:
        for n in (4097, *rng.integers(4098, 50_000, 3)):
            x, out = make_rows(rng, pattern, (n,), dtype), np.zeros(n, dtype)
            sort_long_row.run(out, x, isa=machine)
            np.testing.assert_array_equal(out, np.sort(x))


@pytest.mark.parametrize("name", ["native", "sse4", "avx2", "512 bits"])
def test_transposition_by_blocks(name):
    machine, rng = runnable(name), np.random.default_rng(0)
    for dtype in (np.uint8, np.float16, np.float32, np.int64):
        for shape in ((1, 1), (17, 33), (47, 2), (48, 80)):
            x, out = make_rows(rng, "bits", shape, dtype), np.zeros(shape[::-1], dtype)
            transposed.run(out, x, isa=machine)
            assert out.tobytes() == x.T.tobytes()
    assert "ptokit.transpose" in cpu.assembly(transposed.bind(out, x)[0], machine)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sse4", "avx2", "avx512", "512 bits"])
def test_operators_and_random_kernels_on_other_instruction_sets(name):
    machine, rng = runnable(name), np.random.default_rng(1)
    for dtype in (np.float32, np.uint16, np.int64):
        for pattern in ("bits", "ties"):
            x, device = make_rows(rng, pattern, (1, 3, 20_011), dtype), Checked("cpu", isa=machine)
            assert check_route(Threshold, device, x, Best(700, True))
            assert check_route(Band, device, x, Ranks(), np.array([[[9000]]]))
            assert x.itemsize == 8 or check_route(Tournament, device, x[0, 0, :20_000].reshape(1, 80, 250), Best(10))
    for case in map(random_kernel, range(300, 330)):
        assert not case.differences(case.run("sim"), case.run("cpu", isa=machine))


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match="'mmx'"):
        keep_large.run(np.zeros(8, np.int32), np.zeros(8, np.int32), 0, isa="mmx")


def test_a_long_chain_that_reads_no_memory_compiles():
    @pto.kernel
    def iterate(out: pto.Tensor):
        positions, values = pto.Tile(np.int32, (1, 8)), pto.Tile(np.float32, (1, 8))
        pto.TCI(positions, 0)
        pto.TCVT(values, positions, pto.RoundMode.CAST_RINT)
        for _ in tuple(range(40)):
            pto.TNEG(values, values)
            pto.TEXP(values, values)
        pto.TSTORE(out, values)

    out, expected = np.zeros(8, np.float32), np.arange(8.0)
    iterate.run(out)
    for _ in range(40):
        expected = np.exp(-expected)
    assert np.allclose(out, expected)


def test_the_last_vectors_of_a_wide_loop_spare_the_next_tile():
    @pto.kernel
    def polynomial(out: pto.Tensor, kept: pto.Tensor, x: pto.Tensor):
        wide, other = pto.Tile(np.float64, (1, 136)), pto.Tile(np.float64, (1, 128))
        a, b = pto.Tile(np.float32, (1, 136)), pto.Tile(np.float32, (1, 136))
        pto.TLOAD(a, x)
        pto.TLOAD(other, kept)
        pto.TMOV(b, a)
        x[0] = x[0]  # Ends the loop, so that the next one touches only tiles.
        for _ in tuple(range(4)):
            pto.TFMA(b, b, a, a)
        pto.TCVT(wide, b, pto.RoundMode.CAST_RINT)
        pto.TSTORE(kept, other)
        pto.TSTORE(out, wide)

    out, kept = np.zeros(136), np.arange(128.0)
    polynomial.run(out, kept, np.ones(136, np.float32), isa=runnable("512 bits"))
    assert (out == 5).all() and (kept == np.arange(128)).all()


def test_a_predicate_made_beside_a_column_reduction_has_no_stray_bits():
    @pto.kernel
    def compare(flags: pto.Tensor, greatest: pto.Tensor, x: pto.Tensor):
        values, maxima, mask = pto.Tile(x.dtype, (2, 9)), pto.Tile(x.dtype, (1, 9)), pto.Tile(np.uint32, (2, 1))
        pto.TEXPANDS(mask, 0xFFFFFFFF)
        pto.TSTORE(flags[0], mask)
        pto.TLOAD(values, x)
        pto.TCOLMAX(maxima, values)
        pto.TCMPS(mask, values, 0, pto.CmpMode.GT)
        pto.TSTORE(greatest, maxima)
        pto.TSTORE(flags[1], mask)

    flags, greatest, x = np.zeros((2, 2, 1), np.uint32), np.zeros(9, np.int64), np.arange(-3, 15).reshape(2, 9)
    compare.run(flags, greatest, x)
    assert flags[1].ravel().tolist() == [0b111110000, 0b111111111] and greatest.tolist() == x[1].tolist()
