"""Run a program's cores in turns, from one SYNCALL to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.backends.sim.core import Core, Settings
from ptokit.backends.sim.generate import CoreRun, generate
from ptokit.backends.sim.observer import Observer
from ptokit.backends.sim.pipes import check_pipes_exist
from ptokit.backends.sim.tensors import GlobalMemory, TensorData
from ptokit.backends.sim.timeline import Timeline
from ptokit.errors import KernelError
from ptokit.float_mode import in_default_float_mode
from ptokit.isa.targets import TARGETS
from ptokit.passes.scheduling.schedule import schedule

# The default step limit grows with the input, so that small kernels stop soon and large inputs finish.
BASE_STEPS = 10_000_000
STEPS_PER_ELEMENT = 200
_REWRITTEN = 10  # A chip may need a long sequence, or a scalar loop, for what was one instruction.
NO_LIMIT = 1 << 62  # For the operators' kernels, which end however many rows there are.
_PREALLOCATED = 1 << 26


class Simulation:
    """A program that is ready to run. `program` is its explicit form, to which observers' statements belong."""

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
        self._checks, self._step_limit, self._observer = checks, step_limit, observer
        self._may_alias = program.manual
        self._steps_per_element = STEPS_PER_ELEMENT * (_REWRITTEN if program.rewritten else 1)
        self.program = schedule(program, double_buffer=double_buffer)
        statements = list(ir.walk(self.program.body))
        check_pipes_exist(statements, program.target)
        self._run, self._sites = generate(self.program, observer is not None)
        self._written = {tensor.memory for tensor in ir.written_tensors(program)} if checks else set()
        self._writes_elements = any(
            isinstance(step, ir.WriteElement) and isinstance(step.buffer, ir.View) for step in statements
        )
        self._buffer_sizes: dict[ir.TileType, int] = {}
        for step in statements:
            if isinstance(step, ir.Place) and step.address.is_const:
                size = min(step.address.value + step.tile.nbytes, _PREALLOCATED)
                self._buffer_sizes[step.tile.loc] = max(size, self._buffer_sizes.get(step.tile.loc, 0))
        self._is_cube = not self._buffer_sizes.keys() <= {ir.TileType.Vec}

    @in_default_float_mode
    def __call__(self, cores: int, /, *arguments: Any) -> None:
        elements = sum(value.size for value in arguments if isinstance(value, np.ndarray))
        limit = self._step_limit or BASE_STEPS + self._steps_per_element * elements
        settings = Settings(self.program.target, self._may_alias, self._buffer_sizes, limit, self._observer)
        timeline = Timeline(self._sites, self._checks)
        with np.errstate(all="ignore"):
            self._take_turns(cores, settings, timeline, self._bind(arguments, timeline, cores))

    def _bind(self, arguments: Sequence[Any], timeline: Timeline, cores: int) -> list[Any]:
        pairs = list(zip(self.program.parameters, arguments, strict=True))
        groups: dict[int, list[Any]] = {}
        for parameter, value in pairs:
            if isinstance(parameter, ir.Tensor) and parameter.memory in self._written and value.size:
                groups.setdefault(parameter.memory, []).append(value)
        cache_lines = self.program.target is not None and cores > 1 and self._writes_elements
        memories = {number: GlobalMemory(arrays, timeline, cache_lines) for number, arrays in groups.items()}
        return [
            TensorData(parameter, value, memories.get(parameter.memory)) if isinstance(parameter, ir.Tensor) else value
            for parameter, value in pairs
        ]

    def _take_turns(self, cores: int, settings: Settings, timeline: Timeline, values: list[Any]) -> None:
        steps = settings.step_limit
        waiting: dict[int, tuple[Core, CoreRun, ir.SyncAll]] = {}
        while True:
            timeline.next_phase()
            for number in range(cores):
                timeline.next_turn()
                started = number in waiting
                if started:
                    core, run, _ = waiting.pop(number)
                else:
                    core = Core(number, settings, timeline)
                    run = self._run(core, number, cores, steps, *values)
                core.pipes.drain(timeline.now)
                try:
                    steps, barrier = run.send(steps) if started else next(run)
                except StopIteration as end:
                    steps = end.value
                    if self._checks:
                        core.pipes.finish()
                    core.release()
                    continue
                waiting[number] = core, run, barrier
                if self._observer:
                    self._observer.sync_all(number, barrier)
            if not waiting:
                return
            self._check_barrier({number: barrier for number, (_, _, barrier) in waiting.items()}, cores)

    def _check_barrier(self, arrivals: dict[int, ir.SyncAll], cores: int) -> None:
        first = min(arrivals)
        if len(arrivals) < cores:
            absent = next(number for number in range(cores) if number not in arrivals)
            raise KernelError(
                f"deadlock: core {first} waits at this SYNCALL, but {cores - len(arrivals)} of the {cores} cores, "
                f"core {absent} first, ended and never reach it; have every core run as many SYNCALLs as the others",
                arrivals[first].location,
            )
        if self.program.target:
            target = TARGETS[self.program.target]
            present = target.cube_cores if self._is_cube else target.vector_cores
            if cores > present:
                raise KernelError(
                    f"deadlock: this SYNCALL needs all {cores} cores at once, but {target.name} has {present}; "
                    f"run with cores={present} or fewer",
                    arrivals[first].location,
                )
