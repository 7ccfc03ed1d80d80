"""The default number of threads."""

import math

import pytest

import ptokit
from ptokit.backends import threads

pytestmark = pytest.mark.portable

V1 = "7:memory:/pod\n4:cpu,cpuacct:/pod/box\n0::/"


def v1(folder, allowed):
    return {f"cpu/{folder}/cpu.cfs_quota_us": f"{allowed}\n", f"cpu/{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 2.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000\n", "pod/cpu.max": "50000 100000\n"}, 0.5),
        ("0::/pod/a:b", {"pod/a:b/cpu.max": "20000 10000\n", "pod/cpu.max": "800000 100000\n"}, 2),
        (V1, v1("pod/box", 300_000) | v1(".", -1), 3),
        (V1, v1(".", 400_000), 4),  # A container that sees its own group as the root.
        (V1, v1("pod/box", -1), math.inf),
        ("", {}, math.inf),
    ],
)
def test_quotas(groups, files, expected, tmp_path):
    if ":b" in groups and tmp_path.drive:
        pytest.skip("Windows allows no colon in a folder's name")
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.quota(tmp_path) == expected


def test_a_quota_is_rounded_up_and_adds_no_processors(monkeypatch):
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(16), raising=False)
    for quota, expected in ((0.2, 1), (2.5, 3), (64, 16), (math.inf, 16)):
        monkeypatch.setattr(threads, "quota", lambda quota=quota: quota)
        assert threads._processors() == expected


@pytest.fixture
def default_with(monkeypatch):
    """The default on a machine of 12 processors, given $PTOKIT_NUM_THREADS and $OMP_NUM_THREADS."""

    def default(own, openmp):
        monkeypatch.setattr(threads, "_count", 0)
        monkeypatch.setattr(threads, "_PROCESSORS", 12)
        monkeypatch.setenv("PTOKIT_NUM_THREADS", own)
        monkeypatch.setenv("OMP_NUM_THREADS", openmp)
        return ptokit.get_num_threads()

    return default


@pytest.mark.parametrize(
    ("own", "openmp", "expected"),
    [("", "", 12), ("3", "5", 3), ("64", "", 64), ("", "5", 5), ("", " 4,2", 4), ("", "0", 12), ("", "all", 12)],
)
def test_the_variables_in_their_order(own, openmp, expected, default_with):
    assert default_with(own, openmp) == expected
    ptokit.set_num_threads(2)
    assert ptokit.get_num_threads() == 2


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "5000"])
def test_a_bad_variable_of_our_own_is_named(text, default_with):
    with pytest.raises(ValueError, match=f"PTOKIT_NUM_THREADS .* not '{text}'"):
        default_with(text, "4")


@pytest.mark.parametrize("count", [0, -1, 10**6])
def test_a_bad_number_of_threads_is_refused(count):
    with pytest.raises(ValueError, match=str(count)):
        ptokit.set_num_threads(count)
