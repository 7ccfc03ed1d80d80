"""Groups of a cube core and two vector cores: their FIFOs, flags and barriers."""

import numpy as np
import pytest
from support.groups import (
    BOTH,
    BOTH_GM,
    C2V,
    C2V_GM,
    FIX,
    LEFT_RIGHT,
    LEFT_RIGHT_ODD,
    MTE1,
    MTE2,
    MTE3,
    SIDE,
    SLOT,
    UP_DOWN,
    UP_DOWN_ODD,
    V2C,
    V2C_GM,
    M,
    S,
    V,
    by_entries,
    exchange,
    half_of,
    half_shape,
    launch,
    loaded_and_squared,
    matrices,
    round_trip,
    share,
    squared,
    squares,
    tile_in,
)

import ptokit.lang as pto
from ptokit import KernelError

A = matrices(11)
RINGS = [("a2a3", C2V, V2C, BOTH), ("a5", C2V, V2C, BOTH), ("a5", C2V_GM, V2C_GM, BOTH_GM)]
each_ring = pytest.mark.parametrize(("target", "c2v", "v2c", "both"), RINGS, ids=["a2a3", "a5", "a5 GM"])
each_chip = pytest.mark.parametrize("target", ["a2a3", "a5"])


@each_ring
@pytest.mark.parametrize(("split", "slots"), [(UP_DOWN, 1), (LEFT_RIGHT, 2), (UP_DOWN, 4), (LEFT_RIGHT, 8)])
def test_tiles_go_from_cube_to_vector(target, c2v, v2c, both, split, slots):
    np.testing.assert_array_equal(launch(squares, A, c2v, split, slots, target=target), A @ A + 1)


def test_cores_count_groups_and_may_outnumber_the_chips():
    a = matrices(60)
    np.testing.assert_array_equal(launch(squares, a, C2V, UP_DOWN, 2, target="a2a3", cores=30), a @ a + 1)


@each_ring
@pytest.mark.parametrize("split", [UP_DOWN, LEFT_RIGHT])
def test_tiles_go_both_ways(target, c2v, v2c, both, split):
    np.testing.assert_array_equal(launch(round_trip, A, both, split, "late", target=target), A @ A)


def test_a_consumer_that_never_frees_stops_the_producer_and_the_report_has_each_cores_line():
    with pytest.raises(KernelError) as caught:
        launch(round_trip, A, BOTH, UP_DOWN, "never", target="a5")
    error = caught.value
    assert error.message == (
        "deadlock: the cube core of group 0 waits for flag 6 from vector core 0 of group 0 and vector core 1 of "
        "group 0, for the FIFO's TPUSH number 3"
    )
    assert error.location.text == "pto.TPOP(pipe, mat, split)"
    assert [line.text[:22] for _, line in error.related] == ["pto.TPUSH(pipe, given,"] * 2
    assert "vector core 1 of group 0 waits for flag 7" in error.related[1][0]
    assert "it has pushed 2, and needs the consumer's TFREE number 2" in error.related[1][0]


@pto.kernel(manual=True)
def consumed(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, mistake: pto.Const):
    pipe = pto.TPipe(0, C2V, SLOT, 2, ring=ws[0], c2v_base=0)
    half = tile_in("Vec", shape=half_shape(UP_DOWN))
    for at in share(a):
        acc = loaded_and_squared(a[at])
        acc.set_valid(SIDE - 2 * (mistake == "short"), SIDE)
        pto.TPUSH(pipe, acc, UP_DOWN)
        popped = pto.TPOP(pipe, half, UP_DOWN)
        stored = pto.TSTORE(half_of(out[at], UP_DOWN), half, wait=None if mistake == "unawaited" else popped)
        pto.TFREE(pipe, UP_DOWN, wait=None if mistake == "freed early" else stored)


@pytest.mark.parametrize(
    ("target", "mistake", "message"),
    [
        ("a5", "freed early", "write-after-read race between cores on bytes 0 to 2048 of the Vec.*FIX of the cube"),
        ("a5", "unawaited", "read-after-write race between cores.*TSTORE on MTE3 of vector core 0.*TPUSH on FIX"),
        ("a5", "short", r"from half\[15, 0\] on, which the other core did not send"),
        ("a2a3", "unawaited", "read-after-write race on bytes 0 to 2048.*TSTORE on MTE3.*TPOP on MTE2"),
        ("a2a3", "freed early", "write-after-read race on bytes 0 to 2048.*TPOP on MTE2.*TSTORE on MTE3"),
    ],
)
def test_a_slot_is_checked_like_any_memory(target, mistake, message):
    np.testing.assert_array_equal(launch(consumed, A, None, target=target), A @ A)
    with pytest.raises(KernelError, match=message):
        launch(consumed, A, mistake, target=target)


@pytest.mark.parametrize("split", [UP_DOWN_ODD, LEFT_RIGHT_ODD])
def test_vector_core_0_takes_the_larger_of_odd_halves(split):
    @pto.kernel(manual=True)
    def odd(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
        pipe = pto.TPipe(0, C2V, SLOT, 1, ring=ws[0], c2v_base=0)
        acc, half, second = loaded_and_squared(a[0]), tile_in("Vec"), pto.subcore_id()
        acc.set_valid(13, 21)
        pto.TPUSH(pipe, acc, split)
        if split is UP_DOWN_ODD:
            mine = out[0, 7 * second : 7 + 6 * second, :21]
        else:
            mine = out[0, :13, 11 * second : 11 + 10 * second]
        half.set_valid(*mine.shape)
        pto.TSTORE(mine, half, wait=pto.TPOP(pipe, half, split))

    np.testing.assert_array_equal(launch(odd, A, target="a2a3")[0, :13, :21], (A @ A)[0, :13, :21])


@each_chip
def test_a_push_converts_as_a_store_does(target):
    @pto.kernel(manual=True)
    def converted(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
        pipe = pto.TPipe(0, C2V, SLOT, 1, ring=ws[0], c2v_base=0)
        pto.TPUSH(pipe, loaded_and_squared(a[0]), dtype=np.int8, relu=pto.ReluPreMode.NormalRelu, pre_quant=4.0)
        whole = tile_in("Vec", dtype=np.int8)
        if target == "a2a3" or pto.subcore_id() == 0:
            popped = pto.TPOP(pipe, whole)
            pto.TFREE(pipe, wait=pto.TSTORE(out[pto.subcore_id()], whole, wait=popped))

    out = np.zeros((2, SIDE, SIDE), np.int8)
    converted.run(out, A, np.zeros((1, SLOT), np.uint8), backend="sim", target=target)
    np.testing.assert_array_equal(out[0], (4 * A[0] @ A[0]).clip(0, 127))
    assert out[1].any() == (target == "a2a3")


@pytest.mark.parametrize(("target", "direction", "split"), [("a2a3", C2V, LEFT_RIGHT), ("a5", C2V_GM, UP_DOWN)])
def test_entries_point_at_slots_and_a_slot_freed_too_soon_races(target, direction, split):
    np.testing.assert_array_equal(launch(by_entries, A, direction, split, False, target=target), A @ A)
    with pytest.raises(KernelError, match=r"write-after-read race between cores on bytes \d+ to \d+ of tensor ws"):
        launch(by_entries, A, direction, split, True, target=target)


@pto.kernel(manual=True)
def flagged(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, after: pto.Const, before: pto.Const):
    if pto.on_cube():
        pto.TSTORE(out[1], loaded_and_squared(a[0]))
        pto.set_core_flag(after, 3)
    else:
        half = tile_in("Vec", 0, half_shape(UP_DOWN))
        pto.wait_core_flag(before, 3)
        pto.TSTORE(half_of(out[0], UP_DOWN), half, wait=pto.TLOAD(half, half_of(out[1], UP_DOWN)))


@pytest.mark.parametrize(
    ("target", "after", "before", "races"),
    [
        ("a5", FIX, MTE2, False),
        ("a5", FIX, S, False),
        ("a5", FIX, V, True),
        ("a2a3", FIX, V, False),
        ("a2a3", M, MTE2, True),
    ],
)
def test_a_flag_orders_only_its_pipes_but_a2a3_waits_with_the_whole_core(target, after, before, races):
    if races:
        with pytest.raises(KernelError, match=r"race between cores.*set_core_flag\(pto.Pipe.FIX, id\)"):
            launch(flagged, A, after, before, target=target)
    else:
        np.testing.assert_array_equal(launch(flagged, A, after, before, target=target)[0], A[0] @ A[0])


def test_a5_moves_tiles_straight_between_cores():
    @pto.kernel(manual=True)
    def direct(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, awaited: pto.Const):
        given, mat, result = tile_in("Vec", 0), tile_in("Mat", 0), tile_in("Vec", SLOT)
        if pto.subcore_id() == 0:
            pto.TMOV(mat, given, wait=pto.TLOAD(given, a[0]))
            if pto.on_vector():
                pto.set_core_flag(MTE3, 0)
                pto.wait_core_flag(awaited, 1)
            else:
                pto.wait_core_flag(MTE1, 0, pto.Peers.Vector0)
            pto.TMOV(result, squared(mat))
            pto.set_core_flag(FIX, 1, pto.Peers.Vector0)
            pto.TSTORE(out[0], result)

    np.testing.assert_array_equal(launch(direct, A, MTE3, target="a5")[0], A[0] @ A[0])
    with pytest.raises(KernelError, match="read-after-write race between cores on bytes 4096 to 8192 of the Vec"):
        launch(direct, A, V, target="a5")


@pytest.mark.parametrize(
    ("how", "reach"),
    [(pto.Peers.BothVectors, 1), (pto.Peers.SameKind, 2), (pto.SyncCoreType.AIVOnly, 2), (pto.SyncCoreType.Mix, 2)],
)
def test_a_flag_or_barrier_of_many_cores_orders_just_those(how, reach):
    for distance in range(1, reach + 1):
        out = launch(exchange, A, how, distance, target="a2a3", cores=2)
        np.testing.assert_array_equal(out[:4], A[np.arange(4) ^ distance])
    if reach == 1:
        with pytest.raises(KernelError, match=r"race between cores.*of group 1.*of group 0"):
            launch(exchange, A, how, 2, target="a2a3", cores=2)
    else:
        with pytest.raises(KernelError, match="needs all 25 groups at once, but a2a3 has 24"):
            launch(exchange, matrices(100), how, 1, target="a2a3", cores=25)


def test_a_barrier_of_the_cube_cores_orders_no_vector_core():
    with pytest.raises(KernelError, match="race"):
        launch(exchange, A, pto.SyncCoreType.AICOnly, 1, target="a5", cores=2)


@pto.kernel(manual=True)
def signals(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, sets: int, waits: int, flag: int, answered: pto.Const):
    for _ in range(sets if pto.on_cube() else waits):
        if pto.on_cube():
            pto.set_core_flag(FIX, flag)
        else:
            pto.wait_core_flag(V, flag)
        if answered == "by a flag":
            if pto.on_cube():
                pto.wait_core_flag(FIX, 0)
            else:
                pto.set_core_flag(V, 0)
    if answered == "by a barrier":
        pto.SYNCALL()


@pytest.mark.parametrize(
    ("arguments", "target", "message"),
    [
        ((15, 15, 1, None), "a2a3", None),
        ((16, 16, 1, None), "a5", None),
        ((40, 40, 1, "by a flag"), "a2a3", None),
        ((16, 16, 1, None), "a2a3", "flag 1 of vector core 0 of group 0 can pass 15"),
        ((3, 1, 1, None), "a5", "flag 1 from the cube core of group 0 is left set 2 times on vector core 0"),
        (
            (1, 2, 1, None),
            "a5",
            "vector core 0 of group 0 waits for flag 1 from the cube core of group 0, which has en",
        ),
        ((1, 1, 16, None), "a5", "flag 16 is out of range"),
        ((1, 0, 12, "by a barrier"), "a5", "this SYNCALL uses flag 12 between cores, which is still set"),
    ],
)
def test_flags_count(arguments, target, message):
    if message:
        with pytest.raises(KernelError, match=message):
            launch(signals, A, *arguments, target=target)
    else:
        assert not launch(signals, A, *arguments, target=target).any()


def test_the_step_limit_counts_the_steps_of_all_three_cores():
    with pytest.raises(KernelError, match=r"step limit of 100000 in this loop on .* core .*of group 0"):
        launch(signals, A, 10**9, 10**9, 1, "by a flag", target="a5", step_limit=100_000)


@pytest.mark.parametrize("target", [None, "a2a3", "a5"])
def test_a_kernel_that_never_asks_for_its_core_leaves_the_vector_work_to_one(target):
    @pto.kernel(manual=True)
    def plain(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
        pto.TSTORE(out[pto.core_id()], loaded_and_squared(a[pto.core_id()]))
        pto.SYNCALL()
        tile = tile_in("Vec", 0)
        added = pto.TADDS(tile, tile, 1, wait=pto.TLOAD(tile, out[pto.core_id()]))
        pto.TSTORE(out[pto.core_id()], tile, wait=added)
        out[5 + pto.core_id(), 0, 0] = 7

    out = launch(plain, A, target=target, cores=2)
    np.testing.assert_array_equal(out[:2], (A @ A + 1)[:2])
    assert out[5:7, 0, 0].tolist() == [7, 7]


def test_a_ring_whose_ends_differ_is_refused():
    @pto.kernel(manual=True)
    def unlike(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
        pipe = pto.TPipe(0, C2V, SLOT, 2 if pto.on_cube() else 4, ring=ws[0], c2v_base=0)
        pto.TPUSH(pipe, loaded_and_squared(a[0]))
        pto.TPOP(pipe, tile_in("Vec"))

    with pytest.raises(KernelError, match=r"(?s)has 2 slots of 4096 bytes.*other end has 4 slots.*TPUSH.*TPOP"):
        launch(unlike, A, target="a2a3")


def test_each_push_of_an_entry_needs_its_own_slot():
    @pto.kernel(manual=True)
    def pushes_twice(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor):
        pipe = pto.TPipe(0, C2V, SLOT, 2, ring=ws[0])
        entry = pipe.entry(np.float32, (SIDE, SIDE))
        pto.TALLOC(pipe, entry)
        pto.TPUSH(pipe, entry)
        pto.TPUSH(pipe, entry)  # again

    with pytest.raises(KernelError, match=r"(?s)call TALLOC before each TPUSH.*# again"):
        launch(pushes_twice, A, target="a2a3")
