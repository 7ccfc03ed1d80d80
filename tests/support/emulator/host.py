"""Build generated CUDA source for the host, and run it there under a sanitizer."""

import ctypes
import hashlib
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
THREAD, ADDRESS = "thread", "address,undefined,float-cast-overflow"
COUNTING = "kernel-address"  # No sanitizer, but runner.cpp is told of every read.
_COUNTING_OPTIONS = (
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-stack=0",
    "--param=asan-globals=0",
    "-Wl,--defsym=__asan_handle_no_return=__asan_store1_noabort",
)
_TRAPPED = 3
_SECONDS = 300
_ENVIRONMENT = {"TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0", "ASAN_OPTIONS": "detect_leaks=0"}


class Trapped(Exception):
    """The kernel aborted its launch."""


def compile_cpp(*arguments, source=None):
    done = subprocess.run(["g++", "-std=c++17", *map(str, arguments)], input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class Host:
    def __init__(self, folder):
        self.folder = folder
        self.runner = folder / "runner.o"
        compile_cpp("-O1", "-c", HERE / "runner.cpp", "-o", self.runner)

    def build(self, source, sanitizer):
        """The program for a source with one kernel, and the number of that kernel's parameters."""
        entry, parameters = re.search(
            r"__global__ void __launch_bounds__\(\d+, \d+\) (\w+)\((.*?)\) {", source, re.S
        ).groups()
        program = self.folder / hashlib.sha256((sanitizer + source).encode()).hexdigest()
        if not program.exists():
            ending = f"void shim::run_kernel(const Word* words) {{ call(pto::{entry}, words); }}\n"
            options = _COUNTING_OPTIONS if sanitizer == COUNTING else ("-fno-sanitize-recover=all", "-g1")
            checks = (f"-fsanitize={sanitizer}", *options, "-ffp-contract=off")
            inputs = (self.runner, "-include", HERE / "shim.h", "-x", "c++", "-")
            compile_cpp(*checks, *inputs, "-o", program, source=source + ending)
        return program, parameters.count(",") + 1


def run(program, blocks, threads, shared_bytes, resident, words, regions):
    """`regions` maps addresses in this process to sizes. Words that point into one are moved along with it.

    Returns the bytes that were read of each region, if the program was built for COUNTING.
    """
    job = struct.pack(f"{6 + len(words)}Q", blocks, threads, shared_bytes, resident, len(words), len(regions), *words)
    job += b"".join(struct.pack("2Q", at, size) + ctypes.string_at(at, size) for at, size in regions.items())
    done = subprocess.run([program], input=job, capture_output=True, timeout=_SECONDS, env=os.environ | _ENVIRONMENT)
    if done.returncode == _TRAPPED:
        raise Trapped
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr.decode()[:4000]}"
    memory, read = done.stdout, {}
    for at, size in regions.items():
        if memory[:size] != ctypes.string_at(at, size):
            ctypes.memmove(at, memory, size)
        read[at], memory = int.from_bytes(memory[size : size + 8], sys.byteorder), memory[size + 8 :]
    return read
