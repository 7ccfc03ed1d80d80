"""A manual mixed kernel runs on the CPU with its group's three cores as coroutines."""

import numpy as np
import pytest
from support import groups
from support.groups import BOTH, BOTH_GM, C2V, LEFT_RIGHT, SIDE, SLOT, UP_DOWN, V2C, S, launch, matrices, settle

import ptokit.lang as pto
from ptokit import KernelError

A = matrices(11)
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("kernel", "constants", "target", "expected"),
    [
        (groups.round_trip, (BOTH, UP_DOWN, "late"), "a5", A @ A),
        pytest.param(groups.round_trip, (BOTH, LEFT_RIGHT, "late"), "a2a3", A @ A, marks=slow),
        pytest.param(groups.round_trip, (BOTH_GM, UP_DOWN, "late"), None, A @ A, marks=slow),
        pytest.param(groups.squares, (C2V, LEFT_RIGHT, 8), "a2a3", A @ A + 1, marks=slow),
        pytest.param(groups.by_entries, (C2V, LEFT_RIGHT, False), "a2a3", A @ A, marks=slow),
    ],
)
def test_tiles_pass_through_fifos(kernel, constants, target, expected):
    np.testing.assert_array_equal(launch(kernel, A, *constants, backend="cpu", target=target), expected)


@pto.kernel(manual=True)
def through_roomy_tiles(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
    """Two one-way FIFOs on the same ids. The halves go out of a tile that is too wide, and come back narrowed."""
    there, back = pto.TPipe(0, V2C, 2 * SLOT, 1, v2c_base=0), pto.TPipe(0, C2V, SLOT, 1, c2v_base=SLOT)
    given, result, mat = groups.tile_in("Vec", 0), groups.tile_in("Vec", shape=(16, SIDE)), groups.tile_in("Mat")
    given.set_valid(SIDE, 16)
    result.set_valid(8, SIDE)
    for at in groups.share(a):
        pto.TPUSH(there, given, LEFT_RIGHT, wait=pto.TLOAD(given, groups.half_of(a[at], LEFT_RIGHT)))
        pto.TPOP(there, mat, LEFT_RIGHT)
        pto.TPUSH(back, groups.squared(mat), UP_DOWN)
        pto.TSTORE(groups.half_of(out[at], UP_DOWN)[:8], result, wait=pto.TPOP(back, result, UP_DOWN))
        settle()
        pto.TFREE(there, LEFT_RIGHT)
        pto.TFREE(back, UP_DOWN)


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_a_ring_on_the_chip_is_laid_out_by_its_producer(backend):
    expected = A @ A * (np.arange(SIDE) % 16 < 8)[:, None]
    np.testing.assert_array_equal(launch(through_roomy_tiles, A, backend=backend, target="a5"), expected)


@pto.kernel(manual=True)
def one_entry_both_ways(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
    pipe, half = pto.TPipe(0, BOTH, SLOT, 2, ring=ws[0]), groups.tile_in("Vec", 0, (16, SIDE))
    whole, mine = pipe.entry(np.float32, (SIDE, SIDE)), pipe.entry(np.float32, (16, SIDE))
    for at in groups.share(a):
        if pto.on_vector():
            pto.TALLOC(pipe, mine, UP_DOWN)
            pto.TSTORE(mine, half, wait=pto.TLOAD(half, groups.half_of(a[at], UP_DOWN)))
            pto.TPUSH(pipe, mine, UP_DOWN)
            settle()
            pto.TPOP(pipe, mine, UP_DOWN)
            pto.TSTORE(groups.half_of(out[at], UP_DOWN), half, wait=pto.TLOAD(half, mine))
            pto.TFREE(pipe, mine, UP_DOWN)
            settle()
        else:
            pto.TPOP(pipe, whole, UP_DOWN)
            square = groups.loaded_and_squared(whole)
            pto.TFREE(pipe, whole, UP_DOWN)
            pto.TALLOC(pipe, whole, UP_DOWN)
            pto.TSTORE(whole, square)
            pto.TPUSH(pipe, whole, UP_DOWN)


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_an_entry_follows_the_ring_that_it_last_pointed_into(backend):
    np.testing.assert_array_equal(launch(one_entry_both_ways, A, backend=backend, target="a2a3"), A @ A)


@slow
@pytest.mark.parametrize(
    ("how", "distance"), [(pto.Peers.BothVectors, 1), (pto.Peers.SameKind, 2), (pto.SyncCoreType.Mix, 2)]
)
def test_flags_and_barriers_hold_the_cores_back(how, distance):
    out = launch(groups.exchange, A, how, distance, backend="cpu", cores=2)
    np.testing.assert_array_equal(out[:4], A[np.arange(4) ^ distance])


@pto.kernel(manual=True)
def in_turns(out: pto.Tensor, answers: int):
    """The cube and vector core 0 append their digits to one number."""
    for turn in range(3):
        if pto.on_cube():
            out[0] = 10 * out[0] + 1
            pto.set_core_flag(S, turn)
            pto.wait_core_flag(S, 5)
        elif turn < answers:
            pto.wait_core_flag(S, turn)
            if pto.subcore_id() == 0:
                out[0] = 10 * out[0] + 2
            pto.set_core_flag(S, 5)


def test_cores_take_turns_and_a_deadlock_is_an_error_at_its_line():
    in_turns.run(out := np.zeros(1, np.int64), 3)
    assert out[0] == 121212
    with pytest.raises(KernelError, match=r"(?s)deadlock: the cube core of group 0 waits here.*wait_core_flag\(S, 5\)"):
        in_turns.run(out, 2)


def test_a_barrier_that_leaves_cores_out_is_refused():
    @pto.kernel(manual=True)
    def some(counter: pto.Tensor):
        pto.SYNCALL(pto.SyncCoreType.AIVOnly, counter[0:1], 1)

    with pytest.raises(KernelError, match="a SYNCALL is for all 2 cores of its kind, not 1"):
        some.run(np.zeros(1, np.int32), cores=2)
