import importlib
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


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_the_indexer_picks_the_best_keys(backend):
    script = example("lightning_indexer")
    queries, keys, *factors = script["random_inputs"](tokens=2, heads=4, depth=32, context=500)
    # Powers of two keep every step exact, so that the order is that of the formula.
    weights, query_scales, key_scales = (np.copysign(np.float32(0.5), factor) for factor in factors)
    exact = (weights * query_scales)[:, None] @ np.maximum(queries.astype(int) @ keys.T.astype(int), 0) * key_scales
    chosen = script["choose_keys"](queries, keys, weights, query_scales, key_scales, 40, backend=backend)
    np.testing.assert_array_equal(chosen, np.argsort(-exact[:, 0], kind="stable")[:, :40])


@everywhere
def test_rms_norm(backend, target):
    random = np.random.default_rng(0)
    x, gain = random.normal(size=(7, 300)).astype(np.float16), random.uniform(0.5, 2, 300).astype(np.float16)
    x[3] = 0
    exact = x / np.sqrt(np.mean(x.astype(np.float64) ** 2, axis=1, keepdims=True) + 1e-6) * gain
    values, scales = example("rms_norm")["rms_norm_int8"](x, gain, backend=backend, target=target, cores=2)
    assert (np.abs(values * scales[:, None] - exact) <= 0.501 * scales[:, None]).all()
    assert np.abs(values).max(axis=1).tolist() == [127, 127, 127, 0, 127, 127, 127]


@everywhere
def test_rope(backend, target):
    x, positions = np.random.default_rng(0).standard_normal((3, 35, 2, 10), np.float32), np.array([0, 5, 900])
    turned = (x[:, :, 0] + 1j * x[:, :, 1]) * np.exp(1j * positions[:, None, None] / 10_000 ** (np.arange(10) / 10))
    result = example("rope")["rope"](x.reshape(3, -1), positions, 20, backend=backend, target=target, cores=2)
    np.testing.assert_allclose(result.reshape(x.shape), np.stack([turned.real, turned.imag], 2), atol=1e-5)


@everywhere
def test_routing_and_dispatch(backend, target):
    script, random, launch = example("expert_routing"), np.random.default_rng(0), {"backend": backend, "target": target}
    tokens, logits = random.normal(size=(19, 50)).astype(np.float16), random.integers(0, 9, (19, 12)).astype(np.float32)
    weights, experts = script["route"](logits, 3, cores=2, **launch)
    best, powers = np.argsort(-logits, kind="stable")[:, :3], np.exp(logits)
    np.testing.assert_array_equal(experts, best)
    np.testing.assert_allclose(weights, np.take_along_axis(powers / powers.sum(1, keepdims=True), best, 1), rtol=1e-5)
    gathered, starts = script["dispatch"](tokens, experts, 12, cores=2, **launch)
    np.testing.assert_array_equal(gathered, tokens[np.argsort(best, axis=None, kind="stable") // 3])
    np.testing.assert_array_equal(starts, np.searchsorted(np.sort(best, axis=None), np.arange(12)))


@pytest.fixture
def comparison(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("expressions")


@pytest.mark.sampled
@pytest.mark.parametrize("target", ["a5", "a2a3"])
@pytest.mark.parametrize("name", ["softmax", "rms_norm", "rope", "route", "dispatch"])
def test_expressions_export_and_take_the_cycles_of_careful_instructions(name, target, comparison, tmp_path):
    ours, careful = comparison.twins(name)
    ours.export(tmp_path, *comparison.arguments(name, 8), target=target)
    assert any(tmp_path.glob("*.cpp"))
    results = [comparison.arguments(name, 8) for _ in range(2)]
    for kernel, arguments in zip((ours, careful), results, strict=True):
        kernel.run(*arguments, backend="sim", target=target)
    np.testing.assert_equal(*results)
    assert comparison.cycle_ratio(name, target) < 1.1


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["softmax", "gemm", "rope", "expert_routing"])
def test_the_scripts_report_small_errors(name, capsys):
    example(name, run_name="__main__")
    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(errors) == 2 and max(errors) < 1e-3


@pytest.mark.sampled
@everywhere
@pytest.mark.parametrize(
    ("dtype", "size", "options"),
    [
        (np.float16, (3, 3), {"padding": 1}),
        (np.int8, (2, 3), {"stride": (2, 1), "padding": (3, 1), "dilation": (1, 2)}),
    ],
)
def test_conv2d(backend, target, dtype, size, options):
    """Small integers, so that every sum is exact. The first case has two bands of rows."""
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    x, weight = (random.integers(-9, 9, shape) for shape in ((2, 20, 30, 37), (70, 20, *size)))
    expected = torch.nn.functional.conv2d(torch.from_numpy(x).double(), torch.from_numpy(weight).double(), **options)
    launch = {"backend": backend, "target": target, "cores": 2}
    np.testing.assert_array_equal(
        example("conv2d")["conv2d"](x.astype(dtype), weight.astype(dtype), **options, **launch), expected
    )


@pytest.mark.parametrize(("backend", "target"), [("sim", "a5"), ("cpu", None)])
def test_mx_linear(backend, target):
    """Small integers times powers of two, which MXFP8 holds exactly."""
    script, random = example("mx_linear"), np.random.default_rng(0)
    x, w = (random.integers(-7, 8, (n, 320)) * 2.0 ** random.integers(-3, 3, (n, 10)).repeat(32, 1) for n in (130, 140))
    bias, launch = np.arange(140.0), {"backend": backend, "target": target, "cores": 2}
    weight = script["quantise"](w.astype(np.float32), **launch)
    np.testing.assert_array_equal(script["linear"](x.astype(np.float32), weight, bias, **launch), x @ w.T + bias)


def test_the_format_examples_are_exported(tmp_path):
    conv, mx = example("conv2d"), example("mx_linear")
    images, x = np.ones((1, 16, 5, 5), np.float16), np.ones((32, 64), np.float32)
    conv["conv2d_kernel"].export(
        tmp_path, *conv["conv2d_arguments"](images, images[..., :3, :3], padding=1), target="a2a3"
    )
    mx["linear_kernel"].export(tmp_path, *mx["linear_arguments"](x, mx["quantise"](x, backend="sim"), x[:, 0]))
    conv_text, mx_text = ((tmp_path / f"{name}.cpp").read_text("utf-8") for name in ("conv2d", "linear"))
    assert "SetFmatrixMode::FMATRIX_A_AUTO" in conv_text and "SetDstStride" not in conv_text
    assert "TQUANT<1, MxQuantAlg::OcpMxFp8E4M3>(" in mx_text and "global_scales<Layout::MX_B_DN>(" in mx_text
    assert (tmp_path / "ptokit-formats.hpp").exists()
