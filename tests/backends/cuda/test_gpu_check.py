"""The parts of the GPU check that need no GPU."""

import json
import subprocess
import sys

import gpu_check
import pytest
from support import emulator
from support.emulator import rivals


@pytest.mark.skipif(emulator.has_real_driver(), reason="there is a driver")
def test_with_no_gpu_it_says_so_and_does_not_pass(capsys):
    assert gpu_check.main([]) == 1
    assert capsys.readouterr().out.startswith("skipped: the CUDA back end needs")


def test_the_stages_share_out_every_vector_and_fit_in_ten_minutes(tmp_path):
    (tmp_path / "all.json").write_text(json.dumps(list(range(50))))
    stages = gpu_check.stages(tmp_path / "all.json", tmp_path)
    assert sorted(case for share in tmp_path.glob("cases*") for case in json.loads(share.read_text())) == [*range(50)]
    assert sum(stage.seconds for stage in stages) <= 600


@pytest.mark.parametrize(
    ("script", "seconds", "result"),
    [("pass", 60, "passed"), ("exit(1)", 60, "failed"), ("import time; time.sleep(600)", 0.1, "failed: not done")],
)
def test_a_stage_passes_only_if_every_command_does_in_time(script, seconds, result):
    commands = [(sys.executable, "-c", "pass"), (sys.executable, "-c", script)]
    assert gpu_check.outcome(gpu_check.Stage("stage", seconds, commands)).startswith(result)


@pytest.mark.slow
def test_the_check_runs_each_stage_and_its_names_find_tests_for_a_gpu(mock, monkeypatch, capsys):
    staged = {}
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "call", lambda command: 0)
        patch.setattr(gpu_check, "outcome", lambda stage: staged.setdefault(stage.name, stage) and "passed")
        assert gpu_check.main([]) == 0 and capsys.readouterr().out.count("passed") == 4
    sanitized = staged["compute-sanitizer"].commands[0]
    command = [*sanitized[sanitized.index(sys.executable) :], "--collect-only"]
    found = subprocess.run(command, cwd=gpu_check.ROOT, capture_output=True, text=True, check=True).stdout
    assert [name for name in gpu_check.SANITIZED if name not in found] == []


@pytest.mark.slow
def test_the_benchmark_checks_and_races_small_cases_on_the_mock(mock, plain_torch, capsys, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(gpu_check.ROOT / "benchmarks")
    import gpu as benchmark

    rivals.pretend_graphs(benchmark.torch, mock, monkeypatch)
    rivals.pretend_rivals(monkeypatch)
    one_of_each = {case.call: case for case in benchmark.GPU_CASES}.values()
    small = [case._replace(k=case.k and 5, shape=(2, 40)[-len(case.shape) :]) for case in one_of_each]
    assert benchmark.main(["--seconds", "0.001"], small) == 0
    out = capsys.readouterr().out
    assert "stopped" not in out and "wrong" not in out and out.count("geometric mean") == 2 * len(benchmark.RIVALS)
    (command,) = gpu_check.stages(None, tmp_path)[-1].commands
    assert benchmark.main([*command[2:], "--seconds", "0.001"], small[:1]) == 0
    assert capsys.readouterr().out.count("geometric mean") == 2
