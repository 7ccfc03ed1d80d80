"""The `arith` and `scf` ops against Python's integers and NumPy's floats."""

import itertools
import operator

import numpy as np
import pytest
from support.pto_text import function, line_of, loaded, module

import ptokit

BOTH = pytest.mark.parametrize("backend", ["sim", "cpu"])


def u32(value):
    return value % 2**32


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


INTEGER_OPS = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "xori": operator.xor, "minsi": min},
    "divsi": toward_zero,
    "remsi": lambda a, b: a - b * toward_zero(a, b),
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "divui": lambda a, b: u32(a) // u32(b),
    "remui": lambda a, b: u32(a) % u32(b),
    "maxui": lambda a, b: max(u32(a), u32(b)),
    "cmpi sgt,": operator.gt,
    "cmpi ule,": lambda a, b: u32(a) <= u32(b),
}
FLOAT_OPS = {
    **{"addf": np.add, "divf": np.divide, "maximumf": np.maximum, "minnumf": np.fmin, "cmpf oge,": operator.ge},
    "cmpf ult,": lambda a, b: not a >= b,
    "cmpf one,": lambda a, b: a < b or a > b,
    "cmpf uno,": lambda a, b: np.isnan(a) or np.isnan(b),
}


def table(ops, type):
    """A kernel that stores each op's result on two scalars."""
    lines = []
    for at, op in enumerate(ops):
        lines += [f"%r{at} = arith.{op} %a, %b : {type}", f"%at{at} = arith.constant {at} : index"]
        widen = f"arith.{'extui' if type == 'i32' else 'uitofp'} %r{at} : i1 to {type}"
        lines += [f"%w{at} = {widen}"] * ("cmp" in op)
        lines += [f"pto.store_scalar %{'w' if 'cmp' in op else 'r'}{at}, %p[%at{at}] : !pto.ptr<{type}>, {type}"]
    return module(function("table", f"%p: !pto.ptr<{type}>, %a: {type}, %b: {type}", "\n".join(lines)))


@BOTH
def test_integers(tmp_path, backend):
    text = table(INTEGER_OPS, "i32")
    kernel, found = loaded(tmp_path, text), np.zeros(len(INTEGER_OPS), np.uint32)
    for a, b in itertools.product((7, -7, 6, -1, 2**31 - 1, -(2**31)), (2, -2, -1, 7, 2**31 - 1)):
        kernel.run(found, a, b, backend=backend)
        assert found.tolist() == [u32(op(a, b)) for op in INTEGER_OPS.values()], (a, b)
    with pytest.raises(ptokit.KernelError, match="divsi divides by zero") as caught:
        kernel.run(found, 1, 0, backend=backend)
    assert caught.value.location.line == line_of(text, "arith.divsi")


@BOTH
def test_floats(tmp_path, backend):
    kernel, found = loaded(tmp_path, table(FLOAT_OPS, "f32")), np.zeros(len(FLOAT_OPS), np.float32)
    for a, b in itertools.product((0.1, -3.0, np.nan), repeat=2):
        kernel.run(found, a, b, backend=backend)
        np.testing.assert_array_equal(found, [op(np.float32(a), np.float32(b)) for op in FLOAT_OPS.values()])


@BOTH
def test_a_narrow_float_is_rounded(tmp_path, backend):
    body = """%wide = arith.extf %a : f16 to f32
        pto.store_scalar %wide, %p[%c0] : !pto.ptr<f32>, f32"""
    kernel, found = loaded(tmp_path, module(function("half", "%p: !pto.ptr<f32>, %a: f16", body))), np.zeros(1, "f4")
    kernel.run(found, 0.1, backend=backend)
    assert found[0] == np.float16(0.1)


@BOTH
def test_calls_while_loops_and_local_arrays(tmp_path, backend):
    step = """func.func private @step(%n: index) -> index {
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %c3 = arith.constant 0x3 : index
        %odd = arith.index_cast %n : index to i1
        %next = scf.if %odd -> (index) {
          %tripled = arith.muli %n, %c3 : index
          %more = arith.addi %tripled, %c1 : index
          scf.yield %more : index
        } else {
          %half = arith.divsi %n, %c2 : index
          scf.yield %half : index
        }
        return %next : index
    }"""
    body = """%counts = pto.declare_local_array -> !pto.local_array<4xindex>
        scf.for %i = %c0 to %c4 step %c1 {
          pto.local_array_set %counts[%i], %c0 : !pto.local_array<4xindex>, index
        }
        %last = scf.while (%n = %start) : (index) -> index {
          %more = arith.cmpi ne, %n, %c1 : index
          scf.condition(%more) %n : index
        } do {
        ^bb0(%m: index):
          %bin = arith.remsi %m, %c4 : index
          %seen = pto.local_array_get %counts[%bin] : !pto.local_array<4xindex> -> index
          %now = arith.addi %seen, %c1 : index
          pto.local_array_set %counts[%bin], %now : !pto.local_array<4xindex>, index
          %after = func.call @step(%m) : (index) -> index
          scf.yield %after : index
        }
        scf.for %i = %c0 to %c4 step %c1 {
          %count = pto.local_array_get %counts[%i] : !pto.local_array<4xindex> -> index
          pto.store_scalar %count, %p[%i] : !pto.ptr<i64>, i64
        }"""
    found, visited = np.zeros(4, np.int64), [27]
    while visited[-1] != 1:
        visited.append(3 * visited[-1] + 1 if visited[-1] % 2 else visited[-1] // 2)
    text = module(function("collatz", "%p: !pto.ptr<i64>, %start: index", body), step)
    loaded(tmp_path, text).run(found, 27, backend=backend)
    np.testing.assert_array_equal(found, np.bincount(np.array(visited[:-1]) % 4))
