"""The ways that a practised user has to answer a drawn call. They may break ties as they like."""

from collections.abc import Callable
from typing import Any

import bottleneck
import faiss
import numpy as np
import torch
from drawn_calls import Array, Call

Ways = dict[str, Callable[[Any], Any]]
_LONG = 20_000  # On patterned rows longer than this, a quickselect without a fallback may not finish.


def ways(call: Call) -> Ways:
    """Those whose names start with torch or faiss can use several threads."""
    on_arrays = {} if call.dtype == "bfloat16" else _numpy(call) | _others(call)
    on_tensors = _torch(call)
    if call.on_tensors:
        found = on_tensors | {name: _through_numpy(way) for name, way in on_arrays.items()}
    else:
        found = on_arrays | {name: _through_torch(way, call) for name, way in on_tensors.items()}
    if call.n > _LONG and call.pattern not in ("normal", "uniform", "lognormal") and len(found) > 1:
        found = {name: way for name, way in found.items() if name not in ("bottleneck", "torch.kthvalue")}
    return found


def _through_numpy(way: Callable[[Array], Any]) -> Callable[[Any], Any]:
    def converted(x: Any) -> Any:
        result = way(x.numpy())
        return tuple(map(torch.as_tensor, result)) if type(result) is tuple else torch.as_tensor(result)

    return converted


def _through_torch(way: Callable[[Any], Any], call: Call) -> Callable[[Array], Any]:
    if call.dtype == "bfloat16":
        return lambda x: way(torch.from_numpy(x.view(np.int16)).view(torch.bfloat16))
    return lambda x: way(torch.from_numpy(x))


def averages(call: Call) -> bool:
    return "ile" in call.function or ("median" in call.function and call.interface == "numpy")


def _torch(call: Call) -> Ways:
    name, k, axis = call.function, call.k, call.axis
    if averages(call):
        if call.dtype not in ("float32", "float64") or np.prod(call.shape) > 2**24:
            return {}
        q = torch.tensor(call.q if k else 0.5, dtype=getattr(torch, call.dtype))
        quantile = torch.nanquantile if name.startswith("nan") else torch.quantile
        return {"torch.quantile": lambda x: quantile(x, q, axis)}
    if name == "topk":
        extreme = torch.max if call.largest else torch.min
        top = {"torch.topk": lambda x: torch.topk(x, k, axis, call.largest)}
        return top | ({"torch.max": lambda x: extreme(x, axis, True)} if k == 1 else {})
    if name == "kthvalue":
        return {"torch.kthvalue": lambda x: torch.kthvalue(x, k, axis)}
    if "median" in name:
        median = getattr(torch, name)
        return {"torch.median": lambda x: median(x, axis)}
    sort = torch.argsort if name.startswith("arg") else torch.sort
    return {"torch.sort": lambda x: sort(x, axis)}


def _others(call: Call) -> Ways:
    name, k, axis = call.function, call.k, call.axis
    if name == "topk" and call.dtype == "float32" and axis == len(call.shape) - 1:
        best, n = faiss.kmax if call.largest else faiss.kmin, call.n
        return {"faiss": lambda x: best(x.reshape(-1, n), k)}
    if call.interface == "numpy" and hasattr(bottleneck, name):
        function = getattr(bottleneck, name)
        return {"bottleneck": (lambda x: function(x, k - 1, axis)) if k else lambda x: function(x, axis)}
    return {}


def _numpy(call: Call) -> Ways:
    name, k, n, axis = call.function, call.k, call.n, call.axis

    def at(index: Any) -> tuple[Any, ...]:
        return (*(slice(None),) * axis, index)

    def with_values(x: Array, indices: Any) -> tuple[Any, Any]:
        return x[indices] if x.ndim == 1 else np.take_along_axis(x, indices, axis), indices

    if averages(call):
        return _numpy_averages(call)
    if name == "topk":
        best, first = at(slice(n - k, n) if call.largest else slice(k)), at(slice(None, None, 1 - 2 * call.largest))
        extreme = np.ndarray.argmax if call.largest else np.ndarray.argmin

        def partitioned(x: Array) -> Any:
            values, indices = with_values(x, x.argpartition(n - k if call.largest else k - 1, axis)[best])
            order = values.argsort(axis)[first]
            return with_values(values, order)[0], with_values(indices, order)[0]

        if k == 1:
            return {"argmax": lambda x: with_values(x, extreme(x, axis, keepdims=True))}
        return {"argpartition": partitioned} | _each_sort(
            lambda x, kind: with_values(x, x.argsort(axis, kind)[best][first].copy())
        )
    if name == "nanmedian":

        def middle(x: Array, kind: str) -> Any:
            ranks = (n - 1 - np.isnan(x).sum(axis, keepdims=True)) // 2
            return with_values(x, with_values(x.argsort(axis, kind), ranks)[0])

        return _each_sort(middle)
    if name in ("kthvalue", "median"):
        rank = k - 1 if k else (n - 1) // 2
        one = at(slice(rank, rank + 1))

        def searched(x: Array, value: Array) -> Any:
            return value, (x == value).argmax(axis)

        return {
            "argpartition": lambda x: with_values(x, x.argpartition(rank, axis)[one]),
            "partition": lambda x: searched(x, np.partition(x, rank, axis)[one]),
        } | _each_sort(lambda x, kind: searched(x, np.sort(x, axis, kind)[one]))
    if name == "sort" and call.interface != "numpy":
        return _each_sort(lambda x, kind: with_values(x, x.argsort(axis, kind)))
    sort = np.ndarray.argsort if name.startswith("arg") else np.sort
    same = getattr(np, name, None)
    own = {name: lambda x: same(x, k - 1, axis)} if "partition" in name else {}
    return own | _each_sort(lambda x, kind: sort(x, axis, kind))


def _each_sort(way: Callable[[Array, str], Any]) -> Ways:
    return {"sort": lambda x: way(x, "quicksort"), "stable sort": lambda x: way(x, "stable")}


def _numpy_averages(call: Call) -> Ways:
    """The ranks of whole rows are worked out beforehand, and so are not timed."""
    axis, n, q = call.axis, call.n, call.q if call.k else 0.5
    skips = call.function.startswith("nan")
    fractions = np.reshape(q, [-1 if at == axis else 1 for at in range(len(call.shape))])
    low = (fractions * (n - 1)).astype(np.intp)
    weights, lower, upper = fractions * (n - 1) - low, low.ravel(), np.minimum(low.ravel() + 1, n - 1)

    def blend(a: Array, b: Array, shares: Array) -> Array:
        result = a * (1 - shares) + b * shares
        return np.moveaxis(result, axis, 0) if axis else result

    def by_sort(x: Array, kind: str) -> Array:
        rows = np.sort(x, axis, kind)
        if not skips:
            return blend(rows.take(lower, axis), rows.take(upper, axis), weights)
        last = n - 1 - np.isnan(rows).sum(axis, keepdims=True)
        below = (places := fractions * last).astype(np.intp)
        ends = (np.take_along_axis(rows, ranks, axis) for ranks in (below, np.minimum(below + 1, last)))
        return blend(*ends, places - below)

    def by_partition(x: Array) -> Array:
        rows = np.partition(x, upper[0], axis)
        return blend(rows[before].max(axis, keepdims=True), rows.take(upper, axis), weights)

    before, same = (*(slice(None),) * axis, slice(upper[0])), np.nanquantile if skips else np.quantile
    found = _each_sort(by_sort) | ({"partition": by_partition} if lower.size == 1 and not skips else {})
    by_rows = skips and np.prod(call.shape) > 100 * n  # There NumPy loops in Python.
    return found if by_rows else found | {"quantile": lambda x: same(x, q, axis)}
