"""`view.T` and `view.reshape`, against NumPy's."""

import numpy as np
import pytest

import ptokit
import ptokit.lang as pto

X = np.arange(6 * 4 * 16, dtype=np.float32).reshape(6, 4, 16)
LAUNCHES = pytest.mark.parametrize(
    "launch", [{"backend": "sim"}, {"backend": "cpu"}, {"backend": "sim", "target": "a2a3"}], ids=str
)


@pto.kernel
def viewed(out: pto.Tensor, x: pto.Tensor, n: int, view: pto.Const):
    pto.store(out, pto.load(view(x, n), (32, 64)))


VIEWS = {
    "split": lambda x, n: x[1, n].reshape(n, -1),
    "join": lambda x, n: x.reshape(-1, x.shape[2])[3:19],
    "join the last": lambda x, n: x[1:5].reshape((4, 64)),
    "join and split": lambda x, n: x.reshape(n, 12, -1)[1, 2:, 1:],
    "twice": lambda x, n: x.reshape(-1)[8:200].reshape(8, 3, 8).reshape(24, 8),
    "transposed": lambda x, n: x[:, n, :].T,
    "split and transposed": lambda x, n: x[n].reshape(8, 8).T,
    "split a strided axis": lambda x, n: x[:, 1, 0].reshape(6, 1),
    "added axes": lambda x, n: x[n, None, 1].reshape(1, 1, 16)[0],
}


@LAUNCHES
@pytest.mark.parametrize("name", VIEWS)
def test_as_numpy(name, launch):
    out = np.empty(VIEWS[name](X, 2).shape, np.float32)
    viewed.run(out, X, 2, VIEWS[name], **launch)
    assert np.array_equal(out, VIEWS[name](X, 2))


@pytest.mark.parametrize("x", [np.asfortranarray(X), X[::-1], X.astype(">f4"), X[:, 0, 0, None, None]])
def test_axes_are_joined_whatever_the_arrays_order(x):
    out = np.empty((6, x[0].size), np.float32)
    viewed.run(out, x, 6, lambda x, n: x.reshape(-1).reshape(n, -1))
    assert np.array_equal(out, x.reshape(6, -1))


@pto.kernel
def swap_halves(out: pto.Tensor, x: pto.Tensor):
    for row in range(pto.core_id(), x.shape[0], pto.core_count()):
        source, target = x[row].reshape(-1, 2, 8), out[row].reshape(-1, 2, 8)
        for half in (0, 1):
            target[:, half] = pto.load(source[:, 1 - half], (4, 8))
        target[0, 0, 0] = source[1, 1, 1]


@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize("order", "CF")
def test_a_split_axis_may_have_any_stride(backend, order):
    x = np.asarray(X.reshape(6, 64), order=order)
    swap_halves.run(out := np.empty_like(x), x, backend=backend, cores=2)
    expected = x.reshape(6, 4, 2, 8)[:, :, ::-1].reshape(6, 64)
    expected[:, 0] = x[:, 25]
    assert np.array_equal(out, expected)


@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize(
    ("view", "message"),
    [
        (lambda x, n: x[0, :, :8].reshape(1, 32), "has gaps or is transposed"),
        (lambda x, n: x[0].T.reshape(2, 32), "has gaps or is transposed"),
        (lambda x, n: x[0, 0].reshape(n + 1, -1), "16 elements of x cannot be reshaped into axes that hold 15"),
        (lambda x, n: x[0, 0].reshape(-n, -8), "cannot have a length of -"),
        (lambda x, n: x[0, 0].reshape((n << 61) + 4, n * 2), "cannot be reshaped"),
    ],
)
def test_what_cannot_be_reshaped(backend, view, message):
    with pytest.raises(ptokit.KernelError, match=message):
        viewed.run(np.empty((2, 32), np.float32), X, 2, view, backend=backend)
