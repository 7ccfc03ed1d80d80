"""When JAX needs to see a call. Outside its transforms its arrays come by DLPack."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

_BUILT_IN = frozenset((np.ndarray, int, float, type(None), str))


def is_traced(*arguments: Any) -> bool:
    """Whether one of them, or an item of one, stands for an array under jit, vmap or grad."""
    tracer = getattr(sys.modules.get("jax.core"), "Tracer", None)
    if tracer is None or _BUILT_IN.issuperset(map(type, arguments)):
        return False
    return any(is_traced(*one) if type(one) in (list, tuple) else isinstance(one, tracer) for one in arguments)
