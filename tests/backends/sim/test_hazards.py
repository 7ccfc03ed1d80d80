"""Faults that people have met on Ascend devices. Each kernel is faulty unless `mended`, which is its right twin."""

import re

import numpy as np
import pytest
from support.manual import MTE2, MTE3, TILE, A, S, V, order, tile_at

import ptokit.lang as pto
from ptokit import KernelError

HAZARDS = []


def hazard(message, *lines, result=A, manual=True, target="a2a3", cores=1, a=A):
    """The error matches `message` and shows `lines`, its own first. The twin leaves `result` in `out`."""

    def register(function):
        case = pto.kernel(manual=manual)(function), message, lines, result, a, {"target": target, "cores": cores}
        HAZARDS.append(pytest.param(*case, id=function.__name__))

    return register


@hazard("read-after-write race on bytes 0 to 4096 of the Vec buffer", "TSTORE", "TLOAD")
def loop_runs_zero_times(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x = tile_at(0)
    loaded = pto.TLOAD(x, a)
    done = loaded if mended else None
    for _ in range(a.shape[0] - 16):
        done = pto.TADDS(x, x, 1, wait=(loaded, done))
    pto.TSTORE(out, x, wait=done)


@hazard("write-after-read race on bytes 0 to 2048 .* which overlaps", "TEXPANDS", "TSTORE")
def overwrite_during_a_store(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    first, second = tile_at(0, shape=(8, 64)), tile_at(0, shape=(8, 64))
    for row in range(0, 16, 8):
        filled = pto.TEXPANDS(second, 0)
        pto.TSTORE(out[row : row + 8], first, wait=pto.TLOAD(first, a[row : row + 8], wait=filled))
        if mended:
            order(MTE3, V)


@hazard(r"TCI on S.*set_flag\(pto.Pipe.S, pto.Pipe.V", "TMULS", "TCI", result=np.arange(0, 128, 2, "i4")[None])
def wrong_pipe_assumed(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x = tile_at(0, np.int32, (1, 64))
    pto.TCI(x, 0)
    if mended:
        order(S, V)
    else:
        pto.pipe_barrier(V)
    pto.TSTORE(out, x, wait=pto.TMULS(x, x, 2))


@hazard(r"read-after-write.*pipe_barrier\(pto.Pipe.V\)", "TMULS", "TADDS", result=2 * (A + 1))
def same_pipe_dependency(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x, y = tile_at(0), tile_at(TILE)
    pto.TADDS(x, x, 1, wait=pto.TLOAD(x, a))
    if mended:
        pto.pipe_barrier(V)
    pto.TSTORE(out, y, wait=pto.TMULS(y, x, 2))


@hazard("read-after-write race on bytes 0 to 4096 of tensor out", "TLOAD(y", "TSTORE(out, x", result=2 * A)
def round_trip_through_global_memory(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x, y = tile_at(0), tile_at(TILE)
    stored = pto.TSTORE(out, x, wait=pto.TLOAD(x, a))
    loaded = pto.TLOAD(y, out, wait=stored if mended else None)
    pto.TSTORE(out, y, wait=pto.TADD(y, y, y, wait=loaded))


@hazard("race between cores .*SYNCALL", "out[15, 0] ==", "out[15, 0] = 1", cores=2, result=np.vstack([A[:8], A[:8]]))
def signal_overtakes_data(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x = tile_at(0, shape=(8, 64))
    if pto.core_id() == 0:
        pto.TSTORE(out[:8], x, wait=pto.TLOAD(x, a[:8]))
        out[15, 0] = 1
    if mended:
        pto.SYNCALL()
    if pto.core_id() == 1 and out[15, 0] == 1:
        order(S, MTE3)
        pto.TSTORE(out[8:], x, wait=pto.TLOAD(x, out[:8]))


@hazard("cache line.*64", "= 1", "= 1", cores=4, result=np.tile(np.eye(1, 16, dtype="i4"), 4)[0])
def shared_cache_line(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    out[pto.core_id() * (16 if mended else 1)] = 1


@hazard("deadlock: MTE2 waits for flag 1 from MTE3 to MTE2, which nothing has set", "wait_flag")
def unmatched_wait(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x = tile_at(0, shape=(4, 64))
    pto.set_flag(MTE3, MTE2, 1)
    for row in range(0, 16, 4):
        pto.wait_flag(MTE3, MTE2, 1)
        pto.TSTORE(out[row : row + 4], x, wait=pto.TLOAD(x, a[row : row + 4]))
        if mended or row != 8:
            pto.set_flag(MTE3, MTE2, 1)
    pto.wait_flag(MTE3, MTE2, 1)


@hazard("flag 0 from MTE3 to V is set twice", "if mended else V", "set_flag(MTE3, V, 0)")
def event_id_reused(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    """One id may be live for two pairs of pipes, but not twice for one pair."""
    x = tile_at(0)
    pto.TSTORE(out, x, wait=pto.TLOAD(x, a))
    pto.set_flag(MTE3, V, 0)
    pto.set_flag(MTE3, MTE2 if mended else V, 0)
    pto.wait_flag(MTE3, V, 0)
    pto.wait_flag(MTE3, MTE2 if mended else V, 0)


@hazard("vector core of a2a3, which has no FIX pipe", "pipe_barrier")
def barrier_on_a_pipe_the_core_lacks(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x = tile_at(0)
    pto.TLOAD(x, a)
    pto.pipe_barrier(pto.Pipe.ALL if mended else pto.Pipe.FIX)
    pto.TSTORE(out, x)


@hazard("live tiles overlap.*bytes 2048 to 4096", "TADD(total", "TEXPANDS(count", result=2 * A + 2, target="a5")
def live_tiles_overlap(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x, total, count = tile_at(2 * TILE), tile_at(0), tile_at(TILE if mended else TILE // 2)
    pto.TEXPANDS(total, 0, wait=pto.TLOAD(x, a))
    pto.TEXPANDS(count, 0)
    for _ in range(2):
        pto.TADD(total, total, x)
        pto.TADDS(count, count, 1)
    pto.TSTORE(out, total, wait=pto.TADD(total, total, count))


@hazard("TFMOD cannot use x as both dst and src0", "TFMOD", result=A % 7)
def remainder_in_place(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x, y, z = (tile_at(4096 * number, shape=(16, 64)) for number in range(3))
    operands = pto.TLOAD(x, a), pto.TEXPANDS(y, 7)
    divided = pto.TFMOD(z if mended else x, x, y, wait=operands)
    pto.TSTORE(out, z if mended else x, wait=divided)


@hazard("TTRANS cannot work in place.*bytes 0 to 256", "TTRANS", result=A[:8, :8].T)
def transpose_onto_its_own_bytes(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x, y = tile_at(0, shape=(8, 8)), tile_at(256 if mended else 0, shape=(8, 8))
    transposed = pto.TTRANS(y, x, wait=pto.TLOAD(x, a[:8, :8]))
    pto.TSTORE(out, y, wait=transposed)


def copy_through(x, out, a):
    pto.TSTORE(out, x, wait=pto.TLOAD(x, a))


@hazard("reserved top.*bytes 188416 to 192512.*from 0 to 184320", "TASSIGN")
def top_of_the_buffer(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    copy_through(tile_at((180 if mended else 184) * 1024), out, a)


@hazard("past the end.*Vec buffer, and a5 has 262144 bytes", "TASSIGN", target="a5")
def access_past_the_buffer(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    copy_through(tile_at((200 if mended else 254) * 1024), out, a)


@hazard("misaligned address.*bytes 16 to.*multiple of 32", "TASSIGN")
def misaligned_run_time_address(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    copy_through(tile_at(a.shape[0] * (2 if mended else 1)), out, a)


@hazard("slice 0:16 is outside axis 0 of a, which has 8", "TLOAD", a=A[:8], result=A[:8], manual=False)
def read_past_a_tensor(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x = pto.Tile(a.dtype, (16, 64))
    rows = a.shape[0] if mended else 16
    x.set_valid(rows, 64)
    pto.TLOAD(x, a[:rows])
    pto.TSTORE(out[:rows], x)


@hazard(
    "staged.*undefined.*TFILLPAD", "TMOV(left", "TLOAD(staged", manual=False, result=A[:, :20] @ np.ones((20, 16), "f4")
)
def uninitialised_padding(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    staged = pto.Tile(a.dtype, (16, 32), loc=pto.TileType.Mat, pad=pto.PadValue.Zero)
    ones = pto.Tile(a.dtype, (32, 16), loc=pto.TileType.Mat)
    left = pto.Tile(a.dtype, (16, 32), loc=pto.TileType.Left)
    right = pto.Tile(a.dtype, (32, 16), loc=pto.TileType.Right)
    product = pto.Tile(a.dtype, (16, 16), loc=pto.TileType.Acc)
    staged.set_valid(16, 20)
    pto.TLOAD(staged, a[:, :20])
    if mended:
        pto.TFILLPAD(staged, staged)
    staged.set_valid(16, 32)
    pto.TEXPANDS(ones, 1)
    pto.TMOV(left, staged)
    pto.TMOV(right, ones)
    pto.TMATMUL(product, left, right)
    pto.TSTORE(out, product)


@hazard(r"y\[1, 0\] on, which are undefined", "TSTORE", "TMULS", manual=False, result=np.vstack([2 * A[:1], 0 * A[1:]]))
def narrow_then_widen(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x, y = pto.Tile(a.dtype, (16, 64)), pto.Tile(a.dtype, (16, 64), pad=pto.PadValue.Zero)
    pto.TLOAD(x, a)
    pto.TMOV(y, x)
    y.set_valid(1, 64)
    pto.TMULS(y, x, 2)
    if mended:
        pto.TFILLPAD_INPLACE(y, y)
    y.set_valid(16, 64)
    pto.TSTORE(out, y)


@hazard("duplicate scatter targets.*not rows", "TSTORE", "TSCATTER", manual=False, result=np.vstack([0 * A[:1], A[:1]]))
def scatter_indices_taken_for_rows(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    x, where, y = pto.Tile(a.dtype, (1, 64)), pto.Tile(np.int32, (1, 64)), pto.Tile(a.dtype, (2, 64))
    pto.TLOAD(x, a[:1])
    if mended:
        pto.TCI(where, 64)
    else:
        pto.TEXPANDS(where, 1)
    pto.TSCATTER(y, x, where)
    pto.TSTORE(out, y)


@hazard("rows is 1 × 8 but must be 8 × 64", "MGATHER", manual=False, result=A[4:12])
def default_gather_mode(out: pto.Tensor, a: pto.Tensor, mended: pto.Const):
    rows, x = pto.Tile(np.int32, (1, 8)), pto.Tile(a.dtype, (8, 64))
    pto.TCI(rows, 4)
    pto.MGATHER(x, a, rows, coalesce=pto.Coalesce.Row if mended else None)
    pto.TSTORE(out, x)


each_hazard = pytest.mark.parametrize("kernel, message, lines, result, a, options", HAZARDS)


@each_hazard
def test_the_fault_is_reported_at_its_lines(kernel, message, lines, result, a, options):
    with pytest.raises(KernelError) as caught:
        kernel.run(np.zeros(result.shape, result.dtype), a, False, backend="sim", **options)
    error = caught.value
    assert re.search(message, error.message), error
    shown = [error.location, *(location for _, location in error.related)]
    for wanted, location in zip(lines, shown, strict=True):
        assert wanted in location.text and location.text in str(error)


@each_hazard
def test_the_right_twin_runs_clean(kernel, message, lines, result, a, options):
    out = np.zeros(result.shape, result.dtype)
    kernel.run(out, a, True, backend="sim", **options)
    np.testing.assert_array_equal(out, result)
