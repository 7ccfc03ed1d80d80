"""Arrays of any library, in and out."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptokit.dtypes import BF16, BOOL, FLOATS, I16, INTEGERS, Array

OPERATOR_TYPES = frozenset((*INTEGERS, *FLOATS, BOOL))


class Imported(NamedTuple):
    """An input as a NumPy array that kernels can address, and the way back to the caller's library."""

    array: Array
    export: Callable[[Array], Any] | None


def is_torch(x: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def imported(x: Any) -> Imported:
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass x.filled(...) or x.compressed()")
    export: Callable[[Array], Any] | None = None
    if is_torch(x):
        x, export = _from_torch(x), _to_torch
    elif hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray):
        x, export = np.from_dlpack(x), x.__array_namespace__().from_dlpack
    array = np.asarray(x)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if dtype not in OPERATOR_TYPES:
        raise TypeError(f"ptokit selects among integers, bools and 16- to 64-bit floats, not {array.dtype}")
    return Imported(array if array.dtype.isnative and array.flags.aligned else array.astype(dtype), export)


def _from_torch(x: Any) -> Array:
    torch, x = sys.modules["torch"], x.detach().resolve_neg()
    return x.view(torch.int16).numpy().view(BF16) if x.dtype is torch.bfloat16 else x.numpy()  # type: ignore[no-any-return]


def _to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    return torch.from_numpy(array.view(I16)).view(torch.bfloat16) if array.dtype == BF16 else torch.from_numpy(array)
