"""From Python's values to the bytes of a C++ function's parameters."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptokit.device_arrays import DeviceArray
from ptokit.dtypes import BOOL, Array, DType, is_float, unsigned
from ptokit.isa.numerics.exact import cast_scalar
from ptokit.lang import arguments
from ptokit.lang.arguments import Role
from ptokit.readers.cpp.channel import DEVICE_BYTES, WINDOW_BYTES, WINDOWS
from ptokit.readers.cpp.memory import pointer_to


class Parameter(NamedTuple):
    """`dtype` is its own or what it points to, if that is an element type."""

    name: str
    is_pointer: bool
    dtype: DType | None
    size: int

    def __str__(self) -> str:
        return f"{self.name}: {'array' if self.is_pointer else self.dtype or f'{self.size} bytes'}"


class Arguments:
    """`arrays` are the ones that the kernel works on. Any that was not contiguous and native is a copy.

    `packed` has the bytes for each device. There a number, or a struct, may be a list with one for each.
    """

    def __init__(
        self, function: str, parameters: Sequence[Parameter], values: Sequence[Any], devices: int | None = None
    ) -> None:
        if len(values) != len(parameters):
            listed = ", ".join(map(str, parameters))
            raise TypeError(f"{function}({listed}) takes {len(parameters)} arguments, not {len(values)}")
        self._given: dict[str, Array] = {}
        self._devices = devices
        each = list(map(self._on_each_device, parameters, values))
        self.packed = [b"".join(parts[device] for parts in each) for device in range(devices or 1)]
        odd = [
            name for name, array in self._given.items() if not (arguments.is_native(array) and array.flags.c_contiguous)
        ]
        self._copies = arguments.copies_of(self._given, odd)
        arguments.require_separate_copies(
            self._given, self._copies, [n for n in self._given if self._given[n].flags.writeable]
        )
        for name, copy in self._copies.items():
            copy.flags.writeable = self._given[name].flags.writeable
        self.arrays = self._given | self._copies

    def copy_back(self) -> None:
        for name, copy in self._copies.items():
            if copy.flags.writeable:
                self._given[name][...] = copy

    def _on_each_device(self, parameter: Parameter, value: Any) -> list[bytes]:
        count = self._devices or 1
        if parameter.is_pointer:
            if value is None or (type(value) is int and not value):
                return [struct.pack("q", 0)] * count
            number = self._array_number(parameter, value)
            return [struct.pack("q", pointer_to(number, device)) for device in range(count)]
        values = value if self._devices and isinstance(value, list | tuple | range) else [value] * count
        if len(values) != count:
            raise ValueError(f"{parameter.name} needs one value, or one for each of {count} devices, not {len(values)}")
        return [self._packed(parameter, own) for own in values]

    def _packed(self, parameter: Parameter, value: Any) -> bytes:
        name, _, dtype, size = parameter
        if dtype is None:
            given = value.tobytes() if isinstance(value, np.ndarray | np.void) else value
            if not isinstance(given, bytes) or len(given) != size:
                raise TypeError(f"{name} is a struct of {size} bytes; pass bytes or an array of that size")
            return given
        if isinstance(value, np.ndarray) and value.ndim:
            raise TypeError(f"{name} must be a number, not an array")
        if is_float(dtype):
            return np.array(cast_scalar(arguments.checked(name, Role.FLOAT, value), dtype)).tobytes()
        is_wide = isinstance(value, int | np.uint64 | np.bool_)  # Python's own check stops at int64.
        number = int(value) if is_wide else arguments.checked(name, Role.INT, value)
        low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= number <= high:
            raise ValueError(f"{name}={number} does not fit in {dtype}")
        return np.array(number, dtype).tobytes()

    def _array_number(self, parameter: Parameter, value: Any) -> int:
        name, wanted = parameter.name, parameter.dtype
        array = arguments.checked(name, Role.TENSOR, value)
        if isinstance(array, DeviceArray):
            raise ValueError(f"{name} is on a GPU; copy it to the host")
        dtype = array.dtype.newbyteorder("=")
        # Bytes stand for any type, and unsigned integers for the bits of a float.
        if (
            wanted is not None
            and wanted.itemsize > 1
            and wanted not in (dtype, unsigned(dtype) if is_float(dtype) else dtype)
        ):
            raise TypeError(f"{name} points to {wanted}, but the array holds {dtype}")
        if len(self._given) >= WINDOWS - 1 or array.nbytes > WINDOW_BYTES // 4:
            raise ValueError(f"a C++ kernel takes at most {WINDOWS - 1} arrays, of {WINDOW_BYTES // 4 >> 30} GiB each")
        if self._devices:
            arguments.require_device_axis({name: array}, self._devices)
            if array.nbytes // self._devices > DEVICE_BYTES // 4:
                raise ValueError(
                    f"on several devices a C++ kernel's arrays have at most {DEVICE_BYTES >> 22} MiB on each"
                )
        self._given[name] = array
        return len(self._given) - 1
