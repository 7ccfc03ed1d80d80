"""What fuses into one loop, and that the fused code still gives NumPy's answers."""

import numpy as np
import pytest
from support.fused_kernels import (
    between,
    carried_mask,
    halves_swapped,
    mask_beside_column_maxima,
    stored_complement,
    sums_of_chosen,
    through_transposed_views,
    two_reductions,
)

import ptokit.lang as pto
from ptokit import ir
from ptokit.backends import cpu
from ptokit.backends.cpu.machine import INSTRUCTION_SETS, describe_machine
from ptokit.passes.native.arena import lay_out
from ptokit.passes.native.nans import before_canonical
from ptokit.passes.native.pipeline import to_loops

AVX2 = describe_machine("x86_64-unknown-linux-gnu", *INSTRUCTION_SETS["avx2"])
RNG = np.random.default_rng(0)


def loops_and_tiles(kernel, *arguments):
    """How many loops run over more than one column, and the shapes of the tiles that still need memory."""
    program = to_loops(kernel.bind(*arguments)[0])
    loops = [step for step in ir.walk(program.body) if isinstance(step, ir.Fused) and step.cols is not ir.ONE]
    return len(loops), sorted(tile.shape for tile in lay_out(program, lambda tile: tile.nbytes).offsets)


@pytest.mark.parametrize("cols", [0, 5, 64, 99])
def test_logic_on_masks_of_different_widths_is_one_loop(cols):
    x, y = RNG.integers(-9, 9, (3, cols), np.int8), RNG.standard_normal((3, cols))
    out, counts = np.zeros_like(y), np.zeros((3, 1), np.int32)
    between.run(out, counts, x, y)
    wanted = ((x > 0) & ~(y > 0.5)) ^ ((x == -3) | (y < -1))
    assert (out == np.where(wanted, y, 0)).all() and (counts[:, 0] == wanted.sum(1)).all()
    assert loops_and_tiles(between, out, counts, x, y) == (1, [(3, 1)])


def test_a_mask_of_narrow_data_is_counted_by_its_bits():
    arguments = np.zeros((3, 9)), np.zeros((3, 1), np.int32), np.zeros((3, 9), np.int8), np.zeros((3, 9))
    assert "popcnt" in cpu.assembly(between.bind(*arguments)[0], AVX2)


@pytest.mark.parametrize("cols", [3, 8, 37])
def test_a_stored_complement_has_its_spare_bits_set(cols):
    x, out = RNG.integers(-9, 9, (3, cols), np.int8), np.zeros((3, -(-cols // 8)), np.uint8)
    stored_complement.run(out, x)
    assert (out == ~np.packbits(x > 0, axis=1, bitorder="little")).all()


def test_a_mask_is_updated_in_place_from_round_to_round():
    x, out = RNG.integers(-1, 9, (4, 3, 37), np.int8), np.zeros((4, 3, 37), np.int8)
    carried_mask.run(out, x)
    assert (out == np.where(np.logical_and.accumulate(x > 0), x, -1)).all()
    assert loops_and_tiles(carried_mask, out, x) == (2, [(3, 5)])


def test_the_last_vector_of_a_mask_spares_its_next_row():
    x = RNG.integers(-9, 9, (3, 37), np.int8)
    bits, greatest = np.zeros((3, 5), np.uint8), np.zeros(37, np.int8)
    mask_beside_column_maxima.run(bits, greatest, x)
    assert (bits == np.packbits(x > 0, axis=1, bitorder="little")).all() and (greatest == x.max(0)).all()


def test_windows_copies_and_broadcasts_need_no_memory():
    x, scale = RNG.standard_normal((3, 40)), RNG.standard_normal((3, 1))
    out = np.zeros_like(x)
    halves_swapped.run(out, x, scale)
    assert (out == np.roll(x, 20, axis=1) * scale).all()
    assert loops_and_tiles(halves_swapped, out, x, scale) == (3, [(3, 1), (3, 40), (3, 40)])


def test_two_reductions_of_one_tile_share_its_load():
    x, out = RNG.standard_normal((3, 50)), np.zeros((3, 2))
    two_reductions.run(out, x)
    assert (out == np.stack([x.min(1), x.max(1)], 1)).all()
    loops, tiles = loops_and_tiles(two_reductions, out, x)
    assert loops == 1 and set(tiles) == {(3, 1)}


@pytest.mark.parametrize("everything", [0, 1])
def test_an_expression_on_two_views_and_a_flag_is_one_loop(everything):
    x, y, out = RNG.integers(-9, 9, (3, 77), np.int8), RNG.standard_normal((3, 77)), np.zeros((3, 1))
    sums_of_chosen.run(out, x, y, everything)
    assert np.allclose(out[:, 0], np.where((x > 0) & (y <= 0.5) | bool(everything), 1.5, y).sum(1), rtol=1e-12)
    assert loops_and_tiles(sums_of_chosen, out, x, y, everything) == (1, [(3, 1)])


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.int64])
def test_transposed_views_move_in_blocks(dtype):
    for shape in ((0, 3), (1, 1), (17, 5), (37, 21)):
        for order in "CF":
            x, out = np.asarray(RNG.integers(-99, 99, shape), dtype, order), np.zeros(shape, dtype, order)
            through_transposed_views.run(out, x)
            assert (out == x.cumsum(0, dtype)).all()
    assert "ptokit.transpose" in cpu.assembly(through_transposed_views.bind(out, x)[0])


def test_a_chain_of_float_operations_makes_its_nan_canonical_once():
    @pto.kernel
    def chain(out: pto.Tensor, x: pto.Tensor):
        tile = pto.load(x, 8)
        pto.store(out, pto.exp(tile * 2 - tile) + 1)

    x, out = np.array([0xFFC12345, 0x7F800001, 0xFF800000, 0], np.uint32).view(np.float32), np.zeros(4, np.float32)
    chain.run(out, x)
    assert out.view(np.uint32).tolist() == [0x7FC00000] * 3 + [0x40000000]
    (loop,) = (step for step in to_loops(chain.bind(out, x)[0]).body if isinstance(step, ir.Fused))
    assert sum(before_canonical(step.value) is not None for step in loop.steps) == 1


def test_a_result_takes_the_bytes_of_a_tile_that_dies_in_its_loop():
    @pto.kernel
    def centred_twice(out: pto.Tensor, x: pto.Tensor):
        tile = pto.load(x, (3, 1000))
        lowered = tile - tile.max(axis=1)
        pto.store(out, lowered - lowered.min(axis=1))

    x, out = RNG.integers(-99, 99, (3, 777)), np.zeros((3, 777), np.int64)
    centred_twice.run(out, x)
    assert (out == x - x.min(1, keepdims=True)).all()
    assert lay_out(to_loops(centred_twice.bind(out, x)[0]), lambda tile: tile.nbytes).size < 2 * 3 * 1000 * 8
