"""The operators on a tile inside a kernel, against a stable sort."""

import numpy as np
import pytest
from support.selection import DTYPES, bits, expected_best, expected_ranks, make_rows, worst_value

import ptokit
import ptokit.lang as pto
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best

CAPACITY = (4, 320)
CHIPS = [{"backend": "sim", "target": target, "as_exported": True} for target in ("a5", "a2a3")]
CALLS = {
    "few": (lambda t: ptokit.topk(t, 5), lambda x: expected_best(x, Best(5, True))),
    "many": (lambda t: ptokit.topk(t, 40, largest=False), lambda x: expected_best(x, Best(40))),
    "sort": (lambda t: ptokit.sort(t, descending=True), lambda x: expected_best(x, Best(x.shape[1], True))),
    "kthvalue": (lambda t: ptokit.kthvalue(t, 3), lambda x: ranked(x, 2, Nans.ORDERED)),
    "median": (lambda t: ptokit.median(t), lambda x: ranked(x, (x.shape[1] - 1) // 2, Nans.PROPAGATE)),
    "nanmedian": (lambda t: ptokit.nanmedian(t, axis=1), lambda x: ranked(x, 0, Nans.MEDIAN_OF_REST)),
}


def ranked(x, rank, nans):
    if 0 <= rank < x.shape[1]:
        return expected_ranks(x, [rank], nans)
    return np.full((len(x), 1), worst_value(x.dtype, False), x.dtype), np.full((len(x), 1), -1)


@pto.kernel
def on_a_tile(values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, call: pto.Const, capacity: pto.Const = CAPACITY):
    found = call(pto.load(x, capacity))
    pto.store(values, found.values)
    pto.store(indices, found.indices)


def assert_gives(expected, kernel, *arguments, **launch):
    values, indices = np.zeros_like(expected[0]), np.full(expected[1].shape, -7, np.int32)
    kernel.run(values, indices, *arguments, **launch)
    np.testing.assert_array_equal(indices, expected[1])
    np.testing.assert_array_equal(bits(values), bits(expected[0]))


def check(name, dtype, shapes=((4, 320), (3, 200), (1, 2), (2, 0), (0, 9)), **launch):
    rng, (call, reference) = np.random.default_rng(0), CALLS[name]
    for shape in shapes:
        for pattern in ("bits", "special"):
            x = make_rows(rng, pattern, shape, dtype)
            assert_gives(reference(x), on_a_tile, x, call, **launch)


@pytest.mark.sampled
@pytest.mark.parametrize("name", CALLS)
def test_on_the_cpu(name):
    check(name, np.float32)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type(dtype):
    for name in ("few", "nanmedian"):
        check(name, dtype, ((3, 200),), backend="sim")


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_on_the_cpu(dtype):
    for name in CALLS:
        check(name, dtype)


@pytest.mark.sampled
@pytest.mark.parametrize("launch", CHIPS, ids=["a5", "a2a3"])
@pytest.mark.parametrize("name", ["few", "many", "median"])
def test_on_the_chips(name, launch):
    check(name, np.float32, ((3, 200), (1, 2)), **launch)


@pytest.mark.slow
@pytest.mark.parametrize("launch", CHIPS, ids=["a5", "a2a3"])
@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.itemsize < 8], ids=str)
def test_every_type_on_the_chips(dtype, launch):
    for name in CALLS:
        check(name, dtype, **launch)


@pytest.mark.parametrize("k", [5, 40])
def test_a_length_for_each_row(k):
    @pto.kernel
    def ragged(values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, lengths: pto.Tensor):
        values[:], indices[:] = ptokit.topk(pto.load(x, CAPACITY), k, lengths=pto.load(lengths, (4, 1)))

    x, lengths = make_rows(np.random.default_rng(1), "special", (4, 90), np.float32), np.array([90, 0, 3, 50])
    assert_gives(expected_best(x, Best(k, True), lengths), ragged, x, lengths, backend="sim")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: ptokit.topk(t, 321), "k must be an integer from 0 to 320"),
        (lambda t: ptokit.topk(t, t.valid_cols), "known when compiling"),
        (lambda t: ptokit.kthvalue(t, 0), "from 1 to 320"),
        (lambda t: ptokit.sort(t, axis=0), "transpose it"),
        (lambda t: ptokit.median(t, backend="cpu"), "backend= has no meaning"),
    ],
)
def test_a_bad_call_names_its_cause(call, message):
    x = np.zeros((4, 9), np.float32)
    with pytest.raises(ptokit.KernelError, match=message):
        on_a_tile.run(x.copy(), x.astype(np.int32), x, call, backend="sim")
