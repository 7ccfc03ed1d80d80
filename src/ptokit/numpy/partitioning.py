"""partition and argpartition."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ptokit import arrays
from ptokit.arrays import Adapted, tensors
from ptokit.arrays.adapted import is_operator_type, would_lose
from ptokit.arrays.jax_arrays import is_traced
from ptokit.backends.device import CPU
from ptokit.backends.notes import repeatable
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import I64, Array
from ptokit.float_mode import in_default_float_mode
from ptokit.numpy import handover
from ptokit.numpy.sorting import in_memory
from ptokit.ops import operators
from ptokit.selection.rows import as_rows
from ptokit.selection.targets.cpu.partitions import partition
from ptokit.selection.targets.cpu.sizes import for_sorts


def partitioned(a: Any, name: str, kth: Any, axis: Any, kind: Any, order: Any) -> Any:
    """NumPy's function of that name."""
    if kind != "introselect":
        raise ValueError(f"select kind must be 'introselect' (got {kind!r})")
    if order is None and tensors.needs_custom_op(a, kth):
        from ptokit.numpy.torch_ops import dispatch_partition

        return dispatch_partition(name, a, kth, axis)
    if tensors.in_compiled_region():
        from ptokit.arrays import uncompiled

        return uncompiled.call(partitioned, a, name, kth, axis, kind, order)
    if order is None and is_traced(a, kth):
        from ptokit.numpy import argpartition, partition
        from ptokit.ops.jax.operators import rearrange

        return rearrange((partition, argpartition), name == "argpartition", a, axis, kth)
    if handover.has_own_rules(a):
        return handover.whole(name, a, kth=kth, axis=axis, order=order)
    return _partitioned(name, arrays.adapt(a, "a"), arrays.numbers(kth, "kth"), axis, order)


@in_default_float_mode
def _partitioned(name: str, source: Adapted, kth: Array, axis: Any, order: Any) -> Any:
    array, wants_indices = in_memory(name, source), name == "argpartition"
    if order is None and is_operator_type(array.dtype) and array.ndim:
        values, indices = of_adapted(source, kth, axis, not wants_indices, wants_indices)
        result = indices if wants_indices else values.astype(array.dtype, copy=False)
    elif source.valid is None or not array.ndim:
        result = getattr(np, name)(array, kth, axis=axis, order=order)
    else:
        raise would_lose("a", f"a mask or nulls among {array.dtype} elements", "drop or fill them first")
    return source.as_indices(result) if wants_indices else source.as_values(result)


def of_adapted(source: Adapted, kth: Array, axis: Any, with_values: bool, with_indices: bool) -> tuple[Array, Array]:
    """Values and indices. What is not wanted may be empty."""
    x = arrays.addressable(source.array)
    x, along = (x.reshape(-1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    ranks = _ranks(kth, x.shape[along])
    if source.valid is not None:  # A sort puts the missing elements last.
        return operators.select(("sort", axis, False), Adapted(source.array, valid=source.valid), None, None)
    values, indices = np.empty(x.shape if with_values else 0, x.dtype), np.empty(x.shape if with_indices else 0, I64)
    if x.size:
        outputs = [as_rows(array, along) if array.size else array.reshape(0, 0, 0) for array in (values, indices)]
        partition(CPU, outputs[0], outputs[1], as_rows(x, along), ranks, get_num_threads())
        if x.shape[along] <= for_sorts(x.dtype).capacity:  # Python looks at how a longer row's band turned out.
            repeatable(1, tuple(array for array in (values, indices) if array.size), ())
    return values, indices


def _ranks(given: Array, n: int) -> list[int]:
    if given.dtype.kind == "b":
        raise ValueError("Booleans unacceptable as partition index")
    if given.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    if given.ndim > 1:
        raise ValueError(f"kth must be an integer or a sequence of them, not of the shape {given.shape}")
    ranks = given.reshape(-1).tolist() if n else []
    for rank in ranks:
        if not -n <= rank < n:
            raise ValueError(f"kth(={rank}) out of bounds ({n})")
    return sorted({rank % n for rank in ranks})
