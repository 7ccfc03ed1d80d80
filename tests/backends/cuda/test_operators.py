"""The public operators on device arrays. The CPU's results are the reference, since there is only one order."""

import numpy as np
import pytest
from support import emulator
from support.emulator import libraries
from support.selection import assert_same, make_rows

import ptokit

torch = pytest.importorskip("torch")
X = make_rows(np.random.default_rng(0), "ties", (2, 3, 2, 9), np.float32)
real_only = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")]


def on_host(result):
    return [part.detach().cpu().as_subclass(torch.Tensor).numpy() for part in result]


@pytest.mark.sampled
@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_any_axis_and_any_strides(to_gpu, axis):
    x = to_gpu(torch.from_numpy(X))
    for view in (lambda a: a, lambda a: a.swapaxes(0, 2)[:, ::2, :, 1:4]):
        result = ptokit.topk(view(x), 2, axis)
        assert type(result.values) is type(x) and result.indices.device == x.device
        assert_same(on_host(result), ptokit.topk(view(X), 2, axis))


def test_each_operator_and_the_edges_of_shape(to_gpu):
    rows = X[0, 0]
    for call, array in [
        (lambda x: ptokit.sort(x, descending=True), rows),
        (lambda x: ptokit.kthvalue(x, 2, 0, keepdims=True), rows),
        (lambda x: ptokit.kthvalue(x, 1), np.array(np.float32(2))),
        (lambda x: ptokit.nanmedian(x, None), rows),
        (lambda x: ptokit.topk(x, 0), rows),
        (lambda x: ptokit.median(x), rows[:0]),
    ]:
        result, expected = on_host(call(to_gpu(torch.from_numpy(array)))), call(array)
        assert result[0].shape == result[1].shape == expected.values.shape
        assert_same(result, expected)


def test_lengths_from_the_host_are_checked_and_those_on_the_gpu_clamped(to_gpu):
    x, lengths = to_gpu(torch.from_numpy(X[0])), np.array([[0], [2], [9]])
    expected = ptokit.topk(X[0], 4, lengths=lengths)
    assert_same(on_host(ptokit.topk(x, 4, lengths=lengths)), expected)
    wild = to_gpu(torch.tensor([[-3], [2], [100]], dtype=torch.int8))
    assert_same(on_host(ptokit.topk(x, 4, lengths=wild)), expected)
    for bad, error, message in [
        ([10, 1], ValueError, "lengths must be from 0 to 9"),
        (wild.float(), TypeError, "lengths must be integers"),
        (wild[:2], ValueError, r"lengths has shape \(2, 1\)"),
    ]:
        with pytest.raises(error, match=message):
            ptokit.topk(x, 4, lengths=bad)


def test_gradients_reach_the_chosen_elements(to_gpu):
    x = to_gpu(torch.tensor([[1.0, 5, 3, 5]])).requires_grad_()
    ptokit.topk(x, 2).values.sum().backward()
    assert x.grad.tolist() == [[0, 1, 0, 1]]


def test_host_arrays_go_there_and_back(gpu):
    x, lengths = X[0, :, :, ::-1], [3, 9]
    assert_same(ptokit.topk(x, 4, lengths=lengths, backend="cuda"), ptokit.topk(x, 4, lengths=lengths))
    assert_same(ptokit.nanmedian(x, 0, backend="cuda"), ptokit.nanmedian(x, 0))


def test_a_host_arrays_mask_is_heeded(gpu):
    rows = X.reshape(12, 9)
    x = np.ma.array(rows, mask=np.arange(9) * 5 % 9 < np.arange(12)[:, None])
    for call in (
        lambda **options: ptokit.topk(x, 4, lengths=7, **options),
        lambda **options: ptokit.sort(x.T, 0, descending=True, **options),
        lambda **options: ptokit.kthvalue(x, 5, **options),
        lambda **options: ptokit.median(x, **options),
        lambda **options: ptokit.nanmedian(x.T, 0, **options),
    ):
        assert_same(call(backend="cuda"), call())


def test_what_cannot_run_is_refused(mock, fake_torch):
    with pytest.raises(ValueError, match="needs backend='cuda' or None, not 'cpu'"):
        ptokit.sort(fake_torch.to_gpu(torch.ones(3)), backend="cpu")
    with pytest.raises(TypeError, match="not float8_e5m2"):
        ptokit.sort(fake_torch.to_gpu(torch.ones(3, dtype=torch.float8_e5m2)))
    with pytest.raises(TypeError, match="takes torch, CuPy and JAX arrays"):
        ptokit.sort(libraries.Foreign(mock, np.ones(3)))


@pytest.mark.slow
def test_a_call_with_workspaces_only_launches_and_can_be_replayed_on_new_data(mock, fake_torch):
    fake_torch.cuda_stream, mock.captured = 0xABC0, []
    x, lengths = (fake_torch.to_gpu(tensor) for tensor in (torch.zeros(1, 32768, dtype=torch.int8), torch.tensor(9000)))
    result = ptokit.topk(x, 3, sorted=False, lengths=lengths)
    assert len(mock.launches) == 2 and {launch["stream"] for launch in mock.launches} == {0xABC0}
    assert not [name for name in mock.calls if name.startswith(("cuMem", "cuStreamSynchronize"))]
    x[0, [8500, 9500]] = 1
    for work in mock.captured:
        work()
    assert result.indices.tolist() == [[0, 1, 8500]]


def test_cupy_arrays_on_the_mock(mock, monkeypatch):
    cupy = libraries.pretend_cupy(mock, monkeypatch, stream=0x5550)
    result = ptokit.topk(cupy.asarray(X[0])[:, :, ::-1], 4, lengths=cupy.asarray([2, 9]))
    assert type(result.values) is cupy.ndarray and mock.launches[0]["stream"] == 0x5550
    assert_same(result, ptokit.topk(X[0][:, :, ::-1], 4, lengths=[2, 9]))


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_jax_arrays_on_the_mock(mock, monkeypatch):
    jax = pytest.importorskip("jax")
    x, lengths = jax.numpy.asarray(X[0]), jax.numpy.asarray([2, 9])
    y, q = jax.random.normal(jax.random.key(0), X[0].shape), np.linspace(0, 1, 9)
    expected = np.nanquantile(np.asarray(y), q, (0, 2))
    libraries.pretend_jax(jax, mock, monkeypatch)
    values, indices = ptokit.topk(x, 4, lengths=lengths)
    assert isinstance(values, jax.Array) and indices.dtype == np.int32
    assert_same((values, np.asarray(indices, np.int64)), ptokit.topk(X[0], 4, lengths=[2, 9]))
    assert ptokit.topk(x, 4, lengths=[2, 9]).indices.tolist() == indices.tolist()
    np.testing.assert_array_equal(ptokit.nanquantile(y, q, (0, 2)), expected.astype("f4"), strict=True)
    assert {launch["stream"] for launch in mock.launches} == {libraries.XLA_STREAM}
    assert "cuStreamSynchronize" not in mock.calls
    monkeypatch.setattr(jax, "__version_info__", (0, 7, 2))
    with pytest.raises(TypeError, match=r"needs JAX 0\.8 or later"):
        ptokit.topk(x, 4)


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "jax.numpy")])
def test_other_libraries_on_a_real_gpu(name):
    if reason := emulator.why_no_gpu():
        pytest.skip(reason)
    x = pytest.importorskip(name).asarray(X)
    if x.__dlpack_device__()[0] != libraries.CUDA:
        pytest.skip(f"this {name} has no CUDA")
    result = ptokit.topk(x, 4)
    assert type(result.values) is type(x) and result.indices.tolist() == ptokit.topk(X, 4).indices.tolist()


@pytest.mark.parametrize("shape", [pytest.param(shape, marks=real_only) for shape in ((64, 200), (4, 300_000))])
def test_a_real_graph_replays_on_new_data(shape):
    x, graph = torch.randn(shape, device="cuda"), torch.cuda.CUDAGraph()
    ptokit.topk(x, 50), ptokit.nanquantile(x, [0.1, 0.5])
    with torch.cuda.graph(graph):
        result, quantiles = ptokit.topk(x, 50), ptokit.nanquantile(x, [0.1, 0.5])
    x.normal_()
    graph.replay()
    assert_same(on_host(result), ptokit.topk(x.cpu().numpy(), 50))
    assert torch.equal(quantiles.cpu(), ptokit.nanquantile(x.cpu(), [0.1, 0.5]))


@pytest.mark.slow
def test_times_and_quantiles_of_host_arrays(gpu):
    x = make_rows(np.random.default_rng(1), "special", (3, 40), "M8[ms]")
    for call in (ptokit.median, ptokit.nanmedian):
        assert_same(call(x, backend="cuda"), call(x))
    np.testing.assert_array_equal(ptokit.nanquantile(x, 0.3, backend="cuda"), ptokit.nanquantile(x, 0.3), strict=True)
    masked = np.ma.array(np.arange(18, dtype="f4").reshape(2, 9) ** 2, mask=np.arange(9) < [[2], [5]])
    found, expected = (ptokit.quantile(masked, [0.3, 0.9], backend=backend) for backend in ("cuda", "cpu"))
    np.testing.assert_array_equal(found, expected, strict=True)
