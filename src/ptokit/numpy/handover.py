"""Calls that are left to NumPy because the array's class has rules of its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit import arrays
from ptokit.arrays import lazy, ndarrays
from ptokit.float_mode import in_default_float_mode


def has_own_rules(a: Any) -> bool:
    """Whether NumPy's functions mean something else for a's class, which then sees to its own units and the like.

    Few such classes heed a mask or get an empty shape right, so those arrays are not left to them.
    """
    kind = type(a)
    if kind is np.ndarray or kind is np.memmap or not hasattr(kind, "__array_function__") or ndarrays.has_mask(a):
        return False
    if not isinstance(a, np.ndarray):
        return not lazy.is_lazy(a) and (not hasattr(kind, "__dlpack__") or ndarrays.unit_of(a) is not None)
    own_functions = kind.__array_function__ is not np.ndarray.__array_function__
    return a.size > 0 and (own_functions or ndarrays.carried_by(a) is None)


@in_default_float_mode
def whole(name: str, a: Any, **keywords: Any) -> Any:
    """NumPy's function on an array that `has_own_rules`. Other arguments of such classes are its concern too."""
    for key in ("q", "weights", "kth"):
        value = keywords.get(key)
        if value is not None and not has_own_rules(value):
            numbers = arrays.numbers(value, key)
            keywords[key] = value if np.isscalar(value) else numbers
    if keywords.get("out") is not None and not has_own_rules(keywords["out"]):
        arrays.numbers(keywords["out"], "out")
    return getattr(np, name)(a, **keywords)
