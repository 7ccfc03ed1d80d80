"""The replay honours flags and barriers, and the report adds up."""

import numpy as np
import pytest
from support.timed_kernels import COLS, ROWS, slices_named, stream, stream_arguments

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.backends.sim import Profile
from ptokit.isa.costs import Basis

# One block of `stream` on A2/A3, worked out from the vendor's fits.
BYTES, GIB_PER_CYCLE = ROWS * COLS * 4, 2**30 / 1.85e9
LOAD = (BYTES + 30643) / (247.16 * GIB_PER_CYCLE)
EXP = 2 * BYTES / 256 + 31
STORE = (BYTES + 1755) / (28.19 * GIB_PER_CYCLE)


def test_one_block_takes_the_sum_of_its_three_steps():
    report = stream.profile(*stream_arguments(1), target="a2a3")
    assert 0 < report.cycles - (LOAD + EXP + STORE) < 25
    assert report.microseconds == pytest.approx(report.cycles / 1850, abs=0.001)
    assert report.busy[pto.Pipe.V] == pytest.approx(EXP / report.cycles, rel=0.001)
    assert report.instructions == 3
    assert 0 < report.unmeasured < 0.02


def test_removing_double_buffering_costs_cycles():
    doubled, single = (stream.profile(*stream_arguments(40), target="a2a3", double_buffer=on) for on in (True, False))
    assert doubled.cycles == pytest.approx(LOAD + EXP + 40 * STORE, rel=0.002)
    assert single.cycles == pytest.approx(40 * (LOAD + EXP + STORE), rel=0.002)
    assert doubled.bottleneck is pto.Pipe.MTE3
    assert doubled.busy[pto.Pipe.MTE3] > 0.98


@pto.kernel(manual=True)
def unrelated(a: pto.Tensor, order: pto.Const):
    x, y = pto.Tile(a.dtype, (ROWS, COLS)), pto.Tile(a.dtype, (ROWS, COLS))
    pto.TASSIGN(x, 0)
    pto.TASSIGN(y, BYTES)
    pto.TLOAD(x, a)
    if order == "all":
        pto.pipe_barrier(pto.Pipe.ALL)
    elif order == "own":
        pto.pipe_barrier(pto.Pipe.MTE2)
    elif order is not None:
        pto.set_flag(pto.Pipe.MTE2, order, 3)
        pto.wait_flag(pto.Pipe.MTE2, order, 3)
    pto.TEXPANDS(y, 0)


@pytest.mark.parametrize(
    ("order", "waits"),
    [(None, False), ("own", False), (pto.Pipe.MTE3, False), ("all", True), (pto.Pipe.V, True), (pto.Pipe.S, True)],
)
def test_only_flags_and_barriers_hold_a_pipe_back(order, waits):
    report = unrelated.profile(stream_arguments(1)[1], order, target="a2a3")
    (load,), (fill,) = slices_named(report, "TLOAD"), slices_named(report, "TEXPANDS")
    assert (fill["start"] >= load["end"]) == waits


@pto.kernel(manual=True)
def fills(barriers: pto.Const):
    x = pto.Tile(np.float32, (ROWS, COLS))
    for number in range(10):
        pto.TASSIGN(x, number * BYTES)
        pto.TEXPANDS(x, 0)
        if barriers:
            pto.pipe_barrier(pto.Pipe.V)


def test_a_barrier_exposes_the_start_up_of_each_vector_instruction():
    assert fills.profile(True, target="a2a3").cycles - fills.profile(False, target="a2a3").cycles == 9 * 24
    assert fills.profile(True, target="a5").cycles == fills.profile(False, target="a5").cycles


@pto.kernel
def uneven(meet: pto.Const):
    x = pto.Tile(np.float32, (ROWS, COLS))
    for turn in range(2):
        if pto.core_id() == turn:
            for _ in range(100):
                pto.TEXPANDS(x, 0)
        if meet:
            pto.SYNCALL()


def test_every_core_leaves_a_syncall_after_the_slowest_arrives():
    report = uneven.profile(True, cores=3)
    work, barriers = slices_named(report, "TEXPANDS"), slices_named(report, "SYNCALL")
    assert (barriers["start"][:3] == work["end"][work["core"] == 0].max()).all()
    assert work["start"][work["core"] == 1].min() > barriers["end"][0]
    assert report.cycles > 2 * uneven.profile(False, cores=3).cycles
    assert sum(report.critical.values()) == pytest.approx(1)


def test_cores_beyond_the_chips_own_wait_their_turn():
    one_wave, two_waves = (fills.profile(True, target="a2a3", cores=cores) for cores in (48, 49))
    assert one_wave.cycles == fills.profile(True, target="a2a3").cycles
    assert two_waves.cycles == 2 * one_wave.cycles


def test_the_dearest_lines_lead_through_helpers():
    report = stream.profile(*stream_arguments(1), target="a2a3")
    assert [line.work for line in report.lines[:3]] == ["TSTORE", "TLOAD", "TEXP"]
    location = report.lines[2].location
    assert (location.text, location.caller.text) == ("pto.TEXP(x, x)", "exponential(x)")
    assert f"from timed_kernels.py:{location.caller.line}" in str(report)
    assert sum(line.share for line in report.lines) == pytest.approx(1)


def test_nothing_on_a5_counts_as_measured():
    report = stream.profile(*stream_arguments(2), target="a5")
    assert report.bases[Basis.MEASURED] == 0
    assert report.unmeasured == pytest.approx(1)


@pto.kernel
def count_down(first: pto.Tensor, second: pto.Tensor):
    x = pto.Tile(np.int32, (1, 8))
    first[0] = 7
    pto.TLOAD(x, second)
    for _ in range(x[0, 0]):
        pto.TADDS(x, x, 1)
    pto.TSTORE(second, x)


@pytest.mark.parametrize("checks", [True, False])
def test_a_profile_follows_the_data_through_aliases_and_writes_no_argument(checks):
    memory = np.zeros(8, np.int32)
    memory.flags.writeable = False
    assert len(slices_named(count_down.profile(memory[:1], memory, checks=checks), "TADDS")) == 7
    assert not memory.any()


def test_skipping_the_checks_changes_no_estimate():
    arguments = stream_arguments(5)
    assert stream.profile(*arguments, cores=2, checks=False).cycles == stream.profile(*arguments, cores=2).cycles


@pto.kernel(manual=True)
def racy(a: pto.Tensor):
    x = pto.Tile(a.dtype, (ROWS, COLS))
    pto.TASSIGN(x, 0)
    pto.TLOAD(x, a)
    pto.TEXP(x, x)


def test_faults_and_bad_arguments_are_reported():
    with pytest.raises(KernelError, match="race"):
        racy.profile(stream_arguments(1)[1])
    for target in (None, "cuda"):
        with pytest.raises(ValueError, match="target must be"):
            fills.profile(True, target=target)


@pto.kernel
def idle():
    pass


def test_a_kernel_that_does_nothing_has_a_profile(tmp_path):
    report = idle.profile()
    assert (report.cycles, report.lines, report.unmeasured) == (0, [], 0)
    assert "nothing ran" in str(report)
    assert all(path.is_file() for path in report.save(tmp_path))


def test_launches_add_up():
    parts = [stream.profile(*stream_arguments(3)), idle.profile(), fills.profile(True)]
    whole = Profile.of_sequence("all", parts)
    assert whole.microseconds == pytest.approx(sum(part.microseconds for part in parts))
    assert whole.launch_microseconds == pytest.approx(3 * parts[0].launch_microseconds)
    assert {line.location: line.cycles for line in whole.lines} == pytest.approx(
        {line.location: line.cycles for part in parts for line in part.lines}
    )


def test_lifetimes_run_from_a_write_to_the_last_use():
    report = stream.profile(*stream_arguments(4))
    slices, lives = report.recording.slices, report.recording.lives
    assert (slices[lives["first"]] == slices_named(report, "TLOAD")).all()
    assert (slices[lives["last"]] == slices_named(report, "TSTORE")).all()
    assert [report.recording.placements[at].address for at in lives["placement"]] == [0, BYTES, 0, BYTES]
