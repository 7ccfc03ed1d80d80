"""No result depends on whether the calling thread flushes subnormals, or on how it rounds."""

import contextlib
import ctypes
import functools

import numpy as np
import pytest

import ptokit
import ptokit.lang as pto
from ptokit import float_mode
from ptokit.backends.cpu import jit, pool
from ptokit.backends.cpu.machine import host
from ptokit.backends.cpu.runtime import building, system
from ptokit.backends.cpu.writer import Module

pytestmark = pytest.mark.portable

# The processor's control register, from its manual: x86's MXCSR, and AArch64's FPCR.
X86 = {"flush results": 0x9F80, "flush operands": 0x1FC0, "round down": 0x3F80, "round up": 0x5F80, "truncate": 0x7F80}
ARM = {"flush": 1 << 24, "round up": 1 << 22, "round down": 2 << 22, "truncate": 3 << 22}
MODES = X86 if host().is_x86 else ARM
every_mode = pytest.mark.parametrize("mode", MODES)

A = np.concatenate([np.arange(1, 33, dtype=np.uint32).view(np.float32), np.arange(1, 33, dtype=np.float32)])
EXPECTED = (A * np.float32(0.7) + np.float32(1e-44)).tobytes()


@functools.cache
def _swap():
    width, module = ("i32" if host().is_x86 else "i64"), Module(host())
    building.routine(width, result=width, name="swap")(system.swap_float_mode).define(module)
    symbol = jit.link([jit.object_code(module.text(), host())])
    return ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_int64)(symbol("swap")), symbol


def by_numpy():
    with np.errstate(all="ignore"):
        return (A * np.float32(0.7) + A[6]).tobytes()


@contextlib.contextmanager
def thread_in(mode):
    """Checks that the mode changes NumPy's answer, and that it is the same mode at the end."""
    swap, _ = _swap()
    before = swap(MODES[mode])
    try:
        wrong = by_numpy()
        assert wrong != EXPECTED
        yield
        assert by_numpy() == wrong
    finally:
        swap(before)


def _scale(out: pto.Tensor, x: pto.Tensor):
    tile = pto.Tile(np.float32, (1, 64))
    pto.TLOAD(tile, x)
    pto.TMULS(tile, tile, 0.7)
    pto.TADDS(tile, tile, 1e-44)
    pto.SYNCALL()  # So that every core has a thread of its own.
    pto.TSTORE(out[pto.core_id()], tile)


@every_mode
def test_a_decorated_function_runs_in_the_default_mode_even_if_it_raises(mode):
    assert float_mode.is_default()
    with thread_in(mode):
        assert not float_mode.is_default()
        assert float_mode.in_default_float_mode(by_numpy)() == EXPECTED
        with pytest.raises(KeyError):
            float_mode.in_default_float_mode({}.pop)(0)


@every_mode
@pytest.mark.parametrize("backend", ["cpu", "sim"])
def test_a_kernel_that_is_compiled_and_run_in_another_mode(mode, backend):
    out = np.zeros((3, 64), np.float32)
    with thread_in(mode):
        # A new thread may inherit the mode, so the workers that this starts have it too.
        pool.shared_pool().grow(pool.shared_pool().process.worker_count + 2)
        pto.kernel(_scale).run(out, A, backend=backend, cores=3)
    assert out.tobytes() == EXPECTED * 3


@every_mode
@pytest.mark.parametrize("n", [100, 600_001])
def test_operators_on_subnormals(mode, n):
    bits = np.random.default_rng(0).integers(1, 1 << 20, n, np.uint32)
    x, order = bits.view(np.float32), np.argsort(bits, kind="stable")
    quantile = np.quantile(x, 0.3)
    with thread_in(mode):
        least = ptokit.topk(x, n // 2, largest=False, sorted=False).indices
        found = ptokit.sort(x).indices, ptokit.kthvalue(x, 7).indices, ptokit.numpy.quantile(x, 0.3)
    np.testing.assert_array_equal(np.sort(least), np.sort(order[: n // 2]))
    np.testing.assert_array_equal(found[0], order)
    assert (found[1], found[2]) == (order[6], quantile)


@every_mode
def test_blended_masked_and_handed_over_subnormals(mode):
    x = np.arange(40, 0, -1, dtype=np.uint32).view(np.float32)
    masked, as_complex = np.ma.array(np.append(x, x[:9]), mask=np.arange(49) >= 40), x.astype(np.complex64)
    wanted = np.median(x), np.percentile(x, 33.3), np.median(x), np.median(as_complex), x[-4]
    with thread_in(mode):
        found = (
            *(ptokit.numpy.median(x), ptokit.numpy.nanpercentile(masked, 33.3), ptokit.numpy.median(masked)),
            *(ptokit.numpy.median(as_complex), ptokit.numpy.partition(as_complex, 3)[3]),
        )
    assert found == wanted


@every_mode
def test_a_list_whose_items_are_widened(mode):
    items, wanted = [0.0, A[2], A[0]], float(A[2])
    with thread_in(mode):
        found = ptokit.topk(items, 1)
    assert (found.values[0], found.indices[0]) == (wanted, 1)
