"""Let a matrix product write its result to the tensor that it is about to be stored in.

A separate store waits for memory and does nothing else. Within the product that wait overlaps the arithmetic.
"""

from __future__ import annotations

import dataclasses

from ptokit import ir
from ptokit.dtypes import BOOL
from ptokit.passes.liveness import Liveness
from ptokit.passes.native.forwarding import changed_by
from ptokit.passes.rewriting import with_blocks


@ir.verified(ir.Stage.LOWERED)
def store_sums_directly(program: ir.Program) -> ir.Program:
    liveness = Liveness(program.body)

    def joined(block: ir.Block) -> ir.Block:
        result: ir.Block = []
        for step in block:
            if not (
                isinstance(step, ir.Map) and step.value.payload not in liveness.after[step] and _join(result, step)
            ):
                result.append(with_blocks(step, joined))
        return result

    return dataclasses.replace(program, body=joined(program.body))


def _join(before: ir.Block, store: ir.Map) -> bool:
    """Rewrite the end of `before` to do the store too, if it is a product and then only scalar statements.

    A loop may come between, such as the one that adds further terms. The store is joined when that has no rounds.
    """
    if not isinstance(window := store.dst, ir.Window):
        return False
    end = len(before)
    while end and isinstance(before[end - 1], ir.Assign | ir.Check) and not any(ir.effects(before[end - 1])):
        end -= 1
    loop = before[end - 1] if end else None
    start = end - 1 - isinstance(loop, ir.For)
    if start < 0 or not isinstance(product := before[start], ir.Matmul) or not _stores_all(store, product):
        return False
    scalars, applies = before[end:], window.col_stride.eq(1)
    if isinstance(loop, ir.For):
        applies &= ir.select(loop.step > 0, loop.stop <= loop.start, loop.start <= loop.stop)
    changed = {thing for scalar in scalars for thing in changed_by(scalar)}
    if applies.loads or not changed.isdisjoint(applies.leaves | ir.leaves_of(product)):
        return False
    direct = ir.variable("stores directly", BOOL)
    before[start:] = [
        ir.Assign(direct, applies),
        ir.If(direct, [], before[start:end]),
        *scalars,
        ir.If(direct, [dataclasses.replace(product, out=window)], [store]),
    ]
    return True


def _stores_all(store: ir.Map, product: ir.Matmul) -> bool:
    is_plain = store.row is store.col is ir.ZERO and not store.atomic and store.dst.dtype == product.dst.dtype
    return is_plain and store.value is ir.load(product.dst) and (store.rows, store.cols) == (product.rows, product.cols)
