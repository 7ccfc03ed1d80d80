"""What `Kernel.run` accepts, and what makes it compile again."""

import gc
import types
import weakref

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.lang.kernel import MOST_VARIANTS

BACKENDS = ["sim", "cpu"]
OFFSET = 1


@pto.kernel
def add(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    x = pto.Tile(a.dtype, (16, 64))
    y = pto.Tile(a.dtype, (16, 64))
    for row in range(pto.core_id() * 16, a.shape[0], pto.core_count() * 16):
        rows = min(16, a.shape[0] - row)
        x.set_valid(rows, 64)
        y.set_valid(rows, 64)
        pto.TLOAD(x, a[row : row + rows, :])
        pto.TLOAD(y, b[row : row + rows, :])
        pto.TADD(x, x, y)
        pto.TSTORE(out[row : row + rows, :], x)


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "arrange",
    [np.array, np.asfortranarray, unaligned, lambda a: a.astype(">f4"), lambda a: a[::-1, ::-1].copy()[::-1, ::-1]],
)
def test_any_layout_of_inputs_and_outputs(arrange, backend):
    a = np.random.default_rng(0).random((100, 64), np.float32)
    out = arrange(np.zeros_like(a))
    add.run(out, arrange(a), np.broadcast_to(a[0], a.shape), backend=backend, target="a5", cores=4)
    np.testing.assert_array_equal(out, a + a[0])


@pytest.mark.parametrize("backend", BACKENDS)
def test_overlapping_arrays_are_loaded_before_they_are_stored(backend):
    memory = np.arange(16 * 64 + 1, dtype=np.float32)
    expected = 2 * memory[:-1]
    source = memory[:-1].reshape(16, 64)
    add.run(memory[1:].reshape(16, 64), source, source, backend=backend)
    np.testing.assert_array_equal(memory[1:], expected)


def test_bad_arguments_are_named():
    a = np.ones((16, 64), np.float32)
    with pytest.raises(ValueError, match="out is read-only"):
        add.run(np.broadcast_to(a, a.shape), a, a)
    with pytest.raises(TypeError, match="b must be an array, not list"):
        add.run(a, a, [1])
    with pytest.raises(TypeError, match="a holds complex128"):
        add.run(a, a.astype(complex), a)
    with pytest.raises(TypeError, match="masked"):
        add.run(a, np.ma.array(a), a)
    with pytest.raises(TypeError, match="missing a required argument: 'b'"):
        add.run(a, a)
    with pytest.raises(TypeError, match="core"):
        add.run(a, a, a, core=2)
    for option, value in (("backend", "npu"), ("target", "a9"), ("cores", 0)):
        with pytest.raises(ValueError, match=f"{option} must be .*{value}"):
            add.run(a, a, a, **{option: value})


def test_a_parameter_needs_an_annotation():
    @pto.kernel
    def vague(x):
        pass

    with pytest.raises(KernelError, match="annotate the parameter `x`"):
        vague.run(1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_constants_that_python_calls_equal_are_told_apart(backend):
    @pto.kernel
    def write(out: pto.Tensor, value: pto.Const, scale: float = 1.0):
        out[0] = value * scale

    out = np.zeros(1)
    for value in (0.0, -0.0):
        write.run(out, value=value, backend=backend)
        assert np.signbit(out[0]) == np.signbit(value)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_change_to_anything_captured_is_noticed(backend, monkeypatch):
    settings, table, enclosed = types.SimpleNamespace(value=10), [100], 1000

    def computed():
        return OFFSET * 10_000

    def helper(n):
        return n

    @pto.kernel
    def write(out: pto.Tensor, n: int):
        out[0] = settings.value + table[0] + enclosed + computed() + helper(n)

    def result():
        out = np.zeros(1, np.int64)
        write.run(out, 1, backend=backend)
        return out[0]

    assert result() == 11111
    settings.value = 20
    assert result() == 11121
    table[0] = 200
    assert result() == 11221
    enclosed = 2000
    assert result() == 12221
    monkeypatch.setitem(globals(), "OFFSET", 2)
    assert result() == 22221

    def helper(n):  # noqa: F811
        return 2 * n

    assert result() == 22222


@pto.kernel
def write_both(a: pto.Tensor, b: pto.Tensor):
    a[0] = 1
    b[1] = a[0] + 1


@pytest.mark.parametrize("make", [lambda: np.zeros(4, ">i4"), lambda: unaligned(np.zeros(4, np.int32))])
def test_arrays_that_are_copied_may_not_overlap(make):
    x = make()
    for a, b in ((x[:3], x[:2]), (x, x.view(np.uint8)), (x[1:], x[::-1])):
        with pytest.raises(ValueError, match="overlap"):
            write_both.run(a, b, backend="sim")
    with pytest.raises(ValueError, match="overlap one another"):
        write_both.run(np.lib.stride_tricks.as_strided(x, (3,), (0,)), np.zeros(2), backend="sim")
    assert not x.any()
    write_both.run(x[:], x[:], backend="sim")
    assert x.tolist() == [1, 2, 0, 0]
    write_both.run(x[::2], x[1::2], backend="sim")
    assert x.tolist() == [1, 2, 0, 2]


@pto.kernel
def shifted(out: pto.Tensor, bias: pto.Tensor | None, x: pto.Tensor, scale: pto.Tensor = None):
    tile, other = pto.Tile(x.dtype, (1, 8)), pto.Tile(x.dtype, (1, 8))
    pto.TLOAD(tile, x)
    for operand, instruction in ((bias, pto.TADD), (scale, pto.TMUL)):
        if operand is not None:
            pto.TLOAD(other, operand)
            instruction(tile, tile, other)
    pto.TSTORE(out, tile)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_tensor_given_as_none_is_known_when_compiling(backend):
    x, out = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    for bias, scale, expected in ((None, None, x), (x, None, 2 * x), (None, x, x * x), (x, x, 2 * x * x)):
        shifted.run(out, bias, x, scale, backend=backend)
        np.testing.assert_array_equal(out, expected)


def test_a_tensor_given_as_none_is_left_out_of_a_profile_and_an_export(tmp_path):
    x, out = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    assert shifted.profile(out, None, x).cycles < shifted.profile(out, x, x, x).cycles
    shifted.export(tmp_path, out, None, x)
    assert "bias" not in (tmp_path / "shifted.hpp").read_text()


def test_a_misspelt_option_is_named_with_the_right_ones(tmp_path):
    a = np.ones((16, 64), np.float32)
    with pytest.raises(TypeError, match=r"steplimit= is neither .* sim back end.*did you mean step_limit="):
        add.run(a, a, a, backend="sim", steplimit=5)
    with pytest.raises(TypeError, match="cpu back end, which takes isa"):
        add.run(a, a, a, step_limit=5)
    with pytest.raises(TypeError, match="did you mean double_buffer="):
        add.export(tmp_path, a, a, a, doublebuffer=False)
    with pytest.raises(TypeError, match="did you mean cores="):
        add.profile(a, a, a, core=2)


def test_a_new_constant_at_each_call_is_not_kept_for_ever():
    class Token:
        pass

    @pto.kernel
    def ignore(token: pto.Const):
        pass

    kept = weakref.WeakSet()
    for _ in range(2 * MOST_VARIANTS):
        kept.add(token := Token())
        ignore.bind(token)
    gc.collect()
    assert len(kept) == MOST_VARIANTS
