"""Kernels and the host code that launches them, as one .cu file that nvcc compiles by itself."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ptokit import ir
from ptokit.backends.cuda.codegen import Generated, checked_threads, generate
from ptokit.backends.cuda.launch import words_of
from ptokit.backends.cuda.prelude import prelude
from ptokit.backends.cuda.writer import Writer, comment, stored_as
from ptokit.backends.export_files import ascii_name, write_files
from ptokit.device_arrays import DeviceArray

_MOST_SHARED_BYTES = 227 * 1024  # On sm_90 and sm_100. The launcher's first call checks the GPU that it finds.
_HEADING = """\
// Build it with: nvcc -arch=sm_90 -c FILE
// Leave out --use_fast_math and -ftz=true, which flush subnormals. Narrow floats and bool are passed as their bits.

#include <cuda_runtime.h>
#include <stdio.h>
#include <string.h>
"""
_HOST_HELPERS = """\
#define PTO_TRY(call)                         \\
  do {                                        \\
    const cudaError_t status = (call);        \\
    if (status != cudaSuccess) return status; \\
  } while (0)

inline double double_from_bits(unsigned long long bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
"""


class Step(NamedTuple):
    """One launch. An array's `owner` is the name of the buffer that it is in, and its `address` the offset there."""

    program: ir.Program
    cores: int
    arguments: Sequence[Any]


def export(
    program: ir.Program,
    directory: str | os.PathLike[str],
    cores: int,
    values: Sequence[Any],
    threads: int | None = None,
) -> list[Path]:
    """Write a kernel with its launcher, and a function that launches it on arrays laid out as `values` are."""
    arguments = [
        DeviceArray(0, value.dtype, value.shape, value.strides, owner=p.name) if isinstance(p, ir.Tensor) else value
        for p, value in zip(program.parameters, values, strict=True)
    ]
    buffers = [argument for argument in arguments if isinstance(argument, DeviceArray)]
    return export_steps(
        program.name, directory, buffers, [Step(program, cores, arguments)], checked_threads(threads), reports=True
    )


def export_steps(
    name: str,
    directory: str | os.PathLike[str],
    buffers: Sequence[DeviceArray],
    steps: Sequence[Step],
    threads: int | None = None,
    reports: bool = False,
) -> list[Path]:
    stem, programs = ascii_name(name), dict.fromkeys(step.program for step in steps)
    kernels: dict[ir.Program, Generated] = {}
    for number, program in enumerate(programs):
        entry = f"ptokit_{stem}" if len(programs) == 1 else f"ptokit_{stem}_{number}_{ascii_name(program.name)}"
        kernels[program] = generate(program, threads, entry, reports)
        kernels[program].require_room(_MOST_SHARED_BYTES, "any GPU", program.location)
    host = Writer()
    for kernel in kernels.values():
        _launcher(host, kernel)
    _example(host, stem, buffers, steps, kernels)
    definitions = [kernel.definition for kernel in kernels.values()]
    parts = [
        _HEADING,
        prelude(),
        *definitions,
        _HOST_HELPERS,
        "namespace pto {\n",
        *host.lines,
        "\n}  // namespace pto\n",
    ]
    return write_files(directory, {f"{stem}.cu": "\n".join(parts)})


def _launcher(code: Writer, kernel: Generated) -> None:
    if sites := list(kernel.sites):
        code.line("// `report` is a zeroed Report on the device, or null to make a fault abort the launch. Its sites:")
    else:
        code.line("// `report` is not used. A fault aborts the launch.")
    for number, site in enumerate(sites, 1):
        place = f"{site.location.function}:{site.location.line}: " if site.location else ""
        code.line(comment(f"{number}: {place}{site.condition.message}"))
    listed = [
        "int cores",
        "cudaStream_t stream",
        *(f"{kind} {name}" for kind, name in kernel.parameters),
        "Report* report",
    ]
    with code.braces(f'extern "C" cudaError_t {kernel.entry}_launch(\n    ' + ",\n    ".join(listed) + ")"):
        code.line(f"const void* kernel = reinterpret_cast<const void*>({kernel.entry});")
        limit = f"cudaFuncAttributeMaxDynamicSharedMemorySize, {kernel.shared_bytes}"
        code.line(f"PTO_TRY(cudaFuncSetAttribute(kernel, {limit}));")
        code.line("u64* meeting = nullptr;")
        addresses = ", ".join(f"&{name}" for name in (*(name for _, name in kernel.parameters), "report", "meeting"))
        code.line(f"void* words[] = {{{addresses}}};")
        launch = f"(kernel, dim3(cores), dim3({kernel.threads}), words, {kernel.shared_bytes}, stream)"
        if not kernel.synchronises:
            code.line(f"return cudaLaunchKernel{launch};")
        else:
            code.line("PTO_TRY(cudaMallocAsync(&meeting, sizeof(u64), stream));")
            code.line("cudaError_t launched = cudaMemsetAsync(meeting, 0, sizeof(u64), stream);")
            code.line(f"if (launched == cudaSuccess) launched = cudaLaunchCooperativeKernel{launch};")
            code.line("const cudaError_t freed = cudaFreeAsync(meeting, stream);")
            code.line("return launched == cudaSuccess ? freed : launched;")
    code.line("")


def _example(
    code: Writer, stem: str, buffers: Sequence[DeviceArray], steps: Sequence[Step], kernels: dict[ir.Program, Generated]
) -> None:
    names = {buffer.owner: code.name(buffer.owner) for buffer in buffers}
    code.line("// The launches for the shapes that were exported. The caller provides these arrays on the device:")
    for buffer in buffers:
        strides = tuple(step // buffer.dtype.itemsize for step in buffer.strides)
        code.line(f"//   {names[buffer.owner]}: {buffer.dtype}, shape {buffer.shape}, strides {strides} in elements")
    listed = "".join(f"void* {name}, " for name in names.values())
    with code.braces(f'extern "C" cudaError_t ptokit_{stem}_run({listed}cudaStream_t stream)'):
        for step in steps:
            words = [word for argument in step.arguments for word in _spelled(argument, names)]
            call = ", ".join([str(step.cores), "stream", *words, "nullptr"])
            code.line(f"PTO_TRY({kernels[step.program].entry}_launch({call}));")
        code.line("return cudaSuccess;")


def _spelled(argument: Any, names: dict[str, str]) -> list[str]:
    if isinstance(argument, DeviceArray):
        offset = argument.address // argument.dtype.itemsize
        start = f"static_cast<{stored_as(argument.dtype)}*>({names[argument.owner]})" if argument.owner else "nullptr"
        return [f"{start} + {offset}" if offset else start, *map(str, words_of([argument])[1:])]
    if isinstance(argument, float):
        return [f"double_from_bits({int.from_bytes(struct.pack('>d', argument)):#x}ull)"]
    return [str(int(argument)) if abs(argument) < 1 << 31 else f"i64({argument % (1 << 64):#x}ull)"]
