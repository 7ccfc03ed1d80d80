import itertools
import math

import numpy as np
import pytest
from support.selection import assert_same, expected_best, expected_ranks, make_rows

import ptokit
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best

X = make_rows(np.random.default_rng(0), "ties", (3, 4, 2, 5), np.float32)
ONE_RANK = [
    (lambda x, **options: ptokit.kthvalue(x, 2, **options), lambda n: 1, Nans.ORDERED),
    (ptokit.median, lambda n: (n - 1) // 2, Nans.PROPAGATE),
    (ptokit.nanmedian, lambda n: 0, Nans.MEDIAN_OF_REST),
]


@pytest.mark.parametrize("axis", [0, 1, -2, 3, np.int8(1), None])
def test_axes(axis):
    rows, along = (X.reshape(-1), 0) if axis is None else (np.moveaxis(X, axis, -1), axis)
    n = rows.shape[-1]
    for result, goal in ((ptokit.topk(X, 2, axis), Best(2, True)), (ptokit.sort(X, axis), Best(n))):
        assert_same(result, [np.moveaxis(array, -1, along) for array in expected_best(rows, goal)])
    for function, rank, nans in ONE_RANK:
        expected = [array[..., 0] for array in expected_ranks(rows, [rank(n)], nans)]
        assert_same(function(X, axis=axis), expected)
        assert function(X, axis=axis, keepdims=True).indices.shape == X.argmax(axis, keepdims=True).shape


def test_repeated_small_calls_follow_their_own_arguments():
    random = np.random.default_rng(1)
    for _ in range(3):
        base = make_rows(random, "ties", (6, 200), np.float32)
        for x in (base[0, :100], base[0, ::2], base[:, :100], base[::-1, 100:]):
            for k, largest in ((3, True), (3, False), (90, True)):
                assert_same(ptokit.topk(x, k, largest=largest), expected_best(x, Best(k, largest)))
                assert_same(ptokit.kthvalue(x, k, keepdims=True), expected_ranks(x, [k - 1]))


@pytest.mark.sampled
@pytest.mark.parametrize("shape", [(), (1,), (5,), (1, 5), (5, 1), (3, 3), (3, 1, 3), (2, 2, 2, 2), (0, 4), (3, 3000)])
def test_a_repeated_call_along_any_axis(shape):
    random = np.random.default_rng(2)
    for axis, keepdims, order, _ in itertools.product([None, *range(len(shape))], (False, True), "CF", range(2)):
        x = np.array(random.permutation(math.prod(shape)).reshape(shape), np.float32, order=order)
        assert np.array_equal(ptokit.sort(x, axis).indices, np.argsort(x, axis))
        if (x.size if axis is None else shape[axis]) > 0:
            values, indices = ptokit.kthvalue(x, 1, axis, keepdims=keepdims)
            np.testing.assert_array_equal(values, x.min(axis, keepdims=keepdims), strict=True)
            np.testing.assert_array_equal(indices, x.argmin(axis, keepdims=keepdims), strict=True)


def test_a_repeated_call_on_a_list():
    for _ in range(2):
        assert_same(ptokit.topk([1.0, 3, 2.5], 2), [np.array([3.0, 2.5]), np.array([1, 2])])
        assert_same(ptokit.topk([1, 3, 2], 2), [np.array([3, 2]), np.array([1, 2])])
        assert ptokit.median([True, False, True]) == (True, 0)
    with pytest.raises(TypeError, match="mask"):
        ptokit.topk([1.0, np.ma.masked, 2.5], 2)


def test_a_repeated_call_is_still_checked():
    x = np.arange(8, dtype=np.float32)
    ptokit.topk(x, 2, 0)
    for k, axis in ((2.0, 0), (2, 0.0), ([2], 0)):
        with pytest.raises(TypeError, match="must be an integer"):
            ptokit.topk(x, k, axis)


def test_results_are_named_and_scalars_for_one_row():
    result = ptokit.median(np.float32([5, 1, 3]))
    assert result._asdict() == {"values": 3, "indices": 2}
    assert (type(result.values), type(result.indices)) == (np.float32, np.int64)


def test_arrays_with_no_axis_or_no_elements():
    scalar = np.array(7, np.float32)
    assert ptokit.sort(scalar) == ptokit.kthvalue(scalar, 1, keepdims=True) == ptokit.median(scalar, None) == (7, 0)
    assert ptokit.topk(scalar, 1).values.tolist() == [7]
    assert ptokit.topk(X, 0).indices.shape == (3, 4, 2, 0)
    assert ptokit.topk(X[:0], 2).values.shape == (0, 4, 2, 2)
    assert ptokit.median(X[:0]).values.shape == (0, 4, 2)
    assert ptokit.sort(X[..., :0]).values.shape == (3, 4, 2, 0)


def test_lengths():
    x = X[:, :, 0]
    for lengths in (np.arange(12).reshape(3, 4) % 6, [0, 1, 4, 5], 2):
        expected = expected_best(x, Best(3, True), np.broadcast_to(lengths, (3, 4)))
        assert_same(ptokit.topk(x, 3, lengths=lengths), expected)
        assert_same([a.T for a in ptokit.topk(x.T, 3, 0, lengths=np.broadcast_to(lengths, (3, 4)).T)], expected)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ptokit.topk(X, 6), ValueError, "from 0 to 5.*not 6"),
        (lambda: ptokit.topk(X, -1), ValueError, "not -1"),
        (lambda: ptokit.topk(X, 2.0), TypeError, "k must be an integer, not 2.0"),
        (lambda: ptokit.kthvalue(X, 0), ValueError, "counts from 1.*not 0"),
        (lambda: ptokit.kthvalue(X, 1 << 70), ValueError, str(1 << 70)),
        (lambda: ptokit.median(X, 4), np.exceptions.AxisError, "axis 4"),
        (lambda: ptokit.sort(X, (0, 1)), TypeError, r"axis must be an integer, not \(0, 1\)"),
        (lambda: ptokit.nanmedian(X[..., :0]), ValueError, r"\(3, 4, 2, 0\) is empty"),
        (lambda: ptokit.sort(np.zeros(3, complex)), TypeError, "complex128"),
        (lambda: ptokit.sort(np.zeros(3, "S3")), TypeError, "S3"),
        (lambda: ptokit.sort("text"), TypeError, "U4"),
        (lambda: ptokit.sort([1 << 70]), TypeError, "object"),
        (lambda: ptokit.sort(X, backend="npu"), ValueError, "not 'npu'"),
        (lambda: ptokit.topk(X, 1, lengths=6), ValueError, "from 0 to 5, not 6"),
        (lambda: ptokit.topk(X, 1, lengths=[1, -2]), ValueError, "not -2"),
        (lambda: ptokit.topk(X, 1, lengths=[1, 2, 3]), ValueError, r"shape \(3,\)"),
        (lambda: ptokit.topk(X, 1, lengths=1.5), TypeError, "float64"),
        (lambda: ptokit.set_num_threads(0), ValueError, "not 0"),
    ],
)
def test_errors_name_the_value(call, error, words):
    with pytest.raises(error, match=words):
        call()
