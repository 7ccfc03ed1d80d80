"""Calls on CUDA tensors that repeat an earlier one, and so only allocate and launch."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.emulator.driver import INVALID_VALUE

import ptokit
from ptokit.backends.cuda import CudaError
from ptokit.ops.gpu import running

torch = pytest.importorskip("torch")


def rows(seed, shape=(2, 9)):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def listed(result):
    return [part.tolist() for part in result] if isinstance(result, tuple) else result.tolist()


def learn(call, x):
    """A process's first call only opens the short path."""
    return call(x), call(x)


def test_a_repeat_reads_its_own_tensor_and_makes_its_own_results(mock, plain_torch, monkeypatch):
    _, first = learn(lambda x: ptokit.topk(x, 3), rows(0))
    monkeypatch.delattr(running, "run")
    mock.calls.clear()
    found = ptokit.topk(rows(1, (3, 9))[1:], 3)
    assert mock.calls == ["cuCtxPushCurrent", "cuLaunchKernel", "cuCtxPopCurrent"] and type(found) is ptokit.Selection
    assert listed(found) == listed(rows(1, (3, 9))[1:].topk(3)) and listed(first) == listed(rows(0).topk(3))
    mock.failures = {"cuLaunchKernel": INVALID_VALUE}
    with pytest.raises(CudaError, match="cuLaunchKernel failed"):
        ptokit.topk(rows(1), 3)


def test_what_differs_is_not_taken_for_a_repeat(mock, plain_torch):
    x = rows(0, (3, 3))
    learn(lambda x: ptokit.topk(x, 2), x)
    for other in (x.T, x._neg_view()):
        assert listed(ptokit.topk(other, 2)) == listed(other.topk(2))
    assert ptokit.topk(x.clone().requires_grad_(), 2).values.requires_grad
    for copied in (x.T, (x + 1).T, (x + 2).T):
        assert listed(ptokit.topk(copied, 2, None)) == listed(copied.flatten().topk(2))
    learn(lambda x: ptokit.topk(x, np.int64(2)), x)
    for k in (2.0, np.int64(2).view("f8")):
        with pytest.raises(TypeError, match="k must be an integer"):
            ptokit.topk(x, k)
    with pytest.raises(TypeError, match="sparse"):
        ptokit.topk(x.to_sparse(), 2)


def test_a_repeat_reads_its_own_lengths(mock, plain_torch, monkeypatch):
    x = rows(0)
    learn(lambda x: ptokit.topk(x, 3, lengths=torch.tensor([9, 9], dtype=torch.int8)), x)
    monkeypatch.delattr(running, "run")
    found = ptokit.topk(x, 3, lengths=torch.tensor([-1, 2], dtype=torch.int8))
    assert found.indices.tolist() == [[-1, -1, -1], [*x[1, :2].topk(2).indices.tolist(), -1]]


def test_threads_that_launch_at_once_keep_their_own_arguments_devices_and_streams(mock, plain_torch, monkeypatch):
    inputs, together, launch = [rows(seed) for seed in range(4)], threading.Barrier(4), mock._launch
    for number, x in enumerate(inputs):
        x.ordinal = number % 2
        learn(lambda x: ptokit.topk(x, 3), x)

    def call(number):
        plain_torch.streams[threading.get_ident(), number % 2] = 0x100 + number
        return ptokit.topk(inputs[number], 3)

    def once_all_are_in_the_driver(*arguments, **options):
        together.wait(60)
        return launch(*arguments, **options)

    monkeypatch.setattr(mock, "_launch", once_all_are_in_the_driver)
    mock.launches.clear()
    with ThreadPoolExecutor(4) as pool:
        assert [listed(found) for found in pool.map(call, range(4))] == [listed(x.topk(3)) for x in inputs]
    assert sorted((one["stream"], one["device"]) for one in mock.launches) == [(0x100 + n, n % 2) for n in range(4)]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_child_of_a_fork_repeats_nothing(mock, plain_torch):
    x = rows(0)
    learn(lambda x: ptokit.topk(x, 3), x)

    def in_child():
        with pytest.raises(CudaError, match="spawn"):
            ptokit.topk(x, 3)

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


NINE = [
    *(("topk", 2), ("kthvalue", 2, 0, True), ("median",), ("nanmedian", 1), ("sort",), ("argsort", 1, True)),
    *(("msort",), ("quantile", 0.3, 1), ("nanquantile", 0.6)),
]


def _with_gradient(library, name, x, arguments):
    found = getattr(library, name)(x.requires_grad_(), *arguments)
    values = found[0] if isinstance(found, tuple) else found
    return torch.autograd.grad((values**2).sum(), x)[0]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "arguments"), [(name, arguments) for name, *arguments in NINE])
def test_torchs_nine_functions_repeat_in_a_graph(mock, plain_torch, monkeypatch, name, arguments):
    import ptokit.torch as pt

    learn(lambda x: getattr(pt, name)(x, *arguments), rows(0))
    monkeypatch.delattr(running, "run")
    x, mock.captured = rows(1), []
    found = getattr(pt, name)(x, *arguments)
    x.copy_(rows(2))
    for work in mock.captured:
        work()
    expected = getattr(torch, name)(x, *arguments)
    assert type(found) is type(expected)
    torch.testing.assert_close(found, expected)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "arguments"), [(name, arguments) for name, *arguments in NINE])
def test_torchs_nine_functions_and_their_gradients(to_gpu, name, arguments):
    import ptokit.torch as pt

    for seed in range(3 if to_gpu is torch.Tensor.cuda else 1):  # On a real GPU, the last is a repeat.
        x = rows(seed)
        found = getattr(pt, name)(to_gpu(x), *arguments)
        torch.testing.assert_close(listed(found), listed(getattr(torch, name)(x, *arguments)), rtol=1e-6, atol=1e-6)
        if name != "argsort":
            ours = _with_gradient(pt, name, to_gpu(x), arguments)
            torch.testing.assert_close(ours.cpu(), _with_gradient(torch, name, x, arguments))
