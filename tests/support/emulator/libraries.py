"""Arrays that say they are on a GPU, while their memory is the host's and is lent to the mock driver."""

import contextlib
import sys
import threading
from types import SimpleNamespace

import numpy as np

from ptokit.device_arrays import byte_bounds
from ptokit.ops import shortcuts
from ptokit.ops.gpu import shortcuts as gpu_shortcuts

CUDA, XLA_STREAM = 2, 0x7A70


def _lend(mock, array, owner):
    low, high = byte_bounds(array)
    mock.lend(low, high - low, owner)


class Foreign:
    """An array of a library that ptokit does not know. It remembers the stream that it was asked for."""

    def __init__(self, mock, array, device=0, versioned=True):
        self.mock, self.array, self.ordinal, self.versioned, self.asked_for = mock, array, device, versioned, None

    def __dlpack_device__(self):
        return CUDA, self.ordinal

    def __dlpack__(self, *, stream, **newer):
        if newer and not self.versioned:
            raise TypeError("__dlpack__() got an unexpected keyword argument 'max_version'")
        self.asked_for = stream
        _lend(self.mock, self.array, self.array)
        return self.array.__dlpack__(**newer)


def _lent_pointer(torch, mock, tensor):
    storage = tensor.untyped_storage()
    mock.lend(storage.data_ptr(), storage.nbytes(), storage)
    return torch._C.TensorBase.data_ptr(tensor)


def pretend_plain_torch(torch, mock, monkeypatch):
    """Tensors of no subclass, which the short path takes. Each says that it is on a GPU, unless `cpu()` gave it.

    `streams` has the current stream of a thread for a device, and a tensor's `ordinal` is its device.
    """
    state = SimpleNamespace(streams={})

    def cpu(tensor):
        copy = tensor.clone()
        copy.is_cuda = False
        return copy

    def current_stream(ordinal):
        return state.streams.get((threading.get_ident(), ordinal), 0)

    for name, value in {
        "is_cuda": True,
        "ordinal": 0,
        "cpu": cpu,
        "get_device": lambda tensor: tensor.ordinal,
        "data_ptr": lambda tensor: _lent_pointer(torch, mock, tensor),
        "__dlpack_device__": lambda tensor: (CUDA if tensor.is_cuda else 1, tensor.ordinal),
    }.items():
        monkeypatch.setattr(torch.Tensor, name, value, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", current_stream, raising=False)
    gpu_shortcuts._remembered.clear()  # They hold the function that names the stream.
    # The CPU's short path would see through them.
    monkeypatch.setattr(shortcuts, "_tensor", object)
    return state


def pretend_torch(torch, mock, monkeypatch):
    """Real CPU tensors of a subclass. Set `cuda_stream` and `device` on the result to change what torch reports."""
    state = SimpleNamespace(cuda_stream=0, device=0)

    class OnGpu(torch.Tensor):
        is_cuda = True

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            if getattr(function, "namespace", None) == "ptokit":  # What its kernel makes is on the GPU too.
                return torch.overrides.redispatch_function(function, types, args, kwargs or {})
            return super().__torch_function__(function, types, args, kwargs)

        def get_device(self):
            return state.device

        def data_ptr(self):
            return _lent_pointer(torch, mock, self.as_subclass(torch.Tensor))

        def cpu(self):
            return self.as_subclass(torch.Tensor)

        def __dlpack_device__(self):
            return CUDA, state.device

        def __dlpack__(self, *, stream, max_version):
            assert stream == -1, "torch would record an event for any stream but its current one"
            tensor = self.as_subclass(torch.Tensor)
            mock.lend(tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes(), tensor)
            return tensor.__dlpack__(max_version=max_version)

    monkeypatch.setattr(torch.cuda, "device", lambda ordinal: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: state)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda ordinal: state.cuda_stream, raising=False)
    state.to_gpu = lambda tensor: tensor.clone().as_subclass(OnGpu)
    return state


def pretend_cupy(mock, monkeypatch, stream):
    """NumPy under CuPy's name, with the few things that CuPy adds."""

    class ndarray(np.ndarray):
        device = contextlib.nullcontext()

        def __dlpack_device__(self):
            return CUDA, 0

        def __dlpack__(self, *, stream, max_version):
            whole = self
            while isinstance(whole.base, np.ndarray):
                whole = whole.base
            _lend(mock, whole, self)
            return np.asarray(self).__dlpack__(max_version=max_version)

    cupy = SimpleNamespace(
        ndarray=ndarray,
        empty=ndarray,
        moveaxis=np.moveaxis,
        asarray=lambda array: np.array(array).view(ndarray),
        broadcast_to=lambda array, shape: np.broadcast_to(array, shape, subok=True),
        cuda=SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=stream)),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return cupy


def pretend_jax(jax, mock, monkeypatch):
    """Every JAX array on the CPU says that it is on a GPU, and a callback is given a stream."""
    from jax.experimental.buffer_callback import Buffer, ExecutionContext

    export_buffer = Buffer.__dlpack__

    def lent(buffer, **options):
        _lend(mock, np.asarray(buffer), None)
        return export_buffer(buffer, **options)

    monkeypatch.setattr(Buffer, "__dlpack__", lent)
    monkeypatch.setattr(ExecutionContext, "stream", XLA_STREAM)
    kind = type(jax.numpy.zeros(1))
    export = kind.__dlpack__

    def on_host(array, *, stream, max_version):
        assert stream == 1, "JAX must make the stream that ptokit uses wait for the array"
        with monkeypatch.context() as patch:
            patch.setattr(kind, "__dlpack_device__", lambda array: (1, 0))
            return export(array, max_version=max_version)

    monkeypatch.setattr(kind, "__dlpack_device__", lambda array: (CUDA, 0))
    monkeypatch.setattr(kind, "__dlpack__", on_host)
