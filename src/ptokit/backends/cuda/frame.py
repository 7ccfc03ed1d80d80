"""What the statements of one generated kernel share: its parameters, variables, shared memory and faults."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ptokit import ir
from ptokit.backends.cuda.writer import Writer, stored_as, type_name
from ptokit.errors import Location
from ptokit.passes.native.arena import lay_out

WARP = 32
PACK_BYTES = 16


class FaultSite(NamedTuple):
    message: str
    location: Location | None
    unsigned: tuple[bool, ...]


def padded_bytes(tile: ir.Tile) -> int:
    return -(-tile.nbytes // PACK_BYTES) * PACK_BYTES


class Frame:
    def __init__(self, program: ir.Program, threads: int) -> None:
        self.code, self.threads = Writer(depth=1), threads
        self.arena = lay_out(program, padded_bytes)
        self.shared_bytes = self.arena.size + 2 * 8 * threads // WARP  # The tiles, and then the Core's mailboxes.
        self.sites: list[FaultSite] = []
        self.location: Location | None = None
        self.parameters: list[tuple[str, str]] = []  # The type and name of each word that the launcher packs.
        self.variables: list[str] = []
        self.written_memory = {
            effect.buffer.tensor.memory
            for statement in ir.walk(program.body)
            for effect in ir.effects(statement)
            if effect.writes and isinstance(effect.buffer, ir.Window)
        }
        self._names: dict[object, str] = {ir.CORE_ID: "i64(blockIdx.x)", ir.CORE_COUNT: "i64(gridDim.x)"}
        for parameter in program.parameters:
            self._add_parameter(parameter)
        for tile, offset in self.arena.offsets.items():
            kind, self._names[tile] = stored_as(tile.dtype), self.code.name(tile.name)
            self.variables.append(f"{kind}* const {self._names[tile]} = reinterpret_cast<{kind}*>(arena + {offset});")

    def _add_parameter(self, parameter: ir.Tensor | ir.Expr) -> None:
        words: list[tuple[object, str, str]]
        if isinstance(parameter, ir.Expr):
            words = [(parameter, type_name(parameter.dtype), parameter.payload)]
        else:
            name, axes = parameter.name, range(parameter.rank)
            access = "" if parameter.memory in self.written_memory else "const "
            words = [(parameter, f"{access}{stored_as(parameter.dtype)}*", name)]
            words += [(parameter.extent(axis), "i64", f"{name}_extent{axis}") for axis in axes]
            words += [(parameter.stride(axis), "i64", f"{name}_stride{axis}") for axis in axes]
        for meaning, kind, hint in words:
            self._names[meaning] = self.code.name(hint)
            self.parameters.append((kind, self._names[meaning]))

    def name(self, thing: ir.Expr | ir.Tile | ir.Tensor) -> str:
        """A leaf of an expression, or the address of a tile or tensor."""
        if thing not in self._names:
            assert isinstance(thing, ir.Expr) and thing.op == "var", thing
            self._names[thing] = self.code.name(thing.payload)
            self.variables.append(f"{type_name(thing.dtype)} {self._names[thing]} = 0;")
        return self._names[thing]

    def fault(self, condition: ir.Condition, values: Sequence[str]) -> str:
        """A statement that reports the condition as broken."""
        unsigned = tuple(value.dtype.kind == "u" for value in condition.values)
        self.sites.append(FaultSite(condition.message, self.location, unsigned))
        return f"fault({', '.join(['report', str(len(self.sites)), *(f'i64({value})' for value in values)])});"
