"""Results as torch returns them: in its named tuples, and in the tensors of `out=`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from ptokit.arrays import tensors
from ptokit.errors import frames_to_caller
from ptokit.ops.torch.custom_ops import Tensor
from ptokit.torch.arguments import wrong_type

_NAMES = ("topk", "kthvalue", "median", "nanmedian", "sort")
_TYPES = {name: getattr(torch.return_types, name) for name in _NAMES}
_TYPES_WITH_OUT = {name: getattr(torch.return_types, f"{name}_out") for name in _NAMES}


def pair(function: str, input: Tensor, results: Sequence[Tensor], out: Any) -> Any:
    if out is None:
        return _TYPES[function]((results[0], results[1]))
    if not isinstance(out, tuple | list) or len(out) != 2:
        raise wrong_type(function, "out", "tuple of two Tensors", out)
    if function == "kthvalue" and _overlap(input, out[0]):  # The others may write to their input.
        raise RuntimeError(
            "unsupported operation: some elements of the input tensor and the written-to tensor refer to a single"
            " memory location. Please clone() the tensor before performing the operation."
        )
    _write(function, results, out)
    return _TYPES_WITH_OUT[function]((out[0], out[1]))


def single(function: str, result: Tensor, out: Any) -> Tensor:
    if out is None:
        return result
    _write(function, (result,), (out,))
    return out


def _write(function: str, results: Sequence[Tensor], outs: Sequence[Any]) -> None:
    for result, out in zip(results, outs, strict=True):
        _check(function, result, out)
    for result, out in zip(results, outs, strict=True):
        if out.shape != result.shape:
            if out.numel():
                warnings.warn(
                    f"An output with one or more elements was resized since it had shape {list(out.shape)}, which does"
                    f" not match the required output shape {list(result.shape)}. Resize it to zero elements first.",
                    stacklevel=frames_to_caller(),
                )
            _resize(out, result)
        out.copy_(result)


def _resize(out: Tensor, result: Tensor) -> None:
    """An earlier result may come back as `out`, and its memory is not torch's to grow."""
    too_small = not tensors.is_compiling() and tensors.is_plain(out) and result.numel() > out.numel()
    if too_small and not out.untyped_storage().resizable():
        out.set_(out.new_empty(result.shape))
    else:
        out.resize_(result.shape)


def _check(function: str, result: Tensor, out: Any) -> None:
    if not isinstance(out, torch.Tensor):
        raise wrong_type(function, "out", "Tensor", out)
    if not function.endswith("quantile") and torch.is_grad_enabled() and (result.requires_grad or out.requires_grad):
        raise RuntimeError(
            f"{function}(): functions with out=... arguments don't support automatic differentiation, but one of the"
            " arguments requires grad."
        )
    if out.dtype is not result.dtype:
        raise RuntimeError(f"Expected out tensor to have dtype {result.dtype}, but got {out.dtype} instead")
    if out.device != result.device:
        raise RuntimeError(f"Expected out tensor to have device {result.device}, but got {out.device} instead")


def _overlap(a: Tensor, b: Any) -> bool:
    """As far as torch looks: it cannot tell for tensors with gaps, nor for those that have no memory yet."""
    if a is b or tensors.is_compiling() or not (tensors.is_plain(a) and tensors.is_plain(b)) or a.is_meta:
        return a is b
    if not (a.numel() and b.numel() and a.is_contiguous() and b.is_contiguous()):
        return False
    return bool(a.data_ptr() < b.data_ptr() + b.nbytes and b.data_ptr() < a.data_ptr() + a.nbytes)
