"""Random kernels of tile expressions give NumPy's results in the generated CUDA."""

import pytest
from support.expression_writer import Writer, check


@pytest.mark.parametrize("seed", [1000, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1001, 1012))])
def test_against_numpy(gpu, seed, tmp_path):
    check(Writer(seed), tmp_path, {"backend": "cuda", "threads": 64})
