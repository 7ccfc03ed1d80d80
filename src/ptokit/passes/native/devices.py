"""Run several devices as threads: each device's cores follow those of the device before it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import I64
from ptokit.isa import device_expansions as expansions
from ptokit.isa.devices import form_of
from ptokit.passes.native.lower import is_for_all
from ptokit.passes.rewriting import rewritten, with_expressions


def _instruction(step: ir.Statement) -> ir.Block:
    if isinstance(step, ir.Call) and form_of(step):
        conditions = step.form.requires(**step.arguments)
        checks = [ir.Check(each._replace(message=f"{step.form.name}: {each.message}")) for each in conditions]
        return [*checks, *step.form.expand(**step.arguments)]
    match step:
        case ir.TestSignal(buffer=ir.View() as signal):
            return expansions.test(step.variable, signal, step.value, step.cmp)
        case ir.LatestTransfer() | ir.TestTransfer():  # A transfer has ended by the time that it returns.
            return [ir.Assign(step.variable, ir.const(1, step.variable.dtype))]
    return [step]


@ir.verified(ir.Stage.PARTLY_LOWERED)
def on_threads(program: ir.Program) -> ir.Program:
    """The program for `devices` times as many cores. It takes one more tensor: an int64 zero for each device.

    Those count the arrivals at each device's SYNCALLs. Cores sleep there as in a TWAIT, so that a deadlock is found
    whichever of the two each of them is in.
    """
    memories = [each.memory for each in program.parameters if isinstance(each, ir.Tensor)]
    arrivals = ir.Tensor("arrivals", I64, 1, max(memories, default=0) + 1)
    counter = ir.View(arrivals, (ir.DEVICE_ID,), (None, None), (ir.ONE, ir.ONE))
    due = ir.variable("arrivals_due", I64)
    own = {leaf: ir.variable(leaf.op, I64) for leaf in (ir.CORE_COUNT, ir.DEVICE_ID, ir.CORE_ID)}
    done = dict(own)

    def barrier(step: ir.SyncAll) -> Iterator[ir.Statement]:
        yield from (is_for_all(step, ir.CORE_COUNT), ir.Assign(due, due + ir.CORE_COUNT))
        yield from expansions.notify(counter, ir.ONE, ir.NotifyOp.AtomicAdd)
        yield from expansions.sleep_until(counter, due, ir.WaitCmp.GE, "for the device's other cores to arrive")

    def expanded(_: ir.Statement, step: ir.Statement) -> ir.Block:
        steps = list(barrier(step)) if isinstance(step, ir.SyncAll) else _instruction(step)
        for new in () if steps == [step] else ir.walk(steps):
            new.location = step.location
        return steps

    def renumbered(expr: ir.Expr) -> ir.Expr:
        return ir.rewrite(expr, in_loads, done)

    def in_loads(node: ir.Expr) -> ir.Expr:
        if node.op != "load" or not isinstance(view := node.payload, ir.View):
            return node
        origin, shape, steps = (tuple(map(renumbered, part)) for part in (view.origin, view.shape, view.steps))
        return ir.load(view._replace(origin=origin, shape=shape, steps=steps), *node.args)

    body = rewritten(rewritten(program.body, expanded), lambda _, step: [with_expressions(step, renumbered)])
    cores, device, core = own.values()
    start: ir.Block = [
        ir.Assign(cores, ir.CORE_COUNT // (program.devices or 1)),
        ir.Assign(device, ir.CORE_ID // cores),
        ir.Assign(core, ir.CORE_ID % cores),
        ir.Assign(due, ir.ZERO),
    ]
    return dataclasses.replace(program, parameters=[*program.parameters, arrivals], body=start + body)
