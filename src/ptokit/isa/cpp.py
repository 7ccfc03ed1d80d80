"""An instruction as Ascend's C++ library spells it."""

import enum
from collections.abc import Mapping
from typing import Any

from ptokit.isa.enums import ScatterAtomicOp
from ptokit.isa.model import Form, Option
from ptokit.isa.traits import Trait


def value_text(option: Option, value: Any) -> str:
    if isinstance(value, enum.Enum):
        prefix = option.cpp_prefix or f"{type(value).__name__}::"
        return prefix + ("None" if value is ScatterAtomicOp.NONE else value.name)
    return str(value).lower()


def _spelt(form: Form, texts: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The template arguments and the arguments, given the text of each operand and of each option that is written."""
    options = [option.name for option in form.options]
    operands = [operand.name for operand in form.written_operands]
    if "tmp" in texts:
        operands.insert(len(operands) if form.scratch_at is None else form.scratch_at, "tmp")
    template = []
    if not options or any(name in texts for name in options):
        for entry in form.template:
            name, colons, member = entry.partition("::")
            if name in operands:
                template.append(f"decltype({texts[name]}){colons}{member}")
            elif name in texts or colons:
                template.append(texts.get(name, entry))
    arguments = ["&" * (name in form.chip.pointers) + texts[name] for name in operands]
    return template, arguments + [texts[name] for name in options if name in texts and name not in form.template]


def written_options(form: Form, arguments: Mapping[str, Any]) -> list[Option]:
    """The options that a call must spell out: all but those at the end that C++ implies."""
    options = [option for option in form.options if option.exported]
    while options and options[-1].implied and arguments[options[-1].name] == options[-1].default:
        options.pop()
    return options


def call_parts(form: Form, operands: Mapping[str, str], arguments: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The template arguments and the arguments, given the text of each operand and of any `tmp`."""
    options = {option.name: value_text(option, arguments[option.name]) for option in written_options(form, arguments)}
    return _spelt(form, {**operands, **options})


def signature(form: Form) -> tuple[str, list[str]] | None:
    """The call up to its opening bracket, and its arguments, all by name. None if Ascend has no such call."""
    if form.extension or form.chip.missing or Trait.HINT in form.traits or not any(form.types.keys() - {None}):
        return None
    names = [operand.name for operand in form.written_operands] + ["tmp"] * (form.scratch is not None)
    exported = [option for option in form.options if option.exported]
    names += [option.name for option in exported if not option.implied or option.name in form.template]
    template, arguments = _spelt(form, {name: name for name in names})
    return (form.chip.overload_of or form.name) + (f"<{', '.join(template)}>(" if template else "("), arguments
