"""What each byte on chip holds: some tile's data, or garbage.

C++ kernels often work on whole blocks and then drop the elements that mean nothing. So an elementwise instruction or
a copy may read garbage, and its result is garbage there. That read is reported once anything else uses the result.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ptokit import ir
from ptokit.backends.sim.sites import CallSite, Site
from ptokit.backends.sim.timeline import Timeline
from ptokit.dtypes import U32, Array, DType
from ptokit.errors import KernelError
from ptokit.isa.model import Kind
from ptokit.isa.targets import TARGETS
from ptokit.isa.traits import Role, Trait

# A byte's writer is a tile's number or, below those, the reason why it is garbage.
NEVER, SCRATCH, CONTESTED, _FIRST_READ = range(4)
FIRST_TILE = 1 << 24
_WHY_UNDEFINED = (
    "which were never written; load or fill them first, or narrow the read with SetValidShape",
    "which an instruction has since used as scratch; keep tiles apart from each tmp and the reserved top",
    "which more than one index of a scatter named, so a chip may keep either value; make them distinct",
)


class Garbage:
    """The reads of garbage in one launch, numbered from `_FIRST_READ`."""

    def __init__(self) -> None:
        self._faults: list[KernelError] = []
        self._numbers: dict[Site, int] = {}
        self._stamp = 0
        self._passed_on: list[Array] = []  # The writers of what the instruction with that stamp has read.

    def read(self, timeline: Timeline, writers: Array, describe: Callable[[int], str]) -> None:
        """`writers` has an axis for the bytes of an element. `describe` words the read of one writer's bytes."""
        site, least = timeline.site, int(writers.min())
        if least < _FIRST_READ:
            if site not in self._numbers:
                self._numbers[site] = _FIRST_READ + len(self._faults)
                self._faults.append(timeline.fault(f"{describe(least)}, {_WHY_UNDEFINED[least]}"))
            writers = np.where(writers < _FIRST_READ, self._numbers[site], writers)
        if not _passes_on(site):
            self._report(timeline, writers)
            return
        if self._stamp != timeline.stamp:
            self._stamp, self._passed_on = timeline.stamp, []
        self._passed_on.append(np.where(writers < FIRST_TILE, writers, np.iinfo(U32).max))

    def inherited(self, timeline: Timeline, shape: tuple[int, ...], dtype: DType) -> Array | None:
        """For a write of this shape, the garbage that the running instruction has read at each position, if any."""
        if self._stamp != timeline.stamp:
            return None
        found = np.full((*shape, dtype.itemsize), np.iinfo(U32).max, U32)
        for writers in self._passed_on:
            if writers.shape == found.shape or writers.shape[:-1] == shape:
                found = np.minimum(found, writers if writers.shape == found.shape else writers.min(-1, keepdims=True))
            else:
                self._report(timeline, writers)
        return found

    def _report(self, timeline: Timeline, writers: Array) -> None:
        fault = self._faults[int(writers.min()) - _FIRST_READ]
        user = timeline.site.statement.location
        related = [("The result is used here:", user)] if user and user != fault.location else []
        timeline.report(KernelError(fault.message, fault.location, related), 0)


class Contents:
    """Which tile last wrote each byte of one buffer of one core."""

    def __init__(self, loc: ir.TileType, target: str, garbage: Garbage) -> None:
        self.writers, self.garbage = np.zeros(TARGETS[target].buffers[loc], U32), garbage
        self.new_number = itertools.count(FIRST_TILE).__next__
        # The tiles whose last write nothing has read yet, and whether that was a result or only a fill.
        self.unread: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


@functools.lru_cache(1024)
def _passes_on(site: Site) -> bool:
    """Whether each element that it writes to a tile depends only on the same position of the tiles that it reads."""
    if not isinstance(site, CallSite):
        return False
    operands = [operand for operand in site.form.operands if operand.kind is not Kind.SCALAR]
    if any(operand.kind is Kind.VIEW or operand.role is not Role.DATA for operand in operands):
        return False
    is_elementwise = all(operand.spread for operand in operands if not operand.access.writes)
    return bool(site.form.traits & (Trait.WHOLE_COPY | Trait.WINDOW)) or (
        is_elementwise and Trait.REDUCES not in site.form.traits
    )


@functools.lru_cache(1024)
def is_result(site: Site) -> bool:
    """Whether what it writes comes from other data, unlike a fill or padding."""
    if not isinstance(site, CallSite) or Trait.PADS in site.form.traits:
        return False
    return any(effect.reads for effect in ir.effects(site.statement))
