"""Compile a kernel's file into a program for each kind of core, and find out which kinds it needs."""

from __future__ import annotations

import functools
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ptokit import ir
from ptokit.backends.cache import cached
from ptokit.readers import CannotCheck
from ptokit.readers.cpp import compiler, header, source
from ptokit.readers.cpp.lines import GENERATED, Lines

_RUNTIME = Path(__file__).with_name("runtime.cpp")
_FIRST_HEADER = "ptokit/first.hpp"
_CHIP_MACROS = {
    "a2a3": ("__CCE_AICORE__=220", "__NPU_ARCH__=2201", "PTO_NPU_ARCH_A2A3", "__DAV_C220__", "__DAV_C220_{}"),
    "a5": ("__CCE_AICORE__=310", "__NPU_ARCH__=3101", "PTO_NPU_ARCH_A5", "__DAV_C310__", "__DAV_C310_{}"),
}
KIND_MACROS = {ir.CoreKind.Vector: "__DAV_VEC__", ir.CoreKind.Cube: "__DAV_CUBE__"}
# Line numbers at fixed addresses, and sections, so that the linker drops whatever the entry cannot reach.
_CODE_FLAGS = ("-g1", "-gdwarf-4", "-fno-pie", "-ffunction-sections", "-fdata-sections", "-fno-threadsafe-statics")
_ARITHMETIC_FLAGS = ("-ffp-contract=off", "-fwrapv")
_RUNTIME_FLAGS = ("-O1", "-g0", "-fno-inline", "-fno-builtin")
_LINK_FLAGS = ("-no-pie", "-Wl,--gc-sections,--wrap=memcpy,--wrap=memmove,--wrap=memset")
KINDS = {"vector": (ir.CoreKind.Vector,), "cube": (ir.CoreKind.Cube,), "mixed": tuple(ir.CoreKind)}


class Request(NamedTuple):
    """What the user asked for. `options` are the compiler's -I and -D."""

    path: Path
    entry: str | None
    options: tuple[str, ...]


class Executable:
    def __init__(self, path: Path, content: bytes) -> None:
        path.write_bytes(content)
        path.chmod(0o700)
        self.path, self.lines = path, Lines(path)
        # The marks of channel.hpp that the linker kept.
        self.uses = {name.decode() for name in re.findall(rb"\0ptokit_uses_(\w+)(?=\0)", content)}

    def works_on(self, kind: ir.CoreKind) -> bool:
        """Whether it has anything to do on such a core. Code with no #if for its kind has only the other's tiles."""
        own, other = (f"{each.name.lower()}_tiles" in self.uses for each in (kind, kind.other))
        return own or ("core_flags" in self.uses and not other)


class Build:
    """A file as it is now, compiled for one chip. Its programs last as long as it does."""

    def __init__(self, request: Request, target: str, kind: str | None) -> None:
        self._request, self.target, self._compiler = request, target, compiler.find_compiler()
        self._kernel_flags = (*compiler.hook_flags(self._compiler), *_ARITHMETIC_FLAGS)
        self._temporary = tempfile.TemporaryDirectory(prefix="ptokit-")
        self._folder = Path(self._temporary.name)
        for name, text in header.generated_files().items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_text(text, encoding="utf-8")
        (self._folder / _FIRST_HEADER).write_text(_first_header(request.options), encoding="utf-8")
        texts = {core: self._preprocessed(request.path, core) for core in KINDS[kind or "mixed"]}
        self.entry = _chosen_entry(request, texts)
        lists = {core: list(source.parameter_lists(text, self.entry)) for core, text in texts.items()}
        self.parameter_lists = [names for listed in lists.values() for names in listed]
        if not self.parameter_lists:
            raise CannotCheck(f"{request.path} defines no function {self.entry}; {_kernels_listed(texts)}")
        defining = {core: text for core, text in texts.items() if lists[core] or kind}
        by_text = {text: core for core, text in defining.items()}
        made = {text: self._executable(text, core) for text, core in by_text.items()}
        self.executables = {core: made[text] for core, text in defining.items()}
        self.kinds = KINDS[kind] if kind else self._needed_kinds()

    @property
    def main(self) -> Executable:
        """Any of the programs, for what is the same in all."""
        return self.executables[self.kinds[0]]

    @property
    def left_out(self) -> ir.CoreKind | None:
        """The kind of core that has a program of its own, but seemed to have nothing to do."""
        return next(
            (core for core, own in self.executables.items() if core not in self.kinds and own is not self.main), None
        )

    def _needed_kinds(self) -> tuple[ir.CoreKind, ...]:
        working = tuple(core for core, executable in self.executables.items() if executable.works_on(core))
        if len(self.executables) == 2:
            vector, cube = self.executables[ir.CoreKind.Vector], self.executables[ir.CoreKind.Cube]
            if vector is cube and not {"vector_tiles", "cube_tiles"} <= vector.uses:
                working = working[-1:]
            if working == (ir.CoreKind.Vector,) and "subblock" in vector.uses and "cube_tiles" not in cube.uses:
                return KINDS["mixed"] if vector is not cube else working
        return working or tuple(self.executables)[-1:]

    def _run(self, arguments: list[str | Path], failure: str) -> str:
        return compiler.run(
            self._compiler, [*compiler.language_flags(self._compiler), *arguments], failure, self._folder
        )

    def _preprocessed(self, path: Path, core: ir.CoreKind) -> str:
        own = KIND_MACROS[core]
        macros = [f"-D{macro.format(own.removeprefix('__DAV_'))}" for macro in (*_CHIP_MACROS[self.target], own)]
        ours = ["-D__CCE__", f"-I{self._folder}", f"-I{header.INCLUDE}", "-include"]
        theirs = ["ptokit/builtins.hpp"] if path == _RUNTIME else [_FIRST_HEADER, *self._request.options]
        arguments = ["-E", *macros, *ours, *theirs, "-x", "c++", str(path)]
        text = self._run([*arguments], f"{path} cannot be compiled")
        return re.sub(r'(?m)^(# \d+ ")(?:\./|' + re.escape(f"{self._folder}/") + ")", rf"\1{GENERATED}", text)

    def _object(self, name: str, text: str, flags: tuple[str, ...], failure: str) -> Path:
        (self._folder / f"{name}.ii").write_bytes(os.fsencode(text))
        self._run([*_CODE_FLAGS, *flags, "-c", f"{name}.ii", "-o", f"{name}.o"], failure)
        return self._folder / f"{name}.o"

    @functools.cached_property
    def _key(self) -> str:
        """All that a program depends on, but for its own text."""
        files = [_RUNTIME, *sorted(header.INCLUDE.rglob("*.hpp"))]
        ours = [path.read_text(encoding="utf-8") for path in files], header.generated_files()
        return repr(
            (
                self._compiler,
                compiler.version_of(self._compiler),
                _CODE_FLAGS,
                self._kernel_flags,
                _RUNTIME_FLAGS,
                _LINK_FLAGS,
                ours,
            )
        )

    def _runtime(self) -> bytes:
        text = self._preprocessed(_RUNTIME, ir.CoreKind.Vector)
        return self._object("runtime", text, _RUNTIME_FLAGS, "ptokit's own C++ cannot be compiled").read_bytes()

    def _executable(self, text: str, core: ir.CoreKind) -> Executable:
        failure = f"{self._request.path} cannot be compiled for the {core.noun}s of {self.target}"
        text = source.for_host_compiler(text)
        text += f'\n# 1 "<entry>"\nvoid ptokit_enter(bool run) {{ ptokit_check::enter_at(&{self.entry}, run); }}\n'

        def compile_and_link() -> bytes:
            try:
                kernel = self._object("kernel", text, self._kernel_flags, failure)
            except CannotCheck as error:
                if not re.search(r"^<entry>:\d+:\d+: error", str(error), re.MULTILINE):
                    raise
                raise CannotCheck(
                    f"{self.entry} does not name one function of {self._request.path}; give a template its arguments, "
                    f"as in {source.bare_name(self.entry)}<float, 64>, or name the function that launches it\n{error}"
                ) from None
            (self._folder / "runtime.o").write_bytes(cached(f"c++ runtime {self._key}", self._runtime))
            self._run([*_LINK_FLAGS, kernel, "runtime.o", "-o", "linked"], failure)
            return (self._folder / "linked").read_bytes()

        return Executable(self._folder / core.name, cached(f"c++ kernel {self._key} {text}", compile_and_link))


def _first_header(options: tuple[str, ...]) -> str:
    """Our headers, read before the user's file and without its macros, since TILE or N may be a name in ours too."""
    names = sorted({match[1] for option in options if (match := re.match(r"-D([A-Za-z]\w*)", option))})
    hidden = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in names)
    restored = "".join(f'#pragma pop_macro("{name}")\n' for name in names)
    return f"{hidden}#include <pto/pto-inst.hpp>\n#include <ptokit/entry.hpp>\n{restored}"


def _kernels_listed(texts: Mapping[ir.CoreKind, str]) -> str:
    names = _kernels(texts)
    return f"its kernels are {', '.join(names)}" if names else "it has no __global__ function"


def _kernels(texts: Mapping[ir.CoreKind, str]) -> list[str]:
    return list(dict.fromkeys(name for text in texts.values() for name in source.kernel_names(text)))


def _chosen_entry(request: Request, texts: Mapping[ir.CoreKind, str]) -> str:
    names = _kernels(texts)
    if request.entry is None:
        if len(names) != 1:
            raise CannotCheck(
                f"name the function of {request.path} to run, with entry= or --entry; {_kernels_listed(texts)}"
            )
        return names[0]
    name, bracket, template_arguments = request.entry.partition("<")
    qualified = [each for each in names if each.endswith(f"::{name}")]
    return qualified[0] + bracket + template_arguments if name not in names and len(qualified) == 1 else request.entry
