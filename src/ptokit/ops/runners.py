"""Start the library's kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.backends import cache
from ptokit.lang import Kernel
from ptokit.lang.arguments import Role, TensorType
from ptokit.ops.plans import Runner

_loaded: dict[tuple[Any, ...], ir.Launch] = {}
_ARRAY = np.ndarray


def run_on_cpu(kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
    """Skips the checks of `Kernel.run`, which would be most of a small call."""
    cpu_launch(kernel, arguments, constants)(cores, *arguments)


def cpu_launch(kernel: Kernel, arguments: tuple[Any, ...], constants: dict[str, Any]) -> ir.Launch:
    key = (kernel, *constants.values(), *[(a.dtype, a.ndim) for a in arguments if type(a) is _ARRAY])
    launch = _loaded.get(key)
    if launch is None:
        launch = _loaded[key] = _load(kernel, arguments, constants)
    return launch


def _load(kernel: Kernel, arguments: tuple[Any, ...], constants: dict[str, Any]) -> ir.Launch:
    from ptokit.backends import cpu

    return cpu.load_keyed(*keyed_program(kernel, arguments, constants))


def keyed_program(
    kernel: Kernel, arguments: tuple[Any, ...], constants: dict[str, Any]
) -> tuple[str, Callable[[], ir.Program]]:
    """A key for the compile cache, and the way to the IR for when that misses."""
    names = [name for name, role in kernel.roles.items() if role is not Role.CONST]
    known = constants | {
        name: TensorType(value.dtype, value.ndim, number)
        for number, (name, value) in enumerate(zip(names, arguments, strict=True))
        if kernel.roles[name] is Role.TENSOR
    }
    # All that these kernels inline or capture is in ptokit's source, so that stands in for their IR.
    source = cache.fingerprint("lang", "kernels")
    key = f"{source} {kernel.function.__module__}.{kernel.function.__qualname__} {known}"
    return key, lambda: kernel.translate(known, None)


def _run_checked(options: dict[str, Any], kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
    kernel.run(*arguments, cores=cores, **constants, **options)


def checked_runner(backend: str, **options: Any) -> Runner:
    """Goes through `Kernel.run`, and so takes its `target` and the back end's options."""
    return functools.partial(_run_checked, {"backend": backend, **options})
