"""The C++ that every generated kernel starts with."""

import functools
from pathlib import Path

_HEADERS = ("arithmetic", "memory", "core", "routines")


@functools.cache
def prelude() -> str:
    folder = Path(__file__).with_name("include")
    return "\n".join((folder / f"{name}.cuh").read_text(encoding="ascii") for name in _HEADERS)
