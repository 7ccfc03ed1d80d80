"""What a kernel says about several devices: which one it is on, a peer's memory, and the calls of `pto.comm`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ptokit import ir
from ptokit.dtypes import BOOL, I64, U64
from ptokit.errors import Fault
from ptokit.isa import devices
from ptokit.isa.binding import bind
from ptokit.isa.devices import DeviceForm
from ptokit.lang import groups, scalars
from ptokit.lang.builder import Builder
from ptokit.lang.values import Opaque


def device_id(builder: Builder) -> ir.Expr | int:
    return ir.DEVICE_ID if builder.devices else 0


def device_count(builder: Builder) -> int:
    return builder.devices or 1


def on(view: ir.View, builder: Builder, device: Any) -> ir.View:
    if isinstance(view.tensor, ir.Entry):
        raise Fault("an entry of a FIFO belongs to one group of cores; only a tensor argument is on every device")
    number, count = builder.name("device", scalars.integer(device, "a device")), device_count(builder)
    mend = f"take it modulo pto.device_count(), which is {count}" if builder.devices else "run with devices="
    builder.check(number.convert(U64) < count, f"there is no device {{}}; {mend}", number)
    return view._replace(origin=(number, *view.origin[1:])) if builder.devices else view


class GroupValue(Opaque):
    """What `pto.comm.ParallelGroup` gives."""

    noun = "a ParallelGroup"

    def __init__(self, builder: Builder, members: Any, root: Any) -> None:
        if isinstance(members, ir.View):
            members = [on(members, builder, device) for device in range(device_count(builder))]
        if not isinstance(members, tuple | list) or not members or any(type(m) is not ir.View for m in members):
            raise Fault("a ParallelGroup takes a view, for that view on every device, or a list of views")
        if len(members) > ir.MAX_DEVICES:
            raise Fault(f"a ParallelGroup has at most {ir.MAX_DEVICES} members, not {len(members)}")
        self.members, self.root = tuple(members), builder.name("root", scalars.integer(root, "a group's root"))


class SessionValue(Opaque):
    """What `pto.comm.BuildAsyncSession` gives. In the IR its scratch tile stands for it."""

    noun = "an AsyncSession"

    def __init__(self, builder: Builder, scratch: Any, workspace: Any) -> None:
        self.scratch = _emit(builder, devices.OPEN_SESSION, (scratch, workspace), {}).arguments["session"]


def _bound(builder: Builder, form: DeviceForm, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """No rewriting gives a chip a type that it lacks for these, so they are always held to the target."""
    for value in (*args, *kwargs.values()):
        if isinstance(value, ir.Tile) and type(value) is not ir.Tile:
            raise Fault(f"{form.name} takes a tile of its own, as pto.Tile declares it, and {value.name} is not one")
    return bind([form], args, kwargs, builder.target)[1]


def _emit(builder: Builder, form: DeviceForm, args: Any, kwargs: dict[str, Any]) -> ir.Call:
    waits = groups.events(kwargs.pop("wait", None))
    builder.calls += 1
    return builder.emit(ir.Call(form, _bound(builder, form, args, kwargs), waits, ir.Event(ir.const(builder.calls))))


def _stages(args: tuple[Any, ...], kwargs: dict[str, Any], other_tiles: int = 0) -> int:
    tiles = sum(isinstance(value, ir.Tile) for value in (*args, *kwargs.values()))
    return 2 if tiles - other_tiles > 1 else 1


def _without_absent_stage(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return tuple(value for value in args if value is not None), {k: v for k, v in kwargs.items() if v is not None}


def _transfer(form: Callable[[int], DeviceForm], builder: Builder, /, *args: Any, **kwargs: Any) -> ir.Event:
    args, kwargs = _without_absent_stage(args, kwargs)
    return _emit(builder, form(_stages(args, kwargs)), args, kwargs).event


def _collective(name: str, builder: Builder, /, group: Any, *args: Any, **kwargs: Any) -> ir.Event:
    if not isinstance(group, GroupValue):
        raise Fault(f"{name} takes a pto.comm.ParallelGroup(view, root) first, not {scalars.describe(group)}")
    make = devices.COLLECTIVES[name]
    args, kwargs = _without_absent_stage(args, kwargs)
    form = make(len(group.members), _stages(args, kwargs, other_tiles=make is devices.reduce))
    return _emit(builder, form, (*group.members, group.root, *args), kwargs).event


def _scratch_of(session: Any) -> ir.Tile:
    if not isinstance(session, SessionValue):
        raise Fault(f"expected the session that pto.comm.BuildAsyncSession gave, not {scalars.describe(session)}")
    scratch: ir.Tile = session.scratch
    return scratch


def _start(form: DeviceForm, builder: Builder, /, dst: Any, src: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
    scratch = _scratch_of(session)
    _emit(builder, form, (dst, src, scratch, *args), kwargs)
    return builder.emit(ir.LatestTransfer(ir.variable("event", I64), scratch, ir.ZERO, ir.ZERO)).variable


def _wait_for_transfer(event: Any, builder: Builder, session: Any) -> None:
    _emit(builder, devices.FINISH, (_scratch_of(session), scalars.integer(event, "an event")), {})


def _test_transfer(event: Any, builder: Builder, session: Any) -> ir.Expr:
    has_ended, handle = ir.variable("has_ended", BOOL), scalars.integer(event, "an event")
    return builder.emit(ir.TestTransfer(has_ended, _scratch_of(session), ir.ZERO, ir.ZERO, handle)).variable


def _signalling(form: DeviceForm, builder: Builder, /, *args: Any, **kwargs: Any) -> None:
    _emit(builder, form, args, kwargs)


def _test_signal(builder: Builder, /, *args: Any, **kwargs: Any) -> ir.Expr:
    given = _bound(builder, devices.TEST, args, kwargs)
    own = devices.local(given["signal"], "TTEST's signal")
    builder.check(own.holds, own.message, *own.values)
    holds = ir.variable("holds", BOOL)
    return builder.emit(ir.TestSignal(holds, given["signal"], ir.ZERO, ir.ZERO, given["value"], given["cmp"])).variable


EVENT_METHODS = {"Wait": _wait_for_transfer, "Test": _test_transfer}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_transfer, form) for name, form in devices.TRANSFERS.items()},
    "BuildAsyncSession": SessionValue,
    "TPUT_ASYNC": functools.partial(_start, devices.PUT_ASYNC),
    "TGET_ASYNC": functools.partial(_start, devices.GET_ASYNC),
    "TNOTIFY": functools.partial(_signalling, devices.NOTIFY),
    "TWAIT": functools.partial(_signalling, devices.WAIT),
    "TTEST": _test_signal,
    "ParallelGroup": GroupValue,
    **{name: functools.partial(_collective, name) for name in devices.COLLECTIVES},
}
