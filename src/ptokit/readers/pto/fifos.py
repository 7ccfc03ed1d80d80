"""The FIFOs between a cube core and its vector cores, which the format calls pipes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ptokit import ir
from ptokit.dtypes import I32, I64
from ptokit.isa import fifos
from ptokit.lang import groups
from ptokit.readers.pto import literals, pointers, tiles
from ptokit.readers.pto.patterns import reads
from ptokit.readers.pto.syntax import Op, Unreadable, quoted
from ptokit.readers.pto.translator import Translator, name_of
from ptokit.readers.pto.values import Number, Pointer, Strided, TileName, Value, expect, index

_BOTH_WAYS = 3
_IN_GLOBAL_MEMORY = 4  # Added to a direction, for a5's rings there.
_OPERANDS = (
    "{gm_slot_buffer = %ring : ! {,}} {gm_slot_tensor = %ring : ! {,}} "
    "{c2v_consumer_buf = %c2v : ! {,}} {v2c_consumer_buf = %v2c : !}"
)


@dataclass
class Pipe:
    """`base` is where the tiles that this core pops arrive, and `pops` is a variable that counts them."""

    end: groups.FifoValue
    base: ir.Expr
    pops: ir.Expr


def _number(op: Op, name: str, default: int | None = None) -> int:
    return literals.integer(op.required(name) if default is None else op.attributes.get(name, str(default)))


@reads("pto.reserve_buffer pto.import_reserved_buffer", "-> !")
def _reserved(reader: Translator, op: Op) -> Number:
    owner = op.attributes.get("peer_func", reader.function_name).removeprefix("@").strip('"')
    name = literals.word(op.attributes.get("name", ""))
    if (owner, name) not in reader.entry.reservations:
        raise Unreadable(f"@{quoted(owner)} is no part of this kernel, or reserves no buffer named `{quoted(name)}`")
    return Number(ir.const(reader.entry.reservations[owner, name].base), I32)


@reads("pto.aic_initialize_pipe pto.aiv_initialize_pipe", f"({_OPERANDS})")
def _open(
    reader: Translator, op: Op, ring: Value | None = None, c2v: Value | None = None, v2c: Value | None = None
) -> None:
    if reader.core is None:
        raise Unreadable("a pipe joins a cube function to a vector function, and this kernel has only one kind")
    if "acc_push_epilogue" in op.attributes:
        raise Unreadable("ptokit does not read the attribute `acc_push_epilogue`")
    number, ways = _number(op, "id", 0), _number(op, "dir_mask")
    if number in reader.pipes or not 1 <= ways <= _BOTH_WAYS:
        raise Unreadable("each pipe of a core has an id of its own, and a dir_mask of 1, 2 or 3")
    slots, slot_size = _number(op, "slot_num", 4 if ways == _BOTH_WAYS else 8), _number(op, "slot_size")
    if not 0 < slots * slot_size < 1 << 32:
        raise Unreadable("a pipe's slots hold from 1 byte to 4 GiB in all")
    if ring is None and reader.chip == "a2a3":
        raise Unreadable("on a2a3 a pipe needs a gm_slot_buffer; if this kernel is for a5, give that as its target")
    row = None
    if ring is not None:
        start = ring.start if isinstance(ring, Strided) else expect(ring, Pointer)
        size = -(-slots * slot_size * (2 if ways == _BOTH_WAYS else 1) // start.tensor.dtype.itemsize)
        row = pointers.flat_view(reader, start, [(ir.const(size), ir.ONE)])
    direction = ir.Direction(ways + _IN_GLOBAL_MEMORY * (reader.chip == "a5" and ring is not None))
    flag = sum(2 * len(pipe.end.fifo.producers) for pipe in reader.pipes.values())
    bases = {"c2v_base": c2v and index(c2v), "v2c_base": v2c and index(v2c)}
    counts = slots, _number(op, "local_slot_num", slots), literals.truth(op.attributes.get("nosplit", "false"))
    end = groups.open_fifo(reader.builder, flag, direction, slot_size, *counts, ring=row, **bases)
    base = v2c if reader.core is ir.CoreKind.Cube else c2v
    reader.pipes[number] = Pipe(end, index(base) if base else ir.ZERO, ir.variable("pops", I64))
    reader.builder.emit(ir.Assign(reader.pipes[number].pops, ir.ZERO))


def _pipe(reader: Translator, op: Op) -> tuple[Pipe, ir.TileSplitAxis]:
    if reader.core is not (ir.CoreKind.Cube if op.name.endswith("aiv") else ir.CoreKind.Vector):
        raise Unreadable(f"{op.name} belongs in the other kind of function of a mixed kernel")
    if (number := _number(op, "id", 0)) not in reader.pipes:
        raise Unreadable(f"no pipe with the id {number} has been initialised")
    return reader.pipes[number], literals.numbered(str(_number(op, "split")), ir.TileSplitAxis)


def _entry(reader: Translator, pipe: Pipe, split: ir.TileSplitAxis, type: literals.Type) -> tuple[ir.View, Strided]:
    """A new view for TALLOC or TPOP to point at a slot."""
    if not isinstance(type, literals.Shaped) or len(type.shape) < 2 or not all(type.shape):
        raise Unreadable("an entry of a pipe is a tile, or a view whose type gives two or more sides")
    shape = [side or 0 for side in type.shape]
    view = pipe.end.entry(reader.builder, type.dtype, (math.prod(shape[:-1]), shape[-1]))
    is_half = reader.core is ir.CoreKind.Vector and split is ir.TileSplitAxis.TILE_LEFT_RIGHT
    pitch = shape[-1] * (2 if is_half else 1)
    strides = [*(pitch * math.prod(shape[axis:-1]) for axis in range(1, len(shape))), 1]
    start = Pointer(view.tensor, slot_elements=(math.prod(shape[:-1]) - 1) * pitch + shape[-1])
    return view, Strided(start, tuple(map(ir.const, shape)), tuple(map(ir.const, strides)))


def _operand(value: Value) -> Any:
    return value.start.tensor.whole() if isinstance(value, Strided) else expect(value, TileName).tile


@reads("pto.talloc_to_aiv pto.talloc_to_aic", "-> !type")
def _allocate(reader: Translator, op: Op, type: literals.Type) -> Strided:
    pipe, split = _pipe(reader, op)
    view, value = _entry(reader, pipe, split, type)
    groups.allocate(reader.builder, pipe.end, view, split)
    return value


@reads("pto.tpush_to_aiv pto.tpush_to_aic", "(%entry : !)")
def _push(reader: Translator, op: Op, entry: Value) -> None:
    pipe, split = _pipe(reader, op)
    groups.push(reader.builder, pipe.end, _operand(entry), split)


@reads("pto.tpop_from_aic pto.tpop_from_aiv", "{(%valid...)} -> !type")
def _pop(reader: Translator, op: Op, type: literals.Type, valid: Sequence[Value] = ()) -> Value:
    (pipe, split), builder = _pipe(reader, op), reader.builder
    if not isinstance(type, literals.TileType):
        view, value = _entry(reader, pipe, split, type)
        groups.pop(builder, pipe.end, view, split)
        return value
    if len(valid) not in (0, 2):
        raise Unreadable(f"{op.name} takes the valid rows and columns, or neither")
    tile, fifo = tiles.declare(reader, name_of(op), type, valid or (None, None)), pipe.end.fifo
    reader.addresses.join(tile, tile)
    groups.pop(builder, pipe.end, tile, split)
    spacing = fifo.slot_size if fifo.on_chip or fifo.chip == "a2a3" else tile.nbytes
    address = builder.name("address", pipe.base + pipe.pops % (fifos.landing_bytes(fifo) // fifo.slot_size) * spacing)
    builder.emit(ir.Assign(pipe.pops, pipe.pops + 1))
    return TileName(tile, address)


@reads("pto.tfree_from_aic pto.tfree_from_aiv", "{(%entry : !)}")
def _free(reader: Translator, op: Op, entry: Value | None = None) -> None:
    pipe, split = _pipe(reader, op)
    groups.free(reader.builder, pipe.end, _operand(entry) if isinstance(entry, Strided) else None, split)
