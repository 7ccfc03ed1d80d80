import runpy

import numpy as np
import pytest
from support import ROOT

everywhere = pytest.mark.parametrize(("backend", "target"), [("sim", "a5"), ("sim", "a2a3"), ("cpu", None)])


def example(name, **options):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), **options)


@everywhere
@pytest.mark.parametrize("cols", [1, 1000, 4096])
def test_softmax(backend, target, cols):
    x = np.random.default_rng(0).normal(0, 5, (5, cols)).astype(np.float32) + np.float32([[0], [500], [-500], [0], [0]])
    x[4, 1::2] = -np.inf
    powers = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    result = example("softmax")["softmax"](x, backend=backend, target=target, cores=2)
    np.testing.assert_allclose(result, powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)


@everywhere
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_gemm(backend, target, dtype):
    gemm, random = example("gemm")["gemm"], np.random.default_rng(0)
    for rows, depth, cols in ((130, 150, 140), (3, 0, 2)):
        # Small integers, so that every sum is exact in float32.
        a, b = random.integers(-100, 100, (rows, depth)), random.integers(-100, 100, (depth, cols))
        product = gemm(a.astype(dtype), b.astype(dtype), backend=backend, target=target, cores=3)
        np.testing.assert_array_equal(product, a @ b)


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_the_indexer_picks_the_best_keys(backend):
    script = example("lightning_indexer")
    queries, keys, *factors = script["random_inputs"](tokens=2, heads=4, depth=32, context=500)
    # Powers of two keep every step exact, so that the order is that of the formula.
    weights, query_scales, key_scales = (np.copysign(np.float32(0.5), factor) for factor in factors)
    exact = (weights * query_scales)[:, None] @ np.maximum(queries.astype(int) @ keys.T.astype(int), 0) * key_scales
    chosen = script["choose_keys"](queries, keys, weights, query_scales, key_scales, 40, backend=backend)
    np.testing.assert_array_equal(chosen, np.argsort(-exact[:, 0], kind="stable")[:, :40])


@pytest.mark.parametrize("name", ["softmax", "gemm"])
def test_the_scripts_report_small_errors(name, capsys):
    example(name, run_name="__main__")
    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(errors) == 2 and max(errors) < 1e-3
