"""groups=, held to a stable sort, to NumPy's quantiles and to pandas."""

import threading
import tracemalloc

import numpy as np
import pytest
from support.selection import PATTERNS, assert_same, is_nan, make_rows, stable_order, worst_value

import ptokit
from ptokit.selection.contract import Nans
from ptokit.selection.methods import METHODS
from ptokit.selection.plans import Best, Ranks
from ptokit.selection.targets.cpu.groups import arranging, cells, heaps, stretches

SKEWS = ["even", "zipf", "giant", "sorted", "runs", "periodic", "sparse", "negative"]


def expected_by_groups(x, labels, goal, rank=None, valid=True):
    """For rows along the last axis: each group's best k, or its element at a rank, which is None for the median."""
    shape = (*x.shape[:-1], int(labels.max(initial=0)) + int((labels >= 0).any()), getattr(goal, "k", 1))
    values = np.full(shape, worst_value(x.dtype, isinstance(goal, Best) and goal.descending), x.dtype)
    indices, valid = np.full(shape, -1), np.broadcast_to(valid, x.shape)
    for at in np.ndindex(x.shape[:-1]):
        order = stable_order(x[at], isinstance(goal, Best) and goal.descending)
        order = order[valid[at][order] & (labels[order] >= 0)]
        order = order[np.argsort(labels[order], kind="stable")]
        own = labels[order].astype(np.int64)
        sizes = np.bincount(own, minlength=shape[-2])
        slots = np.arange(order.size) - (sizes.cumsum() - sizes)[own]
        if not isinstance(goal, Best):
            numbers = np.bincount(own[~is_nan(x[at][order])], minlength=shape[-2])
            wanted = (sizes - 1) // 2 if rank is None else np.full_like(sizes, rank)
            if goal.nans is Nans.PROPAGATE:
                wanted = np.where(numbers < sizes, numbers, wanted)
            elif goal.nans is Nans.MEDIAN_OF_REST:
                wanted = np.maximum(numbers - 1, 0) // 2
            slots -= wanted[own]
        kept = (slots >= 0) & (slots < shape[-1])
        values[at][own[kept], slots[kept]], indices[at][own[kept], slots[kept]] = x[at][order[kept]], order[kept]
    return (values, indices) if isinstance(goal, Best) else (values[..., 0], indices[..., 0])


def make_labels(rng, skew, n, groups):
    labels = rng.integers(0, groups, n)
    if skew == "zipf":
        return (rng.zipf(1.3, n) - 1) % groups
    if skew == "giant":
        return np.where(rng.random(n) < 0.8, groups // 2, labels)
    if skew == "sorted":
        return np.sort(labels - 1)
    if skew == "runs":
        return labels[np.arange(n) // 37]
    if skew == "periodic":
        return np.arange(n) % groups
    return labels * 7 + 3 if skew == "sparse" else labels - groups // 3 if skew == "negative" else labels


def check_operators(x, labels, k, valid=True, names=("topk", "bottom", "kthvalue", "median", "nanmedian"), **options):
    given, options = x if valid is True else np.ma.masked_array(x, ~valid), options | {"groups": labels}
    cases = {
        "topk": (lambda: ptokit.topk(given, k, **options), Best(k, True), None),
        "bottom": (lambda: ptokit.topk(given, k, largest=False, **options), Best(k, False), None),
        "kthvalue": (lambda: ptokit.kthvalue(given, k, **options), Ranks(), k - 1),
        "median": (lambda: ptokit.median(given, **options), Ranks(1, Nans.PROPAGATE), None),
        "nanmedian": (lambda: ptokit.nanmedian(given, **options), Ranks(1, Nans.MEDIAN_OF_REST), None),
    }
    for name in names:
        call, goal, rank = cases[name]
        assert_same(call(), expected_by_groups(x, labels, goal, rank, valid), (name, x.shape, x.dtype, k))


QUICK = ("topk", "median")


@pytest.mark.sampled
@pytest.mark.parametrize("skew", SKEWS)
@pytest.mark.parametrize(
    "sizes",
    [[(1, 1), (50, 7), (2000, 700)], pytest.param([(140_000, 150), (70_000, 30_000)], marks=pytest.mark.slow)],
    ids=["short", "long"],
)
def test_groups_of_any_skew_are_a_stable_sort(skew, sizes):
    rng = np.random.default_rng(SKEWS.index(skew))
    for n, groups in sizes:
        x = make_rows(rng, rng.choice(PATTERNS), (n,), np.float64)
        check_operators(x, make_labels(rng, skew, n, groups), min(int(rng.integers(1, 5)), n), names=QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [*map(np.dtype, ("f8", "m8[ns]"))], ids=str)
def test_drawn_calls(dtype, monkeypatch):
    monkeypatch.setattr(cells, "LEAST_ROW", 5000)
    monkeypatch.setattr(heaps, "LEAST_ROW", 500)
    monkeypatch.setattr(arranging, "SHORT_ROW", 5000)
    rng = np.random.default_rng(dtype.num)
    names = ("topk", "kthvalue", "median") if dtype == np.float64 else ("bottom", "nanmedian")
    for _ in range(20):
        n = int(2 ** (16 * rng.random() ** 0.5))
        shape = (*[(), (3,), (2, 5)][rng.integers(3 if n < 5000 else 1)], n)
        x = make_rows(rng, rng.choice(PATTERNS), shape, dtype)
        labels = make_labels(rng, rng.choice(SKEWS), n, int(n ** rng.random()))
        valid = rng.random(shape) < rng.random() if dtype == np.float64 and rng.random() < 0.4 else True
        k = int(min(n, 2_000_000 // (abs(labels.max()) + 1)) ** rng.random() ** 2)
        check_operators(x, labels, k, valid, names)


@pytest.mark.slow
def test_a_giant_group_among_tiny_ones_is_planned_as_a_row(monkeypatch):
    monkeypatch.setattr(stretches, "SHARED_FROM", 1000)
    rng = np.random.default_rng(1)
    x, labels = make_rows(rng, "normal", (300_000,), np.float64), make_labels(rng, "giant", 300_000, 100_000)
    x[::1001] = np.nan
    for own in (labels, np.sort(labels)):
        check_operators(x, own, 3, names=QUICK)
        assert ptokit.nanquantile(x, 0.3, groups=own)[50_000] == np.nanquantile(x[own == 50_000], 0.3)
    check_operators(x, labels // 40_000, 250_000, names=("topk", "kthvalue"))
    q, halves = np.linspace(0, 1, 30), np.arange(x.size) % 2
    wanted = np.nanquantile(x.reshape(-1, 2), q, axis=0)
    np.testing.assert_array_equal(ptokit.nanquantile(x, q, groups=halves), wanted)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [*map(np.dtype, ("i1", "u2", ">i4", "u4", "u8"))], ids=str)
def test_labels_of_other_integer_types(dtype):
    rng = np.random.default_rng(2)
    info = np.iinfo(dtype)
    labels = rng.integers(max(info.min, -3), min(info.max, 300), 500, endpoint=True).astype(dtype)
    labels[:2] = info.min, min(info.max, 300)
    for own in (labels[::-1], np.sort(labels)):
        check_operators(rng.standard_normal(500), own, 2, names=("topk",))


@pytest.mark.slow
@pytest.mark.parametrize("members", [3, 100_000])
def test_a_long_row_is_filtered_whatever_its_sample_finds(members):
    rng = np.random.default_rng(11)
    x, labels = rng.standard_normal(150_000), np.full(150_000, -1)
    labels[rng.integers(0, x.size, members)] = rng.integers(0, 30, members)
    check_operators(x, labels, 2, names=QUICK)


@pytest.mark.slow
def test_the_simulator_runs_every_kernel(monkeypatch):
    rng = np.random.default_rng(3)
    monkeypatch.setattr(cells, "LEAST_ROW", 1000)
    monkeypatch.setattr(heaps, "LEAST_ROW", 1000)
    monkeypatch.setattr(stretches, "LEAST_LANES", 100)
    monkeypatch.setattr(arranging, "SHORT_ROW", 1 << 9)
    for n, groups, skew in [
        (400, 5, "giant"),
        (60, 9, "sorted"),
        (4200, 2, "negative"),
        (300, 260, "even"),
        (600, 260, "negative"),
    ]:
        x = make_rows(rng, "normal", (n,), np.float32)
        check_operators(x, make_labels(rng, skew, n, groups), 2, names=QUICK, backend="sim")
    x, labels = rng.standard_normal((2, 40)), np.arange(40) % 3
    found = ptokit.nanquantile(x, [0.1, 0.5], groups=labels, backend="sim")
    np.testing.assert_array_equal(found, ptokit.nanquantile(x, [0.1, 0.5], groups=labels))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_the_groups_take_the_place_of_the_axis(axis):
    rng = np.random.default_rng(4)
    x = np.asfortranarray(rng.integers(0, 9, (11, 12, 13)).astype(np.float64))
    labels, at = rng.integers(-1, 4, x.shape[axis]), axis % 3
    best = expected_by_groups(np.moveaxis(x, axis, -1), labels, Best(2, True))
    assert_same(ptokit.topk(x, 2, axis, groups=labels), [np.moveaxis(a, (2, 3), (at, at + 1)) for a in best])
    middles = expected_by_groups(np.moveaxis(x, axis, -1), labels, Ranks(1, Nans.PROPAGATE))
    for keepdims in (False, True):
        found = ptokit.median(x, axis, keepdims=keepdims, groups=labels.tolist())
        assert_same(found, [np.moveaxis(a, 2, at) for a in middles])
        assert found.values.flags.c_contiguous


def test_several_axes_take_labels_of_their_shape():
    rng = np.random.default_rng(5)
    x, labels = rng.standard_normal((3, 8, 9)), rng.integers(0, 4, (8, 9))
    wanted = np.stack([np.quantile(x[:, labels == group], [0.2, 0.9], axis=1) for group in range(4)], -1)
    np.testing.assert_array_equal(ptokit.quantile(x, [0.2, 0.9], (1, 2), groups=labels), wanted)
    assert ptokit.quantile(x, 0.5, (1, 2), keepdims=True, groups=labels).shape == (3, 1, 4)
    assert_same(ptokit.topk(x[0], 2, None, groups=labels), ptokit.topk(x[0].ravel(), 2, groups=labels.ravel()))


def test_no_groups_and_no_results():
    x = np.arange(6.0).reshape(2, 3)
    assert ptokit.topk(x, 2, groups=[-1, -5, -1]).values.shape == (2, 0, 2)
    assert ptokit.topk(x, 0, groups=[0, 1, 1]).indices.shape == (2, 2, 0)
    assert ptokit.median(x[:0], groups=[0, 1, 1]).values.shape == (0, 2)
    assert ptokit.median(x[:, :0], groups=[]).values.shape == (2, 0)
    assert ptokit.quantile(x[:, :0], [0.5], groups=[]).shape == (1, 2, 0)


@pytest.mark.slow
def test_lengths_end_each_row():
    rng = np.random.default_rng(6)
    x, labels, lengths = rng.standard_normal((4, 30)), rng.integers(0, 3, 30), np.array([0, 5, 29, 30])
    expected = expected_by_groups(x, labels, Best(3, True), valid=np.arange(30) < lengths[:, None])
    assert_same(ptokit.topk(x, 3, lengths=lengths, groups=labels, sorted=False), expected)


@pytest.mark.parametrize("method", METHODS)
def test_quantiles_are_numpys(method):
    rng = np.random.default_rng(7)
    x, labels, q = rng.standard_normal((2, 900)), make_labels(rng, "giant", 900, 12), [0, 0.25, 0.5, 0.99, 1]
    x[0, 5], labels[labels == 3] = np.nan, -1
    found = ptokit.quantile(x, q, method=method, groups=labels)
    for group in range(12):
        wanted = np.quantile(x[:, labels == group], q, axis=1, method=method) if group != 3 else np.nan
        np.testing.assert_array_equal(found[..., group], wanted)


@pytest.mark.slow
def test_an_empty_groups_quantile_is_nan_or_nat():
    x, labels = np.array([4, 1, 8, 2]), [0, 2, 0, 2]
    np.testing.assert_array_equal(ptokit.quantile(x, 0.5, method="lower", groups=labels), [4, np.nan, 1])
    assert ptokit.quantile(x, 0.5, method="lower", groups=[0, 1, 0, 1]).dtype == x.dtype
    durations = np.array([4, "NaT", 8, 2], "m8[s]")
    for function, wanted in ((ptokit.quantile, [6, "NaT", "NaT"]), (ptokit.nanquantile, [6, "NaT", 2])):
        np.testing.assert_array_equal(function(durations, 0.5, groups=labels), np.array(wanted, "m8[s]"))


@pytest.mark.slow
@pytest.mark.parametrize(("n", "groups"), [(100, 9), (60_000, 40), (200_000, 3000), (150_000, 80_000)])
def test_columns_agree_with_pandas(n, groups):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(n)
    frame = pd.DataFrame({"x": rng.integers(0, 999, n) / 8, "label": make_labels(rng, "zipf", n, groups)})
    frame.loc[rng.random(n) < 0.1, "x"] = np.nan
    frame["label"] = frame.label.astype("Int32").mask(rng.random(n) < 0.1)
    wanted = frame.groupby("label").x.quantile(0.3).reindex(range(frame.label.max() + 1))
    np.testing.assert_allclose(ptokit.nanquantile(frame.x, 0.3, groups=frame.label), wanted)
    np.testing.assert_allclose(ptokit.quantile(frame.x.astype("Float64"), 0.3, groups=frame.label), wanted)
    best = frame.dropna().sort_values("x", ascending=False, kind="stable").groupby("label").head(2)
    found = ptokit.topk(frame.x.astype("Float64"), 2, groups=frame.label).indices
    np.testing.assert_array_equal(found[found >= 0], best.sort_values("label", kind="stable").index)


@pytest.mark.slow
def test_sorted_labels_cost_no_copy():
    x, labels = np.random.default_rng(8).standard_normal(1 << 20), np.arange(1 << 20) // 5000 - 1
    for call in (lambda: ptokit.median(x, groups=labels), lambda: ptokit.topk(x, 3, groups=labels)):
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.nbytes // 50


@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        ([0.0, 1.0, 2.0], TypeError, "groups must be integers.*float64"),
        (["a", "b", "a"], TypeError, "groups must be integers.*factorize"),
        ([True, False, True], TypeError, "groups must be integers.*bool"),
        ([0, 1, 10**30], TypeError, "groups must be integers of up to 64 bits"),
        ([0, 1], ValueError, r"groups must have a label for each of the axis's 3 positions, not the shape \(2,\)"),
        (2, ValueError, "groups must have a label for each"),
        ([0, 1, 10**12], ValueError, "groups has the label 1000000000000, but labels must be below 67,108,864"),
        ([0, 1, 60_000_000], ValueError, "groups has the label 60000000.*past the limit of 268,435,456"),
    ],
)
def test_bad_labels_are_named(groups, error, message):
    for call in (ptokit.median, lambda x, groups: ptokit.quantile(x, 0.5, groups=groups)):
        with pytest.raises(error, match=message):
            call(np.zeros((5, 3)), groups=groups)


def test_there_is_no_gpu_route():
    with pytest.raises(TypeError, match="groups= has no GPU route"):
        ptokit.topk(np.zeros(3), 1, groups=[0, 0, 1], backend="cuda")


@pytest.mark.slow
@pytest.mark.parametrize(("groups", "skew"), [(20, "even"), (5000, "even"), (300, "sorted")])
def test_labels_that_change_give_positions_or_an_error(groups, skew):
    rng = np.random.default_rng(9)
    x, first = rng.standard_normal(400_000), make_labels(rng, skew, 400_000, groups)
    labels, stop = first.copy(), threading.Event()

    def rewrite():
        while not stop.is_set():
            labels[:] = first[::-1] * 3 - 50
            labels[:] = first

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        for call in [ptokit.median, lambda x, groups: ptokit.topk(x, 2, groups=groups)] * 8:
            try:
                values, indices = call(x, groups=labels)
            except RuntimeError as error:
                assert "changed while it was being read" in str(error)
            else:
                np.testing.assert_array_equal(values[indices >= 0], x[indices[indices >= 0]])
    finally:
        stop.set()
        writer.join()


@pytest.mark.slow
def test_tensors_keep_their_gradient_and_compile():
    torch = pytest.importorskip("torch")
    x = torch.tensor([[3.0, 1, 4, 2], [5, 9, 2, 6]], dtype=torch.float64, requires_grad=True)
    labels = torch.tensor([0, 2, 0, 0])
    values, indices = ptokit.topk(x, 2, groups=labels)
    assert indices.tolist() == [[[2, 0], [-1, -1], [1, -1]], [[3, 0], [-1, -1], [1, -1]]]
    values.backward(torch.ones_like(values))
    assert x.grad.tolist() == [[1, 1, 1, 0], [1, 1, 0, 1]]
    compiled = torch.compile(lambda x: ptokit.median(x * 2, groups=labels).values[:, 0] + 1, backend="eager")
    assert compiled(x.detach()).tolist() == [7, 11]


@pytest.mark.slow
def test_dask_arrays():
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(10)
    x, labels = rng.integers(0, 5, (6, 90)).astype(np.float64), rng.integers(-1, 30, 90)
    x[:, ::4] = -np.inf
    for axis, data, chunks in ((1, x, (4, -1)), (0, x.T, (-1, 4)), (1, x, (4, 2)), (0, x.T, (17, 4))):
        lazy = da.from_array(data, chunks)
        found = ptokit.topk(lazy, 3, axis, groups=labels)
        assert found.values.shape == found.values.compute().shape
        assert_same(da.compute(*found), ptokit.topk(data, 3, axis, groups=labels))
        if -1 not in chunks:
            with pytest.raises(ValueError, match=r"in one chunk.*x.rechunk"):
                ptokit.median(lazy, axis, groups=labels)
            continue
        assert_same(da.compute(*ptokit.median(lazy, axis, groups=labels)), ptokit.median(data, axis, groups=labels))
        quantiles = [ptokit.quantile(a, [0.1, 0.6], axis, groups=labels) for a in (lazy, data)]
        np.testing.assert_array_equal(*quantiles)
    masked = np.ma.masked_array(x, rng.random(x.shape) < 0.3)
    found = ptokit.topk(da.from_array(masked, (4, 40)), 3, groups=labels)
    assert_same(da.compute(*found), ptokit.topk(masked, 3, groups=labels))
    with pytest.raises(TypeError, match="groups cannot be a lazy Dask array"):
        ptokit.median(x, groups=da.from_array(labels))
