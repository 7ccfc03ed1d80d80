"""Arguments, streams and errors. Most of this can only be shown on the mock driver."""

import multiprocessing
import subprocess
import sys

import numpy as np
import pytest
from support import emulator
from support.emulator.driver import INVALID_VALUE, OUT_OF_MEMORY
from support.emulator.libraries import Foreign

import ptokit.lang as pto
from ptokit.backends.cuda import CudaError, nvrtc

pytestmark = pytest.mark.dependency

COPIES_AND_WAITS = {"cuStreamSynchronize", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"}


def _scale(out: pto.Tensor, x: pto.Tensor, factor: float):
    pto.store(out[: x.shape[0]], pto.load(x, 64) * factor)


@pytest.fixture
def scale():
    """A kernel that has loaded nothing yet."""
    return pto.kernel(_scale)


def test_host_arrays_keep_their_strides_gaps_and_overlaps(gpu, scale):
    memory = np.arange(120, dtype=np.float32)
    expected = memory.copy()
    expected[100:40:-3] = 0.5 * memory[31:51]
    scale.run(memory[100:40:-3], memory[31:51], 0.5, backend="cuda")
    np.testing.assert_array_equal(memory, expected)
    out = np.zeros(9, ">f4")
    scale.run(out, np.broadcast_to(np.float32(3), 9), 2, backend="cuda")
    assert (out == 6).all()
    scale.run(memory[:0], np.zeros(0, np.float32), 1, backend="cuda")


def test_torch_tensors_are_used_in_place(to_gpu, scale):
    import torch

    x, out = to_gpu(torch.arange(40, dtype=torch.bfloat16)), to_gpu(torch.zeros(21, dtype=torch.bfloat16))
    scale.run(out[1:], x[::2], 0.5, backend="cuda")
    assert out.tolist() == [0, *range(20)]
    with pytest.raises(ValueError, match='out is on a GPU; run with backend="cuda"'):
        scale.run(out, out, 1)


def test_unchecked_launches_go_on_the_current_stream_and_nothing_waits(mock, fake_torch, scale):
    import torch

    fake_torch.cuda_stream, fake_torch.device = 0x7F12_3456_7890, 1
    x = fake_torch.to_gpu(torch.ones(8))
    scale.run(x, x, 3, backend="cuda", check=False)
    (launch,) = mock.launches
    assert (launch["stream"], launch["device"], launch["words"][0]) == (0x7F12_3456_7890, 1, x.data_ptr())
    assert COPIES_AND_WAITS.isdisjoint(mock.calls) and x.tolist() == [3] * 8
    scale.run(x[:4], x, 3, backend="cuda", check=False)
    assert mock.aborted


def test_a_capture_takes_device_arrays_and_refuses_host_arrays(mock, fake_torch, scale):
    import torch

    x, mock.captured = fake_torch.to_gpu(torch.ones(8)), []
    scale.run(x, x, 3, backend="cuda")
    with pytest.raises(ValueError, match="cannot capture work on host arrays"):
        scale.run(x, np.ones(8, np.float32), 3, backend="cuda")
    for work in 2 * mock.captured:
        work()
    assert x.tolist() == [9] * 8


@pytest.mark.parametrize("versioned", [True, False])
def test_an_unknown_library_orders_the_default_stream_and_is_waited_for(mock, scale, versioned):
    out, x = Foreign(mock, np.zeros(4, np.float32), versioned=versioned), Foreign(mock, np.arange(8, dtype="f4")[::-2])
    scale.run(out, x, 2, backend="cuda", check=False)
    assert out.array.tolist() == [14, 10, 6, 2]
    assert out.asked_for == mock.launches[0]["stream"] == 1 and "cuStreamSynchronize" in mock.calls


def test_a_kernel_reads_a_tensor_that_has_gradients(fake_torch, scale):
    import torch

    out, x = fake_torch.to_gpu(torch.zeros(4)), fake_torch.to_gpu(torch.ones(4)).requires_grad_()
    with pytest.raises(TypeError, match="x requires a gradient"):
        scale.run(out, x, 2, backend="cuda")
    with torch.no_grad():
        scale.run(out, x, 2, backend="cuda")
    assert out.tolist() == [2, 2, 2, 2]


def test_unusable_device_arrays_are_refused(mock, fake_torch, scale):
    import torch

    fake_torch.cuda_stream, plain = 0x1234, Foreign(mock, np.zeros(4, np.float32))
    for out, error, message in [
        (Foreign(mock, np.broadcast_to(np.float32(0), 4)), ValueError, "out is read-only"),
        (Foreign(mock, np.zeros(4, np.float32), device=1), ValueError, "on GPUs 0 and 1"),
        (Foreign(mock, np.zeros(4, np.complex64)), TypeError, "which tiles cannot"),
        (Foreign(mock, np.zeros(17, np.uint8)[1:].view(np.float32)), ValueError, "not a multiple of its element size"),
        (fake_torch.to_gpu(torch.zeros(4)), ValueError, "different current streams"),
    ]:
        with pytest.raises(error, match=message):
            scale.run(out, plain, 1, backend="cuda")
    with pytest.raises(ValueError, match="threads must be one of"):
        scale.run(plain, plain, 1, backend="cuda", threads=48)
    assert not mock.launches


def test_a_failure_of_any_driver_call_is_raised_and_leaks_nothing(mock):
    def run():
        pto.kernel(_scale).run(np.zeros(4, np.float32), np.ones(4, np.float32), 1, backend="cuda")

    run()
    mock.calls.clear()
    run()
    assert {"cuModuleLoadData", "cuLaunchKernel", "cuStreamSynchronize"} < set(mock.calls)
    for name in set(mock.calls):
        mock.failures = {name: INVALID_VALUE}
        with pytest.raises(CudaError, match=f"{name} failed with CUDA_ERROR_INVALID_VALUE"):
            run()
        {"cuMemFreeAsync": mock.allocations, "cuCtxPopCurrent": mock.contexts}.get(name, []).clear()
        assert not mock.allocations and not mock.contexts
    mock.failures = {"cuMemAllocFromPoolAsync": OUT_OF_MEMORY}
    with pytest.raises(MemoryError):
        run()


def test_copies_come_from_a_pool_that_keeps_its_memory(mock, scale):
    x = np.ones(4, np.float32)
    for _ in range(2):
        scale.run(x, x, 2, backend="cuda")
    assert [pool["keeps"] for pool in mock.pools if pool["device"] == 0] == [2**30]


def test_an_old_driver_and_a_missing_gpu_are_explained(mock, scale):
    x, mock.version = np.ones(4, np.float32), 11080
    with pytest.raises(CudaError, match=r"needs a driver for CUDA 1\d, but this one is for CUDA 11\.8"):
        scale.run(x, x, 1, backend="cuda")
    mock.unplug()
    with pytest.raises(CudaError, match=r"needs an NVIDIA GPU.*CUDA_ERROR_NO_DEVICE"):
        scale.run(x, x, 1, backend="cuda")


def test_a_driver_as_old_as_the_compilers_major_version_is_enough(mock, scale):
    x, mock.version = np.ones(4, np.float32), 1000 * nvrtc.version()[0]
    scale.run(x, x, 2, backend="cuda")
    assert (x == 2).all()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_child_of_a_fork_is_refused_the_gpu_before_it_reaches_the_driver(mock, scale):
    x = np.ones(4, np.float32)
    scale.run(x, x, 2, backend="cuda")

    def in_child():
        mock.calls.clear()
        with pytest.raises(CudaError, match="spawn"):
            scale.run(x, x, 2, backend="cuda")
        assert not mock.calls

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_code_comes_from_the_disk_cache(mock, monkeypatch):
    x = np.ones(4, np.float32)
    pto.kernel(_scale).run(x, x, 2, backend="cuda")
    monkeypatch.delattr(nvrtc, "compile_source")
    pto.kernel(_scale).run(x, x, 2, backend="cuda")
    assert (x == 4).all()


def _last_line_of(setup):
    script = f"import sys, ptokit; {setup}; ptokit.topk([1.0], 1, backend='cuda')"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()[-1]


def test_without_the_extra_the_error_says_what_to_install():
    assert "ptokit[cuda]" in _last_line_of("sys.modules['cuda'] = None")


@emulator.needs_extra
@pytest.mark.skipif(emulator.has_real_driver(), reason="there is a driver")
def test_without_a_driver_the_error_says_what_to_install():
    assert "CudaError: the CUDA back end needs an NVIDIA GPU and its driver" in _last_line_of("pass")
