"""Arrays in a GPU's memory, taken from their own library by DLPack with no copy."""

from __future__ import annotations

import contextlib
import ctypes
import math
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ptokit.dtypes import (
    BF16,
    BOOL,
    F4_E2M1,
    F8_E4M3,
    F8_E5M2,
    F8_E8M0,
    F16,
    F32,
    F64,
    SIGNED,
    UNSIGNED,
    Array,
    DType,
    bit_width,
)

LEGACY_STREAM = 1  # The default stream, to DLPack and to the driver alike.
# What libraries raise for an array that DLPack cannot describe. The standard asks for the first.
DECLINED = (BufferError, RuntimeError, TypeError, ValueError)
_CUDA, _CUDA_MANAGED = 2, 13
_READ_ONLY = 1
_BY_CODE = {0: SIGNED, 1: UNSIGNED, 2: (F16, F32, F64), 4: (BF16,), 6: (BOOL,), 10: (F8_E4M3,), 12: (F8_E5M2,)}
_DTYPES = {(code, bit_width(dtype), 1): dtype for code, dtypes in _BY_CODE.items() for dtype in dtypes}
_DTYPES |= {(14, 8, 1): F8_E8M0, (17, 4, 2): F4_E2M1}


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """`strides` are in bytes, as NumPy's are. Work on the array goes on `stream`, and `owner` keeps it alive.

    If its library does not say which stream it uses, the array is `foreign`: work on it must end before the
    library sees it again.
    """

    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: int = 0
    stream: int = LEGACY_STREAM
    writeable: bool = True
    foreign: bool = False
    owner: Any = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshape(self, shape: tuple[int, ...]) -> DeviceArray:
        """Of a dense array."""
        assert self.strides == dense_strides(self.shape, self.dtype) and math.prod(shape) == self.size
        return replace(self, shape=shape, strides=dense_strides(shape, self.dtype))

    def transpose(self, *axes: int) -> DeviceArray:
        return replace(self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def item(self, at: int) -> DeviceArray:
        """The part at a position of the first axis."""
        address = self.address + at * self.strides[0]
        return replace(self, address=address, shape=self.shape[1:], strides=self.strides[1:])


def dense_strides(shape: tuple[int, ...], dtype: DType) -> tuple[int, ...]:
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def address_of(array: Array | DeviceArray) -> int:
    return array.address if isinstance(array, DeviceArray) else int(array.ctypes.data)


def byte_bounds(array: Array | DeviceArray) -> tuple[int, int]:
    """The address of an array's lowest byte, and the one past its highest."""
    address = address_of(array)
    if not array.size:
        return address, address
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return address + below, address + above + array.dtype.itemsize


def may_overlap(a: Array | DeviceArray, b: Array | DeviceArray) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.may_share_memory(a, b)
    (a_low, a_high), (b_low, b_high) = byte_bounds(a), byte_bounds(b)
    return max(a_low, b_low) < min(a_high, b_high)


def is_on_gpu(value: Any) -> bool:
    if getattr(value, "is_cuda", None) is False:  # For torch, this is far quicker to ask.
        return False
    return device_type(value) in (_CUDA, _CUDA_MANAGED)


def device_type(value: Any) -> int | None:
    """DLPack's code for the kind of memory that an array is in, or None if the array declines to say."""
    try:
        return int(value.__dlpack_device__()[0])
    except (AttributeError, *DECLINED):
        return None


def library_of(value: Any) -> str | None:
    """ "torch", "cupy" or "jax". A library that is not imported has no arrays, so this imports none."""
    for library, name in (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array")):
        if isinstance(value, getattr(sys.modules.get(library), name, ())):
            return library
    return None


def on_own_device(value: Any) -> contextlib.AbstractContextManager[Any]:
    """torch and CuPy export, allocate and name their stream for their current device."""
    library = library_of(value)
    if library == "torch":
        return sys.modules["torch"].cuda.device(value.__dlpack_device__()[1])  # type: ignore[no-any-return]
    return value.device if library == "cupy" else contextlib.nullcontext()


def _current_stream(library: str | None) -> int | None:
    if library == "torch":
        return sys.modules["torch"].cuda.current_stream().cuda_stream or LEGACY_STREAM
    if library == "cupy":
        return sys.modules["cupy"].cuda.get_current_stream().ptr or LEGACY_STREAM
    return None


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def check_alignment(address: int, dtype: DType, name: str) -> None:
    if address % dtype.itemsize:
        raise ValueError(f"{name} starts at an address that is not a multiple of its element size; pass a copy")


def from_dlpack(value: Any, name: str) -> DeviceArray:
    library = library_of(value)
    with on_own_device(value):
        stream = _current_stream(library)
        # -1 asks for no ordering, which the library's own stream needs none of. Any other library makes the
        # default stream wait for the array.
        consumer = -1 if stream else LEGACY_STREAM
        try:
            capsule = value.__dlpack__(stream=consumer, max_version=(1, 0))
        except TypeError:  # This is how DLPack has a library say that it predates version 1.
            capsule = value.__dlpack__(stream=consumer)
    # The capsule is never marked as used, so that it frees the tensor when it goes.
    kind, writeable = _capsule_name(capsule), library != "jax"
    if kind == b"dltensor_versioned":
        versioned = _Versioned.from_address(_capsule_pointer(capsule, kind))
        if versioned.major != 1:
            raise BufferError(f"{name} comes as DLPack {versioned.major}, and ptokit reads only version 1")
        tensor, writeable = versioned.tensor, writeable and not versioned.flags & _READ_ONLY
    else:
        tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    dtype = _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))
    if dtype is None:
        raise TypeError(f"{name} holds {getattr(value, 'dtype', 'a type')}, which tiles cannot")
    address, axes = tensor.data + tensor.byte_offset, range(tensor.ndim)
    check_alignment(address, dtype, name)
    shape = tuple(tensor.shape[axis] for axis in axes)
    given = tensor.strides
    strides = tuple(given[axis] * dtype.itemsize for axis in axes) if given else dense_strides(shape, dtype)
    device = int(value.__dlpack_device__()[1])
    return DeviceArray(address, dtype, shape, strides, device, stream or LEGACY_STREAM, writeable, not stream, capsule)
