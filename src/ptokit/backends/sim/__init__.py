"""The simulator: runs a kernel's IR on the NumPy references, and checks its ordering and its use of memory."""

from typing import Any

from ptokit import ir
from ptokit.backends.sim.machine import NO_LIMIT
from ptokit.backends.sim.observer import Observer, Span
from ptokit.backends.sim.simulation import Simulation
from ptokit.backends.sim.timing import profile, timed_run
from ptokit.backends.sim.timing.report import Profile

__all__ = ["NO_LIMIT", "Observer", "Profile", "Simulation", "Span", "load", "profile", "timed_run"]


def load(program: ir.Program, **options: Any) -> Simulation:
    """Schedule a program and make it ready to run. The options are those of `Simulation`."""
    return Simulation(program, **options)
