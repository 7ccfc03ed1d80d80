"""The medians and quantiles that blend two elements, as custom ops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ptokit.arrays import addressable, tensors
from ptokit.dtypes import Array
from ptokit.ops.derivatives import Blend, sources_shape
from ptokit.ops.quantiles import reduction
from ptokit.ops.quantiles.statistic import Statistic
from ptokit.ops.requests import Shape
from ptokit.ops.torch import custom_ops
from ptokit.ops.torch.custom_ops import CustomOp, Derivative, Results, Tensor, as_integer, as_tensor

# `function` is NumPy's name for it, or torch's with "torch." before it.
# A `weak` q was a Python number, which has no say in the result's type.
_STATISTIC = "(Tensor x, str function, Tensor? q, int[]? axis, bool keepdims, str method, bool weak, Tensor? weights)"
_LONGEST_IN_TORCH = 1 << 24  # Elements in a row.


def numbers_of(tensor: Tensor, name: str) -> Array:
    return tensors.adapt(tensor, name).on_host(name).array  # type: ignore[no-any-return]


def _on_host(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else numbers_of(tensor.detach().cpu(), "an argument")


def _asked(x: Tensor, options: dict[str, Any], q: Array | None) -> tuple[str, dict[str, Any]]:
    """NumPy's function, and its arguments about quantiles."""
    function = options["function"]
    if q is None:
        return function, {}
    if not function.startswith("torch."):
        return function, {"q": q.item() if options["weak"] else q, "method": options["method"]}
    given: Any = q.item() if options["weak"] else q
    if not (0 <= given <= 1 if options["weak"] else ((q >= 0) & (q <= 1)).all()):
        raise RuntimeError(f"quantile() q must be in the range [0, 1] but got {given}")
    n = x.numel() if options["axis"] is None else math.prod(x.shape[axis] for axis in options["axis"])
    if options["weak"] and (n <= _LONGEST_IN_TORCH) is True:  # torch finds the ranks in the tensor's own type.
        given = q.astype(custom_ops.numpy_type(x))
    return function.removeprefix("torch."), {"q": given, "method": options["method"], "warns": False}


def _computed(x: Tensor, options: dict[str, Any], q: Array | None, weights: Array | None = None) -> Tensor:
    function, quantile = _asked(x, options, q)
    axis = None if options["axis"] is None else tuple(options["axis"])
    quantile |= {} if weights is None else {"weights": weights}
    return reduction.of_adapted(function, tensors.adapt(x, "a"), axis, None, options["keepdims"], quantile)


class _StatisticOp(CustomOp):
    def _axes(self, shape: Shape, options: dict[str, Any]) -> tuple[int, ...]:
        return reduction.reduced_axes(options["axis"], len(shape))

    def _leading(self, options: dict[str, Any]) -> Shape:
        return () if options["q"] is None else tuple(options["q"].shape)

    def _statistic(self, x: Tensor, options: dict[str, Any], q: Array | None) -> Statistic:
        function, quantile = _asked(x, options, q)
        asked = reduction.statistic_for(function, **quantile)
        assert asked is not None
        return asked[0]

    def _rows_together(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results | None:
        """The results with the batch as the first of the axes that are kept, if one call can give them."""
        if batched or options["weights"] is not None:
            return None
        return self.call(x, options | {"axis": [axis + 1 for axis in self._axes(x.shape[1:], options)]})


class _Statistic(_StatisticOp):
    def compute(self, x: Tensor, options: dict[str, Any]) -> Results:
        return (_computed(x, options, _on_host(options["q"]), _on_host(options["weights"])),)

    def describe(self, x: Tensor, options: dict[str, Any]) -> Results:
        axes, leading = self._axes(x.shape, options), self._leading(options)
        q = None if options["q"] is None else np.zeros((1,) * len(leading), custom_ops.numpy_type(options["q"]))
        (dtype,) = self._statistic(x, options, q).layout(custom_ops.numpy_type(x))[1]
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
    """What a `Blend` is made of."""

    def _shapes(self, x: Tensor, options: dict[str, Any]) -> tuple[Shape, ...]:
        shape = sources_shape(tuple(x.shape), self._axes(x.shape, options), self._leading(options))
        return (*shape, 2), (*shape, 2), shape

    def compute(self, x: Tensor, options: dict[str, Any]) -> Results:
        statistic = self._statistic(x, options, _on_host(options["q"]))
        axes, shapes = self._axes(x.shape, options), self._shapes(x, options)
        if x.is_cuda and x.numel():
            from ptokit.ops.gpu.quantiles import sources

            parts = sources(statistic, tensors.adapt(x, "a").array, axes)
            return tuple(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))
        found = statistic.sources(addressable(numbers_of(x.detach().cpu(), "a")), axes)
        return tuple(torch.from_numpy(a.reshape(shape)).to(x.device) for a, shape in zip(found, shapes, strict=True))

    def describe(self, x: Tensor, options: dict[str, Any]) -> Results:
        dtypes = torch.int64, torch.float64, torch.float64
        return tuple(x.new_empty(s, dtype=dtype) for s, dtype in zip(self._shapes(x, options), dtypes, strict=True))

    def batch(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results:
        return self._rows_together(x, options, batched) or self.one_by_one(x, options, batched)


class _Blended(Derivative):
    """Each result is a weighted sum of two elements. They are only looked for once a derivative is asked for."""

    def __init__(self, x: Tensor, axes: tuple[int, ...], options: dict[str, Any], result: Tensor) -> None:
        self.saved, self._weighted = (x, options["q"]), options["weights"] is not None
        self._options: dict[str, Any] = options | {"q": None, "weights": None}
        self._axes = axes
        self._n = math.prod(x.shape[axis] for axis in axes)
        self._shape, self._dtype = tuple(result.shape), result.dtype

    def _blend(self, x: Tensor, q: Tensor | None) -> tuple[Blend, Tensor | None]:
        """Also q where x is, if it can change smoothly."""
        if self._weighted:
            raise TypeError("NumPy computes a quantile with weights, and so it has no derivative; pass a.detach()")
        positions, shares, slopes = _SOURCES.call(x.detach(), self._options | {"q": None if q is None else q.detach()})
        slopes = slopes / 100 if self._options["function"].endswith("percentile") else slopes
        blend = Blend(custom_ops.TORCH, self._axes, positions, shares, slopes)
        return blend, q.to(x.device) if q is not None and q.is_floating_point() else None

    def forward(self, tangents: Sequence[Tensor | None], *saved: Tensor) -> Tensor:
        x = saved[0]
        if not self._n:
            return x.new_zeros(self._shape, dtype=self._dtype)
        blend, q = self._blend(*saved)
        of_q = None if q is None or tangents[1] is None else tangents[1].to(x.device)
        return blend.tangent(x, q, tangents[0], of_q, self._shape, self._dtype)

    def backward(self, gradient: Tensor, wanted: Sequence[bool], *saved: Tensor) -> Results:
        x, given_q = saved
        if not self._n:
            return (gradient.new_zeros(x.shape, dtype=x.dtype) if wanted[0] else None,)
        blend, q = self._blend(*saved)
        *kept, count = blend.slopes.shape
        by_row, of_x = gradient.reshape(count, *kept).movedim(0, -1), None
        if wanted[0]:
            parts = (by_row[..., None] * torch.stack(blend.shares_at(q), -1)).reshape(*kept, 2 * count).to(x.dtype)
            rows = custom_ops.scattered(parts, len(kept), blend.positions.reshape(parts.shape), self._n)
            moved = rows.reshape([*kept, *(x.shape[axis] for axis in self._axes)])
            of_x = moved.movedim(tuple(range(len(kept), x.ndim)), self._axes)
        if q is None or not wanted[1]:
            return (of_x,)
        of_q = (by_row * blend.rates(x)).reshape(math.prod(kept), count).sum(0)
        return of_x, of_q.reshape(q.shape).to(given_q.device, q.dtype)


_Statistic("statistic", f"{_STATISTIC} -> Tensor")
_SOURCES = _Sources("statistic_sources", f"{_STATISTIC} -> (Tensor, Tensor, Tensor)")


def dispatch_statistic(name: str, a: Tensor, axis: Any, out: Any, keepdims: bool, quantile: dict[str, Any]) -> Tensor:
    if out is not None:
        raise TypeError("a result that torch traces or differentiates cannot go to out=; leave it out")
    if axis is not None:
        axis = [as_integer("axis", one) for one in (axis if isinstance(axis, tuple | list) else (axis,))]
    q, weights = as_tensor(quantile.get("q"), "q"), as_tensor(quantile.get("weights"), "weights")
    method, weak = quantile.get("method", "linear"), type(quantile.get("q")) in (int, float)
    return torch.ops.ptokit.statistic.default(a, name, q, axis, keepdims, method, weak, weights)


def torch_quantile(name: str, x: Tensor, q: Any, dim: int | None, keepdim: bool, method: str) -> Tensor:
    """torch's function of that name, for arguments that have been checked, but for the range of q."""
    function, axis, weak = f"torch.{name}", None if dim is None else [dim], not isinstance(q, torch.Tensor)
    if tensors.needs_custom_op(x, q) or tensors.in_compiled_region():
        return torch.ops.ptokit.statistic.default(x, function, as_tensor(q, "q"), axis, keepdim, method, weak, None)
    options = {"function": function, "axis": axis, "keepdims": keepdim, "method": method, "weak": weak}
    return _computed(x, options, np.array(q) if weak else _on_host(q)).contiguous()
