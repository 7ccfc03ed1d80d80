"""Join two instructions of an expression into the one that an expert would write, where that gives the same bits.

A product and a sum stay apart, since a chip may round TMULA and TAXPY only once.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from ptokit import ir
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.passes.liveness import Liveness
from ptokit.passes.rewriting import with_blocks

# For an instruction and the one that takes its result, the instruction that does both.
_FUSED = {
    tuple(INSTRUCTIONS[name][0] for name in form.fuses): [form]
    for forms in INSTRUCTIONS.values()
    for form in forms
    if form.fuses
}


def with_fused_pairs(block: ir.Block, temporaries: Collection[ir.Tile]) -> ir.Block:
    """The second of each pair reads the first one's operands instead, so that the first is left dead."""
    liveness = Liveness(block)

    def fused(first: ir.Call, second: ir.Call) -> ir.Call:
        forms = _FUSED.get((first.form, second.form))
        if forms is None:
            return second
        (between, *sources), (dst, src) = first.arguments.values(), second.arguments.values()
        if src is not between or between not in temporaries or between in liveness.after[second]:
            return second
        if dst in sources or between in sources:
            return second
        form, arguments = bind(forms, (dst, *sources), {}, None)
        return dataclasses.replace(second, form=form, arguments=arguments)

    def in_block(steps: ir.Block) -> ir.Block:
        done: ir.Block = []
        last: ir.Call | None = None  # The latest call, while its operands are as it found them.
        for step in steps:
            done.append(fused(last, step) if last and isinstance(step, ir.Call) else with_blocks(step, in_block))
            if isinstance(step, ir.Declare | ir.SetValid):
                last = None if last and step.tile in last.arguments.values() else last
            elif not isinstance(step, ir.Assign | ir.Check):
                last = step if isinstance(step, ir.Call) else None
        return done

    return in_block(block)
