"""Follow the process of one core, and do in the simulator what each of its messages says."""

from __future__ import annotations

import math
import signal
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from ptokit import ir
from ptokit.backends.sim.core import Core
from ptokit.backends.sim.generate import INSTRUCTION_STEPS
from ptokit.backends.sim.pipes import check_pipes_exist
from ptokit.backends.sim.tiles import Elements
from ptokit.backends.sim.waiting import Blocking
from ptokit.dtypes import I32, UNSIGNED, DType
from ptokit.errors import Fault, KernelError, Location
from ptokit.readers import CannotCheck
from ptokit.readers.cpp import vocabulary
from ptokit.readers.cpp.build import Executable
from ptokit.readers.cpp.channel import FIRST_WINDOW, PATIENCE, WINDOW_BYTES, Channel, Message, words_of
from ptokit.readers.cpp.comm import Communication
from ptokit.readers.cpp.fifos import Fifos
from ptokit.readers.cpp.instructions import Instructions, Shared
from ptokit.readers.cpp.operands import Unseen, number_from, tile_at

_T = TypeVar("_T")
_PIPES = vocabulary.PIPES
# What a message costs of the step limit. A load that repeats the last is most likely a loop that polls.
_STEPS, _POLL_STEPS = 20, 500
_CALLS = (Message.CALL, Message.BETWEEN_DEVICES)
_WITHOUT_EFFECT = (Message.BARRIER, Message.PRINT, Message.LAUNCH)
_PEERS_BY_MODE = (ir.Peers.SameKind, ir.Peers.BothVectors, ir.Peers.Partners)
_SECOND_VECTOR = 16  # What an A5 cube core adds to a flag's id to reach vector core 1.
_CRASHES: dict[int, str] = {
    signal.SIGFPE: "an integer division by zero",
    signal.SIGABRT: "abort(), a failed assert or an uncaught exception",
    signal.SIGILL: "an illegal instruction, as when a function ends without its return",
}


def trouble(kind: int, payload: bytes, location: Location | None, where: str) -> Exception:
    """The error for a message that ends a process early. `where` names the core."""
    if kind == Message.REFUSE:
        return refusal(payload.decode(errors="replace"), location)
    if kind == Message.ASSERTION:
        return KernelError(f"the kernel stopped itself on {where}: {payload.decode(errors='replace')}", location)
    if kind == Message.STUCK:
        return KernelError(
            f"this loop may never end on {where}: it has run for {PATIENCE} s with no instruction, flag or access to "
            "memory; change what its condition reads",
            location,
        )
    if kind != Message.CRASH:
        return refusal("an instruction or an access to the device's memory in host code", location)
    number, address = words_of(payload)
    if number == signal.SIGSEGV and 1 << 12 <= address < 1 << 20:
        return refusal("a pointer made from a number, and not from a tile's data()", location)
    if number == signal.SIGSEGV and 0 <= address - FIRST_WINDOW < FIRST_WINDOW:
        return refusal("a library function or assembly code on the device's memory", location)
    stray = "a null pointer" if 0 <= address < 1 << 12 else "a stray pointer, or recursion without end"
    cause = stray if number == signal.SIGSEGV else _CRASHES.get(number, signal.Signals(number).name)
    return KernelError(f"the kernel crashed on {where}, from {cause}", location)


def refusal(what: str, location: Location | None) -> CannotCheck:
    lines = [location.describe()] if location else []
    return CannotCheck("\n".join([f"the kernel uses {what}, which ptokit cannot check", *lines]))


class Driver:
    """It adds to `worked` each place at which the core issues an instruction, uses a flag or reaches memory."""

    def __init__(
        self,
        core: Core,
        executable: Executable,
        channel: Channel,
        shared: Shared,
        worked: set[Location | None],
        show: Callable[[str], object],
    ) -> None:
        self._worked, self._show = worked, show
        self._core, self._lines, self._channel, self._shared = core, executable.lines, channel, shared
        self._memory, self._known = shared.memory, shared.known.setdefault(executable, {})
        self._instructions = Instructions(core, shared, executable, channel.answer)
        self._fifos = Fifos(core, shared.memory, self._instructions, channel.answer)
        self._comm = Communication(core, shared.memory, self._instructions, channel.answer)
        self._stack = 0

    @property
    def _location(self) -> Location | None:
        return self._lines.stacks[self._stack]

    def run(self) -> Blocking:
        machine, last = self._core.machine, (0, 0, b"")
        while True:
            message = kind, stack, payload = self._channel.next_message()
            if kind == Message.STACK:
                self._lines.learn(stack, words_of(payload))
                continue
            if kind == Message.END:
                return
            self._stack, polls, last = stack, kind == Message.LOAD and message == last, message
            if kind not in _WITHOUT_EFFECT:
                self._worked.add(self._location)
            machine.steps -= _POLL_STEPS if polls else INSTRUCTION_STEPS if kind in _CALLS else _STEPS
            try:
                if machine.steps < 0:
                    raise self._out_of_steps(polls)
                if blocking := self._handle(kind, payload):
                    yield from blocking
            except Fault as fault:
                raise KernelError(str(fault), self._location) from None
            except Unseen as unseen:
                raise refusal(str(unseen), self._location) from None

    def _out_of_steps(self, polls: bool) -> Exception:
        machine = self._core.machine
        if poll := machine.devices.last_poll:
            return machine.deadlock({self._core.number: poll})
        if polls and self._core.machine.layout.cores > 1:
            return Unseen("a loop that polls global memory for another core's write")
        return Fault(
            f"the kernel passed its step limit of {self._core.settings.step_limit} here on {self._core.name}, so it "
            "may never end; if it is only long, raise the limit with step_limit= or --step-limit"
        )

    def _handle(self, kind: int, payload: bytes) -> Blocking | None:
        core = self._core
        match kind:
            case Message.CALL:
                self._instructions.run(self._stack, words_of(payload))
            case Message.SET_FLAG | Message.WAIT_FLAG:
                source, target, flag = words_of(payload)
                if kind == Message.SET_FLAG:
                    core.set_flag(self._statement(ir.SetFlag, _pipe(source), _pipe(target), ir.ZERO), flag)
                else:
                    core.wait_flag(self._statement(ir.WaitFlag, _pipe(source), _pipe(target), ir.ZERO), flag)
            case Message.BARRIER:
                core.barrier(self._statement(ir.PipeBarrier, _pipe(*words_of(payload))))
            case Message.GET_VALUE | Message.SET_VALUE:
                self._tile_element(kind == Message.SET_VALUE, words_of(payload))
            case Message.LOAD | Message.PEEK:
                pointer, size = words_of(payload)
                self._channel.answer(self._load(pointer, size, kind == Message.LOAD))
            case Message.STORE:
                self._store(words_of(payload[:8])[0], payload[8:])
            case Message.SYNC_ALL:
                cores, pointer, count = words_of(payload)
                counter = self._memory.strided(pointer, I32, (1, 0), (1, 1), True) if pointer else None
                view = self._instructions.counter_view if counter else None
                return core.sync_all(self._statement(ir.SyncAll, (), ir.SyncCoreType(cores), view), counter, count)
            case Message.SET_CROSS_CORE | Message.WAIT_CROSS_CORE | Message.SET_IN_GROUP | Message.WAIT_IN_GROUP:
                return self._core_flag(kind, *words_of(payload))
            case Message.OPEN_FIFO:
                return self._fifos.open(self._location, words_of(payload))
            case Message.ALLOCATE | Message.PUSH | Message.POP | Message.FREE:
                return self._fifos.call(kind, self._location, words_of(payload))
            case Message.BETWEEN_DEVICES:
                self._shared.findings.note_scalar_use(core.number)
                return self._comm.call(self._location, words_of(payload))
            case Message.PRINT:
                self._show(payload.decode(errors="replace"))
            case Message.LAUNCH:
                pass
            case _:
                raise trouble(kind, payload, self._location, core.name)
        return None

    def _once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What is the same for every core that comes to this line with this key."""
        key = self._stack, key
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]  # type: ignore[no-any-return]

    def _statement(self, kind: Callable[..., _T], *fields: Any) -> _T:
        def make() -> _T:
            statement: Any = kind(*fields, location=self._location)
            check_pipes_exist([statement], self._core.kind, self._core.settings.target)
            return statement  # type: ignore[no-any-return]

        return self._once((kind, self._core.kind, *map(id, fields)), make)

    def _core_flag(self, kind: int, pipe: int, flag: int, mode: int = 2) -> Blocking | None:
        if mode >= len(_PEERS_BY_MODE):
            raise Fault(f"a flag between cores has mode 0, 1 or 2, not {mode}")
        peers, in_group = _PEERS_BY_MODE[mode], kind in (Message.SET_IN_GROUP, Message.WAIT_IN_GROUP)
        if in_group and self._core.settings.target == "a2a3":
            raise Fault("a2a3 has no set_intra_block or wait_intra_block; use ffts_cross_core_sync and wait_flag_dev")
        if in_group and self._core.kind is ir.CoreKind.Cube:
            second = flag >= _SECOND_VECTOR
            peers, flag = ir.Peers.Vector1 if second else ir.Peers.Vector0, flag - second * _SECOND_VECTOR
        if kind in (Message.SET_CROSS_CORE, Message.SET_IN_GROUP):
            self._core.set_core_flag(self._statement(ir.SetCoreFlag, _pipe(pipe), ir.ZERO, peers), flag)
            return None
        return self._core.wait_core_flag(self._statement(ir.WaitCoreFlag, _pipe(pipe), ir.ZERO, peers), flag)

    def _element_site(self, data: Elements, writes: bool) -> Any:
        def make() -> Any:
            buffer, value = data.tile or self._instructions.counter_view, ir.variable("element", data.dtype)
            fields = (buffer, ir.ZERO, ir.ZERO, value) if writes else (value, buffer, ir.ZERO, ir.ZERO)
            kind: Any = ir.WriteElement if writes else ir.ReadElement
            return self._core.timeline.sites.add(kind(*fields, location=self._location))

        return self._once((writes, data.dtype, data.tile is None), make)

    def _read(self, data: Elements, row: int, col: int) -> bytes:
        return np.array(self._core.read(self._element_site(data, False), data, row, col), data.dtype).tobytes()

    def _write(self, data: Elements, row: int, col: int, value: Any) -> None:
        self._shared.findings.note_scalar_use(self._core.number)
        self._core.write(self._element_site(data, True), data, row, col, value)

    def _tile_element(self, writes: bool, words: Sequence[int]) -> None:
        offset, bits, key = words[0], words[1], tile_at(words, 2).key
        data = self._instructions.placed(key)
        if offset >= key.height * key.width:
            raise Fault(f"element {offset} is past the end of {data.tile.name}, which has {key.height * key.width}")
        row, col = data.position_of(offset)
        if writes:
            self._write(data, row, col, number_from(bits, data.dtype))
        else:
            self._channel.answer(self._read(data, row, col))

    def _pieces(self, pointer: int, size: int, writes: bool) -> list[tuple[Elements, int]]:
        """The bytes that a pointer reaches, as whole elements of one row."""
        dtype: DType = UNSIGNED[math.gcd(size, pointer, 8).bit_length() - 1]
        starts = range(pointer, pointer + size, dtype.itemsize)
        if pointer - FIRST_WINDOW >= WINDOW_BYTES:
            return [(self._memory.strided(start, dtype, (1, 0), (1, 1), writes), 0) for start in starts]
        loc = round((pointer - FIRST_WINDOW) / (1 << 32)) - 1
        if vocabulary.name_in("TileType", loc) != "Vec":
            raise Fault("the scalar unit reaches only Vec tiles and global memory")
        return [self._instructions.around(start - FIRST_WINDOW - (1 << 32), dtype) for start in starts]

    def _load(self, pointer: int, size: int, is_access: bool) -> bytes:
        pieces = self._pieces(pointer, size, not is_access)
        if is_access:
            return b"".join(self._read(data, 0, col) for data, col in pieces)
        return b"".join(_peeked(data, col) for data, col in pieces)

    def _store(self, pointer: int, stored: bytes) -> None:
        pieces = self._pieces(pointer, len(stored), True)
        for (data, col), value in zip(pieces, np.frombuffer(stored, pieces[0][0].dtype), strict=True):
            self._write(data, 0, col, value)


def _peeked(data: Any, col: int) -> bytes:
    return np.array(data.slot.values[0, col] if data.tile else data.peek(), data.dtype).tobytes()


def _pipe(number: int) -> ir.Pipe:
    if number not in _PIPES:
        raise Fault(f"{number} is not a pipe")
    return _PIPES[number]
