"""Translate a whole kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ptokit import ir
from ptokit.dtypes import F64, I64
from ptokit.errors import Fault, KernelError
from ptokit.lang import source
from ptokit.lang.arguments import Role
from ptokit.lang.builder import Builder
from ptokit.lang.compile_time.captures import Captures
from ptokit.lang.statements import Translator

if TYPE_CHECKING:
    from ptokit.lang.kernel import Kernel


@ir.verified(ir.Stage.INSTRUCTIONS)
def translate(
    kernel: Kernel, known: dict[str, Any], target: str | None, captures: Captures, lenient: bool
) -> ir.Program:
    """A generator that is given only compile-time values keeps its run-time loops, if the kernel compiles that way.

    If not, the kernel may need the items when compiling, so it is tried again with that generator unrolled.
    """
    unrolled: set[object] = set()
    first_error = None
    while True:
        builder = Builder(target, kernel.manual, lenient, captures)
        builder.unrolled_generators = unrolled
        try:
            return _translate(kernel, known, builder)
        except KernelError as error:
            first_error = first_error or error
            suspects = builder.open_generators[-1:] or builder.inlined_generators
            if builder.budget.is_spent:
                raise first_error from None
            if not suspects:
                raise
            unrolled.update(suspects)


def _translate(kernel: Kernel, known: dict[str, Any], builder: Builder) -> ir.Program:
    parameters: list[ir.Tensor | ir.Expr] = []
    names: dict[str, Any] = {}
    for name, role in kernel.roles.items():
        if role is Role.CONST or (role is Role.TENSOR and known[name] is None):
            names[name] = known[name]
        elif role is Role.TENSOR:
            parameters.append(tensor := ir.Tensor(name, *known[name]))
            names[name] = tensor.whole()
        else:
            names[name] = ir.variable(name, I64 if role is Role.INT else F64)
            parameters.append(names[name])
    try:
        file, definition = source.source_of(kernel.function)
        translator = Translator(builder, kernel.function, file)
        translator.names = names
        translator.run_kernel(definition, kernel.signature)
    except Fault as fault:
        raise KernelError(str(fault), kernel.location) from None
    parts = kernel.function.__name__, parameters, builder.block, builder.target, kernel.manual, kernel.location
    return ir.Program(*parts, temporaries=frozenset(builder.temporaries))
