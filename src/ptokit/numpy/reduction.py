"""The arguments and the results that the medians, quantiles and percentiles have in common."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ptokit.dtypes import BF16, F32, Array
from ptokit.numpy import gradients, handover, methods
from ptokit.numpy.statistic import Statistic
from ptokit.ops import arrays

NO_VALUE: Any = np._NoValue


def reduce(name: str, a: Any, axis: Any, out: Any, keepdims: Any, **quantile: Any) -> Any:
    """NumPy's function of that name. A quantile or a percentile also has `q`, `method` and `weights`."""
    keepdims = keepdims is not NO_VALUE and bool(keepdims)
    if out is not None and not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    asked = statistic_for(name, **quantile)
    if arrays.is_dask(a):
        return _lazily(name, a, axis, out, keepdims, asked, quantile)
    array, export = handover.unwrapped(a)
    if asked is None or not handover.fits_tiles(array) or not array.size:
        if gradients.wanted(a) and array.size:
            raise TypeError(f"NumPy computes this {name}, and so it has no gradient; pass a.detach()")
        return handover.by_numpy(name, array, export, axis=axis, out=out, keepdims=keepdims, **quantile)

    (statistic, leading), array, axes = asked, arrays.addressable(array), _axes(axis, array.ndim)
    shape = _shape(leading, array.shape, axes, keepdims)
    result = statistic.of_block(array, axes)[0].reshape(shape)
    if out is not None:
        return _written(out, result, name)
    if export is None:
        return result if shape or keepdims else result[()]
    return gradients.attached(export(result), a, array, axes, statistic) if gradients.wanted(a) else export(result)


def statistic_for(
    name: str, q: Any = NO_VALUE, method: str = "linear", weights: Any = None
) -> tuple[Statistic, tuple[int, ...]] | None:
    """What is asked for, and q's shape; or None if only NumPy can do it."""
    skips_nans = name.startswith("nan")
    if q is NO_VALUE:
        return Statistic(skips_nans), ()
    if gradients.wanted(q):
        raise TypeError(f"{name} has no gradient with respect to q; pass q.detach()")
    fractions, _ = handover.unwrapped(q)
    if weights is not None or not handover.fits_tiles(fractions):
        return None
    fractions = arrays.addressable(fractions)
    flat = fractions.astype(F32 if fractions.dtype == BF16 else fractions.dtype).reshape(-1)
    if percent := name.endswith("percentile"):
        flat = flat / 100
    if np.count_nonzero((flat >= 0) & (flat <= 1)) < flat.size:
        raise ValueError(
            "Percentiles must be in the range [0, 100]" if percent else "Quantiles must be in the range [0, 1]"
        )
    if fractions.ndim > 2:
        raise ValueError(f"q must have at most two axes, not the shape {fractions.shape}")
    if method not in methods.METHODS:
        raise ValueError(f"{method!r} is not a valid method. Use one of: {', '.join(methods.METHODS)}")
    return Statistic(skips_nans, flat, method, type(q) in (int, float)), fractions.shape


def _axes(axis: Any, rank: int) -> tuple[int, ...]:
    if type(axis) is int:
        return (normalize_axis_index(axis, rank),)
    return tuple(range(rank) if axis is None else sorted(normalize_axis_tuple(axis, rank)))


def _shape(leading: tuple[int, ...], shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool) -> tuple[int, ...]:
    return (*leading, *(1 if at in axes else extent for at, extent in enumerate(shape) if keepdims or at not in axes))


def _written(out: Array, result: Array, name: str) -> Array:
    """As in NumPy, only the median insists on the shape, and only the plain quantiles on the kind of type."""
    if name == "median" and out.shape != result.shape:
        raise ValueError(f"out has the shape {out.shape}, but the result has {result.shape}")
    np.copyto(out, result, casting="same_kind" if name in ("quantile", "percentile") else "unsafe")
    return out


def _lazily(name: str, a: Any, axis: Any, out: Any, keepdims: bool, asked: Any, quantile: dict[str, Any]) -> Any:
    from ptokit.ops.chunked import dask_engine

    if asked is None or out is not None:
        raise TypeError(f"{name} of a Dask array takes no weights and no out, and q must be plain numbers")
    stand_in, (statistic, leading), axes = dask_engine.stand_in(a), asked, _axes(axis, a.ndim)
    if not a.size:
        return dask_engine.lazy(reduce(name, stand_in, axis, None, keepdims, **quantile))
    (result,) = dask_engine.answer(statistic, a, axes)
    if len(leading) != 1:
        result = result.reshape(*leading, *result.shape[1:]) if leading else result[0]
    return dask_engine.restored(result, a.ndim, axes, keepdims)
