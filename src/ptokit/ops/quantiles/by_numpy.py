"""What tiles cannot hold, such as objects and weights, is left to NumPy. Only `ptokit.numpy` accepts such calls."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ptokit.dtypes import Array
from ptokit.selection.rows import other_axes


def row_by_row(name: str, array: Array, valid: Array | None, axis: Any, axes: tuple[int, ...], quantile: Any) -> Array:
    """A median or quantiles of each row's valid elements, with the axes (*q's, row). An empty row's is undefined."""
    function, kept = getattr(np, name), other_axes(array.ndim, axes)
    grid = math.prod(array.shape[at] for at in kept), math.prod(array.shape[at] for at in axes)

    def rows_of(x: Array | bool) -> Array:
        return np.broadcast_to(x, array.shape).transpose(*kept, *axes).reshape(grid)

    unweighted = {key: value for key, value in quantile.items() if key != "weights"}
    weights = None if quantile.get("weights") is None else rows_of(_spread(quantile["weights"], array.shape, axis))
    sample = function(np.zeros(1, array.dtype), keepdims=True, **unweighted)
    result = sample.astype(object if array.dtype.hasobject else sample.dtype).repeat(grid[0], -1)
    for at, (row, present) in enumerate(zip(rows_of(array), rows_of(True if valid is None else valid), strict=True)):
        if present.any():
            own_weights = {} if weights is None else {"weights": weights[at, present]}
            result[..., at] = function(row[present], **unweighted, **own_weights)
    return result  # type: ignore[no-any-return]


def _spread(weights: Array, shape: tuple[int, ...], axis: Any) -> Array:
    """Weights that broadcast to the array. They may have come with only the reduced axes, in the order of `axis`."""
    if weights.shape == shape:
        return weights
    axes = () if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, len(shape))
    if not axes or weights.shape != tuple(shape[at] for at in axes):
        raise ValueError(f"weights has the shape {weights.shape}, which is neither a's nor that of the reduced axes")
    return np.expand_dims(weights.transpose(np.argsort(axes)), other_axes(len(shape), axes))
