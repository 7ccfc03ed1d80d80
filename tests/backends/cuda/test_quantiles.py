"""Quantiles of arrays that live on the GPU, against NumPy's and the CPU's."""

import numpy as np
import pytest
from support.selection import make_rows

import ptokit
import ptokit.numpy
from ptokit.backends.device import CPU
from ptokit.selection import methods
from ptokit.selection.targets.cuda import places

torch = pytest.importorskip("torch")
X = np.random.default_rng(0).standard_normal((2, 2, 11), np.float32)
X[0, 0, ::3] = X[1, 1] = np.nan
pytestmark = pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Mean of empty", "ignore:invalid value")


def agree(to_gpu, function, x, *arguments, **options):
    found = function(to_gpu(torch.from_numpy(x)), *arguments, **options)
    assert found.is_cuda
    np.testing.assert_array_equal(found.cpu().numpy(), function(x, *arguments, **options), strict=True)


@pytest.mark.slow
def test_nothing_is_copied_or_waited_for_and_a_graph_sees_new_nans(mock, fake_torch):
    x, mock.captured = fake_torch.to_gpu(torch.zeros(X.shape)), []
    found = ptokit.nanquantile(x, [0.1, 0.75])
    assert not [name for name in mock.calls if name.startswith(("cuMem", "cuStreamSynchronize"))]
    x.copy_(torch.from_numpy(X))
    for work in mock.captured:
        work()
    np.testing.assert_array_equal(found.cpu().numpy(), np.nanquantile(X, [0.1, 0.75], -1), strict=True)


@pytest.mark.slow
def test_axes_shapes_and_kinds_of_q(to_gpu):
    agree(to_gpu, ptokit.quantile, X, [[0.2], [1.0]], 0, keepdims=True)
    agree(to_gpu, ptokit.nanquantile, X, np.linspace(0, 1, 9), (0, 2))
    agree(to_gpu, ptokit.nanquantile, X, np.linspace(0.1, 0.9, 8), None)
    agree(to_gpu, ptokit.nanquantile, X, 0.3, ())
    agree(to_gpu, ptokit.quantile, X, 1)
    agree(to_gpu, ptokit.quantile, X, [])
    agree(to_gpu, ptokit.quantile, X[:0], 0.5)
    agree(to_gpu, ptokit.quantile, X[..., :0], 0.5)
    agree(to_gpu, ptokit.numpy.nanmedian, X, axis=2)
    agree(to_gpu, ptokit.quantile, np.arange(14, dtype=np.int16).reshape(2, 7) ** 2, 0.4)
    x, q = to_gpu(torch.from_numpy(X[0, 1])), to_gpu(torch.tensor([0.3], dtype=torch.float64))
    assert ptokit.quantile(x, q).tolist() == np.quantile(X[0, 1], [0.3]).tolist()
    with pytest.raises(ValueError, match="must be in the range"):
        ptokit.quantile(x, 1.5)


def test_another_back_end_is_refused(plain_torch):
    with pytest.raises(ValueError, match="needs backend='cuda' or None"):
        ptokit.quantile(torch.ones(3), 0.5, backend="cpu")


@pytest.mark.slow
def test_a_long_row_is_counted_in_segments(to_gpu):
    agree(to_gpu, ptokit.nanquantile, make_rows(np.random.default_rng(1), "special", (1, 17000), np.float32), 0.4)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")
@pytest.mark.parametrize("shape", [(3000, 90), (40, 3000), (300, 40_000), (2, 3_000_000)])
def test_each_route_on_a_real_gpu(shape):
    x = make_rows(np.random.default_rng(2), "special", shape, np.float32)
    for q in (0.5, np.linspace(0, 1, 20)):
        agree(torch.Tensor.cuda, ptokit.nanquantile, x, q)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "dtype"), [*((method, "f4") for method in methods.METHODS), ("hazen", "f2"), ("median_unbiased", "f8")]
)
def test_the_kernel_places_ranks_as_numpy_does(method, dtype):
    """In a row of the numbers from 0, a quantile is its own position."""
    q, counts = np.r_[np.arange(17) / 16, np.random.default_rng(3).random(20)].astype(dtype), np.arange(1, 300)[:, None]
    ranks, weights = np.zeros((q.size, len(counts), 2), np.int64), np.zeros((q.size, len(counts)), dtype)
    outputs = ranks, weights if methods.interpolates(method) else None, np.empty(0, np.int64)
    CPU.launch(places.place, 2, *outputs, counts, 0, q.astype("f8"), *[0.0] * 8, method=method, dtype=q.dtype)
    expected = np.stack([np.quantile(np.arange(n, dtype="f8"), q, method=method) for n in counts[:, 0]], 1)
    np.testing.assert_array_equal(ranks[..., 0] + weights.astype("f8"), expected)


@pytest.mark.slow
def test_torchs_quantiles_and_their_gradients(to_gpu):
    import ptokit.torch as pt

    def results(library, name, move, interpolation):
        x, q = (move(torch.from_numpy(a).clone()).requires_grad_() for a in (X[0].T, np.float32([0.15, 0.5])))
        found = getattr(library, name)(x, q, 0, interpolation=interpolation)
        (found.nan_to_num() * move(torch.tensor([[1.0, 2], [3, 4]]))).sum().backward()
        return [t.detach().cpu() for t in (found, x.grad, *([q.grad] if interpolation == "linear" else []))]

    for name, interpolation in (("nanquantile", "linear"), ("quantile", "higher")):
        ours, theirs = results(pt, name, to_gpu, interpolation), results(torch, name, torch.clone, interpolation)
        torch.testing.assert_close(ours, theirs, equal_nan=True)
