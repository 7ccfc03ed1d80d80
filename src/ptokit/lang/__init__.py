"""The kernel language: `import ptokit.lang as pto`."""

from typing import Any

from ptokit.ir import BLayout, Event, PadValue, Pipe, SLayout, TileType
from ptokit.isa.enums import *  # noqa: F403
from ptokit.lang.intrinsics import INTRINSICS
from ptokit.lang.kernel import Kernel, kernel
from ptokit.lang.types import Const, Tensor, Tile

__all__ = [
    "BLayout",
    "Const",
    "Event",
    "Kernel",
    "PadValue",
    "Pipe",
    "SLayout",
    "Tensor",
    "Tile",
    "TileType",
    "kernel",
]


def __getattr__(name: str) -> Any:
    if name in INTRINSICS:
        return INTRINSICS[name]
    raise AttributeError(f"ptokit.lang has no {name}")
