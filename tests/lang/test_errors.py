"""A fault names the author's line and the mend, whether it is found when compiling or when running."""

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import KernelError


def fault(kernel, *args, **options):
    with pytest.raises(KernelError) as caught:
        kernel.run(*args, **options)
    assert caught.value.location.file == __file__
    assert caught.value.location.text.endswith("# here")
    assert caught.value.location.text in str(caught.value)
    return str(caught.value)


def unset(x, n):
    if n:
        value = 1
    x[0] = value  # here


def run_time_shape(x, n):
    pto.Tile(x.dtype, (1, n))  # here


def run_time_subscript(x, n):
    x[0] = (1, 2, 3)[n]  # here


def growing_list(x, n):
    found = []
    for i in range(n):
        found.append(i)  # here


def spelling(x, n):
    x[0] = len(str(n))  # here


def cpp_name(x, n):
    x[0] = pto.get_block_idx()  # here


def bare_cpp_name(x, n):
    x[0] = get_block_idx()  # noqa: F821  # here


def catching(x, n):
    try:  # here
        x[0] = 1
    finally:
        x[0] = 2


def recursing(x, n):
    recursing(x, n - 1)  # here


def stepped_slice(x, n):
    pto.TLOAD(pto.Tile(x.dtype, (1, 4)), x[::2])  # here


def float_index(x, n):
    x[n / 2] = 1  # here


def failing_python(x, n):
    x[0] = {"a": 1}["b"]  # here


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        (unset, "give it a value before"),
        (run_time_shape, "set_valid"),
        (run_time_subscript, "tuple(range(n))"),
        (growing_list, "cannot change here"),
        (spelling, "str() cannot take run-time values"),
        (cpp_name, "write pto.core_id()"),
        (bare_cpp_name, "write pto.core_id()"),
        (catching, "cannot contain `try`"),
        (recursing, "write a loop"),
        (stepped_slice, "has no step"),
        (float_index, "use // or int()"),
        (failing_python, "KeyError"),
    ],
)
def test_faults_found_when_compiling(body, advice):
    message = fault(call, np.zeros(8, np.int32), 2, body, backend="sim")
    assert advice in message
    assert "body(x, n)" in message


@pto.kernel
def call(x: pto.Tensor, n: int, body: pto.Const):
    body(x, n)


@pto.kernel
def reach(x: pto.Tensor, what: int, n: int):
    tile, offsets = pto.Tile(x.dtype, (1, 8)), pto.Tile(np.int32, (1, 8))
    pto.TEXPANDS(tile, 0)
    pto.TCI(offsets, n)
    if what == 0:
        pto.TLOAD(tile, x[n : n + 8])  # here
    if what == 1:
        pto.TSTORE(x[2:12][n : n + 8], tile)  # here
    if what == 2:
        x[n] = 1  # here
    if what == 3:
        x[0] = tile[0, n]  # here
    if what == 4:
        tile.set_valid(1, n)  # here
    if what == 5:
        pto.TGATHER(tile, tile, offsets)  # here
    if what == 6:
        pto.MGATHER(tile, x, offsets)  # here
    if what == 7:
        pto.MSCATTER(x, tile, offsets)  # here


@pytest.mark.sampled
@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize("what", range(8))
def test_reaching_outside_is_a_fault_and_writes_nothing(what, backend):
    for n in (-1, 16, 2**30, -(2**30)):
        memory = np.full(64, 7, np.int32)
        fault(reach, memory[24:40], what, n, backend=backend)
        assert (memory[:24] == 7).all() and (memory[40:] == 7).all()


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_a_run_time_fault_shows_its_values(backend):
    assert "slice 12:20 is outside axis 0 of x, which has 16" in fault(reach, np.zeros(16), 0, 12, backend=backend)


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_division_by_zero_and_failed_assertions(backend):
    @pto.kernel
    def divide(x: pto.Tensor, n: int):
        assert n >= 0, "{n} must not be negative"  # here
        x[0] = 7 // n  # here

    assert "division by zero" in fault(divide, np.zeros(1), 0, backend=backend)
    assert "{n} must not be negative" in fault(divide, np.zeros(1), -1, backend=backend)


def test_instructions_and_kernels_cannot_be_called_as_python():
    with pytest.raises(RuntimeError, match="inside a @pto"):
        pto.TADD(1, 2, 3)
    with pytest.raises(TypeError, match=r"call\.run"):
        call(np.zeros(1), 1, None)
