"""The parts of <pto/pto-inst.hpp> that come from the declarations. The rest is in include/."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from ptokit.isa.model import Form
from ptokit.isa.traits import Trait
from ptokit.readers.cpp import channel, vocabulary

INCLUDE = Path(__file__).with_name("include")
_FRACTION_BITS = {"half": 10, "bfloat16_t": 7}
# Parts of the library that kernels include beside the main header, which here has all of them.
_PARTS = (
    *(f"common/{name}.hpp" for name in ("constants", "event", "fifo", "memory", "pto_instr", "pto_tile", "type")),
    *("common/utils.hpp", "common/debug.h", "comm/pto_comm_inst.hpp", "comm/comm_types.hpp"),
    *(
        f"npu/{chip}/{name}.hpp"
        for chip in ("a2a3", "a5")
        for name in ("custom/TSyncCVID", "TLoad", "TMov", "utils", "TPush")
    ),
)
_HOST_HEADERS = ("acl/acl.h", "runtime/rt.h", "runtime/rt_ffts.h", "pto/npu/kernels/Pto_prefetch.hpp")


@functools.cache
def generated_files() -> dict[str, str]:
    """Each file's text, by its path under an include directory."""
    parts = {"channel": _channel(), "types": _types(), "enums": _enums(), "instructions": _instructions()}
    return {
        **{f"ptokit/generated-{name}.hpp": "\n".join(["#pragma once", *lines, ""]) for name, lines in parts.items()},
        **{f"pto/{name}": "#include <pto/pto-inst.hpp>\n" for name in _PARTS},
        **dict.fromkeys(_HOST_HEADERS, "#include <ptokit/host.hpp>\n"),
    }


def _plain_enum(kind: type[enum.IntEnum]) -> str:
    return f"enum {kind.__name__} {{ {', '.join(f'{each.name} = {each.value}' for each in kind)} }};"


def _channel() -> Iterator[str]:
    pipes = ", ".join(f"PIPE_{pipe.name} = {number}" for number, pipe in vocabulary.PIPES.items())
    yield f"enum pipe_t {{ {pipes} }};"
    yield "namespace ptokit_check {"
    yield from map(_plain_enum, (channel.Message, channel.Tag, channel.Errand))
    for name in ("FIRST_WINDOW", "WINDOW_BYTES", "WINDOWS", "DESCRIBE"):
        yield f"constexpr long {name} = {getattr(channel, name)};"
    yield "}"


def _types() -> Iterator[str]:
    for code, name in enumerate(vocabulary.CLASS_TYPES, 1):
        kind = f"Float16<{_FRACTION_BITS[name]}, {code}>" if name in _FRACTION_BITS else f"Opaque<{code}>"
        yield f"using {name} = ptokit_check::{kind};"


def _enums() -> Iterator[str]:
    yield "namespace pto {"
    yield "struct RecordEvent {};"
    yield "template <typename T> inline constexpr int ptokit_enum_number = 0;"
    for number, (kind, values) in enumerate(vocabulary.MODES.items(), 1):
        base = "uint64_t" if max(values.values()) > 255 else "uint8_t"
        yield f"enum class {kind} : {base} {{ {', '.join(f'{name} = {value}' for name, value in values.items())} }};"
        yield f"template <> inline constexpr int ptokit_enum_number<{kind}> = {number};"
    yield f"enum class Op {{ {', '.join(vocabulary.EVENT_PIPES)} }};"
    pipes = ", ".join(f"PIPE_{pipe.name}" for pipe in vocabulary.EVENT_PIPES.values())
    yield f"constexpr pipe_t ptokit_pipe_of[] = {{ {pipes} }};"
    yield "}"


def _instructions() -> Iterator[str]:
    yield "#include <ptokit/calls.hpp>"
    yield "namespace pto {"
    for number, (name, forms) in enumerate(vocabulary.FORMS.items()):
        for leading, types in _template_orders(forms):
            values = [f"V{at}" for at in range(leading)]
            parameters = [f"auto {value}" for value in values]
            added = [f"call.add_value(ptokit_check::CONSTANT, {value})" for value in values]
            if types:
                parameters += [*["typename"] * types, "auto First", "auto... Rest"]
                added += ["call.add_value(ptokit_check::CONSTANT, First)"]
                added += ["(call.add_value(ptokit_check::CONSTANT, Rest), ...)"]
            else:
                parameters.append("typename... Types")
            yield f"template <{', '.join(parameters)}, typename... Arguments>"
            yield f"PTOKIT_INSTRUCTION({name}, {number}, {'; '.join(added)})"
    yield "}"


def _template_orders(forms: Sequence[Form]) -> list[tuple[int, int]]:
    """How many values a call may write first, and then how many types before more values, or 0 for no more values.

    Any instruction may start with one value, such as a precision or a phase, that its declaration does not list.
    """
    orders = {(0, 0), (1, 0)}
    for form in forms:
        if Trait.ENCODES_BLOCKS in form.traits:  # Its older spelling has the rule for the scale after the tiles' types.
            orders.add((1, len(form.operands)))
        options = {option.name for option in form.options}
        is_type = [entry not in options and entry.partition("::")[2] in ("", "DType") for entry in form.template]
        if not any(is_type):
            orders |= {(count, 0) for count in range(len(is_type) + 1)}
        elif not all(is_type):
            counts = {sum(is_type), sum(is_type) - ("tmp" in form.template)}
            orders |= {(leading, count) for leading in (0, 1) for count in counts}
    return sorted(orders)
