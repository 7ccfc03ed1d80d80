"""TCVT in every rounding mode, TQUANT, TDEQUANT and scalar operands, against exact arithmetic."""

import functools
import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support import rational, values
from support.one_instruction import BACKENDS, THOROUGH, each_variant

import ptokit.lang as pto
from ptokit import dtypes
from ptokit.dtypes import BF16, BOOL, F8_E4M3, F8_E5M2, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, is_float

MODES = list(itertools.product(pto.RoundMode, pto.SaturationMode))
TYPES = (*dtypes.INTEGERS, *dtypes.FLOATS, *dtypes.FLOAT8S)
# One pair for each way through the conversion.
PAIRS = [
    *((F32, F16), (F32, BF16), (F32, F8_E4M3), (F64, F32), (F64, F8_E5M2), (F16, BF16), (F8_E4M3, F32), (F32, F32)),
    *((F32, I32), (F64, U64), (F16, U8), (I16, F16), (U32, F32), (I64, F64), (U64, BF16), (I32, U16), (U32, I8)),
]


@np.errstate(all="ignore")
def hard_values(source, dtype):
    """Corners of both types, and points on and beside the midpoints between neighbours of the destination."""
    rng, count = np.random.default_rng(0), 40 if THOROUGH else 8
    anchors = np.concatenate([values.corners(dtype), values.any_bits(rng, dtype, count)])
    points = []
    for anchor in (Fraction(x) for x in rational.numbers(anchors) if math.isfinite(x)):
        half = rational.last_place(anchor, dtype) / 2 if is_float(dtype) else rational.HALF
        points += [anchor, anchor + half, anchor - half]
    if is_float(source):
        near = rational.as_array([rational.to_float(point, source) for point in points], source)
    else:
        points += [
            sign * ((odd << 24) + (1 << shift)) for odd in (1, 2**29, 2**38 + 1) for shift in (0, 9) for sign in (1, -1)
        ]
        near = np.array([dtypes.wrap(int(point), source) for point in points], source)
    around = [rational.bits(near), rational.bits(near) + 1, rational.bits(near) - 1]
    others = [rational.bits(part) for part in (values.corners(source), values.any_bits(rng, source, count))]
    return np.unique(np.concatenate(around + others)).view(source)


def exactly_converted(value, source, dtype, mode, saturate):
    name = mode.name.removeprefix("CAST_")
    if is_float(dtype):
        if source == dtype and name != "NONE" and math.isfinite(value):
            value = math.copysign(rational.to_integer(Fraction(value), name), value)
        return rational.to_float(value, dtype, "RINT" if name == "NONE" else name, saturate)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if is_float(source) and math.isfinite(value):
        value = rational.to_integer(Fraction(value), "TRUNC" if name == "NONE" else name)
    if saturate:
        return 0 if math.isnan(value) else max(low, min(value, high))
    if is_float(source):
        return value if low <= value <= high else low or high
    return (value - low) % (high - low + 1) + low


@pytest.mark.sampled
@pytest.mark.parametrize(("source", "dtype"), list(itertools.product(TYPES, TYPES)) if THOROUGH else PAIRS, ids=str)
def test_every_mode_rounds_the_exact_value_once(source, dtype):
    given = hard_values(source, dtype)
    results = {backend: each_variant("TCVT", [given], MODES, backend, dtype) for backend in BACKENDS}
    for at, (mode, saturation) in enumerate(MODES):
        convert = functools.partial(exactly_converted, source=source, dtype=dtype, mode=mode)
        saturate = saturation is pto.SaturationMode.ON
        expected = rational.as_array([convert(x, saturate=saturate) for x in rational.numbers(given)], dtype)
        if source == dtype and mode is pto.RoundMode.CAST_NONE and not saturate:
            expected = given
        for backend, result in results.items():
            wrong = rational.bits(result[at]) != rational.bits(expected)
            assert not wrong.any(), (backend, mode, saturation, given[wrong], result[at][wrong], expected[wrong])


@pytest.mark.parametrize("dtype", [F16, BF16, F8_E4M3, F8_E5M2], ids=str)
def test_every_narrow_float_widens_exactly(dtype):
    given = np.arange(256**dtype.itemsize).astype(dtypes.unsigned(dtype)).view(dtype)
    expected = rational.as_array(rational.numbers(given), F32)
    assert (rational.bits(each_variant("TCVT", [given], [()], "cpu", F32)[0]) == rational.bits(expected)).all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_defaults_truncate_and_wrap_and_bool_means_not_zero(backend):
    def convert(given, source, dtype):
        return each_variant("TCVT", [np.array(given, source)], [()], backend, dtype)[0].tolist()

    assert convert([1.9, -1.9, 4e9], F32, I32) == [1, -1, -(2**31)]
    assert convert([0x12345, 7], U32, U16) == [0x2345, 7]
    assert convert([0.0, -0.0, 0.25, np.nan], F16, BOOL) == [False, False, True, True]
    assert convert([False, True], BOOL, F16) == [0.0, 1.0]


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dtype", "scale", "zero_point"), [(I8, 0.5, -3), (U8, 0.1, 128)])
def test_quantising_rounds_the_exact_result_once(backend, dtype, scale, zero_point):
    rng = np.random.default_rng(1)
    given = np.concatenate([values.corners(F32), np.arange(-12, 12, dtype=F32), values.any_bits(rng, F32, 60)])
    given = np.concatenate([given, (rng.standard_normal(40) * 2.0 ** rng.integers(5, 45, 40)).astype(F32)])
    modes = [pair for pair in MODES if pair[0] is not pto.RoundMode.CAST_NONE]
    results = each_variant("TQUANT", [given], [(scale, zero_point, *pair) for pair in modes], backend, dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for result, (mode, saturation) in zip(results, modes, strict=True):
        for x, got in zip(rational.numbers(given), result.tolist(), strict=True):
            whole = 0 if math.isnan(x) else high if x > 0 else low
            if math.isfinite(x):
                whole = rational.to_integer(
                    Fraction(x) * Fraction(float(np.float32(scale))) + zero_point, mode.name[5:]
                )
            clamps = saturation is pto.SaturationMode.ON
            assert got == (max(low, min(whole, high)) if clamps else (whole - low) % 256 + low), (x, mode, saturation)


@pytest.mark.parametrize("backend", BACKENDS)
def test_dequantising_rounds_the_exact_result_once(backend):
    given, scale, modes = np.arange(-32768, 32768, 997).astype(I16), float(np.float32(0.3)), list(pto.RoundMode)[1:]
    results = each_variant("TDEQUANT", [given], [(scale, 5, mode) for mode in modes], backend, F32)
    for result, mode in zip(results, modes, strict=True):
        assert result.tolist() == [
            rational.to_float((x - 5) * Fraction(scale), F32, mode.name[5:]) for x in given.tolist()
        ]


@pto.kernel
def fill(out: pto.Tensor, whole: int, real: float, constants: pto.Const):
    tile = pto.Tile(out.dtype, (1, 1))
    for at, scalar in enumerate((whole, real, *constants)):
        pto.TEXPANDS(tile, scalar)
        pto.TSTORE(out[at : at + 1], tile)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [F16, BF16, F32, F8_E4M3], ids=str)
def test_scalars_round_once_whether_constant_or_not(backend, dtype):
    digits = ml_dtypes.finfo(dtype).nmant
    # Just above a tie, by so little that a first rounding to a wider float would land on the tie.
    top = 62 if dtype in (BF16, F32) else digits + 2
    whole, real = 2**top + 2 ** (top - digits - 1) + 1, 1 + 2.0 ** -(digits + 1) + 2.0**-52
    out = np.zeros(4, dtype)
    fill.run(out, whole, real, (whole, real), backend=backend)
    assert rational.numbers(out) == [2.0**top * (1 + 2.0**-digits), 1 + 2.0**-digits] * 2


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dtype", "pattern"), [(F16, 0xFC01), (BF16, 0x7F81), (F32, 0xFF800001)], ids=str)
def test_a_numpy_scalar_of_the_tile_type_keeps_its_bits(backend, dtype, pattern):
    out = np.zeros(3, dtype)
    fill.run(out, 0, 0.0, (np.array(pattern, dtypes.unsigned(dtype)).view(dtype)[()],), backend=backend)
    assert rational.bits(out)[2] == pattern
