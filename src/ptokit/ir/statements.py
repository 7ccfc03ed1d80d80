"""The structured IR that the front end writes and every back end receives.

Run-time scalars are bool, int64, uint64 or float64 variables, each assigned before it is read. A variable is
assigned in more than one place only where control flow joins.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from ptokit.dtypes import DType
from ptokit.errors import Fault, Location
from ptokit.ir.cores import CoreKind, Entry, Fifo, Peers, SyncCoreType, TileSplitAxis
from ptokit.ir.expr import ZERO, Expr, variable
from ptokit.ir.memory import Buffer, Pipe, Tensor, Tile, View

if TYPE_CHECKING:
    from ptokit.isa.model import Form

Block: TypeAlias = "list[Statement]"
MOST_SHOWN_VALUES = 6


class Condition(NamedTuple):
    """Something that must hold at run time. `message` has a `{}` for each of a few integer `values`."""

    holds: Expr
    message: str
    values: tuple[Expr, ...] = ()


@dataclass(eq=False)
class Event:
    """What an instruction returns, and a later one names in `wait=`.

    `token` is the instruction's number. Where paths with different events join, it is a variable that holds
    one such number, or 0 for no event.
    """

    token: Expr = ZERO

    def __bool__(self) -> bool:
        if not self.token.is_const:
            raise Fault("an event that changes at run time cannot be tested; pass it to wait=, which ignores None")
        return True


@dataclass(eq=False, repr=False)
class Statement:
    location: Location | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        """One for every kind of statement, since generating each its own would slow the import."""
        parts = (f"{name}={value!r}" for name, value in vars(self).items() if name != "location")
        return f"{type(self).__name__}({', '.join(parts)})"

    def blocks(self) -> tuple[Block, ...]:
        """The statement lists nested directly in this one."""
        return ()


@dataclass(eq=False, repr=False)
class Assign(Statement):
    variable: Expr
    value: Expr


@dataclass(eq=False, repr=False)
class Check(Statement):
    """Stop the kernel with a KernelError unless the condition holds."""

    condition: Condition


class Shows(enum.Enum):
    """What a Print adds to the output."""

    TEXT = enum.auto()  # `text` is a template for str.format, with a field for each value.
    ARRAY = enum.auto()  # The values are the shape of a `dtype` array. `text` is the format of its elements, if any.
    NEW_ROW = enum.auto()
    ELEMENT = enum.auto()  # The array's next one, in C order.
    END_OF_FAULT = enum.auto()  # The message is whole. A Check that fails comes next.


@dataclass(eq=False, repr=False)
class Print(Statement):
    """Add to the core's output or, if `is_fault`, to the message of the fault that it is about to report."""

    shows: Shows
    text: str = ""
    values: tuple[Expr, ...] = ()
    dtype: DType | None = None
    is_fault: bool = False


@dataclass(eq=False, repr=False)
class Declare(Statement):
    """Start a tile's life, anew each time it is reached: fully valid, with undefined contents."""

    tile: Tile


@dataclass(eq=False, repr=False)
class SetValid(Statement):
    tile: Tile
    rows: Expr
    cols: Expr


@dataclass(eq=False, repr=False)
class ReadElement(Statement):
    """One element, widened exactly to the variable's type. The position is already checked."""

    variable: Expr
    buffer: Buffer
    row: Expr
    col: Expr


@dataclass(eq=False, repr=False)
class WriteElement(Statement):
    """One element. Integers wrap and floats round to nearest even. The other elements are kept."""

    buffer: Buffer
    row: Expr
    col: Expr
    value: Expr


@dataclass(eq=False, repr=False)
class Call(Statement):
    """One instruction. `arguments` maps each operand and option name of the form to its value."""

    form: Form
    arguments: dict[str, Any]
    waits: tuple[Event, ...] = ()
    event: Event = field(default_factory=Event)


@dataclass(eq=False, repr=False)
class Place(Statement):
    """TASSIGN: put a tile at a byte address of its buffer."""

    tile: Tile
    address: Expr


@dataclass(eq=False, repr=False)
class SetFlag(Statement):
    source: Pipe
    target: Pipe
    flag: Expr


@dataclass(eq=False, repr=False)
class WaitFlag(Statement):
    source: Pipe
    target: Pipe
    flag: Expr


@dataclass(eq=False, repr=False)
class PipeBarrier(Statement):
    pipe: Pipe


@dataclass(eq=False, repr=False)
class SyncAll(Statement):
    """The barrier between all cores, or those of one kind. Each first finishes its own work.

    The soft form counts arrivals in `counter`, a zeroed int32, until there are `count`, or all if that is 0.
    """

    waits: tuple[Event, ...] = ()
    kind: SyncCoreType | None = None
    counter: View | None = None
    count: Expr = ZERO


@dataclass(eq=False, repr=False)
class CoreFlag(Statement):
    """One end of a flag between cores. The flag is a counter, with an id from 0 to 15."""

    pipe: Pipe
    flag: Expr
    peers: Peers = Peers.Partners


class SetCoreFlag(CoreFlag):
    """Add 1 at the peers once the pipe has finished its earlier work."""


class WaitCoreFlag(CoreFlag):
    """Hold the pipe, or on a2a3 the whole core, until the count from each peer is above 0, and subtract 1."""


@dataclass(eq=False, repr=False)
class OpenFifo(Statement):
    """TPipe's constructor. The FIFO is closed, and its producer takes the credits left, when the core ends.

    `ring` is one row of adjacent elements, of any type. The bases are addresses in Vec and in Mat.
    """

    fifo: Fifo
    ring: View | None
    c2v_base: Expr
    v2c_base: Expr


@dataclass(eq=False, repr=False)
class FifoCall(Statement):
    """A FIFO instruction, on the ring that `producer` fills."""

    fifo: Fifo
    producer: CoreKind
    operand: Tile | Entry | None
    split: TileSplitAxis
    waits: tuple[Event, ...] = field(default=(), kw_only=True)
    event: Event = field(default_factory=Event, kw_only=True)

    @property
    def produces(self) -> bool:
        return isinstance(self, Allocate | Push)

    @property
    def core(self) -> CoreKind:
        return self.producer if self.produces else self.producer.other

    @property
    def pipe(self) -> Pipe:
        return self.fifo.push_pipe(self.producer) if self.produces else self.fifo.pop_pipe(self.producer)


class Allocate(FifoCall):
    """TALLOC: wait for room, and point the entry at the next slot."""


@dataclass(eq=False, repr=False)
class Push(FifoCall):
    """TPUSH: wait for room, write a tile's valid region and signal it. With an entry, only signal.

    An Acc tile may be converted to `dtype` on its way, with TSTORE's `relu` and `pre_quant` in `drain`.
    """

    dtype: DType | None = None
    drain: dict[str, Any] = field(default_factory=dict)


class Pop(FifoCall):
    """TPOP: wait for an entry, and give the operand its address. A tile is loaded from a ring in global memory."""


class Free(FifoCall):
    """TFREE: release the oldest slot. Without an entry it does nothing on a ring in global memory."""


@dataclass(eq=False, repr=False)
class Halves(Statement):
    """The whole body of a mixed program: what each cube core runs, and what each vector core does.

    The two share only the parameters. CORE_ID and CORE_COUNT count groups.
    """

    cube: Block
    vector: Block

    def blocks(self) -> tuple[Block, ...]:
        return (self.cube, self.vector)


@dataclass(eq=False, repr=False)
class If(Statement):
    condition: Expr
    then: Block
    otherwise: Block

    def blocks(self) -> tuple[Block, ...]:
        return (self.then, self.otherwise)


@dataclass(eq=False, repr=False)
class Nest(Statement):
    """A statement with one body."""

    body: Block

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class For(Nest):
    """Python's `for variable in range(start, stop, step)`: bounds are evaluated once, and step is not 0."""

    variable: Expr
    start: Expr
    stop: Expr
    step: Expr


@dataclass(eq=False, repr=False)
class Loop(Nest):
    """Repeat the body until something jumps out of it."""


@dataclass(eq=False, repr=False)
class Scope(Nest):
    """Run the body once. A `Leave` with the same label jumps to its end: a helper's early return."""

    label: object


@dataclass(eq=False, repr=False)
class Jump(Statement):
    """Always the last statement of its block."""


class Break(Jump):
    """Leave the innermost For or Loop."""


class Continue(Jump):
    """Start the next round of the innermost For or Loop."""


class Return(Jump):
    """End this core's run."""


@dataclass(eq=False, repr=False)
class Leave(Jump):
    label: object


@dataclass(eq=False)
class Program:
    """A kernel specialised to its argument types and constants. `parameters` omits the constants."""

    name: str
    parameters: list[Tensor | Expr]
    body: Block
    target: str | None = None
    manual: bool = False
    location: Location | None = None
    rewritten: bool = False  # It is already as the export for its target has it.
    temporaries: frozenset[Tile] = frozenset()  # The tiles that hold the values of expressions.
    core: CoreKind | None = None  # Set on one half of a mixed program.
    devices: int | None = None  # If set, each of so many devices runs it, and every tensor argument is `Distributed`.

    @property
    def prints(self) -> bool:
        return any(type(statement) is Print for statement in walk(self.body))


class Launch(Protocol):
    """A loaded program. It takes an array, int or float for each parameter, and trusts them to match."""

    def __call__(self, cores: int, /, *arguments: Any) -> None: ...


def simultaneously(moves: Sequence[tuple[Expr, Expr]], location: Location | None) -> Block:
    """Assignments of values to variables, in which each value is as it was before any of them."""
    early: Block = []
    late: Block = []
    overwritten: set[Expr] = set()
    for target, value in moves:
        if value is target:
            continue
        if value.leaves & overwritten:
            saved = variable(f"next_{target.payload}", target.dtype)
            early.append(Assign(saved, value, location=location))
            value = saved
        late.append(Assign(target, value, location=location))
        overwritten.add(target)
    return early + late


def walk(block: Block) -> Iterator[Statement]:
    """Every statement, in source order."""
    unfinished = [iter(block)]  # With recursion, each statement would pass through a generator for each level.
    while unfinished:
        for statement in unfinished[-1]:
            yield statement
            if nested := statement.blocks():
                unfinished += map(iter, reversed(nested))
                break
        else:
            unfinished.pop()
