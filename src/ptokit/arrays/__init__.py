"""Arrays of any library, in and out: one adapter for each, and the choice between them.

What an array carries beside its numbers is either described by its `Adapted`, or refused by name. No adapter imports
its library, which has already been imported if one of its arrays exists.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ptokit.arrays import arrow, columns, dlpack, gpu, lazy, ndarrays, pandas, tensors
from ptokit.arrays.adapted import Adapted, Place, addressable, element_type, is_instance, would_lose
from ptokit.device_arrays import is_on_gpu
from ptokit.dtypes import Array
from ptokit.float_mode import in_default_float_mode

__all__ = [
    "Adapted",
    "Place",
    "adapt",
    "adapt_bare",
    "adapt_in_place",
    "adapt_unitless",
    "addressable",
    "element_type",
    "is_instance",
    "is_list_of_numbers",
    "numbers",
]

_NUMBERS = frozenset((int, float, bool))
_FLAT = (str, bytes, memoryview, range)  # Sequences that cannot hold arrays.
_MOST_AXES = 64
_converted = in_default_float_mode(np.asanyarray)  # Widening a float32 item must not flush it.


def adapt(x: Any, name: str = "x") -> Adapted:
    """An argument as ptokit reads it, which shares its memory where it can. `name` is for errors."""
    return adapt_in_place(x, name).as_one_array()


def adapt_in_place(x: Any, name: str = "x") -> Adapted:
    """The same for a caller that can read a `Column`, whose chunks and nulls then stay as they are."""
    adapted = _adapt(x, name)
    if adapted.place is Place.COLUMN and adapted.array.size <= columns.SHORT:
        adapted = adapted.as_one_array()
    return replace(adapted, valid=None) if adapted.valid is not None and adapted.valid.all() else adapted


def adapt_bare(x: Any, name: str) -> Adapted:
    """An argument that may carry nothing but its numbers."""
    adapted = _adapt(x, name).as_one_array()
    if adapted.valid is not None:
        raise would_lose(name, "a mask or nulls", "fill the masked or null elements first")
    if adapted.like is not None:
        raise would_lose(name, ndarrays.carried_by(adapted.like))
    return adapted


def adapt_unitless(x: Any, name: str) -> Adapted:
    """An argument that may have missing elements, but nothing else beside its numbers."""
    adapted = adapt(x, name)
    if adapted.like is not None:
        raise would_lose(name, ndarrays.carried_by(adapted.like))
    return adapted


def numbers(x: Any, name: str) -> Array:
    """An argument that may carry nothing but its numbers, and is needed in the host's memory."""
    return np.asarray(x) if type(x) in _NUMBERS else adapt_bare(x, name).on_host(name).array


def is_list_of_numbers(x: Any) -> bool:
    """Whether x is a flat list of Python's own numbers, which carry nothing."""
    return type(x) is list and _NUMBERS.issuperset(map(type, x))


def _adapt(x: Any, name: str) -> Adapted:
    if type(x) is np.ndarray:
        return Adapted(x)
    if type(x) in _NUMBERS or isinstance(x, np.generic):
        return Adapted(np.asarray(x))
    if type(x) is list or type(x) is tuple:
        _check_items(x, name)
        return Adapted(_converted(x))
    if tensors.is_tensor(x):
        tensors.refuse_if_watched(x, name)
        return tensors.adapt(x, name)
    if lazy.is_dask(x):
        return lazy.adapt(x, adapt_unitless(x._meta, f"each chunk of {name}").array.dtype)
    if pandas.is_pandas(x):
        return pandas.adapt(x, name)
    if isinstance(x, np.ndarray):
        return gpu.adapt(x) if is_on_gpu(x) else ndarrays.adapt(x, name)
    return _adapt_other(x, name)


def _adapt_other(x: Any, name: str) -> Adapted:
    """An object that has no adapter of its own is judged by the protocols that it follows."""
    lazy.refuse_if_lazy(x, name)
    if unit := ndarrays.unit_of(x):
        raise would_lose(name, unit)
    inner = _wrapped_by(x)
    if inner is None and arrow.is_arrow(x):  # A wrapper would give a table that has its labels too.
        return arrow.adapt(x, name)
    if hasattr(x, "__dlpack__"):
        return gpu.adapt(x) if is_on_gpu(x) else dlpack.adapt(x, name)
    if hasattr(type(x), "__array_function__"):
        raise would_lose(name, f"what {type(x).__name__} adds to NumPy's functions")
    if inner is not None and type(inner) not in (np.ndarray, memoryview):
        return replace(_adapt(inner, name), to_library=None)
    _check_items(x, name)
    adapted = ndarrays.adapt(_converted(x), name)
    if adapted.valid is None and adapted.place is Place.HOST and ndarrays.has_mask(x):
        raise would_lose(name, "a mask", "pass a numpy.ma array")
    return adapted


def _wrapped_by(x: Any) -> Any:
    """The array that a labelled container such as xarray's holds, or None."""
    inner = getattr(x, "data", None) if hasattr(x, "shape") and hasattr(x, "__array__") else None
    return inner if inner is not x and inner is not None and getattr(inner, "shape", None) == x.shape else None


def _check_items(x: Any, name: str, depth: int = 0) -> None:
    """np.asarray strips every item of a sequence, at any depth."""
    if type(x) is list or (isinstance(x, Sequence) and not isinstance(x, _FLAT) and not hasattr(x, "__array__")):
        if depth < _MOST_AXES and not _NUMBERS.issuperset(map(type, x)):
            for item in x:
                _check_items(item, name, depth + 1)
    elif depth and type(x) not in _NUMBERS and not isinstance(x, _FLAT):
        numbers(x, f"an item of {name}")
