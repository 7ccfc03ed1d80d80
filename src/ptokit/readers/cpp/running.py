"""Start a build's processes: one for its host code, and one for each core of each launch."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

from ptokit import ir
from ptokit.backends.sim import Observer
from ptokit.backends.sim.core import Core
from ptokit.backends.sim.layout import Layout
from ptokit.backends.sim.machine import Machine, Settings
from ptokit.backends.sim.simulation import BASE_STEPS, STEPS_PER_ELEMENT
from ptokit.backends.sim.timing import copied_together
from ptokit.backends.sim.waiting import Blocking
from ptokit.dtypes import Array
from ptokit.errors import KernelError, Location
from ptokit.isa.targets import TARGETS
from ptokit.lang.arguments import tensor_types
from ptokit.lang.kernel import checked_cores
from ptokit.readers import CannotCheck
from ptokit.readers.cpp import vocabulary
from ptokit.readers.cpp.arguments import Parameter
from ptokit.readers.cpp.build import Build
from ptokit.readers.cpp.channel import DESCRIBE, NO_LAUNCH, Channel, Message, words_of
from ptokit.readers.cpp.driver import Driver, trouble
from ptokit.readers.cpp.faults import Faults, Findings
from ptokit.readers.cpp.instructions import Shared
from ptokit.readers.cpp.memory import Memory
from ptokit.readers.cpp.spelling import in_cpp

MOST_LAUNCHES = 1024
MOST_PROCESSES = 256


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


def parameters_of(build: Build) -> list[Parameter]:
    described = list(_host_messages(build, DESCRIBE, b"", Message.PARAMETER))
    fitting = (
        names for names in build.parameter_lists if len(set(filter(None, names))) == len(names) == len(described)
    )
    names = next(fitting, [f"argument{number}" for number in range(1, len(described) + 1)])
    return [
        Parameter(name, bool(is_pointer), vocabulary.DTYPES.get(code), size)
        for name, (is_pointer, code, size) in zip(names, described, strict=True)
    ]


def launches(build: Build, packed: list[bytes], cores: int) -> list[tuple[int, Layout]]:
    """Each launch's number in the host code, and its cores."""
    counts = {NO_LAUNCH: checked_cores(cores)}
    if "launches" in build.main.uses:
        if cores != 1:
            raise ValueError(f"{build.entry} launches its kernels itself, on as many cores as it says; leave cores out")
        counts = {}
        for number, (count,) in enumerate(_host_messages(build, NO_LAUNCH, packed[0], Message.LAUNCH)):
            if number == MOST_LAUNCHES:
                raise CannotCheck(f"{build.entry} makes more than {MOST_LAUNCHES} launches")
            counts[number] = checked_cores(count)
        if not counts:
            raise CannotCheck(f"{build.entry} launches no kernel with these arguments")
    mixed = len(build.kinds) > 1
    return [
        (number, Layout(count, mixed, None if mixed else build.kinds[0], len(packed)))
        for number, count in counts.items()
    ]


class Run:
    """The launches of one call. At the end of its `with` block, it raises all the faults that they had."""

    def __init__(
        self, build: Build, packed: list[bytes], arrays: dict[str, Array], checks: bool, step_limit: int | None
    ) -> None:
        if step_limit is not None and not step_limit >= 1:
            raise ValueError(f"step_limit must be positive, not {step_limit}")
        limit = step_limit or BASE_STEPS + STEPS_PER_ELEMENT * sum(array.size for array in arrays.values())
        buffers = TARGETS[build.target].buffers
        self._settings = Settings(build.target, checks, step_limit=limit, buffer_sizes=buffers, whole_buffers=True)
        self._build, self._packed, self._arrays = build, packed, arrays
        self._findings, self._running = Findings(), set[Channel]()
        self._worked = set[Location | None]()
        self._show: Callable[[str], object] = sys.stdout.write
        # What the kind of core that is left out would start from.
        self._untouched = copies_of(arrays) if checks and build.left_out else None
        self._launched: list[tuple[int, Layout]] = []

    def __enter__(self) -> Run:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        for channel in self._running:
            self._show(channel.close())
        faults = list(self._findings.found.values())
        if isinstance(error, KernelError) or (faults and isinstance(error, CannotCheck)):
            faults.append(error if isinstance(error, KernelError) else KernelError(str(error)))
        elif error:
            return
        if faults:
            raise Faults([in_cpp(fault, self._build.target) for fault in faults]) from None
        if self._settings.checks:
            self._require_nothing_left_out()
            self._require_work()

    def _require_nothing_left_out(self) -> None:
        """A half with no tiles may still use flags or pointers, and only running it shows that."""
        build, kind = self._build, self._build.left_out
        if kind is None or self._untouched is None:
            return
        trial = Run(build, self._packed, self._untouched, False, self._settings.step_limit)
        trial._show = len  # What it prints is dropped.
        with contextlib.suppress(KernelError, CannotCheck), trial:
            for launch, layout in self._launched:
                trial.simulate(launch, Layout(layout.count, False, kind, layout.devices), None)
        if places := sorted(place.describe() for place in trial._worked - self._worked if place):
            raise CannotCheck(
                f"{build.entry} ran on {kind.other.noun}s alone, but a {kind.noun} would have work of its own; say how "
                f"it is launched, with kind= or --kind: mixed or {kind.other.name.lower()}\n{places[0]}"
            )

    def _require_work(self) -> None:
        """A body that an #if has removed must not pass for a clean one."""
        build = self._build
        uses = {name for kind in build.kinds for name in build.executables[kind].uses}
        if not self._worked and not uses & {"vector_tiles", "cube_tiles"}:
            raise CannotCheck(
                f"{build.entry} has no instructions when compiled for {build.target}, and reached no memory, so "
                "nothing was checked; if its body is under an #if, choose the target, kind or macros that keep it"
            )

    def simulate(self, launch: int, layout: Layout, observer: Observer | None) -> None:
        self._launched.append((launch, layout))
        machine = Machine(self._settings._replace(observer=observer), layout)
        self._findings.watch(machine.timeline)
        shared = Shared(Memory(machine, self._arrays), self._findings)
        machine.run(lambda core: self._core_program(core, launch, shared))

    def _core_program(self, core: Core, launch: int, shared: Shared) -> Blocking:
        assert core.kind
        if len(self._running) == MOST_PROCESSES:
            raise KernelError(f"deadlock: over {MOST_PROCESSES} cores wait for others, and no chip has so many")
        layout, executable = core.machine.layout, self._build.executables[core.kind]
        paired = layout.mixed and core.kind is ir.CoreKind.Vector
        place = core.core_id, layout.count, core.subcore, ir.VECTORS_IN_GROUP if paired else 1
        self._running.add(channel := Channel(executable.path, launch, place, self._packed[core.device]))
        yield from Driver(core, executable, channel, shared, self._worked, self._show).run()
        self._running.remove(channel)
        self._show(channel.close())


def copies_of(arrays: dict[str, Array]) -> dict[str, Array]:
    """Those that share memory still do."""
    memories = dict(zip(arrays, (kind.memory for kind in tensor_types(list(arrays.values()))), strict=True))
    copies = dict(arrays)
    for memory in set(memories.values()):
        names = [name for name in arrays if memories[name] == memory and arrays[name].size]
        copies |= zip(names, copied_together([arrays[name] for name in names]), strict=True)
    return copies
