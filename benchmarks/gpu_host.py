"""The host's time for a call on a CUDA tensor, with a driver that does nothing. It needs Linux and g++, and no GPU.

The public function, NVIDIA's Python bindings and torch's CPU allocator are real. The tensor is a CPU tensor that says
it is on a GPU. So this leaves out the driver's own time for each launch, and has stand-ins for torch's CUDA allocator
and for its answers about the device and the stream.
"""

import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

from workloads import CASES, QUANTILES

import ptokit
from ptokit.backends.cuda import nvrtc

TARGET = 20  # Microseconds, for a top-k.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_DRIVER = """
#include <cstring>
extern "C" {
long launches;
static int nothing() { return 0; }
static int launch() { return ++launches, 0; }
static int version(int* result) { return *result = 13000, 0; }
static int attribute(int* result, int which) {  // An H100's.
  return *result = which == 75 ? 9 : which == 16 ? 132 : which == 97 ? 227 * 1024 : 0, 0;
}
int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int* status) {
  *function = !strcmp(name, "cuGetProcAddress") ? (void*)cuGetProcAddress_v2
    : !strcmp(name, "cuDriverGetVersion") ? (void*)version
    : !strcmp(name, "cuDeviceGetAttribute") ? (void*)attribute
    : !strcmp(name, "cuLaunchKernel") ? (void*)launch : (void*)nothing;
  if (status) *status = 0;
  return 0;
}
}
"""


def idle_driver(folder: Path) -> ctypes.c_long:
    """Load it, and return its count of launches. No kernel is compiled, and the usual cache is left alone."""
    library = folder / "libcuda.so.1"
    command = ["g++", "-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c++", "-", "-o", str(library)]
    subprocess.run(command, input=_DRIVER.encode(), check=True)
    os.environ["PTOKIT_CACHE_DIR"] = str(folder)
    vars(nvrtc)["compile_source"] = lambda *_: nvrtc.Compiled(b"\0", "", "")
    return ctypes.c_long.in_dll(ctypes.CDLL(str(library)), "launches")


def report(label: str, call: Callable[[], object], launches: ctypes.c_long) -> float:
    call(), call()
    launches.value = 0
    micros = 1e6 * statistics.median(timeit.repeat(call, number=20, repeat=51)) / 20
    print(f"{label:72} launches: {launches.value / (20 * 51):.0f} {micros:6.1f} µs", flush=True)
    return micros


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        launches = idle_driver(Path(folder))
        libc = ctypes.CDLL(None)  # As torch's CUDA allocator does, malloc is to keep what is freed.
        libc.mallopt(_M_MMAP_MAX, 0), libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        import torch

        import ptokit.torch as pt

        stand_ins = {"is_cuda": True, "get_device": lambda _: 0, "__dlpack_device__": lambda _: (2, 0)}
        for name, value in stand_ins.items():
            setattr(torch.Tensor, name, value)
        torch._C._cuda_getCurrentRawStream = lambda _: 0
        times = []
        for case in (case for case in CASES if case.call in ("topk", "smallest")):
            x, k, largest = torch.empty(case.shape, dtype=getattr(torch, case.dtype)), case.k, case.call == "topk"
            times.append(report(case.describe(), lambda: ptokit.topk(x, k, largest=largest), launches))  # noqa: B023
        x, lengths = torch.empty(8, 128256), torch.full((8,), 100_000)
        watched = torch.empty_like(x, requires_grad=True)
        for label, call in {
            "ptokit.torch.topk": lambda: pt.topk(x, 50),
            "topk with a gradient": lambda: ptokit.topk(watched, 50),
            "topk with lengths on the GPU": lambda: ptokit.topk(x, 50, lengths=lengths),
            "five quantiles": lambda: ptokit.quantile(x, QUANTILES),
        }.items():
            report(f"{label}, 8 × 128256 float32", call, launches)
    print(f"top-k: at most {max(times):.1f} µs of host time; the target is {TARGET}")
    return int(max(times) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
