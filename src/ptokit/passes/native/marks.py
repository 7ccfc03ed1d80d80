"""Turn arithmetic on integers that are 1 or 0 back into logic on the conditions that they came from.

Kernels combine comparisons by selecting 1 or 0 and using TAND, TOR and TXOR, since packed predicates have no
logic of their own that fuses. Undoing that halves the instructions of a filter's loop.
"""

from ptokit import ir
from ptokit.dtypes import BOOL


def condition_of(expr: ir.Expr) -> ir.Expr | None:
    """The condition that an integer is 1 for, if it is otherwise 0."""
    if expr.dtype.kind not in "iu":
        return None
    if expr.is_const:
        return {0: ir.FALSE, 1: ir.TRUE}.get(expr.value)
    return expr.args[0] if expr.op == "convert" and expr.args[0].dtype == BOOL else None


def simplified(expr: ir.Expr) -> ir.Expr:
    if expr.op == "select" and [condition_of(arg) for arg in expr.args[1:]] == [ir.TRUE, ir.FALSE]:
        return expr.args[0].convert(expr.dtype)
    if expr.op not in ("and", "or", "xor", "ne", "convert"):
        return expr
    conditions = [condition for arg in expr.args if (condition := condition_of(arg)) is not None]
    if len(conditions) < len(expr.args):
        return expr
    logic = conditions[0] if expr.op == "convert" else ir.apply("xor" if expr.op == "ne" else expr.op, *conditions)
    return logic.convert(expr.dtype)
