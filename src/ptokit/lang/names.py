"""The names of `ptokit.lang` that come from declarations, and the error for one that it lacks."""

import enum
import functools
import opcode
import sys
from pathlib import Path
from typing import Any

from ptokit.isa import enums
from ptokit.lang.tiles import public

ENUMS = {name: value for name, value in vars(enums).items() if isinstance(value, enum.EnumType)}
# `from ptokit.lang import x` looks x up here before it imports it.
_MODULES = frozenset(path.stem for path in Path(__file__).parent.iterdir())
_BASICS = (
    "BLayout",
    "Const",
    "ConvTile",
    "Event",
    "Kernel",
    "Mask",
    "PadValue",
    "Pipe",
    "SLayout",
    "Tensor",
    "Tile",
    "TileType",
    "float4_e1m2x2",
    "float4_e2m1x2",
    "float8_e8m0",
    "hifloat4x2",
    "kernel",
)


@functools.cache
def declared() -> dict[str, Any]:
    """Loaded on first use, since an operator whose code is in the cache needs no instructions."""
    from ptokit.lang.intrinsics import INTRINSICS

    return INTRINSICS | ENUMS


def public_names() -> list[str]:
    return [*_BASICS, *public.__all__, *sorted(declared())]


def look_up(name: str) -> Any:
    if name == "__all__":
        return public_names()
    if name.startswith("_") or name in _MODULES:
        raise AttributeError(f"module 'ptokit.lang' has no attribute {name!r}")
    if name in declared():
        return declared()[name]
    from ptokit.isa.removed import why_missing

    reason = why_missing(name)
    if reason is None:
        raise AttributeError(f"module 'ptokit.lang' has no attribute {name!r}{_suggestion(name)}")
    caller = sys._getframe(1)
    # `from ... import` would replace an AttributeError's message with its own.
    if opcode.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM":
        raise ImportError(reason)
    raise AttributeError(reason)


def _suggestion(name: str) -> str:
    import difflib

    spellings = {known.upper(): known for known in public_names()}
    close = difflib.get_close_matches(name.upper(), spellings, n=1)
    return f"; did you mean {spellings[close[0]]}?" if close else ""
