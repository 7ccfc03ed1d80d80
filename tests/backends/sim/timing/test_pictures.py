"""The files that a profile writes, and the command that writes them."""

import json
from collections import defaultdict

import pytest
from support.timed_kernels import stream, stream_arguments

from ptokit.backends import export_files
from ptokit.backends.sim.timing.excerpt import Excerpt
from ptokit.cli import main


@pytest.fixture(scope="module")
def report():
    return stream.profile(*stream_arguments(13), cores=3)


def test_the_trace_has_every_instruction_in_order_and_a_flow_for_each_event(report, tmp_path):
    events = json.loads(report.save(tmp_path)[0].read_text())["traceEvents"]
    threads, flows = defaultdict(dict), defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            threads[event["tid"]][event["ts"]] = event
        elif event["ph"] in "sf":
            flows[event["id"]].append(threads[event["tid"]][event["ts"]])
    for thread in threads.values():
        ends = [0] + [start + event["dur"] for start, event in thread.items()]
        assert all(end <= start + 1e-9 for end, start in zip(ends, thread, strict=False))
        assert ends[-1] < report.microseconds + 0.001
    pairs = [(source["name"], target["name"]) for source, target in flows.values()]
    assert pairs.count(("TLOAD", "TEXP")) == pairs.count(("TEXP", "TSTORE")) == 13
    assert "pto.TEXP(x, x)" in flows[0][1]["args"]["line"]
    names = {event["args"]["name"] for event in events if event["ph"] == "M"}
    assert names == {"core 0", "core 1", "core 2", "S", "V", "MTE2", "MTE3"}


def test_a_long_run_is_cut_to_whole_cores_or_to_the_start_of_one(report):
    recording = report.recording
    most = int((recording.slices["core"] == 0).sum()) - 3
    some, start = Excerpt(recording, len(recording.slices) - 1), Excerpt(recording, most)
    assert set(some.slices["core"]) == {0, 1} and "2 of its 3 cores" in some.note
    assert set(start.slices["core"]) == {0} and len(start.slices) <= most and "only the first" in start.note
    for excerpt in (some, start):
        assert {recording.steps[step].name for step in excerpt.slices["step"][excerpt.lives["first"]]} == {"TLOAD"}


def test_saving_replaces_only_its_own_files(report, tmp_path):
    report.save(tmp_path)
    trace, page = report.save(tmp_path)
    trace.unlink()
    page.write_text("mine")
    with pytest.raises(FileExistsError):
        report.save(tmp_path)
    assert list(tmp_path.iterdir()) == [page] and page.read_text() == "mine"


def test_a_failed_write_leaves_no_file(report, tmp_path, monkeypatch):
    replacing = export_files.replacing

    def full_at_the_page(path):
        if path.suffix == ".html":
            raise OSError("the disk is full")
        return replacing(path)

    monkeypatch.setattr(export_files, "replacing", full_at_the_page)
    with pytest.raises(OSError, match="full"):
        report.save(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("target", ["a5", "a2a3"])
def test_the_command_reports_and_writes_both_pictures(target, tmp_path, capsys):
    assert (
        main(["profile", "topk", "--shape", "4x300", "-k", "8", "--target", target, "-o", str(tmp_path / "new")]) == 0
    )
    assert "bottleneck" in capsys.readouterr().out
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["profile.html", "trace.json"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shape", "4x300", "--target", "cpu"], "a5 or a2a3"),
        (["--shape", "64x65536", "--dtype", "int64"], "pass --large"),
        (["--shape", "4096x1048576", "--large"], "too many to simulate"),
        (["--shape", "4xx"], "a shape is"),
    ],
)
def test_the_command_refuses_bad_input_and_writes_nothing(arguments, message, tmp_path, capsys):
    assert main(["profile", "topk", "-k", "8", *arguments, "-o", str(tmp_path / "new")]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
