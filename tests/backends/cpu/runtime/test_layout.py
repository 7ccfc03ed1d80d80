"""The launcher reads Python's and NumPy's objects directly, so it checks them first."""

import ctypes

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit.backends.cpu import pool
from ptokit.backends.cpu.machine import host
from ptokit.backends.cpu.runtime import layout

pytestmark = pytest.mark.portable


@pytest.fixture
def longer_header(monkeypatch):
    """What the layout would be on a Python whose objects had one more word."""

    class Moved(ctypes.Structure):
        _fields_ = (("extra", ctypes.c_int64), *layout.ArrayObject._fields_)

    return lambda: monkeypatch.setattr(layout, "ArrayObject", Moved)


def test_objects_that_are_laid_out_otherwise_are_refused(longer_header):
    layout.check_objects()
    longer_header()
    with pytest.raises(RuntimeError, match="cannot read the arrays of NumPy"):
        pool.Pool()


def test_a_numpy_that_allows_more_axes_than_the_launcher_has_room_for_is_refused(monkeypatch):
    monkeypatch.setattr(layout, "MAX_AXES", 32)
    with pytest.raises(RuntimeError, match="cannot read the arrays of NumPy"):
        layout.check_objects()


def test_pythons_with_other_headers_do_not_share_a_cached_launcher(longer_header, monkeypatch):
    monkeypatch.setattr(pool.jit, "cached", lambda key, machine, build: key)
    own = pool.runtime_code(host())
    longer_header()
    assert pool.runtime_code(host()) != own


def test_every_kind_of_argument_reaches_the_kernel():
    @pto.kernel
    def echo(out: pto.Tensor, whole: int, x: pto.Tensor, real: float):
        out[0] = whole
        out[1] = x[1, 2, 3]
        out[2] = x.shape[0] * 100 + x.shape[1] * 10 + x.shape[2]
        out[3] = real

    out, x = np.zeros(4), np.arange(240.0).reshape(4, 6, 10)[::2, ::-2, 1:5]
    echo.run(out, -(2**40), x, 0.125)
    assert out.tolist() == [-(2**40), x[1, 2, 3], 234, 0.125]
