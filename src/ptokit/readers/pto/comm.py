"""The `pto.comm` ops, between devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ptokit import ir
from ptokit.dtypes import BOOL
from ptokit.isa.enums import AtomicType, ReduceOp
from ptokit.lang import devices
from ptokit.readers.pto import literals, pointers
from ptokit.readers.pto.patterns import reads
from ptokit.readers.pto.syntax import Op
from ptokit.readers.pto.translator import Translator
from ptokit.readers.pto.values import Number, Session, Strided, TileName, Unused, Value, expect, index

_TYPED = "(%operands... : !...) {-> !}"


def _ops(names: str) -> str:
    return " ".join(f"pto.comm.{name}" for name in names.split())


def _operand(reader: Translator, value: Value) -> Any:
    match value:
        case Strided():
            return pointers.as_matrix(reader, value)
        case TileName():
            return value.tile
        case Session():
            return value.session
    return expect(value, Number).expr


def _call(reader: Translator, op: Op, values: Sequence[Value], /, *first: Any, **options: Any) -> Any:
    function = devices.FUNCTIONS[op.name.removeprefix("pto.comm.").upper()]
    return function(reader.builder, *first, *(_operand(reader, value) for value in values), **options)


@reads(_ops("tput tget"), "(%dst, %src, buf(%stages...) : !...)")
def _transfer(reader: Translator, op: Op, dst: Value, src: Value, stages: list[Value]) -> None:
    options = (
        {"atomic": literals.member(op.attributes["atomicType"], AtomicType)} if "atomicType" in op.attributes else {}
    )
    _call(reader, op, (dst, src, *stages), **options)


@reads(_ops("tnotify"), _TYPED)
def _notify(reader: Translator, op: Op, operands: list[Value]) -> None:
    _call(reader, op, operands, op=literals.member(op.required("notifyOp"), ir.NotifyOp))


@reads(_ops("twait ttest"), _TYPED)
def _watch(reader: Translator, op: Op, operands: list[Value]) -> Number | None:
    holds = _call(reader, op, operands, cmp=literals.member(op.required("cmp"), ir.WaitCmp))
    return None if holds is None else Number(holds, BOOL)


@reads(_ops("tbroadcast tgather tscatter treduce"), "(%operands..., recv(%stages...), group(%members...) : !...)")
def _collective(reader: Translator, op: Op, operands: list[Value], stages: list[Value], members: list[Value]) -> None:
    views = [pointers.as_matrix(reader, expect(member, Strided)) for member in members]
    group = devices.GroupValue(reader.builder, views, literals.integer(op.required("root")))
    options = {"op": literals.member(op.required("reduceOp"), ReduceOp)} if op.name.endswith("reduce") else {}
    _call(reader, op, (*operands, *stages), group, **options)


@reads(_ops("build_async_session"), "(%scratch, %workspace : !, !) -> !")
def _session(reader: Translator, op: Op, scratch: Value, workspace: Value) -> Session:
    view = _operand(reader, workspace) if isinstance(workspace, Strided) else pointers.element(reader, workspace)
    return Session(devices.SessionValue(reader.builder, expect(scratch, TileName).tile, view))


@reads(_ops("tput_async tget_async"), "(%dst, %src, %session : !, !, !) -> !")
def _start(reader: Translator, op: Op, dst: Value, src: Value, session: Value) -> Number:
    return Number(_call(reader, op, (dst, src, session)))


@reads(_ops("wait_async_event test_async_event"), "(%event, %session : !, !) -> !")
def _finish(reader: Translator, op: Op, event: Value, session: Value) -> Number:
    if isinstance(event, Unused):  # A prefetch.
        return Number(ir.TRUE, BOOL)
    method = devices.EVENT_METHODS["Wait" if "wait" in op.name else "Test"]
    has_ended = method(index(event), reader.builder, expect(session, Session).session)
    return Number(ir.TRUE if has_ended is None else has_ended, BOOL)
