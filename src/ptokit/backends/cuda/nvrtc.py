"""Compile CUDA C++ to machine code. This needs no GPU and no driver."""

import functools
from typing import Any, NamedTuple

from ptokit import forks
from ptokit.backends.cuda.errors import INSTALL, CudaError, bindings

_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--ptxas-options=--verbose")
_FIRST_WITH_CACHE = (12, 9)  # NVRTC's own cache would start the driver, and ptokit has one anyway.


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str
    log: str  # With the assembler's count of registers and spills.


def _call(name: str, *arguments: Any) -> list[Any]:
    status, *results = getattr(bindings("nvrtc"), name)(*arguments)
    if status:
        raise CudaError(f"{name} failed with {status.name}")
    return list(results)


@functools.cache
def version() -> tuple[int, int]:
    module = bindings("nvrtc")
    try:
        with forks.compiling:  # This loads the library.
            module.nvrtcVersion()
    except RuntimeError as error:
        raise CudaError(f"the CUDA back end needs NVIDIA's compiler, NVRTC; {INSTALL}") from error
    major, minor = _call("nvrtcVersion")
    return major, minor


def _fetch(what: str, program: Any) -> bytes:
    content = bytearray(*_call(f"nvrtcGet{what}Size", program))
    _call(f"nvrtcGet{what}", program, content)
    return bytes(content)


def compile_source(source: str, architecture: int) -> Compiled:
    """`architecture` is the compute capability times ten, such as 90."""
    release = ".".join(map(str, version()))
    if architecture not in _call("nvrtcGetSupportedArchs")[0]:
        raise CudaError(f"NVRTC {release} cannot compile for this GPU, an sm_{architecture}")
    options = [*_OPTIONS, f"--gpu-architecture=sm_{architecture}"]
    if version() >= _FIRST_WITH_CACHE:
        options.append("--no-cache")
    with forks.compiling:
        return _compiled(source, [option.encode() for option in options], release)


def _compiled(source: str, options: list[bytes], release: str) -> Compiled:
    (program,) = _call("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = bindings("nvrtc").nvrtcCompileProgram(program, len(options), options)
        log = _fetch("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
        if status:
            raise CudaError(f"NVRTC {release} failed with {status.name}:\n{log}")
        return Compiled(_fetch("CUBIN", program), _fetch("PTX", program).rstrip(b"\0").decode(), log)
    finally:
        _call("nvrtcDestroyProgram", program)
