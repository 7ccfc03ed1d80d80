"""The cores of a run and what they share. Each core runs until it must wait for another."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptokit import ir
from ptokit.backends.sim.barriers import Barriers
from ptokit.backends.sim.core import Core
from ptokit.backends.sim.devices import Devices
from ptokit.backends.sim.layout import Layout
from ptokit.backends.sim.observer import Observer
from ptokit.backends.sim.records import GlobalMemory
from ptokit.backends.sim.signals import Signals
from ptokit.backends.sim.sites import Sites
from ptokit.backends.sim.tensors import data_of
from ptokit.backends.sim.timeline import Timeline
from ptokit.backends.sim.waiting import Blocked, Blocking, deadlock
from ptokit.errors import KernelError
from ptokit.isa.targets import ALIGNMENT

NO_LIMIT = 1 << 62  # For the operators' kernels, which end however many rows there are.


class Settings(NamedTuple):
    """What is the same for every core of a run. The defaults suit a kernel of which nothing is known beforehand."""

    target: str | None
    checks: bool = True
    observer: Observer | None = None
    step_limit: int = NO_LIMIT
    may_alias: bool = True  # The author chose the addresses, and may read one tile's bytes through another.
    buffer_sizes: Mapping[ir.TileType, int] = {}  # To start with.
    writes_elements: bool = True  # A core may write an element of a tensor as a scalar.
    linked: bool = True  # Something other than a SYNCALL of all cores may order two of them.
    whole_buffers: bool = False  # A tile may lie in a buffer's reserved top, whose use the caller models itself.


class Machine:
    """`steps` is what is left of the step limit, for the cores' programs to count down."""

    def __init__(self, settings: Settings, layout: Layout, sites: Sites | None = None) -> None:
        self.settings, self.layout, self.steps = settings, layout, settings.step_limit
        self.timeline = Timeline(sites or Sites(settings.target, settings.checks), layout, settings.linked)
        self.signals, self.barriers = Signals(self), Barriers(self)
        self.devices = Devices()
        self._runs: dict[int, Blocking] = {}
        self._blocked: dict[int, Blocked] = {}

    def bind(
        self,
        parameters: Sequence[ir.Tensor | ir.Expr],
        values: Sequence[Any],
        written: Collection[int] | None = None,
        only_rings: Collection[int] = (),
    ) -> list[Any]:
        """A `TensorData` for each array. `written`, by default all, and `only_rings` are memories' numbers."""
        pairs = list(zip(parameters, values, strict=True))
        groups: dict[int, list[Any]] = {}
        for tensor, value in pairs if self.settings.checks else ():
            if isinstance(tensor, ir.Tensor) and (written is None or tensor.memory in written) and value.size:
                groups.setdefault(tensor.memory, []).append(value)
        cache_lines = self.settings.target is not None and self.layout.cores > 1 and self.settings.writes_elements
        memories = {
            number: GlobalMemory(arrays, self.timeline, cache_lines, ALIGNMENT * (number in only_rings))
            for number, arrays in groups.items()
        }
        return [
            data_of(parameter, value, memories.get(parameter.memory)) if isinstance(parameter, ir.Tensor) else value
            for parameter, value in pairs
        ]

    def check_resident(self, statement: ir.Statement, groups: int, title: str) -> None:
        """Cores that wait for each other must all be on the chip at once."""
        target = self.settings.target
        if target and groups > (present := self.layout.resident(target)):
            unit = "groups" if self.layout.mixed else "cores"
            raise KernelError(
                f"deadlock: {title} needs all {groups} {unit} at once, but {target} has {present}; "
                f"run with cores={present} or fewer",
                statement.location,
            )

    def run(self, start: Callable[[Core], Blocking]) -> None:
        """`start` gives a core's program. A group is made only when those before it have ended or must wait."""
        size = self.layout.group_size
        with np.errstate(all="ignore"):
            waiting = []
            for first in range(0, self.layout.cores, size):
                group: list[Core] = []
                group += [Core(self, number, group) for number in range(first, first + size)]
                self._runs |= {core.number: _whole(core, start) for core in group}
                self._advance(group)
                waiting += [group] * bool(group)
            while waiting:
                released = self.barriers.release()
                if not any([self._advance(group) for group in waiting]) and not released:  # noqa: C419
                    self._end_polls()
                waiting = list(filter(None, waiting))
        if self.settings.checks:
            self.signals.finish()

    def _end_polls(self) -> None:
        """No core can go on, unless one is only testing a signal and can be told that it has not come."""
        if not any([blocked.give_up() for blocked in self._blocked.values()]):  # noqa: C419
            raise self.deadlock()

    def deadlock(self, running: Mapping[int, Blocked] = {}) -> KernelError:
        """`running` has a core that is as good as blocked."""
        ended = [number not in self._runs for number in range(self.layout.cores)]
        return deadlock({**self._blocked, **running}, ended, self.layout)

    def _advance(self, group: list[Core]) -> bool:
        """Run a group's cores until none can go on, and empty it once all have ended. Returns whether any ran."""
        has_run = False
        while any([self._resume(core) for core in group]):  # noqa: C419
            has_run = True
        if not any(core.number in self._runs for core in group):
            while group:
                group.pop().release()
        return has_run

    def _resume(self, core: Core) -> bool:
        number = core.number
        if number not in self._runs or (number in self._blocked and not self._blocked[number].ready()):
            return False
        self.timeline.pipes = core.pipes
        self._blocked.pop(number, None)
        if blocked := next(self._runs[number], None):
            self._blocked[number] = blocked
        else:
            del self._runs[number]
        return True


def _whole(core: Core, start: Callable[[Core], Blocking]) -> Blocking:
    yield from start(core)
    yield from core.finish()
