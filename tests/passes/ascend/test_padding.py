"""Tiles of any shape and views in any order work on the chips, and errors speak of the shapes that were declared."""

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import KernelError, ir
from ptokit.dtypes import F16, F32, I8, I32, I64

on_each_chip = pytest.mark.parametrize("target", ["a5", "a2a3"])


def numbered(*shape, dtype=F32):
    return (np.arange(np.prod(shape)) % 23 - 9).reshape(shape).astype(dtype)


def names_of(kernel, *arguments, target):
    program, _ = kernel.bind(*arguments, target=target)
    return [step.form.name for step in ir.walk(program.body) if isinstance(step, ir.Call)]


@pto.kernel
def gather(out: pto.Tensor, a: pto.Tensor, at: pto.Tensor, shape: pto.Const):
    found = pto.Tile(a.dtype, (1, 4))
    pto.TGATHER(found, pto.load(a, shape), pto.load(at, (1, 4)))
    pto.store(out, found)


@on_each_chip
@pytest.mark.parametrize("shape", [(1, 15), (3, 5), (15, 1)])
def test_flat_offsets_count_the_declared_columns(shape, target):
    a, out = numbered(*shape), np.zeros(4, F32)
    gather.run(out, a, np.array([14, 0, 5, 9], I32), shape, backend="sim", target=target)
    assert out.tolist() == a.flat[[14, 0, 5, 9]].tolist()
    with pytest.raises(KernelError, match="index 15 is outside the tile; keep it from 0 to 14") as fault:
        gather.run(out, a, np.array([14, 15, 5, 9], I32), shape, backend="sim", target=target)
    assert "TGATHER" in fault.value.location.text


@pto.kernel
def too_small(a: pto.Tensor):
    pto.TFILLPAD_EXPAND(pto.Tile(F32, (2, 3), pad=pto.PadValue.Zero), pto.load(a, (2, 7)))


@on_each_chip
def test_padding_gives_an_instruction_no_more_room(target):
    with pytest.raises(KernelError, match="is 2 × 3 but needs room for 2 × 4"):
        too_small.run(numbered(2, 4), backend="sim", target=target)


@pto.kernel
def centre(out: pto.Tensor, means: pto.Tensor, a: pto.Tensor):
    x = pto.load(a, (5, 11))
    mean = x.sum(axis=1) * 0.125
    pto.store(out, x - mean)
    pto.store(means, mean)


@on_each_chip
def test_a_column_gets_the_layout_that_its_consumers_take(target):
    a, out, means = numbered(5, 8), np.zeros((5, 8), F32), np.zeros(5, F32)
    centre.run(out, means, a, backend="sim", target=target)
    assert np.array_equal(means, a.mean(axis=1)) and np.array_equal(out, a - means[:, None])
    assert "TTRANS" not in names_of(centre, out, means, a, target=target)


@pto.kernel
def turned(out: pto.Tensor, back: pto.Tensor, plane: pto.Tensor, a: pto.Tensor, cube: pto.Tensor):
    x = pto.load(a.T, (7, 300))
    pto.store(out, x)
    pto.store(back.T, x)
    pto.store(plane, pto.load(cube[:, :, 1], (3, 300)))


@on_each_chip
@pytest.mark.parametrize("dtype", [I8, F16, I64], ids=str)
def test_transposed_and_strided_views(dtype, target):
    a, cube = numbered(290, 5, dtype=dtype), numbered(2, 270, 3, dtype=dtype)
    out, back, plane = np.zeros_like(a.T, order="C"), np.zeros_like(a), np.zeros((2, 270), dtype)
    turned.run(out, back, plane, a, cube, backend="sim", target=target)
    assert np.array_equal(out, a.T) and np.array_equal(back, a) and np.array_equal(plane, cube[:, :, 1])


@pto.kernel
def product(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor, rows: pto.Const):
    pto.store(out, pto.load(a, (rows, 21)) @ pto.load(b, (9, 21)).T)


@on_each_chip
@pytest.mark.parametrize(("dtype", "rows"), [(I8, 5), (F16, 1), (F32, 17)], ids=str)
def test_a_product_with_a_transposed_factor_exports(dtype, rows, target, tmp_path):
    a, b = numbered(rows, 21, dtype=dtype), numbered(9, 21, dtype=dtype)
    out = np.zeros((rows, 9), I32 if dtype == I8 else F32)
    product.run(out, a, b, rows, backend="sim", target=target)
    assert np.array_equal(out, a.astype(int) @ b.T.astype(int))
    product.export(tmp_path, out, a, b, rows, target=target)
    assert "GlobalColumns" in (tmp_path / "product.cpp").read_text("utf-8")


@pto.kernel
def squared(out: pto.Tensor, a: pto.Tensor, shape: pto.Const):
    x = pto.load(a, shape)
    pto.store(out, x * x + x[:, :1])


@pytest.mark.parametrize(
    ("dtype", "shape", "reason"),
    [
        (np.float64, (2, 3), "no arithmetic on it"),
        (F32, (2000, 9), "do not fit"),
        (F32, (8000, 3), "once it is padded"),
    ],
)
def test_every_way_to_start_a_kernel_refuses_alike(dtype, shape, reason, tmp_path):
    arguments = np.zeros((2, 3), dtype), numbered(2, 3, dtype=dtype), shape
    squared.run(*arguments, backend="sim")
    for start in (
        lambda: squared.run(*arguments, backend="sim", target="a2a3"),
        lambda: squared.run(*arguments, backend="cpu", target="a2a3"),
        lambda: squared.profile(*arguments, target="a2a3"),
        lambda: squared.export(tmp_path, *arguments, target="a2a3"),
    ):
        with pytest.raises(KernelError, match=reason):
            start()


@pto.kernel(manual=True)
def by_hand():
    pto.Tile(F32, (2, 3))


def test_a_manual_kernel_is_not_padded(tmp_path):
    with pytest.raises(KernelError, match=r"declare it as \(2, 8\)"):
        by_hand.export(tmp_path)
