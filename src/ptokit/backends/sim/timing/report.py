"""Sum up a replay."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ptokit import ir
from ptokit.backends.export_files import write_files
from ptokit.backends.sim.timing.excerpt import MOST_SLICES, Excerpt
from ptokit.backends.sim.timing.page import page_text
from ptokit.backends.sim.timing.recording import SCALAR_WORK, Recording, Step, callers, in_sequence, short_place
from ptokit.backends.sim.timing.trace import trace_text
from ptokit.dtypes import Array
from ptokit.errors import Location
from ptokit.isa.costs import CYCLES_PER_MICROSECOND, LAUNCH, Basis
from ptokit.passes.scheduling.pipes import PIPES

_Key = TypeVar("_Key", bound=Hashable)
_LINES_SHOWN = 8
PICTURES = ("trace.json", "profile.html")


class Line(NamedTuple):
    """A source line. A helper's line appears once for each chain of calls that reaches it."""

    location: Location
    cycles: float  # On the critical path.
    share: float
    work: str  # The instruction that takes most of them.


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """An estimate of a run on a chip. Shares are fractions of `cycles`.

    The critical path is the chain of work, each piece waiting for the one before, that decides how long the run is.
    """

    name: str
    target: str
    cores: int
    recording: Recording
    launches: int = 1

    @staticmethod
    def of_sequence(name: str, parts: Sequence[Profile]) -> Profile:
        """Of launches that run one after another on one target."""
        recording = in_sequence([part.recording for part in parts])
        cores, launches = max(part.cores for part in parts), sum(part.launches for part in parts)
        return Profile(name, parts[0].target, cores, recording, launches)

    @property
    def title(self) -> str:
        return f"{self.name} on {self.target}, {self.cores} core{'s' * (self.cores > 1)}"

    @property
    def cycles(self) -> int:
        """From the first instruction to the last, on the slowest core."""
        return round(self.recording.cycles)

    @property
    def microseconds(self) -> float:
        return self.recording.cycles / CYCLES_PER_MICROSECOND

    @property
    def launch_microseconds(self) -> float:
        """What starting the kernels adds to `microseconds`."""
        return LAUNCH.cycles(self.launches) / CYCLES_PER_MICROSECOND

    @functools.cached_property
    def instructions(self) -> int:
        """How many ran on all cores, with scalar reads and writes, and without flags and barriers."""
        counts = self._sums(lambda step: step.name == SCALAR_WORK, self.recording.slices["step"], None)
        return int(counts[False])

    @functools.cached_property
    def busy(self) -> dict[ir.Pipe, float]:
        """The share of the run for which each pipe works, averaged over the cores. Unused pipes are left out."""
        slices = self.recording.slices
        cycles = self._sums(lambda step: step.pipe, slices["step"], slices["end"] - slices["start"])
        units = int(slices["core"].max(initial=0)) + 1
        return {pipe: self._share(cycles[pipe] / units) for pipe in PIPES if cycles[pipe]}

    @functools.cached_property
    def critical(self) -> dict[ir.Pipe, float]:
        """Each pipe's share of the critical path."""
        cycles = self._on_path(lambda step: step.pipe)
        return {pipe: self._share(cycles[pipe]) for pipe in self.busy}

    @property
    def bottleneck(self) -> ir.Pipe:
        """The pipe with most of the critical path."""
        return max(self.critical, key=self.critical.__getitem__, default=ir.Pipe.S)

    @functools.cached_property
    def lines(self) -> list[Line]:
        """The source lines on the critical path, dearest first."""
        cycles = self._on_path(lambda step: step.location)
        dearest = dict(
            pair for pair, _ in reversed(self._on_path(lambda step: (step.location, step.name)).most_common())
        )
        return [Line(at, total, self._share(total), dearest[at]) for at, total in cycles.most_common() if at and total]

    @functools.cached_property
    def bases(self) -> dict[Basis, float]:
        """The share of the critical path that rests on each kind of figure."""
        cycles = self._on_path(lambda step: step.source.basis)
        return {basis: self._share(cycles[basis]) for basis in Basis}

    @property
    def unmeasured(self) -> float:
        """The share of the estimate that rests on costs which nobody has measured on a device."""
        return sum(share for basis, share in self.bases.items() if basis is not Basis.MEASURED)

    def save(self, directory: str | os.PathLike[str]) -> list[Path]:
        """Write trace.json, for Perfetto, and profile.html. Returns their paths."""
        excerpt = Excerpt(self.recording, MOST_SLICES)
        texts = trace_text(excerpt, self.title), page_text(self, excerpt)
        return write_files(directory, dict(zip(PICTURES, texts, strict=True)))

    def __repr__(self) -> str:
        """The report, so that it is shown as the value of a notebook's cell, or at a prompt."""
        kinds = ", ".join(f"{share:.1%} {basis.value}" for basis, share in self.bases.items() if share)
        launches = "the launch" if self.launches == 1 else f"{self.launches} launches"
        text = [
            self.title,
            f"estimate    {self.cycles:,} cycles, {self.microseconds:,.2f} us; "
            f"add {self.launch_microseconds:.0f} us for {launches}",
            f"bottleneck  {self.bottleneck.name}",
            f"unmeasured  {self.unmeasured:.1%} of the estimate ({kinds or 'nothing ran'})",
            "",
            "pipe   busy  critical path",
            *(f"{pipe.name:4} {share:6.1%} {self.critical[pipe]:14.1%}" for pipe, share in self.busy.items()),
            "",
            " share      cycles  dearest lines",
        ]
        for location, cycles, share, work in self.lines[:_LINES_SHOWN]:
            text.append(f"{share:6.1%} {cycles:11,.0f}  {work} at {short_place(location)}: {location.text}")
            if location.caller:
                text.append(f"{'':22}from {', from '.join(map(short_place, callers(location)))}")
        return "\n".join(text)

    @functools.cached_property
    def _path(self) -> tuple[Array, Array]:
        return self.recording.critical_path()

    def _share(self, cycles: float) -> float:
        return cycles / self.recording.cycles if cycles else 0.0

    def _on_path(self, key: Callable[[Step], _Key]) -> Counter[_Key]:
        chain, cycles = self._path
        return self._sums(key, self.recording.slices["step"][chain], cycles)

    def _sums(self, key: Callable[[Step], _Key], steps: Array, weights: Array | None) -> Counter[_Key]:
        sums: Counter[_Key] = Counter()
        for step, total in zip(self.recording.steps, np.bincount(steps, weights).tolist(), strict=False):
            sums[key(step)] += total
        return sums
