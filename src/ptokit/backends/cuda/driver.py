"""Devices and streams, through NVIDIA's driver API. Every return code is checked."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from ptokit import forks
from ptokit.backends.cuda import nvrtc
from ptokit.backends.cuda.errors import CudaError, bindings
from ptokit.device_arrays import LEGACY_STREAM

_NEEDS_DRIVER = "the CUDA back end needs an NVIDIA GPU and its driver"
_POOL_KEEPS = 1 << 30  # Bytes.
_started_in: int | None = None  # A process's number.


def failure(name: str, status: Any) -> Exception:
    kind = MemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else CudaError
    return kind(f"{name} failed with {status.name}")


def call(name: str, *arguments: Any) -> Any:
    """The result of a driver function, if it has one."""
    status, *results = getattr(bindings("driver"), name)(*arguments)
    if status:
        raise failure(name, status)
    return results[0] if results else None


@functools.cache
def start() -> None:
    global _started_in
    # A child inherits the driver's locks without its threads, so any call of the driver might hang there.
    if _started_in not in (None, os.getpid()):
        raise CudaError('CUDA cannot be used after a fork of a process that has used it; start processes by "spawn"')
    bindings("driver")
    with forks.compiling:
        try:
            call("cuInit", 0)
        except RuntimeError as error:
            raise CudaError(f"{_NEEDS_DRIVER}; install it from nvidia.com/drivers ({error})") from error
        _started_in = os.getpid()
    # A driver runs machine code from any compiler of its own major version, or of an earlier one.
    release, compiler = call("cuDriverGetVersion"), nvrtc.version()[0]
    if release // 1000 < compiler:
        raise CudaError(
            f"NVRTC {compiler} needs a driver for CUDA {compiler}, but this one is for CUDA {release // 1000}."
            f"{release % 1000 // 10}; update it or, for a driver for CUDA 12, install the extra ptokit[cuda12]"
        )


class Device(NamedTuple):
    ordinal: int
    context: Any  # The primary one, which torch, CuPy and JAX use too. It is kept for the life of the process.
    architecture: int
    processors: int
    shared_bytes: int  # The most that one block may ask for.


@functools.cache
def device(ordinal: int) -> Device:
    start()
    handle, names = call("cuDeviceGet", ordinal), bindings("driver").CUdevice_attribute
    major, minor, processors, shared = (
        call("cuDeviceGetAttribute", getattr(names, f"CU_DEVICE_ATTRIBUTE_{name}"), handle)
        for name in (
            "COMPUTE_CAPABILITY_MAJOR",
            "COMPUTE_CAPABILITY_MINOR",
            "MULTIPROCESSOR_COUNT",
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
        )
    )
    return Device(ordinal, call("cuDevicePrimaryCtxRetain", handle), 10 * major + minor, processors, shared)


@functools.cache
def _pool(ordinal: int) -> Any:
    """The default pool gives all its free memory back at each wait, and its settings are not ptokit's to change."""
    api = bindings("driver")
    properties = api.CUmemPoolProps()
    properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type, properties.location.id = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, ordinal
    pool, threshold = call("cuMemPoolCreate", properties), api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call("cuMemPoolSetAttribute", pool, threshold, api.cuuint64_t(_POOL_KEEPS))
    return pool


forks.in_child(start.cache_clear)
forks.in_child(device.cache_clear)


def current_device() -> int:
    """The device that this thread last chose in any library, or else the first."""
    start()
    return int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0


class Queue:
    """A stream of a device whose context is current."""

    def __init__(self, gpu: Device, stream: int, cleanup: contextlib.ExitStack) -> None:
        self.device, self.stream, self._cleanup = gpu, stream, cleanup

    @property
    def capturing(self) -> bool:
        return bool(call("cuStreamIsCapturing", self.stream))

    def allocate(self, size: int) -> int:
        """Memory that lasts until the stream reaches the end of the `opened` block."""
        address = int(call("cuMemAllocFromPoolAsync", max(size, 1), _pool(self.device.ordinal), self.stream))
        self._cleanup.push(functools.partial(_release, "cuMemFreeAsync", (address, self.stream)))
        return address

    def zeros(self, size: int) -> int:
        address = self.allocate(size)
        call("cuMemsetD8Async", address, 0, size, self.stream)
        return address

    def upload(self, target: int, source: int, size: int) -> None:
        call("cuMemcpyHtoDAsync", target, source, size, self.stream)

    def download(self, target: int, source: int, size: int) -> None:
        call("cuMemcpyDtoHAsync", target, source, size, self.stream)
        self.synchronise()

    def synchronise(self) -> None:
        call("cuStreamSynchronize", self.stream)


def _release(name: str, arguments: tuple[Any, ...], raised: type[BaseException] | None, *details: Any) -> None:
    """After a launch has aborted every call fails, and the first failure is the one to show."""
    with contextlib.suppress(CudaError) if raised else contextlib.nullcontext():
        call(name, *arguments)


@contextlib.contextmanager
def opened(ordinal: int, stream: int = LEGACY_STREAM) -> Iterator[Queue]:
    gpu = device(ordinal)
    with contextlib.ExitStack() as cleanup:
        call("cuCtxPushCurrent", gpu.context)
        cleanup.push(functools.partial(_release, "cuCtxPopCurrent", ()))
        yield Queue(gpu, stream, cleanup)
