"""What goes wrong outside a kernel."""

import importlib
from typing import Any

INSTALL = "install the extra ptokit[cuda], with pip install '.[cuda]' in a clone of ptokit"


class CudaError(RuntimeError):
    """The GPU cannot be used, or a call to NVIDIA's driver or compiler failed."""


def bindings(name: str) -> Any:
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise CudaError(f"the CUDA back end needs NVIDIA's cuda-bindings package; {INSTALL}") from error
