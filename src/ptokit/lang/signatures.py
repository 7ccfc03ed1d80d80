"""The Python signatures of the kernel language's functions, for `help`, the type stub and the reference."""

import enum
import inspect
import re
import textwrap
from collections.abc import Sequence
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from ptokit.ir import Direction, Event, Peers, Pipe, SyncCoreType, TileSplitAxis
from ptokit.isa import INSTRUCTIONS, devices
from ptokit.isa.enums import ReluPreMode
from ptokit.isa.model import Form, Kind, Operand
from ptokit.lang.types import AsyncEvent, ConvTile, Fifo, Group, Session, Tensor, Tile

EXTENSION_NOTE = "An extension: Ascend has no intrinsic for it."


class Overload(NamedTuple):
    signature: Signature
    summary: str
    notes: tuple[str, ...] = ()


def _parameter(name: str, annotation: Any, default: Any = ...) -> Parameter:
    default = Parameter.empty if default is ... else default
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation, default=default)


def _keyword(name: str, annotation: Any, default: Any = None) -> Parameter:
    return _parameter(name, annotation, default).replace(kind=Parameter.KEYWORD_ONLY)


_WAIT = Parameter("wait", Parameter.KEYWORD_ONLY, annotation=Event | Sequence[Event | None] | None, default=None)
_FLAG = [_parameter("source", Pipe), _parameter("target", Pipe), _parameter("flag", int)]
_MANUAL = "It is only for @pto.kernel(manual=True); otherwise the compiler does this."
_IN_GROUPS = (
    "It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector cores."
)
_CORE_FLAG = [_parameter("pipe", Pipe), _parameter("flag", int), _parameter("peers", Peers, Peers.Partners)]
_PIPE, _SPLIT = _parameter("pipe", Fifo), _parameter("split", TileSplitAxis, TileSplitAxis.TILE_NO_SPLIT)
_SPLITS = (
    "With a split, the cube's tile is whole and each vector core has half. Without one, both vector cores take part "
    "on a2a3, and only vector core 0 on a5."
)

# The functions that have no `Form`.
CONTROLS = {
    "TASSIGN": Overload(
        Signature([_parameter("tile", Tile), _parameter("address", int), _WAIT], return_annotation=None),
        "Place a tile at a byte address of its buffer.",
        (_MANUAL, "The address is a multiple of 32, and the tile ends inside the buffer."),
    ),
    "SYNCALL": Overload(
        Signature(
            [
                _parameter("kind", SyncCoreType | None, None),
                _parameter("counter", Tensor | None, None),
                _parameter("count", int, 0),
                _WAIT,
            ],
            return_annotation=None,
        ),
        "Wait until every core has reached this barrier.",
        (
            "Every core must reach it. Afterwards a core may read what the others stored before it.",
            "With kind=AIVOnly or AICOnly, only the vector cores or only the cube cores meet. Mix needs both kinds.",
            "With a counter, an int32 that starts at 0, it is the soft form: count cores meet, or all if count is 0, "
            "and the others do not call it.",
        ),
    ),
    "core_id": Overload(Signature(return_annotation=int), "The number of this core, from 0 to core_count() - 1."),
    "core_count": Overload(Signature(return_annotation=int), "How many cores run the kernel."),
    "device_id": Overload(Signature(return_annotation=int), "The number of this device, from 0 to device_count() - 1."),
    "device_count": Overload(
        Signature(return_annotation=int),
        "How many devices run the kernel. It is known when compiling.",
        ("With devices=N, axis 0 of each tensor counts the devices, and view.on(device) is the same view on a peer.",),
    ),
    "set_flag": Overload(
        Signature(_FLAG, return_annotation=None),
        "Raise a flag for the target pipe once the source pipe has finished its earlier work.",
        (_MANUAL, "Each ordered pair of pipes has flags 0 to 7."),
    ),
    "wait_flag": Overload(
        Signature(_FLAG, return_annotation=None),
        "Hold the target pipe's later work until the source pipe raises the flag, and then lower it.",
        (_MANUAL, "Each wait_flag answers one set_flag with the same pipes and flag."),
    ),
    "pipe_barrier": Overload(
        Signature([_parameter("pipe", Pipe)], return_annotation=None),
        "Finish a pipe's earlier work before its later work starts; with Pipe.ALL, every pipe's.",
        (_MANUAL,),
    ),
    "on_cube": Overload(
        Signature(return_annotation=bool),
        "Whether this is the cube core's half. It is known when compiling.",
        (_IN_GROUPS,),
    ),
    "on_vector": Overload(
        Signature(return_annotation=bool),
        "Whether this is the vector cores' half. It is known when compiling.",
        (_IN_GROUPS,),
    ),
    "subcore_id": Overload(
        Signature(return_annotation=int),
        "Which of its group's vector cores this is, 0 or 1. It is 0 on the cube core.",
        (_IN_GROUPS,),
    ),
    "set_core_flag": Overload(
        Signature(_CORE_FLAG, return_annotation=None),
        "Add 1 to a flag of other cores once the pipe has finished its earlier work.",
        (
            _IN_GROUPS,
            "The ids are 0 to 15, of which SYNCALL uses 11 to 14. On a2a3 a flag counts up to 15.",
            "Partners are a cube core's two vector cores, or a vector core's cube core. On a5 a cube core may name "
            "Vector0 or Vector1 instead. With BothVectors or SameKind, the flag rises on all of those cores once "
            "each has set it.",
        ),
    ),
    "wait_core_flag": Overload(
        Signature(_CORE_FLAG, return_annotation=None),
        "Hold the pipe's later work until other cores have set the flag, and then subtract 1.",
        (
            _IN_GROUPS,
            "On a2a3 it holds the whole core, whichever pipe it names.",
            "A cube core needs a set from each of its vector cores, unless it names Vector0 or Vector1.",
        ),
    ),
    "TPipe": Overload(
        Signature(
            [
                _parameter("flag", int),
                _parameter("direction", Direction),
                _parameter("slot_size", int),
                _parameter("slots", int),
                _parameter("local_slots", int, 2),
                _parameter("no_split", bool, False),
                _keyword("ring", Tensor | None),
                _keyword("c2v_base", int | None),
                _keyword("v2c_base", int | None),
            ],
            return_annotation=Fifo,
        ),
        "Make this core's end of a FIFO between a cube core and its vector cores.",
        (
            _IN_GROUPS,
            "It takes the flags between cores from flag on: two, or four if it runs both ways.",
            "slot_size is the bytes of one entry before it is split, and a multiple of 32.",
            "ring is this group's global memory for the slots: one axis of adjacent elements, of any type. On a5 only "
            "the _GM directions use it.",
            "Popped tiles arrive at c2v_base in the Vec buffer, and at v2c_base in the Mat buffer.",
            "Its entry(dtype, shape) is a view for TALLOC and TPOP to point at a slot of the ring.",
        ),
    ),
    "TALLOC": Overload(
        Signature([_PIPE, _parameter("entry", Tensor), _SPLIT, _WAIT], return_annotation=Event),
        "Wait for room in a FIFO, and point an entry at its next slot, for TSTORE to fill.",
        (_IN_GROUPS, "The ring is in global memory."),
    ),
    "TPUSH": Overload(
        Signature(
            [
                _PIPE,
                _parameter("src", Tile | Tensor),
                _SPLIT,
                _keyword("dtype", object),
                _keyword("relu", ReluPreMode, ReluPreMode.NoRelu),
                _keyword("pre_quant", float | None),
                _WAIT,
            ],
            return_annotation=Event,
        ),
        "Wait for room in a FIFO, send a tile's valid region, and signal it. With an entry, only signal.",
        (
            _IN_GROUPS,
            "An Acc tile leaves on FIX, and a Vec tile on MTE3.",
            _SPLITS,
            "dtype, relu and pre_quant convert an Acc tile as TSTORE does. On a5 it then cannot be split.",
        ),
    ),
    "TPOP": Overload(
        Signature([_PIPE, _parameter("dst", Tile | Tensor), _SPLIT, _WAIT], return_annotation=Event),
        "Wait for a FIFO's next entry, and give a tile its address and contents, or point an entry at it.",
        (
            _IN_GROUPS,
            "From a ring in global memory, the tile's valid region is loaded on MTE2 and the slot is released.",
            "In a ring on chip, the tile is the slot itself until TFREE. V waits for a Vec tile, and MTE1 for a Mat.",
            _SPLITS,
        ),
    ),
    "TFREE": Overload(
        Signature(
            [_PIPE, _parameter("entry", Tensor | TileSplitAxis | None, None), _SPLIT, _WAIT], return_annotation=Event
        ),
        "Release the slot of the latest TPOP, once the pipe that waited for it has finished its earlier work.",
        (
            _IN_GROUPS,
            "For a tile, leave the entry out: TFREE(pipe, split). That does nothing on a2a3, where TPOP has "
            "released the slot.",
        ),
    ),
}


def _annotation(operand: Operand) -> Any:
    if operand.kind in (Kind.ARRAY, Kind.CONV_TILE):
        return ConvTile if operand.kind is Kind.CONV_TILE else Sequence[int]
    if operand.kind is Kind.SCALAR:
        return int if operand.like is None and operand.dtype.kind in "iu" else float
    return Tile if operand.kind is Kind.TILE else Tensor


def _between_devices(form: devices.DeviceForm) -> Overload:
    """A group stands for a collective's members and root, and a session for its scratch tile."""
    operands = form.operands[form.members + 1 :] if form.members else form.operands
    parameters = [_parameter("group", Group)] * bool(form.members)
    parameters += (_parameter(part.name, Session if part.name == "session" else _annotation(part)) for part in operands)
    parameters += [_parameter("second_stage", Tile | None, None)] * form.is_staged
    for option in form.options:  # One that is required cannot follow second_stage by position.
        is_keyword = form.is_staged and option.default is ...
        parameters.append((_keyword if is_keyword else _parameter)(option.name, option.type, option.default))
    result: Any = Event if form.is_staged else None if form.uses_signal else AsyncEvent
    if form is devices.OPEN_SESSION:
        parameters, result = [_parameter("scratch", Tile), _parameter("workspace", Tensor)], Session
    elif form is devices.TEST:
        result = bool
    else:
        parameters.append(_WAIT)
    return Overload(Signature(parameters, return_annotation=result), form.summary, form.constraints)


DEVICE_CALLS = {name: _between_devices(form) for name, form in devices.TYPICAL.items()} | {
    f"{devices.PREFIX}ParallelGroup": Overload(
        Signature([_parameter("members", Tensor | Sequence[Tensor]), _parameter("root", int)], return_annotation=Group),
        "Name the members of a collective: one view on every device, or a list of views.",
        ("The members have one type and shape. root is the position of the one on the calling device.",),
    )
}


def _scratch_position(form: Form) -> int:
    return len(form.operands) if form.scratch_at is None else form.scratch_at


def tmp_is_keyword_only(form: Form) -> bool:
    """Whether a `tmp` in its C++ position would make the call look like another form's."""
    kinds = [operand.kind for operand in form.operands]
    kinds.insert(_scratch_position(form), Kind.TILE)
    return form.takes_tmp and any(kinds == [part.kind for part in other.operands] for other in INSTRUCTIONS[form.name])


def signatures_of(form: Form) -> list[Signature]:
    """How a form is called. A second signature has `tmp` where C++ has it, if that is not last."""
    operands = [
        _parameter(part.name, _annotation(part), ... if part.default is None else part.default)
        for part in form.written_operands
    ]
    options = [_parameter(option.name, option.type, option.default) for option in form.options if not option.within]
    tmp, at = _parameter("tmp", Tile | None, None), _scratch_position(form)
    by_keyword = [*operands, *options, tmp.replace(kind=Parameter.KEYWORD_ONLY)]
    if not form.takes_tmp:
        lists = [operands + options]
    elif tmp_is_keyword_only(form):
        lists = [by_keyword]
    elif at == len(operands) and not options:
        lists = [[*operands, tmp]]
    else:
        lists = [by_keyword, [*operands[:at], _parameter("tmp", Tile), *operands[at:], *options]]
    return [Signature([*parameters, _WAIT], return_annotation=Event) for parameters in lists]


def overloads_of(name: str) -> list[Overload]:
    if name in CONTROLS or name in DEVICE_CALLS:
        return [(CONTROLS | DEVICE_CALLS)[name]]
    return [
        Overload(signature, form.summary, (EXTENSION_NOTE,) * form.extension + form.constraints)
        for form in INSTRUCTIONS[name]
        for signature in signatures_of(form)
    ]


def type_name(annotation: Any) -> str:
    return re.sub(r"[\w.]+\.(?=\w)", "", inspect.formatannotation(annotation))


def literal(value: Any, prefix: str = "") -> str:
    """A default or an option as source text. `prefix` goes before an enumeration's name."""
    return f"{prefix}{type(value).__name__}.{value.name}" if isinstance(value, enum.Enum) else repr(value)


def spelt_parameters(signature: Signature, typed: bool) -> list[str]:
    """Each parameter as a `def` writes it, with the `*` before those that are keywords only."""
    spelt: list[str] = []
    for parameter in signature.parameters.values():
        if parameter.kind is Parameter.KEYWORD_ONLY and "*" not in spelt:
            spelt.append("*")
        text = f"{parameter.name}: {type_name(parameter.annotation)}" if typed else parameter.name
        if parameter.default is not Parameter.empty:
            text += f"{' = ' if typed else '='}{literal(parameter.default)}"
        spelt.append(text)
    return spelt


def call_line(name: str, signature: Signature) -> str:
    result = "" if signature.return_annotation is None else f" -> {type_name(signature.return_annotation)}"
    return f"{name}({', '.join(spelt_parameters(signature, typed=False))}){result}"


def docstring(name: str) -> str:
    calls: dict[tuple[str, ...], list[str]] = {}
    for signature, summary, notes in overloads_of(name):
        calls.setdefault((summary, *notes), []).append(call_line(name, signature))
    blocks = [
        "\n".join([*lines, *(textwrap.indent(textwrap.fill(sentence, 96), "    ") for sentence in sentences)])
        for sentences, lines in calls.items()
    ]
    return "\n\n".join([*blocks, f"`ptokit isa {name}` shows the whole entry, with an example."])
