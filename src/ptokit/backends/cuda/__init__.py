"""The CUDA back end: generated CUDA C++, compiled by NVRTC. A core is a thread block."""

from ptokit import ir
from ptokit.backends.cuda.errors import CudaError
from ptokit.backends.cuda.exporting import export
from ptokit.backends.cuda.launch import Launch

__all__ = ["CudaError", "export", "load"]

_THREAD_COUNTS = (32, 64, 128, 256, 512, 1024)


def load(program: ir.Program, threads: int | None = None, check: bool = True) -> ir.Launch:
    """`threads` is the size of a block, by default one that suits the largest tile.

    With `check` a launch is waited for, so that a fault can be raised as a KernelError. Without it, and while a
    graph is being captured, the call returns at once and a fault aborts the launch.
    """
    if threads is not None and threads not in _THREAD_COUNTS:
        raise ValueError(f"threads must be one of {', '.join(map(str, _THREAD_COUNTS))}, not {threads!r}")
    return Launch(program, None if threads is None else int(threads), check)
