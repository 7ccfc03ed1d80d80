"""Where elements live: tiles on chip, and views of tensors in global memory."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ptokit.dtypes import I64, DType
from ptokit.errors import Location
from ptokit.ir.expr import ONE, ZERO, Expr, node


class TileType(enum.Enum):
    """The on-chip buffer that holds a tile."""

    Vec = enum.auto()
    Mat = enum.auto()
    Left = enum.auto()
    Right = enum.auto()
    Acc = enum.auto()
    Bias = enum.auto()
    Scaling = enum.auto()
    ScaleLeft = enum.auto()  # The scales of a block format in Left.
    ScaleRight = enum.auto()


class BLayout(enum.Enum):
    """The order of a tile's elements, or of its fractals if it has any."""

    RowMajor = enum.auto()
    ColMajor = enum.auto()


class SLayout(enum.Enum):
    """The order of the elements within a fractal."""

    NoneBox = enum.auto()
    RowMajor = enum.auto()
    ColMajor = enum.auto()


class PadValue(enum.Enum):
    """What TFILLPAD puts outside the valid region."""

    Null = enum.auto()
    Zero = enum.auto()
    Max = enum.auto()
    Min = enum.auto()


class Pipe(enum.Enum):
    """The queues of one core, which run concurrently."""

    S = enum.auto()
    V = enum.auto()
    M = enum.auto()
    MTE1 = enum.auto()
    MTE2 = enum.auto()
    MTE3 = enum.auto()
    FIX = enum.auto()
    ALL = enum.auto()


@dataclass(eq=False, repr=False)
class Tile:
    """A tile of one core. Native back ends store every tile row by row, whatever its layout."""

    dtype: DType
    shape: tuple[int, int]
    name: str = "tile"
    loc: TileType = TileType.Vec
    layout: BLayout = BLayout.RowMajor
    inner_layout: SLayout = SLayout.NoneBox
    pad: PadValue = PadValue.Null
    location: Location | None = None
    # Placed tiles with the same group are meant as names for the same bytes: each shows what another wrote last.
    alias_group: object = None

    def is_alias_of(self, other: Tile) -> bool:
        return self.alias_group is not None and self.alias_group is other.alias_group

    @property
    def rows(self) -> Expr:
        """The valid rows at the point where the expression is evaluated."""
        return node("valid", (), I64, (self, 0))

    @property
    def cols(self) -> Expr:
        return node("valid", (), I64, (self, 1))

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Tensor:
    """A kernel parameter in global memory. Tensors that may overlap have the same `memory` number."""

    name: str
    dtype: DType
    rank: int
    memory: int
    holds_times: bool = field(default=False, kw_only=True)  # Only the front end asks. The dtype is then int64.

    def extent(self, axis: int) -> Expr:
        return node("extent", (), I64, (self, axis))

    def stride(self, axis: int | None) -> Expr:
        """The step along an axis, in elements. An added axis has none."""
        return ZERO if axis is None else node("stride", (), I64, (self, axis))

    def whole(self) -> View:
        axes = tuple(range(self.rank))
        return View(self, (ZERO,) * self.rank, axes, tuple(map(self.extent, axes)))

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Overlay(Tensor):
    """On-chip memory that native code addresses as it does a tensor: the bytes of `block`, as elements of one type."""

    block: Tile


class View(NamedTuple):
    """A box of a tensor, already checked to lie inside it.

    `origin` has an entry for each axis of the tensor. The view's axis i runs along the tensor's axis
    `axes[i]`, or is an added axis of extent 1 where that is None. An instruction's views have two axes.

    After a reshape, several axes may run along one of the tensor's, each by its own entry of `steps`. If the reshape
    `joined` axes of the tensor, the view runs past the end of the last of them and on into the next row.
    """

    tensor: Tensor
    origin: tuple[Expr, ...]
    axes: tuple[int | None, ...]
    shape: tuple[Expr, ...]
    steps: tuple[Expr, ...] = ()
    joined: bool = False

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def name(self) -> str:
        return self.tensor.name

    @property
    def rows(self) -> Expr:
        return self.shape[0]

    @property
    def cols(self) -> Expr:
        return self.shape[1]

    def step(self, axis: int) -> Expr:
        """How far along the tensor's axis one step along this axis of the view goes."""
        return self.steps[axis] if self.steps else ONE

    def along(self, axes: Sequence[tuple[int | None, Expr, Expr]]) -> View:
        """From the same origin, with these axes: each is one of the tensor's, an extent and a step."""
        steps = tuple(step for _, _, step in axes)
        plain = all(step is ONE for step in steps)
        return self._replace(
            axes=tuple(axis for axis, _, _ in axes), shape=tuple(n for _, n, _ in axes), steps=() if plain else steps
        )

    def part(self, row: Expr, col: Expr, rows: Expr, cols: Expr) -> View:
        """A box of a matrix, unchecked."""
        origin = list(self.origin)
        for side, (axis, start) in enumerate(zip(self.axes, (row, col), strict=True)):
            if axis is not None:
                origin[axis] += start * self.step(side)
        return self._replace(origin=tuple(origin), shape=(rows, cols))

    def dense_stride(self, side: int) -> Expr:
        """The elements from one position to the next along an axis of the view, if the tensor is in C order."""
        if (axis := self.axes[side]) is None:
            return ZERO
        return math.prod(map(self.tensor.extent, range(axis + 1, self.tensor.rank)), start=self.step(side))

    def transposed(self) -> View:
        return self._replace(axes=self.axes[::-1], shape=self.shape[::-1], steps=self.steps[::-1])

    def as_matrix(self, column: bool = False) -> View:
        """A view of at most two axes, with exactly two. One axis becomes a row, or a column if asked."""
        added = 2 - len(self.axes)
        if not column and added:
            return self.as_matrix(column=True).transposed()
        ones = (ONE,) * added
        return self._replace(
            axes=self.axes + (None,) * added, shape=self.shape + ones, steps=self.steps and self.steps + ones
        )


class Window(NamedTuple):
    """What lowering makes of a view: element (r, c) is `start + r * row_stride + c * col_stride` of the tensor."""

    tensor: Tensor
    start: Expr
    row_stride: Expr
    col_stride: Expr

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def name(self) -> str:
        return self.tensor.name


Buffer: TypeAlias = Tile | View
Memory: TypeAlias = Tile | View | Window
