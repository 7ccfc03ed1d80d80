"""SYNCALL: the cores that meet, and what they then know of each other."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING

from ptokit import ir
from ptokit.backends.sim.pipes import ISSUE, pooled
from ptokit.backends.sim.tensors import ViewData
from ptokit.backends.sim.waiting import Blocked, Blocking
from ptokit.errors import KernelError

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core
    from ptokit.backends.sim.machine import Machine

_KINDS = {ir.SyncCoreType.AIVOnly: ir.CoreKind.Vector, ir.SyncCoreType.AICOnly: ir.CoreKind.Cube}
# The flags between cores that the hard form takes, by the kind of core that meets.
_FLAGS = {ir.CoreKind.Vector: (14,), ir.CoreKind.Cube: (11,), None: (11, 12, 13)}


class _Meeting:
    """`count` of the `members` are to come."""

    def __init__(self, members: Collection[int], count: int, kind: ir.CoreKind | None) -> None:
        self.members, self.count, self.kind = members, count, kind
        self.arrived: list[tuple[Core, ir.SyncAll]] = []
        self.is_over = False


class _AtBarrier(Blocked):
    is_barrier = True

    def __init__(self, statement: ir.SyncAll, meeting: _Meeting) -> None:
        self.statement, self._meeting = statement, meeting

    def ready(self) -> bool:
        return self._meeting.is_over

    def describe(self, ended: Sequence[bool]) -> str:
        meeting = self._meeting
        layout, present = meeting.arrived[0][0].machine.layout, {core.number for core, _ in meeting.arrived}
        absent = [number for number in meeting.members if number not in present]
        if meeting.count != len(meeting.members):
            return (
                f"waits at this SYNCALL for {meeting.count} cores, but only {len(present)} reach it; correct its count"
            )
        gone = [number for number in absent if ended[number]]
        why = "ended and never reach it" if gone else "wait elsewhere"
        return (
            f"waits at this SYNCALL, but {len(gone or absent)} of the {meeting.count} cores, "
            f"{layout.name((gone or absent)[0])} first, {why}"
            + "; have every core run as many SYNCALLs as the others"
            * bool(gone)
        )


class Barriers:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._layout = machine, machine.layout
        self._open: dict[Hashable, _Meeting] = {}

    def arrive(self, core: Core, statement: ir.SyncAll, counter: ViewData | None, count: int) -> Blocking:
        kind = _KINDS.get(statement.kind) if statement.kind else None
        if not self._layout.mixed:
            self._check_launched(statement, kind)
            kind = None
        core.pipes.drain(self._machine.timeline.advance())
        if kind and kind is not core.kind:
            return
        key = core.device, kind, counter and counter.address
        if key not in self._open:
            members = self._layout.members(core.device, kind)
            self._open[key] = _Meeting(members, count or len(members), kind)
            if counter and (count < 0 or counter.peek() % self._open[key].count):
                fault = f"count is {count}" if count < 0 else f"counter starts at {counter.peek()}"
                raise KernelError(
                    f"deadlock: this SYNCALL's {fault}, so the cores miscount; make it 0", statement.location
                )
        meeting = self._open[key]
        meeting.arrived.append((core, statement))
        if core.observer:
            core.observer.sync_all(core.number, statement)
        yield _AtBarrier(statement, meeting)

    def _check_launched(self, statement: ir.SyncAll, kind: ir.CoreKind | None) -> None:
        """A kernel with one kind of tile is built, and launched, for that kind of core alone."""
        launched = self._layout.kind
        if statement.kind is None or launched is None:
            return
        if kind is not launched:
            raise KernelError(
                f"deadlock: a SYNCALL of {statement.kind.name} waits for {launched.other.noun}s, but this kernel "
                f"runs only on {launched.noun}s; leave the kind out",
                statement.location,
            )
        if kind is ir.CoreKind.Cube and self._machine.settings.target == "a2a3" and statement.counter is None:
            raise KernelError(
                "deadlock: on a2a3 a SYNCALL of AICOnly hangs in a kernel that is built for the cube cores alone; "
                "put it under `if pto.on_cube():`, which builds both halves, or give it a counter",
                statement.location,
            )

    def release(self) -> bool:
        """End each meeting that everyone has reached. Returns whether there was one."""
        whole = [key for key, meeting in self._open.items() if len(meeting.arrived) >= meeting.count]
        for key in whole:
            self._end(self._open.pop(key))
        return bool(whole)

    def _end(self, meeting: _Meeting) -> None:
        machine, cores, statement = self._machine, [core for core, _ in meeting.arrived], meeting.arrived[0][1]
        if len(cores) > meeting.count:
            raise KernelError(
                f"deadlock: this SYNCALL counts {meeting.count} cores, but {len(cores)} come to it, so they fall out "
                "of step; correct its count, or keep the others from calling it",
                statement.location,
            )
        machine.check_resident(statement, len({core.core_id for core in cores}), "this SYNCALL")
        if machine.settings.target and statement.counter is None:
            machine.signals.check_free(_FLAGS[meeting.kind or self._layout.kind], statement)
        now = machine.timeline.advance()
        if len(cores) == self._layout.cores and not machine.devices.sessions:  # A transfer may outlast the barrier.
            machine.timeline.floor = now
            for core in cores:
                core.pipes.know_only({})
        else:
            # Each has drained its pipes, and most still share what they learnt at the last meeting.
            everything = pooled({id(known): known for core in cores for known in core.pipes.foreign}.values())
            everything |= dict.fromkeys((core.number for core in cores), (now,) * (ISSUE + 1))
            for core in cores:
                core.pipes.know_only(everything)
        if observer := machine.settings.observer:
            observer.met([core.number for core in cores], statement)
        meeting.is_over = True
