"""Leave flag 0 to the library, which sets and awaits it inside some instructions.

In a manual kernel a flag may stay set across such an instruction, which would then take it for its own.
"""

import dataclasses

from ptokit import ir
from ptokit.errors import KernelError
from ptokit.isa.targets import FLAG_IDS
from ptokit.isa.traits import Trait
from ptokit.passes.rewriting import rewritten


def _possible_ids(flag: ir.Expr) -> set[int]:
    """An id that is computed in some other way is taken to be 0 to 3, as for `wait=`."""
    if flag.is_const:
        return {flag.value}
    if flag.op == "add":
        return {a + b for a in _possible_ids(flag.args[0]) for b in _possible_ids(flag.args[1])}
    if flag.op in ("mod", "and") and flag.args[1].is_const:
        return set(range(min(flag.args[1].value + (flag.op == "and"), FLAG_IDS)))
    return set(range(FLAG_IDS // 2))


def without_flag_zero(block: ir.Block, target: str) -> ir.Block:
    """Between the pipes where the library uses flag 0, an id that the kernel leaves free stands in for it."""
    steps = list(ir.walk(block))
    # Vector instructions call on the scalar unit, and a2a3's row gathers and scatters on the transfer pipes too.
    tables = (isinstance(step, ir.Call) and Trait.TABLE in step.form.traits for step in steps)
    moves_rows = target == "a2a3" and any(tables)
    used: dict[tuple[ir.Pipe, ir.Pipe], set[int]] = {}
    for step in steps:
        if isinstance(step, ir.SetFlag | ir.WaitFlag) and (moves_rows or ir.Pipe.S in (step.source, step.target)):
            used.setdefault((step.source, step.target), set()).update(_possible_ids(step.flag))

    def rule(_: ir.Statement, step: ir.Statement) -> ir.Block:
        if not isinstance(step, ir.SetFlag | ir.WaitFlag) or (step.source, step.target) not in used:
            return [step]
        if 0 not in _possible_ids(step.flag):
            return [step]
        spare = set(range(FLAG_IDS)) - used[step.source, step.target]
        if not spare:
            raise KernelError(
                f"this cannot be exported for {target}: its library needs one of the {FLAG_IDS} flags from "
                f"{step.source.name} to {step.target.name}; leave an id free",
                step.location,
            )
        return [dataclasses.replace(step, flag=ir.select(step.flag.eq(0), min(spare), step.flag))]

    return rewritten(block, rule)
