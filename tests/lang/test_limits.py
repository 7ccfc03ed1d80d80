"""What would unroll for ever, or fill memory when compiling, is refused."""

import itertools

import pytest
from support.scalar_functions import results

from ptokit import KernelError
from ptokit.lang import limits


def nested(a, b):
    for i in tuple(range(100)):
        for j in tuple(range(100)):
            a += i * j
    return a


def never_left(a, b):
    for i in itertools.count():
        if i == a:
            return b


def doubling(a, depth):
    return doubling(a, depth - 1) + doubling(a + 1, depth - 1) if depth else a


def naturals():
    number = 0
    while True:
        yield (number := number + 1)


def growing(a, b):
    values = [a]
    for _ in tuple(range(60)):
        values += values


@pytest.mark.parametrize(
    "function",
    [
        nested,
        never_left,
        growing,
        lambda a, b: doubling(a, 30),
        lambda a, b: sum([a * i * j for i in range(1000) for j in range(1000)]),
        lambda a, b: len(list(itertools.cycle("ab"))),
        lambda a, b: len(sorted(naturals())),
        lambda a, b: next(itertools.islice(itertools.count(), 10**12, None)),
        lambda a, b: len(list(itertools.product(range(10**9), repeat=2))),
        lambda a, b: len(tuple(range(10**30))),
        lambda a, b: sum(range(10**12)),
        lambda a, b: len((a,) * 10**12),
        lambda a, b: len("ab" * 10**12),
        lambda a, b: 10**10**10 % 7,
    ],
)
def test_it_is_refused_with_the_limit(function, monkeypatch):
    monkeypatch.setattr(limits, "MOST_STATEMENTS", 1000)
    monkeypatch.setattr(limits, "MOST_STEPS", 1000)
    with pytest.raises(KernelError, match="the limit") as caught:
        results(function)
    assert caught.value.location.file == __file__


def test_a_long_table_may_be_left_early():
    def first_few(a, b):
        for i in tuple(range(10**5)):
            if i == 3:
                break
            a += i
        return a

    assert results(first_few, pairs=[(1, 0)]) == [4]
