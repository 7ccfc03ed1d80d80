"""Random kernels of expressions and views give NumPy's results, on every back end and as rewritten for the chips."""

import os
import runpy

import numpy as np
import pytest
from support.expression_writer import ON_ARRAYS, Writer

import ptokit.lang as pto

MANY = int(os.environ.get("PTOKIT_RANDOM_KERNELS", "150"))


def check(writer, directory, *launches):
    source, (out, *inputs) = writer.source(), writer.arguments()
    (path := directory / "case.py").write_text(source)
    expected = out.copy()
    runpy.run_path(str(path), {"np": np, "pto": ON_ARRAYS})["case"](expected, *inputs)
    kernel = pto.kernel(runpy.run_path(str(path), {"np": np, "pto": pto})["case"])
    for launch in launches:
        kernel.run(got := out.copy(), *inputs, **launch)
        assert np.array_equal(got, expected), f"{launch}\n{source}"


def seeds(quick):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, MANY))]


@pytest.mark.parametrize("seed", seeds(20))
def test_against_numpy(seed, tmp_path):
    check(Writer(seed), tmp_path, {"backend": "sim"}, {"backend": "cpu"})
