"""The simulator: runs a kernel's IR on the NumPy references, and checks its ordering and its use of memory."""

from typing import Any

from ptokit import ir
from ptokit.backends.sim.machine import Simulation
from ptokit.backends.sim.observer import Observer, Span

__all__ = ["Observer", "Simulation", "Span", "load"]


def load(program: ir.Program, **options: Any) -> Simulation:
    """Schedule a program and make it ready to run. The options are those of `Simulation`."""
    return Simulation(program, **options)
