"""Sum up a replay."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ptokit import ir
from ptokit.backends.export_files import write_files
from ptokit.backends.sim.layout import GROUP_SIZE
from ptokit.backends.sim.timing.excerpt import MOST_SLICES, Excerpt
from ptokit.backends.sim.timing.page import page_text
from ptokit.backends.sim.timing.recording import (
    SCALAR_WORK,
    Recording,
    Step,
    callers,
    functions_of,
    in_sequence,
    short_place,
)
from ptokit.backends.sim.timing.trace import trace_text
from ptokit.dtypes import Array
from ptokit.errors import Location
from ptokit.isa.costs import CYCLES_PER_MICROSECOND, LAUNCH, Basis
from ptokit.passes.owners import kind_with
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


class PipeUse(NamedTuple):
    """`kind` is None unless the run mixes cube and vector cores."""

    kind: ir.CoreKind | None
    pipe: ir.Pipe
    busy: float
    critical: float

    @property
    def name(self) -> str:
        return f"{self.kind.name.lower()} {self.pipe.name}" if self.kind else self.pipe.name


class Total(NamedTuple):
    """All the work of one instruction, or of one function with the helpers that it calls."""

    name: str
    runs: int  # Of instructions and of scalar reads and writes, on all cores.
    work: float  # Its cycles on all pipes of all cores.
    cycles: float  # On the critical path.
    share: float


def _pipe(step: Step) -> ir.Pipe:
    return step.pipe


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
        unit = "group" if self.recording.mixed else "core"
        on_each = " on each device" * bool(self.recording.groups_of_device)
        return f"{self.name} on {self.target}, {self.cores} {unit}{'s' * (self.cores > 1)}{on_each}"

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
        """The share of the run for which each pipe works, averaged over the cores that have it, if it works at all."""
        shares: dict[ir.Pipe, float] = {}
        for kind, pipe, busy, _ in self.pipes:
            cores = ir.VECTORS_IN_GROUP if kind is ir.CoreKind.Vector else 1
            on_both_kinds = kind and kind_with(pipe) is None
            shares[pipe] = shares.get(pipe, 0) + (busy * cores / GROUP_SIZE if on_both_kinds else busy)
        return {pipe: shares[pipe] for pipe in PIPES if pipe in shares}

    @functools.cached_property
    def pipes(self) -> list[PipeUse]:
        """Each pipe that works. In a mixed run, the cube cores' come apart from the vector cores'."""
        slices, size, (chain, on_path) = self.recording.slices, self.recording.group_size, self._path
        groups, on_cube = int(slices["core"].max(initial=0)) // size + 1, slices["core"] % size == 0
        sides = [(ir.CoreKind.Cube, on_cube, 1), (ir.CoreKind.Vector, ~on_cube, ir.VECTORS_IN_GROUP)]
        uses = []
        for kind, own, count in sides if self.recording.mixed else [(None, on_cube, 1)]:
            busy = self._sums(_pipe, slices["step"], (slices["end"] - slices["start"]) * own / (groups * count))
            critical = self._sums(_pipe, slices["step"][chain], on_path * own[chain])
            uses += [PipeUse(kind, p, self._share(busy[p]), self._share(critical[p])) for p in PIPES if busy[p]]
        return uses

    @functools.cached_property
    def critical(self) -> dict[ir.Pipe, float]:
        """Each pipe's share of the critical path."""
        cycles = self._on_path(_pipe)
        return {pipe: self._share(cycles[pipe]) for pipe in self.busy}

    @property
    def bottleneck(self) -> ir.Pipe:
        """The pipe with most of the critical path."""
        return self.dearest_pipe.pipe

    @property
    def dearest_pipe(self) -> PipeUse:
        return max(self.pipes, key=lambda use: use.critical, default=PipeUse(None, ir.Pipe.S, 0, 0))

    @functools.cached_property
    def lines(self) -> list[Line]:
        """The source lines on the critical path, dearest first."""
        cycles = self._on_path(lambda step: step.location)
        dearest = dict(
            pair for pair, _ in reversed(self._on_path(lambda step: (step.location, step.name)).most_common())
        )
        return [Line(at, total, self._share(total), dearest[at]) for at, total in cycles.most_common() if at and total]

    @functools.cached_property
    def by_instruction(self) -> list[Total]:
        """The dearest on the critical path first."""
        return self._totals(lambda step: [step.name])

    @functools.cached_property
    def by_function(self) -> list[Total]:
        """The kernel and each helper, the dearest first. A helper's work also counts for its callers."""
        return self._totals(lambda step: functions_of(step.location))

    def _totals(self, names_of: Callable[[Step], Iterable[str]]) -> list[Total]:
        slices, (chain, on_path), count = self.recording.slices, self._path, len(self.recording.steps)
        columns = (
            (slices["step"], None),
            (slices["step"], slices["end"] - slices["start"]),
            (slices["step"][chain], on_path),
        )
        figures = np.stack([np.bincount(steps, weights, count) for steps, weights in columns], axis=1)
        sums: dict[str, Array] = {}
        for step, own in zip(self.recording.steps, figures, strict=True):
            for name in names_of(step):
                sums[name] = sums.get(name, 0) + own * (step.name != SCALAR_WORK, 1, 1)
        totals = []
        for name, figures in sums.items():
            runs, work, cycles = figures.tolist()
            totals += [Total(name, int(runs), work, cycles, self._share(cycles))] if work else []
        return sorted(totals, key=lambda total: (-total.cycles, -total.work))

    @functools.cached_property
    def bases(self) -> dict[Basis, float]:
        """The share of the critical path that rests on each kind of figure."""
        slices, (chain, on_path) = self.recording.slices, self._path
        # The path has gaps only where a flag is on its way between cores, and that time is assumed.
        gaps = np.maximum(on_path - (slices["end"] - slices["start"])[chain], 0).round(6)
        cycles = self._sums(lambda step: step.source.basis, slices["step"][chain], on_path - gaps)
        cycles[Basis.ASSUMED] += gaps.sum().item()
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
        width = max([4, *(len(use.name) for use in self.pipes)])
        text = [
            self.title,
            f"estimate    {self.cycles:,} cycles, {self.microseconds:,.2f} us; "
            f"add {self.launch_microseconds:.0f} us for {launches}",
            f"bottleneck  {self.dearest_pipe.name}",
            f"unmeasured  {self.unmeasured:.1%} of the estimate ({kinds or 'nothing ran'})",
            "",
            f"{'pipe':{width}}   busy  critical path",
            *(f"{use.name:{width}} {use.busy:6.1%} {use.critical:14.1%}" for use in self.pipes),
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
