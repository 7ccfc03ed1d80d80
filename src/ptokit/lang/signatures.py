"""The Python signatures of the kernel language's functions, for `help`, the type stub and the reference."""

import enum
import inspect
import re
import textwrap
from collections.abc import Sequence
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from ptokit.ir import Event, Pipe
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.model import Form, Kind, Operand
from ptokit.lang.types import Tensor, Tile

EXTENSION_NOTE = "An extension: Ascend has no intrinsic for it."


class Overload(NamedTuple):
    signature: Signature
    summary: str
    notes: tuple[str, ...] = ()


def _parameter(name: str, annotation: Any, default: Any = ...) -> Parameter:
    default = Parameter.empty if default is ... else default
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation, default=default)


_WAIT = Parameter("wait", Parameter.KEYWORD_ONLY, annotation=Event | Sequence[Event | None] | None, default=None)
_FLAG = [_parameter("source", Pipe), _parameter("target", Pipe), _parameter("flag", int)]
_MANUAL = "It is only for @pto.kernel(manual=True); otherwise the compiler does this."

# The functions that move no data, and so have no `Form`.
CONTROLS = {
    "TASSIGN": Overload(
        Signature([_parameter("tile", Tile), _parameter("address", int), _WAIT], return_annotation=None),
        "Place a tile at a byte address of its buffer.",
        (_MANUAL, "The address is a multiple of 32, and the tile ends inside the buffer."),
    ),
    "SYNCALL": Overload(
        Signature([_WAIT], return_annotation=None),
        "Wait until every core has reached this barrier.",
        ("Every core must reach it. Afterwards a core may read what the others stored before it.",),
    ),
    "core_id": Overload(Signature(return_annotation=int), "The number of this core, from 0 to core_count() - 1."),
    "core_count": Overload(Signature(return_annotation=int), "How many cores run the kernel."),
    "set_flag": Overload(
        Signature(_FLAG, return_annotation=None),
        "Raise a flag for the target pipe once the source pipe has finished its earlier work.",
        (_MANUAL, "Each ordered pair of pipes has flags 0 to 7."),
    ),
    "wait_flag": Overload(
        Signature(_FLAG, return_annotation=None),
        "Hold the target pipe's later work until the source pipe raises the flag, and then lower it.",
        (_MANUAL, "Each wait_flag answers one set_flag with the same pipes and flag."),
    ),
    "pipe_barrier": Overload(
        Signature([_parameter("pipe", Pipe)], return_annotation=None),
        "Finish a pipe's earlier work before its later work starts; with Pipe.ALL, every pipe's.",
        (_MANUAL,),
    ),
}


def _annotation(operand: Operand) -> type:
    if operand.kind is Kind.SCALAR:
        return int if operand.like is None and operand.dtype.kind in "iu" else float
    return Tile if operand.kind is Kind.TILE else Tensor


def _scratch_position(form: Form) -> int:
    return len(form.operands) if form.scratch_at is None else form.scratch_at


def tmp_is_keyword_only(form: Form) -> bool:
    """Whether a `tmp` in its C++ position would make the call look like another form's."""
    kinds = [operand.kind for operand in form.operands]
    kinds.insert(_scratch_position(form), Kind.TILE)
    return form.takes_tmp and any(kinds == [part.kind for part in other.operands] for other in INSTRUCTIONS[form.name])


def signatures_of(form: Form) -> list[Signature]:
    """How a form is called. A second signature has `tmp` where C++ has it, if that is not last."""
    operands = [_parameter(operand.name, _annotation(operand)) for operand in form.operands]
    options = [_parameter(option.name, option.type, option.default) for option in form.options]
    tmp, at = _parameter("tmp", Tile | None, None), _scratch_position(form)
    by_keyword = [*operands, *options, tmp.replace(kind=Parameter.KEYWORD_ONLY)]
    if not form.takes_tmp:
        lists = [operands + options]
    elif tmp_is_keyword_only(form):
        lists = [by_keyword]
    elif at == len(operands) and not options:
        lists = [[*operands, tmp]]
    else:
        lists = [by_keyword, [*operands[:at], _parameter("tmp", Tile), *operands[at:], *options]]
    return [Signature([*parameters, _WAIT], return_annotation=Event) for parameters in lists]


def overloads_of(name: str) -> list[Overload]:
    if name in CONTROLS:
        return [CONTROLS[name]]
    return [
        Overload(signature, form.summary, (EXTENSION_NOTE,) * form.extension + form.constraints)
        for form in INSTRUCTIONS[name]
        for signature in signatures_of(form)
    ]


def type_name(annotation: Any) -> str:
    return re.sub(r"[\w.]+\.(?=\w)", "", inspect.formatannotation(annotation))


def literal(value: Any, prefix: str = "") -> str:
    """A default or an option as source text. `prefix` goes before an enumeration's name."""
    return f"{prefix}{type(value).__name__}.{value.name}" if isinstance(value, enum.Enum) else repr(value)


def spelt_parameters(signature: Signature, typed: bool) -> list[str]:
    """Each parameter as a `def` writes it, with the `*` before those that are keywords only."""
    spelt: list[str] = []
    for parameter in signature.parameters.values():
        if parameter.kind is Parameter.KEYWORD_ONLY and "*" not in spelt:
            spelt.append("*")
        text = f"{parameter.name}: {type_name(parameter.annotation)}" if typed else parameter.name
        if parameter.default is not Parameter.empty:
            text += f"{' = ' if typed else '='}{literal(parameter.default)}"
        spelt.append(text)
    return spelt


def call_line(name: str, signature: Signature) -> str:
    result = "" if signature.return_annotation is None else f" -> {type_name(signature.return_annotation)}"
    return f"{name}({', '.join(spelt_parameters(signature, typed=False))}){result}"


def docstring(name: str) -> str:
    calls: dict[tuple[str, ...], list[str]] = {}
    for signature, summary, notes in overloads_of(name):
        calls.setdefault((summary, *notes), []).append(call_line(name, signature))
    blocks = [
        "\n".join([*lines, *(textwrap.indent(textwrap.fill(sentence, 96), "    ") for sentence in sentences)])
        for sentences, lines in calls.items()
    ]
    return "\n\n".join([*blocks, f"`ptokit isa {name}` shows the whole entry, with an example."])
