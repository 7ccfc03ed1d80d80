"""What the instructions between devices mean in native code, where devices are threads that share their memory.

So a copy needs no staging tile and has ended when it returns, and one lock guards all signals. Taking and releasing
that lock is also what makes one thread's stores visible to another.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ptokit import ir
from ptokit.dtypes import BOOL, I32, I64
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.isa.enums import AtomicType, ScatterAtomicOp
from ptokit.isa.families.shared.atomics import combined_lane

_Step = ir.LockStep
_COMPARISONS = {
    ir.WaitCmp.EQ: ir.Expr.eq,
    ir.WaitCmp.NE: ir.Expr.ne,
    ir.WaitCmp.GT: ir.Expr.__gt__,
    ir.WaitCmp.GE: ir.Expr.__ge__,
    ir.WaitCmp.LT: ir.Expr.__lt__,
    ir.WaitCmp.LE: ir.Expr.__le__,
}
NOBODY_LEFT = 'and every other core has ended or waits too; backend="sim" says where'


def copy(dst: ir.View, src: ir.View, atomic: AtomicType = AtomicType.AtomicNone, **others: Any) -> ir.Block:
    adds = atomic is AtomicType.AtomicAdd
    value = combined_lane(ScatterAtomicOp.Add, ir.load(dst), ir.load(src), dst.dtype) if adds else ir.load(src)
    return [ir.Map(src.rows, src.cols, dst, value, atomic=adds)]


def broadcast(members: Sequence[ir.View], src: ir.View) -> ir.Block:
    """The root's own member may be src itself, which other threads may be reading."""
    return [ir.If(~_coincide(member, src), copy(member, src), []) for member in members]


def _coincide(a: ir.View, b: ir.View) -> ir.Expr:
    same = ir.const(a.tensor is b.tensor and (a.axes, a.steps) == (b.axes, b.steps), BOOL)
    for here, there in zip(a.origin, b.origin, strict=False):
        same &= here.eq(there)
    return same


def _blocks(whole: ir.View, members: Sequence[ir.View]) -> Iterator[tuple[ir.View, ir.View]]:
    return ((whole.part(each.rows * rank, ir.ZERO, each.rows, each.cols), each) for rank, each in enumerate(members))


def gather(members: Sequence[ir.View], dst: ir.View) -> ir.Block:
    return [step for block, member in _blocks(dst, members) for step in copy(block, member)]


def scatter(members: Sequence[ir.View], src: ir.View) -> ir.Block:
    return [step for block, member in _blocks(src, members) for step in copy(member, block)]


def reduce(members: Sequence[ir.View], root: ir.Expr, dst: ir.View, acc: ir.Tile, combining: str) -> ir.Block:
    def call(name: str, *operands: Any) -> ir.Call:
        return ir.Call(*bind(INSTRUCTIONS[name], operands, {}, None))

    total, arrived = ir.Tile(acc.dtype, acc.shape, "total"), ir.Tile(acc.dtype, acc.shape, "arrived")
    (height, width), row, col = map(ir.const, acc.shape), ir.variable("row", I64), ir.variable("col", I64)
    rows, cols = ir.minimum(dst.rows - row, height), ir.minimum(dst.cols - col, width)
    chunks = [member.part(row, col, rows, cols) for member in members]
    body: ir.Block = [step for tile in (total, arrived) for step in (ir.Declare(tile), ir.SetValid(tile, rows, cols))]
    body += (ir.If(root.eq(rank), [call("TLOAD", total, chunk)], []) for rank, chunk in enumerate(chunks))
    for rank, chunk in enumerate(chunks):
        body.append(ir.If(root.ne(rank), [call("TLOAD", arrived, chunk), call(combining, total, total, arrived)], []))
    body.append(call("TSTORE", dst.part(row, col, rows, cols), total))
    return [ir.For([ir.For(body, col, ir.ZERO, dst.cols, width)], row, ir.ZERO, dst.rows, height)]


def notify(signal: ir.View, value: ir.Expr, op: ir.NotifyOp) -> ir.Block:
    amount = value.convert(signal.dtype)
    changed = ir.load(signal) + amount if op is ir.NotifyOp.AtomicAdd else amount
    return [ir.Locking(_Step.TAKE), ir.Map(ir.ONE, ir.ONE, signal, changed), ir.Locking(_Step.PUBLISH)]


def _compared(holds: ir.Expr, signal: ir.View, value: ir.Expr, cmp: ir.WaitCmp) -> ir.Block:
    """Take the lock, and set a variable to whether every element compares so."""
    row, col = ir.variable("row", I64), ir.variable("col", I64)
    fails = ~_COMPARISONS[cmp](ir.load(signal, row, col), value.convert(signal.dtype))
    each = ir.For([ir.If(fails, [ir.Assign(holds, ir.FALSE)], [])], col, ir.ZERO, signal.cols, ir.ONE)
    return [ir.Locking(_Step.TAKE), ir.Assign(holds, ir.TRUE), ir.For([each], row, ir.ZERO, signal.rows, ir.ONE)]


def test(holds: ir.Expr, signal: ir.View, value: ir.Expr, cmp: ir.WaitCmp) -> ir.Block:
    pause = ir.If(~holds, [ir.Locking(_Step.YIELD)], [])
    return [*_compared(holds, signal, value, cmp), ir.Locking(_Step.RELEASE), pause]


def sleep_until(signal: ir.View, value: ir.Expr, cmp: ir.WaitCmp, purpose: str, *values: ir.Expr) -> ir.Block:
    """`purpose` is for the report of a deadlock, and has a gap for each of `values`."""
    holds = ir.variable("holds", BOOL)
    message = f"deadlock: core {{}} on device {{}} waits here {purpose}, {NOBODY_LEFT}"
    deadlock = ir.Condition(ir.FALSE, message, (ir.CORE_ID, ir.DEVICE_ID, *values))
    done = ir.If(holds, [ir.Locking(_Step.RELEASE), ir.Break()], [])
    return [ir.Loop([*_compared(holds, signal, value, cmp), done, ir.Locking(_Step.SLEEP, deadlock)])]


def wait(signal: ir.View, value: ir.Expr, cmp: ir.WaitCmp) -> ir.Block:
    return sleep_until(signal, value, cmp, f"for a signal to be {cmp.name} {{}}", value.convert(I32).convert(I64))
