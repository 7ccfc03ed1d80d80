"""What Python may compute when compiling gives Python's answer, and the rest is refused at its line."""

import collections
import contextlib
import copy
import dataclasses
import enum
import fractions
import functools
import heapq
import itertools
import logging
import math
import operator
import os
import random
import re
import time
import types
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from support.scalar_functions import PAIRS, collector, results

import ptokit.lang as pto
from ptokit import KernelError

AGREEING, agrees = collector()
LOG = logging.getLogger(__name__)
VERBOSE = False
TABLE = np.arange(12).reshape(3, 4)
WEIGHTS = {"a": 2, "b": 3}
SEEN, STATE, NUMBERS = [], types.SimpleNamespace(count=0), itertools.count()
RNG = np.random.default_rng(0)


class Cursor:
    def __init__(self, at=0):
        self.at = at

    def step(self):
        self.at += 1
        return self.at

    def save(self):
        with open("cursor.txt", "w") as file:
            file.write(str(self.at))


class Mode(enum.Flag):
    FAST = 1
    EXACT = 2

    @property
    def cost(self):
        return 10 * self.value


@dataclasses.dataclass(frozen=True, order=True)
class Block:
    rows: int
    cols: int = 4
    tags: tuple = dataclasses.field(default_factory=tuple)

    @functools.cached_property
    def size(self):
        return self.rows * self.cols


def primes_below(limit):
    """Python that no kernel may contain, but that is pure."""
    found, candidate = [], 2

    def keep():
        nonlocal found
        found = [*found, candidate]

    while candidate < limit:
        for prime in found:
            if candidate % prime == 0:
                break
        else:
            with contextlib.suppress(ValueError):
                keep()
        candidate += 1
    try:
        return tuple(found)
    finally:
        del limit


@functools.singledispatch
def doubled(value):
    return 2 * value


def powers(count):
    """It may log, so it is inlined, and its loops must still run when compiling."""
    import numpy

    if VERBOSE:
        LOG.info("making %d powers", count)
    values = []
    for exponent in range(count):
        values.append(int(numpy.exp2(exponent)))
    while len(values) < 4:
        values.append(0)
    return values


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@agrees()
def pure_functions(a, b):
    shape = (len(primes_below(30)), powers(3)[2])
    return a * size_of(shape) + fibonacci(80) % 1000 + doubled(3) + sum(powers(5)) * b


def size_of(shape, xp=np):
    return int(xp.prod(shape))


@agrees()
def libraries(a, b):
    numbers = int(TABLE.T[1:, 1].sum() + np.linalg.norm([3, 4]) + np.iinfo(np.int8).max + TABLE[2, 1] + TABLE.shape[0])
    texts = len(re.sub("a+", "b", "baaad")) + int("".join(sorted(str(n) for n in (3, 1)))) + len(f"{math.pi:.3f}")
    ratio = fractions.Fraction(3, 4) * 8
    groups = [len(list(group)) for _, group in itertools.groupby("aabccc")]
    common = collections.Counter("hello").most_common(1)[0][1] + ml_dtypes.finfo(ml_dtypes.bfloat16).nmant
    running = list(itertools.accumulate((1, 2, 3), operator.mul))[-1] + max(WEIGHTS.values())
    return a * numbers + b * texts + int(ratio) + groups[2] + common + running + len(os.environ.get("NO_SUCH", "ab"))


@agrees()
def records_and_enums(a, b):
    block = dataclasses.replace(min(Block(3), Block(2, 5)), rows=7)
    mode = ~Mode.FAST | Mode(1)
    return a * block.size + b * mode.cost + (block == Block(7, 5)) + len(Mode) + (Mode.FAST in mode) + len(repr(block))


@agrees()
def objects_change_in_straight_code(a, b):
    cursor, heap, table = Cursor(5), [], np.zeros(3, np.int64)
    other, row = copy.copy(cursor), table[1:]
    for value in (4, 1, 3):
        heapq.heappush(heap, value + cursor.step())
    cursor.at += 100
    table += 2
    row[0] = 7
    return a * cursor.at + b * heapq.heappop(heap) + other.step() + int(table.sum())


@agrees()
def objects_made_in_a_loop(a, b):
    total = 0
    for i in range(a):
        cursor, numbers = Cursor(i), iter((1, 2, b))
        total += cursor.step() + cursor.step() + next(numbers) + 10 * sum(numbers)
    return total


class Scaled(Cursor):
    def __init__(self, at, scale):
        super().__init__(at)
        self.__scale = scale

    def step(self):
        return super().step() * self.__scale

    def __getitem__(self, index):
        return self.at + index

    def __bool__(self):
        return self.at > 2


@agrees()
def objects_hold_run_time_values(a, b):
    scaled = Scaled(a, b)
    return scaled.step() + 10 * scaled[b] + (100 if scaled else 0)


class Vector(NamedTuple):
    x: int
    y: int

    def __add__(self, other):
        return Vector(self.x + other.x, self.y // (abs(other.y) + 1))

    def __rmul__(self, factor):
        return Vector(self.x * factor, self.y * factor)

    def __eq__(self, other):
        return self.x == other.x


@agrees()
def operators_of_records(a, b):
    total = Vector(a, 7) + b * Vector(1, 2)
    return total.x * 100 + total._replace(x=0).y + 1000 * (total == Vector(2, 99))


@agrees()
def closures_bind_late(a, b):
    adders = [lambda x: x + i for i in range(3)]  # noqa: B023
    i, offset = 50, a

    def shifted(x):
        return x + offset

    for _ in range(b):
        offset = shifted(1)
    return adders[0](a) + i + shifted(0)


def reader_of_the_last(a):
    last = 1

    def read():
        return last

    if a > 0:
        return read
    last = 2
    return read


@agrees()
def a_closure_outlives_an_early_return(a, b):
    return reader_of_the_last(a)()


@agrees()
def iterators_are_shared_and_used_up(a, b):
    numbers = iter((a, b, 3, 4, 5, 6, 7))
    first, pairs = next(numbers), zip(numbers, numbers, strict=False)
    (second, third), rest = next(pairs), list(itertools.islice(numbers, 2))
    for value in numbers:
        first += value
        break
    return first + 10 * second + 100 * third + 1000 * sum(rest) + next(numbers) + next(numbers, -1)


@agrees()
def endless_iterators_that_are_left(a, b):
    total = 0
    for at, weight in zip(itertools.count(1), itertools.cycle((a, b))):
        if at > 5:
            break
        total += at * weight
    return total + functools.reduce(lambda x, y: x * 2 + y, (a, b, 1)) + sum(map(operator.mul, (a, b), (2, 3)))


@agrees()
def a_list_is_iterated_as_it_grows(a, b):
    values, total = [a, b], 0
    for value in values:
        if len(values) < 5:
            values.append(value + 1)
        total = total * 3 + value
    return total


@agrees()
def identity_where_it_is_known(a, b):
    values = [a]
    same = values
    return (a is None) + 2 * (same is values) + 4 * (values[:] is not values) + 8 * (a == None) + 16 * (type(a) is int)  # noqa: E711


@agrees()
def more_ways_to_arrange_run_time_values(a, b):
    block, total = Block(a, cols=b), next((i for i in (1, 2, 3) if i > a), -1)
    for i, j in np.ndindex(2, 2):
        total += (a, b)[i] * j
    return block.rows * block.cols + len(block.tags) + 10 * sorted([(2, a), (1, b)], key=lambda p: p[0])[0][1] + total


def signs(count):
    rng, drawn = np.random.default_rng(seed=3), []
    for _ in range(count):
        drawn.append(int(rng.choice([-1, 1])))
    return drawn


@agrees()
def seeded_generators(a, b):
    rng, order = random.Random(1), [1, 2, 3]
    rng.shuffle(order)
    return (
        sum(sign * a for sign in signs(5))
        + rng.randrange(100) * b
        + order[0]
        + int(np.random.RandomState(2).rand() * 99)
    )


@pytest.mark.parametrize("function", AGREEING)
def test_it_agrees_with_python(function):
    assert results(function) == [function(a, b) for a, b in PAIRS]


ONCE = "not known to depend on its arguments alone"
OUTSIDE = "made outside the kernel"
SKIPPED = "may skip or repeat this line"


def noise():
    return random.random()  # here


class Clock:
    @property
    def now(self):
        return time.time()  # here

    def __add__(self, other):
        return os.getpid()  # here


CLOCK = Clock()


def note(value):
    SEEN.append(value)  # here


def count():
    STATE.count += 1  # here


def with_a_default(values=[]):  # noqa: B006
    values.append(1)  # here
    return len(values)


def count_globally():
    global VERBOSE  # here
    VERBOSE = True


def branching(a, b):
    cursor = Cursor()
    if a:
        cursor.at = 1  # here
    return cursor.at


def looping(a, b):
    numbers = iter((1, 2, 3))
    for _ in range(a):
        b += next(numbers)  # here
    return b


def stepping_in_a_branch(a, b):
    numbers = iter((1, 2, 3))
    if a:
        b += next(numbers)
    return b + next(numbers)  # here


def resuming(a, b):
    numbers = iter((1, 2, 3))
    for number in numbers:
        if number == a:
            break
    return next(numbers, 0)  # here


def grown_unless(a):
    values = []
    if a:
        return values
    values.append(1)
    return values


def changing_after_a_break(a, b):
    while True:
        values = []
        if a > b:
            break
        values.append(1)
        a += 1
    return len(values)  # here


def changing_an_array_in_a_loop(a, b):
    table = np.zeros(2)
    for _ in range(a):
        np.add(table, 1, out=table)  # here
    return int(table[0])


def changing_a_view(a, b):
    row = TABLE[1]
    row += 1  # here


def changing_what_a_helper_passed_on(a, b):
    (SEEN or passed_on(SEEN)).append(1)  # here


def passed_on(value):
    return value


def reading_too_early(a, b):
    def inner():
        a = a + 1  # noqa: F823  # here
        return a

    return inner()


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda a, b: noise(), ONCE),
        (lambda a, b: RNG.integers(5), ONCE),  # here
        (lambda a, b: np.random.rand(), ONCE),  # here
        (lambda a, b: np.random.default_rng().random(), "needs a constant seed"),  # here
        (lambda a, b: np.load("table.npy")[0], ONCE),  # here
        (lambda a, b: eval("VERBOSE"), ONCE),  # here
        (lambda a, b: globals()["VERBOSE"], ONCE),  # here
        (lambda a, b: max((1, 2), key=functools.partial(random.uniform, 0)), ONCE),  # here
        (lambda a, b: CLOCK.now, ONCE),
        (lambda a, b: CLOCK + 1, ONCE),
        (lambda a, b: note(1), OUTSIDE),
        (lambda a, b: count(), OUTSIDE),
        (lambda a, b: with_a_default(), OUTSIDE),
        (lambda a, b: count_globally(), "cannot contain `global`"),
        (lambda a, b: next(NUMBERS), OUTSIDE),  # here
        (lambda a, b: sum(itertools.islice(NUMBERS, 2)), OUTSIDE),  # here
        (lambda a, b: setattr(STATE, "count", 5), OUTSIDE),  # here
        (lambda a, b: TABLE.fill(0), OUTSIDE),  # here
        (lambda a, b: heapq.heappush(SEEN, 0), OUTSIDE),  # here
        (changing_a_view, OUTSIDE),
        (changing_what_a_helper_passed_on, OUTSIDE),
        (branching, SKIPPED),
        (changing_an_array_in_a_loop, SKIPPED),
        (looping, "how far this iterator has got"),
        (stepping_in_a_branch, "how far this iterator has got"),
        (resuming, "how far this iterator has got"),
        (lambda a, b: len(grown_unless(a)), "after a run-time jump"),  # here
        (changing_after_a_break, "after a run-time jump"),
        (reading_too_early, "give it a value before"),
        (lambda a, b: (a > 0) is False, "use =="),  # here
        (lambda a, b: a is b, "use =="),  # here
        (lambda a, b: len({a, b}), "a set cannot tell"),  # here
        (lambda a, b: len({value % 2 for value in (a, b)}), "a set cannot tell"),  # here
        (lambda a, b: len(frozenset(iter((a, b)))), "a set cannot tell"),  # here
        (lambda a, b: len(dict(zip((a, b), "xy", strict=True))), "known when compiling"),  # here
        (lambda a, b: len(dict.fromkeys((a, b))), "cannot take run-time values"),  # here
        (lambda a, b: sorted(value for value in (a, b))[0], "cannot take run-time values"),  # here
        (lambda a, b: len(list(itertools.groupby((1, 2), lambda _: a))), "cannot take run-time values"),  # here
    ],
)
def test_it_is_refused_and_nothing_has_changed(function, advice):
    with pytest.raises(KernelError, match=advice) as caught:
        results(function)
    assert caught.value.location.text.endswith("# here")
    assert (SEEN, STATE.count, VERBOSE, repr(NUMBERS), TABLE.sum()) == ([], 0, False, "count(0)", 66)
    assert with_a_default.__defaults__ == ([],)


def test_a_helper_that_can_neither_run_nor_be_inlined_says_why():
    def careful():
        try:
            return os.getpid()
        except OSError:
            return 0

    with pytest.raises(KernelError, match=r"cannot contain `try`.*\ncareful is inlined.*getpid is not known"):
        results(lambda a, b: careful())


def test_a_cached_function_may_do_anything():
    drawn = functools.cache(random.random)
    assert results(lambda a, b: int(drawn() * 2**50)) == [int(drawn() * 2**50)] * len(PAIRS)


@pytest.mark.slow
def test_scipys_distributions_and_solvers_run_but_do_not_draw():
    stats, integrate, optimize = (pytest.importorskip(f"scipy.{name}") for name in ("stats", "integrate", "optimize"))
    wide = stats.norm(0, 2)

    def level():
        return stats.norm.ppf(0.3) + wide.cdf(1) + stats.binom.pmf(1, 4, 0.5)

    def function(a, b):
        solved = integrate.quad(math.sin, 0, 1)[0] + optimize.brentq(math.cos, 0, 3)
        return a + level() + stats.t(3).ppf(0.9) + solved

    assert results(function, gives=float) == [function(a, b) for a, b in PAIRS]
    for draw in (lambda: stats.norm.rvs(), lambda: wide.rvs(), lambda: stats.norm(0, 1).rvs()):
        with pytest.raises(KernelError):
            results(lambda a, b, draw=draw: a + draw(), gives=float)


def test_a_list_of_subclasses_is_refused_since_it_may_grow():
    with pytest.raises(KernelError, match=ONCE):
        results(lambda a, b: a + (lambda: len(Cursor.__subclasses__()))())


def test_objects_and_types_of_other_libraries():
    torch, special = pytest.importorskip("torch"), pytest.importorskip("scipy.special")
    layer = torch.nn.Linear(3, 5)

    def sizes(a, b):
        tile = pto.full((1, layer.weight.shape[0]), 0, torch.bfloat16).astype(torch.float32)
        return (
            tile.dtype.itemsize
            + 10 * tile.shape[1]
            + 100 * torch.finfo(torch.half).bits
            + special.comb(5, 5, exact=True)
        )

    assert results(sizes)[0] == 1655
    layer.weight = torch.nn.Parameter(torch.zeros(7, 3))
    assert results(sizes)[0] == 1675
    with pytest.raises(KernelError, match=r"cannot hold torch\.complex64"):
        results(lambda a, b: pto.Tile(torch.complex64, (1, 8)))
