"""What the checker finds between devices, and what the timing model makes of them."""

import numpy as np
import pytest
from support import devices as kernels
from support.devices import ADD, GE, right_neighbour

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.isa.costs import Basis


def run(body, *, manual=False, devices=2, **options):
    @pto.kernel(manual=manual)
    def kernel(x: pto.Tensor, flags: pto.Tensor):
        tile = pto.Tile(np.float32, (1, 8))
        if manual:
            pto.TASSIGN(tile, 0)
        body(x, flags, tile)

    x = np.arange(devices * 32, dtype=np.float32).reshape(devices, 4, 8)
    kernel.run(x, np.zeros((devices, 4), np.int32), backend="sim", target="a2a3", devices=devices, **options)
    return x


def fault(body, **options):
    with pytest.raises(KernelError) as caught:
        run(body, **options)
    error = caught.value
    return error.message, [location.text for location in (error.location, *(place for _, place in error.related))]


@pytest.mark.parametrize("heeds", [False, True])
def test_a_test_of_a_signal_orders_nothing_unless_its_answer_is_heeded(heeds):
    def body(x, flags, tile):
        pto.comm.TPUT(x[1].on(right_neighbour()), x[0], tile)
        pto.comm.TNOTIFY(flags[0:1].on(right_neighbour()), 1, ADD)
        while not pto.comm.TTEST(flags[0:1], 1, GE) and heeds:
            pass
        pto.TLOAD(tile, x[1])

    if heeds:
        x = run(body)
        np.testing.assert_array_equal(x[:, 1], x[::-1, 0])
    else:
        assert "race between devices" in fault(body)[0]


def test_a_race_names_the_device_and_line_of_each_side():
    def body(x, flags, tile):
        pto.comm.TPUT(x[1].on(right_neighbour()), x[0], tile)
        pto.TLOAD(tile, x[1])

    message, lines = fault(body)
    assert message.startswith("write-after-read race between devices on bytes 32 to 64 of tensor x on device 0")
    assert "TPUT on core 0 on device 1" in message and "TLOAD on core 0 on device 0" in message
    assert "TPUT" in lines[0] and "TLOAD" in lines[1]


@pytest.mark.parametrize("mend", [None, "wait", "barrier", "automatic"])
def test_a_signal_overtakes_its_data_unless_the_store_is_awaited(mend):
    def body(x, flags, tile):
        sent = pto.comm.TPUT(x[1].on(right_neighbour()), x[0], tile)
        if mend == "barrier":
            pto.pipe_barrier(pto.Pipe.ALL)
        pto.comm.TNOTIFY(flags[0:1].on(right_neighbour()), 1, ADD, wait=sent if mend == "wait" else None)
        pto.comm.TWAIT(flags[0:1], 1, GE)
        pto.TLOAD(tile, x[1])

    if mend:
        x = run(body, manual=mend != "automatic")
        np.testing.assert_array_equal(x[:, 1], x[::-1, 0])
        return
    message, lines = fault(body, manual=True)
    assert message.startswith("a signal overtakes its data") and "device 0" in message and "device 1" in message
    assert [name in line for name, line in zip(("TLOAD", "TPUT", "TNOTIFY"), lines, strict=True)] == [True] * 3


@pytest.mark.parametrize("op", pto.NotifyOp)
def test_a_sender_that_runs_ahead_lends_no_order(op):
    def body(x, flags, tile, awaited):
        if pto.device_id() == 0:
            for row in range(1, 3):
                pto.comm.TPUT(x[row].on(1), x[0], tile)
                pto.comm.TNOTIFY(flags[0:1].on(1), 1 if op is ADD else row, op)
        else:
            pto.comm.TWAIT(flags[0:1], awaited, GE)
            pto.TLOAD(tile, x[2])

    run(lambda *given: body(*given, 2))
    assert "race between devices on bytes 64 to 96" in fault(lambda *given: body(*given, 1))[0]


def test_a_count_that_either_of_two_senders_can_reach_stands_for_neither():
    def body(x, flags, tile, awaited):
        if pto.device_id() < 2:
            pto.comm.TPUT(x[pto.device_id()].on(2), x[0], tile)
            pto.comm.TNOTIFY(flags[0:1].on(2), 1, ADD)
        else:
            pto.comm.TWAIT(flags[0:1], awaited, GE)
            pto.TLOAD(tile, x[0])

    run(lambda *given: body(*given, 2), devices=3)
    assert "race between devices" in fault(lambda *given: body(*given, 1), devices=3)[0]


def test_one_counter_serves_as_a_barrier_again_and_again():
    def body(x, flags, tile):
        for turn in range(1, 7):
            if turn % 2:
                pto.comm.TPUT(x[1].on(right_neighbour()), x[0], tile)
            else:
                pto.comm.TPUT(x[0], x[1], tile)
            for device in range(3):
                pto.comm.TNOTIFY(flags[0:1].on(device), 1, ADD)
            pto.comm.TWAIT(flags[0:1], 3 * turn, GE)

    assert run(body, devices=3)[:, 0, 0].tolist() == [0, 32, 64]


def test_a_signal_may_be_reset_once_it_has_been_answered():
    def body(x, flags, tile):
        for _ in range(3):
            if pto.device_id() == 0:
                pto.comm.TPUT(x[1].on(1), x[0], tile)
                pto.comm.TNOTIFY(flags[0:1].on(1), 1, pto.NotifyOp.Set)
            pto.comm.TWAIT(flags[0:1], 1, pto.WaitCmp.EQ)
            flags[0] = 0
            if pto.device_id() == 1:
                pto.TLOAD(tile, x[1])
                pto.comm.TNOTIFY(flags[0:1].on(0), 1, pto.NotifyOp.Set)

    assert run(body)[1, 1, 0] == 0


def started(x, flags, row=1):
    session = pto.comm.BuildAsyncSession(pto.Tile(np.uint8, (1, 256)), flags[3:])
    return session, pto.comm.TPUT_ASYNC(x[row].on(right_neighbour()), x[0], session)


@pytest.mark.parametrize("between", ["nothing", "ignored test", "SYNCALL", "other session", "wait"])
def test_a_buffer_is_busy_until_its_own_transfer_is_awaited(between):
    def body(x, flags, tile):
        session, event = started(x, flags)
        if between == "ignored test":
            event.Test(session)
        elif between == "SYNCALL":
            pto.SYNCALL()
        elif between == "other session":
            other, later = started(x, flags, 2)
            later.Wait(other)
        elif between == "wait":
            event.Wait(session)
        x[0, 3] = 1.0
        event.Wait(session)

    if between == "wait":
        assert run(body)[0, 1, 3] == 35
        return
    message, lines = fault(body, devices=1 + (between != "SYNCALL"))
    assert message.startswith("a buffer is used before an asynchronous transfer ends: write-after-read")
    assert lines[0] == "x[0, 3] = 1.0" and "TPUT_ASYNC" in lines[1]


def test_a_signal_does_not_wait_for_an_asynchronous_transfer():
    def body(x, flags, tile):
        session, event = started(x, flags)
        pto.comm.TNOTIFY(flags[0:1].on(right_neighbour()), 1, ADD)
        event.Wait(session)
        pto.comm.TWAIT(flags[0:1], 1, GE)
        pto.TLOAD(tile, x[1])

    message, _ = fault(body)
    assert message.startswith("a signal overtakes its data") and "Wait(session) on its event before" in message


def test_a_transfer_may_not_outlast_its_kernel():
    assert "ends while this asynchronous transfer may still" in fault(lambda x, flags, tile: started(x, flags))[0]


def test_a_deadlock_shows_each_device():
    def body(x, flags, tile):
        pto.comm.TWAIT(flags[0:1], 1, GE)
        pto.comm.TNOTIFY(flags[0:1].on(right_neighbour()), 1, ADD)

    with pytest.raises(KernelError, match=r"(?s)^deadlock: core 0 on device 0 waits .* GE 1, but it is 0.*device 1"):
        run(body)


def test_polling_for_ever_is_a_deadlock():
    def body(x, flags, tile):
        while not pto.comm.TTEST(flags[0:1], 1, GE):
            pass

    message, lines = fault(body, step_limit=10_000)
    assert message.startswith("deadlock: core 0 on device 0 waits for its signal") and len(lines) == 2


def test_a_wait_for_an_exact_count_can_miss_it():
    def body(x, flags, tile):
        for _ in range(2):
            pto.comm.TNOTIFY(flags[0:1].on(right_neighbour()), 1, ADD)
        pto.comm.TWAIT(flags[0:1], 1, pto.WaitCmp.EQ)

    assert "wait with WaitCmp.GE" in fault(body)[0]


def test_a_transfer_needs_its_own_flags():
    def body(x, flags, tile):
        pto.set_flag(pto.Pipe.MTE3, pto.Pipe.MTE2, 0)
        pto.comm.TPUT(x[1], x[0], tile)

    assert "flag 0 from MTE3 to MTE2 is set twice" in fault(body, manual=True)[0]


def test_views_that_overlap_are_refused():
    assert "overlap in x" in fault(lambda x, flags, tile: pto.comm.TPUT(x[1:], x[:3], tile))[0]


def test_a_profile_prices_links_and_follows_signals():
    def cycles(kernel, devices, tiles=1):
        return kernel.profile(*kernels.arguments(devices), tiles, devices=devices, target="a2a3")

    local, remote = cycles(kernels.put, 1), cycles(kernels.put, 2)
    assert remote.cycles > local.cycles and remote.bases[Basis.ASSUMED] > 0.5 > local.bases[Basis.ASSUMED]
    assert cycles(kernels.put, 4).cycles == remote.cycles > cycles(kernels.put, 2, tiles=2).cycles
    assert cycles(kernels.relay, 4).cycles > 2 * cycles(kernels.relay, 2).cycles
    assert cycles(kernels.asynchronous, 2).microseconds > 5
    assert remote.recording.name_of(1) == "core 0 on device 1"
