"""An exported operator is short, has no dead code, and still gives the kernel's own bits."""

import dataclasses
import re

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import ir
from ptokit.backends.ascend import fixed_cores, fixed_numbers, specialised
from ptokit.backends.ascend.readable import Given, readable
from ptokit.backends.device import CPU
from ptokit.backends.sim import NO_LIMIT, Simulation
from ptokit.dtypes import I32
from ptokit.ops import exporting
from ptokit.ops.workloads import describe
from ptokit.passes.scheduling.schedule import schedule

pytestmark = pytest.mark.files


def code_of(paths):
    return re.sub(r" *//.*", "", paths[0].read_text("utf-8"))


@pytest.mark.slow
def test_the_guides_top_k_is_short_and_has_its_helpers(tmp_path):
    code = code_of(exporting.export(describe("topk", "2x16384", k=2048, target="a5"), tmp_path))
    assert len(code.splitlines()) <= 600  # Comments' own lines count.
    assert len(re.findall(r"^static PTO_INTERNAL", code, re.M)) > 5
    assert not re.search(r"\b(result|return|choice|product|unnamed)_?\d*\b *[{=]|goto |TASSIGN", code)
    for start, stop in re.findall(r"for \(int64_t \w+ = (\d+); \w+ < (\d+); \+\+", code):
        assert int(stop) - int(start) > 1


@pytest.mark.slow
def test_a_teams_export_has_no_long_line_and_no_needless_statement(tmp_path):
    text = exporting.export(describe("topk", "2x16384", k=2048, target="a2a3"), tmp_path)[0].read_text("utf-8")
    assert max(map(len, text.splitlines())) <= 120 and "plan.cores == 24" in text
    assert not re.search(r"(pipe_barrier\(PIPE_V\);\s*){2}|TADDS\((\w+), \2, 0\)|core_count|void \w+_\d\(", text)


@pytest.mark.parametrize(
    ("operator", "shape", "options"),
    [
        ("topk", "40x16", {"k": 4, "target": "a2a3", "smallest": True}),
        pytest.param("topk", "2x9000", {"k": 2048, "target": "a5"}, marks=pytest.mark.slow),
        pytest.param("topk", "1x20000", {"k": 20, "target": "a2a3", "unsorted": True}, marks=pytest.mark.slow),
        pytest.param("sort", "3x5000", {"dtype": "int32", "target": "a2a3", "cores": 6}, marks=pytest.mark.slow),
        pytest.param("median", "2x9000", {"dtype": "int16", "target": "a5"}, marks=pytest.mark.slow),
        pytest.param("sort", "1x700", {"dtype": "int64", "target": "a5", "descending": True}, marks=pytest.mark.slow),
    ],
)
def test_the_statements_for_one_shape_give_the_operators_own_bits(operator, shape, options):
    workload, results = describe(operator, shape, **{"cores": 1} | options), []
    for is_printed in (False, True):
        recording, job = CPU.record(launching=False), workload.job()
        workload.choice().plan.run(recording, job)
        program, values = recording.launches[0].for_chip(workload.target)
        if is_printed:
            fixed = fixed_numbers(program, values) | fixed_cores(program, recording.launches[0].cores)
            program = schedule(specialised(program, fixed))
            body = readable(program.body, Given(fixed, is_automatic=True))
            program = dataclasses.replace(program, body=body)
        Simulation(program, step_limit=NO_LIMIT)(recording.launches[0].cores, *values)
        results.append((job.values.tobytes(), job.indices.tobytes()))
    assert results[0] == results[1]
    assert job.indices.any()


def first_above(tile, limit):
    for col in range(tile.valid_cols):
        value = tile[0, col]
        if value < 0:
            tile[0, col] = -value
        if value % 2:
            tile[0, col] = 3 * value
        if value == 4:
            continue
        if value > limit:
            return col
    return -1


@pto.kernel
def searching(out: pto.Tensor, x: pto.Tensor, limit: int):
    values = pto.load(x[0:64], 64)
    out[0] = first_above(values, limit)
    out[1] = first_above(values, 2 * limit)
    for _ in range(0):
        pto.SYNCALL()
    for start in range(limit, 64):
        chained = ((values + start) * 3 - 2) & 15
        pto.store(out[64:128], chained)
        break


def test_a_helper_is_one_function_and_a_chain_is_one_tile(tmp_path):
    code = code_of(searching.export(tmp_path, np.zeros(128, I32), np.arange(64, dtype=I32), 9))
    assert code.count("int64_t first_above(") == 1 and code.count("= helper::first_above(values, ") == 2
    assert "return col;" in code and "return -1;" in code
    assert "TMULS(chained, chained, 3);" in code
    assert not re.search(r"goto|break|SYNCALL|for \(int64_t start", code)


def test_a_loop_that_never_repeats_still_runs_its_round():
    x = np.arange(64, dtype=I32)
    for limit, expected in ((9, True), (64, False)):
        outs = [np.zeros(128, I32) for _ in range(2)]
        for out, target in zip(outs, (None, "a5"), strict=True):
            searching.run(out, x, limit, backend="sim", target=target)
        np.testing.assert_array_equal(*outs)
        assert outs[1][64:].any() == expected
    program, _ = searching.bind(outs[0], x, 9, target="a5", as_exported=True)
    assert not any(isinstance(step, ir.Break | ir.SyncAll) for step in ir.walk(program.body))
