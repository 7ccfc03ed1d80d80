"""Export a kernel as PTO C++ for an Ascend chip."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ptokit import ir
from ptokit.backends.ascend.example import simulated_example
from ptokit.backends.ascend.files import Route, Sources
from ptokit.backends.ascend.readable import Given
from ptokit.backends.export_files import write_files
from ptokit.backends.sim import Simulation
from ptokit.dtypes import I64
from ptokit.passes.ascend import rewrite_for_chip
from ptokit.passes.known_values import Known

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
    simulation = Simulation(rewrite_for_chip(program), double_buffer=double_buffer, step_limit=step_limit)
    given = Given(fixed_numbers(program, values) if route else {}, is_automatic=not program.manual)
    sources = Sources(simulation.program, route, given)
    return write_files(directory, sources.files(simulated_example(simulation, cores, values)))
