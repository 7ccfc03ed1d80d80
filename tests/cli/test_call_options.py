"""plan, profile and export take the options of the operator that they describe."""

import numpy as np
import pytest

from ptokit.cli import main
from ptokit.ops.profiling import profile_plan
from ptokit.ops.workloads import describe


@pytest.mark.parametrize(
    ("operator", "options", "sign"),
    [
        ("topk", {"k": 5, "smallest": True, "index_dtype": "int32"}, 1),
        ("topk", {"k": 5, "unsorted": True}, -1),
        ("sort", {"descending": True, "index_dtype": "int32"}, -1),
    ],
)
def test_the_described_call_is_the_one_that_runs(operator, options, sign):
    workload = describe(operator, "3x20", target="a5", cores=1, **options)
    job = workload.job()
    profile_plan(workload.choice().plan, job, "a5")
    wanted = np.argsort(sign * job.x, kind="stable")[..., : options.get("k")]
    np.testing.assert_array_equal(job.indices, np.sort(wanted) if "unsorted" in options else wanted)
    assert job.indices.dtype == options.get("index_dtype", "int64")


@pytest.mark.files
def test_each_command_takes_them(tmp_path, capsys):
    call = ["topk", "--shape", "3x20", "-k", "5", "--cores", "1", "--smallest", "--index-dtype", "int32"]
    for command in ("plan", "profile"):
        assert main([command, *call]) == 0
        assert "smallest, int32 indices" in " ".join(capsys.readouterr().out.split())
    assert main(["export", *call, "-o", str(tmp_path)]) == 0
    assert "indices: int32" in (tmp_path / "topk.hpp").read_text("utf-8")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("sort --shape 9 --smallest", "smallest is an option of topk, not of sort"),
        ("topk --shape 9 -k 1 --descending", "descending is an option of sort"),
        ("quantile --shape 9 --index-dtype int32", "quantile gives no indices"),
        ("sort --shape 9 --index-dtype int16", "one of int64, int32"),
        ("sort --shape 3000000000 --index-dtype int32", "int32 indices cannot count"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(capsys, call, message):
    assert main(["plan", *call.split()]) == 1
    assert message in capsys.readouterr().err
