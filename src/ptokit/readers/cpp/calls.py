"""An instruction of a C++ kernel, made ready for the simulator the first time that it is reached."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.backends.sim.scalars import ScalarWriter
from ptokit.backends.sim.sites import CallSite, Sites
from ptokit.dtypes import F32, F64, I64, U64, DType, is_float
from ptokit.errors import Fault, Location
from ptokit.isa.binding import bind
from ptokit.isa.library import as_library_allows, inside
from ptokit.isa.model import Data, Kind, Operand
from ptokit.isa.numerics.exact import cast_scalar
from ptokit.passes.unissued import unissued
from ptokit.readers.cpp import formats, forms
from ptokit.readers.cpp.operands import Argument, Mode, number_from

# It is passed on as it is, like a scalar, since it may be None.
_SCRATCH = Operand("scratch", Kind.SCALAR)


def _spread(scratch: Any, **operands: Data) -> None:
    """The first step of an instruction that spreads one operand into scratch."""
    for operand in operands.values():
        operand.read(operand.rows, 1)
    if scratch:
        scratch.spoil()


class Instruction:
    """`buffers` has the IR's tile or view for each of the arguments that is one."""

    def __init__(
        self,
        choice: forms.Choice,
        arguments: Sequence[Argument],
        buffers: dict[int, ir.Tile | ir.View],
        location: Location | None,
        sites: Sites,
    ) -> None:
        assert sites.target
        self.positions, self.tmp = choice.positions, choice.tmp
        form = as_library_allows(forms.as_on_chip(choice.form, sites.target), bool(choice.tmp))
        named: dict[str, Any] = {
            part.name: buffers[at] for part, at in zip(form.operands, self.positions, strict=True) if at in buffers
        }
        self._dtypes = [named[part.like].dtype if part.like in named else part.dtype for part in form.operands]
        for part, dtype in zip(form.operands, self._dtypes, strict=True):
            if part.kind is Kind.SCALAR:
                named[part.name] = ir.variable(part.name, F64 if is_float(dtype) else U64 if dtype == U64 else I64)
        form = formats.with_single_elements(form, named)
        options = forms.default_options(form, named, sites.target) | choice.options
        _, bound = bind([form], (), named | options, sites.target)
        self._conditions = _compiled(list(form.requires(**bound)), [bound[part.name] for part in form.operands])
        # The bytes of tmp that the chip uses. It is left out of the call where that is none.
        self.scratch_bytes = 0
        if self.tmp is not None and form.scratch:
            dtype, (rows, cols) = form.scratch(**bound)
            self.scratch_bytes = rows * cols * dtype.itemsize
        first = self.positions[0]
        if first is not None:
            form = forms.with_padding(form, arguments[first], buffers.get(first))
        self.form, self.bound, self.location, self._sites = form, bound, location, sites
        self.takes_scalars = any(part.kind is Kind.SCALAR for part in form.operands)
        self.inside = inside(form, bound, sites.target)
        if spread := self.inside.spreads:
            step = unissued(form, operands=(form.operand(spread), _SCRATCH), options=(), reference=_spread)
            arguments_of_step = {spread: bound[spread], _SCRATCH.name: ir.ZERO}
            self.first_step = sites.add(ir.Call(step, arguments_of_step, location=location))
        modes = {each.kind: each.name for each in arguments if isinstance(each, Mode)}
        self.phase = modes.get("AccPhase", modes.get("STPhase", "Unspecified"))

    def site_with(self, tmp: ir.Tile | None) -> CallSite:
        site: CallSite = self._sites.add(
            ir.Call(self.form, self.bound | ({"tmp": tmp} if tmp else {}), location=self.location)
        )
        return site

    def scalar(self, index: int, value: Any) -> Any:
        """As C++ converts it to the operand's type."""
        return _converted(self.form.operands[index], self._dtypes[index], value)

    def check(self, operands: Sequence[Any]) -> None:
        """The form's conditions on valid regions and scalars."""
        if self._conditions:
            self._conditions(*(value.item() if isinstance(value, np.generic) else value for value in operands))


def _converted(operand: Operand, dtype: DType, value: Any) -> Any:
    if operand.name == "pre_quant" and not is_float(value.dtype):  # A float's bits, and flags above them.
        return number_from(int(value) & 0xFFFFFFFF, F32)
    if is_float(value.dtype) and not is_float(dtype) and not np.isfinite(value):
        raise Fault(f"{operand.name} is {value}, which {dtype} cannot hold")
    return cast_scalar(value, dtype)


def view_for(name: str, dtype: DType) -> ir.View:
    """A matrix whose extents are known only as it runs."""
    extents = ir.variable("rows", I64), ir.variable("cols", I64)
    return ir.View(ir.Tensor(name, dtype, 2, 0), (ir.ZERO, ir.ZERO), (0, 1), extents)


def _fail(message: str, *values: int) -> None:
    raise Fault(message.format(*values))


def _compiled(conditions: list[ir.Condition], operands: list[Any]) -> Callable[..., None] | None:
    """A function of the operands' data that raises Fault unless the conditions hold."""
    conditions = [condition for condition in conditions if condition.holds is not ir.TRUE]
    if not conditions:
        return None
    names = {id(value): f"x{at}" for at, value in enumerate(operands)}
    objects: dict[str, Any] = {}
    lines: list[str] = []
    for at, value in enumerate(operands):
        if isinstance(value, ir.View):
            names |= {id(value.rows): f"x{at}.rows", id(value.cols): f"x{at}.cols"}

    def name(thing: Any) -> str:
        if id(thing) not in names:
            names[id(thing)] = f"n{len(names)}"
            objects[names[id(thing)]] = thing
        return names[id(thing)]

    writer = ScalarWriter(name, lines.append)
    for holds, message, values in conditions:
        test, shown = writer.text(holds), ", ".join(map(writer.text, values))
        lines.append(f"if not {test}: {name(functools.partial(_fail, message))}({shown})")
    heading = f"def check({', '.join(f'x{at}' for at in range(len(operands)))}):"
    exec("\n ".join([heading, *lines]), objects)
    return objects["check"]  # type: ignore[no-any-return]
