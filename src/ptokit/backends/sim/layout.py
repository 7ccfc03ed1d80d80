"""The cores of a launch, and what a message calls each."""

from __future__ import annotations

from typing import NamedTuple

from ptokit import ir
from ptokit.isa.targets import TARGETS

GROUP_SIZE = 1 + ir.VECTORS_IN_GROUP
MOST_SESSIONS = 15  # Of asynchronous transfers, on one core.


class Layout(NamedTuple):
    """Each device runs `count` groups. A group is a cube core and then two vector cores if `mixed`, or else one core.

    `kind` is that of the single cores. Without one, each has every pipe and every buffer, as no chip's does.
    The engine of session s of core c is numbered after all the cores, as c + (s + 1) × `cores`.
    """

    count: int  # type: ignore[assignment]
    mixed: bool = False
    kind: ir.CoreKind | None = None
    devices: int = 1

    @staticmethod
    def of(program: ir.Program, count: int) -> Layout:
        if ir.is_mixed(program):
            return Layout(count, mixed=True, devices=program.devices or 1)
        kinds = ir.kinds_of(program) or {ir.CoreKind.Vector}
        return Layout(count, kind=kinds.pop() if len(kinds) == 1 else None, devices=program.devices or 1)

    @property
    def group_size(self) -> int:
        return GROUP_SIZE if self.mixed else 1

    @property
    def cores(self) -> int:
        return self.devices * self.count * self.group_size

    def resident(self, target: str) -> int:
        """How many groups the chip runs at once."""
        chip = TARGETS[target]
        return chip.vector_cores if self.kind is ir.CoreKind.Vector else chip.cube_cores

    def seat(self, number: int) -> tuple[int, int, int]:
        """A core's device, its group there, and its place in the group."""
        group, place = divmod(number % self.cores, self.group_size)
        return (*divmod(group, self.count), place)

    def kind_of(self, number: int) -> ir.CoreKind | None:
        if not self.mixed:
            return self.kind
        return ir.CoreKind.Vector if number % GROUP_SIZE else ir.CoreKind.Cube

    def members(self, device: int, kind: ir.CoreKind | None = None) -> range | list[int]:
        """The cores of a device, or those of one kind."""
        size = self.count * self.group_size
        everyone = range(device * size, (device + 1) * size)
        return [number for number in everyone if self.kind_of(number) is kind] if kind and self.mixed else everyone

    def name(self, number: int) -> str:
        if number >= self.cores:
            return f"the transfer engine of {self.name(number % self.cores)}"
        device, group, place = self.seat(number)
        name = f"core {group}"
        if self.mixed:
            name = f"vector core {place - 1} of group {group}" if place else f"the cube core of group {group}"
        return f"{name} on device {device}" if self.devices > 1 else name
