"""The medians and quantiles that blend two elements, as custom ops."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from ptokit.arrays import addressable, tensors
from ptokit.dtypes import Array
from ptokit.ops.quantiles import reduction
from ptokit.ops.quantiles.statistic import Statistic
from ptokit.ops.requests import Shape
from ptokit.ops.torch import custom_ops
from ptokit.ops.torch.custom_ops import CustomOp, Derivative, Results, Tensor, as_integer, as_tensor
from ptokit.selection.rows import other_axes

# `function` is NumPy's name for it. A `weak` q was a Python number, which has no say in the result's type.
_STATISTIC = "(Tensor x, str function, Tensor? q, int[]? axis, bool keepdims, str method, bool weak, Tensor? weights)"


def numbers_of(tensor: Tensor, name: str) -> Array:
    return tensors.adapt(tensor, name).on_host(name).array  # type: ignore[no-any-return]


def _quantile_arguments(options: dict[str, Any], q: Array | None) -> dict[str, Any]:
    return {} if q is None else {"q": q.item() if options["weak"] else q, "method": options["method"]}


class _StatisticOp(CustomOp):
    def _axes(self, shape: Shape, options: dict[str, Any]) -> tuple[int, ...]:
        return reduction.reduced_axes(options["axis"], len(shape))

    def _leading(self, options: dict[str, Any]) -> Shape:
        return () if options["q"] is None else tuple(options["q"].shape)

    def _statistic(self, options: dict[str, Any], q: Array | None) -> Statistic:
        asked = reduction.statistic_for(options["function"], **_quantile_arguments(options, q))
        assert asked is not None
        return asked[0]

    def _rows_together(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results | None:
        """The results with the batch as the first of the axes that are kept, if one call can give them."""
        if batched or options["weights"] is not None:
            return None
        return self.call(x, options | {"axis": [axis + 1 for axis in self._axes(x.shape[1:], options)]})


class _Statistic(_StatisticOp):
    def compute(self, x: Tensor, options: dict[str, Any]) -> Results:
        q, weights = (None if options[name] is None else numbers_of(options[name], name) for name in ("q", "weights"))
        quantile = _quantile_arguments(options, q) | ({} if weights is None else {"weights": weights})
        axis = None if options["axis"] is None else tuple(options["axis"])
        source = tensors.adapt(x, "a").on_host("a")
        return (reduction.of_adapted(options["function"], source, axis, None, options["keepdims"], quantile),)

    def describe(self, x: Tensor, options: dict[str, Any]) -> Results:
        axes, leading = self._axes(x.shape, options), self._leading(options)
        q = None if options["q"] is None else np.zeros((1,) * len(leading), custom_ops.numpy_type(options["q"]))
        (dtype,) = self._statistic(options, q).layout(custom_ops.numpy_type(x))[1]
        shape = reduction.result_shape(leading, tuple(x.shape), axes, options["keepdims"])
        if any(isinstance(x.shape[axis], int) and x.shape[axis] == 0 for axis in axes):
            dtype = reduction.type_with_gaps(dtype)
        return (x.new_empty(shape, dtype=getattr(torch, dtype.name)),)

    def batch(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results:
        results = self._rows_together(x, options, batched)
        return (
            (results[0].movedim(len(self._leading(options)), 0),) if results else self.one_by_one(x, options, batched)
        )

    def derivative(self, x: Tensor, options: dict[str, Any], results: Results) -> Derivative:
        return _Blended(x, self._axes(x.shape, options), options, results[0])


class _Sources(_StatisticOp):
    """The two elements that each result is blended from, and their shares, with the axes (*those kept, result, 2)."""

    def _shape(self, x: Tensor, options: dict[str, Any]) -> Shape:
        kept = (x.shape[axis] for axis in other_axes(x.ndim, self._axes(x.shape, options)))
        return (*kept, math.prod(self._leading(options)), 2)

    def compute(self, x: Tensor, options: dict[str, Any]) -> Results:
        statistic = self._statistic(options, None if options["q"] is None else numbers_of(options["q"], "q"))
        found = statistic.sources(addressable(numbers_of(x, "a")), self._axes(x.shape, options))
        return tuple(torch.from_numpy(array.reshape(self._shape(x, options))) for array in found)

    def describe(self, x: Tensor, options: dict[str, Any]) -> Results:
        return tuple(x.new_empty(self._shape(x, options), dtype=dtype) for dtype in (torch.int64, torch.float64))

    def batch(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results:
        return self._rows_together(x, options, batched) or self.one_by_one(x, options, batched)


class _Blended(Derivative):
    """Each result is a weighted sum of two elements. They are only looked for once a derivative is asked for."""

    def __init__(self, x: Tensor, axes: tuple[int, ...], options: dict[str, Any], result: Tensor) -> None:
        self.saved, self._weighted = (x, options["q"]), options["weights"] is not None
        self._options, self._order = options | {"q": None, "weights": None}, (*other_axes(x.ndim, axes), *axes)
        self._kept, self._n = x.ndim - len(axes), math.prod(x.shape[axis] for axis in axes)
        self._shape, self._dtype = tuple(result.shape), result.dtype

    def _sources(self, x: Tensor, q: Tensor | None) -> tuple[Tensor, Tensor]:
        if self._weighted:
            raise TypeError("NumPy computes a quantile with weights, and so it has no derivative; pass a.detach()")
        indices, shares = _SOURCES.call(x.detach(), self._options | {"q": q})
        return indices.flatten(-2), shares.to(self._dtype)

    def forward(self, tangent: Tensor, *saved: Tensor) -> Tensor:
        if not self._n:
            return tangent.new_zeros(self._shape, dtype=self._dtype)
        indices, shares = self._sources(*saved)
        rows = tangent.permute(self._order).reshape(*shares.shape[:-2], self._n)
        picked = custom_ops.gathered(rows, self._kept, indices).reshape(shares.shape)
        return (picked * shares).sum(-1).movedim(-1, 0).reshape(self._shape)

    def backward(self, gradient: Tensor, *saved: Tensor) -> Tensor:
        x = saved[0]
        if not self._n:
            return gradient.new_zeros(x.shape, dtype=x.dtype)
        indices, shares = self._sources(*saved)
        parts = gradient.reshape(shares.shape[-2], *shares.shape[:-2]).movedim(0, -1)[..., None] * shares
        rows = custom_ops.scattered(parts.reshape(indices.shape), self._kept, indices, self._n).to(x.dtype)
        moved = rows.reshape([x.shape[axis] for axis in self._order])
        return moved.permute([self._order.index(axis) for axis in range(x.ndim)])


_Statistic("statistic", f"{_STATISTIC} -> Tensor")
_SOURCES = _Sources("statistic_sources", f"{_STATISTIC} -> (Tensor, Tensor)")


def dispatch_statistic(name: str, a: Tensor, axis: Any, out: Any, keepdims: bool, quantile: dict[str, Any]) -> Tensor:
    if out is not None:
        raise TypeError("a result that torch traces or differentiates cannot go to out=; leave it out")
    if axis is not None:
        axis = [as_integer("axis", one) for one in (axis if isinstance(axis, tuple | list) else (axis,))]
    q, weights = as_tensor(quantile.get("q"), "q"), as_tensor(quantile.get("weights"), "weights")
    method, weak = quantile.get("method", "linear"), type(quantile.get("q")) in (int, float)
    return torch.ops.ptokit.statistic.default(a, name, q, axis, keepdims, method, weak, weights)
