"""a2a3's MGATHER of elements is a scalar loop. A short enough table passes through the chip instead."""

from typing import Any

from ptokit import ir
from ptokit.dtypes import I32, U32
from ptokit.isa.costs import COSTS
from ptokit.isa.enums import CmpMode, Coalesce, GatherOOB
from ptokit.isa.families.global_indexed import ELEMENT_COSTS
from ptokit.isa.model import Form
from ptokit.passes.ascend.aliases import base_of
from ptokit.passes.ascend.global_indexed import plain
from ptokit.passes.ascend.layouts import are_plain, is_contiguous
from ptokit.passes.ascend.sequence import Rule, Sequence, replaces
from ptokit.passes.ascend.terms import Term

_WINDOW = 4096  # Entries that are on chip at once.
_STARTS, _EACH_ROW = 400, 100  # About the cycles that a window's vector instructions take, beside one for each index.


def _is_quicker(table: ir.View, idx: ir.Tile) -> ir.Expr:
    count, load = idx.rows * idx.cols, round(COSTS["a2a3"]["GM>Vec"].cycles(_WINDOW * table.dtype.itemsize))
    cycles = (table.cols + (_WINDOW - 1)) // _WINDOW * (load + _STARTS + idx.rows * _EACH_ROW + count)
    return cycles < count * round(ELEMENT_COSTS.on("a2a3").per_unit)


def _by_windows(sequence: Sequence, dst: ir.Tile, table: ir.View, idx: ir.Tile, oob: GatherOOB) -> None:
    """Each window gives the elements whose indices fall in it. Those that fall in none stay zero."""
    positions = Term(sequence, idx, dst, "positions")
    if oob is GatherOOB.Clamp:
        positions = positions.view(U32).minimum(table.cols - 1)
    result = positions.filled(0, dst.dtype)
    with sequence.loop("start", table.cols, _WINDOW) as start:
        length = sequence.let("length", ir.minimum(table.cols - start, _WINDOW))
        window = sequence.tile("window", dst.dtype, (1, _WINDOW), 1, length)
        sequence.TLOAD(window, table.part(ir.ZERO, start, ir.ONE, length))
        offsets = positions.view(I32) - start
        nearest = offsets.maximum(0).minimum(length - 1)
        sequence.TSEL(result.tile, nearest.compare(CmpMode.EQ, offsets).tile, nearest.gather(window).tile, result.tile)
    result.into(dst)


def rule_for(program: ir.Program) -> Rule:
    """It reads entries that no index names, so it keeps to tables that the program never writes."""
    written = {tensor.memory for tensor in ir.written_tensors(program)}

    @replaces("MGATHER", having="oob")
    def gather(sequence: Sequence, form: Form, dst: ir.Tile, table: ir.View, idx: ir.Tile, **others: Any) -> bool:
        is_row = table.rows is ir.ONE and is_contiguous(table, 1) and table.tensor.memory not in written
        suits = others["coalesce"] is Coalesce.Elem and others["oob"] is not GatherOOB.Wrap and are_plain(dst, idx)
        # A table of 64-bit elements comes here seen as words, and no part can be cut from such a view.
        if not (is_row and suits) or base_of(table).dtype.itemsize not in (2, 4):
            return False
        sequence.check_as_written()
        with sequence.when(_is_quicker(table, idx) & (table.cols > 0)) as otherwise:
            _by_windows(sequence, dst, table, idx, others["oob"])
        with sequence.inside(otherwise):
            plain(sequence, form, {"dst": dst, "table": table, "idx": idx, **others})
        return True

    return gather
