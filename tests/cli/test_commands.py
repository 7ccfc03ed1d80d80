import json
import os
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import ROOT

from ptokit.backends.device import CPU
from ptokit.cli import main
from ptokit.ops.workloads import OPERATORS, describe

pytestmark = [pytest.mark.dependency, pytest.mark.files]

WINDOWS = sys.platform == "win32"
X = np.float32([[3, 9, -1, 9, 5], [0.5, np.nan, np.inf, -np.inf, 2]])


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    return lambda line, *more: (main([*line.split(), *more]), *capsys.readouterr())


def parsed(result):
    status, output, errors = result
    assert (status, errors) == (0, "")
    return json.loads(output, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_version(run):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert run("--version") == (0, f"ptokit {project['version']}\n", "")


@pytest.mark.parametrize(
    ("line", "values", "indices"),
    [
        ("topk x.npy -k 2", [[9, 9], ["NaN", "Infinity"]], [[1, 3], [1, 2]]),
        ("topk x.npy -k 1 --smallest --axis 0", [[0.5, 9, -1, "-Infinity", 2]], [[1, 0, 0, 1, 1]]),
        ("topk x.npy -k 0", [[], []], [[], []]),
        ("topk x.npy x.npy -k 3", ["NaN", "NaN", "Infinity"], [6, 16, 7]),
        ("kthvalue x.npy -k 2 --axis none", -1, 2),
        ("median x.npy", [5, "NaN"], [4, 1]),
        ("median x.npy --axis none", "NaN", 6),
        (
            "sort x.npy x.npy",
            ["-Infinity"] * 2 + [-1, -1, 0.5, 0.5, 2, 2, 3, 3, 5, 5] + [9] * 4 + ["Infinity"] * 2 + ["NaN"] * 2,
            np.argsort([X, X], None, "stable").tolist(),
        ),
        ("nanmedian x.npy --axis -1", [5, 0.5], [4, 0]),
        (
            "sort x.npy --descending",
            [[9, 9, 5, 3, -1], ["NaN", "Infinity", 2, 0.5, "-Infinity"]],
            [[1, 3, 4, 0, 2], [1, 2, 4, 0, 3]],
        ),
        ("quantile x.npy -q 0.5", ["NaN"], None),
        ("quantile x.npy -q 0,0.5 -q 1 --skip-nans --axis 1", [[-1, "-Infinity"], [5, 1.25], [9, "Infinity"]], None),
    ],
)
def test_json(run, line, values, indices):
    result = parsed(run(line, "--json"))
    assert (result["values"], result.get("indices")) == (values, indices)


def test_json_keeps_64_bit_integers(run):
    np.save("wide.npy", np.int64([2**63 - 1, 5, 2**63 - 2]))
    assert parsed(run("topk wide.npy -k 2 --json"))["values"] == [2**63 - 1, 2**63 - 2]


def test_tables(run):
    lines = [line.split() for line in run("topk x.npy -k 2")[1].splitlines()]
    assert lines[1:4] == [["row", "rank", "value", "index"], ["0", "1", "9.0", "1"], ["0", "2", "9.0", "3"]]
    np.save("one.npy", np.float32(7))
    assert run("median one.npy")[1].split()[-4:] == ["value", "index", "7.0", "0"]
    assert run("quantile one.npy -q 0.25")[1].split()[-4:] == ["q", "value", "0.25", "7.0"]
    np.save("long.npy", np.zeros(1000, np.float32))
    assert "and 900 more" in run("sort long.npy")[1]


def test_output_is_whole_or_absent(run, monkeypatch):
    assert run("topk x.npy -k 2 -o out.npz")[0] == 0
    with np.load("out.npz") as saved:
        np.testing.assert_array_equal(saved["values"], np.take_along_axis(X, saved["indices"], 1), strict=True)
        assert saved["indices"].tolist() == [[1, 3], [1, 2]]
    before = Path("out.npz").read_bytes()

    def full_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    assert run("topk x.npy -k 1 -o out.npz")[0] == 1
    assert Path("out.npz").read_bytes() == before and sorted(os.listdir()) == ["out.npz", "x.npy"]


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"my notes"),
        lambda file: np.save(file, X),
        lambda file: np.savez(file, weights=X),
        lambda file: np.savez(file, values=X, indices=np.int64(X > 0), labels=X),
        lambda file: np.savez(file, values=X, indices=np.arange(3)),
        lambda file: np.savez(file, q=X, values=X),
        lambda file: np.savez_compressed(file, values=X, indices=np.int64(X > 0)),
    ],
)
@pytest.mark.parametrize("name", ["notes.txt", "mine.npz"])
def test_another_file_is_never_replaced(run, name, write):
    with open(name, "wb") as file:
        write(file)
    before = Path(name).read_bytes()
    status, output, errors = run("median x.npy -o", name)
    assert (status, output, Path(name).read_bytes()) == (1, "", before) and "move it away" in errors


def test_any_commands_results_and_an_empty_file_are_replaced(run):
    Path("out.npz").touch()
    for command in ("median x.npy --axis none", "quantile x.npy -q 0,1 --axis 1", "topk x.npy -k 0", "sort x.npy"):
        assert run(f"{command} -o out.npz")[0] == 0
    with np.load("out.npz") as saved:
        np.testing.assert_array_equal(saved["values"], np.sort(X))


def test_what_follows_the_first_array_gets_a_line(run):
    with open("x.npy", "ab") as file:
        np.save(file, X + 100)
    status, output, errors = run("kthvalue x.npy -k 1 --json")
    assert (status, json.loads(output)["values"]) == (0, [-1, "-Infinity"])
    assert errors.count("\n") == 1 and "x.npy holds several arrays" in errors
    np.save("x.npy", X)
    Path("x.npy").write_bytes(Path("x.npy").read_bytes() + bytes(3))
    assert "3 bytes after its array" in run("median x.npy")[2]


@pytest.mark.filterwarnings("error")
def test_a_header_from_python_2_makes_no_noise(run):
    Path("old.npy").write_bytes(Path("x.npy").read_bytes().replace(b"(2, 5), }  ", b"(2L, 5L), }"))
    with pytest.warns(UserWarning, match="Python 2"):
        np.load("old.npy")
    assert parsed(run("median old.npy --json"))["values"] == [5, "NaN"]


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_type_that_npy_cannot_name_gets_a_hint(run, name):
    np.save("narrow.npy", X.astype(getattr(ml_dtypes, name)))
    status, _, errors = run("median narrow.npy")
    assert status == 1 and name.partition("_")[0] in errors and "astype(np.float32)" in errors


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("median missing.npy", "missing.npy: " if WINDOWS else "missing.npy: No such file"),
        ("median .", "not a regular file"),
        ("median cut.npy", "cut.npy is truncated"),
        ("median header.npy", "damaged .npy header"),
        ("median magic.npy", "damaged .npy header"),
        ("median negative.npy", "damaged .npy header"),
        ("median blank.npy", "not a NumPy .npy file"),
        ("median objects.npy", "pickled"),
        ("median data.pkl", "looks like a pickle"),
        ("median complex.npy", "complex.npy: ptokit selects among"),
        ("median empty.npy", "nothing to select"),
        ("median x.npy empty.npy", "holds int8, but x.npy holds float32"),
        ("median x.npy x.npy --axis 0", "one flat array"),
        ("median x.npy --axis 2", "axis 2 is out of bounds"),
        ("median x.npy --axis 99999999999999999999", "out of bounds"),
        ("median x.npy --axis up", "not 'up'"),
        ("topk x.npy", "Missing option '-k'"),
        ("topk x.npy -k 6", "from 0 to 5"),
        ("topk x.npy -k many", "'-k'"),
        ("kthvalue x.npy -k 0", "counts from 1"),
        ("quantile x.npy -q 50", "[0, 1]"),
        ("quantile x.npy -q half", "not 'half'"),
        ("quantile x.npy -q 1 --method best", "not a valid method"),
        ("median x.npy -o ./x.npy", "is an input"),
        ("median x.npy -o link.npz", "is an input"),
        ("median x.npy -o out.npy", "name the output out.npz"),
        ("median x.npy -o nowhere/out.npz", "cannot be written"),
        ("median x.npy -o .", "not a regular file"),
        ("middle x.npy", "No such command"),
        ("plan topk --shape 64x", "64x65536"),
        ("plan topk --shape 64", "needs k"),
        ("plan median --shape 64 -k 2", "takes no k"),
        ("plan median --shape 64 --dtype complex64", "not 'complex64'"),
        ("plan median --shape 64 --target a5 --cores 999", "not 999"),
    ],
)
def test_bad_input_gets_one_line(run, line, words):
    good = Path("x.npy").read_bytes()
    contents = {"cut.npy": good[:-1], "header.npy": good[:30], "magic.npy": good[:6], "blank.npy": b""}
    contents |= {"negative.npy": good.replace(b"(2, 5)", b"(2,-5)"), "data.pkl": pickle.dumps(X)}
    for name, content in contents.items():
        Path(name).write_bytes(content)
    for name, array in (("objects", np.array([None])), ("complex", np.zeros(2, complex)), ("empty", np.int8([]))):
        np.save(name, array)
    (os.link if WINDOWS else os.symlink)("x.npy", "link.npz")  # There a symbolic link needs a privilege.
    status, output, errors = run(line)
    assert status and not output and errors.count("\n") == 1 and words in errors
    assert Path("x.npy").read_bytes() == good


@pytest.mark.skipif(WINDOWS, reason="Windows allows no control character in a name")
def test_a_files_name_stays_text(run):
    name = "[red]:smile:\x1b[2J\n.npy"
    shown = r"[red]:smile:\x1b[2J\n.npy"
    assert shown in run("median", name)[2]
    np.save(name, X)
    assert shown in run("median", name)[1]


def test_a_result_too_large_for_memory_is_refused_at_once(run, monkeypatch):
    monkeypatch.setattr("ptokit.cli.inputs._WORKSPACE", 2**50)
    assert "more than this machine has" in run("sort x.npy")[2]


def test_a_terminal_gets_a_progress_bar(run):
    ours, terminal = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "ptokit", "topk", "x.npy", "-k", "1", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    with open(ours, "rb", buffering=0) as screen:
        assert b"reading" in screen.read(1 << 16)
    assert json.loads(done.stdout)["indices"] == [[1], [1]]


@pytest.mark.slow
def test_demo(run, monkeypatch):
    status, output, _ = run("demo")
    assert status == 0 and output.count("same values and indices") == 2 and "NumPy" in output
    monkeypatch.setattr("ptokit.topk", lambda x, k, backend: (x[:k], np.arange(k)))
    status, output, _ = run("demo")
    assert status == 1 and "WRONG" in output


def test_plan(run):
    route, reason = describe("topk", "64x65536", "float32", 2048, cores=3).choice()
    status, output, _ = run("plan topk --shape 64x65536 --dtype float32 -k 2048 --cores 3")
    assert status == 0
    assert all(part in " ".join(output.split()) for part in (f"route {type(route).__name__}", reason, "3 cores"))


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_described_call_runs_on_its_example(operator):
    workload = describe(operator, "2x9x3", k=2 if operator in ("topk", "kthvalue") else None, axis=1)
    job = workload.job()
    workload.choice().plan.run(CPU, job)
    ranks = {"topk": [8, 7], "sort": range(9), "kthvalue": [1], "quantile": [4, 5]}.get(operator, [4])
    np.testing.assert_array_equal(job.values, np.sort(job.x)[..., ranks])


def test_a_huge_call_is_planned_but_not_simulated():
    workload = describe("median", "100000x1000000")
    assert workload.choice().reason
    with pytest.raises(ValueError, match="too many to simulate"):
        workload.job()
