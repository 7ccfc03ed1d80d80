"""topk, sort, kthvalue, median and nanmedian as custom ops."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import Any

import torch

from ptokit.arrays import tensors
from ptokit.ops import derivatives, operators, requests, shortcuts
from ptokit.ops.requests import Call, Request, Shape
from ptokit.ops.torch import custom_ops
from ptokit.ops.torch.custom_ops import CustomOp, Derivative, Results, Tensor
from ptokit.selection.plans import Selection


class _Picked(Derivative):
    """Each value is the element at its index."""

    def __init__(self, shape: Shape, request: Request, indices: Tensor) -> None:
        self.saved, self._shape, self._request = (indices,), shape, request

    def forward(self, tangents: Sequence[Tensor], *saved: Tensor) -> Tensor:
        return derivatives.picked(custom_ops.TORCH, tangents[0], self._request, saved[0])

    def backward(self, gradient: Tensor, wanted: Sequence[bool], *saved: Tensor) -> Results:
        request = self._request
        with_axis = requests.in_place_of(self._shape, request.axis, request.width)
        parts, indices = gradient.reshape(with_axis), saved[0].reshape(with_axis)
        return (custom_ops.scattered(parts, request.axis or 0, indices, request.n).reshape(self._shape),)


class SelectionOp(CustomOp):
    """An op that gives values and their indices along its option `axis`."""

    @abc.abstractmethod
    def request(self, shape: Shape, options: dict[str, Any]) -> Request: ...

    def describe(self, x: Tensor, options: dict[str, Any]) -> Results:
        shape = self.request(tuple(x.shape), options).shape
        return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)

    def batch(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results:
        size, *shape = x.shape
        request = self.request(tuple(shape), options)
        rows, axis = (x.reshape(size, math.prod(shape)), 1) if request.axis is None else (x, request.axis + 1)
        options = options | {"axis": axis}
        if (lengths := options.get("lengths")) is not None:
            lengths = lengths if "lengths" in batched else lengths[None]
            rank = len(requests.rows_shape(tuple(lengths.shape[1:]), tuple(shape), request.axis))
            options["lengths"] = lengths[(slice(None), *(None,) * (rank + 1 - lengths.ndim))]
        return tuple(result.reshape(size, *request.shape) for result in self.call(rows, options))

    def derivative(self, x: Tensor, options: dict[str, Any], results: Results) -> Derivative:
        return _Picked(tuple(x.shape), self.request(tuple(x.shape), options), results[1])


class _Operator(SelectionOp):
    def _call(self, options: dict[str, Any]) -> Call:
        return (self.name, *(value for name, value in options.items() if name not in ("lengths", "backend")))

    def request(self, shape: Shape, options: dict[str, Any]) -> Request:
        return requests.OPERATORS[self.name](shape, *self._call(options)[1:])

    def compute(self, x: Tensor, options: dict[str, Any]) -> Results:
        if options.get("lengths") is None:
            plain = x.detach() if x.requires_grad else x
            return shortcuts.shortest(_unwatched, plain, self._call(options), options["backend"])
        lengths = tensors.adapt(options["lengths"], "lengths")
        return operators.select(self._call(options), tensors.adapt(x, "x"), lengths, options["backend"])


# What comes between x and backend in each op's signature.
_OPTIONS = {
    "topk": "SymInt k, int? axis, bool largest, bool sorted, Tensor? lengths",
    "sort": "int? axis, bool descending",
    "kthvalue": "SymInt k, int? axis, bool keepdims",
    "median": "int? axis, bool keepdims",
    "nanmedian": "int? axis, bool keepdims",
}


def _define(name: str, options: str) -> None:
    signature = f"(Tensor x, {options}, str? backend) -> (Tensor, Tensor)"
    op = _Operator(name, signature).op
    if "SymInt k" in options:  # torch.jit.trace gives each extent as a tensor, and would freeze a k made from one.
        overload = f"{name}.tensor_k", signature.replace("SymInt k", "Tensor k")
        custom_ops.define_composite(*overload, lambda x, k, *rest: op(x, k.item(), *rest))


for _name, _options in _OPTIONS.items():
    _define(_name, _options)
# So that torch.export can save a program that returns one.
torch.utils._pytree._register_namedtuple(Selection, serialized_type_name="ptokit.Selection")


def dispatch(call: Call, x: Tensor, lengths: Any, backend: str | None) -> Selection:
    """Make a call through torch's dispatcher. It may not look at x, which under symbolic_trace has no shape."""
    if (
        lengths is None
        and not tensors.is_compiling()
        and tensors.is_plain(x, apart_from_autograd=True)
        and not x.is_meta
    ):
        return _with_gradient(call, x, backend)
    name, *options = requests.normalised(call, _as_integer)
    overloads = getattr(torch.ops.ptokit, name)
    op = overloads.tensor_k if isinstance(options[0], torch.Tensor) else overloads.default
    if name == "topk":
        options.append(custom_ops.as_tensor(lengths, "lengths"))
    results = op(x, *options, backend)
    return Selection(results[0], results[1])


def _as_integer(name: str, value: Any) -> Any:
    is_tensor_k = name == "k" and isinstance(value, torch.Tensor) and not value.is_floating_point()
    return value if is_tensor_k else custom_ops.as_integer(name, value)


def _unwatched(x: Tensor, call: Call, backend: str | None) -> Selection:
    return operators.select(call, tensors.adapt(x, "x"), None, backend)


def _with_gradient(call: Call, x: Tensor, backend: str | None) -> Selection:
    """What the op would do when nothing but autograd is watching, in half of the time."""
    call, plain = requests.normalised(call, requests.integer), x.detach()
    values, indices = shortcuts.shortest(_unwatched, plain, call, backend)
    if not values.is_cpu:  # A result that was reshaped there is a view, which could not be changed in place.
        values = values.detach()
    return with_derivative(x, requests.checked(call, tuple(x.shape)), Selection(values, indices))


def with_derivative(x: Tensor, request: Request, found: Selection) -> Selection:
    """Tell autograd that the values were picked from x."""
    derivative = _Picked(tuple(x.shape), request, found.indices)
    return Selection(custom_ops.attach(derivative, (found.values,), x), found.indices)
