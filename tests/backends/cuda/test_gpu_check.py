"""The parts of the GPU check that need no GPU."""

import json
import sys

import gpu_check
import pytest
from support import emulator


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
def test_the_benchmark_checks_and_times_small_cases_on_the_cpu(capsys, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(gpu_check.ROOT / "benchmarks")
    import gpu as gpu_benchmark

    small = [case._replace(k=5, shape=(2, 100)) for case in gpu_benchmark.GPU_CASES]
    gpu_benchmark.main(["--device", "cpu", "--seconds", "0.001"], small)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(small) + 1 and lines[-1].startswith("call: geometric mean")
