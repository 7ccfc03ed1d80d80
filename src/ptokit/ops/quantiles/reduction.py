"""The arguments and the results that the medians, quantiles and percentiles have in common."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ptokit import arrays
from ptokit.arrays import Adapted, Place
from ptokit.arrays.adapted import converts_exactly, is_operator_type, would_lose
from ptokit.arrays.ndarrays import carried_by
from ptokit.dtypes import BF16, F32, F64, Array, DType, is_time
from ptokit.float_mode import in_default_float_mode
from ptokit.ops.quantiles import by_numpy
from ptokit.ops.quantiles.statistic import Statistic
from ptokit.ops.quantiles.views import of_view
from ptokit.selection import methods

NO_VALUE: Any = np._NoValue
_MEDIANS = Statistic(skips_nans=False), Statistic(skips_nans=True)


@in_default_float_mode
def of_adapted(
    name: str,
    source: Adapted,
    axis: Any,
    out: Any,
    keepdims: bool,
    quantile: dict[str, Any],
    backend: str | None = None,
) -> Any:
    """NumPy's function of that name. A quantile or a percentile has `q`, `method` and maybe `weights` in `quantile`."""
    if out is not None:
        _check_out(out, source)
    asked = statistic_for(name, **quantile)
    if source.place is Place.DASK:
        if backend not in (None, "cpu"):
            raise ValueError("quantiles of a Dask array are found on the CPU; leave out backend, or pass x.compute()")
        return _lazily(name, source.array, axis, out, keepdims, asked, quantile)
    axes = reduced_axes(axis, source.array.ndim)
    if source.place is Place.GPU and asked is not None and out is None:
        from ptokit.ops.gpu import quantiles

        shape = result_shape(asked[1], tuple(source.array.shape), axes, keepdims)
        return quantiles.reduced(asked[0], source.array, axes, shape, backend)
    in_place = source.place is Place.COLUMN and asked is not None and bool(axes) and backend in (None, "cpu")
    source = source if in_place else source.on_host("a")
    array, valid = source.array, np.zeros(1, bool) if in_place and source.array.is_all_missing else source.valid
    whole_rows = valid is None and array.size > 0
    if asked is not None and is_operator_type(array.dtype):
        statistic, leading = asked
        if in_place:
            (result,) = statistic.of_block(array, axes, valid, backend)
        else:
            result = of_view(statistic, arrays.addressable(array), axes, valid, backend)
    elif whole_rows:
        result = getattr(np, name)(array, axis=axis, out=out, keepdims=keepdims, **_bare(quantile))
        return result if out is not None or source.returns_plain_arrays else source.as_values(np.asarray(result))
    else:
        result = by_numpy.row_by_row(name, array, valid, axis, axes, _bare(quantile))
        leading = result.shape[:-1]
    result = result.reshape(result_shape(leading, array.shape, axes, keepdims))
    if not whole_rows:
        result = _with_gaps(name, result, array, valid, axes, keepdims)
    if out is not None:
        return _written(out, result, name)
    return result if keepdims and source.returns_plain_arrays else source.as_values(result)


def statistic_for(
    name: str, q: Any = NO_VALUE, method: str = "linear", weights: Any = None, warns: bool = True
) -> tuple[Statistic, tuple[int, ...]] | None:
    """What is asked for, and q's shape; or None if only NumPy can do it."""
    skips_nans = name.startswith("nan")
    if q is NO_VALUE:
        return _MEDIANS[skips_nans], ()
    fractions = arrays.numbers(q, "q")
    if weights is not None or not is_operator_type(fractions.dtype) or is_time(fractions.dtype):
        return None
    flat = fractions.astype(F32 if fractions.dtype == BF16 else arrays.element_type(fractions.dtype)).reshape(-1)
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
    return Statistic(skips_nans, flat, method, type(q) in (int, float), warns), fractions.shape


def _bare(quantile: dict[str, Any]) -> dict[str, Any]:
    """The arguments for NumPy, which would strip q and the weights of what they carry. A Python q stays weak."""
    given = {name: quantile[name] for name in ("q", "weights") if quantile.get(name) is not None}
    return quantile | {name: arrays.numbers(v, name) for name, v in given.items() if name != "q" or not np.isscalar(v)}


def reduced_axes(axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    if type(axis) is int:
        return (normalize_axis_index(axis, rank),)
    return tuple(sorted(normalize_axis_tuple(axis, rank)))


def result_shape(
    leading: tuple[int, ...], shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool
) -> tuple[int, ...]:
    if len(axes) == len(shape) and not keepdims:
        return leading
    return (*leading, *[1 if at in axes else extent for at, extent in enumerate(shape) if keepdims or at not in axes])


def type_with_gaps(dtype: DType) -> DType:
    """The type of results among which there is a NaN or a NaT."""
    return F64 if dtype.kind in "iub" else dtype


def _with_gaps(
    name: str, result: Array, array: Array, valid: Array | None, axes: tuple[int, ...], keepdims: bool
) -> Array:
    """The result with NaN or NaT for each row that has no elements."""
    if valid is not None:
        gaps = ~valid.any(axes, keepdims=keepdims)
        if not gaps.any():
            return result
    elif math.prod(array.shape[axis] for axis in axes):
        return result
    else:
        gaps = np.True_
        if result.size:  # For NumPy's own warnings, which follow np.errstate.
            (np.nanmean if name.startswith("nan") else np.mean)(np.empty(0))
    return with_gaps_at(result, gaps)


def with_gaps_at(result: Array, gaps: Any) -> Array:
    gaps, dtype = np.broadcast_to(gaps, result.shape), type_with_gaps(result.dtype)
    if dtype != result.dtype and not converts_exactly(result[~gaps], dtype):
        raise ValueError(
            "an empty group, or a row with nothing but masked or null elements, gets NaN, and float64 would round the"
            f" {result.dtype} results of the others; leave it out"
        )
    result = result.astype(dtype)
    result[gaps] = "NaT" if is_time(dtype) else np.nan
    return result


def _check_out(out: Any, source: Adapted) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    arrays.numbers(out, "out")
    if source.like is not None:
        raise would_lose("a", carried_by(source.like), "leave out out=")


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
    (statistic, leading), axes = asked, reduced_axes(axis, a.ndim)
    if not a.size:
        nothing = np.empty(a.shape, arrays.element_type(a.dtype))
        return dask_engine.lazy(of_adapted(name, Adapted(nothing), axis, None, keepdims, quantile))
    return dask_engine.answer(statistic, a, axes, leading, keepdims=keepdims)[0]
