"""The scalar unit has no float64, so run-time floats become float32."""

import dataclasses
from typing import Any

from ptokit import ir
from ptokit.dtypes import F32, F64
from ptokit.ir.expr import rebuild
from ptokit.passes.rewriting import rewritten, with_expressions


def _is_constant(value: Any) -> bool:
    return isinstance(value, ir.Expr) and value.is_const


def in_single_precision(block: ir.Block) -> ir.Block:
    assigned = (step.variable for step in ir.walk(block) if isinstance(step, ir.Assign | ir.ReadElement))
    done = {variable: ir.variable(variable.payload, F32) for variable in assigned if variable.dtype == F64}

    def narrowed(expr: ir.Expr) -> ir.Expr:
        if expr not in done:
            args = tuple(map(narrowed, expr.args))
            if expr.dtype == F64 and expr.is_const:
                done[expr] = ir.const(expr.value, F32)
            elif expr.dtype == F64 and expr.op in ("var", "convert"):
                done[expr] = (args[0] if args else expr).convert(F32)
            else:
                done[expr] = expr if args == expr.args else rebuild(expr, args)
        return done[expr]

    def rule(_: ir.Statement, statement: Any) -> ir.Block:
        if isinstance(statement, ir.WriteElement) and statement.value.is_const and statement.value.dtype == F64:
            statement = dataclasses.replace(statement, value=ir.const(statement.value.value, statement.buffer.dtype))
        changed = with_expressions(statement, narrowed)
        if isinstance(changed, ir.Call):  # A constant that fills a float64 tile is only moved.
            changed.arguments |= {name: value for name, value in statement.arguments.items() if _is_constant(value)}
        return [changed]

    return rewritten(block, rule)
