"""Run-time numbers keep the values that Python would give them, or the kernel says why they cannot."""

import math

import numpy as np
import pytest
from support.scalar_functions import results

import ptokit.lang as pto
from ptokit import KernelError

pytestmark = pytest.mark.parametrize("backend", ["sim", "cpu"])
BIG = 2**53


@pytest.mark.sampled
@pytest.mark.parametrize("convert", [int, round, math.floor, math.ceil, math.trunc, np.int64])
def test_a_float_without_an_int64_is_a_fault(convert, backend):
    def converted(a, b):
        return convert(a)

    fine = [-(2.0**63), 2.0**63 - 1024, -2.5, 0.75]
    assert results(converted, backend, [(a, 0) for a in fine], float) == [convert(a) for a in fine]
    for a in (math.nan, math.inf, -math.inf, 2.0**63, -(2.0**63) - 2048):
        with pytest.raises(KernelError, match="has no integer"):
            results(converted, backend, [(a, 0)], float)


def test_other_faults_that_python_has(backend):
    def unsigned_root(a, b):
        return np.uint64(a) + int(math.sqrt(b)) if math.isfinite(a) else 7

    pairs = [(2.0**64 - 2048, 0), (-0.5, 4), (math.inf, 0)]
    assert results(unsigned_root, backend, pairs, float, np.uint64) == [2**64 - 2048, 2, 7]
    for pair, advice in (((-1, 0), "beyond uint64"), ((2.0**64, 0), "beyond uint64"), ((0, -1), "no negative")):
        with pytest.raises(KernelError, match=advice):
            results(unsigned_root, backend, [pair], float, np.uint64)


def test_integers_and_floats_compare_exactly(backend):
    def order(a, b):
        return (a < float(b)) + 2 * (a == float(b)) + 4 * (float(b) <= a) + 8 * (a != float(b))

    numbers = [BIG, BIG + 1, -BIG - 1, 2**63 - 1, -(2**63), 0]
    pairs = [(a, b) for a in numbers for b in numbers]
    assert results(order, backend, pairs) == [order(*pair) for pair in pairs]


def test_an_integer_that_may_be_a_float_keeps_its_value(backend):
    def successor(a, b):
        if b:
            a = 0.5
        return int(a + 1)

    assert results(successor, backend, [(BIG - 2, 0), (BIG + 1, 1)]) == [BIG - 1, 1]
    for a in (BIG, BIG + 1, -(2**63)):
        with pytest.raises(KernelError, match=r"cannot hold exactly.*with float\(\) or int\(\)"):
            results(successor, backend, [(a, 0)])


def test_a_name_may_be_used_again_for_another_type(backend):
    def reused(a, b):
        spare, total = a, 0
        for _ in range(b):
            spare = total / 2
            total = int(spare) + 1
        return total

    assert results(reused, backend, [(BIG + 1, 3)]) == [reused(BIG + 1, 3)]


def test_an_integer_that_may_be_a_uint64_keeps_its_value(backend):
    def greatest(a, b):
        best = 0
        if b:
            best = a
        return max(best, -1) - 1

    def from_minus_one(a, b):
        best = -1
        if b:
            best = a
        return best

    assert results(greatest, backend, [(2**64 - 1, 1)], np.uint64, np.uint64) == [2**64 - 2]
    with pytest.raises(KernelError, match="which a uint64 cannot be"):
        results(greatest, backend, [(5, 0)], np.uint64)
    with pytest.raises(KernelError, match=r"`best` is a uint64 on one run-time path, and on another -1.*np.int64"):
        results(from_minus_one, backend, [(5, 1)], np.uint64)
    with pytest.raises(KernelError, match="since it is negative"):
        results(lambda a, b: (np.int64(b) - 7) % a, backend, [(5, 0)], np.uint64)


def test_a_type_that_depends_on_the_path_cannot_be_asked(backend):
    with pytest.raises(KernelError, match="type depends on a run-time branch"):
        results(lambda a, b: isinstance(a if b else a > 0, bool), backend)


def test_a_negative_valid_extent_points_to_max(backend):
    with pytest.raises(KernelError, match=r"max\(\)"):
        results(lambda a, b: pto.Tile(np.int32, (4, 8)).set_valid(a, 8) or 0, backend, [(-1, 0)])
