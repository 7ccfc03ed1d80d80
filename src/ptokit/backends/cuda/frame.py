"""What the statements of one generated kernel share: its parameters, variables, shared memory and faults."""

from __future__ import annotations

from collections.abc import Sequence

from ptokit import ir
from ptokit.backends.cuda.ranges import Facts, Ranges
from ptokit.backends.cuda.registers import Registers
from ptokit.backends.cuda.teams import PACK_BYTES, WARP
from ptokit.backends.cuda.writer import Writer, stored_as, type_name
from ptokit.errors import Location
from ptokit.passes.native.arena import lay_out
from ptokit.passes.native.arguments import argument_words
from ptokit.passes.native.faults import FaultSites


def padded_bytes(tile: ir.Tile) -> int:
    return -(-tile.nbytes // PACK_BYTES) * PACK_BYTES


class Frame:
    def __init__(self, program: ir.Program, threads: int, reports: bool) -> None:
        self.code, self.threads, self.reports = Writer(depth=1), threads, reports
        self.registers = registers = Registers(program.body, threads)
        self.arena = lay_out(program, lambda tile: 0 if registers.holds(tile) else padded_bytes(tile))
        self.shared_bytes = self.arena.size + 2 * 8 * threads // WARP  # The tiles, and then the Core's mailboxes.
        self.ranges = Ranges(program)
        self.facts: Facts = {}  # At the statement that is being written.
        self.sites = FaultSites()
        self.location: Location | None = None
        self.parameters: list[tuple[str, str]] = []  # The type and name of each word that the launcher packs.
        self.variables: list[str] = []
        self.written_memory = {tensor.memory for tensor in ir.written_tensors(program)}
        self._names: dict[object, str] = {ir.CORE_ID: "i64(blockIdx.x)", ir.CORE_COUNT: "i64(gridDim.x)"}
        for meaning in argument_words(program):
            self._add_word(meaning)
        for tile, offset in self.arena.offsets.items():
            self._add_tile(tile, offset)

    def _add_tile(self, tile: ir.Tile, offset: int) -> None:
        kind, name, registers = stored_as(tile.dtype), self.code.name(tile.name), self.registers
        self._names[tile] = name
        if tile in registers.scalars:
            self.variables.append(f"{kind} {name} = 0;")
        elif tile in registers.packs:
            packs = f"Held<{kind}, {registers.packs[tile].width}, {registers.turns(tile)}>"
            self.variables.append(f"{packs} {name} = {{}};")
        else:
            self.variables.append(f"{kind}* const {name} = reinterpret_cast<{kind}*>(arena + {offset});")

    def _add_word(self, meaning: ir.Tensor | ir.Expr) -> None:
        if isinstance(meaning, ir.Tensor):
            access = "" if meaning.memory in self.written_memory else "const "
            kind, hint = f"{access}{stored_as(meaning.dtype)}*", meaning.name
        elif meaning.op == "var":
            kind, hint = type_name(meaning.dtype), meaning.payload
        else:
            tensor, axis = meaning.payload
            kind, hint = "i64", f"{tensor.name}_{meaning.op}{axis}"
        self._names[meaning] = self.code.name(hint)
        self.parameters.append((kind, self._names[meaning]))

    def name(self, thing: ir.Expr | ir.Tile | ir.Tensor) -> str:
        """A leaf of an expression, the address of a tile or tensor, or the registers that hold a tile."""
        if isinstance(thing, ir.Overlay):
            return f"reinterpret_cast<{stored_as(thing.dtype)}*>({self._names[thing.block]})"
        if thing not in self._names:
            assert isinstance(thing, ir.Expr) and thing.op == "var", thing
            self._names[thing] = self.code.name(thing.payload)
            kind = "i32" if self.ranges.is_int(thing, {}) else type_name(thing.dtype)
            self.variables.append(f"{kind} {self._names[thing]} = 0;")
        return self._names[thing]

    def fault(self, condition: ir.Condition, values: Sequence[str]) -> str:
        """A statement that reports the condition as broken."""
        number = self.sites.add(condition, self.location)
        return f"fault({', '.join(['report', str(number), *(f'i64({value})' for value in values)])});"
