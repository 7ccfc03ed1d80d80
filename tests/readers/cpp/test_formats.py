"""Block formats, convolution and random numbers in C++, written as Ascend's library has them."""

import shutil

import ml_dtypes
import numpy as np
import pytest

import ptokit
import ptokit.lang as pto
from ptokit import KernelError, float4

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")]

SOURCE = """
#include <pto/pto-inst.hpp>
using namespace pto;

template <typename T, int Rows, int Cols, Layout L = Layout::ND>
using Matrix = GlobalTensor<T, TileShape2D<T, Rows, Cols, L>, BaseShape2D<T, Rows, Cols, L>, L>;
template <typename T, int Rows, int Cols, auto Outer = BLayout::ColMajor, auto Inner = SLayout::RowMajor, int Box = 512>
using MatTile = Tile<TileType::Mat, T, Rows, Cols, Outer, Rows, Cols, Inner, Box>;
using Fp4 = float4_e2m1x2_t;
using Scale = float8_e8m0_t;
#define STEP(call) call, pipe_barrier(PIPE_ALL)

extern "C" __global__ AICORE void formats(
    __gm__ void* out, __gm__ void* x, __gm__ void* y, __gm__ void* s, __gm__ void* t, int option)
{
#if PART == 0
    Tile<TileType::Vec, uint32_t, 1, 8> bits;
    Tile<TileType::Vec, float, 16, 64> values;
    Tile<TileType::Vec, int8_t, 16, 64> elements;
    Tile<TileType::Vec, uint8_t, 1, 32> exponents, boxes, tmp;
    Tile<TileType::Vec, uint8_t, 16, 2, BLayout::RowMajor, 16, 2, SLayout::RowMajor, 32> zz;
    Tile<TileType::Vec, float, 1, 32> greatest, scaling;
    TASSIGN(bits, 0), TASSIGN(values, 1024), TASSIGN(elements, 8192), TASSIGN(exponents, 10240), TASSIGN(tmp, 16384);
    TASSIGN(greatest, 11264), TASSIGN(scaling, 12288), TASSIGN(zz, 13312), TASSIGN(boxes, 13312);
    TRandomKey key = {0, 0};
    TRandomCounter counter = {0, 0, 0, 0};
    Matrix<uint32_t, 1, 8> bitsOut((__gm__ uint32_t*)out);
    Matrix<float, 16, 64> in((__gm__ float*)x);
    Matrix<int8_t, 16, 64> elementsOut((__gm__ int8_t*)y);
    Matrix<uint8_t, 1, 32> boxesOut((__gm__ uint8_t*)s);
    STEP(TRANDOM<7>(bits, key, counter)), STEP(TSTORE(bitsOut, bits)), STEP(TLOAD(values, in));
    STEP(TQUANT<QuantType::MXFP8>(elements, values, &exponents, &greatest, &scaling));
    STEP(TMOV(zz, exponents, tmp)), STEP(TSTORE(elementsOut, elements)), STEP(TSTORE(boxesOut, boxes));
#elif PART == 1
    MatTile<Fp4, 16, 128> aMat;
    MatTile<Fp4, 128, 64> bMat;
    MatTile<Scale, 16, 4, BLayout::RowMajor, SLayout::RowMajor, 32> aScaleMat;
    MatTile<Scale, 4, 64, BLayout::ColMajor, SLayout::ColMajor, 32> bScaleMat;
    TileLeft<Fp4, 16, 64> a;
    TileRight<Fp4, 64, 64> b;
    TileLeftScale<Scale, 16, 2> aScale;
    TileRightScale<Scale, 2, 64> bScale;
    TileAcc<float, 16, 64> c;
    TASSIGN(aMat, 0), TASSIGN(bMat, 4096), TASSIGN(aScaleMat, 16384), TASSIGN(bScaleMat, 17408), TASSIGN(c, 0);
    TASSIGN(a, 1024), TASSIGN(b, 0), TASSIGN(aScale, GetScaleAddr(a.data()) + option), TGET_SCALE_ADDR(bScale, b);
    Matrix<Fp4, 16, 128> aIn((__gm__ Fp4*)x);
    Matrix<Fp4, 128, 64> bIn((__gm__ Fp4*)y);
    Matrix<Scale, 16, 4, Layout::MX_A_ND> aScaleIn((__gm__ Scale*)s);
    Matrix<Scale, 4, 64, Layout::MX_B_ND> bScaleIn((__gm__ Scale*)t);
    Matrix<float, 16, 64> cOut((__gm__ float*)out);
    TLOAD(aMat, aIn), TLOAD(bMat, bIn), TLOAD(aScaleMat, aScaleIn), STEP(TLOAD(bScaleMat, bScaleIn));
    for (int k = 0; k < 128; k += 64) {
        TEXTRACT(a, aMat, 0, k), TEXTRACT(b, bMat, k, 0), TEXTRACT(aScale, aScaleMat, 0, k / 32);
        STEP(TEXTRACT(bScale, bScaleMat, k / 32, 0));
        k ? TMATMUL_MX(c, c, a, aScale, b, bScale) : TMATMUL_MX(c, a, aScale, b, bScale);
        pipe_barrier(PIPE_ALL);
    }
    TSTORE(cOut, c);
#else
    ConvTile<TileType::Mat, half, 512, Layout::NC1HWC0, ConvTileShape<1, 1, DYNAMIC, 4, 16>> image(int64_t{4});
    ConvTile<TileType::Mat, half, 4608, Layout::FRACTAL_Z, ConvTileShape<9, 1, 16, 16>> filters;
    TileLeft<half, 16, 144> patches;
    TileRight<half, 144, 16> weights;
    TileAcc<float, 16, 16> c;
    image.SetFmapH(4), image.SetFmapW(4), image.SetChannelSize(16), image.SetFilterH(3), image.SetFilterW(3);
    for (int side = 0; side < 4; ++side) {
        image.SetPadList(side, 1);
    }
    SETFMATRIX(image);
    image.SetPadValue(half(float(option)));
    TASSIGN(image, 0), TASSIGN(filters, 1024), TASSIGN(patches, 0), TASSIGN(weights, 0), TASSIGN(c, 0);
    using Planes = Stride<256, 256, 64, 16, 1>;
    GlobalTensor<half, Shape<1, 1, 4, 4, 16>, Planes, Layout::NC1HWC0> in((__gm__ half*)x);
    GlobalTensor<half, Shape<1, 9, 1, 16, 16>, Stride<2304, 256, 256, 16, 1>, Layout::FRACTAL_Z> taps((__gm__ half*)y);
    GlobalTensor<float, Shape<1, 1, 4, 4, 16>, Planes, Layout::NC1HWC0> result((__gm__ float*)out);
    TLOAD(image, in), STEP(TLOAD(filters, taps));
    TIMG2COL(patches, image), STEP(TEXTRACT(weights, filters, 0, 0));
    STEP(TMATMUL(c, patches, weights)), TSTORE(result, c);
#endif
}
"""


@pytest.fixture
def run(tmp_path):
    def part(number, *arrays, option=0, target="a5"):
        (tmp_path / "formats.cpp").write_text(SOURCE, "utf-8")
        kernel = ptokit.from_file(tmp_path / "formats.cpp", define={"PART": number})
        spare = [np.zeros(1, np.uint8) for _ in range(5 - len(arrays))]
        kernel.run(*arrays, *spare, option, backend="sim", target=target)

    return part


def test_random_numbers_quantisation_and_reordering(run):
    scales = np.arange(32).reshape(16, 2) - 10
    x = (np.resize([256, -3, 0.5, 20], (16, 64)) * 2.0 ** scales.repeat(32, axis=1)).astype(np.float32)
    bits, elements, boxes = np.zeros(8, np.uint32), np.zeros((16, 64), ml_dtypes.float8_e4m3fn), np.zeros(32, np.uint8)
    run(0, bits, x, elements, boxes)
    assert bits[:4].tolist() == [0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48]
    np.testing.assert_array_equal(elements.astype(np.float32), np.resize([256, -3, 0.5, 20], (16, 64)))
    np.testing.assert_array_equal(boxes, scales.ravel() + 127)


def test_a_product_of_four_bit_matrices_that_both_lie_by_rows(run):
    random = np.random.default_rng(0)
    a, b = (random.choice([0, 0.5, -1, 3, -6], shape) for shape in ((16, 128), (128, 64)))
    a_scale, b_scale = (2.0 ** random.integers(-2, 3, shape) for shape in ((16, 4), (4, 64)))
    woven = b_scale.reshape(2, 2, 64).swapaxes(1, 2).astype(pto.float8_e8m0, order="C")
    arrays = np.zeros((16, 64), np.float32), float4.pack(a), float4.pack(b), a_scale.astype(pto.float8_e8m0), woven
    run(1, *arrays)
    np.testing.assert_array_equal(arrays[0], (a * a_scale.repeat(32, axis=1)) @ (b * b_scale.repeat(32, axis=0)))
    with pytest.raises(KernelError, match=r"misplaced scales.*TASSIGN it to 64"):
        run(1, *arrays, option=32)


def test_a_convolution_and_its_unlatched_pad_value(run):
    random = np.random.default_rng(0)
    image, taps = (random.integers(-4, 5, shape).astype(np.float16) for shape in ((4, 4, 16), (3, 3, 16, 16)))
    out = np.zeros((4, 4, 16), np.float32)
    run(2, out, image, taps, target="a2a3")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
    np.testing.assert_array_equal(out, np.einsum("hwcij,ijfc->hwf", windows.astype(np.float32), taps))
    with pytest.raises(KernelError, match=r"pad_value was changed but never latched; call SET_IMG2COL_PADDING"):
        run(2, out, image, taps, option=1, target="a2a3")
