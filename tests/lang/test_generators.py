"""Helpers with `yield` and generator expressions, against Python's own."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from support.scalar_functions import PAIRS, apply, collector, results

import ptokit.lang as pto
from ptokit import KernelError, ir

AGREEING, agrees = collector()
REFUSED, refused = collector()


def blocks(n, size):
    for start in range(0, n, size):
        yield start, min(size, n - start)


def odd_below(n):
    at = 0
    while True:
        at += 1
        if at >= n:
            return
        if at % 2 == 0:
            continue
        yield at


def twice_each(items):
    for item in items:
        yield item
        if item > 4:
            yield -item


def both(a, b):
    yield from odd_below(a)
    yield 100
    yield from range(b)


def pair(a, b):
    yield a
    yield a + b


class Span(NamedTuple):
    low: int
    high: int

    def halves(self):
        middle = (self.low + self.high) // 2
        for low, high in ((self.low, middle), (middle, self.high)):
            if low < high:
                yield Span(low, high)

    def __iter__(self):
        yield from range(self.low, self.high)


@agrees()
def a_run_time_loop(a, b):
    total = 0
    for start, count in blocks(a + 10, abs(b) + 1):
        total = total * 3 + start * count
    return total


@agrees()
def jumps_in_the_consumer(a, b):
    total, last = 0, -1
    for last in twice_each(odd_below(a + 12)):
        if last == b:
            continue
        if last == -7 - 2 * b:
            break
        if total > 150:
            return -total
        total = total * 2 + last
    return total * 100 + last


@agrees()
def nested_and_in_turn(a, b):
    total = 0
    for outer in both(a + 4, b):
        for inner in both(b + 3, 2):
            if inner > outer:
                break
            total += outer ^ inner
    for again in odd_below(total % 9):
        total += again
    return total


@agrees()
def through_built_ins(a, b):
    total = 0
    for at, (start, count) in enumerate(blocks(a + 9, 2), b):
        total += at * start + count
    for left, value, right in zip(range(b), both(a, 2), range(50, 0, -7), strict=False):
        total = total * 2 + left + value + right
    for at, value in enumerate(reversed(range(a, 9, 2))):
        total += at * value
    for value in itertools.chain(map(abs, filter(lambda v: v != 1, range(a, b))), (5, 6)):
        total = total * 3 % 1009 + value
    return total


@agrees()
def reduced(a, b):
    found = any(value == b for value in odd_below(a + 5)) + 2 * all(value < 3 for value in range(b + 1))
    least = min((value * (value - 3) for value in range(a, b)), default=99) + max(both(a, b))
    squares = sum(value * value for value in range(a + 3) if value != b)
    return found + 4 * (b in odd_below(a + 4)) + 10 * least + 1000 * squares + math.prod(odd_below(a + 5))


@agrees()
def it_sees_the_consumers_changes(a, b):
    limit, total = a + 5, 0

    def up_to_the_limit():
        at = 0
        while at < limit:
            yield at
            at += 1

    for value in up_to_the_limit():
        limit -= value % 2
        total += value + b
    return total * 100 + limit


@agrees()
def methods_of_records(a, b):
    total = 0
    for half in Span(a, b + 4).halves():
        for value in half:
            total = total * 2 + value * half.high
    return total


@agrees()
def one_item_at_a_time(a, b):
    first, second = pair(a, b)
    items = pair(b, 1)
    head = next(items)
    return first + 10 * second + 100 * head + sum(x * y for x, y in zip(items, pair(a, a), strict=False))


@agrees()
def used_up(a, b):
    items, firsts = odd_below(a + 6), (value for value in (a, b))
    return sum(items) + 10 * sum(items) + 100 * sum(firsts) + 1000 * sum(firsts)


@agrees()
def evaluated_late(a, b):
    scale = 1
    scaled = (scale * value for value in (a, b))
    scale = 5
    return sum(scaled) + any(7 // value > 0 for value in (1, a))


def comparisons(n):
    for first in range(n):
        try:
            yield first, (1, 2, 0)[first]
        except IndexError:
            return


@agrees()
def constant_items_are_known_where_they_must_be(a, b):
    values = [a, b, 1]
    for low, high in comparisons(5):
        values[low], values[high] = min(values[low], values[high]), max(values[low], values[high])
    for start, _ in blocks(3, 1):
        values[start] += start
    return values[0] * 100 + values[1] * 10 + values[2]


@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize("function", AGREEING)
def test_it_agrees_with_python(function, backend):
    assert results(function, backend) == [function(a, b) for a, b in PAIRS]


@refused("cannot be unrolled")
def listed(a, b):
    return len(list(odd_below(a)))


@refused("cannot be unrolled")
def two_in_step(a, b):
    return sum(x * y for x, y in zip(odd_below(a), odd_below(b), strict=False))


@refused("part of the way through|depends on a run-time")
def resumed(a, b):
    items = odd_below(a)
    for _, value in enumerate(items):
        if value > b:
            break
    return sum(items)


@refused("depends on a run-time")
def made_outside_the_loop(a, b):
    items, total = odd_below(b), 0
    for _ in range(a):
        total += sum(items)
    return total


def echo(a):
    got = yield a
    yield got


@refused("gives no value")
def sent_to(a, b):
    return sum(echo(a))


def for_ever(a):
    yield a
    yield from for_ever(a + 1)


@refused("cannot recurse")
def recursing(a, b):
    return sum(for_ever(a))


@pytest.mark.parametrize(("function", "advice"), REFUSED)
def test_it_is_refused(function, advice):
    with pytest.raises(KernelError, match=advice) as caught:
        results(function)
    assert caught.value.location.file == __file__


def test_a_strict_zip_checks_the_lengths():
    def paired(a, b):
        return sum(x * y for x, y in zip(range(a), range(b), strict=True))

    assert results(paired, pairs=[(0, 0), (4, 4)]) == [0, 14]
    for pair in ((2, 3), (3, 2)):
        with pytest.raises(KernelError, match="differ in length"):
            results(paired, pairs=[pair])


def test_a_generator_of_constants_keeps_its_loop():
    def total(a, b):
        return sum(start for start, _ in enumerate(range(a))) + long_total()

    def long_total():
        found = pto.core_id()
        for start, _ in blocks(10**9, 64):
            found += start
        return found

    program, _ = apply.bind(np.zeros(1), np.zeros((1, 2), np.int64), total)
    assert sum(isinstance(step, ir.For) for step in ir.walk(program.body)) == 3


def chunks(x, capacity):
    for start, count in blocks(x.shape[0], capacity):
        yield slice(start, start + count), pto.load(x[start : start + count], capacity)


@pto.kernel
def running_maximum(out: pto.Tensor, x: pto.Tensor, stop: float):
    best = pto.full((1, 1), -np.inf, x.dtype)
    for where, tile in chunks(x, 64):
        best = pto.maximum(best, tile.max(axis=1))
        if best[0, 0] > stop:
            break
        out[where] = tile - best


@pytest.mark.parametrize("options", [{}, {"backend": "sim"}, {"backend": "sim", "target": "a5", "as_exported": True}])
def test_tiles_are_yielded_and_carried(options):
    x = np.linspace(0, 10, 300, dtype=np.float32)
    for stop, count in ((99.0, 300), (5.0, 128)):
        out = np.zeros_like(x)
        running_maximum.run(out, x, stop, **options)
        expected = x - x[np.minimum(np.arange(300) // 64 * 64 + 63, 299)]
        np.testing.assert_array_equal(out, np.where(np.arange(300) < count, expected, 0))
