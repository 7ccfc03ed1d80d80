"""MX and HiF4: quantisation, the layouts of scales, and the products, against ml_dtypes and torchao."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.one_instruction import BACKENDS

import ptokit.lang as pto
from ptokit import KernelError, float4
from ptokit.dtypes import BF16, F8_E4M3, F8_E5M2, F16, F32, F64, FLOAT4S, U8

Alg, Loc, Layout = pto.MxQuantAlg, pto.TileType, pto.Layout
MX = [alg for alg in Alg if alg is not Alg.Hif4]
E2M1 = ml_dtypes.float4_e2m1fn
WAYS = [{"backend": "sim"}, {"backend": "cpu"}, {"backend": "sim", "target": "a5"}]


def loaded(view, shape, loc=Loc.Vec):
    tile = pto.Tile(view.dtype, shape, loc=Loc.Vec if loc is Loc.Vec else Loc.Mat)
    pto.TLOAD(tile, view)
    if tile.loc is loc:
        return tile
    moved = pto.Tile(view.dtype, shape, loc=loc)
    pto.TMOV(moved, tile)
    return moved


@pto.kernel
def quantise_kernel(out: pto.Tensor, scales: pto.Tensor, x: pto.Tensor, shapes: pto.Const, options: pto.Const):
    dst, exp = pto.Tile(out.dtype, shapes[0]), pto.Tile(scales.dtype, shapes[1])
    pto.TQUANT(dst, loaded(x, shapes[2]), exp, *options)
    pto.TSTORE(out, dst)
    pto.TSTORE(scales, exp)


def quantise(x, alg, axis=1, interleave=False, **launch):
    rows, cols = x.shape
    element = pto.hifloat4x2 if alg is Alg.Hif4 else pto.float4_e2m1x2 if "Fp4" in alg.name else F8_E4M3
    shape = (rows, -(-cols // 32)) if axis else (rows // 64, 2 * cols) if interleave else (-(-rows // 32), cols)
    scales = np.zeros((rows, -(-cols // 64) * 4) if alg is Alg.Hif4 else shape, U8)
    out = np.zeros((rows, cols // 2 if element in FLOAT4S else cols), element)
    quantise_kernel.run(out, scales, x, (out.shape, scales.shape, x.shape), (alg, axis, interleave), **launch)
    return out, scales


def varied(dtype, shape=(64, 64), reach=12):
    random = np.random.default_rng(0)
    return (random.normal(size=shape) * 2.0 ** random.integers(-reach, reach, (shape[0], 1))).astype(dtype)


def by_ml_dtypes(x, alg):
    """OCP's and NVIDIA's rules, a group at a time."""
    element, limit = (E2M1, 6) if "Fp4" in alg.name else (F8_E4M3, 448)
    elements, scales = np.zeros(x.shape, element), np.zeros((len(x), -(-x.shape[1] // 32)), ml_dtypes.float8_e8m0fnu)
    for row, group in np.ndindex(scales.shape):
        values = x[row, 32 * group : 32 * group + 32].astype(F64)
        greatest, power = abs(values).max(), -127
        while (
            limit * 2.0**power < greatest
            if alg.name.startswith("Nv")
            else 2.0 ** (power + limit.bit_length()) <= greatest
        ):
            power += 1
        scales[row, group] = 2.0**power
        elements[row, 32 * group : 32 * group + 32] = np.clip(values / 2.0**power, -limit, limit)
    return elements, scales.view(U8)


def numbers(elements):
    return float4.unpack(elements) if elements.dtype in FLOAT4S else elements.astype(F32)


@pytest.mark.parametrize("launch", WAYS, ids=str)
@pytest.mark.parametrize(
    ("alg", "dtype", "axis"),
    list(zip(MX * 2, (F32, BF16, F16, BF16, F16, F32, BF16, F16), [1] * 4 + [0] * 4, strict=True)),
)
def test_quantising_agrees_with_ml_dtypes(alg, dtype, axis, launch):
    x = varied(dtype, (32, 70), 8 if dtype == F16 else 60)
    x[0], x[1, :40] = 0, ml_dtypes.finfo(dtype).smallest_subnormal * np.arange(40)
    x[2, :4], x[3, :3] = (448, 6, -3, 0.2), (ml_dtypes.finfo(dtype).max, -1, 1e3)
    x = x if axis else np.ascontiguousarray(x[:, :64].T)
    elements, scales = quantise(x, alg, axis, **launch)
    expected = [part if axis else part.T for part in by_ml_dtypes(x if axis else x.T, alg)]
    np.testing.assert_array_equal(scales, expected[1])
    np.testing.assert_array_equal(numbers(elements).view(np.int32), expected[0].astype(F32).view(np.int32))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("alg", MX)
def test_quantising_agrees_with_torchao(alg, backend):
    torch, mx = pytest.importorskip("torch"), pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    x = varied(BF16, (32, 70), 60)[:, :64].copy()
    x[5, 3], x[6, 40] = np.inf, -np.inf
    element = torch.float4_e2m1fn_x2 if "Fp4" in alg.name else torch.float8_e4m3fn
    mode = mx.ScaleCalculationMode["RCEIL" if alg.name.startswith("Nv") else "FLOOR"]
    scales, elements = mx.to_mx(torch.from_numpy(x.view(np.int16)).view(torch.bfloat16), element, 32, mode)
    for ours, theirs in zip(quantise(x, alg, backend=backend), (elements, scales), strict=True):
        np.testing.assert_array_equal(ours.view(U8), theirs.view(torch.uint8).numpy())


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_nan_takes_its_own_group_and_no_other(backend):
    x = varied(F32, (32, 70))
    clean = quantise(x, MX[0], backend=backend)
    x[4, 33] = np.nan
    elements, scales = quantise(x, MX[0], backend=backend)
    assert np.argwhere(scales != clean[1]).tolist() == [[4, 1]] and scales[4, 1] == 255
    assert np.isnan(elements.astype(F32)).sum() == np.isnan(elements[4, 32:64].astype(F32)).sum() == 32


@pytest.mark.parametrize("launch", WAYS, ids=str)
def test_interleaving_puts_a_columns_two_groups_side_by_side(launch):
    x = varied(F16, (128, 40), 4)
    plain, woven = by_ml_dtypes(x.T, MX[0])[1].T, quantise(x, MX[0], 0, True, **launch)[1]
    assert all(woven[g // 2, 2 * c + g % 2] == plain[g, c] for g, c in np.ndindex(plain.shape))


def test_pairs_hold_what_ml_dtypes_rounds_to_with_the_first_in_the_low_bits():
    values = np.arange(-56, 56) / 8
    np.testing.assert_array_equal(float4.unpack(float4.pack(values)), values.clip(-6, 6).astype(E2M1).astype(F32))
    assert float4.pack([0.5, -6]).view(U8) == 0xF1
    assert float4.unpack(np.array([0xF1], U8).view(pto.float4_e1m2x2)).tolist() == [0.25, -1.75]
    for wrong in ([1.0], [np.nan, 0]):
        with pytest.raises(ValueError, match=r"pairs|no NaN"):
            float4.pack(wrong)


@pto.kernel
def product_kernel(
    out: pto.Tensor,
    a: pto.Tensor,
    a_scale: pto.Tensor,
    b: pto.Tensor,
    b_scale: pto.Tensor,
    bias: pto.Tensor,
    shapes: pto.Const,
    name: pto.Const,
    start: pto.Const,
):
    views, places = (a, a_scale, b.T, b_scale.T), (Loc.Left, Loc.ScaleLeft, Loc.Right, Loc.ScaleRight)
    factors = [loaded(*each) for each in zip(views, shapes, places, strict=True)]
    total = pto.Tile(F32, (shapes[0][0], shapes[2][1]), loc=Loc.Acc)
    if start == "acc":
        pto.TMATMUL_MX(total, *factors)
        factors.insert(0, total)
    elif start == "bias":
        factors.append(loaded(bias, (1, shapes[2][1]), Loc.Bias))
    getattr(pto, name)(total, *factors)
    pto.TSTORE(out, total)


def product(a, a_scale, b, b_scale, name="TMATMUL_MX", start=None, **launch):
    """b and its scales have a row for each column of the result. The bias is the column's number."""
    out, shapes = np.zeros((len(a), len(b)), F32), (a.shape, a_scale.shape, b.T.shape, b_scale.T.shape)
    product_kernel.run(out, a, a_scale, b, b_scale, np.arange(len(b), dtype=F32), shapes, name, start, **launch)
    return out


def factor(dtype, lines, seed):
    """Small multiples of a quarter, so that every sum is exact, with their scales and what they stand for."""
    random = np.random.default_rng(seed)
    values = random.choice([0, 0.5, 1, 1.5, -0.5, -1, -1.5], (lines, 128))
    scales = (2.0 ** random.integers(-3, 3, (lines, 4))).astype(pto.float8_e8m0)
    elements = float4.pack(values, dtype) if dtype in FLOAT4S else values.astype(dtype)
    return elements, scales, values * scales.astype(F64).repeat(32, axis=1)


@pytest.mark.sampled
@pytest.mark.parametrize("launch", WAYS, ids=str)
@pytest.mark.parametrize(
    ("name", "start", "left", "right"),
    [
        ("TMATMUL_MX", None, F8_E4M3, F8_E5M2),
        ("TMATMUL_MX", "bias", pto.float4_e2m1x2, pto.float4_e1m2x2),
        ("TMATMUL_MX_ACC", "acc", pto.float4_e1m2x2, pto.float4_e2m1x2),
        ("TGEMV_MX", "acc", F8_E5M2, F8_E4M3),
        ("TGEMV_MX_BIAS", "bias", pto.float4_e2m1x2, pto.float4_e2m1x2),
    ],
)
def test_a_product_is_that_of_the_decoded_factors(name, start, left, right, launch):
    (*a, a_values), (*b, b_values) = factor(left, 1 if "GEMV" in name else 19, 0), factor(right, 35, 1)
    expected = a_values @ b_values.T * (1 + (start == "acc")) + np.arange(35) * (start == "bias")
    np.testing.assert_array_equal(product(*a, *b, name, start, **launch), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_scales_beyond_float32_cancel_and_nan_spreads(backend):
    (a, a_scale, a_values), (b, b_scale, b_values) = factor(F8_E4M3, 19, 0), factor(F8_E5M2, 35, 1)
    a, expected = (a.astype(F32) * 256).astype(F8_E4M3), a_values @ b_values.T * 256
    a_scale.view(U8)[:] += 124
    b_scale.view(U8)[:] -= 124
    a_scale.view(U8)[7, 2], expected[7] = 255, np.nan
    np.testing.assert_array_equal(product(a, a_scale, b, b_scale, backend=backend), expected)


@pytest.mark.parametrize("element", ["float8_e4m3fn", "float4_e2m1fn_x2"])
def test_a_product_of_torchaos_tensors(element):
    torch, mx = pytest.importorskip("torch"), pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    sides = [mx.MXTensor.to_mx(torch.from_numpy(varied(F32, (n, 128), 3)), getattr(torch, element)) for n in (19, 35)]
    parts = [part for side in sides for part in (side.qdata.view(getattr(torch, element)), side.scale)]
    left, right = (side.dequantize(torch.float32).double().numpy() for side in sides)
    assert (abs(product(*parts, backend="cpu") - left @ right.T) <= abs(left) @ abs(right.T) * 2.0**-20).all()


def nearest(value, digits):
    """A positive fraction rounded to so many binary digits, ties to even."""
    step = Fraction(2) ** (math.frexp(value)[1] - digits)
    return round(value / step) * step


def hif4_by_fractions(group):
    """What 64 numbers come back as, by the steps of the format's paper."""
    sizes = [abs(Fraction(float(x))) for x in group]
    wanted = nearest(max(sizes) * nearest(Fraction(1, 7), 8), 8)
    scale = nearest(min(max(wanted, Fraction(1, 2**48)), Fraction(49152)), 3)
    inverse, result = nearest(1 / scale, 8), []
    for at, size in enumerate(sizes):
        step = 2 if max(sizes[at // 8 * 8 :][:8]) * inverse >= 4 else 1
        step *= 2 if max(sizes[at // 4 * 4 :][:4]) * inverse / step >= 2 else 1
        quarters = min(math.floor(4 * size * inverse / step + Fraction(1, 2)), 7)
        result.append(math.copysign(quarters * step * scale / 4, group[at]))
    return result


@pytest.mark.parametrize("backend", BACKENDS)
def test_hif4_comes_back_through_its_product(backend):
    x = varied(BF16, (12, 128), 30)
    x[0], x[1] = x[0] * 0, x[1] * 2.0**-40
    expected = np.reshape([hif4_by_fractions(group) for group in x.reshape(-1, 64)], x.shape)
    # Seven is the one value that every level of the scales holds exactly.
    sevens = quantise(np.diag(np.full(128, 7)).astype(BF16), Alg.Hif4, backend="sim")
    np.testing.assert_array_equal(
        product(*quantise(x, Alg.Hif4, backend=backend), *sevens, backend=backend), 7 * expected
    )


@pytest.mark.parametrize("target", ["a5", "a2a3"])
def test_a_target_refuses_hif4_by_name(target):
    elements, scales = quantise(varied(BF16), Alg.Hif4, backend="sim")
    with pytest.raises(KernelError, match=f"{target} has no HiF4.*TQUANT_HIF4"):
        quantise(varied(BF16), Alg.Hif4, backend="sim", target=target)
    with pytest.raises(KernelError, match=f"{target} has no HiF4.*TMATMUL_MX_HIF4"):
        product(elements, scales, elements, scales, backend="sim", target=target)


@pto.kernel
def reorder_kernel(out: pto.Tensor, exponents: pto.Tensor, shapes: pto.Const, axis: pto.Const):
    boxes = pto.Tile(U8, shapes[0])
    pto.TMOV(boxes, loaded(exponents, shapes[1]), axis=axis)
    pto.TSTORE(out, boxes)


@pytest.mark.parametrize("launch", WAYS, ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_exponents_are_reordered_into_boxes(axis, launch):
    exponents, out = np.random.default_rng(0).integers(0, 255, (64, 32), U8), np.zeros((4, 512), U8)
    given = exponents if axis else exponents.T.copy()
    reorder_kernel.run(out, given, (out.shape, given.shape), axis, **launch)
    boxes = out.reshape(4, 16, 16, 2)
    assert all(boxes[b, p, q, d] == exponents[16 * b + q, 2 * p + d] for b, p, q, d in np.ndindex(boxes.shape))


@pto.kernel
def layout_kernel(out: pto.Tensor, stored: pto.Tensor, shape: pto.Const, layout: pto.Const):
    tile = pto.Tile(U8, shape, loc=Loc.Mat)
    pto.TLOAD(tile, stored, layout)
    pto.TSTORE(out, tile)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("layout", "axes"),
    {
        "MX_A_ND": "lpd",
        "MX_A_DN": "pld",
        "MX_A_ZZ": "bpqd",
        "MX_B_ND": "pld",
        "MX_B_DN": "lpd",
        "MX_B_NN": "bpqd",
    }.items(),
)
def test_each_layout_of_scales(layout, axes, backend):
    """Line l is 16b + q, and its groups are 2p + d."""
    scales = np.arange(192, dtype=U8).reshape(32, 6)
    stored = np.einsum(f"bqpd->{axes.replace('l', 'bq')}", scales.reshape(2, 16, 3, 2))
    expected = scales if "_A_" in layout else scales.T
    out = np.zeros_like(expected)
    layout_kernel.run(
        out, stored.reshape({"l": 32, "p": 3, "b": 2}[axes[0]], -1), out.shape, Layout[layout], backend=backend
    )
    np.testing.assert_array_equal(out, expected)


@pto.kernel(manual=True)
def placed_by_hand(out: pto.Tensor, a: pto.Tensor, a_scale: pto.Tensor, b: pto.Tensor, b_scale: pto.Tensor, at: int):
    by_columns = {"layout": pto.BLayout.ColMajor, "inner_layout": pto.SLayout.ColMajor}
    tiles = []
    for view, shape, loc, address, options, layout in (
        (a, (32, 128), Loc.Left, 8192, {}, ()),
        (a_scale, (32, 4), Loc.ScaleLeft, at, {}, ()),
        (b, (128, 32), Loc.Right, 0, {}, ()),
        (b_scale, (4, 32), Loc.ScaleRight, 0, by_columns, (Layout.MX_B_DN,)),
    ):
        staged, tile = pto.Tile(view.dtype, shape, loc=Loc.Mat, **options), pto.Tile(view.dtype, shape, loc=loc)
        pto.TASSIGN(staged, 4096 * len(tiles))
        pto.TASSIGN(tile, address)
        moved = pto.TMOV(tile, staged, wait=pto.TLOAD(staged, view, *layout))
        tiles.append(tile)
    total = pto.Tile(F32, (32, 32), loc=Loc.Acc)
    pto.TASSIGN(total, 0)
    pto.TSTORE(out, total, wait=pto.TMATMUL_MX(total, *tiles, wait=moved))


def test_scales_must_lie_at_their_factors_address_over_16():
    (*a, a_values), (b, b_scale, b_values) = factor(F8_E4M3, 32, 0), factor(F8_E4M3, 32, 1)
    arguments = np.zeros((32, 32), F32), *a, b.T.copy(), b_scale
    placed_by_hand.run(*arguments, 512, backend="sim", target="a5")
    np.testing.assert_array_equal(arguments[0], a_values @ b_values.T)
    with pytest.raises(KernelError, match=r"misplaced scales.* lies at 0; TASSIGN it to 512"):
        placed_by_hand.run(*arguments, 0, backend="sim", target="a5")


def test_what_a_chip_lacks_is_refused_with_the_mend():
    (*a, _), (*b, _) = factor(F8_E4M3, 19, 0), factor(F8_E4M3, 35, 1)
    with pytest.raises(KernelError, match="a2a3 has no ScaleLeft buffer"):
        product(*a, *b, backend="sim", target="a2a3")
    with pytest.raises(KernelError, match="cannot multiply float8_e4m3fn by float4_e2m1x2"):
        product(*a, *factor(pto.float4_e2m1x2, 35, 1)[:2], backend="sim")
    with pytest.raises(KernelError, match="on a5 takes float16, bfloat16 as src, not float32"):
        quantise(varied(F32), Alg.OcpMxFp4E2M1, backend="sim", target="a5")
    with pytest.raises(TypeError, match=r"ptokit\.float4\.pack"):
        product(np.zeros((19, 128), E2M1), a[1], *b, backend="sim")
