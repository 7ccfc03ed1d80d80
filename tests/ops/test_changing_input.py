"""Another thread rewrites the array during a call. The values are then anyone's, but the indices stay in the row."""

import contextlib
import threading

import numpy as np
import pytest

import ptokit
import ptokit.numpy as pnp

CALLS = {
    "top 50": lambda x: ptokit.topk(x, 50).indices,
    "top half": lambda x: ptokit.topk(x, x.shape[-1] // 2).indices,
    "unsorted": lambda x: ptokit.topk(x, x.shape[-1] // 3, sorted=False).indices,
    "few unsorted": lambda x: ptokit.topk(x, x.shape[-1] // 400 + 1, sorted=False).indices,
    "sort": lambda x: ptokit.sort(x).indices,
    "kthvalue": lambda x: ptokit.kthvalue(x, 7).indices,
    "median": lambda x: ptokit.median(x).indices,
    "nanmedian": lambda x: ptokit.nanmedian(x).indices,
    "argpartition": lambda x: pnp.argpartition(x, [5, x.shape[-1] // 2]),
    "quantiles": lambda x: np.zeros_like(pnp.nanquantile(x, [0.1, 0.5], -1), int),
}


@contextlib.contextmanager
def rewritten(x):
    random, stop = np.random.default_rng(0), threading.Event()
    noise = random.standard_normal(x.shape, np.float32)
    versions = [noise, noise + 100, np.zeros_like(x), -noise - 100, np.where(noise > 0, np.nan, noise)]

    def rewrite():
        while not stop.is_set():
            np.copyto(x, versions[random.integers(len(versions))])

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def spoil_free_memory(size):
    """So that a result which was never written is out of range."""
    return [np.full(count, -(1 << 40)).size for count in (size, size // 2, size // 3, *range(1, 128))]


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(
    "shape", [(4, 30_000), *(pytest.param(shape, marks=pytest.mark.slow) for shape in ((2000, 100), (2_000_000,)))]
)
def test_indices_are_in_the_row_or_the_error_says_that_the_input_changed(shape, call):
    x = np.zeros(shape, np.float32)
    call(x)
    with rewritten(x):
        for _ in range(20):
            spoil_free_memory(x.size)
            try:
                indices = call(x)
            except RuntimeError as error:
                assert "changed" in str(error) and "oob" not in str(error)
            else:
                assert 0 <= indices.min() <= indices.max() < shape[-1]
