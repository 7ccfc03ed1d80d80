"""Run one core's instructions: find the data behind their arguments, and call the simulator."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ptokit import ir
from ptokit.backends.sim.core import Core
from ptokit.backends.sim.observer import Span
from ptokit.backends.sim.pipes import Knowledge
from ptokit.backends.sim.sites import PIPE_NUMBERS, CallSite
from ptokit.dtypes import F32, I32, U8, U16, Array, DType
from ptokit.errors import Fault, KernelError
from ptokit.isa.model import Access
from ptokit.isa.targets import ALIGNMENT, TARGETS, aligned
from ptokit.isa.traits import Trait
from ptokit.passes.latches import Registers
from ptokit.readers.cpp import formats, forms, vocabulary
from ptokit.readers.cpp.build import KIND_MACROS, Executable
from ptokit.readers.cpp.calls import Instruction, view_for
from ptokit.readers.cpp.channel import WINDOW_BYTES
from ptokit.readers.cpp.contents import Contents, Garbage
from ptokit.readers.cpp.faults import Findings
from ptokit.readers.cpp.memory import Memory
from ptokit.readers.cpp.operands import (
    Argument,
    Counts,
    Mode,
    TileKey,
    TileWords,
    Unseen,
    ViewWords,
    arguments_of,
    dtype_of,
)
from ptokit.readers.cpp.tiles import PlacedTile, tile_of

_POINTED_BYTES = 1024  # An access through a pointer is to a tile of this size around it.
_VECTOR_CORES = {None: 0, "SingleModeVec0": 0, "SingleModeVec1": 1}


class Shared:
    """What the cores of a launch have in common. `known` is what has been worked out about each program's lines."""

    def __init__(self, memory: Memory, findings: Findings) -> None:
        self.memory, self.findings, self.garbage = memory, findings, Garbage()
        self.known: dict[Executable, dict[Hashable, Any]] = {}
        # Each core's buffers, for as long as the machine has that core.
        self.contents: WeakKeyDictionary[Core, dict[ir.TileType, Contents]] = WeakKeyDictionary()
        self.next_signal = itertools.count(-1, -1).__next__  # Apart from those of the flags between cores.


class _Counted:
    """Takes a merge's counts, which C++ keeps in registers, in place of the tile that the declaration has for them."""

    tile = ir.Tile(U16, (1, 4), "executed")
    dtype, rows, cols = U16, 1, 4
    slot = SimpleNamespace(start=-1, stop=-1, buffer=None)

    def __init__(self) -> None:
        self.counts = np.zeros(4, U16)

    def write(self, values: Array) -> None:
        self.counts[: values.size], self.replacing = values, False

    def span(self, name: str, access: Access) -> Span:
        return Span(name, access, self.tile, 1, 4, 0, 0, (0, 0))


class Instructions:
    counter_view = view_for("global memory", I32)

    def __init__(self, core: Core, shared: Shared, executable: Executable, answer: Callable[[bytes], None]) -> None:
        assert core.settings.target
        self._core, self._shared, self._target, self._answer = core, shared, core.settings.target, answer
        self._stacks, self._known = executable.lines.stacks, shared.known.setdefault(executable, {})
        self._registers = Registers(self._target)
        self._tiles: dict[Hashable, PlacedTile] = {}
        self.landed: set[tuple[ir.TileType, int]] = set()  # Where a partner has pushed a tile into this core's buffer.
        # For each Acc tile's bytes: the pipe that last had them under the unit flag, its token, and its signal.
        self._unit_flags: dict[tuple[int, int], tuple[ir.Pipe, Knowledge, int]] = {}

    def tile(self, key: TileKey, twin: int = 0) -> ir.Tile:
        """`twin` tells apart the operands of one call that differ only in their valid regions."""
        if (key, twin) not in self._known:
            placed_at = self._stacks[key.placed_at]
            try:
                self._known[key, twin] = tile_of(key, placed_at, self._target)
            except Fault as fault:
                if not placed_at:
                    raise
                raise KernelError(str(fault), placed_at) from None
        return self._known[key, twin]  # type: ignore[no-any-return]

    def new_data(self, tile: ir.Tile, is_alias: bool, fractal_bytes: int = 0, vector: int = 0) -> PlacedTile:
        core, kind = self._core, ir.CoreKind.holding(tile.loc)
        home = core if len(core.group) == 1 or kind is core.kind else core.group[(kind is ir.CoreKind.Vector) + vector]
        buffers = self._shared.contents.setdefault(home, {})
        if tile.loc not in buffers:
            buffers[tile.loc] = Contents(tile.loc, self._target, self._shared.garbage)
        return PlacedTile(core, tile, home, buffers[tile.loc], is_alias, fractal_bytes)

    def placed(self, key: TileKey, twin: int = 0, vector: int = 0) -> PlacedTile:
        if (key, twin, vector) not in self._tiles:
            if not key.placed_at:
                raise Fault("a tile has no address; call TASSIGN(tile, address) before it is used")
            tile = self.tile(key, twin)
            fractal_bytes = 0 if (tile.loc, key.address) in self.landed else key.fractal_bytes
            data = self.new_data(tile, bool(key.is_alias or twin), fractal_bytes, vector)
            self._core.place(ir.Place(tile, ir.const(key.address), location=tile.location), data, key.address)
            self._tiles[key, twin, vector] = data
        return self._tiles[key, twin, vector]

    def with_region(self, words: TileWords, data: PlacedTile) -> PlacedTile:
        if not (0 <= words.rows <= words.key.height and 0 <= words.cols <= words.key.width):
            name, shape = data.tile.name, f"{words.key.height} × {words.key.width}"
            if -1 in (words.rows, words.cols):
                raise Fault(f"{name} has a DYNAMIC valid region that was never set; give it to the constructor")
            raise Fault(f"{name} is {shape}, so its valid region cannot be {words.rows} × {words.cols}")
        data.rows, data.cols = words.rows, words.cols
        return data

    def _in_vec(self, name: str, dtype: DType, address: int, size: int) -> PlacedTile:
        """Some bytes of the Vec buffer, as one row."""
        key = name, dtype, address, size
        if key not in self._tiles:
            tile = self._known.setdefault(key, ir.Tile(dtype, (1, size // dtype.itemsize), name))
            data = self.new_data(tile, is_alias=True)
            data.place(address)
            self._tiles[key] = data
        return self._tiles[key]

    def around(self, address: int, dtype: DType) -> tuple[PlacedTile, int]:
        """A tile that has the element at an address of the Vec buffer, and that element's column."""
        start, within = address - address % _POINTED_BYTES, address % _POINTED_BYTES
        return self._in_vec("data()", dtype, start, _POINTED_BYTES), within // dtype.itemsize

    def run(self, stack: int, words: Sequence[int]) -> None:
        name = vocabulary.INSTRUCTION_NAMES[words[0]]
        arguments = formats.as_declared(name, arguments_of(words))
        twins = _twins(arguments)
        key = stack, words[0], *map(_fixed_part, arguments), *twins.values()
        try:
            if key not in self._known:
                self._known[key] = self._prepared(name, arguments, twins, stack)
            instruction, site, vector = self._known[key]
            operands = [
                self._data(instruction, index, np.int64(0) if at is None else arguments[at], twins.get(at, 0), vector)
                for index, at in enumerate(instruction.positions)
            ]
            forms.fit_regions(instruction.form, operands)
            instruction.check(operands)
            if instruction.form.traits & (Trait.LATCHES | Trait.PATCHES):
                formats.follow_latches(self._registers, instruction.form, instruction.bound, operands)
            if "tmp" in site.call.arguments:
                operands.append(self._scratch(instruction, arguments[instruction.tmp]))
        except Fault as fault:
            raise Fault(str(fault) if name in str(fault) else f"{name}: {fault}") from None
        if instruction.takes_scalars:
            self._shared.findings.note_scalar_use(self._core.number)
        if any(instruction.inside):
            self._call_as_library_does(instruction, site, operands)
        elif instruction.phase == "Unspecified":
            self._core.call(site, *operands)
        else:
            self._call_under_unit_flag(site, operands, instruction.phase == "Final")
        for operand in operands:
            if isinstance(operand, _Counted):
                self._answer(operand.counts.tobytes())

    def _prepared(
        self, name: str, arguments: Sequence[Argument], twins: dict[Any, int], stack: int
    ) -> tuple[Instruction, CallSite, int]:
        buffers: dict[int, ir.Tile | ir.View] = {}
        for at, argument in enumerate(arguments):
            if isinstance(argument, TileWords):
                buffers[at] = self.tile(argument.key, twins.get(at, 0))
            elif isinstance(argument, ViewWords):
                buffers[at] = view_for(self._shared.memory.name_at(argument.pointer), dtype_of(argument.code))
            elif isinstance(argument, Counts):
                buffers[at] = _Counted.tile
        mode = next((each.name for each in arguments if isinstance(each, Mode) and each.kind == "AccToVecMode"), None)
        if mode not in _VECTOR_CORES:
            raise Unseen(f"{name} with AccToVecMode::{mode}")
        choice = forms.choose(name, arguments)
        instruction = Instruction(choice, arguments, buffers, self._stacks[stack], self._core.timeline.sites)
        tmp = arguments[choice.tmp] if choice.tmp and (instruction.scratch_bytes or choice.form.scratch_pipe) else None
        site = instruction.site_with(self._scratch(instruction, tmp).tile if tmp else None)
        kind = self._core.kind
        tiles = [tile for tile in buffers.values() if isinstance(tile, ir.Tile)]
        if kind and tiles and all(ir.CoreKind.holding(tile.loc) is not kind for tile in tiles):
            loc, macro = tiles[0].loc.name, KIND_MACROS[kind.other]
            raise Fault(f"{name} runs on a {kind.noun}, which has no {loc} buffer; put it under #if defined({macro})")
        return instruction, site, _VECTOR_CORES[mode]

    def _scratch(self, instruction: Instruction, tmp: Any) -> PlacedTile:
        """The start of tmp, as far as the instruction may use it."""
        tile = self.placed(tmp.key).tile
        size = min(tile.nbytes, instruction.scratch_bytes or tile.nbytes)
        return self._in_vec(tile.name, U8, tmp.key.address, size + -size % ALIGNMENT)

    def _data(self, instruction: Instruction, index: int, argument: Argument, twin: int, vector: int) -> Any:
        if isinstance(argument, TileWords):
            return self.with_region(argument, self.placed(argument.key, twin, vector * (index == 0)))
        if isinstance(argument, ViewWords):
            return self._shared.memory.view(argument, instruction.form.operands[index].access.writes)
        return _Counted() if isinstance(argument, Counts) else instruction.scalar(index, argument)

    def _call_as_library_does(self, instruction: Instruction, site: CallSite, operands: list[Any]) -> None:
        """Its cost already covers these waits, so the timing model is not told of them."""
        core, pipes, inside = self._core, self._core.pipes, instruction.inside
        if inside.starts_on_scalar_unit:
            pipes.acquire(ir.Pipe.S, pipes.release(ir.Pipe.V, core.timeline.advance()))
            pipes.acquire(ir.Pipe.V, pipes.release(ir.Pipe.S, core.timeline.advance()))
        if inside.spreads:
            spread = operands[[operand.name for operand in site.form.operands].index(inside.spreads)]
            core.call(instruction.first_step, spread, None if instruction.tmp else self._reserved_in_use(spread.rows))
            pipes.barrier(PIPE_NUMBERS[ir.Pipe.V])
        core.call(site, *operands)
        if inside.ends_with_barrier:
            pipes.barrier(PIPE_NUMBERS[ir.Pipe.V])

    def _reserved_in_use(self, rows: int) -> PlacedTile | None:
        """The library's scratch for so many rows, if the kernel has put data there."""
        chip = TARGETS[self._target]
        size = min(aligned(rows, F32) * ALIGNMENT, chip.reserved)
        scratch = self._in_vec("the library's scratch", U8, chip.capacity(ir.TileType.Vec), size or ALIGNMENT)
        return scratch if scratch.holds_data() else None

    def _call_under_unit_flag(self, site: CallSite, operands: list[Any], is_final: bool) -> None:
        """With a phase, the cube unit and FIX wait for each other's Final instruction on the same bytes of Acc."""
        core, observer = self._core, self._core.observer
        slots = [data.slot for data in operands if isinstance(data, PlacedTile) and data.tile.loc is ir.TileType.Acc]
        for (start, stop), (pipe, token, number) in list(self._unit_flags.items()):
            if pipe is not site.pipe and any(slot.start < stop and start < slot.stop for slot in slots):
                del self._unit_flags[start, stop]
                core.pipes.acquire(site.pipe, token)
                if observer:
                    observer.signalled(core.number, site.call, site.pipe, 0, [number])
        core.call(site, *operands)
        if is_final and slots:
            number = self._shared.next_signal()
            token = core.pipes.release(site.pipe, core.timeline.advance())
            self._unit_flags[slots[0].start, slots[0].stop] = site.pipe, token, number
            if observer:
                observer.signal(core.number, site.call, site.pipe, number)


def _twins(arguments: Sequence[Argument]) -> dict[Any, int]:
    """For each tile that an earlier one equals but for its valid region, which variant it is."""
    regions: dict[TileKey, list[TileWords]] = {}
    twins = {}
    for at, argument in enumerate(arguments):
        if isinstance(argument, TileWords):
            seen = regions.setdefault(argument.key, [])
            seen += [argument] * (argument not in seen)
            twins[at] = seen.index(argument)
    return twins


def _fixed_part(argument: Argument) -> Hashable:
    """What the choice of a form and its checks depend on."""
    if isinstance(argument, TileWords):
        return argument.key
    if isinstance(argument, ViewWords):
        return argument.code, argument.pointer // WINDOW_BYTES
    return argument if isinstance(argument, tuple) else None
