"""Every conversion gives the reference's bits on both chips, though they connect few pairs of types."""

import numpy as np
import pytest
from support.values import corners, mixed

import ptokit.lang as pto
from ptokit.dtypes import BOOL, ELEMENT_TYPES, F64, FLOAT8S, is_float, unsigned
from ptokit.isa.families.convert import converted

TYPES = [dtype for dtype in ELEMENT_TYPES if dtype != F64]
Round = pto.RoundMode
NEAREST = (Round.CAST_NONE, Round.CAST_RINT)
DIRECTED = (Round.CAST_ROUND, Round.CAST_FLOOR)


@pto.kernel
def convert(out: pto.Tensor, a: pto.Tensor, variants: pto.Const):
    x = pto.load(a, (3, 101))
    for at, (mode, saturation) in enumerate(variants):
        pto.store(out[at], x.astype(out.dtype, mode=mode, saturation=saturation))


def values_of(dtype):
    values = mixed(np.random.default_rng(0), dtype, (3, 99))
    if dtype != BOOL:
        edges = corners(dtype)
        values.flat[: len(edges)] = edges
    if dtype.kind in "iu" and dtype.itemsize >= 4:  # A float32 in between would round these to a tie.
        values[2, :3] = 0x40400001, 0x40BFFFFF, 0x7F3FFFFF
    return values


def check(source, dtype, target, modes):
    a, variants = values_of(source), tuple((mode, saturation) for mode in modes for saturation in pto.SaturationMode)
    out = np.zeros((len(variants), *a.shape), dtype)
    convert.run(out, a, variants, backend="sim", target=target)
    for result, (mode, saturation) in zip(out, variants, strict=True):
        wanted = converted(a, dtype, mode, saturation is pto.SaturationMode.ON)
        wrong = result.view(unsigned(dtype)) != wanted.view(unsigned(dtype))
        assert not wrong.any(), (source, dtype, mode, saturation, a[wrong][0], wanted[wrong][0], result[wrong][0])


@pytest.mark.sampled
@pytest.mark.parametrize("target", ["a5", "a2a3"])
@pytest.mark.parametrize("at", range(len(TYPES)), ids=map(str, TYPES))
def test_each_type_to_two_others(at, target):
    for step in (3, 8):
        check(TYPES[at], TYPES[(at + step) % len(TYPES)], target, NEAREST[:1])


@pytest.mark.slow
@pytest.mark.parametrize("target", ["a5", "a2a3"])
@pytest.mark.parametrize("source", TYPES, ids=str)
def test_every_pair_in_every_mode(source, target):
    for dtype in TYPES:
        rounds = (is_float(source) or is_float(dtype)) and not (dtype in FLOAT8S and target == "a2a3")
        check(source, dtype, target, NEAREST[1:] + DIRECTED * rounds)
