"""What the compiler does for any kernel: wide loads on odd rows, tiles in registers, and 32-bit scalars."""

import numpy as np
import pytest
from support.emulator import host

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.backends.cuda import codegen

slow = pytest.mark.slow


@pto.kernel
def find_large(places: pto.Tensor, counts: pto.Tensor, x: pto.Tensor, capacity: pto.Const[int]):
    for row in range(x.shape[0]):
        tile = pto.load(x[row, : x.shape[1] - row], capacity)
        large = tile > 50
        total, found = large.sum(axis=1), pto.arange_like(tile)[large]
        pto.store(places[row, : found.valid_cols], found)
        counts[row] = total[0, 0]


@pytest.mark.parametrize(
    ("dtype", "capacity"),
    [
        ("f4", 2048),
        *(pytest.param(*case, marks=slow) for case in (("i1", 2048), ("f2", 5000), ("i8", 2048), ("f4", 256))),
    ],
)
def test_a_sweep_finds_the_same_at_every_alignment_length_and_stride(gpu, dtype, capacity):
    if gpu:
        gpu.sanitizer = host.ADDRESS  # It also checks that a wide load is aligned.
    data = np.random.default_rng(0).integers(0, 100, (20, 2 * capacity + 1)).astype(dtype)
    for x in (data[:, :capacity], data[:, 1 : 2 * capacity : 2], data[:, -19:]):
        places, counts = np.full((20, capacity), -1, np.int32), np.zeros(20, np.int32)
        find_large.run(places, counts, x, capacity, backend="cuda", threads=64)
        for row in range(20):
            expected = np.flatnonzero(x[row, : x.shape[1] - row] > 50)
            assert counts[row] == expected.size and (places[row, : expected.size] == expected).all()


@pto.kernel
def from_the_greatest(out: pto.Tensor, x: pto.Tensor):
    tile = pto.load(x, 512)
    pto.store(out, tile - tile.max(axis=1)[0, 0])


def test_a_tile_between_two_loops_and_a_total_take_no_shared_memory():
    x = np.zeros(512, np.int32)
    assert codegen.generate(from_the_greatest.bind(x.copy(), x)[0]).tiles == []


@pto.kernel
def add_rows(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    for row in range(a.shape[0]):
        pto.store(out[row], pto.load(a[row], 2048) + pto.load(b[row], 2048))


def test_turns_that_are_loaded_ahead_meet_the_tail_and_odd_rows(gpu):
    if gpu:
        gpu.sanitizer = host.ADDRESS
    a, b = np.random.default_rng(0).integers(0, 1000, (2, 8, 1301), np.int32)
    out = np.zeros_like(a)
    assert "load_turns<4, 2," in codegen.generate(add_rows.bind(out, a, b)[0], 64).definition
    add_rows.run(out, a, b, backend="cuda", threads=64)
    np.testing.assert_array_equal(out, a + b)


def near_the_ends_of_an_int(out: pto.Tensor, given: int):
    """Numbers that just fit 32 bits, and just do not."""
    small = max(min(given, 2**31 - 1), -(2**31))
    out[0], out[1], out[2] = small + 1, small - 1, max(small, 0) // 3 + small % 7
    total = 0
    for number in range(max(small, 2**31 - 6), 2**31 - 1, 4):
        total += number
    out[3] = total
    grown = 1
    while grown < given:
        grown *= 3
    out[4], out[5] = grown, small * small if given < 0 else small & 0xFF
    out[min(small, 6)] = 7


def test_scalars_are_narrowed_only_where_they_fit(gpu):
    kernel = pto.kernel(near_the_ends_of_an_int)
    for given in (0, 2**31 - 3, 2**31 - 1, 2**40, -(2**40)):
        found, expected = np.zeros(7, np.int64), [0] * 7
        if given < 0:
            with pytest.raises(KernelError, match="index -2147483648 is outside"):
                kernel.run(found, given, backend="cuda")
            continue
        near_the_ends_of_an_int(expected, given)
        kernel.run(found, given, backend="cuda")
        assert found.tolist() == expected
