"""Examples for the functions that have no declaration to derive one from."""

from ptokit.reference import devices
from ptokit.reference.example import IMPORTS

_CORES = """\
@pto.kernel
def example(dst: pto.Tensor, shared: pto.Tensor):
    row = pto.Tile(np.int32, (1, 4))
    pto.TCI(row, 10 * pto.core_id())
    pto.TSTORE(shared[pto.core_id()], row)
    pto.SYNCALL()
    pto.TLOAD(row, shared[(pto.core_id() + 1) % pto.core_count()])
    pto.TSTORE(dst[pto.core_id()], row)

dst = np.zeros((3, 4), np.int32)
example.run(dst, np.zeros_like(dst), backend="sim", cores=3)
print(dst)
"""
_MANUAL = """\
@pto.kernel(manual=True)
def example(dst: pto.Tensor, src: pto.Tensor):
    row = pto.Tile(np.int32, (1, 8))
    pto.TASSIGN(row, 256)
    pto.TLOAD(row, src)
    pto.set_flag(pto.Pipe.MTE2, pto.Pipe.V, 0)
    pto.wait_flag(pto.Pipe.MTE2, pto.Pipe.V, 0)
    pto.TMULS(row, row, 10)
    pto.pipe_barrier(pto.Pipe.V)
    added = pto.TADDS(row, row, 1)
    pto.TSTORE(dst, row, wait=added)

dst = np.zeros(8, np.int32)
example.run(dst, np.arange(8, dtype=np.int32), backend="sim", target="a2a3")
print(dst)
"""
_PRODUCT = """\
@pto.kernel(manual=True)
def example(dst: pto.Tensor, a: pto.Tensor, workspace: pto.Tensor):
    mat = pto.Tile(np.float32, (4, 4), loc=pto.TileType.Mat)
    left = pto.Tile(np.float32, (4, 4), loc=pto.TileType.Left)
    right = pto.Tile(np.float32, (4, 4), loc=pto.TileType.Right)
    acc = pto.Tile(np.float32, (4, 4), loc=pto.TileType.Acc)
    half = pto.Tile(np.float32, (2, 4))
    for tile in (mat, left, right, acc):
        pto.TASSIGN(tile, 0)
    loaded = pto.TLOAD(mat, a)
    moved = pto.TMOV(left, mat, wait=loaded), pto.TMOV(right, mat, wait=loaded)
    squared = pto.TMATMUL(acc, left, right, wait=moved)
    top = 2 * pto.subcore_id()
{}
a = np.arange(16, dtype=np.float32).reshape(4, 4)
dst = np.zeros_like(a)
example.run(dst, a, np.zeros(16, np.float32), backend="sim")
print(dst)
"""
_FLAGS = """\
    shared = workspace.reshape(4, 4)
    if pto.on_cube():
        pto.TSTORE(shared, acc, wait=squared)
        pto.set_core_flag(pto.Pipe.FIX, 0)
    if pto.on_vector():
        pto.TASSIGN(half, 0)
        pto.wait_core_flag(pto.Pipe.MTE2, 0)
        fetched = pto.TLOAD(half, shared[top : top + 2])
        pto.TSTORE(dst[top : top + 2], half, wait=fetched)
"""
_TILES = """\
    split = pto.TileSplitAxis.TILE_UP_DOWN
    pipe = pto.TPipe(0, pto.Direction.C2V, 64, 1, c2v_base=0)
    pto.TPUSH(pipe, acc, split, wait=squared)
    popped = pto.TPOP(pipe, half, split)
    stored = pto.TSTORE(dst[top : top + 2], half, wait=popped)
    pto.TFREE(pipe, split, wait=stored)
"""
_ENTRIES = """\
    split = pto.TileSplitAxis.TILE_UP_DOWN
    pipe = pto.TPipe(0, pto.Direction.C2V_GM, 64, 1, ring=workspace)
    whole, mine = pipe.entry(np.float32, (4, 4)), pipe.entry(np.float32, (2, 4))
    pto.TALLOC(pipe, whole, split)
    pto.TSTORE(whole, acc, wait=squared)
    pto.TPUSH(pipe, whole, split)
    pto.TASSIGN(half, 0)
    pto.TPOP(pipe, mine, split)
    fetched = pto.TLOAD(half, mine)
    pto.TFREE(pipe, mine, split)
    pto.TSTORE(dst[top : top + 2], half, wait=fetched)
"""
_PROGRAMS = (_CORES, _MANUAL, *map(_PRODUCT.format, (_FLAGS, _TILES, _ENTRIES)))


def control_program(name: str) -> str:
    programs = [*(f"{IMPORTS}\n\n{program}" for program in _PROGRAMS), *devices.PROGRAMS]
    return next(program for program in programs if f"pto.{name}(" in program)
