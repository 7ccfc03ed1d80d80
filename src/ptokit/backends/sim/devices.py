"""The instructions between devices, as one core runs them.

The engine behind a session of asynchronous transfers is a core of its own to the checker, so that whatever touches a
transfer's bytes before the wait is a race like any other.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import numpy as np

from ptokit import ir
from ptokit.backends.sim.layout import MOST_SESSIONS
from ptokit.backends.sim.notifications import AtSignal, Notice, Notifications, Polling
from ptokit.backends.sim.pipes import Knowledge
from ptokit.backends.sim.sites import DeviceSite, Site
from ptokit.backends.sim.staging import Staging, check_apart
from ptokit.backends.sim.tensors import ViewData
from ptokit.backends.sim.tiles import TileData
from ptokit.backends.sim.waiting import Blocked, Blocking
from ptokit.dtypes import I32, wrap
from ptokit.errors import Fault, KernelError, Location
from ptokit.isa.model import Access

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core

_S = ir.Pipe.S


class _Session:
    """A transfer's handle is its position in `started`, from 1. Those up to `finished` have been waited for."""

    def __init__(self, engine: Core) -> None:
        self.engine = engine
        self.started: list[tuple[Knowledge, int, ir.Statement]] = []  # With the number that an observer knows.
        self.finished = self.tested = 0


class Devices:
    """What the cores of a run share. `sessions` are by core, and then by the address of the scratch tile."""

    def __init__(self) -> None:
        self.notifications = Notifications()
        self.sessions: dict[int, dict[int, _Session]] = {}
        self.numbers = itertools.count(1 << 48)  # For an observer, far from those of the flags between cores.
        self.last_poll: Polling | None = None  # The latest TTEST that gave False, if no signal has changed since.
        self._told_late: set[tuple[int, Location | None]] = set()  # By core, the TTESTs that have had a late signal.

    def run(self, core: Core, site: DeviceSite, *operands: Any) -> Blocking:
        """A call, with its operands in its form's order."""
        form, link = site.call.form, _Link(core, site)
        arguments = site.call.arguments | {
            part.name: value for part, value in zip(form.operands, operands, strict=True)
        }
        reference: Any = form.reference
        try:
            yield from reference(link, **arguments) or ()
        except Fault as fault:
            raise KernelError(f"{form.name}: {fault}", site.call.location) from None

    def test_signal(
        self, core: Core, site: Site, signal: ViewData, value: int, cmp: ir.WaitCmp
    ) -> Generator[Blocked, None, bool]:
        polling = Polling(site.statement, signal, value, cmp)
        if not polling.holds():
            yield polling
        holds = polling.holds()
        self.last_poll = None if holds else polling
        # A signal that could still be on its way is late once, so that a kernel which counts on it is found out.
        asker = core.number, site.statement.location
        if holds and asker not in self._told_late and self.notifications.heard(core, signal, value, cmp)[1]:
            self._told_late.add(asker)
            holds = False
        if holds:
            self.hear(core, site, signal, value, cmp)
        elif core.observer:
            core.observer.element(core.number, site.statement, signal.span("signal", Access.READ))
        return holds

    def hear(self, core: Core, site: Site, signal: ViewData, value: int, cmp: ir.WaitCmp) -> None:
        """The core has seen a comparison hold."""
        token, notices = self.notifications.heard(core, signal, value, cmp)
        core.pipes.acquire(_S, token)
        with core.accessing(site):
            signal.read()
        if core.observer and notices:
            core.observer.signalled(core.number, site.statement, _S, 0, [notice.number for notice in notices])

    def session(self, core: Core, scratch: TileData) -> _Session:
        if found := self.sessions.get(core.number, {}).get(scratch.slot.start):
            return found
        raise Fault(f"no session has been built on {scratch.tile.name} at this address; call BuildAsyncSession first")

    def latest_transfer(self, core: Core, scratch: TileData) -> int:
        return len(self.session(core, scratch).started)

    def test_transfer(self, core: Core, site: Site, scratch: TileData, handle: int) -> bool:
        """The first test of a transfer gives False, so that a kernel which ignores the answer is found out."""
        try:
            session = self.session(core, scratch)
            if handle > max(session.tested, session.finished) and handle <= len(session.started):
                session.tested = handle
                return False
            self.await_transfer(core, site.statement, session, handle)
        except Fault as fault:
            raise KernelError(str(fault), site.statement.location) from None
        return True

    def await_transfer(self, core: Core, statement: ir.Statement, session: _Session, handle: int) -> None:
        if not 0 <= handle <= len(session.started):
            raise Fault(f"{handle} is no event of this session; pass the session that started the transfer")
        if handle > session.finished:
            token, number, _ = session.started[handle - 1]
            core.pipes.acquire(_S, token)
            session.finished = handle
            if core.observer:
                core.observer.signalled(core.number, statement, _S, 0, [number])

    def finish(self, core: Core) -> None:
        for session in self.sessions.get(core.number, {}).values():
            for _, _, statement in session.started[session.finished :]:
                raise KernelError(
                    f"{core.name} ends while this asynchronous transfer may still be running, so the host could read "
                    "or free its memory too soon; call Wait(session) on its event, or on a later one of the session",
                    statement.location,
                )


class _Link(Staging):
    def __init__(self, core: Core, site: DeviceSite) -> None:
        super().__init__(core, site)
        self._shared = core.machine.devices

    def _report(self) -> None:
        if self.core.observer:
            self.core.observer.instruction(self.core.number, self.site.call, _S, (), {})

    def _use_scratch(self, scratch: TileData) -> None:
        with self.core.accessing(self.site):
            scratch.spoil()
        self._report()

    def open_session(self, session: TileData) -> None:
        core, own = self.core, self._shared.sessions.setdefault(self.core.number, {})
        if session.slot.start not in own:
            if len(own) == MOST_SESSIONS:
                raise Fault(f"the simulator follows at most {MOST_SESSIONS} sessions on a core; use one again")
            own[session.slot.start] = _Session(core.new_engine(len(own)))
        self._use_scratch(session)

    def start(self, dst: ViewData, src: ViewData, session: TileData) -> None:
        core, site, timeline, state = self.core, self.site, self.core.timeline, self._shared.session(self.core, session)
        check_apart(dst, src)
        self._use_scratch(session)
        pipes, number = state.engine.pipes, next(self._shared.numbers)
        pipes.acquire(_S, core.pipes.release(_S, timeline.advance()))
        timeline.pipes = pipes
        state.engine.call(site.move, dst, src)
        timeline.pipes = core.pipes
        state.started.append((pipes.release(site.move.pipe, timeline.advance()), number, site.call))
        if core.observer:
            core.observer.transfer(core.number, site.call, number, src.rows * src.cols * src.dtype.itemsize)

    def finish(self, session: TileData, handle: int) -> None:
        self._shared.await_transfer(self.core, self.site.call, self._shared.session(self.core, session), handle)
        self._use_scratch(session)

    def notify(self, signal: ViewData, value: int, op: ir.NotifyOp) -> None:
        core, timeline, before = self.core, self.core.timeline, signal.peek()
        added = value if op is ir.NotifyOp.AtomicAdd else None
        after = value if added is None else wrap(before + added, I32)
        with core.accessing(self.site):
            signal.write(np.full((1, 1), after, I32))
        token, number = core.pipes.release(_S, timeline.advance()), next(self._shared.numbers)
        notice = Notice(core.number, token, number, added, after)
        self._shared.notifications.add(signal, before, notice)
        self._shared.last_poll = None
        timeline.notified.setdefault(core.number, []).append((notice.time, self.site.call))
        self._report()
        if core.observer:
            core.observer.signal(core.number, self.site.call, _S, number)
        core.barrier(self.site.drain)

    def wait(self, signal: ViewData, value: int, cmp: ir.WaitCmp) -> Blocking:
        core, waiting = self.core, AtSignal(self.site.call, signal, value, cmp)
        core.machine.check_resident(self.site.call, core.machine.layout.count, "this TWAIT")
        if not waiting.holds():
            yield waiting
        self._shared.hear(core, self.site, signal, value, cmp)
        self._report()
