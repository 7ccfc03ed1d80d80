"""Random kernels of expressions and views give NumPy's results, on every back end and as rewritten for the chips."""

import os

import pytest
from support.expression_writer import Writer, check

MANY = int(os.environ.get("PTOKIT_RANDOM_KERNELS", "150"))


def seeds(quick):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, MANY))]


@pytest.mark.parametrize("seed", seeds(20))
def test_against_numpy(seed, tmp_path):
    check(Writer(seed), tmp_path, {"backend": "sim"}, {"backend": "cpu"})
