"""Random kernels of expressions and views give NumPy's results, on every back end and as rewritten for the chips."""

import os

import pytest
from support.expression_writer import TYPES, Writer, check

MANY = int(os.environ.get("PTOKIT_RANDOM_KERNELS", "150"))


def seeds(quick):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, MANY))]


@pytest.mark.sampled
@pytest.mark.parametrize("seed", seeds(20))
def test_against_numpy(seed, tmp_path):
    check(Writer(seed), tmp_path, {"backend": "sim"}, {"backend": "cpu"})


@pytest.mark.parametrize("seed", seeds(6))
def test_as_rewritten_for_the_chips(seed, tmp_path):
    writer = Writer(seed, [*(name for name in TYPES if name != "float64"), "int8", "uint16", "uint64"])
    check(writer, tmp_path, *({"backend": "sim", "target": target} for target in ("a5", "a2a3")))
