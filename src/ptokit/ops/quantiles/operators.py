"""quantile and nanquantile: the operators' arguments, and NumPy's methods and results."""

from __future__ import annotations

from typing import Any

from ptokit import arrays
from ptokit.arrays import tensors
from ptokit.arrays.gpu import fetched
from ptokit.arrays.jax_arrays import is_traced
from ptokit.ops import running
from ptokit.ops.shortcuts import shortest


def quantile(
    x: Any,
    q: Any,
    axis: Any = -1,
    *,
    method: str = "linear",
    keepdims: bool = False,
    groups: Any = None,
    backend: str | None = None,
) -> Any:
    """The quantiles `q`, from 0 to 1, along an axis or a tuple of axes. q's own axes lead the result.

    The methods and result types are `numpy.quantile`'s. A row with a NaN or NaT gets that. Masked and null elements
    take no part, and a row with no other gets NaN or NaT. With `groups`, as in `topk`, the axis becomes one for the
    groups.
    """
    return shortest(_reduce, x, "quantile", q, axis, method, keepdims, groups, backend)


def nanquantile(
    x: Any,
    q: Any,
    axis: Any = -1,
    *,
    method: str = "linear",
    keepdims: bool = False,
    groups: Any = None,
    backend: str | None = None,
) -> Any:
    """As `quantile`, of the elements that are not NaN or NaT."""
    return shortest(_reduce, x, "nanquantile", q, axis, method, keepdims, groups, backend)


def _reduce(x: Any, name: str, q: Any, axis: Any, method: str, keepdims: bool, groups: Any, backend: str | None) -> Any:
    asked, keepdims = {"q": q, "method": method}, bool(keepdims)
    running.check_backend(backend)
    if groups is not None:
        from ptokit.ops.groups import quantiles

        return quantiles.reduce(name, x, axis, keepdims, asked, groups, backend)
    if tensors.needs_custom_op(x, asked["q"]):
        from ptokit.ops.torch.statistics import dispatch_statistic

        return dispatch_statistic(name, x, axis_of(x, axis), None, keepdims, asked)
    if tensors.in_compiled_region():
        from ptokit.arrays import uncompiled

        return uncompiled.call(_reduce, x, name, q, axis, method, keepdims, None, backend)
    if is_traced(x, q):
        from ptokit.ops.jax import statistics

        return statistics.reduce(name, x, axis, keepdims, asked, None, backend, as_operator=True)
    from ptokit.ops.quantiles import reduction

    source = arrays.adapt_in_place(x)
    if source.place is arrays.Place.GPU:
        asked["q"] = fetched(q)
    check_types(source, asked["q"])
    return reduction.of_adapted(name, source, axis_of(source.array, axis), None, keepdims, asked, backend)


def check_types(source: arrays.Adapted, fractions: Any) -> None:
    if source.place is not arrays.Place.GPU:
        arrays.element_type(source.array.dtype)
    if type(fractions) is not float and (q := arrays.numbers(fractions, "q")).dtype.kind not in "biufV":
        raise TypeError(f"q must be numbers from 0 to 1, not {q.dtype}")


def axis_of(x: Any, axis: Any) -> Any:
    """An array with no axes is one row of one element. Under torch's symbolic_trace the rank is unknown."""
    return None if (x.ndim == 0) is True and axis in (0, -1) else axis
