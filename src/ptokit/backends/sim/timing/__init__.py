"""Estimate how long a program takes on a chip."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ptokit import ir
from ptokit.backends.sim.layout import Layout
from ptokit.backends.sim.simulation import Simulation
from ptokit.backends.sim.timing.replay import Replay
from ptokit.backends.sim.timing.report import Profile
from ptokit.dtypes import Array
from ptokit.isa.devices import form_of
from ptokit.passes.owners import in_halves
from ptokit.passes.rewriting import rewritten


def profile(program: ir.Program, cores: int, values: Sequence[Any], *, checks: bool = True, **options: Any) -> Profile:
    """Time a program on copies of the tensors that it writes. The options are those of `Simulation`."""
    if not checks and not any(isinstance(step, ir.ReadElement) or form_of(step) for step in ir.walk(program.body)):
        return _timed(program, cores, _with_copies(program, values), False, checks=False, **options)
    return timed_run(program, cores, _with_copies(program, values), checks=checks, **options)


def timed_run(program: ir.Program, cores: int, values: Sequence[Any], **options: Any) -> Profile:
    """Time a program while it runs on the tensors themselves."""
    return _timed(program, cores, values, True, **options)


def _timed(program: ir.Program, cores: int, values: Sequence[Any], computing: bool, **options: Any) -> Profile:
    assert program.target is not None
    target, program = program.target, in_halves(program)
    replay = Replay(target, Layout.of(program, cores))
    if not computing:
        program = dataclasses.replace(program, body=rewritten(program.body, _without_arithmetic))
    Simulation(program, observer=replay, **options)(cores, *values)
    return Profile(program.name, target, cores, replay.finished())


def _without_arithmetic(_: ir.Statement, statement: ir.Statement) -> ir.Block:
    """No cost depends on an element's value, so a program that never reads one as a scalar need compute none."""
    if not isinstance(statement, ir.Call):
        return [statement]
    return [dataclasses.replace(statement, form=dataclasses.replace(statement.form, reference=lambda **_: None))]


def _with_copies(program: ir.Program, values: Sequence[Any]) -> list[Any]:
    copies = list(values)
    memories = [part.memory if isinstance(part, ir.Tensor) else None for part in program.parameters[: len(values)]]
    for written in {tensor.memory for tensor in ir.written_tensors(program)}:
        places = [at for at, memory in enumerate(memories) if memory == written and values[at].size]
        for at, copy in zip(places, copied_together([values[at] for at in places]), strict=True):
            copies[at] = copy
    return copies


def copied_together(arrays: Sequence[Array]) -> list[Array]:
    """With their strides and overlaps, on which costs and checks depend."""
    if not arrays:
        return []
    lows, highs = zip(*map(byte_bounds, arrays), strict=True)
    block = np.empty(max(highs) - min(lows), np.uint8)
    copies: list[Array] = []
    for array in arrays:
        copies.append(np.ndarray(array.shape, array.dtype, block, array.ctypes.data - min(lows), array.strides))
        copies[-1][...] = array
    return copies
