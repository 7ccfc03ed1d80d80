"""Rewrite a program in only what an Ascend chip has, and gets right.

The result is ordinary IR, so the simulator runs, checks and times exactly what the export prints.
"""

from __future__ import annotations

import dataclasses

from ptokit import ir
from ptokit.errors import Fault, KernelError
from ptokit.passes.ascend import (
    compaction,
    conversions,
    extensions,
    global_indexed,
    layouts,
    sorting,
    traps,
    types,
    windows,
)
from ptokit.passes.ascend.cube import with_cube_layouts
from ptokit.passes.ascend.flag_ids import without_flag_zero
from ptokit.passes.ascend.limits import with_limits
from ptokit.passes.ascend.manual import fenced, with_addresses
from ptokit.passes.ascend.scalar_cache import store_element, stored_memories
from ptokit.passes.ascend.scalars import in_single_precision
from ptokit.passes.ascend.sequence import Rule, Sequence
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.waits import lower_waits

# In the order that they are tried on each instruction, those that a rule emits included.
_RULES: tuple[Rule, ...] = (
    *layouts.RULES,
    *extensions.RULES,
    *global_indexed.RULES,
    *compaction.RULES,
    *sorting.RULES,
    *conversions.RULES,
    *traps.RULES,
    *windows.RULES,
    *types.RULES,
)


@ir.verified(ir.Stage.INSTRUCTIONS)
def rewrite_for_chip(program: ir.Program) -> ir.Program:
    """The program as it is exported for its target. What cannot be is a KernelError, with the line and the reason."""
    assert program.target is not None
    if program.rewritten:
        return program
    target = program.target
    body = in_single_precision(lower_waits(program) if program.manual else program.body)
    temporaries: list[list[ir.Tile]] = []

    def rule(_: ir.Statement, call: ir.Statement) -> ir.Block:
        if not isinstance(call, ir.Call):
            return [call]
        sequence = Sequence(target, call.location, _RULES)
        try:
            sequence.emit(call.form, call.arguments)
        except Fault as fault:
            raise KernelError(
                f"this {call.form.name} cannot be exported for {target}: {fault}", call.location
            ) from None
        temporaries.append(sequence.tiles)
        return fenced(sequence.block, call) if program.manual else sequence.block

    def by_store(_: ir.Statement, write: ir.Statement) -> ir.Block:
        if not isinstance(write, ir.WriteElement) or not isinstance(write.buffer, ir.View):
            return [write]
        if write.buffer.tensor.memory not in stored:
            return [write]
        sequence = Sequence(target, write.location, _RULES)
        store_element(sequence, write.buffer, write.row, write.col, write.value)
        temporaries.append(sequence.tiles)
        return fenced(sequence.block, write) if program.manual else sequence.block

    body = rewritten(body, rule)
    stored = stored_memories(body, target)
    body = with_limits(with_cube_layouts(rewritten(body, by_store), target), target)
    body = with_addresses(without_flag_zero(body, target), temporaries, target) if program.manual else body
    return dataclasses.replace(program, body=body, rewritten=True)
