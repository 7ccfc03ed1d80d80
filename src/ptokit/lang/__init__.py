"""The kernel language: `import ptokit.lang as pto`."""

from typing import TYPE_CHECKING

from ptokit.ir import BLayout, Event, PadValue, Pipe, SLayout, TileType
from ptokit.lang import names as _names
from ptokit.lang.kernel import Kernel, kernel
from ptokit.lang.tiles.public import *  # noqa: F403
from ptokit.lang.types import Const, Mask, Tensor, Tile

# Type checkers read the generated stub, and must not see a __getattr__, which would excuse any name.
if TYPE_CHECKING:
    from ptokit.lang.declared import *  # noqa: F403

    __all__ = [
        "BLayout",
        "Const",
        "Event",
        "Kernel",
        "Mask",
        "PadValue",
        "Pipe",
        "SLayout",
        "Tensor",
        "Tile",
        "TileType",
        "kernel",
    ]
else:
    globals().update(_names.ENUMS)
    __getattr__ = _names.look_up


def __dir__() -> list[str]:
    return _names.public_names()
