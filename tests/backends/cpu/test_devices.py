"""Devices as threads."""

import numpy as np
import pytest
from support.devices import ADD, GE, meet, right_neighbour

import ptokit.lang as pto
from ptokit import KernelError


@pto.kernel
def stuck(flags: pto.Tensor, case: int):
    me = pto.device_id()
    assert not (case == 0 and me == 1), "device 1 gives up"
    if case == 1 and me == 1:
        return
    if case == 3 and pto.core_id() == 0:
        pto.SYNCALL()
    while case == 0 and me == 2 and not pto.comm.TTEST(flags, 1, GE):
        pass
    pto.comm.TWAIT(flags, 1, GE)


@pytest.mark.parametrize("case", range(4))
def test_a_fault_or_a_deadlock_stops_every_device(case):
    message = r"deadlock: core \d on device \d waits here for" if case else "device 1 gives up"
    with pytest.raises(KernelError, match=message):
        stuck.run(np.zeros((3, 1), np.int32), case, devices=3, cores=2)


def test_data_are_never_seen_before_their_signal():
    @pto.kernel
    def pass_round(value: pto.Tensor, flags: pto.Tensor, rounds: int):
        carried = pto.device_id()
        for turn in range(rounds):
            value.on(right_neighbour())[0] = carried + 1
            meet(flags, 2 * turn + 1)
            carried = value[0]
            meet(flags, 2 * turn + 2)

    value = np.zeros((4, 1), np.int64)
    pass_round.run(value, np.zeros((4, 4), np.int32), 200, devices=4)
    assert value.ravel().tolist() == [200, 201, 202, 203]


@pto.kernel
def scripted(x: pto.Tensor, flags: pto.Tensor, script: pto.Tensor):
    """Each step is a kind, a peer, two rows and a length, and is followed by a barrier or by none."""
    acc, stage = pto.Tile(x.dtype, (1, 16)), pto.Tile(x.dtype, (1, 16))
    session = pto.comm.BuildAsyncSession(pto.Tile(np.uint8, (1, 64)), flags)
    meetings = 0
    for step in range(len(script)):
        kind, peer, a, b, length, meets = [script[step, at] for at in tuple(range(6))]
        dst, src, me = x[a, :length], x[b, :length], pto.device_id()
        if kind == 0:
            pto.comm.TPUT(dst.on(peer), src, stage)
        elif kind == 1:
            pto.comm.TPUT(dst.on(peer), src, stage, acc, pto.AtomicType.AtomicAdd)
        elif kind == 2:
            pto.comm.TGET(dst, src.on(peer), stage)
        elif kind == 3:
            pto.comm.TPUT_ASYNC(dst.on(peer), src, session).Wait(session)
        elif kind == 4:
            pto.comm.TGET_ASYNC(dst, src.on(peer), session).Wait(session)
        elif kind == 5:
            pto.comm.TBROADCAST(pto.comm.ParallelGroup(dst, me), src, stage)
        elif kind == 6:
            pto.comm.TREDUCE(pto.comm.ParallelGroup(src, me), dst, acc, stage, pto.ReduceOp.Sum)
        elif kind == 7:
            pto.comm.TGATHER(pto.comm.ParallelGroup(src, me), x[8:, :length], stage)
        elif kind == 8:
            pto.comm.TSCATTER(pto.comm.ParallelGroup(dst, me), x[8:, :length], stage)
        elif kind == 9:
            pto.comm.TNOTIFY(flags[3:4].on(peer), length, ADD)
        if meets:
            meetings += 1
            meet(flags, meetings)


def test_the_cpu_agrees_with_the_simulator_on_random_scripts_without_a_race():
    kinds, races = set(), 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        script = np.stack([rng.integers(0, top, (3, 4)) for top in (16, 3, 8, 8, 41, 1)], axis=-1)
        script[..., 5] = rng.random(4) < 0.8
        x = rng.integers(-99, 99, (3, 11, 40), np.int32)
        expected, found = ((x.copy(), np.zeros((3, 4), np.int32)) for _ in range(2))
        try:
            scripted.run(*expected, script, devices=3, backend="sim")
        except KernelError as error:
            assert "race between devices" in error.message, seed
            races += 1
            continue
        scripted.run(*found, script, devices=3)
        np.testing.assert_equal(found, expected, f"seed {seed}")
        kinds.update(script[..., 0].ravel())
    assert kinds >= set(range(10)) and races
