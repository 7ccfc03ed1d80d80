"""Arrays whose elements do not exist yet. A Dask array or Series stays lazy, and any other is refused."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.arrays.adapted import Adapted, Place, element_type, is_instance
from ptokit.dtypes import DType


def is_dask(x: Any) -> bool:
    return is_instance(x, "dask.array", "Array") or is_instance(x, "dask.dataframe", "Series")


def adapt(x: Any, dtype: DType) -> Adapted:
    """A Series becomes an array of `dtype`, whose chunks are its partitions as they are, nulls and all."""
    from dask.array import array_expr_enabled

    if array_expr_enabled():
        raise TypeError(
            "with array.query-planning on, Dask has no public way to make an array from a graph, which ptokit needs;"
            " turn it off before dask.array is imported, or pass x.compute()"
        )
    if not is_instance(x, "dask.array", "Array"):
        x = x.map_partitions(_partition, meta=np.empty(0, element_type(dtype)), enforce_metadata=False)
    return Adapted(x, Place.DASK)


def _partition(partition: Any) -> Any:
    return partition


def is_lazy(x: Any) -> bool:
    return hasattr(type(x), "__dask_graph__") and x.__dask_graph__() is not None


def refuse_if_lazy(x: Any, name: str) -> None:
    if is_instance(x, "jax.core", "Tracer"):
        raise TypeError(
            f"{name} is being traced by jax.jit, vmap or grad, and this call needs its values; make it outside the"
            " transform, or through jax.pure_callback"
        )
    if is_lazy(x):
        raise TypeError(
            f"this would compute a whole lazy {type(x).__name__}; only the data itself may be lazy, and only as a"
            " Dask array or Series (for xarray, pass x.data; for a DataFrame, one column)"
        )
