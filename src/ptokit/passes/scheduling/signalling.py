"""Keep an automatic kernel's signals behind its data."""

from ptokit import ir
from ptokit.isa.devices import NOTIFY, form_of
from ptokit.passes.rewriting import rewritten


def with_drained_signals(block: ir.Block) -> ir.Block:
    """A signal may stand for any earlier load or store, so every pipe finishes its work first."""

    def rule(_: ir.Statement, step: ir.Statement) -> ir.Block:
        return [*[ir.PipeBarrier(ir.Pipe.ALL, location=step.location)] * (form_of(step) is NOTIFY), step]

    return rewritten(block, rule) if any(form_of(step) is NOTIFY for step in ir.walk(block)) else block
