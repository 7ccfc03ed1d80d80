"""Keep writes to global memory out of the scalar unit's cache where that would lose data.

The cache writes back whole 64-byte lines, and neither transfers nor other cores know what it holds. Flushes do not
make that safe, so such an element goes through a tile and a TSTORE, which writes only its own bytes.
"""

from typing import Any

from ptokit import ir
from ptokit.dtypes import I64, U32
from ptokit.errors import KernelError
from ptokit.isa.enums import AtomicType, Coalesce, ScatterAtomicOp, ScatterOOB
from ptokit.isa.model import Form
from ptokit.passes.ascend.sequence import Sequence, replaces


def _written_views(step: ir.Statement) -> list[ir.View]:
    return [effect.buffer for effect in ir.effects(step) if effect.writes and isinstance(effect.buffer, ir.View)]


def stored_memories(block: ir.Block, target: str) -> set[int]:
    """The memories that some instruction writes, whose single elements must therefore go through a Vec tile."""
    steps = list(ir.walk(block))
    stored = {view.tensor.memory for step in steps if isinstance(step, ir.Call) for view in _written_views(step)}
    if not any(isinstance(step, ir.Declare) and step.tile.loc is ir.TileType.Vec for step in steps):
        for step in (step for step in steps if isinstance(step, ir.WriteElement)):
            if any(view.tensor.memory in stored for view in _written_views(step)):
                raise KernelError(
                    f"this cannot be exported for {target}: a cube core loses data if it writes {step.buffer.name} "
                    "both from a tile and an element at a time; put the elements in a tensor of their own",
                    step.location,
                )
    return stored


def store_element(
    sequence: Sequence, view: ir.View, row: ir.Expr, col: ir.Expr, value: ir.Expr, **options: Any
) -> None:
    origin = list(view.origin)
    for side, (axis, at) in enumerate(zip(view.axes, (row, col), strict=True)):
        if axis is not None:
            origin[axis] += at * view.step(side)
    cell = sequence.tile(f"{view.name}_cell", view.dtype, (1, 1))
    sequence.write(cell, 0, 0, value)
    sequence.TSTORE(
        view._replace(origin=tuple(origin), axes=(None, None), shape=(ir.ONE, ir.ONE), steps=()), cell, **options
    )


@replaces("MSCATTER")
def scatter_by_stores(sequence: Sequence, form: Form, table: ir.View, src: ir.Tile, idx: ir.Tile, **mode: Any) -> bool:
    """a2a3's library scatters elements with scalar writes that it never flushes, and its additions are not atomic."""
    if sequence.target != "a2a3" or mode["coalesce"] is Coalesce.Row:
        return False
    fault = sequence.objection(form, {"table": table, "src": src, "idx": idx, **mode})
    if fault and (table.dtype.itemsize < 8 or mode["atomic"] is not ScatterAtomicOp.NONE):
        raise fault
    atomic = AtomicType.AtomicAdd if mode["atomic"] is ScatterAtomicOp.Add else AtomicType.AtomicNone
    size, oob = table.rows * table.cols, mode["oob"]
    for condition in form.requires(table=table, src=src, idx=idx, **mode):
        sequence.add(ir.Check(condition))
    with sequence.each_element(src) as at:
        index = sequence.read("index", idx, *at)
        entry = index.convert(U32).convert(I64)
        if oob is ScatterOOB.Undefined:
            message = "index {} is outside the table, which has {}; keep it in range, or pass oob="
            sequence.add(ir.Check(ir.Condition(entry < size, message, (index, size))))
        elif oob is not ScatterOOB.Skip:
            entry = ir.minimum(entry, size - 1) if oob is ScatterOOB.Clamp else entry % size
        entry = sequence.let("entry", entry)
        with sequence.when(entry < size if oob is ScatterOOB.Skip else ir.TRUE):
            place = (ir.ZERO, entry) if table.rows is ir.ONE else (entry // table.cols, entry % table.cols)
            store_element(sequence, table, *place, sequence.read("element", src, *at), atomic=atomic)
    return True
