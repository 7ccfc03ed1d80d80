"""Which core each statement of a manual kernel belongs to, and the mistakes that are found when compiling."""

import numpy as np
import pytest
from support.groups import (
    ALL,
    BOTH,
    C2V,
    C2V_GM,
    FIX,
    MTE2,
    RING,
    SIDE,
    SLOT,
    UP_DOWN,
    UP_DOWN_ODD,
    V,
    launch,
    loaded_and_squared,
    matrices,
    settle,
    share,
    squares,
    tile_in,
)

import ptokit.lang as pto
from ptokit import KernelError, ir

A = matrices(4)


def c2v(ws, **options):
    return pto.TPipe(0, C2V, SLOT, 2, **{"ring": ws[0], "c2v_base": 0} | options)


def test_each_half_has_only_its_own_instructions():
    program, _ = squares.bind(A, A.copy(), np.zeros((1, RING), np.uint8), C2V, UP_DOWN, 2, target="a5")
    found = [
        {getattr(step, "form", None) and step.form.name for step in ir.walk(half.body)} - {None}
        for half in ir.halves_of(program)
    ]
    assert found == [{"TLOAD", "TMOV", "TMATMUL"}, {"TADDS", "TSTORE"}]
    assert [ir.kinds_of(half) for half in ir.halves_of(program)] == [{ir.CoreKind.Cube}, {ir.CoreKind.Vector}]


def test_control_flow_that_reads_a_vec_tile_stays_on_the_vector_cores():
    @pto.kernel(manual=True)
    def counted(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
        tile, acc = tile_in("Vec", 0), loaded_and_squared(a[0])
        pto.TEXPANDS(tile, 3)
        settle()
        pto.TSTORE(out[2], acc)
        rounds = 0
        while True:
            rounds += 1
            if rounds >= tile[0, 0] + acc.valid_rows:
                break
        out[pto.subcore_id(), 0, 0] = rounds

    out = launch(counted, A, target="a5")
    assert out[:2, 0, 0].tolist() == [3 + SIDE] * 2
    np.testing.assert_array_equal(out[2], A[0] @ A[0])


@pytest.mark.parametrize("asks", [False, True])
def test_a_tile_is_printed_only_by_its_core_and_a_failed_assert_keeps_its_message(asks, capsys):
    @pto.kernel(manual=True)
    def talkative(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
        tile, acc = tile_in("Vec", 0, (1, 8)), loaded_and_squared(a[0])
        pto.TEXPANDS(tile, 3)
        settle()
        print("acc", acc[0, 0])
        print("vec", tile)
        print("all" if asks and pto.on_cube() != pto.on_vector() else "once")
        if pto.core_id():
            raise ValueError(f"group {pto.core_id()} objects")

    launch(talkative, A, target="a5")
    acc, vec = f"acc {(A[0] @ A[0])[0, 0]}", f"vec {np.full((1, 8), 3.0)}"
    assert capsys.readouterr().out.splitlines() == (
        [acc, "all", vec, "all", vec, "all"] if asks else [acc, vec, "once"]
    )
    with pytest.raises(KernelError, match="group 1 objects"):
        launch(talkative, A, target="a5", cores=2)


def flag_across_cores(out, a, ws):
    loaded_and_squared(a[0])
    tile_in("Vec", 0)
    pto.set_flag(FIX, V, 0)


def event_across_cores(out, a, ws):
    stored = pto.TSTORE(out[0], loaded_and_squared(a[0]))
    pto.TLOAD(tile_in("Vec", 0), out[0], wait=stored)


def event_carried_across_cores(out, a, ws):
    stored = None
    for at in share(a):
        pto.TLOAD(tile_in("Vec", 0), out[at], wait=stored)
        stored = pto.TSTORE(out[at], loaded_and_squared(a[at]))


def cube_steered_by_a_vec_tile(out, a, ws):
    if tile_in("Vec", 0)[0, 0] > 0:
        return
    loaded_and_squared(a[0])


def vector_work_on_the_cube(out, a, ws):
    if pto.on_cube():
        pto.TEXPANDS(tile_in("Vec", 0), 1)


def unpointed_entry(out, a, ws):
    pto.TLOAD(tile_in("Vec", 0), pto.TPipe(0, C2V_GM, SLOT, 1, ring=ws[0]).entry(np.float32, (SIDE, SIDE)))


def odd_rows_on_chip(out, a, ws):
    acc = loaded_and_squared(a[0])
    acc.set_valid(7, SIDE)
    pto.TPUSH(c2v(ws), acc, UP_DOWN)


MISTAKES = [
    (flag_across_cores, "a5", "a flag cannot join FIX to V, since they are pipes of different cores"),
    (event_across_cores, "a2a3", "wait= cannot join two cores"),
    (event_carried_across_cores, "a5", "wait= cannot join two cores"),
    (cube_steered_by_a_vec_tile, "a5", "this runs on a cube core, but depends on an element of another core's tile"),
    (vector_work_on_the_cube, "a5", "only a cube core comes here, but this TEXPANDS is work for a vector core"),
    (unpointed_entry, "a5", "TLOAD: this entry points at no slot yet"),
    (odd_rows_on_chip, "a5", "TPUSH: a5 splits an even number of rows"),
    (lambda out, a, ws: pto.wait_core_flag(MTE2, 0), "a5", "either kind of core could be meant"),
    (lambda out, a, ws: pto.TFREE(pto.TPipe(0, BOTH, SLOT, 2)), "a5", "either kind of core could be meant"),
    (lambda out, a, ws: pto.set_core_flag(ALL, 0), "a5", "ALL is not one"),
    (lambda out, a, ws: pto.set_core_flag(FIX, 0, pto.Peers.Vector1), "a2a3", "a2a3 has no flag for Vector1 alone"),
    (lambda out, a, ws: pto.set_core_flag(V, 0, pto.Peers.Vector1), "a5", "only a cube core can name Vector1"),
    (lambda out, a, ws: pto.TPipe(13, BOTH, SLOT, 2), "a5", "its flag is from 0 to 12, not 13"),
    (lambda out, a, ws: pto.TPipe(0, C2V, 100, 2), "a5", "multiple of 32 bytes, not 100"),
    (lambda out, a, ws: pto.TPipe(0, C2V, SLOT, a.shape[0]), "a5", "slots is an integer that is known when compiling"),
    (lambda out, a, ws: pto.TPipe(0, C2V_GM, SLOT, 2), "a2a3", "a2a3 has no direction C2V_GM"),
    (lambda out, a, ws: pto.TPipe(0, C2V, SLOT, 2), "a2a3", "give it 8192 bytes for each group as ring="),
    (lambda out, a, ws: c2v(ws, ring=ws[0, :100]), "a2a3", "needs a ring of 8192 bytes, but ws gives it 100"),
    (lambda out, a, ws: c2v(ws).entry(np.float32, (8, 8)), "a5", "on a5 use C2V_GM"),
    (lambda out, a, ws: pto.TPUSH(c2v(ws), tile_in("Vec", 0)), "a5", "needs a ring from the vector core"),
    (lambda out, a, ws: pto.TPUSH(c2v(ws), tile_in("Mat", 0)), "a5", "takes a tile in Acc or Vec, not in Mat"),
    (
        lambda out, a, ws: pto.TPUSH(c2v(ws), tile_in("Acc", 0), UP_DOWN, dtype=np.float16),
        "a5",
        "both split .* and conv",
    ),
    (lambda out, a, ws: pto.TPUSH(c2v(ws), tile_in("Acc", 0, (64, 64))), "a2a3", "byte 16384 of a slot of 4096"),
    (lambda out, a, ws: pto.TPOP(c2v(ws, c2v_base=None), tile_in("Vec")), "a2a3", "needs c2v_base="),
    (lambda out, a, ws: pto.TPOP(c2v(ws), tile_in("Vec"), UP_DOWN_ODD), "a5", "only for tiles that go from cube to"),
    (lambda out, a, ws: pto.TALLOC(c2v(ws), out[0]), "a2a3", "TALLOC takes an entry from this TPipe's entry"),
    (lambda out, a, ws: pto.TFREE(c2v(ws)), "a5", "nothing has been popped"),
    (lambda out, a, ws: pto.SYNCALL(count=2), "a5", "only a SYNCALL with a counter can leave some cores out"),
    (lambda out, a, ws: pto.SYNCALL(counter=ws[0]), "a5", "counter is a view of int32"),
]


@pytest.mark.parametrize(("body", "target", "message"), MISTAKES, ids=[message[:40] for *_, message in MISTAKES])
def test_a_mistake_is_named_at_its_line(body, target, message):
    @pto.kernel(manual=True)
    def mistaken(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
        body(out, a, ws)

    with pytest.raises(KernelError, match=message) as caught:
        launch(mistaken, A, target=target)
    assert caught.value.location.caller


def test_an_automatic_kernel_cannot_ask_for_its_core():
    @pto.kernel
    def automatic(out: pto.Tensor):
        out[0] = pto.on_cube()

    with pytest.raises(KernelError, match=r"pto.on_cube is for @pto.kernel\(manual=True\)"):
        automatic.run(np.zeros(1), backend="sim")
