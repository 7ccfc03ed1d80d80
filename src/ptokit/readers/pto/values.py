"""What a `%name` can stand for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from ptokit import ir
from ptokit.dtypes import I64, DType, is_float
from ptokit.lang.devices import SessionValue
from ptokit.readers.pto.syntax import Unreadable

AnyValue = TypeVar("AnyValue", bound="Value")


class Value:
    noun: ClassVar[str]


@dataclass(frozen=True)
class Number(Value):
    """A scalar of type `dtype`. `expr` holds it widened, as all of the IR's variables are."""

    noun = "a number"
    expr: ir.Expr
    dtype: DType = I64


@dataclass(frozen=True)
class Pointer(Value):
    """`offset` counts elements from the array's first, in C order."""

    noun = "a pointer"
    tensor: ir.Tensor
    offset: ir.Expr = ir.ZERO
    device: ir.Expr = ir.DEVICE_ID
    slot_elements: int | None = None  # For an entry of a FIFO, those from its first to its last.


@dataclass(frozen=True)
class Strided(Value):
    """A tensor view, or a partition of one."""

    noun = "a view"
    start: Pointer
    shape: tuple[ir.Expr, ...]
    strides: tuple[ir.Expr, ...]


@dataclass(frozen=True)
class TileName(Value):
    """`address` is None in a kernel that the compiler places. A subview's `tile` keeps its parent's stride."""

    noun = "a tile"
    tile: ir.Tile
    address: ir.Expr | None


@dataclass(frozen=True)
class Slots(Value):
    """Tiles like `first`, one after another."""

    noun = "a multi-tile buffer"
    first: TileName
    count: int


@dataclass(frozen=True)
class LocalArray(Value):
    noun = "a local array"
    dtype: DType
    shape: tuple[int, ...]
    elements: tuple[ir.Expr, ...]  # A variable for each.


@dataclass(frozen=True)
class PeerOffset(Value):
    """What takes a pointer to the same element on another device."""

    noun = "the offset of a peer's memory"
    device: ir.Expr


@dataclass(frozen=True)
class Session(Value):
    noun = "an asynchronous session"
    session: SessionValue


@dataclass(frozen=True)
class Unused(Value):
    """A result that changes nothing here, such as the handle of a prefetch."""

    noun = "a value that ptokit does not compute"


def expect(value: Any, kind: type[AnyValue]) -> AnyValue:
    if not isinstance(value, kind):
        raise Unreadable(f"this needs {kind.noun} where it is given {value.noun}")
    return value


def index(value: Value) -> ir.Expr:
    """An integer of any type, as an int64."""
    number = expect(value, Number)
    if is_float(number.dtype):
        raise Unreadable("this needs an integer where it is given a float")
    return number.expr.convert(I64)


def constant(value: Value) -> int:
    if not index(value).is_const:
        raise Unreadable("this needs a constant where it is given a run-time value")
    return int(index(value).value)
