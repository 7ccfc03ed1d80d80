"""What the simulator works out once about each statement that touches memory."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL
from ptokit.errors import Fault, KernelError, Location
from ptokit.isa import INSTRUCTIONS, devices
from ptokit.isa.binding import bind
from ptokit.isa.enums import AtomicType, ReluPreMode
from ptokit.isa.fifos import NAMES
from ptokit.isa.model import Access, Kind
from ptokit.isa.targets import SCALE_ADDRESS_SHIFT
from ptokit.isa.traits import Spread, Trait
from ptokit.passes.scheduling.pipes import PIPES, is_atomic, pipe_of
from ptokit.passes.scheduling.scales import FACTOR_ALIGNMENT
from ptokit.passes.unissued import is_issued

if TYPE_CHECKING:
    from ptokit.backends.sim.buffers import Slot

_VECTOR_BYTES = 256

MOST_SITES = 1 << 20
PIPE_NUMBERS = {pipe: number for number, pipe in enumerate(PIPES)}
PIPE_BITS = 3


def captioned(caption: str, statement: ir.Statement) -> list[tuple[str, Location]]:
    """A second source line for a KernelError."""
    return [(caption, statement.location)] if statement.location else []


class Sites:
    """Every site of a kernel, by number. More may be added while it runs, up to `room`."""

    def __init__(self, target: str | None, checks: bool = True, room: int = MOST_SITES) -> None:
        self.target, self.checks = target, checks
        self.bits = (min(room, MOST_SITES) - 1).bit_length()
        self.all: list[Site] = []

    def add(self, statement: ir.Statement) -> Any:
        """A `CallSite`, a `FifoSite`, a `DeviceSite`, or a plain `Site` for an element's read or write."""
        if isinstance(statement, ir.FifoCall):
            return FifoSite(statement, self)
        if len(self.all) >> self.bits:
            raise KernelError(f"the simulator takes at most {1 << self.bits} instructions; roll some loops up")
        if isinstance(statement, ir.Call) and devices.form_of(statement):
            self.all.append(site := DeviceSite(statement, self))
            site.add_parts(self)
            return site
        self.all.append(CallSite(statement, self) if isinstance(statement, ir.Call) else Site(statement, self))
        return self.all[-1]


class Site:
    def __init__(self, statement: ir.Statement, sites: Sites) -> None:
        self.statement = statement
        self.pipe = pipe_of(statement)
        self.pipe_number = PIPE_NUMBERS[self.pipe]
        self.code = self.pipe_number << sites.bits | len(sites.all)  # Its part of a stamp.
        self.atomic = is_atomic(statement) or isinstance(statement, ir.TestSignal)
        self.read_type = statement.variable.dtype if isinstance(statement, ir.ReadElement) else BOOL

    @property
    def title(self) -> str:
        """What a message calls it."""
        if isinstance(self.statement, ir.Call):
            return self.statement.form.name
        if isinstance(self.statement, ir.TestSignal):
            return devices.TEST.name
        return "a scalar write" if isinstance(self.statement, ir.WriteElement) else "a scalar read"


class CallSite(Site):
    """`run` takes the operands in the form's order, followed by `tmp` if there is one."""

    def __init__(self, statement: ir.Call, sites: Sites) -> None:
        super().__init__(statement, sites)
        self.call, self.form, self.is_issued = statement, statement.form, is_issued(statement)
        self._target = sites.target
        operands, has_scratch = self.form.operands, statement.arguments.get("tmp") is not None
        # The position, name and access of each tile and view.
        self.buffers = [
            (at, part.name, part.access) for at, part in enumerate(operands) if part.kind is not Kind.SCALAR
        ]
        self.buffers += [(len(operands), "tmp", Access.WRITE)] * has_scratch
        self.scalars = [(at, part.name) for at, part in enumerate(operands) if part.kind is Kind.SCALAR]
        self._tiles = [entry for entry in self.buffers if isinstance(statement.arguments[entry[1]], ir.Tile)]
        self._checked: set[tuple[int, ...]] = set()  # The tiles' addresses that are known to be right.
        options = {option.name: statement.arguments[option.name] for option in self.form.options}
        runner = _runner(
            tuple(operand.name for operand in operands),
            tuple(options),
            tuple(at for at, _, _ in self._tiles if sites.checks),
            tuple(at for at, _, access in self._tiles if access is Access.WRITE and sites.checks),
            has_scratch,
        )
        self.run: Callable[..., None] = runner(self.form.reference, self._checked, self._check, *options.values())

    def _check(self, *tiles: Any) -> None:
        """A written tile may coincide exactly with another operand, if the instruction allows it, or must lie apart."""
        placed = [(data.slot, name, access) for data, (_, name, access) in zip(tiles, self._tiles, strict=True)]
        slots = {name: slot for slot, name, _ in placed}
        for scales, factor in self.form.chip.scales.items() if self._target else ():
            _check_scale_address(self.form.name, slots[scales], slots[factor])
        for (a, name, access), (b, other_name, other_access) in itertools.combinations(placed, 2):
            if a.buffer is not b.buffer or a.stop <= b.start or b.stop <= a.start or not _windows_meet(a, b):
                continue
            if Trait.STAGED in self.form.traits and other_name != "tmp":
                continue
            shared = f"bytes {max(a.start, b.start)} to {min(a.stop, b.stop)} of the {a.buffer.loc.name} buffer"
            both, title = f"{name} ({a.tile.name}) and {other_name} ({b.tile.name})", self.form.name
            forbidden = {(name, other_name), (other_name, name)} & set(self.form.distinct_for(self._target))
            if other_name == "tmp" or forbidden:
                raise Fault(f"{title} cannot work in place: {both} overlap in {shared}; use tiles that lie apart")
            axes = slice(1 in (len(a.values), len(b.values)), 2)  # A single row has no stride between rows.
            coincide = a.start == b.start and a.values.strides[axes] == b.values.strides[axes]
            in_order = access.writes and self.form.operand(other_name).spread is Spread.EACH
            if (access.writes or other_access.writes) and not (coincide or (in_order and _trails(a, b, self._target))):
                raise Fault(
                    f"live tiles overlap: {title} has {both} in {shared}, so it would overwrite elements that "
                    "it still needs; TASSIGN them addresses that do not meet"
                )
        self._checked.add(tuple(slot.start for slot, _, _ in placed))


def _windows_meet(a: Slot, b: Slot) -> bool:
    """Subviews that lie side by side have rows that alternate."""
    if not isinstance(a.tile, ir.Subview) and not isinstance(b.tile, ir.Subview):
        return True
    first, second = (slot.values[tuple(map(slice, ir.own_shape(slot.tile)))] for slot in (a, b))
    return np.shares_memory(first, second)


def _trails(dst: Slot, src: Slot, target: str | None) -> bool:
    """Whether a denser result, written row by row from the left, lands only on elements that have been read."""
    (down, across), (source_down, source_across) = dst.values.strides, src.values.strides
    rows, cols = ir.own_shape(src.tile)
    # a2a3 does the whole vectors of every row first, and then comes back for what is left of each.
    if target == "a2a3" and rows > 1 and cols * source_across > _VECTOR_BYTES and cols * source_across % _VECTOR_BYTES:
        return False
    is_denser = across < source_across or (across == source_across and down < source_down and rows > 1)
    return dst.start <= src.start and is_denser and across <= down <= source_down and source_across <= source_down


def _check_scale_address(title: str, scales: Slot, factor: Slot) -> None:
    if scales.start != (wanted := factor.start >> SCALE_ADDRESS_SHIFT):
        mend = (
            f"put the factor at a multiple of {FACTOR_ALIGNMENT}"
            if factor.start % FACTOR_ALIGNMENT
            else f"TASSIGN it to {wanted}"
        )
        raise Fault(
            f"misplaced scales: {title} reads those of {factor.tile.name} at its address >> {SCALE_ADDRESS_SHIFT}, "
            f"which is {wanted}, but {scales.tile.name} lies at {scales.start}; {mend}"
        )


@functools.cache
def _runner(
    names: tuple[str, ...], options: tuple[str, ...], tiles: tuple[int, ...], replaced: tuple[int, ...], scratch: bool
) -> Callable[..., Callable[..., None]]:
    """Makes the `run` of every site with this shape. Loops over the operands would cost more than most references."""
    operands = [f"x{at}" for at in range(len(names) + scratch)]
    keywords = [*map("{}={}".format, names, operands), *(f"{name}=given_{name}" for name in options)]
    body = []
    if len(tiles) > 1:
        addresses, listed = "".join(f"x{at}.slot.start, " for at in tiles), ", ".join(operands[at] for at in tiles)
        body.append(f"if ({addresses}) not in checked: check({listed})")
    body += [f"x{at}.replacing = True" for at in replaced]
    body.append(f"reference({', '.join(keywords)})")
    body += [f"{operands[-1]}.spoil()"] * scratch
    body += [f"if x{at}.replacing: x{at}.leave_undefined()" for at in replaced]
    lines = [
        f"def runner(reference, checked, check, {', '.join(f'given_{name}' for name in options)}):",
        f" def run({', '.join(operands)}):",
        *(f"  {line}" for line in body),
        " return run",
    ]
    scope: dict[str, Any] = {}
    exec(compile("\n".join(lines), "<simulated instruction>", "exec"), scope)
    return scope["runner"]  # type: ignore[no-any-return]


class DeviceSite(Site):
    """An instruction between devices. The sites of the loads, stores and sums that it is made of bear its name."""

    MOST_PARTS = 3

    def __init__(self, call: ir.Call, sites: Sites) -> None:
        super().__init__(call, sites)
        assert isinstance(call.form, devices.DeviceForm)
        self.call, self._form, self.atomic = call, call.form, call.form.uses_signal
        self.adds = call.arguments.get("atomic") is AtomicType.AtomicAdd
        self.drain = ir.PipeBarrier(ir.Pipe.ALL, location=call.location)
        self._flags: dict[tuple[ir.Pipe, ir.Pipe], tuple[ir.SetFlag, ir.WaitFlag]] = {}

    def add_parts(self, sites: Sites) -> None:
        given = self.call.arguments

        def part(name: str, *operands: Any) -> CallSite:
            form, arguments = bind(INSTRUCTIONS[name], operands, {}, None)
            form = dataclasses.replace(form, name=self.title)
            site: CallSite = sites.add(ir.Call(form, arguments, location=self.call.location))
            return site

        view = next((value for value in given.values() if isinstance(value, ir.View)), None)
        if self._form.is_staged:
            stage, atomic = given["stage"], given.get("atomic", AtomicType.AtomicNone)
            self.load, self.store = part("TLOAD", stage, view), part("TSTORE", view, stage, atomic)
            if "acc" in given:
                self.combine = part(devices.COMBINING[given["op"]], given["acc"], given["acc"], stage)
        elif "dst" in given:
            self.move = sites.add(ir.Call(devices.engine_form(self._form), given, location=self.call.location))

    def flags(self, source: ir.Pipe, target: ir.Pipe) -> tuple[ir.SetFlag, ir.WaitFlag]:
        """The two ends of a flag that it uses for itself. Their id is given when they run."""
        if (source, target) not in self._flags:
            ends, location = (source, target, ir.ZERO), self.call.location
            self._flags[source, target] = ir.SetFlag(*ends, location=location), ir.WaitFlag(*ends, location=location)
        return self._flags[source, target]


class FifoSite:
    """`move` is the transfer that a tile's push or pop makes, if any. `far` is its other end: a slot of the ring."""

    move: CallSite

    def __init__(self, call: ir.FifoCall, sites: Sites) -> None:
        self.statement, self.title = call, NAMES[type(call)]
        tile = call.operand
        if not isinstance(tile, ir.Tile) or (call.fifo.on_chip and not call.produces):
            return
        drain = {"relu": ReluPreMode.NoRelu, "atomic": AtomicType.AtomicNone, "row": ir.ZERO, "col": ir.ZERO}
        drain |= call.drain if isinstance(call, ir.Push) else {}
        dtype = call.dtype if isinstance(call, ir.Push) and call.dtype else tile.dtype
        far: ir.Tile | ir.View
        if call.fifo.on_chip:
            far = self.far_tile = _landing_tile(call, tile, dtype)
            name = "TEXTRACT" if call.producer is ir.CoreKind.Cube else "TINSERT"
        else:
            self.far_entry = ir.Entry(call.fifo.name, dtype, 2, -1, tile.shape, ir.Tensor("ring", dtype, 1, -1))
            far, name = self.far_entry.whole(), "TSTORE" if call.produces else "TLOAD"
        given = drain | ({"dst": far, "src": tile} if call.produces else {"dst": tile, "src": far})
        forms = [form for form in INSTRUCTIONS[name] if all(part.name in given for part in form.operands)]
        form = max(forms, key=lambda form: len(form.operands))
        arguments = {part.name: given[part.name] for part in form.parts}
        form = dataclasses.replace(form, name=self.title, pipe=call.pipe)
        self.move = sites.add(ir.Call(form, arguments, location=call.location))


def _landing_tile(call: ir.FifoCall, tile: ir.Tile, dtype: Any) -> ir.Tile:
    """How the producer sees a slot in the consumer's buffer: a half in Vec, or both halves in Mat."""
    down = 2 if call.split is ir.TileSplitAxis.TILE_UP_DOWN else 1
    across = 2 if call.split is ir.TileSplitAxis.TILE_LEFT_RIGHT else 1
    (rows, cols), name = ir.own_shape(tile), f"slot of {call.fifo.name}"
    if call.producer is ir.CoreKind.Cube:
        return ir.Tile(dtype, (-(-rows // down), -(-cols // across)), name, location=call.location)
    shape = rows * down, cols * across
    return ir.Tile(
        dtype, shape, name, ir.TileType.Mat, ir.BLayout.ColMajor, ir.SLayout.RowMajor, location=call.location
    )
