"""Views with several reduced axes, or with rows that overlap: the right answers, without a copy of the view."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.selection import PATTERNS, assert_same, check_route, expected_best, expected_ranks, make_rows

import ptokit
import ptokit.numpy as pnp
from ptokit.backends.device import CPU, Checked
from ptokit.ops.chunked import files
from ptokit.selection import views
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Ranks, Slide
from ptokit.selection.targets.cpu.sliding import Sliding

F32 = np.dtype(np.float32)


def noise(rng, shape, dtype, nans=0.0):
    x = (rng.random(shape) * 200).astype(dtype)
    if nans:
        x[rng.random(shape) < nans] = np.nan
    return x


def random_view(rng, x):
    """Windows along some of the axes, then steps, reversals and a transposition. Returns the reduced axes too."""
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]
    view = sliding_window_view(x, [rng.integers(1, min(x.shape[axis], 6) + 1) for axis in axes], axes)
    view = view[tuple(slice(None, None, rng.choice([1, 1, 1, -1, 2])) for _ in view.shape)]
    order = rng.permutation(view.ndim) if rng.random() < 0.3 else np.arange(view.ndim)
    return view.transpose(order), tuple(np.flatnonzero(order >= x.ndim).tolist())


def extra_bytes(call):
    call()
    tracemalloc.start()
    results = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - sum(result.nbytes for result in (results if isinstance(results, tuple) else [results]))


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("dtype", ["f4", *(pytest.param(name, marks=pytest.mark.slow) for name in ("f8", "u1", ">i2"))])
def test_statistics_of_random_views(dtype, monkeypatch):
    monkeypatch.setattr(views, "BLOCK_BYTES", 20_000)
    rng = np.random.default_rng(0)
    for trial in range(20):
        shape = rng.permutation([(60, 45), (40, 21, 3), (9, 8, 7), (5, 3, 20, 4)][trial % 4])
        view, axes = random_view(rng, noise(rng, shape, dtype, rng.choice([0, 0.01, 0.6]) * ("f" in dtype)))
        np.testing.assert_array_equal(pnp.median(view, axes), np.median(view, axes), strict=True)
        if view.size < 20_000:  # NumPy takes these a row at a time.
            q = rng.random(2)
            np.testing.assert_array_equal(pnp.nanquantile(view, q, axes), np.nanquantile(view, q, axes))


@pytest.mark.parametrize("dtype", ["f4", *(pytest.param(name, marks=pytest.mark.slow) for name in ("f8", "u1", "u2"))])
@pytest.mark.parametrize(
    ("shape", "size"), [((70, 301), (3, 3)), ((40, 50), (15, 15)), ((30, 40, 3), (5, 5, 1)), ((9, 30, 40), (3, 3, 3))]
)
def test_median_filters_agree_with_scipy(shape, size, dtype):
    ndimage = pytest.importorskip("scipy.ndimage")
    image = noise(np.random.default_rng(1), shape, dtype)
    view = sliding_window_view(np.pad(image, [(side // 2,) * 2 for side in size], "symmetric"), size)
    np.testing.assert_array_equal(pnp.median(view, range(image.ndim, view.ndim)), ndimage.median_filter(image, size))


@pytest.mark.slow
def test_windows_in_the_simulator():
    view = sliding_window_view(noise(np.random.default_rng(2), (4, 40), F32, 0.2), (3, 4))
    found = ptokit.nanquantile(view, [0.3, 1], (2, 3), backend="sim")
    np.testing.assert_array_equal(found, np.nanquantile(view, [0.3, 1], (2, 3)))


def test_windows_of_nothing_but_nans_warn_at_the_caller():
    image = noise(np.random.default_rng(3), (8, 60), F32)
    image[2:5, 10:14] = np.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pnp.nanquantile(sliding_window_view(image, (3, 3)), [0.5], (2, 3))
    assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.parametrize(
    "dtype", ["f4", *(pytest.param(name, marks=pytest.mark.slow) for name in ("f8", "f2", "u1", "M8[s]"))]
)
def test_sliding_rows_agree_with_a_stable_sort(dtype):
    rng = np.random.default_rng(np.dtype(dtype).num)
    for trial in range(12):
        n, step, axis = 2 + int(np.exp(rng.uniform(0, 7))), int(rng.choice([1, 1, 3])), trial % 2
        series = make_rows(rng, rng.choice(PATTERNS), (2, n + int(rng.integers(0, 300_000 // (n + 100)))), dtype)
        x = sliding_window_view(series, n, axis=1)[:, ::step].swapaxes(1, axis)
        goal = Ranks(2, Nans.PROPAGATE, True) if trial % 3 else Ranks(2, Nans.ORDERED, False)
        if trial > 9 and dtype == "f8":
            goal = Ranks(1, Nans.MEDIAN_OF_REST)
        ranks = rng.integers(0, n, (*(x.shape[:2] if rng.random() < 0.5 else (1, 1)), goal.count))
        assert check_route(Sliding, CPU, x, goal, ranks, cores=1 + trial % 3, slide=Slide(axis, step))


def test_a_rank_that_crosses_a_long_gap_at_every_step():
    """The later zeros lie between the ones and the minus ones in the stretch's order."""
    series = np.concatenate([np.resize(np.float32([-1, 1]), 1500), np.zeros(2500, F32)])
    x, ranks = sliding_window_view(series[None], 1001, axis=1), np.array([[[500, 499]]])
    assert check_route(Sliding, CPU, x, Ranks(2, Nans.PROPAGATE), ranks, slide=Slide(1, 1))


@pytest.mark.slow
def test_sliding_rows_in_the_simulator():
    x = sliding_window_view(make_rows(np.random.default_rng(4), "special", (1, 90), F32), 20, axis=1)
    goal, ranks = Ranks(1, Nans.MEDIAN_OF_REST), np.zeros((1, 1, 1), np.int64)
    assert check_route(Sliding, Checked("sim", step_limit=1 << 62), x, goal, ranks, cores=2, slide=Slide(1, 1))


@pytest.mark.parametrize(("shape", "window"), [((500,), 7), ((3000,), 200), ((2500, 2), 90), ((2, 1500, 2), 100)])
def test_rolling_quantiles_agree_with_pandas(shape, window):
    pandas = pytest.importorskip("pandas")
    x, axis = noise(np.random.default_rng(5), shape, F32, 0.05), int(np.argmax(shape))
    rolling = pandas.DataFrame(np.moveaxis(x, axis, 0).reshape(shape[axis], -1)).rolling(window, min_periods=1)
    found = ptokit.nanquantile(sliding_window_view(x, window, axis), [0.9])[0]
    expected = rolling.quantile(0.9).to_numpy()[window - 1 :]
    np.testing.assert_allclose(np.moveaxis(found, axis, 0).reshape(expected.shape), expected, rtol=1e-6)


def test_operators_on_views_whose_other_axes_do_not_merge(monkeypatch):
    monkeypatch.setattr(views, "BLOCK_BYTES", 3000)
    rng = np.random.default_rng(6)
    x = make_rows(rng, "ties", (5, 6, 7, 8, 50), F32)[::-1, :4, :5, 1:, :40]
    lengths = rng.integers(0, 41, x.shape[:-1])
    assert_same(ptokit.topk(x, 35, lengths=lengths), expected_best(x, Best(35, True), lengths))
    for axis in range(x.ndim):
        expected = (np.moveaxis(part, -1, axis) for part in expected_ranks(np.moveaxis(x, axis, -1), [2]))
        assert_same(ptokit.kthvalue(x, 3, axis, keepdims=True), expected)
    masked = np.ma.array(x, mask=np.broadcast_to(np.arange(40) >= 30, x.shape))
    assert_same(ptokit.kthvalue(masked, 9), (part[..., 0] for part in expected_ranks(x[..., :30], [8])))


@pytest.mark.slow
def test_rows_too_long_to_copy_are_read_in_parts(monkeypatch):
    monkeypatch.setattr(views, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(views, "LONGEST_COPY", 100_000)
    monkeypatch.setattr(files, "CHUNK_BYTES", 1 << 20)
    view = sliding_window_view(noise(np.random.default_rng(8), (2, 150, 120), F32).round(), (9, 8), (1, 2))[:, ::-1]
    flat = view.ravel()
    assert_same(ptokit.topk(view, 50, None), expected_best(flat, Best(50, True)))
    assert_same(ptokit.kthvalue(view, 777, None), (part[0] for part in expected_ranks(flat, [776])))
    np.testing.assert_array_equal(
        pnp.quantile(view, [0.1, 0.7], range(1, 5)), np.quantile(view, [0.1, 0.7], range(1, 5))
    )
    assert pnp.median(np.ma.masked_greater(view, 50, copy=False)) == np.median(flat[flat <= 50])
    assert extra_bytes(lambda: pnp.median(view)) < view.nbytes / 2


@pytest.mark.parametrize("order", ["=", ">"])
def test_no_view_is_copied_whole(order):
    image = noise(np.random.default_rng(7), (250, 250), F32.newbyteorder(order))
    windows, wide = sliding_window_view(image, (15, 15)), sliding_window_view(image[:110, :110], (40, 40))
    assert min(windows.nbytes, wide.nbytes) > 30 << 20
    assert extra_bytes(lambda: pnp.median(windows, (2, 3))) < 1 << 20
    assert extra_bytes(lambda: pnp.median(wide, (2, 3))) < 8 << 20
    assert extra_bytes(lambda: ptokit.kthvalue(wide, 3)) < 8 << 20
