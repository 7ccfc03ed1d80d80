"""The access that is running now, what it knows of earlier ones, and the words for its races with them."""

from __future__ import annotations

from collections.abc import Callable

from ptokit import ir
from ptokit.backends.sim.layout import MOST_SESSIONS, Layout
from ptokit.backends.sim.pipes import ISSUE, Pipes, ordering_mend
from ptokit.backends.sim.sites import PIPE_BITS, Site, Sites, captioned
from ptokit.errors import KernelError

_KINDS = {(True, False): "read-after-write", (False, True): "write-after-read", (True, True): "write-after-write"}
_VERBS = {False: "reads", True: "writes"}
_PIPE_MASK = (1 << PIPE_BITS) - 1


class Timeline:
    """One for a whole run. An access is known by its *stamp*: from the high bits down, its time, core, pipe and site.

    A *lane* is a core and a pipe. Stamps up to `floor` precede a SYNCALL of all cores, and so precede everything.
    """

    site: Site
    pipes: Pipes  # Those of the running core.

    def __init__(self, sites: Sites, layout: Layout, linked: bool) -> None:
        self.sites, self.layout, self.checks = sites, layout, sites.checks
        self.linked = linked  # Something other than a SYNCALL of all cores may order two of them.
        self.core_shift = sites.bits + PIPE_BITS
        self.tick = 1 << self.core_shift + (layout.cores * (1 + MOST_SESSIONS * linked) - 1).bit_length()
        self.lane_mask = self.tick - (1 << sites.bits)
        self.now, self.stamp, self.floor = self.tick, 0, 0
        self.clock: list[int] = []  # That of the running access's pipe.
        self.notified: dict[int, list[tuple[int, ir.Statement]]] = {}  # By core, the time of each TNOTIFY.
        # Takes a race and the earlier access's stamp. The run goes on if it returns.
        self.report: Callable[[KernelError, int], None] = _stop

    def advance(self) -> int:
        """A time after every stamp so far, and before any later one."""
        self.now += self.tick
        return self.now - 1

    def site_of(self, stamp: int) -> Site:
        return self.sites.all[stamp & (1 << self.sites.bits) - 1]

    def core_of(self, stamp: int) -> int:
        return stamp % self.tick >> self.core_shift

    def name_of(self, stamp: int) -> str:
        return self.layout.name(self.core_of(stamp))

    def knows(self, stamp: int) -> bool:
        """Whether the access with this stamp has finished before the running one starts, or is that one."""
        if stamp <= self.floor:
            return True
        core, pipe = stamp % self.tick >> self.core_shift, stamp >> self.sites.bits & _PIPE_MASK
        if core == self.pipes.core:
            return stamp <= self.clock[pipe] or stamp == self.stamp
        theirs = self.pipes.foreign[self.site.pipe_number].get(core)
        return theirs is not None and stamp <= theirs[pipe]

    def fault(self, message: str, caption: str = "", stamp: int = 0) -> KernelError:
        """A fault of the running access, with the line of an earlier one if its stamp is given."""
        related = captioned(caption, self.site_of(stamp).statement) if stamp else []
        return KernelError(message, self.site.statement.location, related)

    def race(self, place: str, writes: bool, stamp: int, wrote: bool, note: str = "") -> KernelError:
        """The running access is not ordered after the one with this stamp. `place` names their common bytes."""
        later, earlier = self.site, self.site_of(stamp)
        heading, sides = f"{_KINDS[wrote, writes]} race", (later.pipe.name, earlier.pipe.name)
        signal = None
        if self.core_of(stamp) == self.pipes.core < self.layout.cores:
            mend = ordering_mend(earlier.pipe, later.pipe)
        elif (signal := self._overtaking_signal(stamp)) or self._involves_devices(stamp):
            sides = self.name_of(self.stamp), self.name_of(stamp)
            heading, mend = self._between_devices(heading, stamp, signal is not None)
        else:
            heading, names = f"{heading} between cores", (self.name_of(self.stamp), self.name_of(stamp))
            sides = (f"{sides[0]} of {names[0]}", f"{sides[1]} of {names[1]}") if self.layout.mixed else names
            mend = self._mend_between_cores(stamp, wrote and writes)
        error = self.fault(
            f"{heading} on {place}: {later.title} on {sides[0]} {_VERBS[writes]} them, and nothing makes it wait for "
            f"{earlier.title} on {sides[1]}, which {_VERBS[wrote]} them{note}; {mend}",
            f"The earlier {'write' if wrote else 'read'}, on {sides[1]}:",
            stamp,
        )
        if signal is None:
            return error
        return KernelError(error.message, error.location, [*error.related, *captioned("The signal:", signal)])

    def _overtaking_signal(self, stamp: int) -> ir.Statement | None:
        """A TNOTIFY that came after the access in its core's program, and that the running access does follow."""
        sender = self.core_of(stamp) % self.layout.cores
        heard = self.pipes.foreign[self.site.pipe_number].get(sender)
        if heard is None or sender == self.pipes.core % self.layout.cores:
            return None
        return next((call for time, call in self.notified.get(sender, ()) if stamp < time <= heard[ISSUE]), None)

    def _involves_devices(self, stamp: int) -> bool:
        here, there = self.pipes.core, self.core_of(stamp)
        return max(here, there) >= self.layout.cores or self.layout.seat(here)[0] != self.layout.seat(there)[0]

    def _between_devices(self, kind: str, stamp: int, was_signalled: bool) -> tuple[str, str]:
        """The heading and the mend."""
        here, there, cores = self.pipes.core, self.core_of(stamp), self.layout.cores
        if was_signalled:
            drain = "pass its event to TNOTIFY as wait=, or put pto.pipe_barrier(pto.Pipe.ALL) before the TNOTIFY"
            mend = "call Wait(session) on its event before the TNOTIFY" if there >= cores else drain
            return f"a signal overtakes its data: {kind}", mend
        if here % cores == there % cores and there >= cores:
            heading = f"a buffer is used before an asynchronous transfer ends: {kind}"
            return heading, "call Wait(session) on the transfer's event first"
        if here % cores == there:
            return kind, "pass the earlier one's event to the transfer as wait="
        among = "cores" if self.layout.seat(here)[0] == self.layout.seat(there)[0] else "devices"
        return (
            f"{kind} between {among}",
            "put a TNOTIFY after the one that is to come first, and a TWAIT before the other",
        )

    def _mend_between_cores(self, stamp: int, both_write: bool) -> str:
        (*group, place), (*other_group, other_place) = map(self.layout.seat, (self.pipes.core, self.core_of(stamp)))
        if group != other_group:
            mend = "put pto.SYNCALL() between them, or give each core its own elements"
            return mend + ", or make both updates atomic" * both_write
        if place and other_place:
            return "both vector cores run this code, so give each its own part by pto.subcore_id(), or split the FIFO"
        source, target = self.site_of(stamp).pipe, self.site.pipe
        return (
            f"put {_core_flag('set', source)} after the earlier one and {_core_flag('wait', target)} before the later. "
            "In a FIFO, have each side finish with a slot before its TPUSH or TFREE, and give each FIFO its own slots"
        )


def _stop(race: KernelError, stamp: int) -> None:
    raise race


def _core_flag(verb: str, pipe: ir.Pipe) -> str:
    return f"pto.{verb}_core_flag(pto.Pipe.{pipe.name}, id)"
