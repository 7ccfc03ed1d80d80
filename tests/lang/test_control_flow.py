"""Scalar code means in a kernel what it means in Python."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

import ptokit.lang as pto

BACKENDS = ["sim", "cpu"]


def arithmetic(a, b):
    quotient = a // b if b else 0
    remainder = a % b if b != 0 else -1
    return quotient * 1000 + remainder + (a ^ b) - (~a & b | 3) + (a << 3) + (a >> 1) + abs(a) + a**2 - -b


def floats(a, b):
    total = 0
    for i in range(1, 5):
        total += a / i
    return int(total) + math.floor(b / 2) + math.ceil(b / 4) + round(a / 2) + int(math.sqrt(abs(a)))


def logic(a, b):
    return (a and b) + (a or b) * 10 + (not a) * 100 + (0 < a <= b != 7) * 1000 + (a in (2, b)) + (b not in [0, 3])


def extremes(a, b):
    return min(a, b, 2) * 100 + max([a, b]) + sum((a, b, 1)) + any([a > 2, b > 2]) + all([a, b]) + a.bit_length()


def swapping(a, b):
    for _ in range(5):
        a, b = b, a + b
    return a * 7 + b


def stepping(a, b):
    total, i = 0, -1
    for i in range(a, 3 * b, b or 1):
        if i % 3 == 0:
            continue
        if i > 12:
            break
        total += i
    return total * 100 + i


def collatz(a, b):
    steps, n = 0, abs(a * b) + 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def first_divisor(n, start=2):
    for candidate in range(start, n):
        for unit in (1, -1):
            if n % (unit * candidate) == 0:
                return candidate, True
    return n, False


def early_returns(a, b):
    divisor, found = first_divisor(abs(a * b) + 2)
    return divisor if found else -first_divisor(abs(a) + 9, start=3)[0]


def unrolled(a, b):
    total = 0
    for at, weight in enumerate((3, 5, 7, 11)):
        if at == a:
            continue
        if weight > 2 * b + 8:
            break
        total += weight
    return total + sum([a * i for i in range(3) if i != 1])


class Span(NamedTuple):
    low: int
    high: int

    @property
    def length(self):
        return self.high - self.low

    def widened(self, by):
        return Span(self.low - by, self.high + by)


def records(a, b):
    span = Span(a, b)
    while span.length < 20:
        span = span.widened(3)
    first, *rest = span.low, span.high, 4
    return first * 100 + rest[0] + rest[1]


def closures(a, b):
    def scaled(x, by=2):
        return x * by + a

    steps = []
    for value in (a, b):
        steps.append((lambda x: scaled(x) - b)(value))
    return scaled(steps[0], by=steps[1])


@pto.kernel
def apply(out: pto.Tensor, pairs: pto.Tensor, function: pto.Const):
    for i in range(pairs.shape[0]):
        out[i] = function(pairs[i, 0], pairs[i, 1])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function",
    [arithmetic, floats, logic, extremes, swapping, stepping, collatz, early_returns, unrolled, records, closures],
)
def test_scalar_code_agrees_with_python(function, backend):
    pairs = list(itertools.product([-7, -1, 0, 1, 2, 3, 7, 10], repeat=2))
    out = np.zeros(len(pairs), np.int64)
    apply.run(out, np.array(pairs), function, backend=backend)
    assert out.tolist() == [function(a, b) for a, b in pairs]


@pytest.mark.parametrize("backend", BACKENDS)
def test_loops_near_the_limits_of_int64_end(backend):
    def rounds(start, step):
        count = 0
        for _ in range(start, 2**63 - 1 if step > 0 else -(2**63), step):
            count += 1
        return count

    pairs = [(2**63 - 10, 4), (-(2**63) + 10, -4), (-(2**63), 2**62), (5, -(2**63))]
    out = np.zeros(len(pairs), np.int64)
    apply.run(out, np.array(pairs), rounds, backend=backend)
    assert out.tolist() == [rounds(*pair) for pair in pairs]


@pytest.mark.parametrize("backend", BACKENDS)
def test_unsigned_elements_compare_exactly_with_signed_numbers(backend):
    @pto.kernel
    def compare(out: pto.Tensor, x: pto.Tensor, number: int):
        for i in range(x.shape[0]):
            out[i] = (x[i] > number) + 2 * (x[i] == number) + 4 * (number >= x[i])

    x, out = np.array([0, 5, 2**63, 2**64 - 1], np.uint64), np.zeros(4, np.int64)
    for number in (-1, 5):
        compare.run(out, x, number, backend=backend)
        assert out.tolist() == [(v > number) + 2 * (v == number) + 4 * (number >= v) for v in x.tolist()]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_branch_on_a_constant_is_never_compiled(backend):
    @pto.kernel
    def choose(out: pto.Tensor, mode: pto.Const):
        if mode == "known":
            out[0] = len({"a": 1, f"{mode}!": 2}) + np.dtype(out.dtype).itemsize
        else:
            out[0] = no_such_name  # noqa: F821

    out = np.zeros(1, np.int32)
    choose.run(out, "known", backend=backend)
    assert out[0] == 6
