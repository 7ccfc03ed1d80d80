"""The kernel language: `import ptokit.lang as pto`."""

from typing import TYPE_CHECKING

from ptokit.ir import BLayout, Event, PadValue, Pipe, SLayout, TileType
from ptokit.lang import names as _names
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

# Type checkers read the generated stub, and must not see a __getattr__, which would excuse any name.
if TYPE_CHECKING:
    from ptokit.lang.declared import *  # noqa: F403
else:
    __all__ += sorted(_names.DECLARED)
    globals().update(_names.DECLARED)
    __getattr__ = _names.missing


def __dir__() -> list[str]:
    return __all__
