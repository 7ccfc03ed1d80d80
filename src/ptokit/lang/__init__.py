"""The kernel language: `import ptokit.lang as pto`."""

from typing import TYPE_CHECKING

from ptokit.dtypes import F4_E1M2 as float4_e1m2x2
from ptokit.dtypes import F4_E2M1 as float4_e2m1x2
from ptokit.dtypes import F8_E8M0 as float8_e8m0
from ptokit.dtypes import HIF4 as hifloat4x2
from ptokit.ir import BLayout, Event, PadValue, Pipe, SLayout, TileType
from ptokit.lang import comm as comm
from ptokit.lang import names as _names
from ptokit.lang.kernel import Kernel, kernel
from ptokit.lang.tiles.public import *  # noqa: F403
from ptokit.lang.types import Const, ConvTile, Mask, Tensor, Tile

# Type checkers read the generated stub, and must not see a __getattr__, which would excuse any name.
if TYPE_CHECKING:
    from ptokit.lang.declared import *  # noqa: F403

    __all__ = [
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
        "comm",
        "float4_e1m2x2",
        "float4_e2m1x2",
        "float8_e8m0",
        "hifloat4x2",
        "kernel",
    ]
else:
    globals().update(_names.ENUMS)
    __getattr__ = _names.look_up


def __dir__() -> list[str]:
    return _names.public_names()
