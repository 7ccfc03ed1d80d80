"""The types that a kernel's source names. They describe values to editors; the compiler supplies the values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Self, SupportsFloat, SupportsIndex, TypeAlias, TypeVar, overload

from ptokit.dtypes import DType
from ptokit.errors import OutsideKernel
from ptokit.ir import BLayout, PadValue, SLayout, TileType
from ptokit.isa.enums import RoundMode, SaturationMode

_Value = TypeVar("_Value")
_Span: TypeAlias = SupportsIndex | slice
COMPILE_TIME = "compile time"

Const: TypeAlias = Annotated[_Value, COMPILE_TIME]
"""A parameter that is known when compiling: `pto.Const`, or `pto.Const[int]` to give editors its type."""


class Tensor:
    """An array in global memory, or a view of one. Its dtype and rank are known when compiling."""

    dtype: DType
    ndim: int
    shape: tuple[int, ...]
    size: int
    T: Tensor

    if TYPE_CHECKING:

        def reshape(self, *shape: int | tuple[int, ...]) -> Tensor:
            """The same elements, in row-major order, with other axes. One length may be -1. No data moves."""

        def on(self, device: int) -> Tensor:
            """The same view in the memory of another device."""

        @overload
        def __getitem__(self, index: Tile) -> Tile: ...
        @overload
        def __getitem__(self, index: slice) -> Tensor: ...
        @overload
        def __getitem__(self, index: Any) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Tile | Mask | SupportsFloat) -> None: ...
        def __len__(self) -> int: ...


class Fifo:
    """One core's end of a queue between a cube core and its vector cores, as `pto.TPipe` gives it."""

    if TYPE_CHECKING:

        def entry(self, dtype: Any, shape: tuple[int, int]) -> Tensor:
            """A view that TALLOC and TPOP point at a slot of a ring in global memory."""


class Group:
    """One view for each member of a collective, and which of them is its root, as `pto.comm.ParallelGroup` gives."""


class Session:
    """What `pto.comm.BuildAsyncSession` gives."""


class AsyncEvent:
    """The handle of an asynchronous transfer."""

    if TYPE_CHECKING:

        def Wait(self, session: Session) -> None:
            """Hold the core until this transfer, and the session's earlier ones, have ended."""

        def Test(self, session: Session) -> bool:
            """Whether they have."""


class ConvTile:
    """A feature map in the Mat buffer, of shape (N, C1, H, W, C0) or (N, D, C1, H, W, C0), for TIMG2COL.

    Its fields start as the shape and the keywords say. They may be read and assigned as attributes, at run time.
    """

    dtype: DType
    shape: tuple[int, ...]

    def __init__(self, dtype: Any, shape: tuple[int, ...], **fields: SupportsFloat) -> None:
        raise OutsideKernel("pto.ConvTile can only be used inside a @pto.kernel function")

    if TYPE_CHECKING:

        def set(self, **fields: SupportsFloat) -> None:
            """Change fields. Some take effect only once a set-up instruction has latched them."""

        def __getattr__(self, field: str) -> Any: ...
        def __setattr__(self, field: str, value: SupportsFloat) -> None: ...


class _Matrix:
    """What tiles and masks share."""

    dtype: DType
    shape: tuple[int, int]
    valid_rows: int
    valid_cols: int

    if TYPE_CHECKING:

        def astype(self, dtype: Any, *, mode: RoundMode = ..., saturation: SaturationMode = ...) -> Tile:
            """A new tile with each element converted, as by TCVT. A mask gives ones and zeros."""

        def copy(self) -> Self:
            """A new tile with the same elements."""

        @overload
        def sum(self, axis: int) -> Tile: ...
        @overload
        def sum(self) -> Any: ...
        def sum(self, axis: int | None = None) -> Any:
            """Along an axis, a tile that keeps it with length 1; otherwise a number. A mask is counted in int32."""

        def cumsum(self, axis: int) -> Tile:
            """Running totals along an axis."""

        @overload
        def any(self, axis: int) -> Mask: ...
        @overload
        def any(self) -> bool: ...
        def any(self, axis: int | None = None) -> Any: ...
        @overload
        def all(self, axis: int) -> Mask: ...
        @overload
        def all(self) -> bool: ...
        def all(self, axis: int | None = None) -> Any: ...


class Mask(_Matrix):
    """The result of comparing tiles: a truth for each position, held as a packed predicate."""

    if TYPE_CHECKING:

        def __and__(self, other: Mask | bool) -> Mask: ...
        def __or__(self, other: Mask | bool) -> Mask: ...
        def __xor__(self, other: Mask | bool) -> Mask: ...
        def __invert__(self) -> Mask: ...

        __rand__, __ror__, __rxor__ = __and__, __or__, __xor__


class Tile(_Matrix):
    """A matrix on chip. It starts fully valid, with undefined contents."""

    T: Tile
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

        def view(self, dtype: Any) -> Tile:
            """A new tile with the same bytes in each row, read as another type."""

        @overload
        def max(self, axis: int) -> Tile: ...
        @overload
        def max(self) -> Any: ...
        def max(self, axis: int | None = None) -> Any:
            """Along an axis, a tile that keeps it with length 1; otherwise a number. A number beats a NaN."""

        min = max

        @overload
        def argmax(self, axis: int) -> Tile: ...
        @overload
        def argmax(self) -> int: ...
        def argmax(self, axis: int | None = None) -> Any:
            """Where the first of the best elements is, as int32."""

        argmin = argmax

        @overload
        def __getitem__(self, index: tuple[SupportsIndex, SupportsIndex]) -> Any: ...
        @overload
        def __getitem__(self, index: _Span | tuple[_Span, _Span] | Tile | Mask) -> Tile: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: _Span | tuple[_Span, _Span] | Mask, value: Tile | SupportsFloat) -> None: ...

        def __add__(self, other: Tile | SupportsFloat) -> Tile: ...

        __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __add__

        def __and__(self, other: Tile | SupportsIndex) -> Tile: ...

        __or__ = __xor__ = __lshift__ = __rshift__ = __and__
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = __and__

        def __matmul__(self, other: Tile) -> Tile: ...
        def __neg__(self) -> Tile: ...

        __pos__ = __abs__ = __invert__ = __neg__

        def __lt__(self, other: Tile | SupportsFloat) -> Mask: ...
        def __le__(self, other: Tile | SupportsFloat) -> Mask: ...
        def __gt__(self, other: Tile | SupportsFloat) -> Mask: ...
        def __ge__(self, other: Tile | SupportsFloat) -> Mask: ...
        def __eq__(self, other: Tile | SupportsFloat) -> Mask: ...  # type: ignore[override]
        def __ne__(self, other: Tile | SupportsFloat) -> Mask: ...  # type: ignore[override]
