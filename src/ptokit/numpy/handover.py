"""The one place where a call is left to NumPy: when tiles cannot hold its data, or there is none."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.dtypes import Array
from ptokit.ops import arrays

_PLAIN = (np.ndarray, np.memmap)


def unwrapped(a: Any) -> tuple[Any, arrays.Export]:
    """As `arrays.unwrapped`, but an array with its own meaning for NumPy's functions, such as units, is left whole."""
    kind = type(a)
    if hasattr(kind, "__array_function__") and not hasattr(kind, "__dlpack__") and not hasattr(kind, "__dask_graph__"):
        return a, None
    return arrays.unwrapped(a)


def fits_tiles(array: Any) -> bool:
    """False for other types, and for subclasses, which may carry a mask or a unit."""
    if type(array) not in _PLAIN:
        return False
    return (array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")) in arrays.OPERATOR_TYPES


def by_numpy(name: str, array: Array, export: arrays.Export, *arguments: Any, **keywords: Any) -> Any:
    if keywords.get("weights") is not None:  # Otherwise NumPy heeds a mask, or warns that it does not.
        arrays.refuse_masked(array)
        arrays.refuse_masked(unwrapped(keywords["weights"])[0])
    result = getattr(np, name)(array, *arguments, **keywords)
    return result if export is None or keywords.get("out") is not None else export(np.asarray(result))
