"""Remove the writes to tiles, and the assignments, whose results nothing reads."""

from __future__ import annotations

import dataclasses

from ptokit import ir
from ptokit.passes.liveness import Liveness
from ptokit.passes.rewriting import rewritten, with_blocks


@ir.verified(ir.Stage.LOWERED)
def drop_dead_stores(program: ir.Program) -> ir.Program:
    liveness = Liveness(program.body)

    def needed(block: ir.Block) -> ir.Block:
        kept: ir.Block = []
        live: set[ir.Tile] = set(liveness.after[block[-1]]) if block else set()
        for statement in reversed(block):
            if isinstance(statement, ir.Primitive):
                steps = _needed_steps(ir.steps_of(statement), live)
                kept += (
                    [dataclasses.replace(statement, steps=steps)]
                    if steps and isinstance(statement, ir.Fused)
                    else steps
                )
                continue
            if statement.blocks() or isinstance(statement, ir.Jump):
                live = set(liveness.before[statement])
            else:
                live.update(effect.buffer for effect in ir.effects(statement) if isinstance(effect.buffer, ir.Tile))
            kept.append(with_blocks(statement, needed))
        return kept[::-1]

    return dataclasses.replace(program, body=needed(program.body))


def _needed_steps(steps: list[ir.Primitive], live: set[ir.Tile]) -> list[ir.Primitive]:
    """`live` holds the tiles that are read after the steps, and is left holding those that are read from them on."""
    needed: list[ir.Primitive] = []
    used: set[ir.Expr] = set()
    for step in reversed(steps):
        if isinstance(step, ir.Let) and step.variable not in used:
            continue
        effects = list(ir.effects(step))
        written = [effect.buffer for effect in effects if effect.writes]
        if written and all(isinstance(buffer, ir.Tile) and buffer not in live for buffer in written):
            continue
        live.difference_update(effect.buffer for effect in effects if not effect.reads)
        live.update(effect.buffer for effect in effects if effect.reads and isinstance(effect.buffer, ir.Tile))
        used.update(*(expr.leaves for expr in ir.expressions(step)))
        needed.append(step)
    return needed[::-1]


@ir.verified(ir.Stage.LOWERED)
def drop_unread_variables(program: ir.Program) -> ir.Program:
    """Lowering leaves a variable for each valid extent. Most are unread, and would be most of the code."""
    sources: dict[ir.Expr | None, set[ir.Expr]] = {None: set()}
    for statement in ir.walk(program.body):
        reader = statement.variable if isinstance(statement, ir.Assign) else None
        sources.setdefault(reader, set()).update(ir.leaves_of(statement))
    read, waiting = set(), sources[None]
    while waiting:
        read |= waiting
        waiting = {source for variable in waiting for source in sources.get(variable, ())} - read

    def unless_unread(_: ir.Statement, statement: ir.Statement) -> ir.Block:
        return [] if isinstance(statement, ir.Assign) and statement.variable not in read else [statement]

    return dataclasses.replace(program, body=rewritten(program.body, unless_unread))
