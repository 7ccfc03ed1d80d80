"""The type stub through which editors and mypy see the functions and modes of `ptokit.lang`."""

import re
import textwrap
from collections.abc import Iterable

from ptokit.lang.intrinsics import INTRINSICS
from ptokit.lang.names import ENUMS
from ptokit.lang.signatures import Overload, overloads_of, spelt_parameters, type_name
from ptokit.reference.markup import wrapped

_WIDTH = 120
_HEAD = """\
# Written by tools/gen_reference.py from the declarations in ptokit.isa. Do not edit.
# fmt: off
# isort: skip_file
# ruff: noqa: F401
from collections.abc import Sequence
from typing import SupportsFloat, SupportsIndex, TypeAlias, overload

from ptokit.ir import Event, PadValue, Pipe
from ptokit.lang.types import AsyncEvent, ConvTile, Fifo, Group, Session, Tensor, Tile
{modes}

_Wait: TypeAlias = Event | Sequence[Event | None] | None
"""
# The protocols admit NumPy's scalars as well as Python's.
_SPELLINGS = {"float": "SupportsFloat", "int": "SupportsIndex", "Event | Sequence[Event | None] | None": "_Wait"}
_RESPELT = re.compile(f"(?<=: )({'|'.join(map(re.escape, _SPELLINGS))})")


def _definition(name: str, overload: Overload) -> str:
    parameters = spelt_parameters(overload.signature, typed=True)
    parameters = [_RESPELT.sub(lambda match: _SPELLINGS[match[0]], parameter) for parameter in parameters]
    result = type_name(overload.signature.return_annotation)
    heading = wrapped(f"def {name.rpartition('.')[2]}(", parameters, f") -> {result}:", _WIDTH)
    text = "\n\n".join(
        textwrap.fill(part, _WIDTH - 10) for part in (overload.summary, " ".join(overload.notes)) if part
    )
    closing = '\n"""' if "\n" in text else '"""'
    return f"{heading}\n" + textwrap.indent(f'"""{text}{closing}', "    ")


def type_stub(names: Iterable[str] = INTRINSICS) -> str:
    modes = sorted(ENUMS)
    parts = [_HEAD.format(modes="\n".join(f"from ptokit.isa.enums import {name} as {name}" for name in modes))]
    for name in names:
        overloads = overloads_of(name)
        parts += ["@overload\n" * (len(overloads) > 1) + _definition(name, overload) for overload in overloads]
    return "\n".join(parts) + "\n"
