"""A program, made ready to run on the simulated machine."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit import ir
from ptokit.backends.sim.generate import generate
from ptokit.backends.sim.layout import Layout
from ptokit.backends.sim.machine import Machine, Settings
from ptokit.backends.sim.observer import Observer
from ptokit.backends.sim.pipes import check_pipes_exist
from ptokit.backends.sim.sites import DeviceSite, Sites
from ptokit.dtypes import U8
from ptokit.float_mode import in_default_float_mode
from ptokit.isa.devices import communicates
from ptokit.passes.scheduling.schedule import schedule

# The default step limit grows with the input, so that small kernels stop soon and large inputs finish.
BASE_STEPS = 10_000_000
STEPS_PER_ELEMENT = 200
_PREALLOCATED = 1 << 26


class Simulation:
    """`program` is the explicit form, to which observers' statements belong."""

    @in_default_float_mode
    def __init__(
        self,
        program: ir.Program,
        *,
        checks: bool = True,
        step_limit: int | None = None,
        double_buffer: bool = True,
        observer: Observer | None = None,
    ) -> None:
        if step_limit is not None and not step_limit >= 1:
            raise ValueError(f"step_limit must be positive, not {step_limit}")
        self._step_limit = step_limit
        self.program = schedule(program, double_buffer=double_buffer)
        self._layout = Layout.of(self.program, 1)
        statements = list(ir.walk(self.program.body))
        between = sum(map(communicates, statements))
        self._sites = Sites(program.target, checks, room=len(statements) + between * DeviceSite.MOST_PARTS + 1)
        self._runs = {}
        for half in ir.halves_of(self.program) if self._layout.mixed else (self.program,):
            kind = half.core or (self._layout.kind if program.target else None)
            check_pipes_exist(ir.walk(half.body), kind, program.target)
            self._runs[half.core or self._layout.kind] = generate(half, self._sites, observer is not None)
        self._written = {tensor.memory for tensor in ir.written_tensors(self.program)}
        self._only_rings = _memories_of_rings_alone(statements)
        self._settings = Settings(
            program.target,
            checks,
            observer,
            may_alias=program.manual,
            buffer_sizes=_buffer_sizes(statements),
            writes_elements=any(isinstance(s, ir.WriteElement) and isinstance(s.buffer, ir.View) for s in statements),
            linked=self._layout.mixed or self._layout.devices > 1 or any(map(_links_some_cores, statements)),
        )

    @in_default_float_mode
    def __call__(self, cores: int, /, *arguments: Any) -> None:
        elements = sum(value.size for value in arguments if isinstance(value, np.ndarray))
        limit = self._step_limit or BASE_STEPS + STEPS_PER_ELEMENT * elements
        missing = self.program.parameters[len(arguments) :]
        groups = cores * self._layout.devices
        arguments += tuple(np.zeros((groups, part.size), U8) for part in missing if isinstance(part, ir.Workspace))
        machine = Machine(self._settings._replace(step_limit=limit), self._layout._replace(count=cores), self._sites)
        values = machine.bind(self.program.parameters, arguments, self._written, self._only_rings)
        machine.run(lambda core: self._runs[core.kind](core, *values))


def _links_some_cores(statement: ir.Statement) -> bool:
    if communicates(statement):
        return True
    return isinstance(statement, ir.CoreFlag) or (isinstance(statement, ir.SyncAll) and statement.counter is not None)


def _buffer_sizes(statements: list[ir.Statement]) -> dict[ir.TileType, int]:
    sizes: dict[ir.TileType, int] = {}
    for step in statements:
        if isinstance(step, ir.Place) and step.address.is_const:
            size = min(step.address.value + step.tile.nbytes, _PREALLOCATED)
            sizes[step.tile.loc] = max(size, sizes.get(step.tile.loc, 0))
    return sizes


def _memories_of_rings_alone(statements: list[ir.Statement]) -> set[int]:
    """Those that are never addressed in their own element type."""
    rings = {step.ring.tensor.memory for step in statements if isinstance(step, ir.OpenFifo) and step.ring}
    for step in statements if rings else ():
        for buffer, _, _ in () if isinstance(step, ir.OpenFifo) else ir.effects(step):
            if isinstance(buffer, ir.View) and not isinstance(buffer.tensor, ir.Entry):
                rings.discard(buffer.tensor.memory)
    return rings
