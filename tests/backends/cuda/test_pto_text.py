"""Kernels in .pto text give NumPy's results in the generated CUDA."""

import numpy as np
import pytest
from support import ROOT
from support.pto_text import loaded

X = np.random.default_rng(0).standard_normal((16, 256), np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("placed", [False, True])
def test_the_example(gpu, tmp_path, placed):
    text = (ROOT / "examples/rmsnorm.pto").read_text(encoding="utf-8")
    for name, address in (("values", 0), ("squares", 8192), ("sums", 16384)) if placed else ():
        allocation = f"%{name} = pto.alloc_tile"
        text = text.replace(allocation, f"%{name}_at = arith.constant {address} : i64 {allocation} addr = %{name}_at")
    y = np.empty_like(X)
    loaded(tmp_path, text).run(X, y, len(X), backend="cuda", cores=2, threads=64)
    np.testing.assert_allclose(y, X / np.sqrt((X * X).mean(axis=1, keepdims=True) + 1e-6), rtol=1e-5)
