"""The timing of a group's three cores together."""

import json

import numpy as np
import pytest
from support.groups import C2V, UP_DOWN, launch, matrices, squares
from support.timed_kernels import slices_named, stream, stream_arguments

import ptokit.lang as pto
from ptokit import ir
from ptokit.backends.sim import Profile
from ptokit.backends.sim.timing.excerpt import Excerpt
from ptokit.isa.costs import COSTS, Basis

DELAY = COSTS["a2a3"]["core flag"].cycles()


def timed(count, slots=2, target="a2a3", cores=1):
    return launch(squares, matrices(count), C2V, UP_DOWN, slots, target=target, cores=cores, how="profile")


def on_core(report, name, core):
    return [piece for piece in slices_named(report, name) if piece["core"] == core]


def test_a_pop_waits_for_its_push_and_a_push_for_room():
    report = timed(6, slots=1)
    pushes = on_core(report, "TPUSH", 0)
    for vector in (1, 2):
        pops = on_core(report, "TPOP", vector)
        assert len(pops) == len(pushes) == 6
        assert all(pop["start"] >= push["end"] + DELAY for push, pop in zip(pushes, pops, strict=True))
        assert all(push["start"] >= pop["end"] + DELAY for push, pop in zip(pushes[1:], pops, strict=False))


@pytest.mark.parametrize("target", ["a2a3", "a5"])
def test_more_slots_let_the_cube_run_ahead(target):
    roomy, tight = timed(8, 8, target), timed(8, 1, target)
    assert on_core(roomy, "TPUSH", 0)[-1]["end"] < 0.8 * on_core(tight, "TPUSH", 0)[-1]["end"]
    assert roomy.cycles < tight.cycles


def test_the_critical_path_crosses_cores_and_counts_their_flags_as_assumed():
    report = timed(6, slots=1)
    cores = report.recording.slices["core"][report.recording.critical_path()[0]]
    crossings = np.count_nonzero(np.diff(cores))
    assert crossings >= 6 and report.bases[Basis.ASSUMED] * report.cycles >= crossings * DELAY
    assert sum(report.bases.values()) == pytest.approx(1) == sum(use.critical for use in report.pipes)


def test_groups_beyond_the_chips_wait_for_a_whole_group():
    assert timed(25, cores=25).cycles == pytest.approx(2 * timed(24, cores=24).cycles, rel=0.01)


def test_the_report_keeps_the_two_kinds_of_core_apart():
    report = timed(4, cores=2)
    names = ["cube S", "cube M", "cube MTE1", "cube MTE2", "cube FIX", "vector S", "vector V", "vector MTE2"]
    assert [use.name for use in report.pipes] == [*names, "vector MTE3"]
    assert "squares on a2a3, 2 groups" in repr(report) and "\nvector MTE2 " in repr(report)
    busy = sum(piece["end"] - piece["start"] for piece in slices_named(report, "TADDS")) / 4
    assert report.busy[pto.Pipe.V] == pytest.approx(busy / report.recording.cycles)


def test_totals_by_instruction_and_by_function():
    report = timed(4, cores=2)
    instructions = {total.name: total for total in report.by_instruction}
    functions = {total.name.removesuffix(" in groups.py"): total for total in report.by_function}
    assert [instructions[name].runs for name in ("TMOV", "TMATMUL", "TPUSH", "TPOP")] == [8, 4, 4, 8]
    assert sum(total.share for total in report.by_instruction) == pytest.approx(1)
    assert [functions[name].runs for name in ("squared", "loaded_and_squared")] == [12, 16]
    assert (functions["squares"].runs, functions["squares"].share) == (report.instructions, pytest.approx(1))


def test_the_pictures_name_the_cores_and_keep_groups_whole(tmp_path):
    report = timed(9, cores=3)
    events = json.loads(report.save(tmp_path)[0].read_text(encoding="utf-8"))["traceEvents"]
    names = [event["args"]["name"] for event in events if event["name"] == "process_name"]
    assert names[2:4] == ["vector core 1 of group 0", "cube core of group 1"]
    starts = {event["id"]: event["pid"] for event in events if event["ph"] == "s"}
    assert any(starts[event["id"]] != event["pid"] for event in events if event["ph"] == "f")
    excerpt = Excerpt(report.recording, len(report.recording.slices) // 2)
    assert len(set(excerpt.slices["core"])) == 3 and "1 of its 3 groups" in excerpt.note


def test_a_vector_launch_after_a_mixed_one_runs_on_vector_cores():
    both = Profile.of_sequence("both", [timed(1, target="a5"), stream.profile(*stream_arguments(3), cores=3)])
    assert sorted(piece["core"] for piece in slices_named(both, "TEXP")) == [1, 2, 4]
    assert all(use.kind is ir.CoreKind.Vector for use in both.pipes if use.pipe is pto.Pipe.V)
