"""Translate a whole kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ptokit import ir
from ptokit.dtypes import F64, I64
from ptokit.errors import Fault, KernelError
from ptokit.lang import source
from ptokit.lang.arguments import Role
from ptokit.lang.builder import Builder
from ptokit.lang.compile_time.captures import Captures
from ptokit.lang.groups import NeedsHalves
from ptokit.lang.statements import Translator
from ptokit.passes.owners import halves_from

if TYPE_CHECKING:
    from ptokit.lang.kernel import Kernel


@ir.verified(ir.Stage.INSTRUCTIONS)
def translate(
    kernel: Kernel, known: dict[str, Any], target: str | None, captures: Captures, lenient: bool, devices: int | None
) -> ir.Program:
    """A kernel that asks which core it is on, or signals another, is translated once for each kind of core."""
    parameters, names = _parameters(kernel, known, devices)

    def built(core: ir.CoreKind | None) -> Builder:
        return _built(kernel, names, lambda: Builder(target, kernel.manual, lenient, captures, core, devices))

    try:
        builder = built(None)
        body, temporaries = builder.block, frozenset(builder.temporaries)
    except NeedsHalves:
        cube, vector = built(ir.CoreKind.Cube), built(ir.CoreKind.Vector)
        body, temporaries = [halves_from(cube.block, vector.block, kernel.location)], frozenset()
    name = kernel.function.__name__
    return ir.Program(
        name, parameters, body, target, kernel.manual, kernel.location, temporaries=temporaries, devices=devices
    )


def _parameters(
    kernel: Kernel, known: dict[str, Any], devices: int | None
) -> tuple[list[ir.Tensor | ir.Expr], dict[str, Any]]:
    """The program's parameters, and the value of each of the function's."""
    parameters: list[ir.Tensor | ir.Expr] = []
    names: dict[str, Any] = {}
    for name, role in kernel.roles.items():
        if role is Role.CONST or (role is Role.TENSOR and known[name] is None):
            names[name] = known[name]
        elif role is Role.TENSOR and devices:
            parameters.append(copies := known[name].parameter(ir.Distributed, name))
            names[name] = copies.on(ir.DEVICE_ID)
        elif role is Role.TENSOR:
            parameters.append(tensor := known[name].parameter(ir.Tensor, name))
            names[name] = tensor.whole()
        else:
            names[name] = ir.variable(name, I64 if role is Role.INT else F64)
            parameters.append(names[name])
    return parameters, names


def _built(kernel: Kernel, names: dict[str, Any], new_builder: Callable[[], Builder]) -> Builder:
    """A generator that is given only compile-time values keeps its run-time loops, if the kernel compiles that way.

    If not, the kernel may need the items when compiling, so it is tried again with that generator unrolled.
    """
    unrolled: set[object] = set()
    first_error = None
    while True:
        builder = new_builder()
        builder.unrolled_generators = unrolled
        try:
            _run(kernel, dict(names), builder)
            return builder
        except KernelError as error:
            first_error = first_error or error
            suspects = builder.open_generators[-1:] or builder.inlined_generators
            if builder.budget.is_spent:
                raise first_error from None
            if not suspects:
                raise
            unrolled.update(suspects)


def _run(kernel: Kernel, names: dict[str, Any], builder: Builder) -> None:
    try:
        file, definition = source.source_of(kernel.function)
        translator = Translator(builder, kernel.function, file)
        translator.names = names
        translator.run_kernel(definition, kernel.signature)
    except Fault as fault:
        raise KernelError(str(fault), kernel.location) from None
