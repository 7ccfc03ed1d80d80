"""The calls of `pto::comm`, as include/ptokit/comm.hpp sends them."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ptokit import ir
from ptokit.backends.sim.core import Core
from ptokit.backends.sim.tensors import ViewData
from ptokit.backends.sim.waiting import Blocking
from ptokit.dtypes import BOOL
from ptokit.errors import Fault, Location
from ptokit.isa import devices, enums
from ptokit.isa.binding import bind
from ptokit.isa.model import Kind
from ptokit.readers.cpp.calls import view_for
from ptokit.readers.cpp.channel import Errand
from ptokit.readers.cpp.instructions import Instructions
from ptokit.readers.cpp.memory import Memory
from ptokit.readers.cpp.operands import Mode, TileWords, Unseen, ViewWords, arguments_of

_ASYNCHRONOUS = {"TPUT_ASYNC": devices.PUT_ASYNC, "TGET_ASYNC": devices.GET_ASYNC}


class Communication:
    """One core's calls. Each has a number, which is its mode, root, value or session, and then its other arguments."""

    def __init__(self, core: Core, memory: Memory, instructions: Instructions, answer: Callable[[bytes], None]) -> None:
        self._core, self._memory, self._instructions = core, memory, instructions
        self._send = answer
        self._members: list[ViewWords] = []
        self._scratches: list[Any] = []
        self._sites: dict[Hashable, Any] = {}
        self._location: Location | None = None
        self._devices_of: dict[ViewData, int] = {}  # For the views of the call in hand.

    def call(self, location: Location | None, words: Sequence[int]) -> Blocking:
        name, self._location = Errand(words[0]).name.removeprefix("ERRAND_"), location
        given: list[Any] = arguments_of(words)
        number, self._devices_of = int(given[0]), {}
        views = [each for each in given if isinstance(each, ViewWords)]
        tiles = [self._tile(each) for each in given if isinstance(each, TileWords)]
        modes = [_member(each) for each in given if isinstance(each, Mode)]
        if name == "Member":
            self._members += views
        elif name in devices.TRANSFERS:
            dst, src = self._view(views[0]._replace(shape=views[1].shape), True), self._view(views[1], False)
            atomic = modes or [enums.AtomicType(number)] * (name == "TPUT")
            yield from self._run(devices.TRANSFERS[name](len(tiles)), [dst, src, *tiles], atomic)
        elif name in devices.COLLECTIVES:
            yield from self._collective(devices.COLLECTIVES[name], number, views[0], tiles, modes)
        elif name == "TNOTIFY":
            signal = self._view(views[0]._replace(shape=(1,) * len(views[0].shape)), True)
            yield from self._run(devices.NOTIFY, [signal, number], modes)
        elif name in ("TWAIT", "TTEST"):
            yield from self._watch(name == "TWAIT", self._view(views[0], False), number, modes[0])
        elif name == "BuildAsyncSession":
            yield from self._run(devices.OPEN_SESSION, [tiles[0], view_for("workspace", tiles[0].dtype)], [])
            self._scratches += tiles
            self._answer(len(self._scratches) - 1)
        elif name in _ASYNCHRONOUS:
            yield from self._start(_ASYNCHRONOUS[name], views[0], views[1], self._scratch(number), modes)
        else:
            yield from self._await(name == "Wait", number, int(given[1]))

    def _answer(self, word: int) -> None:
        self._send(struct.pack("q", word))

    def _tile(self, words: TileWords) -> Any:
        return self._instructions.with_region(words, self._instructions.placed(words.key))

    def _view(self, words: ViewWords, writes: bool) -> ViewData:
        view = self._memory.view(words, writes)
        if not isinstance(view, ViewData):
            raise Unseen("a GlobalTensor between devices whose rows are not evenly spaced")
        self._devices_of[view] = self._memory.device_at(words.pointer)
        return view

    def _scratch(self, session: int) -> Any:
        if not 0 <= session < len(self._scratches):
            raise Fault("this session has not been built; call BuildAsyncSession with a workspace that is not null")
        return self._scratches[session]

    def _collective(
        self, make: Callable[[int, int], devices.DeviceForm], root: int, own: ViewWords, tiles: Any, modes: Any
    ) -> Blocking:
        members, self._members = self._members, []
        if not 0 < len(members) <= ir.MAX_DEVICES:
            raise Fault(f"a ParallelGroup has from 1 to {ir.MAX_DEVICES} members, not {len(members)}")
        form = make(len(members), len(tiles) - (make is devices.reduce))
        spreads = form.operands[0].access.writes
        views = [self._view(member, spreads) for member in members]
        yield from self._run(form, [*views, root, self._view(own, not spreads), *tiles], modes)

    def _watch(self, waits: bool, signal: ViewData, value: int, cmp: ir.WaitCmp) -> Blocking:
        holds = True
        if waits:
            yield from self._run(devices.WAIT, [signal, value], [cmp])
        else:
            view = self._checked(devices.TEST, [signal, value], [cmp])["signal"]
            test = ir.TestSignal(ir.variable("holds", BOOL), view, ir.ZERO, ir.ZERO, ir.ZERO, cmp)
            holds = yield from self._core.test_signal(self._site(cmp, test), signal, value, cmp)
        self._answer(holds)

    def _start(self, form: devices.DeviceForm, dst: ViewWords, src: ViewWords, scratch: Any, modes: Any) -> Blocking:
        if math.prod(dst.shape) < math.prod(src.shape):
            raise Fault(f"{form.name} moves {math.prod(src.shape)} elements, but dst has {math.prod(dst.shape)}")
        if math.prod(dst.shape[:-1]) == math.prod(src.shape[:-1]) == 1:
            dst = dst._replace(shape=src.shape)
        yield from self._run(form, [self._view(dst, True), self._view(src, False), scratch], modes)
        self._answer(self._core.machine.devices.latest_transfer(self._core, scratch))

    def _await(self, waits: bool, session: int, handle: int) -> Blocking:
        has_ended = True
        if handle and waits:
            yield from self._run(devices.FINISH, [self._scratch(session), handle], [])
        elif handle:
            scratch = self._scratch(session)
            test = ir.TestTransfer(ir.variable("has_ended", BOOL), scratch.tile, ir.ZERO, ir.ZERO, ir.ZERO)
            has_ended = self._core.machine.devices.test_transfer(self._core, self._site("Test", test), scratch, handle)
        self._answer(has_ended)

    def _run(self, form: devices.DeviceForm, operands: list[Any], modes: list[Any]) -> Blocking:
        arguments = self._checked(form, operands, modes)
        tiles = [arguments[part.name] for part in form.operands if part.kind is Kind.TILE]
        site = self._site((form, *modes, *tiles), ir.Call(form, arguments))
        yield from self._core.device_call(site, *operands)

    def _site(self, key: Hashable, statement: ir.Statement) -> Any:
        if (key, self._location) not in self._sites:
            statement.location = self._location
            self._sites[key, self._location] = self._core.timeline.sites.add(statement)
        return self._sites[key, self._location]

    def _checked(self, form: devices.DeviceForm, operands: list[Any], modes: list[Any]) -> dict[str, Any]:
        """The call's arguments as IR. Every extent is a constant there, so the form's conditions fold."""
        known, given = {ir.DEVICE_ID: ir.const(self._core.device)}, []
        for data in operands:
            if isinstance(data, ViewData):
                tensor = ir.Distributed(data.owner.name, data.dtype, 2, 0)
                steps = tuple(ir.const(step // data.dtype.itemsize) for step in data.unchecked().strides)
                origin, shape = (ir.const(self._devices_of[data]), ir.ZERO), (ir.const(data.rows), ir.const(data.cols))
                data = ir.View(tensor, origin, (1, 1), shape, steps)
            elif not isinstance(data, int | ir.View):
                known |= {data.tile.rows: ir.const(data.rows), data.tile.cols: ir.const(data.cols)}
                data = data.tile
            given.append(data)
        arguments = bind([form], [*given, *modes], {}, self._core.settings.target)[1]
        for holds, message, values in form.requires(**arguments):
            if ir.substitute(holds, known) is ir.FALSE:
                raise Fault(f"{form.name}: " + message.format(*(ir.substitute(each, known).value for each in values)))
        return arguments


def _member(mode: Mode) -> Any:
    if mode.name is None:
        raise Fault(f"this is no {mode.kind}")
    return getattr(enums, mode.kind)[mode.name]
