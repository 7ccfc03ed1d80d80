"""Keep the faults of a call that is rewritten, in the words and with the bounds of the kernel's author."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import Array
from ptokit.isa.model import Kind, Operand
from ptokit.isa.traits import ChipLimits, Trait
from ptokit.passes.ascend.padding import as_declared
from ptokit.passes.unissued import unissued


def _declared(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: as_declared(value) if isinstance(value, ir.Tile) else value for name, value in arguments.items()}


def region_checks(call: ir.Call) -> Iterator[ir.Statement]:
    """The call's conditions on valid regions and scalars."""
    for holds, message, values in call.form.requires(**_declared(call.form.declared(call.arguments))):
        if holds is not ir.TRUE:
            # The export keeps a check that has no values, taking it for an `assert`.
            condition = ir.Condition(holds, f"{call.form.name}: {message}", values or (ir.ZERO,))
            yield ir.Check(condition, location=call.location)


class _Source:
    """A tile that is read, with its author's shape."""

    def __init__(self, data: Any, tile: ir.Tile) -> None:
        self.tile, self.dtype, self.rows, self.cols = tile, data.dtype, data.rows, data.cols
        self.read, self.take = data.read, data.take


class _Sink:
    """A result that is thrown away."""

    def __init__(self, buffer: ir.Buffer, rows: int, cols: int) -> None:
        self.tile, self.dtype = buffer if isinstance(buffer, ir.Tile) else None, buffer.dtype
        self.rows, self.cols = int(rows), int(cols)

    def read(self, *region: int) -> Array:
        return np.zeros(region or (self.rows, self.cols), self.dtype)

    def take(self, rows: Array, cols: Array) -> Array:
        return np.zeros(rows.shape, self.dtype)

    def write(self, *values: Any, **options: Any) -> None:
        pass

    put = contest = write


def dry_run(call: ir.Call) -> ir.Call:
    """A call that has the simulator read the operands and raise what the original would, and that writes nothing."""
    form, declared = call.form, _declared(call.arguments)
    operands, arguments = [], {option.name: call.arguments[option.name] for option in form.options}
    for operand in form.operands:
        value = call.arguments[operand.name]
        if operand.access.writes:
            region = {f"{operand.name}_rows": value.rows, f"{operand.name}_cols": value.cols}
            operands += [Operand(name, Kind.SCALAR) for name in region]
            arguments |= region
        else:
            dtype = call.arguments[operand.like].dtype if operand.like else operand.dtype
            operands.append(operand._replace(like=None, dtype=dtype))
            arguments[operand.name] = value

    def reference(**given: Any) -> None:
        for name, kind, access, *_ in form.operands:
            if access.writes:
                given[name] = _Sink(declared[name], given.pop(f"{name}_rows"), given.pop(f"{name}_cols"))
            elif kind is Kind.TILE:
                given[name] = _Source(given[name], declared[name])
        form.reference(**given)

    dry = unissued(
        form,
        operands=tuple(operands),
        reference=reference,
        requires=lambda **given: (),
        pipe=ir.Pipe.V,
        distinct=(),
        distinct_on_chip=(),
        scratch=None,
        traits=Trait.NONE,
        chip=ChipLimits(),
    )
    return ir.Call(dry, arguments, location=call.location)
