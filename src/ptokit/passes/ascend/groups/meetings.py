"""Keep the author's order between accesses to global memory that now run on different cores of a group."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.errors import KernelError
from ptokit.isa import devices
from ptokit.passes.ascend.groups.channels import is_cube_work
from ptokit.passes.ascend.groups.roles import Meeting, Roles
from ptokit.passes.ascend.groups.sharing import Share, Shares, share_of
from ptokit.passes.definitions import Definitions, Loops
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.conflicts import shape_limit
from ptokit.passes.scheduling.disjoint import Prover


class _Access(NamedTuple):
    statement: ir.Statement
    view: ir.View
    writes: bool
    loops: Loops
    core: ir.CoreKind | None  # None if both vector cores make it.
    share: Share | None


# The accesses since the last meeting, each with the outermost loop that has started another round since.
_Open: TypeAlias = frozenset[tuple[_Access, ir.Nest | None]]


class _Planner:
    """`ahead` gets the statements that need a meeting before them."""

    def __init__(self, program: ir.Program, shares: Shares, written: set[int]) -> None:
        self._definitions, self._shares, self._written = Definitions(program), shares, written
        self._second = Roles(program.body, shares, written).second
        self._verdicts: dict[tuple[_Access, ir.Nest | None, _Access], bool] = {}
        self.ahead: set[ir.Statement] = set()
        self._block(program.body, frozenset(), (), [])

    def _accesses(self, step: ir.Statement, loops: Loops) -> list[_Access]:
        """The statement's own, and those in its blocks."""
        core = ir.CoreKind.Cube if is_cube_work(step) else None if step in self._second else ir.CoreKind.Vector
        found = [
            _Access(step, view, writes, loops, core, share_of(step, self._shares))
            for view, _, writes in ir.effects(step)
            if isinstance(view, ir.View) and view.tensor.memory in self._written
        ]
        inside = (*loops, step) if isinstance(step, ir.For | ir.Loop) else loops
        return found + [each for block in step.blocks() for inner in block for each in self._accesses(inner, inside)]

    def _block(self, block: ir.Block, open_: _Open, loops: Loops, at_jumps: list[_Open]) -> _Open:
        for step in block:
            # A loop is met as a whole, so that it need not stop in each round for what came before it.
            own = [] if isinstance(step, ir.If | ir.Scope) else self._accesses(step, loops)
            if any(self._may_race(earlier, loop, later) for later in own for earlier, loop in open_):
                self.ahead.add(step)
            if step in self.ahead or isinstance(step, ir.SyncAll | Meeting):
                open_ = frozenset()
            if isinstance(step, ir.Jump):
                at_jumps.append(open_)
                return frozenset()
            if isinstance(step, ir.For | ir.Loop):
                open_ = self._loop(step, open_, loops, at_jumps)
            elif step.blocks():
                count = len(at_jumps)
                ends = [self._block(nested, open_, loops, at_jumps) for nested in step.blocks()]
                open_ = frozenset().union(*ends, *(at_jumps[count:] if isinstance(step, ir.Scope) else ()))
            else:
                open_ |= {(access, None) for access in own}
        return open_

    def _loop(self, loop: ir.Nest, before: _Open, loops: Loops, at_jumps: list[_Open]) -> _Open:
        head = before
        while True:
            inside: list[_Open] = []
            end = self._block(loop.body, head, (*loops, loop), inside).union(*inside)
            aged = {(each, loop if since is None and loop in each.loops else since) for each, since in end}
            if aged <= head:
                after = frozenset((each, None if since is loop else since) for each, since in head)
                at_jumps += [after] * bool(inside)
                return after
            head |= aged

    def _may_race(self, earlier: _Access, loop: ir.Nest | None, later: _Access) -> bool:
        if earlier.view.tensor.memory != later.view.tensor.memory or not (earlier.writes or later.writes):
            return False
        if (earlier.core and earlier.core is later.core) or self._stay_on_one_core(earlier, loop, later):
            return False
        if (earlier, loop, later) not in self._verdicts:
            shared = tuple(outer for outer in later.loops if outer in earlier.loops)
            prover = Prover(self._definitions, shared[: shared.index(loop)] if loop else shared, loop)
            limits = shape_limit(earlier.statement), shape_limit(later.statement)
            self._verdicts[earlier, loop, later] = not prover.apart(earlier.view, later.view, limits)
        return self._verdicts[earlier, loop, later]

    def _stay_on_one_core(self, earlier: _Access, loop: ir.Nest | None, later: _Access) -> bool:
        """Whether two transfers of shared tiles give each element of their tensor to the same vector core."""
        a, b = earlier.view, later.view
        if not earlier.share or not later.share or a.tensor is not b.tensor or a.steps or b.steps:
            return False
        axis, half = a.axes[earlier.share.axis], earlier.share.half
        if axis is None or (axis, half) != (b.axes[later.share.axis], later.share.half):
            return False
        start, outside = a.origin[axis], later.loops[: later.loops.index(loop)] if loop else later.loops
        places = [self._definitions.places.get(leaf) for leaf in start.leaves if leaf.op == "var"]
        if start is b.origin[axis] and all(place and set(place[1]) <= set(outside) for place in places):
            return True
        return self._is_multiple(start, 2 * half) and self._is_multiple(b.origin[axis], 2 * half)

    def _is_multiple(self, value: ir.Expr, of: int) -> bool:
        definition = self._definitions.places.get(value, (None,))[0]
        if isinstance(definition, ir.For):
            return self._is_multiple(definition.start, of) and self._is_multiple(definition.step, of)
        if isinstance(definition, ir.Assign):
            return self._is_multiple(definition.value, of)
        if value.op in ("mul", "add", "sub"):
            return (any if value.op == "mul" else all)(self._is_multiple(part, of) for part in value.args)
        return value.is_const and value.value % of == 0


def meeting_at_signals(block: ir.Block) -> ir.Block:
    """One vector core speaks for its group, so the three meet before it tells a peer and after it hears from one."""

    def rule(_: ir.Statement, step: ir.Statement) -> ir.Block:
        if isinstance(step, ir.TestSignal | ir.TestTransfer):
            raise KernelError(
                "the three cores of a group could get different answers from this test, so an automatic kernel with "
                "both cube and vector tiles cannot make it; wait instead, or write the kernel with manual=True",
                step.location,
            )
        form, meeting = devices.form_of(step), Meeting(location=step.location)
        if form in (devices.NOTIFY, devices.PUT_ASYNC, devices.GET_ASYNC):
            return [meeting, step]
        return [step, meeting] if form in (devices.WAIT, devices.FINISH) else [step]

    return rewritten(block, rule)


def with_meetings(program: ir.Program, shares: Shares, written: set[int]) -> ir.Block:
    """A meeting can make the second vector core read more, to follow the control flow, so this repeats."""
    while ahead := _Planner(program, shares, written).ahead:
        body = rewritten(program.body, lambda old, new: [*[Meeting(location=old.location)] * (old in ahead), new])
        program = dataclasses.replace(program, body=body)
    return program.body
