"""torch tensors, and when torch needs to see what is done with them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from ptokit.arrays import gpu
from ptokit.arrays.adapted import Adapted, is_instance, read_only
from ptokit.dtypes import BF16, FROM_TORCH, I16, Array, DType

_Arguments = ParamSpec("_Arguments")
_modules = sys.modules
_BUILT_IN = (np.ndarray, int, float, type(None), str, list)


def is_tensor(x: Any) -> bool:
    """A tensor, or what stands for one under torch.fx.symbolic_trace."""
    torch = _modules.get("torch")
    if torch is None or type(x) in _BUILT_IN:  # Asking torch's classes is slow.
        return False
    return isinstance(x, getattr(torch, "Tensor", ())) or is_instance(x, "torch.fx", "Proxy")


def among(values: dict[str, Any]) -> dict[str, Any]:
    """Those of the values that are tensors."""
    return {name: value for name, value in values.items() if type(value) not in _BUILT_IN and is_tensor(value)}


def is_compiling() -> bool:
    """Whether torch.compile is reading the calling code, and not running it."""
    return "torch._dynamo" in _modules and _modules["torch"].compiler.is_dynamo_compiling()


def in_compiled_region() -> bool:
    """Whether torch.compile would try to compile what is called from here, as it does even if it skips the caller."""
    if "torch._dynamo" not in _modules:
        return False
    return is_compiling() or bool(_modules["torch"]._C._dynamo.eval_frame.get_eval_frame_callback())


def outside_graphs(function: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
    """Make torch.compile break its graph at the function, and not read it."""

    @functools.wraps(function)
    def guarded(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Any:
        if in_compiled_region():
            from ptokit.arrays import uncompiled

            return uncompiled.call(function, *arguments, **keywords)
        return function(*arguments, **keywords)

    return guarded


def is_plain(x: Any, apart_from_autograd: bool = False) -> bool:
    """Whether torch would do nothing but compute, were this tensor given to one of its own operators."""
    tensor, forward_mode, has_torch_function, dispatch_modes, in_torch_func, in_jit_trace = _watchers()
    return not (
        type(x) is not tensor
        or (x.requires_grad and not apart_from_autograd)
        or forward_mode._current_level >= 0
        or has_torch_function(x)
        or dispatch_modes()
        or in_torch_func()
        or in_jit_trace()
    )


def is_only_differentiated(x: Any) -> bool:
    """Whether x is a tensor that requires a gradient, and that nothing else watches."""
    return is_tensor(x) and is_plain(x, apart_from_autograd=True) and bool(x.requires_grad)


@functools.cache
def _watchers() -> tuple[Any, ...]:
    """What `is_plain` asks. Looking these up would take as long as asking them."""
    torch = _modules["torch"]
    state = torch._C
    return (
        *(torch.Tensor, torch.autograd.forward_ad, state._has_torch_function_unary),
        *(state._len_torch_dispatch_stack, state._are_functorch_transforms_active, state._is_tracing),
    )


def needs_custom_op(x: Any, *others: Any) -> bool:
    """Whether a call on x, with these other arguments, has to go through torch's dispatcher."""
    if type(x) is np.ndarray or not is_tensor(x):
        return False
    if is_compiling() or not is_plain(x) or x.is_meta:
        return True
    return bool(others) and not all(map(is_plain, filter(is_tensor, others)))


def refuse_if_watched(x: Any, name: str) -> None:
    """Reading a tensor's memory is hidden from torch, which would then record a constant or lose a derivative."""
    if is_plain(x):
        return
    torch = _modules["torch"]
    if tracer := _tracer_of(torch, x):
        raise TypeError(
            f"{name} is a tensor under {tracer}, which cannot see this use of it; make the call inside a"
            " torch.library.custom_op"
        )
    if x.requires_grad and torch.is_grad_enabled():
        raise TypeError(f"{name} requires a gradient, which this call cannot give; pass {name}.detach()")
    if torch.autograd.forward_ad.unpack_dual(x).tangent is not None:
        raise TypeError(f"{name} has a forward-mode tangent, which this call cannot carry; pass {name}.detach()")


def _tracer_of(torch: Any, x: Any) -> str | None:
    if not isinstance(x, torch.Tensor):
        return "torch.fx.symbolic_trace"
    if torch._C._is_tracing():
        return "torch.jit.trace"
    if torch._C._are_functorch_transforms_active():
        return "a torch.func transform"
    before_dispatch = torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch)
    if before_dispatch or torch._C._len_torch_dispatch_stack():
        return "a dispatch mode, as in torch.export and make_fx"
    return None


def adapt(x: Any, name: str) -> Adapted:
    """The tensor's elements, whoever may be watching."""
    plain = x.detach() if x.requires_grad else x
    if x.is_cuda:
        return gpu.adapt(plain.resolve_neg())
    lazy, narrow = x.is_neg(), _narrow_type(x.dtype)
    try:
        plain = plain.resolve_neg() if lazy else plain
        if narrow is None:
            array = _as_numpy(plain)
        else:
            array = _as_numpy(plain.view(getattr(_modules["torch"], f"int{8 * narrow.itemsize}"))).view(narrow)
    except (BufferError, TypeError, RuntimeError) as error:
        if x.device.type != "cpu":
            raise TypeError(f"{name} is a tensor on {x.device}, which cannot be read here; pass {name}.cpu()") from None
        if x.is_nested:
            raise TypeError(f"{name} is a nested tensor; pad it, and give topk the lengths") from None
        if x.layout is not _modules["torch"].strided:
            raise TypeError(f"a tensor with the layout {x.layout} cannot be read; pass {name}.to_dense()") from None
        raise TypeError(f"this {type(x).__name__} of {x.dtype} cannot be read as a plain array") from error
    return Adapted(read_only(array) if lazy else array, to_library=from_numpy)


def _as_numpy(x: Any) -> Array:
    """Tensor.numpy forbids the storage to grow ever after, so it is given another storage on the same memory."""
    torch = _modules["torch"]
    if type(x) is torch.Tensor and x.is_cpu and x.untyped_storage().resizable() and x.data_ptr() and not x.is_conj():
        x = torch._C._from_dlpack(torch._C._to_dlpack(x))
    return x.numpy()  # type: ignore[no-any-return]


@functools.cache
def _narrow_type(dtype: Any) -> DType | None:
    """NumPy's name for one of torch's types, if it is one that Tensor.numpy lacks."""
    return FROM_TORCH.get(str(dtype))


def from_numpy(array: Array) -> Any:
    torch = _modules["torch"]
    return torch.from_numpy(array.view(I16)).view(torch.bfloat16) if array.dtype == BF16 else torch.from_numpy(array)


def note_write(x: Any) -> None:
    """Tell autograd that a tensor changes, as torch's own in-place operators do."""
    _modules["torch"].autograd.graph.increment_version(x)
