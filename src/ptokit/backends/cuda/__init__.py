"""The CUDA back end: generated CUDA C++, compiled by NVRTC. A core is a thread block."""

from ptokit import ir
from ptokit.backends.cuda.codegen import checked_threads
from ptokit.backends.cuda.errors import CudaError
from ptokit.backends.cuda.exporting import export
from ptokit.backends.cuda.launch import Launch

__all__ = ["CudaError", "export", "load"]


def load(program: ir.Program, threads: int | None = None, check: bool = True) -> ir.Launch:
    """`threads` is the size of a block, by default one that suits the largest tile.

    With `check` a launch is waited for, so that a fault can be raised as a KernelError. Without it, and while a
    graph is being captured, the call returns at once and a fault aborts the launch.
    """
    return Launch(program, checked_threads(threads), check)
