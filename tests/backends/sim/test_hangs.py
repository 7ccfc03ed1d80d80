"""The hangs and corruptions between cores that users have reported from devices, each with its right twin."""

import re

import numpy as np
import pytest
from support.groups import (
    ALL,
    C2V,
    FIX,
    MTE2,
    RING,
    SIDE,
    SLOT,
    UP_DOWN,
    V2C,
    half_of,
    half_shape,
    loaded_and_squared,
    matrices,
    settle,
    share,
    squared,
    tile_in,
)

import ptokit.lang as pto
from ptokit import KernelError

A = matrices(40)
CASES = []


def hang(message, line, expected, target="a2a3", cores=1):
    def register(function):
        case = pto.kernel(manual=True)(function)
        CASES.append(
            pytest.param(case, message, line, expected, {"target": target, "cores": cores}, id=function.__name__)
        )

    return register


@hang(
    "the cube core of group 0 waits for flag 1 from vector core 1 .* has ended.*both vector cores must", "TPUSH", A @ A
)
def only_one_vector_core_attends_an_unsplit_fifo(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    pipe, whole = pto.TPipe(0, C2V, SLOT, 2, ring=ws[0], c2v_base=0), tile_in("Vec")
    for at in share(a):
        pto.TPUSH(pipe, loaded_and_squared(a[at]))
        if pto.on_vector() and (right or pto.subcore_id() == 0):
            pto.TPOP(pipe, whole)
            settle()
            if pto.subcore_id() == 0:
                pto.TSTORE(out[at], whole)
            settle()


@hang("write-after-write race between cores on bytes 0 to 4096 of tensor ws.*both vector cores", "TPUSH", A @ A)
def the_idle_vector_core_pushes_zeros(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    pipe, tile, mat = pto.TPipe(0, V2C, SLOT, 2, ring=ws[0], v2c_base=0), tile_in("Vec", 0), tile_in("Mat")
    for at in share(a):
        if pto.subcore_id() == 0:
            pto.TLOAD(tile, a[at])
        else:
            pto.TEXPANDS(tile, 0)
            tile.set_valid(0 if right else SIDE, SIDE)
        settle()
        pto.TPUSH(pipe, tile)
        pto.TPOP(pipe, mat)
        settle()
        pto.TSTORE(out[at], squared(mat))


@hang("vector core 1 of group 0 waits for flag 0 .*only vector core 0 attends", "TPOP", A @ A, target="a5")
def both_vector_cores_replay_an_unsplit_fifo(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    pipe, whole = pto.TPipe(0, C2V, SLOT, 2, no_split=True, c2v_base=0), tile_in("Vec")
    for at in share(a):
        pto.TPUSH(pipe, loaded_and_squared(a[at]))
        if not right or pto.subcore_id() == 0:
            popped = pto.TPOP(pipe, whole)
            pto.TFREE(pipe, wait=pto.TSTORE(out[at], whole, wait=popped))


@hang(
    "the cube core of group 0 waits for flag 1 from vector core 0 of group 0, which has ended",
    "FIX, 1)  # drain",
    A @ A,
)
def the_last_drain_waits_for_too_many_credits(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    """Eight slots and 40 pushes: ten credits are sent and eight used, so two are left, and not four."""
    if pto.on_cube():
        for at in share(a):
            if at >= 8 and at % 4 == 0:
                pto.wait_core_flag(FIX, 1)
            pto.TSTORE(out[at], loaded_and_squared(a[at]))
            pto.set_core_flag(FIX, 0)
        for _ in range(2 if right else 4):
            pto.wait_core_flag(FIX, 1)  # drain
    else:
        for at in share(a):
            pto.wait_core_flag(MTE2, 0)
            if at % 4 == 3:
                pto.set_core_flag(MTE2, 1)


def there_and_back(out, a, to_cube, to_vector):
    given, result = tile_in("Vec", 0, half_shape(UP_DOWN)), tile_in("Vec", shape=half_shape(UP_DOWN))
    mat = tile_in("Mat")
    for at in range(a.shape[0] + 1):
        if at < a.shape[0]:  # The vector cores stay one matrix ahead.
            pto.TPUSH(to_cube, given, UP_DOWN, wait=pto.TLOAD(given, half_of(a[at], UP_DOWN)))
        if at:
            pto.TPOP(to_cube, mat, UP_DOWN)
            settle()
            pto.TPUSH(to_vector, squared(mat), UP_DOWN)
            pto.TSTORE(half_of(out[at - 1], UP_DOWN), result, wait=pto.TPOP(to_vector, result, UP_DOWN))
        settle()


@hang("race between cores on bytes .* of tensor ws.*give each FIFO its own slots", "TPUSH", A @ A)
def two_directions_share_slots(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    to_cube = pto.TPipe(0, V2C, SLOT, 4, ring=ws[0], v2c_base=0)
    there_and_back(out, a, to_cube, pto.TPipe(2, C2V, SLOT, 1, ring=ws[0, SLOT * right :], c2v_base=SLOT))


@hang("two TPipes share flag 1", "C2V", A @ A)
def two_directions_share_a_flag(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    to_cube = pto.TPipe(0, V2C, SLOT, 4, ring=ws[0], v2c_base=0)
    there_and_back(out, a, to_cube, pto.TPipe(1 + right, C2V, SLOT, 1, ring=ws[0, SLOT:], c2v_base=SLOT))


@hang("deadlock: only a vector core comes here, and it has no FIX pipe", "pipe_barrier", A)
def a_fix_barrier_on_a_vector_core(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    if pto.on_vector():
        half = tile_in("Vec", 0, half_shape(UP_DOWN))
        for at in share(a):
            pto.TSTORE(half_of(out[at], UP_DOWN), half, wait=pto.TLOAD(half, half_of(a[at], UP_DOWN)))
            pto.pipe_barrier(ALL if right else FIX)


def copy_all(out, a):
    tile = tile_in("Vec", 0)
    for at in share(a):
        pto.TSTORE(out[at], tile, wait=pto.TLOAD(tile, a[at]))
        settle()


@hang("a SYNCALL of Mix waits for cube cores, but this kernel runs only on vector cores", "SYNCALL", A, cores=4)
def a_barrier_names_cores_that_were_not_launched(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    copy_all(out, a)
    pto.SYNCALL(pto.SyncCoreType.AIVOnly if right else pto.SyncCoreType.Mix)


@hang("waits at this SYNCALL for 3 cores, but only 2 reach it", "SYNCALL", A, cores=4)
def a_soft_barrier_counts_too_many(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    copy_all(out, a)
    if pto.core_id() < 2:
        pto.SYNCALL(pto.SyncCoreType.AIVOnly, ws[0, 0:1], 2 if right else 3)


@hang("this SYNCALL counts 2 cores, but 4 come to it", "SYNCALL", A, cores=4)
def a_soft_barrier_counts_too_few(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    copy_all(out, a)
    pto.SYNCALL(counter=ws[0, 0:1], count=0 if right else 2)


@hang(
    "on a2a3 a SYNCALL of AICOnly hangs in a kernel that is built for the cube cores alone", "SYNCALL", A @ A, cores=3
)
def a_barrier_of_cube_cores_is_built_cube_only(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, right: pto.Const):
    if not right or pto.on_cube():
        for at in share(a):
            pto.TSTORE(out[at], loaded_and_squared(a[at]))
        pto.SYNCALL(pto.SyncCoreType.AICOnly)


each_hang = pytest.mark.parametrize(("kernel", "message", "line", "expected", "options"), CASES)


def run(kernel, right, options):
    out = np.zeros_like(A)
    kernel.run(out, A, np.zeros((1, RING), np.int32), right, backend="sim", **options)
    return out


@each_hang
def test_the_fault_is_reported_at_its_line(kernel, message, line, expected, options):
    with pytest.raises(KernelError) as caught:
        run(kernel, False, options)
    assert re.search(message, caught.value.message), caught.value
    assert line in caught.value.location.text


@each_hang
def test_its_twin_is_clean_and_right(kernel, message, line, expected, options):
    np.testing.assert_array_equal(run(kernel, True, options), expected)
