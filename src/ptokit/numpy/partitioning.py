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
from ptokit.dtypes import I64, Array
from ptokit.float_mode import in_default_float_mode
from ptokit.numpy import handover
from ptokit.numpy.sorting import in_memory
from ptokit.ops import operators
from ptokit.selection import calls, rows
from ptokit.selection.plans import WHOLE_ROWS, Best, Job
from ptokit.selection.targets.cpu.sides import partition

_SORTED_UP_TO = 128  # Elements in a row for each rank, up to which a sort is quicker.
_SORTED_IN_ALL = 4096  # Elements that are sorted before the passes of a partition have been arranged.
_MOST_RANKS = 16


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
        values, indices = of_adapted(source, kth, axis, wants_indices)
        result = indices if wants_indices else values.astype(array.dtype, copy=False)
    elif source.valid is None or not array.ndim:
        result = getattr(np, name)(array, kth, axis=axis, order=order)
    else:
        raise would_lose("a", f"a mask or nulls among {array.dtype} elements", "drop or fill them first")
    return source.as_indices(result) if wants_indices else source.as_values(result)


def of_adapted(source: Adapted, kth: Array, axis: Any, with_indices: bool) -> tuple[Array, Array]:
    """Values, and indices if they are wanted."""
    x = arrays.addressable(source.array)
    x, along = (x.reshape(-1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    ranks = _ranks(kth, x.shape[along])
    if source.valid is not None:  # A sort puts the missing elements last.
        return operators.select(("sort", axis, False), Adapted(source.array, valid=source.valid), None, None)
    values, indices = np.empty(x.shape, x.dtype), np.empty(x.shape if with_indices else 0, I64)
    origins = rows.as_rows(indices, along) if with_indices else None
    _partition(rows.as_rows(x, along), ranks, rows.as_rows(values, along), origins)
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


def _partition(x: Array, ranks: list[int], values: Array, indices: Array | None) -> None:
    """Split at the middle rank, then each side at its own ranks."""
    n = x.shape[2]
    if not 0 < len(ranks) <= _MOST_RANKS or n <= _SORTED_UP_TO * len(ranks) or x.size <= _SORTED_IN_ALL:
        calls.run(CPU, Job(Best(n), values, np.empty(x.shape, I64) if indices is None else indices, x, WHOLE_ROWS))
        return
    half = len(ranks) // 2
    middle = ranks[half]
    partition(CPU, x, middle, values, np.empty((*x.shape[:2], 0), I64) if indices is None else indices)
    for start, stop, others in ((0, middle, ranks[:half]), (middle + 1, n, ranks[half + 1 :])):
        if others:
            side = values[..., start:stop]
            moves = None if indices is None else np.empty(side.shape, I64)
            _partition(side.copy(), [rank - start for rank in others], side, moves)
            if indices is not None and moves is not None:
                indices[..., start:stop] = np.take_along_axis(indices[..., start:stop], moves, 2)
