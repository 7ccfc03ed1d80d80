"""Check the arguments of a kernel, and reduce them to what its code depends on."""

from __future__ import annotations

import enum
import inspect
import math
import operator
import typing
from collections.abc import Collection, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ptokit import device_arrays, ir
from ptokit.arrays import Place, adapt_bare, tensors
from ptokit.device_arrays import DeviceArray
from ptokit.dtypes import I64, STORED_TYPES, TIME, Array, DType, is_time, name_of
from ptokit.errors import KernelError, Location
from ptokit.lang import types

_ELEMENT_TYPES = frozenset(STORED_TYPES)
_Tensor = TypeVar("_Tensor", bound=ir.Tensor)


class Role(enum.Enum):
    TENSOR = enum.auto()
    INT = enum.auto()
    FLOAT = enum.auto()
    CONST = enum.auto()


class TensorType(NamedTuple):
    """What a kernel knows of an array. Arrays that may overlap have the same `memory` number."""

    dtype: DType
    rank: int
    memory: int

    @classmethod
    def of(cls, array: Array | DeviceArray, memory: int) -> TensorType:
        """Times of every kind and unit share their code."""
        return cls(TIME if is_time(array.dtype) else array.dtype, array.ndim, memory)

    def parameter(self, kind: type[_Tensor], name: str) -> _Tensor:
        times = is_time(self.dtype)
        return kind(name, I64 if times else self.dtype, self.rank, self.memory, holds_times=times)


def roles_of(function: FunctionType, location: Location) -> dict[str, Role]:
    try:
        annotations = inspect.get_annotations(function, eval_str=True)
    except NameError as error:
        raise KernelError(
            f"an annotation cannot be read: {error}; import it at the top of the file", location
        ) from None
    roles = {}
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = annotations.get(name)
        if annotation == types.Tensor | None:
            annotation = types.Tensor
        plain = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if plain and types.COMPILE_TIME in typing.get_args(annotation)[1:]:
            roles[name] = Role.CONST
        elif plain and annotation in (types.Tensor, int, float):
            roles[name] = {types.Tensor: Role.TENSOR, int: Role.INT, float: Role.FLOAT}[annotation]
        else:
            raise KernelError(f"annotate the parameter `{name}` as pto.Tensor, int, float or pto.Const", location)
    return roles


def checked(name: str, role: Role, value: Any) -> Any:
    """The value as a back end takes it."""
    if role is Role.TENSOR:
        return None if value is None else _checked_array(name, value)
    try:
        if role is Role.CONST:
            hash(value)
            return value
        if role is Role.FLOAT:
            return float(value * 1.0)
        number = operator.index(value)
    except TypeError:
        wanted = {Role.CONST: "hashable", Role.FLOAT: "a number", Role.INT: "an integer"}[role]
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}") from None
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{name}={number} does not fit in int64")
    return number


def _checked_array(name: str, value: Any) -> Array | DeviceArray:
    if type(value) is not np.ndarray:
        if not hasattr(value, "__dlpack__"):
            raise TypeError(f"{name} must be an array, not {type(value).__name__}")
        adapted = tensors.adapt(value, name) if tensors.is_tensor(value) else adapt_bare(value, name)
        if adapted.place is Place.GPU:
            return device_arrays.from_dlpack(adapted.array, name)
        value = adapted.on_host(name).array
    known = value.dtype in _ELEMENT_TYPES or is_time(value.dtype)
    if not known and value.dtype.newbyteorder("=") not in _ELEMENT_TYPES:
        mend = "ptokit.float4.pack" if "float4" in value.dtype.name else ", ".join(map(name_of, STORED_TYPES))
        raise TypeError(f"{name} holds {value.dtype}, which tiles cannot; use {mend}")
    return value  # type: ignore[no-any-return]


def as_ticks(value: Any) -> Any:
    """An argument as a back end takes it, which knows nothing of times."""
    return value.view(I64) if type(value) is np.ndarray and is_time(value.dtype) else value


def require_device_axis(arrays: dict[str, Any], devices: int) -> None:
    for name, array in arrays.items():
        if array.shape[:1] != (devices,):
            raise ValueError(
                f"with devices={devices}, axis 0 of each tensor counts the devices, but {name} has shape "
                f"{array.shape}; stack a copy for each, or use np.broadcast_to for one that is only read"
            )


def is_writeable(array: Array | DeviceArray) -> bool:
    return array.writeable if isinstance(array, DeviceArray) else array.flags.writeable


def is_native(array: Array | DeviceArray) -> bool:
    """Whether kernels can address the array in place: host byte order, and whole aligned elements."""
    if isinstance(array, DeviceArray):
        return True
    return array.dtype.isnative and array.flags.aligned and math.gcd(*array.strides) % array.itemsize == 0


def is_in_c_order(array: Array | DeviceArray) -> bool:
    """NumPy's flag would overlook the stride of an axis of length 1. An array on a GPU is taken as it is."""
    if isinstance(array, DeviceArray) or not array.size:
        return True
    return array.strides == tuple(array.itemsize * math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim))


def copies_of(arrays: dict[str, Any], names: Sequence[str]) -> dict[str, Array]:
    """Native copies, in C order, of some of the arrays. Arguments that are the very same elements share one."""
    made: dict[tuple[Any, ...], Array] = {}
    for array in map(arrays.__getitem__, names):
        if _elements(array) not in made:
            made[_elements(array)] = array.astype(array.dtype.newbyteorder("="), order="C")
    return {name: made[_elements(arrays[name])] for name in names}


def _elements(array: Array) -> tuple[Any, ...]:
    return array.__array_interface__["data"][0], array.dtype, array.shape, array.strides


def require_separate_copies(arrays: dict[str, Any], copies: dict[str, Array], written: Collection[str]) -> None:
    """A write to a copy is not seen through another view of the same memory, and copying back would undo others."""
    mend = "such an array is copied for the kernel, so pass it in native byte order, aligned and in C order"
    for name in copies:
        array = arrays[name]
        if name in written and _overlaps_itself(array):
            raise ValueError(f"the elements of {name} overlap one another, and the kernel writes to them; {mend}")
        for other, second in arrays.items():
            apart = copies.get(other) is not copies[name] and isinstance(second, np.ndarray)
            if apart and (name in written or other in written) and np.shares_memory(array, second):
                raise ValueError(f"{name} and {other} overlap, and the kernel writes to one of them; {mend}")


def _overlaps_itself(array: Array) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return array.size > 0
        reach += stride * (extent - 1)
    return False


def tensor_types(arrays: Sequence[Array | DeviceArray]) -> list[TensorType]:
    memory = list(range(len(arrays)))
    for later, array in enumerate(arrays):
        for earlier in range(later):
            if device_arrays.may_overlap(array, arrays[earlier]):
                pair = (memory[earlier], memory[later])
                memory = [min(pair) if number in pair else number for number in memory]
    return [TensorType.of(array, number) for array, number in zip(arrays, memory, strict=True)]
