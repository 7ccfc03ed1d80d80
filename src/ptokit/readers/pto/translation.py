"""Translate a whole kernel."""

from __future__ import annotations

import keyword
from collections.abc import Mapping
from typing import Any, NamedTuple

from ptokit import ir
from ptokit.dtypes import F64, I64, DType, is_float
from ptokit.errors import KernelError, Location
from ptokit.lang.builder import Builder
from ptokit.passes.owners import halves_from, in_halves
from ptokit.passes.scheduling.placed import with_events
from ptokit.passes.scheduling.placement import place_scratch
from ptokit.readers.pto import arithmetic, comm, control, events, fifos, instructions, literals, pointers, tiles
from ptokit.readers.pto.entries import Entry, Function
from ptokit.readers.pto.syntax import Unreadable, quoted
from ptokit.readers.pto.translator import Translator
from ptokit.readers.pto.values import Number, Pointer, Value

# Importing these is what gives their ops a rule.
_OP_FAMILIES = (arithmetic, comm, control, events, fifos, pointers, tiles)
instructions.register()

_FROM_RUNTIME = {f"%__pypto_spmd_{name}": name for name in ("block_idx", "block_num", "subblock_idx")}


class Parameter(NamedTuple):
    """A core supplies its own value for one that `is_optional`, unless the caller does."""

    name: str
    dtype: DType
    is_pointer: bool
    is_optional: bool = False


def _parameters(function: Function, file: str) -> list[Parameter]:
    """In the file's order, but with the optional ones last."""
    parameters: dict[str, Parameter] = {}
    for text, token in sorted(function.parameters.items(), key=lambda pair: pair[0] in _FROM_RUNTIME):
        name = _FROM_RUNTIME.get(text) or literals.identifier(text)
        while (
            name in parameters
            or keyword.iskeyword(name)
            or (name in _FROM_RUNTIME.values() and text not in _FROM_RUNTIME)
        ):
            name += f"_{len(parameters)}"
        try:
            type = literals.type_of(token.text)
            if isinstance(type, literals.Shaped) and type.family == "ptr" and text not in _FROM_RUNTIME:
                parameters[name] = Parameter(name, type.dtype, True)
            elif isinstance(type, literals.Shaped | literals.TileType):
                raise Unreadable(f"a kernel's parameters are pointers and numbers, and {quoted(text)} is neither")
            else:
                parameters[name] = Parameter(name, type, False, text in _FROM_RUNTIME)
        except Unreadable as error:
            raise error.in_file(file, token.line) from None
    return list(parameters.values())


def parameters_of(entry: Entry) -> list[Parameter]:
    """The two functions of a mixed kernel take the same arguments."""
    listed = [_parameters(root, entry.file) for root in entry.roots]
    required = [[part for part in each if not part.is_optional] for each in listed]
    if len({tuple(part[1:] for part in each) for each in required}) > 1:
        message = "the cube function and the vector function of a kernel must have the same parameters"
        raise Unreadable(message).in_file(entry.file, entry.roots[-1].line)
    return required[0] + list({part.name: part for each in listed for part in each if part.is_optional}.values())


class Translation(NamedTuple):
    program: ir.Program
    unexportable: KernelError | None  # Why an export for a chip would be wrong.


def translate(entry: Entry, known: Mapping[str, Any], target: str, lenient: bool, devices: int | None) -> Translation:
    """`known` has each pointer's `TensorType`, and each optional parameter's number or None.

    It has a tuple for a scalar that differs between devices. Other scalars are given at run time.
    """
    tensor = ir.Distributed if devices else ir.Tensor
    parameters: list[ir.Tensor | ir.Expr] = [
        tensor(name, *known[name]) if is_pointer else ir.variable(name, F64 if is_float(dtype) else I64)
        for name, dtype, is_pointer, _ in parameters_of(entry)
        if is_pointer or name not in known
    ]
    name = literals.identifier(entry.name)
    location = Location(entry.file, entry.roots[0].line, name)
    readers = [
        Translator(entry, Builder(target, entry.is_manual, lenient, core=core, devices=devices), target, core)
        for core in (ir.CoreKind if entry.is_mixed else (None,))
    ]
    bodies = [_body(reader, parameters, known) for reader in readers]
    body: ir.Block = (
        [halves_from(bodies[0], _attending(bodies[1], readers[1]), location)] if entry.is_mixed else bodies[0]
    )
    program = ir.Program(name, parameters, body, target, entry.is_manual, location, devices=devices)
    if entry.is_manual and not entry.has_flags:
        program = with_events(in_halves(program))
    return Translation(program, next((reader.unexportable for reader in readers if reader.unexportable), None))


def _body(reader: Translator, parameters: list[ir.Tensor | ir.Expr], known: Mapping[str, Any]) -> ir.Block:
    builder, entry = reader.builder, reader.entry
    root = entry.roots[-1 if reader.core is ir.CoreKind.Vector else 0]
    given, required = iter(parameters), iter(parameters_of(entry))
    arguments: list[Value] = []
    for text, token in root.parameters.items():
        name = _FROM_RUNTIME.get(text) or next(required).name
        if text in _FROM_RUNTIME:
            value = arithmetic.core_number(name, reader.core) if known[name] is None else ir.const(known[name])
            arguments.append(Number(value, arithmetic.number_type(literals.type_of(token.text))))
            continue
        parameter = _by_device(builder, known[name]) if type(known.get(name)) is tuple else next(given)
        if isinstance(parameter, ir.Tensor):
            arguments.append(Pointer(parameter))
        else:
            number = arithmetic.as_number(parameter, arithmetic.number_type(literals.type_of(token.text)))
            arguments.append(Number(builder.name(name, number.expr), number.dtype))
    reader.function(root, arguments)
    if reader.stand_ins:
        users = {place.tile: call for place, call in reader.stand_ins.items()}
        extents = place_scratch(builder.block, users, reader.chip)
        for place in reader.stand_ins:
            place.address = ir.const(extents[place.tile].start)
    return builder.block


def _by_device(builder: Builder, numbers: tuple[Any, ...]) -> ir.Expr:
    first, *others = (ir.const(number, F64 if isinstance(number, float) else I64) for number in numbers)
    for device, number in enumerate(others, 1):
        first = builder.name("own", ir.select(ir.DEVICE_ID.eq(device), number, first))
    return first


def _attending(body: ir.Block, reader: Translator) -> ir.Block:
    """On a5 only the first vector core attends an unsplit FIFO, so one that never asks which it is runs alone."""
    splits = {step.split for step in ir.walk(body) if isinstance(step, ir.FifoCall)}
    if reader.chip != "a5" or splits != {ir.TileSplitAxis.TILE_NO_SPLIT} or reader.entry.asks_for_subcore:
        return body
    return [ir.If(ir.SUBCORE_ID.eq(0), body, [], location=body[0].location)]
