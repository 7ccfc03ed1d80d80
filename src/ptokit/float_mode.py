"""Run Python and NumPy code in IEEE 754's default mode: subnormals kept, and rounding to nearest.

The mode belongs to a thread, and another library may have changed it, as `torch.set_flush_denormal` does. Native
kernels set it for themselves.
"""

import contextlib
import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# From its bits, because even a literal is read as 0 by a thread that flushes subnormals.
_LEAST_SUBNORMAL: float = struct.unpack("<d", struct.pack("<q", 1))[0]


def is_default() -> bool:
    """Only rounding to nearest, without flushing, takes the first product up and the second one down to 0."""
    return _LEAST_SUBNORMAL * 0.75 > _LEAST_SUBNORMAL * 0.25


def in_default_float_mode(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """A decorator. The caller's mode is back in place when the function ends."""

    @functools.wraps(function)
    def guarded(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        if is_default():
            return function(*args, **kwargs)
        with _default_mode():
            return function(*args, **kwargs)

    return guarded


if sys.platform == "win32":
    _FLUSHING_AND_ROUNDING = 0x0300_0300  # _MCW_DN | _MCW_RC. The default of both is 0.

    @contextlib.contextmanager
    def _default_mode() -> Iterator[None]:
        control = ctypes.cdll.ucrtbase._controlfp
        saved = control(0, 0)
        try:
            control(0, _FLUSHING_AND_ROUNDING)
            yield
        finally:
            control(saved, _FLUSHING_AND_ROUNDING)

else:
    _libc = ctypes.PyDLL(None)
    _Environment = ctypes.c_uint64 * 8  # Room for any system's fenv_t.
    _FE_DFL_ENV = _libc._FE_DFL_ENV if sys.platform == "darwin" else ctypes.c_void_p(-1)

    @contextlib.contextmanager
    def _default_mode() -> Iterator[None]:
        saved = _Environment()
        _libc.fegetenv(saved)
        try:
            _libc.fesetenv(_FE_DFL_ENV)
            yield
        finally:
            _libc.fesetenv(saved)
