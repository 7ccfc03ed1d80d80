"""The types that a kernel's source names. They describe values to editors; the compiler supplies the values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

from ptokit.dtypes import DType
from ptokit.errors import OutsideKernel
from ptokit.ir import BLayout, PadValue, SLayout, TileType

_Value = TypeVar("_Value")
COMPILE_TIME = "compile time"

Const: TypeAlias = Annotated[_Value, COMPILE_TIME]
"""A parameter that is known when compiling: `pto.Const`, or `pto.Const[int]` to give editors its type."""


class Tensor:
    """An array in global memory, or a slice of one. Its dtype and rank are known when compiling."""

    dtype: DType
    ndim: int
    shape: tuple[int, ...]
    size: int

    if TYPE_CHECKING:

        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: float) -> None: ...


class Tile:
    """A matrix on chip. It starts fully valid, with undefined contents."""

    dtype: DType
    shape: tuple[int, int]
    valid_rows: int
    valid_cols: int
    loc: TileType
    layout: BLayout

    def __init__(
        self,
        dtype: Any,
        shape: tuple[int, int],
        *,
        loc: TileType = TileType.Vec,
        layout: BLayout | None = None,
        inner_layout: SLayout | None = None,
        pad: PadValue = PadValue.Null,
    ) -> None:
        raise OutsideKernel("pto.Tile can only be used inside a @pto.kernel function")

    if TYPE_CHECKING:

        def set_valid(self, rows: int, cols: int) -> None:
            """Set the top-left rectangle that instructions work on."""

        def __getitem__(self, index: tuple[int, int]) -> Any: ...
        def __setitem__(self, index: tuple[int, int], value: float) -> None: ...
