"""What a manual kernel says about its group of cores: which one it is on, and their flags and FIFOs."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ptokit import ir
from ptokit.dtypes import F32, I32
from ptokit.errors import Fault
from ptokit.isa import fifos
from ptokit.isa.enums import ReluPreMode
from ptokit.isa.families.shared.drain import check_drain
from ptokit.lang import scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import functions, operands
from ptokit.lang.tiles.kinds import Joined
from ptokit.lang.values import Opaque

_Mode = TypeVar("_Mode", bound=enum.Enum)
_UNSPLIT = ir.TileSplitAxis.TILE_NO_SPLIT


class NeedsHalves(BaseException):
    """The kernel is to be translated once for each kind of core. No handler of the kernel's own may catch this."""


def require_manual(builder: Builder, name: str) -> None:
    if not builder.manual:
        raise Fault(f"pto.{name} is for @pto.kernel(manual=True); otherwise the compiler does this")


def events(wait: Any) -> tuple[ir.Event, ...]:
    given = tuple(wait) if isinstance(wait, tuple | list) else (wait,)
    if not all(event is None or isinstance(event, ir.Event) for event in given):
        raise Fault("wait= takes the event that an instruction returned, or several of them")
    return tuple(event for event in given if event is not None)


def member(value: Any, kind: type[_Mode]) -> _Mode:
    if not isinstance(value, kind):
        raise Fault(
            f"expected one of pto.{kind.__name__}.{{{', '.join(kind.__members__)}}}, not {scalars.describe(value)}"
        )
    return value


def _core(builder: Builder, name: str) -> ir.CoreKind:
    require_manual(builder, name)
    if builder.core is None:
        raise NeedsHalves
    return builder.core


def on_cube(builder: Builder) -> bool:
    return _core(builder, "on_cube") is ir.CoreKind.Cube


def on_vector(builder: Builder) -> bool:
    return _core(builder, "on_vector") is ir.CoreKind.Vector


def subcore_id(builder: Builder) -> ir.Expr:
    return ir.SUBCORE_ID if _core(builder, "subcore_id") is ir.CoreKind.Vector else ir.ZERO


def core_flag(
    name: str, statement: type[ir.CoreFlag], builder: Builder, pipe: Any, flag: Any, peers: Any = ir.Peers.Partners
) -> None:
    _core(builder, name)
    if member(pipe, ir.Pipe) is ir.Pipe.ALL:
        raise Fault(f"{name} names one pipe, and ALL is not one; use pto.pipe_barrier(pto.Pipe.ALL) and Pipe.S")
    builder.emit(statement(pipe, scalars.integer(flag, "a flag's id"), member(peers, ir.Peers)))


def sync_all(builder: Builder, kind: Any = None, counter: Any = None, count: Any = 0, *, wait: Any = None) -> None:
    statement = ir.SyncAll(events(wait), None if kind is None else member(kind, ir.SyncCoreType))
    statement.count = scalars.integer(count, "a count of cores")
    if counter is not None:
        if not isinstance(counter, ir.View) or counter.dtype != I32 or len(counter.shape) > 2:
            raise Fault("SYNCALL's counter is a view of int32 with one or two axes, such as counters[0:1]")
        counter = counter.as_matrix()
        builder.check((counter.rows > 0) & (counter.cols > 0), "SYNCALL's counter has no element")
        statement.counter = counter._replace(shape=(ir.ONE, ir.ONE))
    elif statement.count is not ir.ZERO:
        raise Fault("only a SYNCALL with a counter can leave some cores out; pass counter=, a zeroed int32")
    if statement.count is not ir.ZERO:
        require_manual(builder, "SYNCALL's count")
    builder.emit(statement)


class FifoValue(Opaque):
    """What `pto.TPipe` gives. `bases` has the producers whose consumer was given an address."""

    noun = "a TPipe"

    def __init__(self, opening: ir.OpenFifo, ring: ir.View | None, bases: set[ir.CoreKind]) -> None:
        self.fifo, self.ring, self.bases = opening.fifo, ring, bases
        self.entries: set[ir.Tensor] = set()

    def entry(self, builder: Builder, dtype: Any, shape: Any) -> ir.View:
        if self.ring is None:
            raise Fault(f"an entry needs a ring in global memory; on a5 use {self.fifo.direction.name}_GM")
        ring, (rows, cols) = self.ring.tensor, functions.capacity(shape)
        entry = ir.Entry("entry", operands.element_type(dtype), 2, ring.memory, (rows, cols), ring)
        self.entries.add(entry)
        return entry.whole()._replace(shape=(ir.const(rows), ir.const(cols)))


def _known(value: Any, name: str) -> int:
    if not isinstance(value, int | np.integer):
        raise Fault(f"a TPipe's {name} is an integer that is known when compiling, not {scalars.describe(value)}")
    return int(value)


def open_fifo(
    builder: Builder,
    flag: Any,
    direction: Any,
    slot_size: Any,
    slots: Any,
    local_slots: Any = 2,
    no_split: Any = False,
    *,
    ring: Any = None,
    c2v_base: Any = None,
    v2c_base: Any = None,
) -> FifoValue:
    _core(builder, "TPipe")
    is_plain = not member(direction, ir.Direction).name.endswith("_GM")
    chip = builder.target or ("a2a3" if is_plain and ring is not None else "a5")
    sizes = _known(slot_size, "slot_size"), _known(slots, "slots"), chip, _known(local_slots, "local_slots")
    fifo = ir.Fifo(_known(flag, "flag"), direction, *sizes, bool(_known(no_split, "no_split")))
    fifos.check_fifo(fifo)
    bases = {ir.CoreKind.Cube: c2v_base, ir.CoreKind.Vector: v2c_base}
    addresses = (scalars.integer(0 if base is None else base, "an address") for base in bases.values())
    row = None if fifo.on_chip else _ring(builder, ring, fifos.ring_bytes(fifo))
    opening = builder.emit(ir.OpenFifo(fifo, row, *addresses))
    return FifoValue(opening, row, {kind for kind, base in bases.items() if base is not None})


def _ring(builder: Builder, ring: Any, size: int) -> ir.View:
    if not isinstance(ring, ir.View) or len(ring.shape) != 1 or ring.axes[0] is None:
        raise Fault(
            f"this TPipe passes its tiles through global memory; give it {size} bytes for each group as ring=, "
            "a view with one axis such as workspace[pto.core_id()]"
        )
    length = ring.shape[0] * ring.dtype.itemsize
    builder.check(length >= size, f"this TPipe needs a ring of {size} bytes, but {ring.name} gives it {{}}", length)
    stride = ring.tensor.stride(ring.axes[0]) * ring.step(0)
    builder.check(stride.eq(1), f"a ring's elements must be adjacent, but those of {ring.name} are {{}} apart", stride)
    return ring.as_matrix()


def _operand(name: str, pipe: FifoValue, value: Any) -> ir.Tile | ir.Entry:
    if isinstance(value, ir.View) and isinstance(value.tensor, ir.Entry) and value.tensor in pipe.entries:
        return value.tensor
    if isinstance(value, ir.Tile) and not isinstance(value, Joined) and name in ("TPUSH", "TPOP"):
        return value
    either = "a tile, or " * (name in ("TPUSH", "TPOP"))
    found = "a tile chosen at run time" if isinstance(value, ir.Tile) and either else scalars.describe(value)
    raise Fault(f"{name} takes {either}an entry from this TPipe's entry(dtype, shape), not {found}")


def _fifo_call(kind: type[ir.FifoCall], builder: Builder, pipe: Any, value: Any, split: Any, wait: Any) -> Any:
    name, produces = fifos.NAMES[kind], kind in (ir.Allocate, ir.Push)
    core = _core(builder, name)
    if not isinstance(pipe, FifoValue):
        raise Fault(f"{name} takes a pto.TPipe first, not {scalars.describe(pipe)}")
    operand = None if value is None and kind is ir.Free else _operand(name, pipe, value)
    producer = pipe.fifo.producers[0] if len(pipe.fifo.producers) == 1 else core if produces else core.other
    if isinstance(operand, ir.Tile):
        carried = fifos.PUSHED if produces else fifos.POPPED
        if operand.loc not in carried:
            raise Fault(f"{name} takes a tile in {' or '.join(loc.name for loc in carried)}, not in {operand.loc.name}")
        producer = carried[operand.loc]
    builder.calls += 1
    event = ir.Event(ir.const(builder.calls))
    call = kind(pipe.fifo, producer, operand, member(split, ir.TileSplitAxis), waits=events(wait), event=event)
    fifos.check_call(call)
    if isinstance(operand, ir.Tile) and producer not in pipe.bases and (pipe.fifo.on_chip or not produces):
        base, loc = ("c2v_base", "Vec") if producer is ir.CoreKind.Cube else ("v2c_base", "Mat")
        raise Fault(f"this TPipe needs {base}=, the address in the {loc} buffer at which its tiles arrive")
    return builder.emit(call)


def allocate(builder: Builder, pipe: Any, entry: Any, split: Any = _UNSPLIT, *, wait: Any = None) -> Any:
    return _fifo_call(ir.Allocate, builder, pipe, entry, split, wait).event


def pop(builder: Builder, pipe: Any, dst: Any, split: Any = _UNSPLIT, *, wait: Any = None) -> Any:
    return _fifo_call(ir.Pop, builder, pipe, dst, split, wait).event


def free(builder: Builder, pipe: Any, entry: Any = None, split: Any = _UNSPLIT, *, wait: Any = None) -> Any:
    if isinstance(entry, ir.TileSplitAxis):
        entry, split = None, entry
    return _fifo_call(ir.Free, builder, pipe, entry, split, wait).event


def push(
    builder: Builder,
    pipe: Any,
    src: Any,
    split: Any = _UNSPLIT,
    *,
    dtype: Any = None,
    relu: Any = ReluPreMode.NoRelu,
    pre_quant: Any = None,
    wait: Any = None,
) -> Any:
    call: ir.Push = _fifo_call(ir.Push, builder, pipe, src, split, wait)
    if member(relu, ReluPreMode) is not ReluPreMode.NoRelu:
        call.drain["relu"] = relu
    if pre_quant is not None:
        call.drain["pre_quant"] = scalars.lift(pre_quant).convert(F32)
    if call.drain or dtype is not None:
        if not isinstance(src, ir.Tile) or src.loc is not ir.TileType.Acc:
            raise Fault("dtype=, relu= and pre_quant= apply only to an Acc tile; use TCVT or TRELU first")
        call.dtype = src.dtype if dtype is None else operands.element_type(dtype)
        check_drain(
            ir.Tile(call.dtype, src.shape, "the entry"), src, target=builder.target, **{"relu": relu} | call.drain
        )
        fifos.check_call(call)
    return call.event


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "SYNCALL": sync_all,
    "on_cube": on_cube,
    "on_vector": on_vector,
    "subcore_id": subcore_id,
    "set_core_flag": functools.partial(core_flag, "set_core_flag", ir.SetCoreFlag),
    "wait_core_flag": functools.partial(core_flag, "wait_core_flag", ir.WaitCoreFlag),
    "TPipe": open_fifo,
    "TALLOC": allocate,
    "TPUSH": push,
    "TPOP": pop,
    "TFREE": free,
}
