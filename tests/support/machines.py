"""Processors to compile for, and those whose code this one can also run."""

import pytest

from ptokit.backends.cpu.machine import INSTRUCTION_SETS, describe_machine, host

X86 = "x86_64-unknown-linux-gnu"
AVX2 = describe_machine(X86, *INSTRUCTION_SETS["avx2"])
AVX512 = describe_machine(X86, *INSTRUCTION_SETS["avx512"])
VBMI2 = describe_machine(X86, "icelake-server", AVX512.features | {"avx512vbmi2"})
AVX_VNNI = describe_machine(X86, "alderlake", AVX2.features | {"avxvnni"})
ZEN4 = describe_machine(X86, "znver4", VBMI2.features | {"avx512vnni", "avx512bf16"})
AARCH64 = describe_machine("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))
NEOVERSE = describe_machine(AARCH64.triple, "neoverse-n1", AARCH64.features | {"dotprod"})


def runnable(name):
    if name == "512 bits":  # AVX-512's vector code, which LLVM splits to fit whatever processor this is.
        return host()._replace(vector_bytes=64, native_compress=(1, 2, 4, 8))
    if name == "avxvnni":
        if name not in host().features:
            pytest.skip("this processor lacks AVX-VNNI")
        return host("avx2")._replace(features=AVX_VNNI.features)
    try:
        return host(name)
    except ValueError as error:
        pytest.skip(str(error))
