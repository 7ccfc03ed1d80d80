"""Global memory as a C++ kernel has it: pointers into the arrays that it was given, as any type."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ptokit import ir
from ptokit.backends.sim.buffers import Part, index_of
from ptokit.backends.sim.machine import Machine
from ptokit.backends.sim.observer import Span
from ptokit.backends.sim.tensors import TensorData, ViewData
from ptokit.backends.sim.tiles import Elements
from ptokit.dtypes import U8, Array, DType
from ptokit.errors import Fault
from ptokit.isa.model import Access
from ptokit.lang.arguments import tensor_types
from ptokit.readers.cpp import vocabulary
from ptokit.readers.cpp.channel import DEVICE_BYTES, FIRST_WINDOW, WINDOW_BYTES
from ptokit.readers.cpp.operands import Unseen, ViewWords, dtype_of

# For each layout, the dimensions of a GlobalTensor that make up a matrix's rows and its columns, outermost first,
# and the one along which a chip takes elements to be adjacent.
_DIMENSIONS = {"ND": ((0, 1, 2, 3), (4,), 4), "DN": ((3,), (0, 1, 2, 4), 3), "NZ": ((2, 3), (0, 1, 4), 4)}
_DIMENSIONS |= dict.fromkeys(("MX_A_ND", "MX_A_DN", "MX_B_ND", "MX_B_DN"), ((0, 1, 2), (3, 4), 4))
_DIMENSIONS |= dict.fromkeys(("MX_A_ZZ", "MX_B_NN", "NC1HWC0", "FRACTAL_Z"), ((0, 1), (2, 3, 4), 4))
_Axis = list[tuple[int, int]]  # Extents and strides.


def pointer_to(number: int, device: int = 0) -> int:
    """To the start of the array with this number."""
    return FIRST_WINDOW + (number + 1) * WINDOW_BYTES + WINDOW_BYTES // 2 + device * DEVICE_BYTES


class Memory:
    """`arrays` are contiguous, and numbered in their order. On several devices, axis 0 of each counts those."""

    def __init__(self, machine: Machine, arrays: dict[str, Array]) -> None:
        self._arrays = list(arrays.values())
        types = tensor_types(self._arrays)
        self._machine, self._devices = machine, machine.layout.devices
        tensor = ir.Distributed if self._devices > 1 else ir.Tensor
        self._tensors = [tensor(name, U8, 2, kind.memory) for name, kind in zip(arrays, types, strict=True)]
        in_bytes = [
            array.reshape(-1).view(U8).reshape(self._devices, array.nbytes // self._devices) for array in self._arrays
        ]
        self._in_bytes = machine.bind(self._tensors, in_bytes, only_rings={kind.memory for kind in types})
        self._typed: dict[tuple[int, DType], TensorData] = {}

    def locate(self, pointer: int) -> tuple[int, int]:
        """An array's number, and an offset that may lie outside it."""
        number = (pointer - FIRST_WINDOW) // WINDOW_BYTES - 1
        if not 0 <= number < len(self._arrays):
            what = (
                "a null pointer" if 0 <= pointer < 1 << 32 else "a pointer that comes from none of the kernel's arrays"
            )
            raise Fault(f"global memory is reached through {what}")
        return number, pointer - pointer_to(number)

    def device_at(self, pointer: int) -> int:
        """The device whose copy of the array lies nearest."""
        return min(max(round(self.locate(pointer)[1] / DEVICE_BYTES), 0), self._devices - 1)

    def name_at(self, pointer: int) -> str:
        return self._tensors[self.locate(pointer)[0]].name

    def strided(
        self,
        pointer: int,
        dtype: DType,
        down: tuple[int, int],
        across: tuple[int, int],
        writes: bool,
        whole_blocks: bool = False,
    ) -> ViewData:
        """A matrix, given the extent of each axis and its stride in elements.

        With `whole_blocks` it is only a range, whose elements will be reached through other views.
        """
        (number, offset), size = self.locate(pointer), dtype.itemsize
        array, name = self._arrays[number], self._tensors[number].name
        device, length = self.device_at(pointer), array.nbytes // self._devices
        offset -= device * DEVICE_BYTES
        steps = [stride * size * (extent > 1) for extent, stride in (down, across)]
        if down[0] and across[0]:
            reaches = [step * (extent - 1) for step, (extent, _) in zip(steps, (down, across), strict=True)]
            low, high = offset + sum(min(r, 0) for r in reaches), offset + sum(max(r, 0) for r in reaches) + size
            if low < 0 or high > length:
                access, side = "write" if writes else "read", "before the start" if low < 0 else "past the end"
                raise Fault(
                    f"a {access} {side} of a tensor: it reaches bytes {low} to {high} of {name}, which has "
                    f"{length}; narrow the access, or pass a larger array"
                )
            if writes and not array.flags.writeable:
                raise ValueError(f"{name} is read-only, but the kernel writes to it")
        if (number, dtype) not in self._typed:
            tensor = self._tensors[number]
            typed = self._typed[number, dtype] = copy.copy(self._in_bytes[number])
            typed.tensor = dataclasses.replace(tensor, dtype=dtype)
        owner, offset = self._typed[number, dtype], offset + device * length
        if owner.memory and not whole_blocks:
            owner.memory.refine(owner.offset + offset, size)
        view = ViewData(owner, offset, down[0], across[0], (steps[0], steps[1]))
        view.is_remote = device != self._machine.layout.seat(self._machine.timeline.pipes.core)[0]
        return view

    def view(self, words: ViewWords, writes: bool) -> Elements:
        dtype, layout = dtype_of(words.code), vocabulary.name_in("Layout", words.layout)
        if layout not in _DIMENSIONS:
            raise Unseen(f"a GlobalTensor with Layout::{layout}")
        if min(words.shape) < 0:
            raise Fault(f"a GlobalTensor cannot have the shape {tuple(words.shape)}")
        down_dimensions, across_dimensions, adjacent = _DIMENSIONS[layout]
        if words.shape[adjacent] > 1 and words.stride[adjacent] != 1:
            raise Unseen(f"a Layout::{layout} GlobalTensor whose stride {adjacent} is {words.stride[adjacent]}, not 1")
        down, across = (
            _joined([(words.shape[at], words.stride[at]) for at in dimensions])
            for dimensions in (down_dimensions, across_dimensions)
        )
        if len(down) == len(across) == 1:
            return self.strided(words.pointer, dtype, down[0], across[0], writes)
        reaches = [stride * (extent - 1) for extent, stride in (*down, *across)]
        low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        if math.prod(words.shape) > np.iinfo(np.int32).max:
            raise Fault(f"a GlobalTensor of the shape {tuple(words.shape)} is larger than any tile")
        flat = self.strided(words.pointer + low * dtype.itemsize, dtype, (1, 0), (high - low + 1, 1), writes)
        return _Gathered(flat, _offsets(down)[:, None] + _offsets(across) - low)


def _joined(dimensions: Sequence[tuple[int, int]]) -> _Axis:
    """As few dimensions as reach the same elements."""
    if not all(extent for extent, _ in dimensions):
        return [(0, 0)]
    joined: _Axis = []
    for extent, stride in dimensions:
        if joined and joined[-1][1] == extent * stride:
            joined[-1] = joined[-1][0] * extent, stride
        elif extent > 1:
            joined.append((extent, stride))
    return joined or [(1, 0)]


def _offsets(axis: _Axis) -> Array:
    offsets = np.zeros(1, int)
    for extent, stride in axis:
        offsets = (offsets[:, None] + np.arange(extent) * stride).ravel()
    return offsets


class _Gathered(Elements):
    """A matrix that two strides cannot describe, as the offsets of its elements in one row."""

    tile = None

    def __init__(self, row: ViewData, offsets: Array) -> None:
        self._row, self._offsets, self.dtype = row, offsets, row.dtype
        self.rows, self.cols = offsets.shape

    def _in_row(self, part: Part) -> tuple[Array, Array]:
        offsets = self._offsets[index_of(part)]
        return np.zeros_like(offsets), offsets

    def load(self, part: Part) -> Array:
        return self._row.load(self._in_row(part))

    def store(self, part: Part, values: Array | np.generic) -> None:
        self._row.store(self._in_row(part), values)

    def contest(self, rows: Array, cols: Array) -> None:
        self._row.contest(*self._in_row((rows, cols)))

    def span(self, name: str, access: Access) -> Span:
        second = self._offsets[min(1, self.rows - 1), 0], self._offsets[0, min(1, self.cols - 1)]
        strides = tuple(int(offset - self._offsets[0, 0]) * self.dtype.itemsize for offset in second)
        return self._row.span(name, access)._replace(rows=self.rows, cols=self.cols, strides=strides)
