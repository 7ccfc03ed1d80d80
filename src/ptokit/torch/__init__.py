"""torch's sorts, selections and quantiles, with its signatures, results, errors and gradients, on tile kernels.

Importing this also registers the ops in `torch.ops.ptokit`, which loading a saved program needs.
"""

from __future__ import annotations

import math
from typing import Any

import torch

import ptokit.numpy.torch_ops  # noqa: F401
from ptokit.arrays import tensors
from ptokit.float_mode import in_default_float_mode
from ptokit.numpy import sorting
from ptokit.ops import operators
from ptokit.ops.torch.custom_ops import Tensor
from ptokit.ops.torch.medians import median_of_all
from ptokit.ops.torch.statistics import torch_quantile
from ptokit.torch import arguments, outputs
from ptokit.torch.arguments import NOT_GIVEN, flag, integer, parsed_as_by_torch, require_within
from ptokit.torch.kernels import kernel_op

__all__ = [
    "argsort",
    "kernel_op",
    "kthvalue",
    "median",
    "msort",
    "nanmedian",
    "nanquantile",
    "quantile",
    "sort",
    "topk",
]

_sorted_on_host = in_default_float_mode(sorting.of_adapted)


@parsed_as_by_torch
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, *, out: Any = None) -> Any:
    """The k largest or smallest elements along a dimension and their indices, as `torch.topk`."""
    k, largest, sorted = integer("topk", "k", k), flag("topk", "largest", largest), flag("topk", "sorted", sorted)
    dim, n = arguments.row("topk", input, dim)
    require_within(0, k, n, "selected index k out of range")
    # With no dimensions, torch gives the one element even for a k of 0.
    found = operators.topk(input, k, dim, largest=largest, sorted=sorted) if input.ndim else operators.sort(input)
    return outputs.pair("topk", input, found, out)


@parsed_as_by_torch
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False, *, out: Any = None) -> Any:
    """The k-th smallest element along a dimension, counting from 1, and its index, as `torch.kthvalue`."""
    k, keepdim = integer("kthvalue", "k", k), flag("kthvalue", "keepdim", keepdim)
    dim, n = arguments.nonempty_row("kthvalue", input, dim)
    require_within(1, k, n, f"kthvalue(): selected number k out of range for dimension {dim}")
    return outputs.pair("kthvalue", input, operators.kthvalue(input, k, dim, keepdims=keepdim), out)


@parsed_as_by_torch
def median(input: Tensor, dim: int = NOT_GIVEN, keepdim: bool = NOT_GIVEN, *, out: Any = None) -> Any:
    """The lower median of all elements, or those along a dimension with their indices, as `torch.median`."""
    return _median("median", input, dim, keepdim, out)


@parsed_as_by_torch
def nanmedian(input: Tensor, dim: int = NOT_GIVEN, keepdim: bool = NOT_GIVEN, *, out: Any = None) -> Any:
    """As `median`, of the elements that are not NaN."""
    return _median("nanmedian", input, dim, keepdim, out)


@parsed_as_by_torch
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False, out: Any = None
) -> Any:
    """The elements in order along a dimension and their indices, as `torch.sort`. It is always stable."""
    if stable is not None:
        flag("sort", "stable", stable)
    descending, (dim, _) = flag("sort", "descending", descending), arguments.row("sort", input, dim)
    return outputs.pair("sort", input, operators.sort(input, dim, descending=descending), out)


@parsed_as_by_torch
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False, out: Any = None) -> Tensor:
    """The indices of `sort`, as `torch.argsort`."""
    flag("argsort", "stable", stable)
    descending, (dim, _) = flag("argsort", "descending", descending), arguments.row("argsort", input, dim)
    return outputs.single("argsort", _half_of_sort(input.detach(), dim, descending, wants_indices=True), out)


@parsed_as_by_torch
def msort(input: Tensor, *, out: Any = None) -> Tensor:
    """The elements in order along the first dimension, as `torch.msort`."""
    arguments.check_elements("msort", input)
    return outputs.single("msort", _half_of_sort(input, 0, False, wants_indices=False), out)


@parsed_as_by_torch
def quantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Any = None,
) -> Tensor:
    """The quantiles q of all elements or along a dimension, as `torch.quantile`, but of a row of any length."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation, out)


@parsed_as_by_torch
def nanquantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Any = None,
) -> Tensor:
    """As `quantile`, of the elements that are not NaN."""
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation, out)


def _half_of_sort(input: Tensor, dim: int, descending: bool, wants_indices: bool) -> Tensor:
    if tensors.needs_custom_op(input) or tensors.in_compiled_region() or input.is_cuda or not input.ndim:
        return operators.sort(input, dim, descending=descending)[int(wants_indices)]
    return tensors.from_numpy(_sorted_on_host(tensors.adapt(input, "input"), dim, wants_indices, descending))


def _median(name: str, input: Tensor, dim: Any, keepdim: Any, out: Any) -> Any:
    if dim is NOT_GIVEN:
        if keepdim is not NOT_GIVEN or out is not None:
            raise TypeError(f'{name}() missing 1 required positional argument: "dim", which keepdim and out need')
        if arguments.is_empty(input):
            return input.sum(dtype=input.dtype) + input.new_full((), math.nan, dtype=torch.float32).to(input.dtype)
        arguments.check_elements(name, input)
        return median_of_all(name, input)
    keepdim = keepdim is not NOT_GIVEN and flag(name, "keepdim", keepdim)
    dim, _ = arguments.nonempty_row(name, input, dim)
    operator = operators.median if name == "median" else operators.nanmedian
    return outputs.pair(name, input, operator(input, dim, keepdims=keepdim), out)


def _quantile(name: str, input: Tensor, q: Any, dim: Any, keepdim: Any, interpolation: Any, out: Any) -> Tensor:
    keepdim = flag(name, "keepdim", keepdim)
    q = arguments.checked_quantiles(name, input, q, interpolation)
    dim = None if dim is None else arguments.row(name, input, dim)[0]
    return outputs.single(
        name, torch_quantile(name, input, q, dim if input.ndim else None, keepdim, interpolation), out
    )
