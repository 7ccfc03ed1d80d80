"""LLVM text to object code, and object code into this process."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ptokit.backends import cache
from ptokit.backends.cpu.llvm import VERSION, llvm, require_memory
from ptokit.backends.cpu.machine import Machine, host, host_features

# Several times what LLVM was seen to take.
_BYTES_TO_LINK = 8 << 20
_BYTES_TO_COMPILE, _BYTES_PER_CHARACTER = 32 << 20, 200


@functools.cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _target_machine(machine: Machine, effort: int = 2) -> Any:
    _initialise()
    # A processor's name implies features that this one, or its hypervisor, may have switched off.
    absent = host_features().keys() - machine.features if machine.cpu == host("native").cpu else ()
    features = [*(f"-{name}" for name in sorted(absent)), *(f"+{name}" for name in sorted(machine.features))]
    # LLVM's Mach-O linker makes no stubs for far calls, and on Apple Silicon a near one reaches only 128 MiB.
    model = "large" if machine.system == "macos" else "small"
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(machine.cpu, ",".join(features), effort, reloc="pic", codemodel=model, jit=True)


@contextlib.contextmanager
def _optimised(text: str, machine: Machine, effort: int = 2) -> Iterator[tuple[Any, Any]]:
    require_memory(_BYTES_TO_COMPILE + _BYTES_PER_CHARACTER * len(text))
    if machine.system == "windows":
        # The linker puts __chkstk's address beside an object's writable data, and aborts if there is none.
        text += "\n@writable = internal global i64 1"
    target = _target_machine(machine, effort)
    # Closed here, because the garbage collector might free the context before its module, which crashes.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(target.target_data)
        module.verify()
        _passes().run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
        yield target, module


@functools.cache  # llvmlite never frees a pass manager, and one that has run holds 60 KiB.
def _passes() -> Any:
    """The loops come vectorised, unrolled and hoisted, so the rest of LLVM's pipeline would only double the time."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    return passes


def object_code(text: str, machine: Machine, effort: int = 2) -> bytes:
    """`effort` is the level, from 0 to 3, at which LLVM selects instructions and allocates registers."""
    with _optimised(text, machine, effort) as (target, module):
        return bytes(target.emit_object(module))


def assembly(text: str, machine: Machine) -> str:
    with _optimised(text, machine) as (target, module):
        return str(target.emit_assembly(module))


def cached(key: str, machine: Machine, build: Callable[[], bytes]) -> bytes:
    compiler = f"{VERSION} {cache.compiler_fingerprint('cpu')}"
    return cache.cached(f"{compiler}\n{machine.describe()}\n{key}", build)


def provide(symbol: str, address: int) -> None:
    """Let the objects that are linked from now on refer to this address."""
    llvm.add_symbol(symbol, address)


def link(objects: Iterable[bytes], machine: Machine | None = None) -> Callable[[str], int]:
    """Load the objects together, for as long as the result lives. It gives the address of a symbol.

    An object must come before those that it calls, for only then do its calls reach any distance.
    """
    require_memory(_BYTES_TO_LINK)
    machine, empty = machine or host("native"), llvm.parse_assembly("")
    empty.triple = machine.triple
    # LLVM's own memory manager may put an object's code and constants on either side of a 2 GiB array, and abort.
    engine = llvm.create_mcjit_compiler(empty, _target_machine(machine), use_lmm=True)
    for code in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return lambda symbol: int(engine.get_global_value_address(symbol))
