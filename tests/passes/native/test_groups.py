"""A manual mixed kernel runs on the CPU with its group's three cores as coroutines."""

import numpy as np
import pytest
from support import groups
from support.groups import BOTH, BOTH_GM, C2V, LEFT_RIGHT, UP_DOWN, S, launch, matrices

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
