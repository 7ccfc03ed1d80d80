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
_ROUNDS, _CALLS = 100, 50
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


def report(calls: dict[str, Callable[[], object]], launches: ctypes.c_long) -> list[float]:
    """Each call's best time. They take turns, so that a busy spell of the machine falls on all alike."""
    counts = []
    for call in calls.values():
        call(), call()
        launches.value = 0
        call()
        counts.append(launches.value)
    rounds = [[1e6 * timeit.timeit(call, number=_CALLS) / _CALLS for call in calls.values()] for _ in range(_ROUNDS)]
    columns = list(zip(*rounds, strict=True))
    print(f"{'':52} launches  best µs  median µs")
    for label, count, times in zip(calls, counts, columns, strict=True):
        print(f"{label:52} {count:8} {min(times):8.1f} {statistics.median(times):10.1f}")
    return [min(times) for times in columns]


def top_k(x: object, k: int, largest: bool) -> Callable[[], object]:
    return lambda: ptokit.topk(x, k, largest=largest)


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
        cases = {
            case.describe(): top_k(
                torch.empty(case.shape, dtype=getattr(torch, case.dtype)), case.k, case.call == "topk"
            )
            for case in CASES
            if case.call in ("topk", "smallest")
        }
        x, lengths = torch.empty(8, 128256), torch.full((8,), 100_000)
        watched = torch.empty_like(x, requires_grad=True)
        others = {
            "ptokit.torch.topk, 8 × 128256": lambda: pt.topk(x, 50),
            "topk with lengths on the GPU, 8 × 128256": lambda: ptokit.topk(x, 50, lengths=lengths),
            "topk with a gradient, 8 × 128256": lambda: ptokit.topk(watched, 50),
            "five quantiles, 8 × 128256": lambda: ptokit.quantile(x, QUANTILES),
        }
        worst = max(report(cases | others, launches)[: len(cases)])
    print(f"top-k: the slowest case takes {worst:.1f} µs of host time at best; the target is {TARGET}")
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
