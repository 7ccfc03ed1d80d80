"""What the statements of one generated kernel share: its variables, its memory and its faults."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ptokit import ir
from ptokit.backends.cpu.arithmetic import element_of
from ptokit.backends.cpu.writer import Function, Module, Slot, Value, pointer
from ptokit.dtypes import I64, lane_type
from ptokit.errors import Location
from ptokit.passes.native.arena import lay_out
from ptokit.passes.native.arguments import argument_words
from ptokit.passes.native.faults import FaultSites

FIRST_COL = ir.variable("first column", I64)
HEADING = "i32 @kernel(ptr noalias %arguments, i64 %core, i64 %cores, ptr noalias align 64 %arena, ptr %job)"
# Vector loops and sorts may run this far past a tile's end.
OVERRUN = 512
_PADDING = OVERRUN + 64  # One more cache line, so that tiles of one size do not all start in the same cache set.


def stored_as(buffer: ir.Memory) -> str:
    return element_of(lane_type(buffer.dtype))


class Frame:
    def __init__(self, module: Module, program: ir.Program) -> None:
        self.code = Function(module)
        self.arena = lay_out(program, lambda tile: -(-tile.nbytes // 64) * 64 + _PADDING)
        self.arena_bytes = self.arena.size
        self.sites = FaultSites()
        self.location: Location | None = None
        self.fixed = {ir.CORE_ID: Value("i64", 1, "%core"), ir.CORE_COUNT: Value("i64", 1, "%cores")}
        self._words = {meaning: index for index, meaning in enumerate(argument_words(program))}
        self._workspaces: dict[object, int] = {}
        self._slots: dict[ir.Expr, Slot] = {}

    def _argument(self, meaning: ir.Expr | ir.Tensor, element: str) -> Value:
        # It is read again at each use, which costs less than keeping it in a register that would be spilled.
        index = self._words[meaning]
        address = self.code.offset(pointer("%arguments"), "i64", index)
        word = self.code.let(element, 1, f"load {element}, {address}, align 8, !invariant.load !{{}}")
        if isinstance(meaning, ir.Expr) and meaning.op == "stride":  # The launcher gives it in bytes.
            return self.code.op("ashr", word, meaning.payload[0].dtype.itemsize.bit_length() - 1)
        return word

    def leaf(self, expr: ir.Expr) -> Value:
        if expr in self._words:
            return self._argument(expr, element_of(expr.dtype))
        return self.fixed.get(expr) or self.slot(expr).get()

    def slot(self, variable: ir.Expr) -> Slot:
        if variable not in self._slots:
            self._slots[variable] = self.code.slot(element_of(variable.dtype))
        return self._slots[variable]

    def tensor(self, tensor: ir.Tensor) -> Value:
        return self.tile(tensor.block) if isinstance(tensor, ir.Overlay) else self._argument(tensor, "ptr")

    def tile(self, tile: ir.Tile, row: Value | int = 0) -> Value:
        """The address of a row of a tile."""
        start = self.code.offset(pointer("%arena"), "i8", self.arena.offsets[tile])
        return self.code.offset(start, f"[{tile.shape[1]} x {stored_as(tile)}]", row)

    def workspace(self, owner: object, size: int) -> Value:
        """Memory past the tiles, for a routine. Each owner always gets the same."""
        if owner not in self._workspaces:
            self._workspaces[owner] = self.arena_bytes
            self.arena_bytes += size
        return self.code.offset(pointer("%arena"), "i8", self._workspaces[owner])

    def fail_unless(self, holds: Value, condition: ir.Condition, values: Callable[[], Sequence[Value]]) -> None:
        code = self.code
        passed, failed = code.label(), code.label()
        code.branch(holds, passed, failed, likely=True)
        code.begin(failed)
        for index, value in enumerate(values()):
            code.store(code.offset(self.report, "i64", index), value)
        code.do(f"ret i32 {self.sites.add(condition, self.location)}")
        code.begin(passed)

    @property
    def report(self) -> Value:
        """A failing kernel leaves its message's values at the start of its arena, which it needs no more."""
        return pointer("%arena")
