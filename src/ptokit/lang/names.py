"""The names of `ptokit.lang` that come from declarations, and the error for one that it lacks."""

import enum
import opcode
import sys
from typing import Any

from ptokit.isa import enums
from ptokit.isa.removed import why_missing
from ptokit.lang.intrinsics import INTRINSICS

DECLARED: dict[str, Any] = INTRINSICS | {
    name: value for name, value in vars(enums).items() if isinstance(value, enum.EnumType)
}


def missing(name: str) -> Any:
    reason = why_missing(name)
    if reason is None:
        raise AttributeError(f"module 'ptokit.lang' has no attribute {name!r}{_suggestion(name)}")
    caller = sys._getframe(1)
    # `from ... import` would replace an AttributeError's message with its own.
    if opcode.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM":
        raise ImportError(reason)
    raise AttributeError(reason)


def _suggestion(name: str) -> str:
    if name.startswith("_"):
        return ""
    import difflib

    spellings = {known.upper(): known for known in DECLARED}
    close = difflib.get_close_matches(name.upper(), spellings, n=1)
    return f"; did you mean {spellings[close[0]]}?" if close else ""
