"""`gpu` runs a test twice: emulated, and on a real GPU. Each is skipped where it cannot run."""

import pytest
from support import emulator
from support.emulator import libraries


def _skip_for(reason):
    if reason:
        pytest.skip(reason)


@pytest.fixture
def mock():
    _skip_for(emulator.why_no_emulator())
    with emulator.emulated() as driver:
        yield driver


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    """The mock driver, or None on a real GPU."""
    return request.getfixturevalue("mock") if request.param == "emulated" else _skip_for(emulator.why_no_gpu())


@pytest.fixture
def fake_torch(mock, monkeypatch):
    return libraries.pretend_torch(pytest.importorskip("torch"), mock, monkeypatch)


@pytest.fixture
def plain_torch(mock, monkeypatch):
    return libraries.pretend_plain_torch(pytest.importorskip("torch"), mock, monkeypatch)


@pytest.fixture
def to_gpu(gpu, request):
    """Moves a torch tensor to the GPU."""
    torch = pytest.importorskip("torch")
    if gpu:
        return request.getfixturevalue("fake_torch").to_gpu
    _skip_for(None if torch.cuda.is_available() else "this torch has no CUDA")
    return torch.Tensor.cuda
