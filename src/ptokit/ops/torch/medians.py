"""The median of all of a tensor's elements as a custom op. As in torch, those that equal it share its derivative."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from ptokit.arrays import tensors
from ptokit.ops import operators
from ptokit.ops.torch.custom_ops import CustomOp, Derivative, Results, Tensor


class _Spread(Derivative):
    def __init__(self, x: Tensor, medians: Tensor) -> None:
        self.saved = (x, medians)
        self._rows = (*medians.shape, math.prod(x.shape[medians.ndim :]))

    def _ties(self, x: Tensor, medians: Tensor) -> Tensor:
        rows, medians = x.reshape(self._rows), medians[..., None]
        return (rows == medians) | (rows.isnan() & medians.isnan())

    def forward(self, tangents: Sequence[Tensor], *saved: Tensor) -> Tensor:
        ties = self._ties(*saved)
        return torch.where(ties, tangents[0].reshape(self._rows), 0).sum(-1) / ties.sum(-1)

    def backward(self, gradient: Tensor, wanted: Sequence[bool], *saved: Tensor) -> Results:
        ties = self._ties(*saved)
        return (torch.where(ties, (gradient / ties.sum(-1)).unsqueeze(-1), 0).reshape(saved[0].shape),)


class _MedianOfAll(CustomOp):
    """The first `kept` dimensions are vmap's, and are not reduced."""

    def compute(self, x: Tensor, options: dict[str, Any]) -> Results:
        rows = x.detach().reshape(*x.shape[: options["kept"]], math.prod(x.shape[options["kept"] :]))
        return (operators.select((options["function"], -1, False), tensors.adapt(rows, "input"), None, None)[0],)

    def describe(self, x: Tensor, options: dict[str, Any]) -> Results:
        return (x.new_empty(x.shape[: options["kept"]]),)

    def batch(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results:
        return self.call(x, options | {"kept": options["kept"] + 1})

    def derivative(self, x: Tensor, options: dict[str, Any], results: Results) -> Derivative:
        return _Spread(x, results[0])


_MedianOfAll("median_of_all", "(Tensor x, str function, int kept) -> Tensor")


def median_of_all(function: str, x: Tensor) -> Tensor:
    if tensors.needs_custom_op(x):
        return torch.ops.ptokit.median_of_all.default(x, function, 0)
    return (operators.median if function == "median" else operators.nanmedian)(x, None).values
