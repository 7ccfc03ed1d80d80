"""What is exported computes what the kernel itself does, in instructions that the chip has."""

import dataclasses

import numpy as np
import pytest
from support.export_cases import CASES, Mode, Round, loaded, sample

import ptokit.lang as pto
from ptokit import ir
from ptokit.backends.ascend.readable import Given, readable
from ptokit.backends.sim import Simulation
from ptokit.dtypes import F16, F32, I32, U32
from ptokit.passes.ascend.aliases import seen_arguments
from ptokit.passes.scheduling.schedule import schedule
from ptokit.passes.unissued import is_issued


def calls_of(program):
    return [step for step in ir.walk(program.body) if isinstance(step, ir.Call) and is_issued(step)]


@pytest.mark.sampled
@pytest.mark.parametrize("name", CASES)
def test_the_printed_statements_give_the_kernels_own_bits(name):
    case = CASES[name]
    expected = case.arguments()
    case.kernel.run(*expected, backend="sim", cores=case.cores)
    for target in case.targets:
        results = case.arguments()
        program, values = case.kernel.bind(*results, target=target, as_exported=True)
        for call in calls_of(program):
            assert not call.form.extension
            assert seen_arguments(call)[call.form.typed].dtype in call.form.types[target]
        given, program = Given({}, not program.manual), schedule(program)
        Simulation(dataclasses.replace(program, body=readable(program.body, given)))(case.cores, *values)
        for result, wanted in zip(results, expected, strict=True):
            if isinstance(result, np.ndarray):
                bits = f"u{result.itemsize}"
                np.testing.assert_array_equal(result.view(bits), wanted.view(bits), target)


def rewritten_calls(name, target):
    case = CASES[name]
    return calls_of(case.kernel.bind(*case.arguments(), target=target, as_exported=True)[0])


@pytest.mark.parametrize("name", ["matches-int32", "matches-uint16", "matches-float32", "compress-float32"])
def test_a5_is_asked_only_for_equal_words_in_one_row(name):
    gathers = [seen_arguments(call) for call in rewritten_calls(name, "a5") if "counts" in call.arguments]
    assert gathers
    for given in gathers:
        assert (given["src"].dtype, given["src"].shape[0], given["mode"]) == (U32, 1, Mode.EQ)


def test_a2a3_compares_integers_only_for_equality():
    comparisons = [call for call in rewritten_calls("choose-uint32", "a2a3") if call.form.name.startswith("TCMP")]
    assert {(seen_arguments(call)[call.form.typed].dtype, call.arguments["mode"]) for call in comparisons} == {
        (I32, Mode.EQ),
        (F32, Mode.NE),
    }


def test_a2a3_masks_by_a_scalar_only_into_another_tile():
    masks = [call for call in rewritten_calls("bits-int32", "a2a3") if call.form.name in ("TANDS", "TORS", "TXORS")]
    assert len(masks) == 3
    assert all(call.arguments["dst"] is not call.arguments["src"] for call in masks)


def test_floats_become_integers_only_with_saturation_and_a_named_rounding():
    conversions = [call.arguments for call in rewritten_calls("convert", "a5") if call.form.name == "TCVT"]
    assert [given["mode"] for given in conversions] == [Round.CAST_TRUNC, Round.CAST_RINT, Round.CAST_FLOOR]
    assert {given["saturation"] for given in conversions} == {pto.SaturationMode.ON}


@pytest.mark.parametrize("name", ["scan-int32", "shifts-int32", "compress-int32", "arithmetic-bfloat16"])
def test_a5_gets_no_loop_over_elements(name):
    case = CASES[name]
    program, _ = case.kernel.bind(*case.arguments(), target="a5", as_exported=True)
    assert not [step for step in ir.walk(program.body) if isinstance(step, ir.For) and step.variable.payload == "col"]


@pto.kernel
def _third(out: pto.Tensor, a: pto.Tensor, scale: float):
    out[0] = a[0] / 3 + scale - scale


def test_scalar_floats_are_single_precision():
    out, a = np.zeros(1, F32), np.ones(1, F32)
    _third.run(out, a, 1000.0, backend="sim", target="a5", as_exported=True)
    assert out[0] == a[0] / F32.type(3) + F32.type(1000) - F32.type(1000) != F32.type(1 / 3)


@pto.kernel
def _doubled(out: pto.Tensor, a: pto.Tensor):
    x = loaded(a)
    pto.TADD(x, x, x)
    pto.TSTORE(out, x)


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_a_target_alone_rewrites_the_types_that_its_chip_lacks(backend):
    a = sample(U32)
    _doubled.run(out := np.zeros_like(a), a, backend=backend, target="a2a3")
    np.testing.assert_array_equal(out, a + a)


def test_a_profile_times_the_rewritten_instructions():
    case = CASES["scan-int32"]
    assert "TSCAN" not in str(case.kernel.profile(*case.arguments(), target="a5"))


@pytest.mark.parametrize(
    ("options", "message"), [({"target": "a5"}, "only the simulator"), ({"backend": "sim"}, "not None")]
)
def test_running_as_exported_needs_the_simulator_and_a_chip(options, message):
    with pytest.raises(ValueError, match=message):
        _doubled.run(sample(F16), sample(F16), as_exported=True, **options)
