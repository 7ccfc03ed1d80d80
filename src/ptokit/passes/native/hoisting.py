"""Move scalar statements ahead of the primitives around them, so that the primitives stand together and can fuse."""

from __future__ import annotations

import dataclasses

from ptokit import ir
from ptokit.passes.native.lower import equalities
from ptokit.passes.rewriting import with_blocks


@ir.verified(ir.Stage.LOWERED)
def hoist_scalars(program: ir.Program) -> ir.Program:
    return dataclasses.replace(program, body=_hoisted(program.body))


class _Run:
    """Primitives that follow one another with nothing in between."""

    def __init__(self) -> None:
        self.steps: list[ir.Primitive] = []
        self._variables: set[ir.Expr] = set()
        self._touched: set[object] = set()
        self._written: set[object] = set()

    def add(self, step: ir.Primitive) -> None:
        self.steps.append(step)
        self._variables |= ir.leaves_of(step)
        for buffer, _, writes in ir.effects(step):
            self._touched.add(ir.storage_of(buffer))
            if writes:
                self._written.add(ir.storage_of(buffer))

    def lets_pass(self, statement: ir.Statement) -> bool:
        """Whether a later statement may run ahead of all the steps."""
        if isinstance(statement, ir.Declare):
            return statement.tile not in self._touched
        if isinstance(statement, ir.Assign) and statement.variable in self._variables:
            return False
        read = (ir.storage_of(effect.buffer) for effect in ir.effects(statement))
        return isinstance(statement, ir.Assign | ir.Check) and self._written.isdisjoint(read)

    def assume(self, holds: ir.Expr) -> None:
        """Two extents that a check has found equal get one spelling, as lowering gives them in the later steps."""
        for old, new in equalities(holds):
            for at, step in enumerate(self.steps):
                if old in (step.rows, step.cols):
                    rows, cols = (new if extent is old else extent for extent in (step.rows, step.cols))
                    self.steps[at] = dataclasses.replace(step, rows=rows, cols=cols)
                    self._variables |= new.leaves


def _hoisted(block: ir.Block) -> ir.Block:
    result: ir.Block = []
    run = _Run()
    for statement in block:
        if isinstance(statement, ir.FUSIBLE):
            run.add(statement)
        elif run.lets_pass(statement):
            result.append(statement)
            if isinstance(statement, ir.Check):
                run.assume(statement.condition.holds)
        else:
            result += [*run.steps, with_blocks(statement, _hoisted)]
            run = _Run()
    return [*result, *run.steps]
