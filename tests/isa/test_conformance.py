import json

import conformance
import pytest
from support import ROOT

VECTORS = ROOT.parent / "shared" / "isa" / "vectors"
needs_vectors = pytest.mark.skipif(not VECTORS.is_dir(), reason="the specification's vectors are not in ../shared")


def tile(dtype, *bits):
    return {"dtype": dtype, "shape": [1, len(bits)], "bits": list(bits)}


def sum_case(name, *result, **more):
    inputs = {"src0": tile("u8", 1, 200), "src1": tile("u8", 2, 100)}
    return {
        "id": name,
        "instruction": "TADD",
        "attrs": {},
        "inputs": inputs,
        "outputs": {"dst": tile("u8", *result)},
    } | more


@needs_vectors
def test_every_vector_passes_in_the_simulator(capsys):
    assert conformance.main([str(VECTORS / "cases.json"), "--backend", "sim"]) == 0
    assert capsys.readouterr().out == "959 passed, 0 failed, 0 skipped\n"


@needs_vectors
def test_one_vector_of_each_instruction_passes_natively():
    cases = {case["instruction"]: case for case in json.loads((VECTORS / "cases.json").read_text())}
    outcomes = {case["id"]: conformance.run_case(case, "cpu") for case in cases.values()}
    assert {name: outcome for name, outcome in outcomes.items() if outcome.status != "passed"} == {}


@needs_vectors
@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_rejected_operands_are_refused_unless_a_ruling_allows_them(backend, capsys):
    assert conformance.main([str(VECTORS / "rejected.json"), "--backend", backend]) == 0
    skip, total = capsys.readouterr().out.splitlines()
    assert "ruling: Without a target a 64-bit source is allowed" in skip
    assert total == "21 passed, 0 failed, 1 skipped"


def test_a_wrong_bit_an_accepted_fault_and_a_malformed_case_all_fail(tmp_path, capsys):
    cases = [
        sum_case("right", 3, 44),
        sum_case("wrong", 3, 45),
        sum_case("legal", 3, 44, fault="TileLegality", reason="no reason"),
        sum_case("unknown", 3, 44, instruction="TNOTHING"),
        {"id": "bare"},
    ]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    assert conformance.main([str(tmp_path / "cases.json")]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "failed wrong: dst[0, 1] has bits 0x2c, not 0x2d"
    assert lines[-1] == "1 passed, 4 failed, 0 skipped"


@pytest.mark.parametrize("text", ["{", "[]", '{"id": 1}'])
def test_a_file_that_holds_no_cases_is_an_error(text, tmp_path, capsys):
    (tmp_path / "cases.json").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        conformance.main([str(tmp_path / "cases.json")])
    assert "cases.json" in capsys.readouterr().err
