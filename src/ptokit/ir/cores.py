"""What a group of one cube core and two vector cores shares: who signals whom, and the FIFOs between them."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ptokit.ir.expr import Expr, const
from ptokit.ir.memory import Pipe, Tensor, TileType

VECTORS_IN_GROUP = 2


class CoreKind(enum.Enum):
    """The value lists the pipes that only this kind has. Both have S, MTE2 and MTE3."""

    Cube = (Pipe.MTE1, Pipe.M, Pipe.FIX)
    Vector = (Pipe.V,)

    @staticmethod
    def holding(loc: TileType) -> CoreKind:
        return CoreKind.Vector if loc is TileType.Vec else CoreKind.Cube

    @property
    def other(self) -> CoreKind:
        return CoreKind.Vector if self is CoreKind.Cube else CoreKind.Cube

    @property
    def noun(self) -> str:
        return f"{self.name.lower()} core"


class SyncCoreType(enum.Enum):
    """The cores that meet at a SYNCALL."""

    AIVOnly = 0  # Every vector core.
    AICOnly = 1  # Every cube core.
    Mix = 2


class Peers(enum.Enum):
    """The cores at the other end of a flag between cores."""

    Partners = enum.auto()  # A cube core's two vector cores, or a vector core's cube core.
    Vector0 = enum.auto()  # Only on a cube core, and not on a2a3.
    Vector1 = enum.auto()
    BothVectors = enum.auto()  # The flag is raised on both vector cores of a group once each has set it.
    SameKind = enum.auto()  # The flag is raised on every core of the setter's kind once each has set it.


class Direction(enum.Enum):
    """Which way a FIFO carries tiles. The _GM ones are A5's rings in global memory."""

    C2V = 1
    V2C = 2
    BOTH = 3
    C2V_GM = 5
    V2C_GM = 6
    BOTH_GM = 7


class TileSplitAxis(enum.Enum):
    """How a FIFO's entry is shared between the two vector cores. In the _ODD ones, vector 0 has one line more."""

    TILE_NO_SPLIT = 0
    TILE_UP_DOWN = 1
    TILE_LEFT_RIGHT = 2
    TILE_UP_DOWN_ODD = 3
    TILE_LEFT_RIGHT_ODD = 4


@dataclass(eq=False)
class Fifo:
    """One core's end of a TPipe. Each half has its own, and nothing but the flag's id joins the two.

    `chip` is the target whose library it behaves like, also in a program that has no target.
    """

    flag: int
    direction: Direction
    slot_size: int  # The bytes of an entry before it is split.
    slots: int
    chip: str
    local_slots: int = 2  # How many on-chip addresses the pops from a ring in global memory take turns at.
    no_split: bool = False
    name: str = "pipe"

    @property
    def on_chip(self) -> bool:
        """Whether the ring lies in the consumer's buffer, and not in global memory."""
        return self.chip == "a5" and self.direction in (Direction.C2V, Direction.V2C, Direction.BOTH)

    @property
    def producers(self) -> tuple[CoreKind, ...]:
        return {1: (CoreKind.Cube,), 2: (CoreKind.Vector,), 3: tuple(CoreKind)}[self.direction.value % 4]

    @property
    def period(self) -> int:
        """How many entries one credit stands for."""
        return self.slots if self.slots <= 2 else self.slots // 2

    def ring_of(self, producer: CoreKind) -> int:
        """0, or 1 for the second ring of a two-way FIFO."""
        return self.producers.index(producer)

    def ready_flag(self, producer: CoreKind) -> int:
        """The id that the producer sets for each entry. The consumer's credits come on the next."""
        return self.flag + 2 * self.ring_of(producer)

    def push_pipe(self, producer: CoreKind) -> Pipe:
        return Pipe.FIX if producer is CoreKind.Cube else Pipe.MTE3

    def pop_pipe(self, producer: CoreKind) -> Pipe:
        """The consumer's pipe that waits for an entry, and after whose earlier work the slot is free."""
        if not self.on_chip:
            return Pipe.MTE2
        return Pipe.V if producer is CoreKind.Cube else Pipe.MTE1

    def __repr__(self) -> str:
        sizes = f"{self.slots} × {self.slot_size} bytes, {self.local_slots} local{', no split' * self.no_split}"
        return f"{self.name}<flag {self.flag}, {self.direction.name}, {sizes}, {self.chip}>"


@dataclass(eq=False, repr=False)
class Entry(Tensor):
    """A matrix in one slot of a ring in global memory. It is no parameter: TALLOC and TPOP point it at a slot.

    Its rows lie one after another, or twice as far apart in a left or right half. `memory` is the ring's.
    """

    shape: tuple[int, int]
    ring: Tensor

    def extent(self, axis: int) -> Expr:
        return const(self.shape[axis])


@dataclass(eq=False, repr=False)
class Workspace(Tensor):
    """The bytes of an automatic kernel's rings, with a row of `size` for each group.

    It is the program's last parameter. Whatever launches the program supplies it, with any contents.
    """

    size: int

    def extent(self, axis: int) -> Expr:
        return const(self.size) if axis else super().extent(axis)
