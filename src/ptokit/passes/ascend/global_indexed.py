"""Gathers and scatters in global memory: the masked, swapping and byte-addressed forms, and the chips' limits."""

from typing import Any

from ptokit import ir
from ptokit.dtypes import I32, U32, is_float, unsigned
from ptokit.errors import Fault
from ptokit.isa.enums import Coalesce, GatherOOB, ScatterConflict, ScatterOOB
from ptokit.isa.families.padding import pad_value
from ptokit.isa.model import Form
from ptokit.isa.traits import Trait
from ptokit.passes.ascend.forms import IN_ORDER_SCATTER
from ptokit.passes.ascend.limits import Limit
from ptokit.passes.ascend.scalar_cache import scatter_by_stores
from ptokit.passes.ascend.sequence import Sequence, only_for, replaces
from ptokit.passes.ascend.terms import Term
from ptokit.passes.ascend.words import table_in_words

_OUTSIDE = -1


@replaces(Trait.TABLE, having="byte_base")
def _by_bytes(sequence: Sequence, form: Form, idx: ir.Tile, byte_base: ir.Expr, **arguments: Any) -> None:
    sequence.check_as_written()
    positions = sequence.like("positions", idx, I32)
    sequence.TCVT(positions, idx)
    sequence.TADDS(positions, positions, byte_base)
    sequence.TSRL(positions, positions, arguments["table"].dtype.itemsize.bit_length() - 1)
    sequence.call(form.name, idx=positions, **arguments)


@only_for(Trait.TABLE)
def _indices_as_words(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Indices count as unsigned. One that no word holds is outside any table, as the greatest word is."""
    idx, oob, table = arguments["idx"], arguments.get("oob"), arguments["table"]
    if idx.dtype.itemsize != 4:
        sequence.check_as_written()
        entries = Term(sequence, idx, name="positions").view(unsigned(idx.dtype))
        if idx.dtype.itemsize == 8 and oob in (GatherOOB.Wrap, ScatterOOB.Wrap):
            size = table.rows if arguments["coalesce"] is Coalesce.Row else table.rows * table.cols
            entries = entries.apply("TREMS", ir.maximum(size, 1))
        entries = entries.minimum(2**32 - 1) if idx.dtype.itemsize == 8 else entries
        arguments["idx"] = entries.astype(U32).view(I32).tile
    return False


@replaces(Trait.TABLE, having="mask")
def _masked(sequence: Sequence, form: Form, table: ir.View, idx: ir.Tile, mask: ir.Tile, **others: Any) -> None:
    sequence.check_as_written()
    chosen = sequence.like("chosen", idx)
    sequence.TSELS(chosen, mask, idx, _OUTSIDE)
    if form.operand("table").access.writes:
        sequence.MSCATTER(table, others["src"], chosen, oob=ScatterOOB.Skip, conflict=ScatterConflict.Last)
        return
    dst = others["dst"]
    sequence.MGATHER(dst, table, chosen, oob=GatherOOB.Zero)
    if others["pad"] is not ir.PadValue.Zero:
        sequence.TSELS(dst, mask, dst, pad_value(others["pad"], dst.dtype, finite=True))


@replaces("MGATHER_CAS")
def _swap(sequence: Sequence, form: Form, dst: ir.Tile, table: ir.View, idx: ir.Tile, **values: ir.Tile) -> None:
    if is_float(dst.dtype):
        raise Fault("the scalar unit compares floats by value and not by bits; pass the table as integers")
    message = "PTO has no atomic compare-and-swap, so MGATHER_CAS is exported for one core only; pass cores=1"
    sequence.add(ir.Check(Limit(ir.CORE_COUNT.eq(1), message)))
    with sequence.each_element(dst) as (row, col):
        position = sequence.read("position", idx, row, col)
        place = (ir.ZERO, position) if table.rows is ir.ONE else (position // table.cols, position % table.cols)
        held = sequence.read("held", table, *place)
        with sequence.when(held.eq(sequence.read("expected", values["expected"], row, col))):
            sequence.write(table, *place, sequence.read("replacement", values["replacement"], row, col))
        sequence.write(dst, row, col, held)


@replaces(Trait.TABLE)
def _plain(sequence: Sequence, form: Form, **arguments: Any) -> None:
    """a5 starts a thread for each element, and must have one to start."""
    tile = arguments.get("dst") or arguments["src"]
    if sequence.target == "a2a3" and form.operand("table").access.writes:
        arguments["conflict"] = ScatterConflict.Default
        form = IN_ORDER_SCATTER
    with sequence.when(tile.rows * tile.cols > 0):
        sequence.native(form, arguments)


RULES = (_by_bytes, _indices_as_words, _masked, _swap, scatter_by_stores, table_in_words, _plain)
