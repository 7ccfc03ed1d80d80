"""Export a kernel as PTO C++ for an Ascend chip."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ptokit import ir
from ptokit.backends.ascend.example import simulated_example
from ptokit.backends.ascend.files import Route, Sources
from ptokit.backends.ascend.readable import Given, without_needless_work
from ptokit.backends.export_files import write_files
from ptokit.backends.sim import Simulation
from ptokit.dtypes import I64
from ptokit.passes.ascend import rewrite_for_chip
from ptokit.passes.known_values import Known
from ptokit.passes.scheduling.placement import NoRoom
from ptokit.passes.scheduling.schedule import trial_placement

__all__ = ["Route", "export", "rewrite_for_chip"]


def fixed_numbers(program: ir.Program, values: Sequence[Any]) -> Known:
    """The extents and the integer parameters, as one launch has them."""
    fixed: Known = {}
    for part, value in zip(program.parameters, values, strict=True):
        if isinstance(part, ir.Tensor):
            fixed |= {part.extent(axis): ir.const(length) for axis, length in enumerate(value.shape)}
        elif part.dtype == I64:
            fixed[part] = ir.const(value)
    return fixed


def fixed_cores(program: ir.Program, cores: int) -> Known:
    """An operator whose cores meet has teams and workspaces that are laid out for one number of them."""
    return {ir.CORE_COUNT: ir.const(cores)} if ir.synchronises(program) else {}


def specialised(program: ir.Program, fixed: Known) -> ir.Program:
    """Without the paths that these numbers rule out, which then cost no events and no room."""
    assert program.target is not None
    body = without_needless_work(program.body, fixed)
    try:
        trial_placement(body, program.target)
    except NoRoom:  # Placement is greedy, so fewer tiles can fit worse.
        return program
    return dataclasses.replace(program, body=body)


def export(
    program: ir.Program,
    directory: str | os.PathLike[str],
    cores: int,
    values: Sequence[Any],
    route: Route | None = None,
    double_buffer: bool = True,
    step_limit: int | None = None,
) -> list[Path]:
    """Write a kernel, its launcher, and a program that checks them against the simulator's results for `values`.

    The arrays among `values` are left as they are. An operator's export names its `route`, and holds only
    for the shapes and integers among `values`.
    """
    program = rewrite_for_chip(program)
    fixed = fixed_numbers(program, values) | fixed_cores(program, cores) if route else {}
    given = Given(fixed, is_automatic=not program.manual)
    if given.fixed and given.is_automatic:
        program = specialised(program, given.fixed)
    simulation = Simulation(program, double_buffer=double_buffer, step_limit=step_limit)
    sources = Sources(simulation.program, route, given)
    return write_files(directory, sources.files(simulated_example(simulation, cores, values)))
