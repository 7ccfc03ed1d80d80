"""Races and undefined reads do not stop a C++ kernel's run, since one that was never checked often has several."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ptokit import ir
from ptokit.backends.sim.sites import Site
from ptokit.backends.sim.timeline import Timeline
from ptokit.backends.sim.timing.recording import short_place
from ptokit.errors import KernelError

MOST_FAULTS = 100


class Faults(KernelError):
    """It is the first of `faults`, and its text lists the others."""

    def __init__(self, faults: Sequence[KernelError]) -> None:
        super().__init__(faults[0].message, faults[0].location, faults[0].related)
        self.args, self.faults = (faults,), faults

    def __str__(self) -> str:
        first, *others = self.faults
        lines = [str(first), *[f"\n{len(others)} more fault{'s' * (len(others) > 1)}:"] * bool(others)]
        for fault in others:
            places = [fault.location, *(location for _, location in fault.related[:1])]
            lines.append(f"{', against '.join(short_place(place) for place in places if place)}: {fault.message}")
        return "\n".join(lines)


class Findings:
    """Keeps one race for each pair of lines, and one undefined read for each line."""

    def __init__(self) -> None:
        self.found: dict[Hashable, KernelError] = {}
        self._scalars_used: dict[int, int] = {}

    def watch(self, timeline: Timeline) -> None:
        self._timeline, self._scalars_used, timeline.report = timeline, {}, self._report

    def note_scalar_use(self, core: int) -> None:
        """The core has passed a number on. It may be one that it has read, so its reads so far count as finished."""
        self._scalars_used[core] = self._timeline.now

    def _report(self, fault: KernelError, stamp: int) -> None:
        """`stamp` is the earlier access's, or 0 if the fault is not a race."""
        timeline = self._timeline
        core, earlier = timeline.core_of(stamp), timeline.site_of(stamp).statement if stamp else None
        is_own_read = core == timeline.pipes.core and isinstance(earlier, ir.ReadElement)
        if is_own_read and stamp < self._scalars_used.get(core, 0):
            return
        self.found.setdefault((fault.location, earlier and earlier.location), fault)
        if stamp and core == timeline.pipes.core:
            self._mend(timeline.site_of(stamp))
        if len(self.found) >= MOST_FAULTS:
            raise KernelError(f"the run stopped here, after {MOST_FAULTS} faults", fault.location)

    def _mend(self, earlier: Site) -> None:
        """Go on as if the missing flag were there, so that what only follows from this race is not reported too."""
        timeline, pipes, later = self._timeline, self._timeline.pipes, self._timeline.site
        pipes.acquire(later.pipe, pipes.release(earlier.pipe, timeline.stamp))
        timeline.clock = pipes.clocks[later.pipe_number]
