"""Which FIFOs a chip can have, and which tiles they carry."""

from typing import Any

from ptokit import ir
from ptokit.errors import Fault
from ptokit.isa.targets import ALIGNMENT, CORE_FLAG_IDS

_Split = ir.TileSplitAxis
_ODD = (_Split.TILE_UP_DOWN_ODD, _Split.TILE_LEFT_RIGHT_ODD)
NAMES: dict[type[ir.FifoCall], str] = {ir.Allocate: "TALLOC", ir.Push: "TPUSH", ir.Pop: "TPOP", ir.Free: "TFREE"}
PUSHED = {ir.TileType.Acc: ir.CoreKind.Cube, ir.TileType.Vec: ir.CoreKind.Vector}  # By the ring's producer.
POPPED = {ir.TileType.Vec: ir.CoreKind.Cube, ir.TileType.Mat: ir.CoreKind.Vector}
# The direction of a one-way FIFO by its producer, and on each chip that of one whose ring is in global memory.
ONE_WAY = {ir.CoreKind.Cube: ir.Direction.C2V, ir.CoreKind.Vector: ir.Direction.V2C}
IN_MEMORY = {"a2a3": ONE_WAY, "a5": {ir.CoreKind.Cube: ir.Direction.C2V_GM, ir.CoreKind.Vector: ir.Direction.V2C_GM}}


def ring_bytes(fifo: ir.Fifo) -> int:
    """The global memory that a FIFO needs."""
    return 0 if fifo.on_chip else len(fifo.producers) * fifo.slots * fifo.slot_size


def landing_bytes(fifo: ir.Fifo) -> int:
    """How much of a consumer's buffer, from its base, the popped tiles may occupy."""
    return (fifo.slots if fifo.on_chip else fifo.local_slots) * fifo.slot_size


def place_in_slot(call: ir.FifoCall, subcore: int, rows: Any, cols: Any) -> tuple[Any, Any]:
    """The element of a slot in global memory at which a core's part starts, and the distance between its rows.

    An entry is dense, and a vector core works this out from its own half's extents: numbers or expressions.
    """
    match call.split if call.core is ir.CoreKind.Vector else _Split.TILE_NO_SPLIT:
        case _Split.TILE_UP_DOWN:
            return rows * cols * subcore, cols
        case _Split.TILE_UP_DOWN_ODD:
            return (rows + 1) * cols * subcore, cols
        case _Split.TILE_LEFT_RIGHT:
            return cols * subcore, cols * 2
        case _Split.TILE_LEFT_RIGHT_ODD:
            return (cols + 1) * subcore, cols * 2 + (1 if subcore else -1)
    return cols * 0, cols


def check_fifo(fifo: ir.Fifo) -> None:
    ids = 2 * len(fifo.producers)
    if not 0 <= fifo.flag <= CORE_FLAG_IDS - ids:
        raise Fault(
            f"a {fifo.direction.name} TPipe takes {ids} of the {CORE_FLAG_IDS} flags between cores, so its flag is "
            f"from 0 to {CORE_FLAG_IDS - ids}, not {fifo.flag}"
        )
    if fifo.slots < 1 or fifo.local_slots < 1:
        raise Fault("a TPipe has at least 1 slot and 1 local slot")
    if fifo.slot_size < 1 or fifo.slot_size % ALIGNMENT:
        raise Fault(f"a TPipe's slot_size is a positive multiple of {ALIGNMENT} bytes, not {fifo.slot_size}")
    if fifo.chip == "a2a3" and fifo.direction.name.endswith("_GM"):
        plain = fifo.direction.name.removesuffix("_GM")
        raise Fault(f"a2a3 has no direction {fifo.direction.name}; its {plain} ring is already in global memory")


def check_call(call: ir.FifoCall) -> None:
    """What can be known when compiling. Valid regions are checked when it runs."""
    fifo, name, operand = call.fifo, NAMES[type(call)], call.operand
    if call.producer not in fifo.producers:
        raise Fault(
            f"this {name} needs a ring from the {call.producer.noun}, and a {fifo.direction.name} TPipe has none; "
            "use another direction"
        )
    if isinstance(operand, ir.Entry) and fifo.on_chip:
        raise Fault(f"{name} of an entry needs a ring in global memory; on a5 use {fifo.direction.name}_GM")
    if fifo.no_split and call.split is not _Split.TILE_NO_SPLIT:
        raise Fault(f"this TPipe has no_split=True, but {name} is given {call.split.name}")
    if call.split in _ODD and (fifo.on_chip or call.producer is ir.CoreKind.Vector or isinstance(operand, ir.Entry)):
        raise Fault(
            f"{call.split.name} is only for tiles that go from cube to vector through global memory; "
            "pad the tile to an even extent"
        )
    if isinstance(call, ir.Push) and isinstance(operand, ir.Tile):
        _check_push(call, operand)


def _check_push(call: ir.Push, tile: ir.Tile) -> None:
    if call.fifo.chip != "a5" or call.producer is ir.CoreKind.Vector or call.split is _Split.TILE_NO_SPLIT:
        return
    if call.drain or call.dtype not in (None, tile.dtype):
        raise Fault("a5 cannot both split an entry and convert it; push it as it is, and convert it after TPOP")
    if call.fifo.on_chip and tile.dtype.itemsize != 4:
        raise Fault(f"a5 splits only 32-bit elements on their way to the Vec buffers, not {tile.dtype}")
