"""A kernel in a PTO C++ file."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.backends.sim import Profile
from ptokit.backends.sim.timing.replay import Replay
from ptokit.dtypes import U64, Array
from ptokit.float_mode import in_default_float_mode
from ptokit.isa.targets import TARGETS
from ptokit.lang.kernel import checked_devices
from ptokit.readers.cpp.arguments import Arguments, Parameter
from ptokit.readers.cpp.build import KINDS, Build, Request
from ptokit.readers.cpp.memory import pointer_to
from ptokit.readers.cpp.running import Run, copies_of, launches, parameters_of


class CppKernel:
    """It is compiled on first use for each target, from the file as it is then."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._builds: dict[tuple[str, str | None], tuple[Build, list[Parameter]]] = {}

    def parameter_names(self, target: str | None = None, kind: str | None = None) -> list[str]:
        return [parameter.name for parameter in self._built(target, kind)[1]]

    @staticmethod
    def peer_addresses(position: int, devices: int) -> Array:
        """A table to pass: the address, on each device, of the array at this position among the arrays."""
        return np.array([[pointer_to(position, peer) for peer in range(checked_devices(devices))]] * devices, U64)

    @in_default_float_mode
    def run(
        self,
        *args: Any,
        backend: str = "sim",
        target: str | None = None,
        cores: int = 1,
        devices: int | None = None,
        kind: str | None = None,
        checks: bool = True,
        step_limit: int | None = None,
    ) -> None:
        """Run the kernel in the simulator, on `cores` cores, or groups if it is mixed. A launcher chooses its own.

        `kind` is "vector", "cube" or "mixed". By default it follows from what each kind of core would do.
        """
        if backend != "sim":
            raise ValueError(f'only the simulator runs a C++ kernel; pass backend="sim", not {backend!r}')
        build, parameters = self._built(target, kind)
        arguments = Arguments(build.entry, parameters, args, None if devices is None else checked_devices(devices))
        try:
            with Run(build, arguments.packed, arguments.arrays, checks, step_limit) as run:
                for launch, layout in launches(build, arguments.packed, cores):
                    run.simulate(launch, layout, None)
        finally:
            arguments.copy_back()

    @in_default_float_mode
    def profile(
        self,
        *args: Any,
        target: str | None = None,
        cores: int = 1,
        devices: int | None = None,
        kind: str | None = None,
        checks: bool = True,
        step_limit: int | None = None,
    ) -> Profile:
        """Simulate the kernel on the target's pipes, and estimate where its cycles go. It writes to no argument."""
        build, parameters = self._built(target, kind)
        arguments, parts = (
            Arguments(build.entry, parameters, args, None if devices is None else checked_devices(devices)),
            [],
        )
        with Run(build, arguments.packed, copies_of(arguments.arrays), checks, step_limit) as run:
            for launch, layout in launches(build, arguments.packed, cores):
                replay = Replay(build.target, layout)
                run.simulate(launch, layout, replay)
                parts.append(Profile(build.entry, build.target, layout.count, replay.finished()))
        return Profile.of_sequence(build.entry, parts)

    def _built(self, target: str | None, kind: str | None) -> tuple[Build, list[Parameter]]:
        if target not in TARGETS:
            raise ValueError(f"a C++ kernel is compiled for one chip: give the target, {' or '.join(TARGETS)}")
        if kind is not None and kind not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
        if (target, kind) not in self._builds:
            build = Build(self._request, target, kind)
            self._builds[target, kind] = build, parameters_of(build)
        return self._builds[target, kind]
