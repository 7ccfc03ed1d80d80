"""a2a3's MGATHER of elements is a scalar loop. A short enough table passes through the chip instead."""

import dataclasses
from typing import Any

from ptokit import ir
from ptokit.dtypes import I32, U32
from ptokit.isa.costs import COSTS
from ptokit.isa.enums import CmpMode, Coalesce, GatherOOB
from ptokit.isa.families.global_indexed import ELEMENT_COSTS
from ptokit.isa.model import Form
from ptokit.passes.ascend.aliases import base_of, call_through_aliases, viewed
from ptokit.passes.ascend.global_indexed import plain
from ptokit.passes.ascend.layouts import are_plain, is_contiguous
from ptokit.passes.ascend.sequence import Rule, Sequence, replaces
from ptokit.passes.ascend.terms import Term, division_steps

_WINDOW = 4096  # Entries that are on chip at once.
_STARTS, _EACH_ROW = 400, 100  # About the cycles that a window's vector instructions take, beside one for each index.
_STEP = 60  # And those that start a step of the long division.


def _is_quicker(table: ir.View, idx: ir.Tile, oob: GatherOOB) -> ir.Expr:
    count, load = idx.rows * idx.cols, round(COSTS["a2a3"]["GM>Vec"].cycles(_WINDOW * table.dtype.itemsize))
    cycles = (table.cols + (_WINDOW - 1)) // _WINDOW * (load + _STARTS + idx.rows * _EACH_ROW + count)
    if oob is GatherOOB.Wrap:
        cycles += division_steps(table.cols) * (_STEP + count // 16)
    return cycles < count * round(ELEMENT_COSTS.on("a2a3").per_unit)


def _load(sequence: Sequence, window: ir.Tile, table: ir.View, start: ir.Expr, is_written: bool) -> None:
    """Another core may be writing entries that no index names. The gather as written checks those that one does."""
    base = base_of(table)
    parts = base.dtype.itemsize // table.dtype.itemsize
    entries = base.part(ir.ZERO, start // parts, ir.ONE, window.cols // parts)
    call = call_through_aliases(*sequence.bound("TLOAD", window, viewed(entries, table.dtype)))
    if is_written:
        load = call.form.reference
        call.form = dataclasses.replace(call.form, reference=lambda src, **rest: load(src=src.untracked(), **rest))
    sequence.add(call)


def _by_windows(
    sequence: Sequence, dst: ir.Tile, table: ir.View, idx: ir.Tile, oob: GatherOOB, is_written: bool
) -> None:
    """Each window gives the elements whose indices fall in it. Those that fall in none stay zero."""
    positions = Term(sequence, idx, dst, "positions")
    if oob is GatherOOB.Clamp:
        positions = positions.view(U32).minimum(table.cols - 1)
    elif oob is GatherOOB.Wrap:
        positions = positions.wrapped(table.cols)
    result = positions.named("gathered").filled(0, dst.dtype)
    with sequence.loop("start", table.cols, _WINDOW) as start:
        length = sequence.let("length", ir.minimum(table.cols - start, _WINDOW))
        window = sequence.tile("window", dst.dtype, (1, _WINDOW), 1, length)
        _load(sequence, window, table, start, is_written)
        offsets = positions.named("places").view(I32) - start
        nearest = offsets.named("nearest").maximum(0).minimum(length - 1)
        inside = nearest.compare(CmpMode.EQ, offsets)
        sequence.TSEL(result.tile, inside.tile, nearest.gather(window, "entries").tile, result.tile)
    result.into(dst)


def rule_for(program: ir.Program) -> Rule:
    """A flag between cores or devices may hold back only the pipe of the gather, and not that of the windows."""
    written = {tensor.memory for tensor in ir.written_tensors(program)}
    has_flags = len(ir.kinds_of(program)) > 1 or bool(program.devices)

    @replaces("MGATHER", having="oob")
    def gather(sequence: Sequence, form: Form, dst: ir.Tile, table: ir.View, idx: ir.Tile, **others: Any) -> bool:
        is_row, is_written = table.rows is ir.ONE and is_contiguous(table, 1), table.tensor.memory in written
        if not (is_row and others["coalesce"] is Coalesce.Elem and are_plain(dst, idx)) or (is_written and has_flags):
            return False
        sequence.check_as_written()
        with sequence.when(_is_quicker(table, idx, others["oob"]) & (table.cols > 0)) as otherwise:
            _by_windows(sequence, dst, table, idx, others["oob"], is_written)
        with sequence.inside(otherwise):
            plain(sequence, form, {"dst": dst, "table": table, "idx": idx, **others})
        return True

    return gather
