"""What every custom op is made of: a kernel, a rule for fake tensors, one for vmap, and its derivative."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled, unpack_dual

from ptokit import arrays
from ptokit.arrays import tensors
from ptokit.arrays.adapted import OPERATOR_TYPES, unsupported_type
from ptokit.dtypes import DType
from ptokit.float_mode import in_default_float_mode
from ptokit.ops.derivatives import Library
from ptokit.ops.requests import integer

Tensor: TypeAlias = Any
Results: TypeAlias = tuple[Tensor, ...]

TORCH = Library(
    where=torch.where,
    moveaxis=torch.movedim,
    take_along_axis=lambda x, indices, axis: x.gather(axis, indices),
    astype=lambda x, dtype: x.to(dtype),
    stop_gradient=torch.detach,
)
_LIBRARY = torch.library.Library("ptokit", "DEF")
_NUMPY_TYPES = {getattr(torch, dtype.name): dtype for dtype in OPERATOR_TYPES}


class Derivative(abc.ABC):
    """The linear map from changes in an op's tensors to that in its first result. `saved` is what it needs of them."""

    saved: tuple[Tensor | None, ...]

    @abc.abstractmethod
    def forward(self, tangents: Sequence[Tensor | None], *saved: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def backward(self, gradient: Tensor, wanted: Sequence[bool], *saved: Tensor) -> Results:
        """The gradients of the first tensors, x among them. One that is not wanted may be None."""


class CustomOp(abc.ABC):
    """`torch.ops.ptokit.<name>`. Its first argument is the tensor x, and the methods get the others by name."""

    def __init__(self, name: str, signature: str) -> None:
        _LIBRARY.define(f"{name}{signature}", tags=torch.Tag.pt2_compliant_tag)
        self.name, self.op = name, getattr(torch.ops.ptokit, name).default
        self._names = [argument.name for argument in self.op._schema.arguments[1:]]
        _LIBRARY.impl(name, self._kernel, "CompositeExplicitAutograd")
        _LIBRARY.impl(name, self._with_derivative, "Autograd", with_keyset=True)
        torch.library.register_fake(self.op, self._fake, lib=_LIBRARY)
        torch.library.register_vmap(self.op, self._vmap, lib=_LIBRARY)

    @abc.abstractmethod
    def compute(self, x: Tensor, options: dict[str, Any]) -> Results:
        """The results for real tensors, which torch has finished looking at."""

    @abc.abstractmethod
    def describe(self, x: Tensor, options: dict[str, Any]) -> Results:
        """Empty results for a tensor that has no elements, and whose extents may be symbols."""

    @abc.abstractmethod
    def batch(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results:
        """The results for a batch, along the first axis of x, of the options in `batched` and of every result."""

    def derivative(self, x: Tensor, options: dict[str, Any], results: Results) -> Derivative | None:
        return None

    def call(self, x: Tensor, options: dict[str, Any]) -> Results:
        results = self.op(x, *(options[name] for name in self._names))
        return (
            (results,)
            if len(self.op._schema.returns) == 1
            else tuple(results[at] for at in range(len(self.op._schema.returns)))
        )

    def one_by_one(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results:
        """As `batch`, for options that cannot differ from row to row of one call."""
        calls = [self.call(item, options | {name: options[name][at] for name in batched}) for at, item in enumerate(x)]
        return tuple(map(torch.stack, zip(*calls, strict=True)))

    def _options(self, arguments: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self._names, arguments, strict=True))

    @in_default_float_mode
    def _kernel(self, x: Tensor, *arguments: Any) -> Any:
        # Compilers rely on the strides that `describe` gives. Detached, a result is no view to autograd.
        results = self.compute(x, self._options(arguments))
        return _returned([r.contiguous().detach() if r.numel() else r.new_empty(r.shape) for r in results])

    def _fake(self, x: Tensor, *arguments: Any) -> Any:
        numpy_type(x)
        return _returned(self.describe(x, self._options(arguments)))

    def _vmap(self, info: Any, dims: Sequence[Any], x: Tensor, *arguments: Any) -> tuple[Any, int]:
        x = x.expand(info.batch_size, *x.shape) if dims[0] is None else x.movedim(dims[0], 0)
        options = self._options(arguments)
        batched = {name: dim for name, dim in self._options(dims[1:]).items() if isinstance(dim, int)}
        options |= {name: options[name].movedim(dim, 0) for name, dim in batched.items()}
        return _returned(self.batch(x, options, set(batched))), 0

    def _with_derivative(self, keys: Any, x: Tensor, *arguments: Any) -> Any:
        """torch.library.register_autograd has no forward mode, and torch.func refuses what it registers."""
        with torch._C._AutoDispatchBelowAutograd():
            returned = self.op.redispatch(keys & torch._C._after_autograd_keyset, x, *arguments)
        results = returned if isinstance(returned, tuple) else (returned,)
        derivative = self.derivative(x, self._options(arguments), results)
        if derivative is None or not results[0].is_floating_point():
            return returned
        others = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
        with enable_single_level_autograd_function():
            return _returned((attach(derivative, results[:1], x, *others), *results[1:]))


def _returned(results: Sequence[Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


class _Attached(torch.autograd.Function):  # type: ignore[misc]
    """Gives a result that has been computed its derivative with respect to the tensors that follow it."""

    @staticmethod
    def forward(context: Any, derivative: Derivative, result: tuple[Tensor], *_: Tensor) -> Tensor:
        saved, derivative.saved = derivative.saved, ()  # From here on autograd guards them, and frees them.
        context.derivative = derivative
        context.set_materialize_grads(False)
        context.save_for_backward(*saved)
        context.save_for_forward(*saved)
        return result[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted = context.needs_input_grad[2:]
        found = () if gradient is None else context.derivative.backward(gradient, wanted, *context.saved_tensors)
        return (None, None, *found, *(None for _ in wanted[len(found) :]))

    @staticmethod
    def jvp(context: Any, _: None, __: None, *tangents: Tensor | None) -> Tensor:
        with _set_fwd_grad_enabled(True):  # It is off here, which would hide this step from an enclosing jvp.
            saved = [None if tensor is None else unpack_dual(tensor).primal for tensor in context.saved_tensors]
            return context.derivative.forward(tangents, *saved)


# `_Attached.apply` would hand the call to torch.func, which has already chosen a level for the op's kernel.
attach = super(torch.autograd.Function, _Attached).apply


def define_composite(name: str, signature: str, function: Callable[..., Any]) -> None:
    """An overload that is only a way to call other ops."""
    _LIBRARY.define(f"{name}{signature}")
    _LIBRARY.impl(name, function, "CompositeImplicitAutograd")


def scattered(parts: Tensor, axis: int, indices: Tensor, n: int) -> Tensor:
    """The transpose of `Library.gathered`, for an axis of length n."""
    zeros = parts.new_zeros((*parts.shape[:axis], n, *parts.shape[axis + 1 :]))
    return zeros.scatter_add(axis, indices.clamp(min=0), parts.masked_fill(indices < 0, 0))


def numpy_type(x: Tensor) -> DType:
    if x.dtype not in _NUMPY_TYPES:
        raise unsupported_type(x.dtype)
    return _NUMPY_TYPES[x.dtype]


def as_tensor(value: Any, name: str) -> Tensor | None:
    """An argument of numbers as an op takes it, in the type that NumPy would give it."""
    if value is None or tensors.is_tensor(value):
        return value
    if isinstance(value, int | float | torch.SymInt) and not isinstance(value, np.generic):
        dtype = torch.bool if isinstance(value, bool) else torch.float64 if isinstance(value, float) else torch.int64
        return torch.full((), value, dtype=dtype, device="cpu")
    if tensors.is_compiling() and _is_bare(value):
        return torch.from_numpy(np.asarray(value))
    if tensors.in_compiled_region():
        from ptokit.arrays import uncompiled

        return uncompiled.call(as_tensor, value, name)
    array = arrays.numbers(value, name)
    return tensors.from_numpy(array.astype(arrays.element_type(array.dtype), order="C"))


def _is_bare(value: Any) -> bool:
    """Whether np.asarray loses nothing of it, in terms that torch.compile can follow."""
    if type(value) in (list, tuple):
        return all(_is_bare(item) for item in value)
    return type(value) in (int, float, np.ndarray) or isinstance(value, np.generic)


def as_integer(name: str, value: Any) -> Any:
    """An int, or what a tracer has in place of one."""
    if tensors.is_compiling() and isinstance(value, np.ndarray):  # As torch.compile sees a NumPy integer.
        return value.item()
    return value if isinstance(value, int | torch.SymInt | torch.fx.Proxy) else integer(name, value)
