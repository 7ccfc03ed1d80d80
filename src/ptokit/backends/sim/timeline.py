"""The access that is running now, and the words for its races with earlier ones."""

from __future__ import annotations

import bisect

from ptokit.backends.sim.pipes import ordering_mend
from ptokit.backends.sim.sites import TICK, Site, captioned
from ptokit.errors import KernelError

_KINDS = {(True, False): "read-after-write", (False, True): "write-after-read", (True, True): "write-after-write"}
_VERBS = {False: "reads", True: "writes"}


class Timeline:
    """One for a whole run. The cores take turns between SYNCALLs, so a stamp also tells whose access it was.

    Stamps up to `phase_start` precede the last SYNCALL, and those from there to `turn_start` are other cores'.
    """

    site: Site

    def __init__(self, sites: list[Site], checks: bool) -> None:
        self.sites, self.checks = sites, checks
        self.now = 0
        self.stamp = 0
        self.clock: list[int] = []  # That of the running access's pipe.
        self.phase_start = self.turn_start = 0
        self._turns: list[int] = []

    def next_phase(self) -> None:
        self.now += TICK
        self.phase_start, self._turns = self.now, []

    def next_turn(self) -> None:
        self.now += TICK
        self.turn_start = self.now
        self._turns.append(self.now)

    def site_of(self, stamp: int) -> Site:
        return self.sites[stamp % TICK]

    def core_of(self, stamp: int) -> int:
        return bisect.bisect(self._turns, stamp) - 1

    def fault(self, message: str, caption: str = "", stamp: int = 0) -> KernelError:
        """A fault of the running access, with the line of an earlier one if its stamp is given."""
        related = captioned(caption, self.site_of(stamp).statement) if stamp else []
        return KernelError(message, self.site.statement.location, related)

    def race(self, place: str, writes: bool, stamp: int, wrote: bool, note: str = "") -> KernelError:
        """The running access is not ordered after the one with this stamp. `place` names their common bytes."""
        later, earlier = self.site, self.site_of(stamp)
        if stamp < self.turn_start:
            heading = f"{_KINDS[wrote, writes]} race between cores"
            sides = f"core {self.core_of(self.stamp)}", f"core {self.core_of(stamp)}"
            mend = "put pto.SYNCALL() between them, or give each core its own elements"
            mend += ", or make both updates atomic" * (wrote and writes)
        else:
            heading, sides = f"{_KINDS[wrote, writes]} race", (later.pipe.name, earlier.pipe.name)
            mend = ordering_mend(earlier.pipe, later.pipe)
        return self.fault(
            f"{heading} on {place}: {later.title} on {sides[0]} {_VERBS[writes]} them, and nothing makes it wait for "
            f"{earlier.title} on {sides[1]}, which {_VERBS[wrote]} them{note}; {mend}",
            f"The earlier {'write' if wrote else 'read'}, on {sides[1]}:",
            stamp,
        )
