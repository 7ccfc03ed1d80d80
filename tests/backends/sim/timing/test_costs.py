"""Every instruction has a cost, and the costs agree with the published figures."""

import numpy as np
import pytest
from support import ROOT
from support.export_cases import CASES
from support.timed_kernels import slices_named

import ptokit.lang as pto
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.costs import COSTS, Costs
from ptokit.isa.families.movement import PATHS
from ptokit.isa.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_every_instruction_of_a_chip_has_a_cost(target):
    forms = [form for forms in INSTRUCTIONS.values() for form in forms if form.types.get(target)]
    unpriced = [form for form in forms if isinstance(form.costs, Costs) and getattr(form.costs, target) is None]
    always_rewritten = [form for form in unpriced if form.extension or form.chip.missing or "dst1" in repr(form)]
    assert unpriced == always_rewritten
    paths = {f"{source.name}>{destination.name}" for source, destination in PATHS}
    assert paths | {"GM>Vec", "GM>Mat", "Vec>GM", "Mat>GM", "Acc>GM"} <= COSTS[target].keys()


@pytest.mark.sampled
@pytest.mark.parametrize("name", list({case.kernel: name for name, case in CASES.items()}.values()))
def test_each_family_of_instructions_can_be_timed(name):
    case = CASES[name]
    for target in case.targets:
        slices = case.kernel.profile(*case.given, target=target, cores=case.cores, checks=False).recording.slices
        assert (slices["end"] > slices["start"]).all()


@pto.kernel
def alone(name: pto.Const, dtype: pto.Const, shape: pto.Const):
    x, y = pto.Tile(dtype, shape), pto.Tile(dtype, shape)
    getattr(pto, name)(y, *[x] * (1 if name == "TRSQRT" else 2))


def cycles_of(report, name):
    first = slices_named(report, name)[0]
    return first["end"] - first["start"]


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "published"),
    [  # From the vendor's tests of its own model, as they stood when it was calibrated on a 910B3.
        ("TADD", np.float32, (64, 64), 160),
        ("TADD", np.float16, (16, 256), 92),
        ("TADD", np.int16, (64, 64), 167),
        ("TMUL", np.float32, (64, 64), 168),
        ("TMAX", np.float16, (64, 64), 167),
        ("TDIV", np.float16, (64, 64), 304),
        ("TRSQRT", np.float16, (64, 64), 58),
    ],
)
def test_single_instructions_match_the_vendors_test_values(name, dtype, shape, published):
    report = alone.profile(name, dtype, shape, target="a2a3", checks=False)
    assert cycles_of(report, name) == pytest.approx(published, rel=0.06)


@pto.kernel
def load(a: pto.Tensor):
    pto.TLOAD(pto.Tile(a.dtype, (512, 8)), a)


def test_short_pieces_and_many_cores_slow_a_transfer():
    wide = np.zeros((512, 64), np.float32)
    dense, pieces, crowded = (
        cycles_of(load.profile(a, cores=cores), "TLOAD")
        for a, cores in ((wide[:, :8].copy(), 1), (wide[:, :8], 1), (wide[:, :8].copy(), 56))
    )
    assert 2 * dense < min(pieces, crowded)


@pytest.fixture
def comparison(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import timing_model

    return timing_model


@pytest.mark.slow
def test_the_smallest_published_kernel_times_are_met_within_a_fifth(comparison):
    for case, profile in (
        (comparison.GEMM[0], comparison.profile_gemm),
        (comparison.TOP_K[1], comparison.profile_top_k),
    ):
        report = profile(*case.sizes)
        assert report.microseconds + report.launch_microseconds == pytest.approx(case.microseconds, rel=0.2)


def test_the_compared_top_k_is_right_and_has_no_race(comparison):
    x = np.random.default_rng(0).normal(size=(6, 1280)).astype(np.float32)
    values, indices = np.zeros((6, 1000), np.float32), np.zeros((6, 1000), np.uint32)
    positions = np.arange(1024, dtype=np.uint32)
    comparison.published_kernels.top_k.run(values, indices, x, positions, 1000, backend="sim", target="a2a3")
    np.testing.assert_array_equal(indices, np.argsort(-x[:, :1024], kind="stable")[:, :1000])
    np.testing.assert_array_equal(values, np.take_along_axis(x, indices, 1))
