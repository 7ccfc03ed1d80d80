"""The derivative of the quantiles of groups. They are no custom op, since their shape depends on the labels."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ptokit.dtypes import Array
from ptokit.ops.derivatives import Blend
from ptokit.ops.torch import custom_ops
from ptokit.ops.torch.custom_ops import Derivative, Results, Tensor


class _BlendedByGroup(Derivative):
    def __init__(self, x: Tensor, blend: Blend, result: Tensor) -> None:
        self.saved = ()
        self._blend, self._input, self._result = blend, (x.shape, x.dtype), (tuple(result.shape), result.dtype)

    def forward(self, tangents: Sequence[Tensor | None], *saved: Tensor) -> Tensor:
        return self._blend.tangent(tangents[0], None, tangents[0], None, *self._result)

    def backward(self, gradient: Tensor, wanted: Sequence[bool], *saved: Tensor) -> Results:
        """`forward` is linear, so autograd can transpose it at any point."""
        (shape, dtype), differentiable = self._input, torch.is_grad_enabled()
        with torch.enable_grad():
            point = torch.zeros(shape, dtype=dtype, device="cpu", requires_grad=True)
            return tuple(torch.autograd.grad(self.forward([point]), point, gradient, create_graph=differentiable))


def with_derivative(x: Tensor, axes: tuple[int, ...], sources: Sequence[Array], result: Tensor) -> Tensor:
    """Tell autograd what the result was blended from. The sources have the axes that a `Blend` wants."""
    blend = Blend(custom_ops.TORCH, axes, *map(torch.from_numpy, sources))
    return custom_ops.attach(_BlendedByGroup(x, blend, result), (result,), x)
