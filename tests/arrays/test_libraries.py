import numpy as np
import pytest
from support.selection import assert_same, expected_best

import ptokit
import ptokit.numpy as pnp
from ptokit import arrays
from ptokit.selection.plans import Best

X = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def unusual_arrays(directory):
    np.save(directory / "x.npy", X)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(X.shape)
    field = np.zeros(X.shape, [("tag", "u1"), ("value", "f4")])["value"]
    unaligned[...] = field[...] = X
    yield from (unaligned, field, X.astype(">f4"), np.asfortranarray(X), X[::-1, ::-3], list(X))
    yield from (np.load(directory / "x.npy", mmap_mode="r"), np.frombuffer(X.tobytes(), np.float32), memoryview(X))
    yield from (np.broadcast_to(X[0], X.shape), np.broadcast_to(X[:, :1], X.shape))


def test_unusual_arrays_behave_like_clean_ones(tmp_path):
    for x in unusual_arrays(tmp_path):
        clean = np.array(x, np.float32, order="C")
        result = ptokit.topk(x, 5)
        assert type(result.values) is np.ndarray
        assert_same(result, expected_best(clean, Best(5, True)))
        np.testing.assert_array_equal(pnp.median(x, -1), np.median(clean, -1), strict=True)
        np.testing.assert_array_equal(x, clean)


def test_torch_tensors_are_shared_and_come_back(torch):
    x = torch.from_numpy(X).T
    assert np.shares_memory(arrays.adapt(x).array, X)
    for ours, theirs in (
        (ptokit.topk(x, 4, 0), torch.topk(x, 4, 0)),
        (ptokit.median(x, 0, keepdims=True), torch.median(x, 0, keepdim=True)),
        (ptokit.kthvalue(x[:, 0], 3), torch.kthvalue(x[:, 0], 3)),
        (pnp.quantile(x, torch.tensor([0.1, 0.5]), 0), torch.quantile(x, torch.tensor([0.1, 0.5]), 0)),
        (pnp.median(x), torch.quantile(x, 0.5)),
        (pnp.partition(x, 7, 0)[7], torch.kthvalue(x, 8, 0).values),
    ):
        torch.testing.assert_close(ours, theirs)


def test_bfloat16_and_lazily_negated_tensors(torch):
    narrow = torch.from_numpy(X).bfloat16()
    assert arrays.adapt(narrow).array.ctypes.data == narrow.data_ptr()
    torch.testing.assert_close(ptokit.sort(narrow), torch.sort(narrow, stable=True), rtol=0, atol=0)
    negated = torch.complex(torch.zeros(X.shape), torch.from_numpy(X)).conj().imag
    assert negated.is_neg()
    torch.testing.assert_close(ptokit.topk(negated, 4), torch.topk(-torch.from_numpy(X), 4))


def test_gradients_are_torchs(torch):
    q = torch.tensor([0.1, 0.75])
    for ours, theirs in (
        (lambda x: ptokit.topk(x, 4).values, lambda x: x.topk(4).values),
        (lambda x: ptokit.topk(x, 4, None).values, lambda x: x.flatten().topk(4).values),
        (lambda x: ptokit.topk(x, 4, lengths=2).values[:, :2], lambda x: x[:, :2].topk(2).values),
        (lambda x: ptokit.sort(x, 0).values, lambda x: x.sort(0).values),
        (lambda x: ptokit.nanmedian(x).values, lambda x: x.nanmedian(-1).values),
        (lambda x: ptokit.median(x[0, 0]).values, lambda x: x[0, 0]),
        (lambda x: pnp.median(x.T), lambda x: x.quantile(0.5)),
        (lambda x: pnp.quantile(x, q, 0), lambda x: x.quantile(q, 0)),
        (lambda x: pnp.nanquantile(x.where(x < 1, np.nan), q, 1), lambda x: x.where(x < 1, np.nan).nanquantile(q, 1)),
        (lambda x: pnp.partition(x, 5)[:, 5], lambda x: x.kthvalue(6).values),
    ):
        x = torch.tensor(X, requires_grad=True)
        results = ours(x), theirs(x)
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad((result**3).sum(), x) for result in results))


def test_a_q_that_requires_gradients_is_refused_beside_a_numpy_array(torch):
    with pytest.raises(TypeError, match=r"q\.detach"):
        pnp.quantile(X, torch.tensor(0.3, requires_grad=True))


def test_tensors_that_cannot_be_read_say_why(torch):
    for x, words in (
        (torch.zeros(3, dtype=torch.bfloat16).to_sparse(), "to_dense"),
        (torch.zeros(3).to_sparse(), "to_dense"),
        (torch.zeros(3, dtype=torch.float8_e5m2), "float8_e5m2"),
        (torch.zeros(3, dtype=torch.complex64), "complex64"),
    ):
        with pytest.raises(TypeError, match=words):
            ptokit.topk(x, 1)


@pytest.mark.parametrize("name", ["array_api_strict", pytest.param("jax.numpy", marks=pytest.mark.slow)])
def test_dlpack_arrays_are_shared_and_come_back(name):
    library = pytest.importorskip(name)
    x = library.asarray(X)
    assert np.shares_memory(arrays.adapt(x).array, np.from_dlpack(x))
    (values, indices), middle = ptokit.topk(x, 3), pnp.median(x)
    assert {type(values), type(indices), type(middle), *map(type, ptokit.median(x[0, :]))} == {type(x)}
    np.testing.assert_array_equal(np.from_dlpack(indices), np.argsort(-X)[:, :3])
    assert float(middle) == np.median(X)
    if name == "jax.numpy":
        narrow = x.astype("bfloat16")
        assert (ptokit.sort(narrow).values == library.sort(narrow)).all()


def test_an_array_with_only_dlpack():
    class Bare:
        __dlpack__, device = X.__dlpack__, 1

        def __dlpack_device__(self):
            return self.device, 0

    assert_same(ptokit.topk(Bare(), 3), expected_best(X, Best(3, True)))
    Bare.device = 8  # Metal.
    with pytest.raises(TypeError, match="move it to the CPU"):
        ptokit.topk(Bare(), 3)
