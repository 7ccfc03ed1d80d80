"""PTO tile kernels in Python, and exact selection operators built on them."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ptokit import forks as forks  # First, so that a fork in another thread waits for the imports below.
from ptokit.backends.threads import get_num_threads, set_num_threads
from ptokit.errors import KernelError
from ptokit.ops.operators import Selection, kthvalue, median, nanmedian, sort, topk
from ptokit.ops.quantiles.operators import nanquantile, quantile
from ptokit.readers import from_file

__all__ = [
    "KernelError",
    "Selection",
    "from_file",
    "get_num_threads",
    "kthvalue",
    "median",
    "nanmedian",
    "nanquantile",
    "quantile",
    "set_num_threads",
    "sort",
    "topk",
]

if TYPE_CHECKING:  # A type checker that saw __getattr__ would accept any misspelt name.
    from ptokit import float4 as float4
    from ptokit import numpy as numpy
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in ("float4", "numpy"):
            raise AttributeError(f"module 'ptokit' has no attribute {name!r}")
        return importlib.import_module(f"ptokit.{name}")
