"""PTO tile kernels in Python, and exact selection operators built on them."""

from ptokit.errors import KernelError

__all__ = ["KernelError"]
