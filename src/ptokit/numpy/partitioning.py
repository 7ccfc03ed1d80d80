"""partition and argpartition."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ptokit.backends.device import CPU
from ptokit.dtypes import I64, Array
from ptokit.numpy import gradients, handover
from ptokit.ops import arrays
from ptokit.selection import calls, rows
from ptokit.selection.plans import WHOLE_ROWS, Best, Job
from ptokit.selection.targets.cpu.thresholds import partition

_SORTED_UP_TO = 128  # Elements in a row for each rank, up to which a sort is quicker.
_SORTED_IN_ALL = 4096  # Elements that are sorted before the passes of a partition have been arranged.
_MOST_RANKS = 16


def partitioned(name: str, a: Any, kth: Any, axis: Any, kind: Any, order: Any) -> Any:
    """NumPy's function of that name."""
    if arrays.is_dask(a):
        raise TypeError(
            f"{name} would move a whole Dask array; use ptokit.topk or ptokit.kthvalue, or pass a.compute()"
        )
    array, export = handover.unwrapped(a)
    if order is not None or not handover.fits_tiles(array) or not array.size or not array.ndim:
        return handover.by_numpy(name, array, export, kth, axis=axis, kind=kind, order=order)
    if kind != "introselect":
        raise ValueError(f"select kind must be 'introselect' (got {kind!r})")
    x = arrays.addressable(array)
    x, along = (x.reshape(-1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    with_indices = name == "argpartition" or gradients.wanted(a)
    values, indices = np.empty(x.shape, x.dtype), np.empty(x.shape if with_indices else 0, I64)
    origins = rows.as_rows(indices, along) if with_indices else None
    _partition(rows.as_rows(x, along), _ranks(kth, x.shape[along]), rows.as_rows(values, along), origins)
    result = indices if with_indices else values.astype(array.dtype, copy=False)
    if export is None:
        return result
    if name == "partition" and with_indices:
        return a.reshape(x.shape).gather(along, export(indices))
    return export(result)


def _ranks(kth: Any, n: int) -> list[int]:
    given = np.asarray(arrays.unwrapped(kth)[0])
    if given.dtype.kind == "b":
        raise ValueError("Booleans unacceptable as partition index")
    if given.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    if given.ndim > 1:
        raise ValueError(f"kth must be an integer or a sequence of them, not of the shape {given.shape}")
    ranks = given.reshape(-1).tolist()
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
