"""Run the CUDA back end with no GPU: its own launch code, a mock driver, and its generated source on host threads."""

import contextlib
import ctypes
import functools
import importlib.util
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from ptokit.backends.cuda import CudaError, nvrtc
from ptokit.backends.cuda import driver as real_driver
from support.emulator.driver import Driver

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("cuda"), reason="the cuda extra is not installed")


@functools.cache
def has_real_driver():
    """The answer from before the mock was loaded under the same name."""
    with contextlib.suppress(OSError):
        return bool(ctypes.CDLL("libcuda.so.1"))
    return False


def why_no_gpu():
    try:
        real_driver.start() if has_real_driver() else None
    except CudaError as error:
        return str(error)
    return None if has_real_driver() else "there is no NVIDIA GPU"


def why_no_emulator():
    if not importlib.util.find_spec("cuda"):
        return "the cuda extra is not installed"
    if sys.platform != "linux" or not shutil.which("g++"):
        return "the emulator needs Linux and g++"
    return "the mock driver cannot share a process with the real one" if has_real_driver() else None


@functools.cache
def _installed():
    folder = tempfile.TemporaryDirectory()
    return Driver(Path(folder.name)), folder


@contextlib.contextmanager
def emulated():
    """Within this, backend="cuda" runs on the mock. Sanitizer reports, leaks and lost contexts are raised."""
    mock, folder = _installed()
    mock.reset()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PTOKIT_CACHE_DIR", folder.name)
        patch.setattr(nvrtc, "compile_source", lambda source, _: nvrtc.Compiled(source.encode() + b"\0", "", ""))
        try:
            yield mock
        finally:
            mock.unplug()
            real_driver.start.cache_clear()
            if mock.problems:
                raise mock.problems[0]
    assert not mock.allocations, "device memory leaked"
    assert not mock.contexts, "a context was left current"
