"""The shared kernels, from one source, on the CPU, on CUDA and as exported for each chip. Only the tuning differs."""

import numpy as np
import pytest
from support import emulator
from support.selection import assert_same, expected_best, expected_ranks, make_rows

from ptokit.backends.device import Checked
from ptokit.dtypes import I32
from ptokit.selection import band, sort, threshold
from ptokit.selection.contract import Nans
from ptokit.selection.plans import WHOLE_ROWS, Best
from ptokit.selection.tuning import Tuning

CHIPS = {"a5": 8, "a2a3": 2}  # The bits of a digit.
N, K = 1500, 20
# Tiles so small that these rows overflow the pool, and take radix rounds both on chip and over the whole row.
SIZES = {"chunk": 128, "few": 64, "capacity": threshold.capacity_for(64, 128)}


@pytest.fixture(params=["cpu", "cuda", "a5", "a2a3"])
def target(request):
    """A device, and its tuning."""
    name = request.param
    if name in CHIPS:
        yield Checked("sim", target=name, as_exported=True), Tuning(**SIZES, digit_bits=CHIPS[name], narrowest=I32)
    elif name == "cpu":
        yield Checked(name), Tuning(**SIZES)
    elif reason := emulator.why_no_emulator():
        pytest.skip(reason)
    else:
        with emulator.emulated():
            yield Checked(name), Tuning(**SIZES)


def rows_of(n):
    rng = np.random.default_rng(0)
    return np.stack([make_rows(rng, pattern, (n,), np.float32) for pattern in ("ascending", "special")])[None]


def launched(device, kernel, count, x, *arguments, **constants):
    results = np.zeros((*x.shape[:2], count), x.dtype), np.zeros((*x.shape[:2], count), np.int64)
    device.launch(kernel, 2, *results, x, *arguments, **constants)
    return results


@pytest.mark.sampled
def test_the_sampled_threshold(target):
    (device, tuning), x = target, rows_of(N)
    for sample in (threshold.sample_for(N, K), threshold.Sample(0, 0, 0)):
        found = launched(
            device, threshold.top_k, K, x, WHOLE_ROWS, None, None, K, *sample, True, descending=True, tuning=tuning
        )
        assert_same(found, expected_best(x, Best(K, True)))


@pytest.mark.sampled
def test_radix_select_in_a_band(target):
    (device, tuning), x, ranks = target, rows_of(N), np.array([[[700, N - 1]]])
    for sample in (64, 0):
        found = launched(device, band.select_ranks, 2, x, ranks, None, None, sample, nans=Nans.ORDERED, tuning=tuning)
        assert_same(found, expected_ranks(x, ranks))


@pytest.mark.sampled
def test_the_sort(target):
    (device, tuning), x, lengths = target, rows_of(300), np.array([[300, 70]])
    found = launched(device, sort.sort_rows, 100, x, lengths, descending=False, tuning=tuning)
    assert_same(found, expected_best(x, Best(100), lengths))
