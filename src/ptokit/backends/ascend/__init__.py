"""Export a kernel as PTO C++ for an Ascend chip."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ptokit import ir
from ptokit.backends.ascend.example import simulated_example
from ptokit.backends.ascend.files import Route, Sources
from ptokit.backends.export_files import write_files
from ptokit.backends.sim import Simulation
from ptokit.passes.ascend import rewrite_for_chip

__all__ = ["Route", "export", "rewrite_for_chip"]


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

    The arrays among `values` are left as they are. An operator's export names its `route`.
    """
    simulation = Simulation(rewrite_for_chip(program), double_buffer=double_buffer, step_limit=step_limit)
    sources = Sources(simulation.program, route)
    return write_files(directory, sources.files(simulated_example(simulation, cores, values)))
