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


def launch(kernel, a, *constants, cores=1, how="run", **options):
    """Run a kernel that takes a result, `a` and a workspace. Returns the result, or else the profile."""
    out, workspace = np.zeros_like(a), np.zeros((cores, RING), np.uint8)
    if how == "profile":
        return kernel.profile(out, a, workspace, *constants, cores=cores, **options)
    kernel.run(out, a, workspace, *constants, backend="sim", cores=cores, **options)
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
