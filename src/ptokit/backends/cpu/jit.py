"""LLVM text to object code, and object code into this process."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from ptokit.backends import cache
from ptokit.backends.cpu.machine import Machine, host

# llvmlite's own lock must not be held by another thread at a fork, or the child could never compile.
lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@functools.cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _target_machine(machine: Machine) -> Any:
    _initialise()
    # A processor's name implies features that this one, or its hypervisor, may have switched off.
    absent = set(llvm.get_host_cpu_features()) - machine.features if machine.cpu == host("native").cpu else ()
    features = [*(f"-{name}" for name in sorted(absent)), *(f"+{name}" for name in sorted(machine.features))]
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(machine.cpu, ",".join(features), reloc="pic", codemodel="small", jit=True)


def _optimised(text: str, machine: Machine) -> tuple[Any, Any]:
    target = _target_machine(machine)
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(target.target_data)
    module.verify()
    # The loops come vectorised, unrolled and hoisted, so the rest of LLVM's pipeline would only double the time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    return target, module


def object_code(text: str, machine: Machine) -> bytes:
    with lock:
        target, module = _optimised(text, machine)
        return bytes(target.emit_object(module))


def assembly(text: str, machine: Machine) -> str:
    with lock:
        target, module = _optimised(text, machine)
        return str(target.emit_assembly(module))


def cached(key: str, machine: Machine, build: Callable[[], bytes]) -> bytes:
    versions = f"{llvmlite.__version__} {llvm.llvm_version_info} {cache.compiler_fingerprint('cpu')}"
    return cache.cached(f"{versions}\n{machine.describe()}\n{key}", build)


def link(objects: Iterable[bytes]) -> Callable[[str], int]:
    """Load the objects together, for as long as the result lives. It gives the address of a symbol.

    An object must come before those that it calls, for only then do its calls reach any distance.
    """
    with lock:
        # LLVM's own memory manager may put an object's code and constants on either side of a 2 GiB array, and abort.
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(host("native")), use_lmm=True)
        for code in objects:
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
    return lambda symbol: int(engine.get_global_value_address(symbol))


def keep_forever(thing: object) -> None:
    """Threads may still be running the code while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
