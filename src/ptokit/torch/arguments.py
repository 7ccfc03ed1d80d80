"""What torch accepts as arguments, and the errors that it has for the rest."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import torch

from ptokit.arrays import tensors
from ptokit.ops.shortcuts import shortest
from ptokit.ops.torch.custom_ops import Tensor, as_integer

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Default(enum.Enum):
    NOT_GIVEN = enum.auto()


NOT_GIVEN: Any = _Default.NOT_GIVEN  # For where torch has two overloads, and refuses None.

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input"}
_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")
_FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
_SELECTED = (*_FLOATS, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
_SORTED = (*_SELECTED, torch.bool, torch.uint16, torch.uint32, torch.uint64)


def parsed_as_by_torch(function: _Function) -> _Function:
    """Accept NumPy's names for keywords, insist on a tensor, and be one node under torch.fx.symbolic_trace."""
    name = function.__name__

    def long_way(input: Any, others: tuple[Any, ...], keywords: tuple[tuple[str, Any], ...]) -> Any:
        if isinstance(input, torch.Tensor):
            return function(input, *others, **_renamed(name, keywords))
        if isinstance(input, torch.fx.Proxy):
            return input.tracer.create_proxy("call_function", parsed, (input, *others), dict(keywords))
        raise wrong_type(name, "input", "Tensor", input)

    @functools.wraps(function)
    def parsed(input: Any = NOT_GIVEN, /, *others: Any, **keywords: Any) -> Any:
        if input is NOT_GIVEN:
            keywords = _renamed(name, tuple(keywords.items()))
            input = keywords.pop("input", None)
        return shortest(long_way, input, others, tuple(keywords.items()) if keywords else ())

    return cast(_Function, parsed)


def _renamed(function: str, keywords: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    renamed = {_NUMPY_NAMES.get(key, key): value for key, value in keywords}
    if len(renamed) < len(keywords):
        raise TypeError(f"{function}() got one argument under two names, among {', '.join(dict(keywords))}")
    return renamed


def wrong_type(function: str, name: str, wanted: str, value: Any) -> TypeError:
    return TypeError(f"{function}(): argument '{name}' must be {wanted}, not {type(value).__name__}")


def require(condition: Any, message: str, error: type[Exception] = RuntimeError) -> None:
    """A condition on symbols or on traced extents is left for the op to check."""
    if condition is False:
        raise error(message)


def require_within(least: int, k: Any, most: Any, message: str) -> None:
    require(least <= k, message)
    require(k <= most, message)


def flag(function: str, name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise wrong_type(function, name, "bool", value)
    return value


def integer(function: str, name: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        if value.is_floating_point() or value.dtype is torch.bool:
            raise wrong_type(function, name, "int", value)
        return value if torch.jit.is_tracing() else value.item()
    if isinstance(value, bool):
        raise wrong_type(function, name, "int", value)
    return value if isinstance(value, int) else as_integer(f"{function}(): argument '{name}'", value)


def is_empty(input: Tensor) -> bool:
    return (input.numel() == 0) is True


def check_elements(function: str, input: Tensor) -> None:
    if input.dtype not in (_SORTED if function.endswith("sort") else _SELECTED):
        raise NotImplementedError(f"{function}() does not support {input.dtype}")
    if input.layout is not torch.strided:
        raise NotImplementedError(f"{function}() does not support the layout {input.layout}")


def row(function: str, input: Tensor, dim: Any) -> tuple[int, Any]:
    """The dimension counted from 0, and its length. A tensor with none is one row of one element."""
    dim, rank = integer(function, "dim", dim), input.ndim or 1
    if not -rank <= dim < rank:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})")
    check_elements(function, input)
    dim = operator.index(dim) % rank  # A constant, even where torch.compile has made a symbol of it.
    return dim, input.shape[dim] if input.ndim else 1


def nonempty_row(function: str, input: Tensor, dim: Any) -> tuple[int, Any]:
    dim, n = row(function, input, dim)
    require(n > 0, f"{function}(): Expected reduction dim {dim} to have non-zero size.", IndexError)
    return dim, n


def checked_quantiles(function: str, input: Tensor, q: Any, interpolation: Any) -> Any:
    """q as a Python float or a tensor, whose values the op checks."""
    if not isinstance(interpolation, str):
        raise wrong_type(function, "interpolation", "str", interpolation)
    if isinstance(q, torch.Tensor):
        require(q.ndim <= 1, "quantile() q must be a scalar or 1D tensor")
        require(q.dtype is input.dtype, "quantile() q tensor must be same dtype as the input tensor")
        require(q.device == input.device, "quantile() q tensor must be on the same device as the input tensor")
    elif isinstance(q, int | float | np.number) or (isinstance(q, np.ndarray) and tensors.is_compiling()):
        q = float(q)
    else:
        raise wrong_type(function, "q", "Tensor or float", q)
    if interpolation not in _INTERPOLATIONS:
        choices = "linear, lower, higher, midpoint or nearest"
        raise RuntimeError(f"quantile() interpolation must be one of {choices}, but got {interpolation}")
    require(not is_empty(input), "quantile() input tensor must be non-empty")
    require(input.dtype in _FLOATS[:2], "quantile() input tensor must be either float or double dtype")
    return q
