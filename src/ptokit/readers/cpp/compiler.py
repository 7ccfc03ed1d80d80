"""Run the user's C++ compiler. No shell is involved, so paths and macros stay text."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ptokit.isa.removed import why_missing
from ptokit.readers import CannotCheck

LONGEST_COMPILE = 600
_LINES_SHOWN = 30
_UNKNOWN_NAME = re.compile(
    r"'([\w:]+)' (?:was not declared|has not been declared|does not name a|is not a member|in namespace)"
    r"|(?:no arguments to|undeclared identifier|unknown type name|no template named|no member named) '([\w:]+)'"
    r"|undefined reference to [`']([\w:]+)"
)
# How the chips' own intrinsics begin. They work on raw addresses and registers, below PTO's instructions.
_INTRINSICS = re.compile(
    r"v(?:add|sub|mul|div|max|min|exp|ln|abs|sqrt|rsqrt|rec|relu|lrelu|conv|cvt|cmp|sel|not|and|or|xor|sh[lr]|dup|ld|st|"
    r"br|ci|cadd|cmax|cmin|cg|cpadd|axpy|madd|mla|gather|scatter|reduce|transpose|mrgsort|bitsort|copy|sqz|intlv|dintlv|"
    r"pack|ector_)\w*|(?:copy|load|create|img2col)_?\w*_(?:ubuf|cbuf|gm|ca|cb|matrix)\w*|mad(?:_mx)?|p(?:set|lt|ge)_b\d+|"
    r"(?:set|get)_(?:atomic|mask|ctrl|cmpmask|deq|fpc|fmatrix|padding|quant|nd|loop|va|coreid|sys|buf|mov|l3d|rsvd)\w*|"
    r"(?:ld|st)_(?:dev|atomic)|rls_buf|mem_bar|RegTensor|MaskReg|__VEC_SCOPE__|__sim[td]_\w+|AscendC\b.*"
)


def find_compiler() -> tuple[str, ...]:
    """The command in CXX, or else g++ or clang++."""
    if sys.platform != "linux":
        raise CannotCheck("C++ kernels can be checked only on Linux, which includes WSL")
    if named := shlex.split(os.environ.get("CXX", "")):
        if found := shutil.which(named[0]):
            return (found, *named[1:])
        raise CannotCheck(f"CXX names the C++ compiler {named[0]!r}, which was not found; correct it or unset it")
    if found := shutil.which("g++") or shutil.which("clang++"):
        return (found,)
    raise CannotCheck("checking a C++ kernel needs a C++ compiler; install g++ or clang++, or name one in CXX")


@functools.cache
def version_of(compiler: tuple[str, ...]) -> str:
    return run(compiler, ["--version"], f"{compiler[0]} does not work")


def language_flags(compiler: tuple[str, ...]) -> list[str]:
    """As lenient as the chips' compiler is known to be. Its own attributes and pragmas are ignored."""
    lenient = ["-Wno-c++11-narrowing"] if "clang" in version_of(compiler) else ["-fpermissive", "-Wno-narrowing"]
    return ["-std=gnu++17", "-w", *lenient]


def hook_flags(compiler: tuple[str, ...]) -> list[str]:
    """So that every load and store calls a hook of the runtime. Clang would skip a load that a store follows."""
    every_load = ["-mllvm", "-tsan-instrument-read-before-write"] * ("clang" in version_of(compiler))
    return ["-O0", "-fsanitize=thread", "-fno-builtin-memcpy", "-fno-builtin-memset", *every_load]


def run(compiler: Sequence[str], arguments: Sequence[str | Path], failure: str, folder: Path | None = None) -> str:
    """The compiler's output. If it fails, the error starts with `failure`, or names what ptokit cannot see."""
    with subprocess.Popen(
        [*compiler, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=folder,
        env={**os.environ, "LC_ALL": "C"},
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=LONGEST_COMPILE)
        except BaseException as error:
            os.killpg(process.pid, signal.SIGKILL)  # The compiler's own passes are its children.
            if isinstance(error, subprocess.TimeoutExpired):
                raise CannotCheck(f"{failure}: the compiler has not finished after {LONGEST_COMPILE} s") from None
            raise
    if process.returncode:
        raise CannotCheck(_explained(failure, errors.decode(errors="replace")))
    return os.fsdecode(output)


def _explained(failure: str, errors: str) -> str:
    lines = [line[:300] for line in errors.splitlines()]
    shown = "\n".join(
        lines[:_LINES_SHOWN] + [f"({len(lines) - _LINES_SHOWN} more lines)"] * (len(lines) > _LINES_SHOWN)
    )
    names = list(dict.fromkeys("".join(groups) for groups in _UNKNOWN_NAME.findall(errors)))
    intrinsics = [name for name in names if _INTRINSICS.fullmatch(name)]
    if "kernel_operator.h: No such file" in errors or "'kernel_operator.h' file not found" in errors:
        intrinsics.append("AscendC (kernel_operator.h)")
    if part := re.search(r"fatal error: '?(pto/[\w/.]+)", errors):
        return f"{failure}: it includes {part[1]}, a part of PTO's library that ptokit does not model\n{shown}"
    if intrinsics:
        return (
            f"{failure}: it uses {', '.join(intrinsics)}, below PTO's instructions, where ptokit cannot see what is "
            f"read or written\n{shown}"
        )
    notes = [note for name in names if name.isupper() and (note := why_missing(name))]
    return "\n".join([f"{failure}:", shown, *notes])
