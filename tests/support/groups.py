"""Helpers for manual kernels that run on groups of a cube core and two vector cores."""

import numpy as np

import ptokit.lang as pto

S, V, M, MTE1, MTE2, MTE3, FIX, ALL = pto.Pipe
NO_SPLIT, UP_DOWN, LEFT_RIGHT, UP_DOWN_ODD, LEFT_RIGHT_ODD = pto.TileSplitAxis
C2V, V2C, BOTH, C2V_GM, V2C_GM, BOTH_GM = pto.Direction
SIDE = 32
SLOT = SIDE * SIDE * 4
RING = 16 * SLOT


def matrices(count):
    """Small whole numbers, so that every product is exact."""
    return np.random.default_rng(count).integers(-3, 4, (count, SIDE, SIDE)).astype(np.float32)


def tile_in(loc, address=None, shape=(SIDE, SIDE), dtype=np.float32):
    tile = pto.Tile(dtype, shape, loc=pto.TileType[loc])
    if address is not None:
        pto.TASSIGN(tile, address)
    return tile


def half_shape(split):
    return SIDE // (1 + (split is UP_DOWN)), SIDE // (1 + (split is LEFT_RIGHT))


def half_of(view, split):
    rows, cols = half_shape(split)
    top, left = pto.subcore_id() * (SIDE - rows), pto.subcore_id() * (SIDE - cols)
    return view[top : top + rows, left : left + cols]


def settle():
    pto.pipe_barrier(ALL)


def squared(mat):
    """The square of a Mat tile, in an Acc tile that FIX may read. It waits for no other core."""
    left, right, acc = tile_in("Left", 0), tile_in("Right", 0), tile_in("Acc", 0)
    pto.set_flag(M, MTE1, 0)
    pto.wait_flag(M, MTE1, 0)
    moved = pto.TMOV(left, mat), pto.TMOV(right, mat)
    pto.set_flag(FIX, M, 0)
    pto.wait_flag(FIX, M, 0)
    pto.TMATMUL(acc, left, right, wait=moved)
    pto.set_flag(M, FIX, 0)
    pto.wait_flag(M, FIX, 0)
    return acc


def loaded_and_squared(view):
    mat = tile_in("Mat", 64 * SLOT)
    pto.set_flag(MTE1, MTE2, 0)
    pto.wait_flag(MTE1, MTE2, 0)
    pto.TLOAD(mat, view)
    pto.set_flag(MTE2, MTE1, 0)
    pto.wait_flag(MTE2, MTE1, 0)
    return squared(mat)


def launch(kernel, a, *constants, cores=1, how="run", backend="sim", **options):
    """Run a kernel that takes a result, `a` and a workspace. Returns the result, or else the profile."""
    out, workspace = np.zeros_like(a), np.zeros((cores, RING), np.uint8)
    if how == "profile":
        return kernel.profile(out, a, workspace, *constants, cores=cores, **options)
    kernel.run(out, a, workspace, *constants, backend=backend, cores=cores, **options)
    return out


def share(a):
    return range(pto.core_id(), a.shape[0], pto.core_count())


@pto.kernel(manual=True)
def squares(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, direction: pto.Const, split: pto.Const, slots: pto.Const):
    """No branch says which core does what."""
    pipe = pto.TPipe(0, direction, SLOT, slots, ring=ws[pto.core_id()], c2v_base=0)
    half = tile_in("Vec", shape=half_shape(split))
    for at in share(a):
        pto.TPUSH(pipe, loaded_and_squared(a[at]), split)
        popped = pto.TPOP(pipe, half, split)
        pto.TSTORE(half_of(out[at], split), half, wait=pto.TADDS(half, half, 1, wait=popped))
        if pto.on_vector():
            settle()
        pto.TFREE(pipe, split)


@pto.kernel(manual=True)
def round_trip(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, direction: pto.Const, split: pto.Const, free: pto.Const):
    pipe = pto.TPipe(4, direction, SLOT, 2, ring=ws[0], c2v_base=SLOT, v2c_base=0)
    for at in share(a):
        if pto.on_vector():
            given, result = tile_in("Vec", 0, half_shape(split)), tile_in("Vec", shape=half_shape(split))
            pto.TPUSH(pipe, given, split, wait=pto.TLOAD(given, half_of(a[at], split)))
            pto.TSTORE(half_of(out[at], split), result, wait=pto.TPOP(pipe, result, split))
            settle()
            pto.TFREE(pipe, split)
        else:
            mat = tile_in("Mat")
            pto.TPOP(pipe, mat, split)
            if free == "early":
                pto.TFREE(pipe, split)
            settle()
            pto.TPUSH(pipe, squared(mat), split)
            if free == "late":
                pto.TFREE(pipe, split)


@pto.kernel(manual=True)
def by_entries(
    out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, direction: pto.Const, split: pto.Const, early: pto.Const
):
    pipe = pto.TPipe(0, direction, SLOT, 4, ring=ws[0])
    whole, mine = pipe.entry(np.float32, (SIDE, SIDE)), pipe.entry(np.float32, half_shape(split))
    half = tile_in("Vec", 0, half_shape(split))
    for at in share(a):
        pto.TALLOC(pipe, whole, split)
        pto.TSTORE(whole, loaded_and_squared(a[at]))
        pto.TPUSH(pipe, whole, split)
        pto.TPOP(pipe, mine, split)
        if early:
            pto.TFREE(pipe, mine, split)
        pto.TSTORE(half_of(out[at], split), half, wait=pto.TLOAD(half, mine))
        if not early:
            pto.TFREE(pipe, mine, split)
        if pto.on_vector():
            settle()


@pto.kernel(manual=True)
def exchange(out: pto.Tensor, a: pto.Tensor, ws: pto.Tensor, how: pto.Const, distance: int):
    """Each vector core passes a matrix to the one that is `distance` further on."""
    if pto.on_vector():
        tile, me, count = tile_in("Vec", 0), 2 * pto.core_id() + pto.subcore_id(), 2 * pto.core_count()
        pto.TSTORE(out[count + me], tile, wait=pto.TLOAD(tile, a[me]))
    if isinstance(how, pto.SyncCoreType):
        pto.SYNCALL(how)
    if pto.on_vector():
        if isinstance(how, pto.Peers):
            pto.set_core_flag(MTE3, 2, how)
            pto.wait_core_flag(S, 2)
        pto.TSTORE(out[me], tile, wait=pto.TLOAD(tile, out[count + (me ^ distance)]))
