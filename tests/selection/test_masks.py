"""Missing elements take no part: each row gives what its valid elements alone would."""

import numpy as np
import pytest
from support.selection import assert_same, expected_best, expected_ranks, is_nan, make_rows, worst_value

from ptokit.backends.device import CPU
from ptokit.selection import calls
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Ranks
from ptokit.selection.targets.cpu import batches
from ptokit.selection.targets.cpu.nans import count_nans

each_input = pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 20, 9), np.float32), ((1, 5, 9000), np.float32), ((2, 3, 300), np.int64)]
)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH", 1000)


def masked_rows(shape, dtype):
    """Rows that tie with the worst value, from wholly missing ones to whole ones."""
    rng = np.random.default_rng(shape[2])
    shares = np.resize([0, 1, 0.5, 0.1, 0.9], shape[:2])
    return make_rows(rng, "special", shape, dtype), np.asfortranarray(rng.random(shape) < shares[..., None])


def row_by_row(x, valid, count, descending, of_row):
    values = np.full((*x.shape[:2], count), worst_value(x.dtype, descending), x.dtype)
    indices = np.full(values.shape, -1)
    for at in np.ndindex(x.shape[:2]):
        (positions,) = valid[at].nonzero()
        found, columns = of_row(x[at][positions])
        values[at][: found.size], indices[at][: found.size] = found, positions[columns]
    return values, indices


@pytest.mark.sampled
@each_input
@pytest.mark.parametrize("goal", [Best(7, True), Best(7, ordered=False)], ids=["largest", "unsorted"])
def test_the_best_within_lengths(shape, dtype, goal):
    x, valid = masked_rows(shape, dtype)
    lengths = np.random.default_rng(0).integers(0, shape[2] + 1, shape[:2])
    counted = valid & (np.arange(shape[2]) < lengths[..., None])
    expected = row_by_row(
        x, counted, 7, goal.descending, lambda row: expected_best(row, goal._replace(k=min(7, row.size)))
    )
    assert_same(calls.along(CPU, goal, x, 2, 7, lengths, valid), expected)


@each_input
def test_a_sort_puts_them_last(shape, dtype):
    (x, valid), n = masked_rows(shape, dtype), shape[2]
    values, indices = row_by_row(x, valid, n, False, lambda row: expected_best(row, Best(row.size)))
    indices[indices < 0] = np.nonzero(~valid)[2]
    assert_same(calls.along(CPU, Best(n), x, 2, n, valid=valid, missing_last=True), (values, indices))


@pytest.mark.sampled
@each_input
@pytest.mark.parametrize("nans", Nans)
def test_ranks_count_the_others(shape, dtype, nans):
    x, valid = masked_rows(shape, dtype)

    def of_row(row):
        replaced = row.size and (nans is Nans.MEDIAN_OF_REST or (nans is Nans.PROPAGATE and is_nan(row).any()))
        return expected_ranks(row, [min(3, row.size - 1)], nans) if replaced or row.size > 3 else (row[:0], [])

    values, indices = row_by_row(x, valid, 1, False, of_row)
    assert_same(calls.along(CPU, Ranks(1, nans), x, 2, 1, np.array([[[3]]]), valid), (values, indices))
    alone = calls.order_statistics(CPU, x, np.array([[[3]]]), Ranks(1, nans, False), valid)
    np.testing.assert_array_equal(alone[0], values[..., 0])
    np.testing.assert_array_equal(count_nans(CPU, x, 2, valid), (is_nan(x) & valid).sum(2))
