"""NumPy's medians, quantiles, partitions and sorts, with its signatures and results, on tile kernels.

The input is never written to, whatever `overwrite_input` says. See docs/numpy.md for where the results differ.
"""

from typing import Any

from ptokit.numpy.partitioning import partitioned
from ptokit.numpy.reduction import reduce
from ptokit.numpy.sorting import in_order
from ptokit.ops.quantiles.reduction import NO_VALUE
from ptokit.ops.shortcuts import shortest

__all__ = [
    "argpartition",
    "argsort",
    "median",
    "nanmedian",
    "nanpercentile",
    "nanquantile",
    "partition",
    "percentile",
    "quantile",
    "sort",
]


def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False) -> Any:
    """The middle value, or the mean of the middle two, as `numpy.median`."""
    return shortest(_median, a, "median", axis, out, keepdims)


def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = NO_VALUE
) -> Any:
    """The median of the values that are not NaN, as `numpy.nanmedian`."""
    return shortest(_median, a, "nanmedian", axis, out, keepdims)


def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Any:
    """The quantiles `q`, from 0 to 1, as `numpy.quantile`."""
    return shortest(_quantile, a, "quantile", axis, out, keepdims, q, method, weights)


def nanquantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = NO_VALUE,
    *,
    weights: Any = None,
) -> Any:
    """The quantiles of the values that are not NaN, as `numpy.nanquantile`."""
    return shortest(_quantile, a, "nanquantile", axis, out, keepdims, q, method, weights)


def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Any:
    """The percentiles `q`, from 0 to 100, as `numpy.percentile`."""
    return shortest(_quantile, a, "percentile", axis, out, keepdims, q, method, weights)


def nanpercentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = NO_VALUE,
    *,
    weights: Any = None,
) -> Any:
    """The percentiles of the values that are not NaN, as `numpy.nanpercentile`."""
    return shortest(_quantile, a, "nanpercentile", axis, out, keepdims, q, method, weights)


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None) -> Any:
    """A copy with each rank in `kth` in its sorted place and the rest to either side, as `numpy.partition`."""
    return shortest(partitioned, a, "partition", kth, axis, kind, order)


def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None) -> Any:
    """The indices that would partition the array, as `numpy.argpartition`."""
    return shortest(partitioned, a, "argpartition", kth, axis, kind, order)


def sort(a: Any, axis: int | None = -1, kind: str | None = None, order: Any = None, *, stable: Any = None) -> Any:
    """A sorted copy, as `numpy.sort`. It is stable whatever the `kind`."""
    return shortest(in_order, a, "sort", axis, kind, order, stable)


def argsort(a: Any, axis: int | None = -1, kind: str | None = None, order: Any = None, *, stable: Any = None) -> Any:
    """The indices that would sort the array, as `numpy.argsort`. It is stable whatever the `kind`."""
    return shortest(in_order, a, "argsort", axis, kind, order, stable)


def _median(a: Any, name: str, axis: Any, out: Any, keepdims: Any) -> Any:
    return reduce(name, a, axis, out, keepdims)


def _quantile(a: Any, name: str, axis: Any, out: Any, keepdims: Any, q: Any, method: str, weights: Any) -> Any:
    return reduce(name, a, axis, out, keepdims, q=q, method=method, weights=weights)
