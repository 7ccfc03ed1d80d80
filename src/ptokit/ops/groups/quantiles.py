"""The quantiles of each group."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ptokit import arrays
from ptokit.arrays import Place, tensors
from ptokit.arrays.jax_arrays import is_traced
from ptokit.dtypes import BOOL, I64, Array, has_nans
from ptokit.float_mode import in_default_float_mode
from ptokit.ops.groups.arguments import Grouping, grouping
from ptokit.ops.quantiles import reduction
from ptokit.ops.quantiles.operators import axis_of, check_types
from ptokit.ops.quantiles.statistic import Statistic
from ptokit.ops.requests import Shape
from ptokit.selection.contract import Nans, canonical
from ptokit.selection.plans import Ranks
from ptokit.selection.rows import other_axes, rows_along
from ptokit.selection.targets.cpu.groups.operators import batches


@tensors.outside_graphs  # The result's shape depends on the labels' values.
@in_default_float_mode
def reduce(
    name: str, x: Any, axis: Any, keepdims: bool, quantile: dict[str, Any], groups: Any, backend: str | None
) -> Any:
    if is_traced(x, quantile["q"], groups):
        from ptokit.ops.jax import statistics

        return statistics.reduce(name, x, axis, keepdims, quantile, groups, backend, as_operator=True)
    differentiated = tensors.is_only_differentiated(x)
    source = arrays.adapt(x.detach() if differentiated else x)
    check_types(source, quantile["q"])
    asked = reduction.statistic_for(name, **quantile)
    if asked is None:
        raise TypeError("q must be integers or floats of up to 64 bits")
    (statistic, leading), axes = asked, reduction.reduced_axes(axis_of(source.array, axis), source.array.ndim)
    check_axes(axes, source.array.ndim)
    by = grouping(groups, source, axes, keepdims, math.prod(leading), backend)
    if source.place is Place.DASK:
        from ptokit.ops.groups import dask_groups

        return dask_groups.quantiles(statistic, leading, by, source.array)
    result = source.as_values(of_block(statistic, leading, by, source.array, source.valid))
    return _with_derivative(x, source.array, statistic, by, result) if differentiated else result


def _with_derivative(x: Any, array: Array, statistic: Statistic, by: Grouping, result: Any) -> Any:
    import torch

    from ptokit.ops.torch.grouped import with_derivative

    if not torch.is_grad_enabled():
        return result
    if not result.numel():
        return result + x.reshape(-1)[:0].sum()  # Nothing is blended, but the result still belongs to the graph.
    kept = [array.shape[axis] for axis in other_axes(array.ndim, by.axes)]
    parts = sources(statistic, by, arrays.addressable(array))
    return with_derivative(x, by.axes, [p.reshape(*kept, by.labels.groups, *p.shape[1:]) for p in parts], result)


def check_axes(axes: tuple[int, ...], rank: int) -> None:
    if rank and not axes:
        raise ValueError("groups needs an axis to lie along, not ()")


class _Found(NamedTuple):
    """What some rows' quantiles are made from. The arrays' last axis is for the groups of all those rows."""

    rows: slice
    values: Array
    indices: Array
    weights: Array | None
    numbers: Array  # Of the elements that count.
    sizes: Array


def _search(
    statistic: Statistic, by: Grouping, rows: Array, valid: Array | None, with_indices: bool
) -> Iterator[_Found]:
    assert statistic.q is not None
    nans = Nans.ORDERED if statistic.skips_nans else Nans.PROPAGATE
    for batch in batches(rows, valid, by.labels):
        groups = batch.for_ranks(by.device, with_indices, statistic.q.tolist())
        numbers = groups.sizes - groups.nans() if statistic.skips_nans and has_nans(rows.dtype) else groups.sizes
        ranks, weights = statistic.places(numbers := numbers.astype(I64), groups.longest)
        values = np.empty(ranks.shape, rows.dtype)
        indices = np.empty(ranks.T.shape if with_indices else (0, 0), I64)
        groups.ranks(Ranks(len(ranks), nans, with_indices), ranks.T, values.T, indices)
        yield _Found(batch.rows, values, indices.T, weights, numbers, groups.sizes)


def sources(statistic: Statistic, by: Grouping, x: Array) -> tuple[Array, ...]:
    """As `Statistic.sources`, with one axis for the groups of all rows."""
    rows, parts = rows_along(x, by.axes, in_order=True), []
    for found in _search(statistic, by, rows, None, with_indices=True):
        positions = np.where(found.indices < 0, -1, found.indices % rows.shape[2])
        parts.append(statistic.blended_from(found.values.T, positions.T, found.weights, found.numbers))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


@in_default_float_mode
def of_block(statistic: Statistic, leading: Shape, by: Grouping, x: Array, valid: Array | None = None) -> Array:
    rows = rows_along(arrays.addressable(x), by.axes, in_order=True)
    valid = None if valid is None else rows_along(valid, by.axes, in_order=True)
    count, (dtype,) = statistic.layout(rows.dtype)
    shape = (rows.shape[0] * rows.shape[1], by.labels.groups)
    result, gaps = np.empty((count, *shape), dtype), np.zeros(shape, BOOL)
    quiet = statistic._replace(skips_nans=False)  # An empty group is no cause for NumPy's warning about a row of NaNs.
    for found in _search(statistic, by, rows, valid, with_indices=False) if result.size else ():
        combined = quiet.combined(canonical(found.values), found.weights, found.numbers)
        result[:, found.rows] = combined.reshape(count, -1, shape[1])
        gaps[found.rows] = (found.sizes == 0).reshape(-1, shape[1])
    return by.in_place(reduction.with_gaps_at(result, gaps) if gaps.any() else result, x.shape, leading)
