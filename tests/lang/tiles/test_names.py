"""Names that run-time paths bind to different tiles."""

import numpy as np
import pytest

import ptokit
import ptokit.lang as pto
from ptokit import ir

X = np.arange(5 * 64, dtype=np.float32).reshape(5, 64) % 7
BACKENDS = pytest.mark.parametrize("backend", ["sim", "cpu"])


def instructions(kernel, *arguments):
    return [step.form.name for step in ir.walk(kernel.bind(*arguments)[0].body) if isinstance(step, ir.Call)]


@pto.kernel
def decayed(out: pto.Tensor, x: pto.Tensor):
    acc = pto.full((1, 64), 0, np.float32)
    for row in range(x.shape[0]):
        p = pto.load(x[row], (1, 64))
        if row % 2:
            acc = acc * 0.5 + p
    pto.store(out, acc)


@BACKENDS
def test_a_name_bound_again_needs_no_copy(backend):
    out = np.empty(64, np.float32)
    decayed.run(out, X, backend=backend)
    assert np.array_equal(out, X[1] * 0.5 + X[3])
    assert "TMOV" not in instructions(decayed, out, X)


@pto.kernel
def fibonacci(out: pto.Tensor, x: pto.Tensor, n: int):
    a, b = pto.load(x[0], 64), pto.load(x[1], 64)
    for _ in range(n):
        a, b = b, a + b
    out[0], out[1] = a, b


@BACKENDS
@pytest.mark.parametrize("n", [0, 1, 5])
def test_names_are_bound_at_once(backend, n):
    out, (a, b) = np.empty((2, 64), np.float32), X[:2]
    fibonacci.run(out, X, n, backend=backend)
    for _ in range(n):
        a, b = b, a + b
    assert np.array_equal(out, [a, b])


@pto.kernel
def differences(out: pto.Tensor, x: pto.Tensor):
    buffers = [pto.Tile(np.float32, (1, 64)) for _ in range(2)]
    for row in range(x.shape[0]):
        pto.TLOAD(buffers[row & 1], x[row])
        if row:
            out[row - 1] = buffers[row & 1] - buffers[(row & 1) - 1]


@pto.kernel
def swapped_differences(out: pto.Tensor, x: pto.Tensor):
    now, before = pto.Tile(np.float32, (1, 64)), pto.Tile(np.float32, (1, 64))
    for row in range(x.shape[0]):
        pto.TLOAD(now, x[row])
        if row:
            out[row - 1] = now - before
        now, before = before, now


@pto.kernel(manual=True)
def manual_differences(out: pto.Tensor, x: pto.Tensor):
    *buffers, result = [pto.Tile(np.float32, (1, 64)) for _ in range(3)]
    for number, tile in enumerate((*buffers, result)):
        pto.TASSIGN(tile, 256 * number)
    subtracted = stored = None
    for row in range(x.shape[0]):
        loaded = pto.TLOAD(buffers[row & 1], x[row], wait=subtracted)
        if row:
            subtracted = pto.TSUB(result, buffers[row & 1], buffers[1 - row % 2], wait=(loaded, stored))
            stored = pto.TSTORE(out[row - 1], result, wait=subtracted)


@BACKENDS
@pytest.mark.parametrize("kernel", [differences, swapped_differences, manual_differences])
def test_a_tile_chosen_at_run_time(backend, kernel):
    out = np.empty((4, 64), np.float32)
    kernel.run(out, X, backend=backend, target="a5")
    assert np.array_equal(out, np.diff(X, axis=0))
    assert "TMOV" not in instructions(kernel, out, X)


@pto.kernel
def write_through(out: pto.Tensor, x: pto.Tensor, flag: int):
    a, b = pto.load(x[0], 64), pto.load(x[1], 64)
    chosen = a if flag else b
    chosen += 100
    out[0], out[1] = a, b


@BACKENDS
@pytest.mark.parametrize("flag", [0, 1])
def test_a_write_reaches_the_chosen_tile(backend, flag):
    out = np.empty((2, 64), np.float32)
    write_through.run(out, X, flag, backend=backend)
    assert np.array_equal(out, X[:2] + np.float32([[flag], [1 - flag]]) * 100)


def test_a_write_that_a_copy_would_lose_is_refused():
    @pto.kernel
    def lost(out: pto.Tensor, x: pto.Tensor, flag: int):
        a = pto.load(x[0], 64)
        chosen = a if flag else a * 2
        chosen += 100
        out[0], out[1] = a, chosen

    with pytest.raises(ptokit.KernelError, match=r"may be the same tile as a(.|\n)*chosen \+= 100"):
        lost.run(np.empty((2, 64), np.float32), X, 1)


@pto.kernel
def shrinking(out: pto.Tensor, x: pto.Tensor):
    kept = pto.load(x, 512)
    large = kept > 0
    while large.sum() > 50:
        kept = (kept - 1)[large]
        large = kept > 0
    out[: kept.valid_cols] = pto.where(large, kept, -1)


@BACKENDS
def test_valid_regions_and_masks_are_carried(backend):
    kept, out = X.ravel(), np.zeros(X.size, np.float32)
    shrinking.run(out, kept, backend=backend)
    while (kept > 0).sum() > 50:
        kept = (kept - 1)[kept > 0]
    assert np.array_equal(np.trim_zeros(out), np.where(kept > 0, kept, -1))


@pto.kernel
def sliding(out: pto.Tensor, x: pto.Tensor):
    tail = pto.full(8, 0, np.float32)
    for row in range(x.shape[0]):
        whole = pto.load(x[row], 64)
        whole[:, :8] += tail
        tail = whole[:, 4:12]
    out[:] = tail


@BACKENDS
def test_a_window_is_carried(backend):
    out, tail = np.empty(8, np.float32), 0
    sliding.run(out, X, backend=backend)
    for row in X.copy():
        row[:8] += tail
        tail = row[4:12]
    assert np.array_equal(out, tail)


@pto.kernel
def copies(out: pto.Tensor, x: pto.Tensor):
    a = pto.load(x[0], 64)
    same, apart = a.astype(np.float32), a.copy()
    apart += 1
    out[0], out[1] = same, apart


@BACKENDS
def test_a_copy_is_made_only_if_it_could_be_told(backend):
    out = np.empty((2, 64), np.float32)
    copies.run(out, X, backend=backend)
    assert np.array_equal(out, [X[0], X[0] + 1])
    assert instructions(copies, out, X).count("TMOV") == 1


def test_another_type_on_another_path():
    @pto.kernel
    def narrowed(out: pto.Tensor, x: pto.Tensor):
        acc = pto.load(x[0], 64)
        for _ in range(x.shape[0]):
            acc = acc.astype(np.float16)
        out[:] = acc

    with pytest.raises(ptokit.KernelError, match="1 × 64 float32 tile on one run-time path and a 1 × 64 float16"):
        narrowed.run(np.empty(64, np.float32), X)


def test_an_index_outside_the_tiles():
    @pto.kernel
    def third(out: pto.Tensor, at: int):
        out[:] = (pto.arange(8), pto.arange(8) + 1)[at]

    with pytest.raises(ptokit.KernelError, match="index 2 is outside these 2 tiles"):
        third.run(np.empty(8, np.int32), 2)


@pytest.mark.parametrize("same", [lambda t: +t, lambda t: sum([t]), lambda t: +t[:, 0:64]])
def test_an_expression_that_changes_no_element_is_still_a_new_tile(same):
    @pto.kernel
    def both(out: pto.Tensor, x: pto.Tensor):
        old = pto.load(x, 64)
        new = same(old)
        new += 1
        out[0], out[1] = old, new

    out = np.empty((2, 64), np.float32)
    both.run(out, X[0], backend="sim")
    assert np.array_equal(out, [X[0], X[0] + 1])


def through_the_transpose(t):
    t.T[0:8] = 0.0


def through_other_bits(t):
    t.view(np.int32)[:, 0:8] &= 1


@pytest.mark.parametrize("write", [through_the_transpose, through_other_bits])
def test_a_write_to_a_copy_that_numpy_would_make_a_view_is_refused(write):
    @pto.kernel
    def written(x: pto.Tensor):
        write(pto.load(x, 64))

    with pytest.raises(ptokit.KernelError, match="would be lost"):
        written.run(X[0], backend="sim")
