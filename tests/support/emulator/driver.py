"""A stand-in for libcuda, beneath NVIDIA's real Python bindings. Device memory is host memory.

It is written from the driver's documentation, so it shows that the calls are well formed and in a legal order, and
not that a real driver accepts them.
"""

import collections
import ctypes
import inspect
import threading
from ctypes import c_int, c_size_t, c_uint64

import numpy as np

from support.emulator import host

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE, INVALID_CONTEXT = 1, 2, 100, 101, 201
NOT_FOUND, LAUNCH_FAILED, TOO_LARGE, CAPTURE_UNSUPPORTED = 500, 719, 720, 900
PROCESSORS, BLOCKS_PER_PROCESSOR, SHARED_BYTES = 3, 2, 99 * 1024
_ATTRIBUTES = {75: 9, 76: 0, 16: PROCESSORS, 97: SHARED_BYTES}
_MAX_DYNAMIC_SHARED, _RELEASE_THRESHOLD = 8, 4
_DEVICES = 2
_FIRST_CONTEXT = 0x1000
_NEED_NO_CONTEXT = ("cuInit", "cuDriver", "cuDevice", "cuCtxGetCurrent", "cuCtxPush")
_NARROW = {"ordinal", "attribute", "flags", "value", "blocks", "threads", "shared", "gy", "gz", "by", "bz"}
_LOOKUP = """
extern "C" {
void* (*resolve)(const char*);
int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int* status) {
  *function = resolve(name);
  if (status) *status = *function ? 0 : 1;
  return 0;
}
}
"""


class Driver:
    """Its `cu` methods are the API. Until `reset`, and after `unplug`, it has no device."""

    def __init__(self, folder):
        self.host = host.Host(folder)
        self.kernels, self.limits, self._callbacks = [], {}, {}
        self.pools = []
        self.reset()
        self.unplug()
        library = folder / "libcuda.so.1"
        host.compile_cpp(
            "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c++", "-", "-o", library, source=_LOOKUP
        )
        self._library = ctypes.CDLL(str(library))
        self._resolver = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(self._resolve)
        ctypes.c_void_p.in_dll(self._library, "resolve").value = ctypes.cast(self._resolver, ctypes.c_void_p).value

    def reset(self):
        self.plugged, self.sanitizer, self.version = True, host.THREAD, 13000
        self.calls, self.launches, self.problems, self._stacks = [], [], [], collections.defaultdict(list)
        self.allocations, self.lent, self.failures = {}, {}, {}
        self.captured, self.aborted = None, False
        self.bytes_read = collections.Counter()  # By allocation, if the sanitizer is host.COUNTING.

    @property
    def contexts(self):
        """The calling thread's."""
        return self._stacks[threading.get_ident()]

    def unplug(self):
        self.plugged = False

    def lend(self, address, size, owner):
        """Let kernels reach memory that an array library holds."""
        self.lent[address] = size, owner

    def _resolve(self, symbol):
        name = symbol.decode()
        if name == "cuGetProcAddress":  # CUDA 12's bindings look it up through itself.
            return ctypes.cast(self._library.cuGetProcAddress_v2, ctypes.c_void_p).value
        if not name.startswith("cu") or not hasattr(self, name):
            return None
        if name not in self._callbacks:
            kinds = [c_int if p in _NARROW else c_uint64 for p in inspect.signature(getattr(self, name)).parameters]
            self._callbacks[name] = ctypes.CFUNCTYPE(c_int, *kinds)(lambda *arguments: self._call(name, arguments))
        return ctypes.cast(self._callbacks[name], ctypes.c_void_p).value

    def _call(self, name, arguments):
        self.calls.append(name)
        if not self.plugged:
            return NO_DEVICE
        if not self.contexts and not name.startswith(_NEED_NO_CONTEXT):
            return INVALID_CONTEXT
        if name in self.failures:
            return self.failures[name]
        try:
            return getattr(self, name)(*arguments) or 0
        except Exception as problem:  # It cannot cross the C frames, so the fixture raises it.
            self.problems.append(problem)
            return LAUNCH_FAILED

    def _in_order(self, work):
        if self.captured is None:
            work()
        else:
            self.captured.append(work)

    def cuInit(self, flags):
        return INVALID_VALUE if flags else 0

    def cuDriverGetVersion(self, result):
        c_int.from_address(result).value = self.version

    def cuDeviceGet(self, result, ordinal):
        c_int.from_address(result).value = ordinal
        return 0 if 0 <= ordinal < _DEVICES else INVALID_DEVICE

    def cuDeviceGetAttribute(self, result, attribute, ordinal):
        c_int.from_address(result).value = _ATTRIBUTES[attribute]

    def cuDevicePrimaryCtxRetain(self, result, ordinal):
        c_uint64.from_address(result).value = _FIRST_CONTEXT + ordinal

    def cuCtxGetCurrent(self, result):
        c_uint64.from_address(result).value = self.contexts[-1] if self.contexts else 0

    def cuCtxGetDevice(self, result):
        c_int.from_address(result).value = self.contexts[-1] - _FIRST_CONTEXT

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self, result):
        c_uint64.from_address(result).value = self.contexts.pop()

    def cuModuleLoadData(self, result, image):
        """The tests' compiler hands on the source itself."""
        self.kernels.append((ctypes.string_at(image).decode(), self.contexts[-1]))
        c_uint64.from_address(result).value = len(self.kernels)

    def cuModuleGetFunction(self, result, module, name):
        c_uint64.from_address(result).value = module
        return 0 if f" {ctypes.string_at(name).decode()}(" in self.kernels[module - 1][0] else NOT_FOUND

    def cuFuncSetAttribute(self, function, attribute, value):
        self.limits[function] = value
        return 0 if attribute == _MAX_DYNAMIC_SHARED and value <= SHARED_BYTES else INVALID_VALUE

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, result, function, threads, size):
        c_int.from_address(result).value = BLOCKS_PER_PROCESSOR

    def cuStreamIsCapturing(self, stream, result):
        c_int.from_address(result).value = self.captured is not None

    def cuStreamSynchronize(self, stream):
        return CAPTURE_UNSUPPORTED if self.captured is not None else LAUNCH_FAILED if self.aborted else 0

    def cuMemPoolCreate(self, result, properties):
        pinned, handles, on_device, ordinal = (c_int * 4).from_address(properties)
        assert (pinned, handles, on_device) == (1, 0, 1)
        self.pools.append({"device": ordinal, "keeps": 0})
        c_uint64.from_address(result).value = len(self.pools)

    def cuMemPoolSetAttribute(self, pool, attribute, setting):
        assert attribute == _RELEASE_THRESHOLD
        self.pools[pool - 1]["keeps"] = c_uint64.from_address(setting).value

    def cuMemAllocFromPoolAsync(self, result, size, pool, stream):
        assert self.pools[pool - 1]["device"] == self.contexts[-1] - _FIRST_CONTEXT
        memory = np.full(size + 256, 0xA5, np.uint8)
        address = c_size_t.from_address(result).value = -(-memory.ctypes.data // 256) * 256
        self.allocations[address] = size, memory

    def cuMemFreeAsync(self, address, stream):
        if self.captured is not None:  # A graph keeps its own memory.
            self.lend(address, *self.allocations[address])
        del self.allocations[address]

    def _holds(self, address, size):
        return any(at <= address and address + size <= at + n for at, (n, _) in (self.allocations | self.lent).items())

    def cuMemsetD8Async(self, address, value, size, stream):
        assert self._holds(address, size)
        self._in_order(lambda: ctypes.memset(address, value & 0xFF, size))

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        assert self._holds(target, size)
        self._in_order(lambda: ctypes.memmove(target, source, size))

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        assert self._holds(source, size)
        self._in_order(lambda: ctypes.memmove(target, source, size))

    def cuLaunchKernel(self, function, blocks, gy, gz, threads, by, bz, shared, stream, parameters, extra):
        assert (gy, gz, by, bz, extra) == (1, 1, 1, 1, 0)
        # Not every block is resident, so a kernel that waits for all of them hangs here as it would on a GPU.
        return self._launch(function, blocks, threads, shared, stream, parameters, resident=min(blocks, 2))

    def cuLaunchCooperativeKernel(self, function, blocks, gy, gz, threads, by, bz, shared, stream, parameters):
        assert (gy, gz, by, bz) == (1, 1, 1, 1)
        if blocks > PROCESSORS * BLOCKS_PER_PROCESSOR:
            return TOO_LARGE
        return self._launch(function, blocks, threads, shared, stream, parameters, resident=blocks)

    def _launch(self, function, blocks, threads, shared, stream, parameters, resident):
        source, context = self.kernels[function - 1]
        if blocks < 1 or shared > self.limits.get(function, 48 * 1024) or context != self.contexts[-1]:
            return INVALID_VALUE
        program, count = self.host.build(source, self.sanitizer)
        words = [c_uint64.from_address(pointer).value for pointer in (c_uint64 * count).from_address(parameters)]
        self.launches.append({"device": context - _FIRST_CONTEXT, "stream": stream, "blocks": blocks, "words": words})
        known = self.allocations | self.lent
        regions = {at: size for at, (size, _) in known.items() if any(at <= word < at + size for word in words)}

        def work():
            try:
                self.bytes_read.update(host.run(program, blocks, threads, shared, resident, words, regions))
            except host.Trapped:
                self.aborted = True

        self._in_order(work)
