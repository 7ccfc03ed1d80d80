"""The verifier accepts what the compiler makes, and names each way in which a program can be wrong."""

import dataclasses

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import ir
from ptokit.dtypes import F32, F64, I32, I64, U16, U32
from ptokit.isa import INSTRUCTIONS
from ptokit.passes.native import pipeline
from ptokit.passes.native.hoisting import hoist_scalars

N, INDEX = ir.variable("n", I64), ir.variable("i", I64)
X, STRANGER = ir.Tensor("x", F32, 2, 0), ir.Tensor("stranger", F32, 2, 1)
A, B, WHOLE = (ir.Tile(dtype, (8, 8), name) for name, dtype in (("a", F32), ("b", F32), ("whole", I32)))
LEFT = ir.Tile(F32, (8, 8), "left", ir.TileType.Left)
EIGHT, ZERO, ONE = ir.const(8), ir.ZERO, ir.ONE
DECLARED = [ir.Declare(tile) for tile in (A, WHOLE, LEFT)]


def call(name, **arguments):
    return ir.Call(INSTRUCTIONS[name][0], arguments)


def total(dst, axis):
    return ir.Reduce(EIGHT, EIGHT, dst, ir.load(A), ir.acc(F32) + ir.item(F32), ir.const(0, F32), axis)


def loop(*steps):
    return ir.Fused(EIGHT, EIGHT, list(steps))


WRONG_INSTRUCTIONS = [
    ("i may be read before it is assigned", [ir.If(N > 0, [ir.Assign(INDEX, ONE)], []), ir.SetValid(A, INDEX, INDEX)]),
    ("i may be read before it is assigned", [ir.For([], INDEX, ZERO, N, ONE), ir.SetValid(A, INDEX, INDEX)]),
    (
        "i may be read",
        [ir.Scope([ir.If(N > 0, [ir.Leave(1)], []), ir.Assign(INDEX, N)], 1), ir.SetValid(A, INDEX, INDEX)],
    ),
    ("tile b may not have been declared", [ir.If(N > 0, [ir.Declare(B)], []), call("TNEG", dst=B, src=A)]),
    ("tile b may not have been declared", [ir.Assign(INDEX, B.rows)]),
    ("float64 is assigned to something other", [ir.Assign(INDEX, ir.const(1.0, F64))]),
    ("a condition is not a bool", [ir.If(N, [], [])]),
    ("a message with 2 gaps has 1 values", [ir.Check(ir.Condition(N > 0, "{} of {}", (N,)))]),
    ("step is 0", [ir.For([], INDEX, ZERO, N, ZERO)]),
    ("extent is not an int64", [ir.SetValid(A, N.convert(I32), N)]),
    ("nothing around it to leave", [ir.Break()]),
    ("nothing around it to leave", [ir.Scope([ir.Leave("outer")], "inner")]),
    ("not the last statement", [ir.Loop([ir.Break(), ir.Assign(INDEX, N)])]),
    ("col has no meaning outside a primitive", [ir.Assign(INDEX, ir.COL)]),
    ("only lowering may put a load", [ir.Assign(INDEX, ir.load(WHOLE, 0, 0).convert(I64))]),
    ("stranger is not a parameter", [call("TLOAD", dst=A, src=STRANGER.whole())]),
    ("needs two axes", [call("TLOAD", dst=A, src=X.whole()._replace(origin=(ZERO,)))]),
    ("the arguments are not those of TNEG", [call("TNEG", dst=A)]),
    ("src is not a tile", [call("TNEG", dst=A, src=N)]),
    ("src and dst differ in type", [call("TNEG", dst=A, src=WHOLE)]),
    ("src cannot be in the Left buffer", [call("TNEG", dst=A, src=LEFT)]),
    ("a Map does not belong", [ir.Map(EIGHT, EIGHT, A, ir.const(0, F32))]),
]
WRONG_PRIMITIVES = [
    ("a Call does not belong", [call("TNEG", dst=A, src=A)]),
    ("a View does not belong", [ir.Map(EIGHT, EIGHT, A, ir.load(X.whole()))]),
    ("valid extent has not been lowered", [ir.Map(A.rows, EIGHT, A, ir.load(B))]),
    ("i may be read before", [ir.Map(EIGHT, EIGHT, A, ir.load(ir.Window(X, INDEX, ONE, ONE)))]),
    ("fixed before the loop", [ir.Map(EIGHT, ir.ROW, A, ir.load(B))]),
    ("int32 is stored in a", [ir.Map(EIGHT, EIGHT, A, ir.load(WHOLE))]),
    ("must keep the rest", [ir.Map(ONE, EIGHT, A, ir.load(B), row=ONE)]),
    ("bools are packed into uint8", [ir.PackBits(EIGHT, EIGHT, ir.Tile(U32, (8, 1)), N > 0, ir.TRUE)]),
    ("a fold combines acc and item", [dataclasses.replace(total(B, 1), combine=ir.acc(F32) + N.convert(F32))]),
    ("reads its own destination", [ir.Compress(EIGHT, EIGHT, A, WHOLE, ir.load(A), ir.TRUE)]),
    ("a Histogram counts", [ir.Histogram(ONE, EIGHT, WHOLE, ir.Tile(U16, (1, 8)))]),
    ("keys are int32 or int64", [ir.Sort(EIGHT, EIGHT, A)]),
    ("other than the sum", [ir.Matmul(EIGHT, EIGHT, A, ir.load(A), ir.load(B), EIGHT)]),
    ("cannot be fused", [loop(ir.Sort(EIGHT, EIGHT, WHOLE))]),
    ("not its loop's", [loop(ir.Map(ONE, EIGHT, A, ir.load(B)))]),
    ("both rows and columns", [loop(total(B, 0), total(LEFT, 1))]),
    ("complete only when the loop ends", [loop(total(B, 1), ir.Map(EIGHT, EIGHT, LEFT, ir.load(B, ir.ROW, 0)))]),
    ("i may be read before", [loop(ir.Map(EIGHT, EIGHT, A, INDEX.convert(F32)), ir.Let(EIGHT, EIGHT, INDEX, ir.COL))]),
]


@pytest.mark.parametrize(
    ("stage", "message", "body"),
    [(ir.Stage.INSTRUCTIONS, *case) for case in WRONG_INSTRUCTIONS]
    + [(ir.Stage.LOWERED, *case) for case in WRONG_PRIMITIVES],
)
def test_a_broken_rule_is_named(stage, message, body):
    with pytest.raises(ir.InvalidProgram, match=message):
        ir.verify(ir.Program("wrong", [X, N], [*DECLARED, *body]), stage)


def test_a_variable_need_not_be_assigned_on_a_path_that_leaves():
    body = [ir.Loop([ir.If(N > 0, [ir.Assign(INDEX, N), ir.Break()], [ir.Continue()])]), ir.SetValid(A, INDEX, INDEX)]
    ir.verify(ir.Program("right", [N], [*DECLARED, *body]), ir.Stage.INSTRUCTIONS)


def test_a_faulty_pass_is_caught_while_the_tests_compile(monkeypatch):
    @pto.kernel
    def copy(out: pto.Tensor, x: pto.Tensor, row: int):
        pto.store(out[row], pto.load(x[row], 8))

    def forgetful(program):
        body = [statement for statement in program.body if not isinstance(statement, ir.Assign)]
        return hoist_scalars(dataclasses.replace(program, body=body))

    monkeypatch.setattr(pipeline, "hoist_scalars", forgetful)
    program, _ = copy.bind(np.zeros((2, 8)), np.zeros((2, 8)), 0)
    with pytest.raises(ir.InvalidProgram, match=r"copy after hoist_scalars: the variable .* before it is assigned"):
        pipeline.to_loops(program)
