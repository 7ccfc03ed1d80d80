"""The instructions between devices, which a kernel calls as `pto.comm.TPUT` and so on.

Several of them occupy more than one pipe, or wait for another core, so their references drive a `Link`. A collective
has a form for each size of group, and a transfer has one for each number of staging tiles.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from ptokit import ir
from ptokit.dtypes import I32
from ptokit.errors import Fault
from ptokit.isa import INSTRUCTIONS
from ptokit.isa import device_expansions as expansions
from ptokit.isa.costs import ISSUE_ONLY, LINK, SIGNAL_READ, TRANSFER_START
from ptokit.isa.enums import AtomicType, DmaEngine, ReduceOp, ScatterAtomicOp
from ptokit.isa.families.shared.atomics import ATOMIC_TYPES, check_atomic
from ptokit.isa.families.shared.operands import TRANSFER_TYPES
from ptokit.isa.model import Access, Form, Kind, Operand, Option, Types
from ptokit.isa.targets import by_target
from ptokit.isa.traits import ChipLimits

PREFIX = "comm."  # Of each name, since TGATHER and TSCATTER are also instructions on tiles.
STAGES = ("stage", "second_stage")
# The flags that an instruction with staging tiles sets for itself, and the pipes between which it may.
STAGING_FLAGS, STAGING_PIPES = frozenset((0, 1)), frozenset((ir.Pipe.MTE2, ir.Pipe.MTE3, ir.Pipe.V))
COMBINING = {ReduceOp.Sum: "TADD", ReduceOp.Max: "TMAX", ReduceOp.Min: "TMIN"}
SIGNAL_TYPES = by_target((I32,), (I32,), (I32,))
_FEWEST_SCRATCH_BYTES = 8


class Link(Protocol):
    """One core's way to other devices, during one call. Its operands are those that a reference is given."""

    def copy(self, routes: Sequence[tuple[Sequence[Any], Any]], stages: Sequence[Any]) -> None:
        """Copy the source of each route to all of its destinations, in chunks of the stages' valid region."""

    def reduce(self, dst: Any, sources: Sequence[Any], acc: Any, stages: Sequence[Any]) -> None:
        """Combine the sources from left to right, chunk by chunk."""

    def open_session(self, session: Any) -> None: ...

    def start(self, dst: Any, src: Any, session: Any) -> None:
        """Have the session's engine begin a copy."""

    def finish(self, session: Any, handle: int) -> None:
        """Hold the core until that copy, and the session's earlier ones, have ended."""

    def notify(self, signal: Any, value: int, op: ir.NotifyOp) -> None: ...

    def wait(self, signal: Any, value: int, cmp: ir.WaitCmp) -> Any:
        """What the reference returns, for the simulator to wait on."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class DeviceForm(Form):
    """Its `reference` takes a `Link` first, and its `expand` gives instructions, which are then lowered."""

    members: int = 0  # Of a collective's group. They are its first operands, and the root's index follows them.

    @property
    def is_staged(self) -> bool:
        """Whether its data pass through tiles, on MTE2 and MTE3. The others run on the scalar unit."""
        return self.pipe is ir.Pipe.MTE2

    @property
    def uses_signal(self) -> bool:
        return self.operands[0].name == "signal"

    @property
    def blocks(self) -> bool:
        """Whether it waits for another core."""
        return self.uses_signal and not self.operands[0].access.writes


def form_of(statement: ir.Statement) -> DeviceForm | None:
    return statement.form if isinstance(statement, ir.Call) and isinstance(statement.form, DeviceForm) else None


def communicates(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.TestSignal | ir.LatestTransfer | ir.TestTransfer) or form_of(statement) is not None


def spans_devices(program: ir.Program) -> bool:
    """Whether it is launched on devices, or uses their instructions among the cores of one."""
    return program.devices is not None or any(map(communicates, ir.walk(program.body)))


def member_names(count: int) -> list[str]:
    return [f"group[{rank}]" for rank in range(count)]


def members_in(arguments: Mapping[str, Any]) -> list[Any]:
    return [value for name, value in arguments.items() if name.startswith("group[")]


def stages_in(arguments: Mapping[str, Any]) -> list[Any]:
    return [arguments[name] for name in STAGES if name in arguments]


def local(view: ir.View, name: str) -> ir.Condition:
    device = ir.device_of(view)
    message = f"{name} lies in this device's own memory, but device {{}} names {view.name} on device {{}}"
    return ir.Condition(device.eq(ir.DEVICE_ID), message, (ir.DEVICE_ID, device))


def _shaped(view: ir.View, name: str, rows: ir.Expr, cols: ir.Expr, reason: str) -> ir.Condition:
    message = f"{name} is {{}} × {{}}, but must be {{}} × {{}}, {reason}"
    return ir.Condition(view.rows.eq(rows) & view.cols.eq(cols), message, (view.rows, view.cols, rows, cols))


def _tiles_in(arguments: Mapping[str, Any]) -> list[ir.Tile]:
    return [value for value in arguments.values() if isinstance(value, ir.Tile)]


def _has_room(**arguments: Any) -> Iterator[ir.Condition]:
    first, *others = _tiles_in(arguments)
    message = f"the valid region of {first.name} is the size of a chunk, so it cannot be {{}} × {{}}"
    yield ir.Condition((first.rows > 0) & (first.cols > 0), message, (first.rows, first.cols))
    for other in others:
        message = f"{first.name} and {other.name} need the same valid region; call set_valid to match them"
        yield ir.Condition(first.rows.eq(other.rows) & first.cols.eq(other.cols), message)


def _check_stages(target: str | None, atomic: AtomicType = AtomicType.AtomicNone, **arguments: Any) -> None:
    first, *others = tiles = _tiles_in(arguments)
    if any(tile.layout is not ir.BLayout.RowMajor or tile.inner_layout is not ir.SLayout.NoneBox for tile in tiles):
        raise Fault("data pass between devices through plain RowMajor tiles; leave the layouts out")
    if any((other.shape, other.pad) != (first.shape, first.pad) for other in others):
        raise Fault(f"these tiles need one shape and pad value; declare the others as {first.name} is")
    if atomic is AtomicType.AtomicAdd:
        check_atomic(ScatterAtomicOp.Add, first.dtype, target)


def _refusal(**arguments: Any) -> str | None:
    for view in arguments.values():
        if isinstance(view, ir.View) and view.cols is not ir.ONE and view.dense_stride(1) is not ir.ONE:
            return f"between devices, a view's rows lie along the last axis of its tensor, and {view.name}'s do not"
    if arguments.get("engine", DmaEngine.SDMA) is not DmaEngine.SDMA:
        return "only SDMA sessions are exported, since the host sets the others up; leave engine out"
    return None


def _form(name: str, summary: str, operands: Sequence[Operand], **fields: Any) -> DeviceForm:
    usual: dict[str, Any] = {"types": TRANSFER_TYPES, "pipe": ir.Pipe.S, "chip": ChipLimits(refusal=_refusal)}
    return DeviceForm(PREFIX + name, "devices", summary, tuple(operands), **usual | fields)


def _staged(name: str, summary: str, operands: Sequence[Operand], tiles: Sequence[str], **fields: Any) -> DeviceForm:
    """It ends with MTE2 waiting for its last store, so one event from MTE2 covers the whole of it."""
    typed = operands[0].name
    staging = [Operand(tile, access=Access.WRITE, like=typed) for tile in tiles]
    apart = tuple((a, b) for at, a in enumerate(tiles) for b in tiles[at + 1 :])
    fields["constraints"] = (*fields.get("constraints", ()), _CHUNKS, _FLAGS)
    fields |= {"typed": typed, "pipe": ir.Pipe.MTE2, "check": _check_stages, "distinct": apart, "costs": LINK}
    return _form(name, summary, [*operands, *staging], **fields)


_CHUNKS = (
    "The data pass through stage in chunks of its valid region, and leave its contents undefined. With a second tile "
    "of the same type and shape, one chunk is loaded while the one before is stored."
)
_FLAGS = (
    "It loads on MTE2 and stores on MTE3, and MTE2 then waits for the last store. It uses flags 0 and 1 between the "
    "pipes that it runs on, so a manual kernel leaves none of those set across it."
)
_DST, _SRC = Operand("dst", Kind.VIEW, Access.WRITE), Operand("src", Kind.VIEW, like="dst")


def _copy_conditions(own: str, **arguments: Any) -> Iterator[ir.Condition]:
    src = arguments["src"]
    yield local(arguments[own], own)
    yield _shaped(arguments["dst"], "dst", src.rows, src.cols, "as src is")


def _transfer(name: str, summary: str, own: str, stages: int, **fields: Any) -> DeviceForm:
    return _staged(
        name,
        summary,
        (_DST, _SRC),
        STAGES[:stages],
        reference=lambda link, dst, src, **rest: link.copy([([dst], src)], stages_in(rest)),
        expand=expansions.copy,
        requires=lambda **arguments: [*_copy_conditions(own, **arguments), *_has_room(**arguments)],
        constraints=(f"{own} is on this device, and the two views have one shape.", *fields.pop("constraints", ())),
        **fields,
    )


@functools.cache
def put(stages: int = 1) -> DeviceForm:
    return _transfer(
        "TPUT",
        "Copy a view of this device's memory to a peer's, or with AtomicAdd add it there.",
        "src",
        stages,
        options=(Option("atomic", AtomicType, AtomicType.AtomicNone, implied=True),),
        template=("atomic",),
        constraints=(ATOMIC_TYPES,),
    )


@functools.cache
def get(stages: int = 1) -> DeviceForm:
    return _transfer("TGET", "Copy a view of a peer's memory to this device's.", "dst", stages)


def _group_conditions(own: str, blocks: int, **arguments: Any) -> Iterator[ir.Condition]:
    """The view `own` has `blocks` times the rows of each member."""
    members, root = members_in(arguments), arguments["root"]
    first, last = members[0], len(members) - 1
    yield ir.Condition((root >= 0) & (root <= last), f"the group's root is from 0 to {last}, not {{}}", (root,))
    home = ir.device_of(first)
    for rank, member in enumerate(members[1:], 1):
        home = ir.select(root.eq(rank), ir.device_of(member), home)
        yield _shaped(member, f"group[{rank}]", first.rows, first.cols, "as group[0] is")
    message = "only the root calls a collective, but device {} calls this one, whose root is on device {}"
    yield ir.Condition(home.eq(ir.DEVICE_ID), message, (ir.DEVICE_ID, home))
    yield local(arguments[own], own)
    reason = "as each member of the group is" if blocks == 1 else f"to have the rows of all {blocks} members"
    yield _shaped(arguments[own], own, first.rows * blocks, first.cols, reason)
    yield from _has_room(**arguments)


def _collective(
    name: str, summary: str, members: int, own: str, blocks: int, tiles: Sequence[str], **fields: Any
) -> DeviceForm:
    names, spreads = member_names(members), own == "src"
    operands = [Operand(each, Kind.VIEW, Access.WRITE if spreads else Access.READ, like=names[0]) for each in names]
    operands += [
        Operand("root", Kind.SCALAR),
        Operand(own, Kind.VIEW, Access.READ if spreads else Access.WRITE, names[0]),
    ]
    rule = (
        "Only the root calls it. The other devices need a signal of their own to know when it may start, or has ended."
    )
    requires = functools.partial(_group_conditions, own, blocks)
    return _staged(name, summary, operands, tiles, members=members, requires=requires, constraints=(rule,), **fields)


def _block_of(whole: Any, member: Any, rank: int) -> Any:
    return whole.part(rank * member.rows, 0, member.rows, member.cols)


@functools.cache
def broadcast(members: int, stages: int = 1) -> DeviceForm:
    return _collective(
        "TBROADCAST",
        "Copy a view of the root's memory to every member of a group.",
        *(members, "src", 1, STAGES[:stages]),
        reference=lambda link, src, **rest: link.copy([(members_in(rest), src)], stages_in(rest)),
        expand=lambda src, **rest: expansions.broadcast(members_in(rest), src),
    )


def _gather(link: Link, dst: Any, **rest: Any) -> None:
    link.copy([([_block_of(dst, each, rank)], each) for rank, each in enumerate(members_in(rest))], stages_in(rest))


@functools.cache
def gather(members: int, stages: int = 1) -> DeviceForm:
    return _collective(
        "TGATHER",
        "Copy the H rows of each member r of a group to the root's dst, from row r × H on.",
        *(members, "dst", members, STAGES[:stages]),
        reference=_gather,
        expand=lambda dst, **rest: expansions.gather(members_in(rest), dst),
    )


def _scatter(link: Link, src: Any, **rest: Any) -> None:
    link.copy([([each], _block_of(src, each, rank)) for rank, each in enumerate(members_in(rest))], stages_in(rest))


@functools.cache
def scatter(members: int, stages: int = 1) -> DeviceForm:
    return _collective(
        "TSCATTER",
        "Copy H rows of the root's src, from row r × H on, to each member r of a group.",
        *(members, "src", members, STAGES[:stages]),
        reference=_scatter,
        expand=lambda src, **rest: expansions.scatter(members_in(rest), src),
    )


def _reduce(link: Link, root: int, dst: Any, acc: Any, **rest: Any) -> None:
    others = members_in(rest)
    link.reduce(dst, [others.pop(root), *others], acc, stages_in(rest))


def _combinable_types() -> Types:
    first, *others = (INSTRUCTIONS[name][0].types for name in COMBINING.values())
    tables = (*others, TRANSFER_TYPES)
    return {chip: [each for each in first[chip] if all(each in table[chip] for table in tables)] for chip in first}


@functools.cache
def reduce(members: int, stages: int = 1) -> DeviceForm:
    return _collective(
        "TREDUCE",
        "Combine the members of a group, element by element, into the root's dst.",
        *(members, "dst", 1, ("acc", *STAGES[:stages])),
        options=(Option("op", ReduceOp),),
        reference=_reduce,
        expand=lambda root, dst, acc, op, **rest: expansions.reduce(members_in(rest), root, dst, acc, COMBINING[op]),
        types=_combinable_types(),
        rulings=(
            "It starts from the root's own data and takes the other members in rising order, with TADD, TMAX or TMIN "
            "on V. So a float sum depends on which member is the root, and on nothing else.",
        ),
    )


def _check_scratch(session: ir.Tile, **others: Any) -> None:
    if session.nbytes < _FEWEST_SCRATCH_BYTES:
        raise Fault(f"a session's scratch tile has at least {_FEWEST_SCRATCH_BYTES} bytes; enlarge {session.name}")


OPEN_SESSION = _form(
    "BuildAsyncSession",
    "Make a session, through which a core starts asynchronous transfers.",
    (Operand("session", access=Access.WRITE), Operand("workspace", Kind.VIEW)),
    typed="workspace",
    reference=lambda link, session, workspace: link.open_session(session),
    expand=lambda **arguments: (),
    check=_check_scratch,
    costs=ISSUE_ONLY,
    constraints=(
        f"scratch is a Vec tile of at least {_FEWEST_SCRATCH_BYTES} bytes, which the session keeps for itself.",
        "On a chip, workspace is the memory that the host's SdmaWorkspaceManager has set up. Here nothing reads it.",
    ),
)


def _check_engine(engine: DmaEngine, target: str | None, **others: Any) -> None:
    if target == "a2a3" and engine is not DmaEngine.SDMA:
        raise Fault(f"a2a3 has no {engine.name} engine; use DmaEngine.SDMA")


def _is_flat(view: ir.View, name: str) -> ir.Condition:
    """Judged as in a C-ordered tensor, which is how a chip has it."""
    down, across = (view.dense_stride(side) for side in (0, 1))
    holds = ((view.cols <= 1) | across.eq(1)) & ((view.rows <= 1) | down.eq(view.cols))
    return ir.Condition(holds, f"an asynchronous transfer moves one run of adjacent elements, and {name} has gaps")


def _asynchronous(name: str, summary: str, own: str) -> DeviceForm:
    def requires(**arguments: Any) -> Iterator[ir.Condition]:
        yield from _copy_conditions(own, **arguments)
        yield from (_is_flat(arguments[side], side) for side in ("dst", "src"))

    return _form(
        name,
        summary,
        (_DST, _SRC, Operand("session")),
        options=(Option("engine", DmaEngine, DmaEngine.SDMA, implied=True),),
        reference=lambda link, dst, src, session, engine: link.start(dst, src, session),
        expand=expansions.copy,
        check=_check_engine,
        requires=requires,
        costs=TRANSFER_START,
        constraints=(
            f"{own} is on this device. The two views have one shape, and each is one run of adjacent elements.",
            "It returns an event. Until event.Wait(session) has returned, or event.Test(session) has given True, "
            "nothing may write src or touch dst, and no signal stands for the data. That is so in automatic mode too.",
            "A wait covers the session's earlier transfers as well. An event is an integer, and 0 stands for none.",
            "a2a3 has only the SDMA engine, and only that one is exported.",
        ),
        rulings=("A view with gaps is a fault, where a chip moves nothing and returns an invalid event.",),
    )


def engine_form(start: Form) -> Form:
    """What a session's engine does for such a call. It may run its copies in any order, as MTE3 may."""
    return Form(
        *(start.name, start.family, start.summary, (_DST, _SRC)),
        reference=lambda dst, src: dst.write(src.read()),
        expand=expansions.copy,
        pipe=ir.Pipe.MTE3,
    )


PUT_ASYNC = _asynchronous("TPUT_ASYNC", "Start copying a view of this device's memory to a peer's.", "src")
GET_ASYNC = _asynchronous("TGET_ASYNC", "Start copying a view of a peer's memory to this device's.", "dst")
FINISH = _form(
    "Wait",
    "Hold the core until an asynchronous transfer, and its session's earlier ones, have ended.",
    (Operand("session"), Operand("handle", Kind.SCALAR)),
    typed="session",
    reference=lambda link, session, handle: link.finish(session, int(handle)),
    expand=lambda **arguments: (),
    costs=SIGNAL_READ,
)

_VALUE = Operand("value", Kind.SCALAR, dtype=I32)
NOTIFY = _form(
    "TNOTIFY",
    "Add a value to an int32 signal in a peer's memory, or set the signal to it.",
    (Operand("signal", Kind.VIEW, Access.UPDATE), _VALUE),
    options=(Option("op", ir.NotifyOp),),
    types=SIGNAL_TYPES,
    typed="signal",
    reference=lambda link, signal, value, op: link.notify(signal, int(value), op),
    expand=expansions.notify,
    requires=lambda signal, **others: [_shaped(signal, "signal", ir.ONE, ir.ONE, "a single element")],
    costs=SIGNAL_READ,
    constraints=(
        "signal is a view of one element, such as flags[0:1].on(peer). It may be on this device too.",
        "It runs on the scalar unit, so it can overtake a store. In automatic mode the core first finishes all of its "
        "work. A manual kernel passes the store's event as wait=, or calls pipe_barrier(pto.Pipe.ALL).",
        "Afterwards every pipe of the core is idle.",
    ),
)
WAIT = _form(
    "TWAIT",
    "Hold the core until every element of an int32 signal compares so with a value.",
    (Operand("signal", Kind.VIEW), _VALUE),
    options=(Option("cmp", ir.WaitCmp),),
    types=SIGNAL_TYPES,
    typed="signal",
    reference=lambda link, signal, value, cmp: link.wait(signal, int(value), cmp),
    expand=expansions.wait,
    requires=lambda signal, **others: [local(signal, "signal")],
    costs=SIGNAL_READ,
    constraints=(
        "signal is on this device, and is left as it is.",
        "The core may then rely on what came before those TNOTIFYs without which the comparison could not hold.",
    ),
)
# It binds the arguments of an `ir.TestSignal`.
TEST = dataclasses.replace(
    WAIT,
    name=PREFIX + "TTEST",
    summary="Whether every element of an int32 signal compares so with a value. It does not wait.",
)

TRANSFERS: dict[str, Callable[[int], DeviceForm]] = {"TPUT": put, "TGET": get}
COLLECTIVES: dict[str, Callable[[int, int], DeviceForm]] = {
    "TBROADCAST": broadcast,
    "TGATHER": gather,
    "TSCATTER": scatter,
    "TREDUCE": reduce,
}
# A form of each instruction by its name, for what all of its forms have in common.
TYPICAL = {
    form.name: form
    for form in (
        put(),
        get(),
        OPEN_SESSION,
        PUT_ASYNC,
        GET_ASYNC,
        NOTIFY,
        WAIT,
        TEST,
        *(f(1, 1) for f in COLLECTIVES.values()),
    )
}
