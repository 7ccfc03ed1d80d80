"""Make a NaN canonical once at the end of a chain of float operations, and not after each of them."""

from __future__ import annotations

from ptokit import ir
from ptokit.dtypes import is_float
from ptokit.isa.numerics.formats import canonical

_GIVE_NAN_FOR_NAN = ("add", "sub", "mul", "div", "rem", "fma", "sqrt", "neg", "abs", "convert")


def before_canonical(value: ir.Expr) -> ir.Expr | None:
    """If a value is `canonical(x)`, x."""
    is_choice_of_floats = value.op == "select" and is_float(value.dtype)
    return value.args[2] if is_choice_of_floats and value is canonical(value.args[2]) else None


def without_needless_canonicals(result: ir.Expr, raw: dict[ir.Expr, ir.Expr]) -> ir.Expr:
    """A result that is about to be made canonical, reading `raw[v]` for each canonical v where that changes nothing.

    The two differ only if they are NaNs, which does not matter if the result is then sure to be a NaN too.
    """
    spreading: set[ir.Expr] = set()
    waiting = [result]
    while waiting:
        if (expr := waiting.pop()) in spreading or not is_float(expr.dtype):
            continue
        spreading.add(expr)
        if expr.op in _GIVE_NAN_FOR_NAN:
            waiting += expr.args
        elif expr.op in ("min", "max"):  # With a NaN, these give their second operand.
            waiting.append(expr.args[1])
    replacements = {variable: raw[variable] for variable in spreading if variable in raw}
    return ir.substitute(result, replacements) if replacements else result
