"""`wait=` in manual kernels: the flags that it becomes order what the author asked for, and no more."""

import numpy as np
import pytest
from support.manual import MTE2, TILE, A, V, simulate, tile_at

import ptokit.lang as pto
from ptokit import KernelError, ir
from ptokit.passes.scheduling.schedule import schedule

manual = pto.kernel(manual=True)
ROW = (1, 64)


def test_an_event_covers_only_its_own_instruction():
    @manual
    def wrong_event(out: pto.Tensor, a: pto.Tensor, which: pto.Const):
        x, y = tile_at(0), tile_at(TILE)
        loads = pto.TLOAD(x, a), pto.TLOAD(y, a)
        pto.TSTORE(out, y, wait=loads[which])

    assert (simulate(wrong_event, 1) == A).all()
    with pytest.raises(KernelError, match="read-after-write"):
        simulate(wrong_event, 0)


@manual
def ping_pong(out: pto.Tensor, a: pto.Tensor, buffers: int, rows: int):
    x = pto.Tile(a.dtype, ROW)
    older = old = None
    for row in range(16):
        if row == rows:
            return
        pto.TASSIGN(x, row % buffers * TILE)
        doubled = pto.TADD(x, x, x, wait=pto.TLOAD(x, a[row], wait=older))
        older, old = old, pto.TSTORE(out[row], x, wait=doubled)


@pytest.mark.parametrize("rows", [0, 1, 5, 16])
def test_events_carried_round_a_loop(rows):
    out = simulate(ping_pong, 2, rows, target="a2a3")
    assert (out[:rows] == 2 * A[:rows]).all() and not out[rows:].any()


def test_native_code_runs_a_kernel_whose_addresses_carry_no_data():
    out = np.zeros_like(A)
    ping_pong.run(out, A, 2, 16, backend="cpu")
    assert (out == 2 * A).all()


def test_a_carried_event_is_that_of_its_own_round():
    with pytest.raises(KernelError, match="write-after-read"):
        simulate(ping_pong, 1, 16)


def test_carried_events_mean_nothing_to_native_code_or_to_automatic_kernels():
    def copy(out: pto.Tensor, a: pto.Tensor):
        x = pto.Tile(a.dtype, ROW)
        stored = None
        for row in range(16):
            stored = pto.TSTORE(out[row], x, wait=pto.TLOAD(x, a[row], wait=stored))

    out = np.zeros_like(A)
    pto.kernel(copy).run(out, A, backend="cpu")
    assert (out == A).all() and (simulate(pto.kernel(copy)) == A).all()


@pytest.mark.parametrize("load, expected", [(0, 7), (1, A)])
def test_an_event_from_either_of_two_pipes(load, expected):
    @manual
    def either(out: pto.Tensor, a: pto.Tensor, load: int):
        x = tile_at(0)
        filled = pto.TLOAD(x, a) if load else pto.TEXPANDS(x, 7)
        pto.TSTORE(out, x, wait=filled)

    assert (simulate(either, load) == expected).all()


@pytest.mark.parametrize("rounds", [0, 3])
def test_an_event_may_be_awaited_many_times_or_never(rounds):
    @manual
    def repeat(out: pto.Tensor, a: pto.Tensor, rounds: int):
        x = tile_at(0, shape=ROW)
        loaded = pto.TLOAD(x, a[0])
        for row in range(rounds):
            pto.TSTORE(out[row], x, wait=loaded)

    assert simulate(repeat, rounds)[:, 0].sum() == rounds


def test_more_events_in_flight_than_there_are_ids_beside_the_author_s_own():
    @manual
    def many(out: pto.Tensor, a: pto.Tensor):
        tiles = [tile_at(row * TILE, shape=ROW) for row in range(16)]
        pto.set_flag(MTE2, V, 0)
        loads = [pto.TLOAD(x, a[row]) for row, x in enumerate(tiles)]
        for row, x in enumerate(tiles):
            pto.TSTORE(out[row], x, wait=pto.TADD(x, x, x, wait=loads[row]))
        pto.wait_flag(MTE2, V, 0)

    assert (simulate(many) == 2 * A).all()


def test_no_id_left():
    @manual
    def greedy(out: pto.Tensor, a: pto.Tensor):
        x = tile_at(0)
        for flag in tuple(range(8)):
            pto.set_flag(MTE2, V, flag)
        pto.TABS(x, x, wait=pto.TLOAD(x, a))

    with pytest.raises(KernelError, match="leave one free"):
        simulate(greedy)


def test_an_event_that_varies_cannot_be_tested():
    @manual
    def tests_it(out: pto.Tensor, a: pto.Tensor):
        x, loaded = tile_at(0), None
        for _ in range(2):
            if loaded is None:
                pto.TEXPANDS(x, 0)
            loaded = pto.TLOAD(x, a)

    with pytest.raises(KernelError, match="cannot be tested"):
        simulate(tests_it)


def test_supplied_scratch_avoids_the_author_s_tiles():
    @manual
    def scramble(out: pto.Tensor, a: pto.Tensor, filler: pto.Const):
        x = tile_at(184 * 1024 - 2048, np.int16)
        tile_at(0, np.int8, (1, filler))
        loaded = pto.TLOAD(x, a)
        pto.TSTORE(out, x, wait=pto.TXORS(x, x, 5, wait=loaded))

    a = A.astype(np.int16)
    out = np.zeros_like(a)
    scramble.run(out, a, 180 * 1024, backend="sim", target="a2a3")
    assert (out == a ^ 5).all()
    with pytest.raises(KernelError, match=r"TXORS needs 2048 bytes of scratch.*tmp="):
        scramble.run(out, a, 181 * 1024, backend="sim", target="a2a3")


def test_the_scheduled_program_has_only_flags_and_scheduling_it_again_changes_nothing():
    program = schedule(ping_pong.bind(A.copy(), A, 2, 16, target="a5")[0])
    assert not any(step.waits for step in ir.walk(program.body) if isinstance(step, ir.Call))
    assert ir.format_program(schedule(program)) == ir.format_program(program)
