"""How an instruction is declared. Type checks, hazard checks, export and the reference all read this."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import UnionType
from typing import Any, NamedTuple, Protocol, TypeAlias

from ptokit.dtypes import I64, Array, DType
from ptokit.ir import Condition, Expr, Pipe, Statement, Tile, TileType
from ptokit.isa.costs import (
    Costs,
)
from ptokit.isa.examples import Example
from ptokit.isa.traits import ChipLimits, Column, Computes, Role, Spread, Trait

Types: TypeAlias = Mapping[str | None, Sequence[DType]]


class Kind(enum.Enum):
    TILE = "tile"
    VIEW = "view"
    SCALAR = "scalar"
    # Only as a call is written. Each carries several scalar operands.
    ARRAY = "array"
    CONV_TILE = "conv tile"


class Access(enum.Enum):
    READ = "read"
    WRITE = "write"  # Whatever the instruction does not write in a tile becomes undefined.
    UPDATE = "update"  # The old contents are read, or kept where nothing is written.

    @property
    def reads(self) -> bool:
        return self is not Access.WRITE

    @property
    def writes(self) -> bool:
        return self is not Access.READ


class Operand(NamedTuple):
    """A positional operand.

    `like` names the operand whose element type this one has. A scalar without it has type `dtype`.
    `spread` is None where no one element goes with each position that the form ranges over.
    """

    name: str
    kind: Kind = Kind.TILE
    access: Access = Access.READ
    like: str | None = None
    locations: tuple[TileType, ...] = (TileType.Vec,)
    dtype: DType = I64
    spread: Spread | None = None
    role: Role = Role.DATA
    column: Column = Column.NEVER
    within: str = ""  # For a scalar, the argument that carries it: a tuple, or a ConvTile if its role is FIELD.
    default: int | None = None


class Option(NamedTuple):
    """A compile-time argument: a keyword, which may also follow the operands. `...` means no default."""

    name: str
    type: type | UnionType
    default: Any = ...
    implied: bool = False  # Ascend's C++ has the same default, so the export leaves that out.
    cpp_prefix: str = ""  # What comes before a member's name in C++, if not the name of `type` and two colons.
    exported: bool = True  # False if Ascend's C++ has no such argument, and any value is exported as the plain call.
    within: str = ""  # The ConvTile whose element type it is. A call then leaves it out.


class Data(Protocol):
    """A tile or a view as a NumPy reference sees it. The simulator checks and records every access.

    Reads return copies, and a reference makes all of its reads before its first write.
    """

    dtype: DType
    rows: int  # The valid region, or the view's extents.
    cols: int
    tile: Tile | None  # None for a view.

    def read(self, rows: int | None = None, cols: int | None = None, at: tuple[int, int] = (0, 0)) -> Array:
        """A rectangle, by default the whole valid region."""

    def write(self, values: Array, at: tuple[int, int] = (0, 0)) -> None:
        """Store a two-dimensional array of this dtype. In a tile it may pass the valid region."""

    def take(self, rows: Array, cols: Array) -> Array:
        """The elements at the given positions, which have been checked to lie in the buffer."""

    def put(self, rows: Array, cols: Array, values: Array) -> None:
        """Store elements at distinct positions, which have been checked to lie in the buffer."""

    def contest(self, rows: Array, cols: Array) -> None:
        """The scatter just made named these positions more than once, so a chip may keep any of their values."""


def _no_limits(**arguments: Any) -> None:
    return None


def _no_conditions(**arguments: Any) -> Iterable[Condition]:
    return ()


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    """One signature of an instruction. Most instructions have one.

    `check`, `requires`, `reference` and `expand` take every operand and option by name:

    - `check` runs when compiling, also takes `target`, and raises `Fault` on a misuse;
    - `requires` gives the conditions on valid regions and scalars that every back end tests first;
    - `reference` is the NumPy meaning, on `Data` and NumPy scalars, and raises `Fault` on bad data. Its caller
      turns NumPy's floating-point warnings off;
    - `expand` is the meaning in primitives, written apart from the reference. It must be right when operands
      are the same tile, unless `distinct` forbids that, and must never let native code leave a buffer.
    """

    name: str
    family: str
    summary: str
    operands: tuple[Operand, ...]
    reference: Callable[..., None]
    expand: Callable[..., Iterable[Statement]]
    # The element types of the operand `typed`, by target. None is ptokit itself; a chip that is not listed
    # lacks the instruction.
    types: Types = field(default_factory=dict)
    typed: str = "dst"
    options: tuple[Option, ...] = ()
    check: Callable[..., None] = _no_limits
    requires: Callable[..., Iterable[Condition]] = _no_conditions
    pipe: Pipe | Callable[..., Pipe] = Pipe.V
    # Pairs of operands that may not share bytes.
    distinct: tuple[tuple[str, str], ...] = ()
    # Further such pairs under a target: ptokit defines the result, but the chips corrupt it.
    distinct_on_chip: tuple[tuple[str, str], ...] = ()
    # The dtype and shape of the `tmp=` tile that Ascend's form needs, from the operands and options.
    scratch: Callable[..., tuple[DType, tuple[int, int]]] | None = None
    # How many operands come before `tmp` when it is given by position. None means all of them. Without
    # `scratch`, it marks a form that accepts a `tmp` and never needs one.
    scratch_at: int | None = None
    # The pipe that it runs on instead when it is given a `tmp`.
    scratch_pipe: Pipe | None = None
    # The template arguments of the C++ call: an operand stands for its type, an option for its value, and any other
    # text for itself. The options that are not among them follow the operands.
    template: tuple[str, ...] = ()
    # No Ascend intrinsic has this meaning, so the export rewrites it.
    extension: bool = False
    # For a result that is not correctly rounded: the most that it is off, in units in the last place, by type.
    ulps: Mapping[DType, float] = field(default_factory=dict)
    traits: Trait = Trait.NONE
    computes: Computes | None = None
    # The operand whose valid region it ranges over, to which each operand's `spread` refers.
    over: str = "dst"
    # What it computes for one element of 64-bit integers, in a way that a chip's scalar unit can run.
    on_scalars: Callable[..., Expr] | None = None
    # For an operation with a broadcast source: the instruction that spreads that source, and the plain operation.
    in_two_steps: tuple[str, str] | None = None
    # Two instructions that give the same bits as this one, if the second takes the first one's result.
    fuses: tuple[str, str] | None = None
    chip: ChipLimits = field(default_factory=ChipLimits)
    # Its cycles on each chip, or a function that picks them from the arguments, with scalars as they are at run time.
    # A form that the export always rewrites has none.
    costs: Costs | Callable[..., Costs] = field(default_factory=Costs)
    # The operands whose size says how much work there is, if not the largest.
    sized_by: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    rulings: tuple[str, ...] = ()
    example: Example = field(default_factory=dict)

    @property
    def parts(self) -> tuple[Operand | Option, ...]:
        """The operands and then the options, in the order that a call may give them."""
        return (*self.operands, *self.options)

    @functools.cached_property
    def written_operands(self) -> tuple[Operand, ...]:
        """The operands as a call writes them, in which a tuple or a ConvTile stands for the scalars that it carries."""
        written = {}
        for part in self.operands:
            carrier = Operand(part.within, Kind.CONV_TILE if part.role is Role.FIELD else Kind.ARRAY, dtype=part.dtype)
            written[part.within or part.name] = carrier if part.within else part
        return tuple(written.values())

    @property
    def takes_tmp(self) -> bool:
        return self.scratch is not None or self.scratch_at is not None

    def operand(self, name: str) -> Operand:
        """The operand of that name, which may be `tmp`."""
        return Operand(name) if name == "tmp" else next(operand for operand in self.operands if operand.name == name)

    def operand_for(self, role: Role) -> Operand | None:
        return next((operand for operand in self.operands if operand.role is role), None)

    def costs_for(self, arguments: Mapping[str, Any]) -> Costs:
        return self.costs if isinstance(self.costs, Costs) else self.costs(**arguments)

    def distinct_for(self, target: str | None) -> tuple[tuple[str, str], ...]:
        return self.distinct + self.distinct_on_chip if target else self.distinct

    def pipe_for(self, arguments: Mapping[str, Any]) -> Pipe:
        if self.scratch_pipe and "tmp" in arguments:
            return self.scratch_pipe
        return self.pipe if isinstance(self.pipe, Pipe) else self.pipe(**self.declared(arguments))

    def declared(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """A call's operands and options, without its `tmp`."""
        return {name: value for name, value in arguments.items() if name != "tmp"}

    def __repr__(self) -> str:
        parts: tuple[Operand | Option, ...] = (*self.written_operands, *self.options)
        return f"{self.name}({', '.join(part.name for part in parts if not part.within)})"
