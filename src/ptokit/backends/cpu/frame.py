"""What the statements of one generated kernel share: its variables, its memory and its faults."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ptokit import ir
from ptokit.backends.cpu.arithmetic import element_of
from ptokit.backends.cpu.runtime.layout import REPORT_VALUES
from ptokit.backends.cpu.writer import Function, Module, Slot, Value, i64, pointer
from ptokit.dtypes import I64, lane_type
from ptokit.errors import Location
from ptokit.passes.native.arena import lay_out

FIRST_COL = ir.variable("first column", I64)
HEADING = "i32 @kernel(ptr noalias %arguments, i64 %core, i64 %cores, ptr noalias align 64 %arena, ptr %job)"
# Vector loops and sorts may run this far past a tile's end. The odd cache line keeps tiles out of each other's sets.
OVERRUN = 512
_PADDING = OVERRUN + 64


class FaultSite(NamedTuple):
    message: str
    location: Location | None
    unsigned: tuple[bool, ...] = ()


def stored_as(buffer: ir.Memory) -> str:
    return element_of(lane_type(buffer.dtype))


class Frame:
    def __init__(self, module: Module, program: ir.Program) -> None:
        self.code = Function(module)
        self.arena = lay_out(program, lambda tile: -(-tile.nbytes // 64) * 64 + _PADDING)
        self.sites: list[FaultSite] = []
        self.location: Location | None = None
        self.fixed = {ir.CORE_ID: Value("i64", 1, "%core"), ir.CORE_COUNT: Value("i64", 1, "%cores")}
        self._words: dict[ir.Expr | ir.Tensor, tuple[int, int]] = {}
        self._slots: dict[ir.Expr, Slot] = {}
        self._number_parameters(program)

    def _number_parameters(self, program: ir.Program) -> None:
        """Find each word that the launcher packs: an array is its address, extents and strides in bytes."""
        words: list[tuple[ir.Expr | ir.Tensor, int]] = []
        for parameter in program.parameters:
            words.append((parameter, 0))
            if isinstance(parameter, ir.Tensor):
                shift = parameter.dtype.itemsize.bit_length() - 1
                words += [(parameter.extent(axis), 0) for axis in range(parameter.rank)]
                words += [(parameter.stride(axis), shift) for axis in range(parameter.rank)]
        self._words = {meaning: (index, shift) for index, (meaning, shift) in enumerate(words)}

    def _argument(self, meaning: ir.Expr | ir.Tensor, element: str) -> Value:
        # Read at each use: as an invariant load it costs less than the spill that keeping it would.
        index, shift = self._words[meaning]
        address = self.code.offset(pointer("%arguments"), "i64", index)
        word = self.code.let(element, 1, f"load {element}, {address}, align 8, !invariant.load !{{}}")
        return self.code.op("ashr", word, shift) if shift else word

    def leaf(self, expr: ir.Expr) -> Value:
        if expr in self._words:
            return self._argument(expr, element_of(expr.dtype))
        return self.fixed.get(expr) or self.slot(expr).get()

    def slot(self, variable: ir.Expr) -> Slot:
        if variable not in self._slots:
            self._slots[variable] = self.code.slot(element_of(variable.dtype))
        return self._slots[variable]

    def tensor(self, tensor: ir.Tensor) -> Value:
        return self._argument(tensor, "ptr")

    def tile(self, tile: ir.Tile, row: Value | int = 0) -> Value:
        """The address of a row of a tile."""
        start = self.code.offset(pointer("%arena"), "i8", self.arena.offsets[tile])
        return self.code.offset(start, f"[{tile.shape[1]} x {stored_as(tile)}]", row)

    def fail_unless(self, holds: Value, condition: ir.Condition, values: Callable[[], Sequence[Value]]) -> None:
        code = self.code
        passed, failed = code.label(), code.label()
        code.branch(holds, passed, failed, likely=True)
        code.begin(failed)
        for index, value in enumerate(values()):
            code.store(code.offset(self.report, "i64", index), value)
        unsigned = tuple(value.dtype.kind == "u" for value in condition.values)
        code.do(f"ret {self.site(condition.message, unsigned)}")
        code.begin(passed)

    @property
    def report(self) -> Value:
        """A failing kernel leaves its message's values at the start of its arena, which it needs no more."""
        return pointer("%arena")

    def site(self, message: str, unsigned: tuple[bool, ...] = ()) -> Value:
        """What the kernel returns to report a fault here. Success is 0."""
        assert len(unsigned) <= REPORT_VALUES
        self.sites.append(FaultSite(message, self.location, unsigned))
        return i64(len(self.sites))._replace(element="i32")
