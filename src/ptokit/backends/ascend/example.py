"""The example that an export carries: inputs, and what the simulator made of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptokit import ir
from ptokit.backends.sim import Simulation
from ptokit.dtypes import BF16, F16, F32, U8, Array, DType, is_float
from ptokit.isa.enums import AtomicType
from ptokit.isa.traits import Trait
from ptokit.passes.scheduling.pipes import is_atomic

# An output starts as this byte, so that one which the device never writes cannot pass.
_UNWRITTEN = 0xA5
_TOLERANCES = {F32: 2.0**-15, F16: 2.0**-7, BF16: 2.0**-4}


class Allocation(NamedTuple):
    """Tensors that share memory, each with its offset in bytes. `after` is None if the kernel writes none."""

    offsets: dict[ir.Tensor, int]
    before: Array
    after: Array | None


class Example(NamedTuple):
    cores: int
    values: dict[ir.Tensor | ir.Expr, Any]
    allocations: list[Allocation]
    tolerances: dict[ir.Tensor, float]  # For each tensor that is written.

    def data(self) -> bytes:
        parts = (part for allocation in self.allocations for part in allocation[1:] if part is not None)
        return b"".join(part.tobytes() for part in parts)


def _adds(step: ir.Statement) -> bool:
    return is_atomic(step) or (isinstance(step, ir.Call) and step.arguments.get("atomic") is AtomicType.AtomicAdd)


def _inexact_types(program: ir.Program) -> set[DType]:
    calls = (step for step in ir.walk(program.body) if isinstance(step, ir.Call))
    return {
        dtype
        for call in calls
        if call.form.ulps or _adds(call) or Trait.INEXACT_ON_CHIP in call.form.traits
        if is_float(dtype := call.arguments[call.form.operands[0].name].dtype)
    }


def _tolerance(dtype: DType, inexact: set[DType]) -> float:
    return max(_TOLERANCES.get(each, 0.0) for each in (dtype, *inexact)) if inexact and is_float(dtype) else 0.0


def _read_tensors(program: ir.Program) -> set[ir.Tensor]:
    return {
        effect.buffer.tensor
        for step in ir.walk(program.body)
        for effect in ir.effects(step)
        if isinstance(effect.buffer, ir.View) and (effect.reads or _adds(step))
    }


def _laid_out(arrays: dict[ir.Tensor, Array]) -> tuple[dict[ir.Tensor, int], Array]:
    """A copy of the bytes that some arrays cover, and where each lies in it."""
    if len(arrays) > 1 and not all(array.flags.c_contiguous for array in arrays.values()):
        names = " and ".join(tensor.name for tensor in arrays)
        raise ValueError(f"{names} may overlap and one is written, so an export needs each to be C-contiguous")
    first = min(array.ctypes.data for array in arrays.values())
    offsets = {tensor: array.ctypes.data - first for tensor, array in arrays.items()}
    memory = np.zeros(max(offsets[tensor] + array.nbytes for tensor, array in arrays.items()), U8)
    for tensor, array in arrays.items():
        _within(memory, offsets[tensor], array)[...] = array
    return offsets, memory


def _within(memory: Array, offset: int, like: Array) -> Array:
    return memory[offset : offset + like.nbytes].view(like.dtype).reshape(like.shape)


def simulated_example(simulation: Simulation, cores: int, given: Sequence[Any]) -> Example:
    program = simulation.program
    passed = [parameter for parameter in program.parameters if not isinstance(parameter, ir.Workspace)]
    values = dict(zip(passed, given, strict=True))
    written, read = ir.written_tensors(program).intersection(passed), _read_tensors(program)
    changing = {tensor.memory for tensor in written}
    groups: dict[object, dict[ir.Tensor, Array]] = {}
    for tensor, array in values.items():
        if isinstance(tensor, ir.Tensor):
            groups.setdefault(tensor.memory if tensor.memory in changing else tensor, {})[tensor] = array
    allocations = []
    for arrays in groups.values():
        offsets, memory = _laid_out(arrays)
        is_written = not written.isdisjoint(arrays)
        if is_written and read.isdisjoint(arrays):
            memory[:] = _UNWRITTEN
        values.update({tensor: _within(memory, offsets[tensor], array) for tensor, array in arrays.items()})
        allocations.append(
            Allocation(offsets, memory.copy(), memory) if is_written else Allocation(offsets, memory, None)
        )
    simulation(cores, *values.values())
    inexact = _inexact_types(program)
    return Example(cores, values, allocations, {tensor: _tolerance(tensor.dtype, inexact) for tensor in written})
