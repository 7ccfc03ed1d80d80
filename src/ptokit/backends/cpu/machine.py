"""The processor that code is generated for."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from ptokit.backends.cpu.llvm import llvm


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: frozenset[str]
    vector_bytes: int
    # Lane widths, in bytes, whose compress is left to LLVM: it has an instruction, or no table would help.
    native_compress: tuple[int, ...] = ()

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and "avx512f" not in self.features else 32

    @property
    def system(self) -> str:
        return "windows" if "windows" in self.triple else "macos" if "apple" in self.triple else "linux"

    def has_masked_moves(self, itemsize: int) -> bool:
        return "avx512bw" in self.features or ("avx2" in self.features and itemsize >= 4)

    def describe(self) -> str:
        return repr(self._replace(features=sorted(self.features)))  # type: ignore[arg-type]


_SSE4 = frozenset(("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"))
_AVX2 = _SSE4 | {"avx", "avx2", "bmi", "bmi2", "fma", "f16c", "lzcnt", "movbe"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
INSTRUCTION_SETS = {"sse4": ("x86-64-v2", _SSE4), "avx2": ("x86-64-v3", _AVX2), "avx512": ("x86-64-v4", _AVX512)}


def describe_machine(triple: str, cpu: str, features: frozenset[str]) -> Machine:
    if features >= _AVX512:
        return Machine(triple, cpu, features, 64, (1, 2, 4, 8) if "avx512vbmi2" in features else (4, 8))
    has_shuffle = "ssse3" in features or triple.startswith(("aarch64", "arm64"))
    return Machine(triple, cpu, features, 32 if "avx2" in features else 16, () if has_shuffle else (1, 2, 4, 8))


@functools.cache
def host_features() -> dict[str, bool]:
    try:
        return dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot list an Apple processor's. Its name implies them.
        return {}


@functools.cache
def host(isa: str | None = None) -> Machine:
    """This processor, held to `isa` or else to $PTOKIT_ISA if either is given."""
    isa = isa or os.environ.get("PTOKIT_ISA") or "native"
    present = frozenset(name for name, enabled in host_features().items() if enabled)
    # LLVM loads COFF with 32-bit relocations that overflow, so Windows gets ELF objects too.
    triple = llvm.get_process_triple() + ("-elf" if os.name == "nt" else "")
    if isa == "native":
        return describe_machine(triple, llvm.get_host_cpu_name(), present)
    if isa not in INSTRUCTION_SETS:
        raise ValueError(f"the instruction set must be native, {', '.join(INSTRUCTION_SETS)}, not {isa!r}")
    cpu, features = INSTRUCTION_SETS[isa]
    if not features <= present:
        raise ValueError(f"this processor cannot run {isa}: it lacks {', '.join(sorted(features - present))}")
    return describe_machine(triple, cpu, features)
