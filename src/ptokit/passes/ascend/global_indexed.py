"""Gathers and scatters in global memory: the masked, swapping and byte-addressed forms, and the chips' limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from ptokit import ir
from ptokit.dtypes import I32, I64, U32, is_float, unsigned
from ptokit.errors import Fault
from ptokit.isa.enums import AtomicType, Coalesce, GatherOOB, ScatterAtomicOp, ScatterConflict, ScatterOOB
from ptokit.isa.families.padding import pad_value
from ptokit.isa.families.shared.atomics import check_atomic
from ptokit.isa.model import Form
from ptokit.isa.traits import Trait
from ptokit.passes.ascend.forms import IN_ORDER_SCATTER
from ptokit.passes.ascend.layouts import is_contiguous
from ptokit.passes.ascend.limits import Limit
from ptokit.passes.ascend.scalar_cache import store_element
from ptokit.passes.ascend.sequence import Sequence, only_for, replaces
from ptokit.passes.ascend.terms import Term
from ptokit.passes.ascend.words import table_in_words

_OUTSIDE = -1
_OOB: TypeAlias = GatherOOB | ScatterOOB


@replaces(Trait.TABLE, having="byte_base")
def _by_bytes(sequence: Sequence, form: Form, idx: ir.Tile, byte_base: ir.Expr, **arguments: Any) -> None:
    sequence.check_as_written()
    positions = sequence.like("positions", idx, I32)
    sequence.TCVT(positions, idx)
    sequence.TADDS(positions, positions, byte_base)
    sequence.TSRL(positions, positions, arguments["table"].dtype.itemsize.bit_length() - 1)
    in_order = {"conflict": ScatterConflict.Last} if "src" in arguments and "mask" not in arguments else {}
    sequence.call(form.name, idx=positions, **arguments, **in_order)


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


def _has_gaps(table: ir.View) -> bool:
    last = table.tensor.rank - 1
    if ir.ONE in table.shape and is_contiguous(table, 0) and is_contiguous(table, 1):
        return False
    pitch = table.step(0) * table.tensor.extent(last) if table.axes[0] == last - 1 else table.step(0)
    return not (is_contiguous(table, 1) and table.axes[0] in (last - 1, last) and table.cols is pitch)


@contextmanager
def _entry(
    sequence: Sequence, idx: ir.Tile, at: tuple[ir.Expr, ir.Expr], size: ir.Expr, oob: _OOB
) -> Iterator[ir.Expr]:
    """The entry of a table that an index names, in a branch that is skipped if it names none."""
    entry, kinds = sequence.read("index", idx, *at).convert(U32).convert(I64), type(oob)
    if oob in (kinds.Clamp, kinds.Wrap):
        entry = ir.minimum(entry, size - 1) if oob is kinds.Clamp else entry % size
    entry = sequence.let("entry", entry)
    with sequence.when(entry < size if oob in (GatherOOB.Zero, ScatterOOB.Skip) else ir.TRUE):
        yield entry


def _row_by_row(sequence: Sequence, table: ir.View, tile: ir.Tile, idx: ir.Tile, oob: _OOB, atomic: AtomicType) -> None:
    with sequence.each_row(tile) as row, _entry(sequence, idx, (ir.ZERO, row), table.rows, oob) as entry:
        line = table.part(entry, ir.ZERO, ir.ONE, table.cols)
        if isinstance(oob, ScatterOOB):
            sequence.TSTORE(line, sequence.row_of(tile, row), atomic=atomic)
        else:
            loaded = sequence.tile("row", tile.dtype, (1, tile.shape[1]), 1, tile.cols)
            sequence.TLOAD(loaded, line)
            sequence.TINSERT(tile, loaded, row, 0)


def _element_by_element(
    sequence: Sequence, table: ir.View, tile: ir.Tile, idx: ir.Tile, oob: _OOB, atomic: AtomicType
) -> None:
    with sequence.each_element(tile) as at, _entry(sequence, idx, at, table.rows * table.cols, oob) as entry:
        place = (ir.ZERO, entry) if table.rows is ir.ONE else (entry // table.cols, entry % table.cols)
        if isinstance(oob, ScatterOOB):
            store_element(sequence, table, *place, sequence.read("element", tile, *at), atomic=atomic)
        else:
            sequence.write(tile, *at, sequence.read("element", table, *place))


@replaces(Trait.TABLE)
def _one_at_a_time(sequence: Sequence, form: Form, table: ir.View, idx: ir.Tile, **others: Any) -> bool:
    """A transfer for each row or element, where the chip's own instruction would be wrong.

    That ignores a table's strides. On a2a3 it also scatters elements with scalar writes that it never flushes, and its
    additions are not atomic.
    """
    scatters, by_rows = form.operand("table").access.writes, others["coalesce"] is Coalesce.Row
    tile, oob, combine = others["src" if scatters else "dst"], others["oob"], others.get("atomic", ScatterAtomicOp.NONE)
    unflushed = sequence.target == "a2a3" and scatters and not by_rows
    if not (_has_gaps(table) or unflushed) or tile.loc is not ir.TileType.Vec:
        return False
    check_atomic(combine, table.dtype, sequence.target)
    if combine in (ScatterAtomicOp.Max, ScatterAtomicOp.Min):
        raise Fault(f"a chip ignores a table's strides; give {form.name} whole rows of {table.name}, or part of one")
    sequence.check_as_written()
    atomic = AtomicType.AtomicAdd if combine is ScatterAtomicOp.Add else AtomicType.AtomicNone
    result = tile if scatters else sequence.like(tile.name, tile)
    if oob is GatherOOB.Zero:
        sequence.TEXPANDS(result, 0)
    (_row_by_row if by_rows else _element_by_element)(sequence, table, result, idx, oob, atomic)
    if not scatters:
        sequence.TMOV(tile, result)
    return True


@replaces(Trait.TABLE)
def plain(sequence: Sequence, form: Form, **arguments: Any) -> None:
    """a5 starts a thread for each element, and must have one to start."""
    tile = arguments.get("dst") or arguments["src"]
    if sequence.target == "a2a3" and form.operand("table").access.writes:
        arguments["conflict"] = ScatterConflict.Default
        form = IN_ORDER_SCATTER
    with sequence.when(tile.rows * tile.cols > 0):
        sequence.native(form, arguments)


RULES = (_by_bytes, _indices_as_words, _masked, _swap, _one_at_a_time, table_in_words)
