"""Examples for the functions that move no data, and so have no declaration to derive one from."""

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


def control_program(name: str) -> str:
    return f"{IMPORTS}\n\n" + next(program for program in (_CORES, _MANUAL) if f"pto.{name}(" in program)
