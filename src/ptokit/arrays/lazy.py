"""Arrays whose elements do not exist yet. A Dask array stays lazy, and any other is refused."""

from __future__ import annotations

import math
from typing import Any

from ptokit.arrays.adapted import Adapted, Place, is_instance


def is_dask(x: Any) -> bool:
    return is_instance(x, "dask.array", "Array")


def adapt(x: Any) -> Adapted:
    from dask.array import array_expr_enabled

    if array_expr_enabled():
        raise TypeError(
            "with array.query-planning on, Dask has no public way to make an array from a graph, which ptokit needs;"
            " turn it off before dask.array is imported, or pass x.compute()"
        )
    if math.isnan(x.size):
        raise ValueError("the array's chunk sizes are unknown; call x.compute_chunk_sizes() first")
    return Adapted(x, Place.DASK)


def is_lazy(x: Any) -> bool:
    return hasattr(type(x), "__dask_graph__") and x.__dask_graph__() is not None


def refuse_if_lazy(x: Any, name: str) -> None:
    if is_instance(x, "jax.core", "Tracer"):
        raise TypeError(
            f"{name} is being traced by jax.jit, vmap or grad, and ptokit needs its values; make the call outside the"
            " transform, or through jax.pure_callback"
        )
    if is_lazy(x):
        raise TypeError(
            f"this would compute a whole lazy {type(x).__name__}; only the data itself may be lazy, and only as a"
            " Dask array (for xarray, pass x.data)"
        )
