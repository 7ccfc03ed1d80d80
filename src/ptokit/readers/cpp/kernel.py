"""A kernel in a PTO C++ file."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from ptokit import ir
from ptokit.backends.sim import Observer, Profile
from ptokit.backends.sim.core import Core
from ptokit.backends.sim.layout import Layout
from ptokit.backends.sim.machine import Machine, Settings
from ptokit.backends.sim.simulation import BASE_STEPS, STEPS_PER_ELEMENT
from ptokit.backends.sim.timing import copied_together
from ptokit.backends.sim.timing.replay import Replay
from ptokit.backends.sim.waiting import Blocking
from ptokit.dtypes import Array
from ptokit.errors import KernelError
from ptokit.float_mode import in_default_float_mode
from ptokit.isa.targets import TARGETS
from ptokit.lang.arguments import tensor_types
from ptokit.lang.kernel import checked_cores
from ptokit.readers import CannotCheck
from ptokit.readers.cpp import vocabulary
from ptokit.readers.cpp.arguments import Arguments, Parameter
from ptokit.readers.cpp.build import KINDS, Build, Request
from ptokit.readers.cpp.channel import DESCRIBE, NO_LAUNCH, Channel, Message, words_of
from ptokit.readers.cpp.driver import Driver, trouble
from ptokit.readers.cpp.instructions import Shared
from ptokit.readers.cpp.memory import Memory
from ptokit.readers.cpp.spelling import in_cpp

MOST_LAUNCHES = 1024
MOST_PROCESSES = 256


class CppKernel:
    """It is compiled on first use for each target, from the file as it is then."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._builds: dict[tuple[str, str | None], tuple[Build, list[Parameter]]] = {}

    def parameter_names(self, target: str | None = None, kind: str | None = None) -> list[str]:
        return [parameter.name for parameter in self._built(target, kind)[1]]

    @in_default_float_mode
    def run(
        self,
        *args: Any,
        backend: str = "sim",
        target: str | None = None,
        cores: int = 1,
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
        arguments = Arguments(build.entry, parameters, args)
        for launch, layout in _launches(build, arguments.packed, cores):
            _simulate(build, launch, layout, arguments.packed, arguments.arrays, checks, step_limit, None)
        arguments.copy_back()

    @in_default_float_mode
    def profile(
        self,
        *args: Any,
        target: str | None = None,
        cores: int = 1,
        kind: str | None = None,
        checks: bool = True,
        step_limit: int | None = None,
    ) -> Profile:
        """Simulate the kernel on the target's pipes, and estimate where its cycles go. It writes to no argument."""
        build, parameters = self._built(target, kind)
        arguments = Arguments(build.entry, parameters, args)
        arrays, parts = _copies(arguments.arrays), []
        for launch, layout in _launches(build, arguments.packed, cores):
            replay = Replay(build.target, layout)
            _simulate(build, launch, layout, arguments.packed, arrays, checks, step_limit, replay)
            parts.append(Profile(build.entry, build.target, layout.count, replay.finished()))
        return Profile.of_sequence(build.entry, parts)

    def _built(self, target: str | None, kind: str | None) -> tuple[Build, list[Parameter]]:
        if target not in TARGETS:
            raise ValueError(f"a C++ kernel is compiled for one chip: give the target, {' or '.join(TARGETS)}")
        if kind is not None and kind not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
        if (target, kind) not in self._builds:
            build = Build(self._request, target, kind)
            self._builds[target, kind] = build, _parameters(build)
        return self._builds[target, kind]


def _copies(arrays: dict[str, Array]) -> dict[str, Array]:
    memories = dict(zip(arrays, (kind.memory for kind in tensor_types(list(arrays.values()))), strict=True))
    copies = dict(arrays)
    for memory in set(memories.values()):
        names = [name for name in arrays if memories[name] == memory and arrays[name].size]
        copies |= zip(names, copied_together([arrays[name] for name in names]), strict=True)
    return copies


def _host_messages(build: Build, launch: int, packed: bytes, wanted: Message) -> Iterator[list[int]]:
    """Run the program without a simulator, for the one kind of message that it should then send."""
    lines = build.main.lines
    with contextlib.closing(Channel(build.main.path, launch, arguments=packed)) as channel:
        while (message := channel.next_message())[0] != Message.END:
            kind, stack, payload = message
            if kind == Message.STACK:
                lines.learn(stack, words_of(payload))
            elif kind == wanted:
                yield words_of(payload)
            else:
                raise trouble(kind, payload, lines.stacks[stack], "the host")


def _parameters(build: Build) -> list[Parameter]:
    described = list(_host_messages(build, DESCRIBE, b"", Message.PARAMETER))
    fitting = (
        names for names in build.parameter_lists if len(set(filter(None, names))) == len(names) == len(described)
    )
    names = next(fitting, [f"argument{number}" for number in range(1, len(described) + 1)])
    return [
        Parameter(name, bool(is_pointer), vocabulary.DTYPES.get(code), size)
        for name, (is_pointer, code, size) in zip(names, described, strict=True)
    ]


def _launches(build: Build, packed: bytes, cores: int) -> list[tuple[int, Layout]]:
    """Each launch's number in the host code, and its cores."""
    counts = {NO_LAUNCH: checked_cores(cores)}
    if "launches" in build.main.uses:
        if cores != 1:
            raise ValueError(f"{build.entry} launches its kernels itself, on as many cores as it says; leave cores out")
        counts = {}
        for number, (count,) in enumerate(_host_messages(build, NO_LAUNCH, packed, Message.LAUNCH)):
            if number == MOST_LAUNCHES:
                raise CannotCheck(f"{build.entry} makes more than {MOST_LAUNCHES} launches")
            counts[number] = checked_cores(count)
        if not counts:
            raise CannotCheck(f"{build.entry} launches no kernel with these arguments")
    mixed = len(build.kinds) > 1
    return [(number, Layout(count, mixed, None if mixed else build.kinds[0])) for number, count in counts.items()]


def _simulate(
    build: Build,
    launch: int,
    layout: Layout,
    packed: bytes,
    arrays: dict[str, Array],
    checks: bool,
    step_limit: int | None,
    observer: Observer | None,
) -> None:
    if step_limit is not None and not step_limit >= 1:
        raise ValueError(f"step_limit must be positive, not {step_limit}")
    limit = step_limit or BASE_STEPS + STEPS_PER_ELEMENT * sum(array.size for array in arrays.values())
    machine = Machine(
        Settings(build.target, checks, observer, limit, buffer_sizes=TARGETS[build.target].buffers), layout
    )
    shared, running = Shared(Memory(machine, arrays)), set()

    def start(core: Core) -> Blocking:
        assert core.kind
        if len(running) == MOST_PROCESSES:
            raise KernelError(
                f"deadlock: over {MOST_PROCESSES} cores wait for others, and no chip runs so many at once"
            )
        paired = layout.mixed and core.kind is ir.CoreKind.Vector
        place = core.core_id, layout.count, core.subcore, ir.VECTORS_IN_GROUP if paired else 1
        executable = build.executables[core.kind]
        running.add(channel := Channel(executable.path, launch, place, packed))
        yield from Driver(core, executable, channel, shared).run()
        running.remove(channel)
        sys.stdout.write(channel.close())

    try:
        machine.run(start)
    except KernelError as error:
        raise in_cpp(error, build.target) from None
    finally:
        for channel in running:
            sys.stdout.write(channel.close())
