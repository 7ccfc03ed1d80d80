"""The medians and quantiles that blend two elements, under JAX's transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from ptokit.arrays import Adapted
from ptokit.dtypes import F64, I64, Array
from ptokit.float_mode import in_default_float_mode
from ptokit.ops.derivatives import Blend, sources_shape
from ptokit.ops.groups import quantiles as by_groups
from ptokit.ops.groups.arguments import grouping, layout_of
from ptokit.ops.jax import callbacks
from ptokit.ops.jax.callbacks import JAX, Known, Layout, Operation, Traced
from ptokit.ops.jax.operators import labels_and_count
from ptokit.ops.quantiles import reduction
from ptokit.ops.quantiles.operators import axis_of
from ptokit.ops.quantiles.statistic import Statistic
from ptokit.ops.requests import Shape
from ptokit.ops.shortcuts import shortest


@dataclass(frozen=True)
class _Reduce(Operation):
    """Of x, q, weights and labels."""

    function: str  # NumPy's name for it.
    axis: tuple[int, ...] | None  # Counted from 0, in the caller's order, which weights follow.
    keepdims: bool
    method: str
    weak: bool
    groups: int | None
    has_gaps: bool  # A row or a group is empty.
    backend: str | None

    def _axes(self, rank: int, batched: int = 0) -> tuple[int, ...]:
        return tuple(batched + axis for axis in reduction.reduced_axes(self.axis, rank - batched))

    def _asked(self, q: Array | None) -> dict[str, Any]:
        return {} if q is None else {"q": q.item() if self.weak else q, "method": self.method}

    def _statistic(self, q: Any) -> tuple[Statistic, Shape]:
        """For a traced q, one of the same type."""
        if q is not None:
            q = np.asarray(q) if isinstance(q, Known | np.ndarray) else np.zeros(q.shape, q.dtype)
        asked = reduction.statistic_for(self.function, **self._asked(q))
        if asked is None:
            raise TypeError("q must be integers or floats of up to 64 bits")
        return asked

    def describe(self, x: Traced, *others: Any) -> Sequence[Layout]:
        (statistic, leading), axes = self._statistic(others[0]), self._axes(x.ndim)
        (dtype,) = statistic.layout(x.dtype)[1]
        if self.groups is None:
            shape = reduction.result_shape(leading, x.shape, axes, self.keepdims)
        else:
            before, after = layout_of(x.shape, axes, self.keepdims)
            shape = (*leading, *before, self.groups, *after)
        return ((shape, reduction.type_with_gaps(dtype) if self.has_gaps else dtype),)

    def compute(self, batched: int, x: Array, *others: Any) -> Sequence[Array]:
        q, weights, labels = others
        axes, asked = self._axes(x.ndim, batched) if batched else self.axis, self._asked(q)
        if labels is not None:
            result = by_groups.reduce(self.function, x, axes, self.keepdims, asked, labels, self.backend)
        elif weights is not None:
            asked["weights"] = weights
            result = reduction.of_adapted(self.function, Adapted(x), self.axis, None, self.keepdims, asked)
        else:
            result = shortest(_reduced, x, self.function, axes, self.keepdims, self.backend, *asked.values())
        if batched and q is not None:
            result = np.moveaxis(result, range(q.ndim), range(batched, batched + q.ndim))
        return (result,)

    def takes_batches(self, *others: Any) -> bool:
        return others[1] is None

    def row_axes(self, x: Traced, *others: Any) -> tuple[int, int]:
        q, weights, _ = others
        return min(self._axes(x.ndim), default=0) if weights is None else 0, 0 if q is None else len(q.shape)

    def differentiated(self, arguments: Sequence[Any], tangents: Sequence[Any]) -> tuple[Sequence[Traced], Traced]:
        x, q, weights, _ = arguments
        if weights is not None:
            raise TypeError("NumPy computes a quantile with weights, and so it has no derivative; use stop_gradient")
        (result,) = callbacks.differentiable(self, *arguments)
        if not (x.size and result.size):
            return (result,), jnp.zeros_like(result)
        positions, shares, slopes = callbacks.on_host(_Sources(*astuple(self)), *arguments)
        slopes = slopes / 100 if self.function.endswith("percentile") else slopes
        blend = Blend(JAX, self._axes(x.ndim), positions, shares, slopes)
        q = None if q is None or isinstance(q, Known) or not jnp.issubdtype(q.dtype, jnp.floating) else q
        return (result,), blend.tangent(x, q, tangents[0], tangents[1], result.shape, result.dtype)


def _reduced(x: Array, function: str, axes: Any, keepdims: bool, backend: str | None, *asked: Any) -> Any:
    quantile = dict(zip(("q", "method"), asked, strict=False))
    return reduction.of_adapted(function, Adapted(x), axes, None, keepdims, quantile, backend)


class _Sources(_Reduce):
    """What a `Blend` is made of."""

    def _shapes(self, shape: Shape, axes: tuple[int, ...], q: Any) -> tuple[Shape, ...]:
        *kept, count = sources_shape(shape, axes, () if q is None else q.shape)
        each = (*kept, count) if self.groups is None else (*kept, self.groups, count)
        return (*each, 2), (*each, 2), each

    def describe(self, x: Traced, *others: Any) -> Sequence[Layout]:
        return tuple(zip(self._shapes(x.shape, self._axes(x.ndim), others[0]), (I64, F64, F64), strict=True))

    @in_default_float_mode  # XLA's threads take subnormal numbers as zero.
    def compute(self, batched: int, x: Array, *others: Any) -> Sequence[Array]:
        q, _, labels = others
        (statistic, leading), axes = self._statistic(q), self._axes(x.ndim, batched)
        if labels is None:
            found: Sequence[Array] = statistic.sources(x, axes)
        else:
            found = by_groups.sources(statistic, grouping(labels, Adapted(x), axes, False, math.prod(leading), None), x)
        return [array.reshape(shape) for array, shape in zip(found, self._shapes(x.shape, axes, q), strict=True)]


def reduce(
    function: str,
    a: Any,
    axis: Any,
    keepdims: bool,
    quantile: dict[str, Any],
    groups: Any = None,
    backend: str | None = None,
    as_operator: bool = False,
) -> Traced:
    a, q = callbacks.as_operand(a, "a"), callbacks.known_or_traced(quantile.get("q"), "q")
    weights = None if quantile.get("weights") is None else callbacks.as_operand(quantile["weights"], "weights")
    axis = axis_of(a, axis) if as_operator else axis
    axes, count = reduction.reduced_axes(axis, a.ndim), None
    has_gaps, method = not math.prod(a.shape[at] for at in axes), quantile.get("method", "linear")
    if groups is not None:
        by_groups.check_axes(axes, a.ndim)
        groups, count = labels_and_count(groups, a.shape, axes, math.prod(q.shape), backend)
        has_gaps = not np.bincount(groups + 1)[1:].all()
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
    ordered = None if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, a.ndim)
    weak = q is not None and q.weak_type and not q.shape
    operation = _Reduce(function, ordered, keepdims, method, weak, count, has_gaps, backend)
    return callbacks.run(operation, a, q, weights, groups)[0]
