"""Arrays of any library, in and out."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ptokit.dtypes import BF16, BOOL, FLOATS, I16, INTEGERS, Array, DType

OPERATOR_TYPES = frozenset((*INTEGERS, *FLOATS, BOOL))
# The way back to the caller's library. It is None for NumPy.
Export: TypeAlias = Callable[[Array], Any] | None

_modules = sys.modules
_NUMBERS = frozenset((int, float, bool))
_HOST_DEVICES = (1, 3)  # DLPack's codes for plain and for pinned memory.
_MOST_AXES = 64


def is_instance(x: Any, module: str, name: str) -> bool:
    """A library that has not been imported has no arrays, so this imports none."""
    return isinstance(x, getattr(_modules.get(module), name, ()))


def is_masked(x: Any) -> bool:
    return is_instance(x, "numpy.ma", "MaskedArray")


def is_dask(x: Any) -> bool:
    return is_instance(x, "dask.array", "Array")


def of_plain_tensor(x: Any) -> Array | None:
    """A torch tensor's array, if it is a plain one on the CPU. Asking it first would take as long as a small call."""
    torch = _modules.get("torch")
    if torch is None or type(x) is not torch.Tensor or x.requires_grad or not x.is_cpu:
        return None
    try:
        return x.numpy()  # type: ignore[no-any-return]
    except (TypeError, RuntimeError):
        return None


def imported(x: Any) -> tuple[Array, Export]:
    """An input as a NumPy array that kernels can address."""
    array, export = unwrapped(x)
    return addressable(array), export


def element_type(dtype: DType) -> DType:
    """The type in native byte order, if the operators take it."""
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    if native not in OPERATOR_TYPES:
        raise TypeError(f"ptokit selects among integers, bools and 16- to 64-bit floats, not {dtype}")
    return native


def addressable(array: Array) -> Array:
    """A plain view, or a copy if the array is unaligned or in the other byte order."""
    refuse_masked(array)
    dtype, plain = element_type(array.dtype), np.asarray(array)
    return plain if plain.dtype.isnative and plain.flags.aligned else plain.astype(dtype)


def refuse_masked(x: Any) -> None:
    if is_masked(x):
        raise TypeError("a masked array would lose its mask; pass x.filled(...) or x.compressed()")


def unwrapped(x: Any) -> tuple[Array, Export]:
    """An input as a NumPy array of any type and subclass, which shares its memory where it has any."""
    torch = _modules.get("torch")
    if torch is not None and isinstance(x, torch.Tensor):
        if x.dtype is torch.bfloat16:
            return _from_torch(x, torch.int16).view(BF16), _to_torch
        return _from_torch(x, None), torch.from_numpy
    if isinstance(x, np.ndarray):
        return x, None
    _refuse_hidden(x)
    if hasattr(x, "__dlpack__"):
        return _from_dlpack(x), _to_library_of(x)
    return np.asanyarray(x), None


def _refuse_hidden(x: Any, depth: int = 0) -> None:
    """Refuse what np.asarray would silently unmask or compute, at any depth of a list."""
    if isinstance(x, list | tuple):
        if depth < _MOST_AXES and not _NUMBERS.issuperset(map(type, x)):
            for item in x:
                _refuse_hidden(item, depth + 1)
    elif depth and is_masked(x):
        raise TypeError("masked arrays inside a list would lose their masks; join them with np.ma.stack")
    elif hasattr(type(x), "__dask_graph__") and x.__dask_graph__() is not None:
        raise TypeError(
            f"this would compute a whole lazy {type(x).__name__}; only the data itself may be lazy, and only as a"
            " Dask array (for xarray, pass x.data)"
        )


def _from_torch(x: Any, viewed_as: Any) -> Array:
    try:
        plain = x.detach().resolve_conj().resolve_neg()
        return (plain if viewed_as is None else plain.view(viewed_as)).numpy()  # type: ignore[no-any-return]
    except (TypeError, RuntimeError) as error:
        if x.device.type != "cpu":
            raise TypeError(f"a tensor on {x.device} cannot be read here; pass x.cpu()") from None
        if x.layout is not _modules["torch"].strided:
            raise TypeError(f"a tensor with the layout {x.layout} cannot be read; pass x.to_dense()") from None
        raise TypeError(f"this {type(x).__name__} of {x.dtype} cannot be read as a plain array") from error


def _to_torch(array: Array) -> Any:
    torch = _modules["torch"]
    return torch.from_numpy(array.view(I16)).view(torch.bfloat16) if array.dtype == BF16 else torch.from_numpy(array)


def _from_dlpack(x: Any) -> Array:
    if (device := x.__dlpack_device__()[0]) not in _HOST_DEVICES:
        raise TypeError(f"this {type(x).__name__} is on DLPack device type {int(device)}; move it to the CPU")
    if str(getattr(x, "dtype", "")) == "bfloat16":  # NumPy's side of DLPack lacks it.
        return np.asarray(x)
    return np.from_dlpack(x)


def _to_library_of(x: Any) -> Export:
    if hasattr(x, "__array_namespace__"):
        return functools.partial(x.__array_namespace__().asarray, device=getattr(x, "device", None))
    return getattr(_modules.get(type(x).__module__.partition(".")[0]), "from_dlpack", None)
