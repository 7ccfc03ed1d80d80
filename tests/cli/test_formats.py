"""The selection commands on .npz, .safetensors and Parquet files."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.selection import assert_same, expected_best, expected_ranks, make_rows

from ptokit.cli import main
from ptokit.selection.plans import Best

pytestmark = [pytest.mark.dependency, pytest.mark.files]
slow = pytest.mark.slow
X = make_rows(np.random.default_rng(0), "normal", (6, 5, 8), "f4").round(-1)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: (main([*line.split(), *more]), *capsys.readouterr())


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("ptokit.ops.chunked.files.CHUNK_BYTES", 200)


def results(run, line):
    assert run(f"{line} -o out.npz")[::2] == (0, "")
    with np.load("out.npz") as saved:
        return saved["values"], saved.get("indices")


def refusal(run, line, *more):
    status, output, errors = run(line, *more)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    return errors


def save(kind, **arrays):
    """A file without a suffix."""
    if kind == "safetensors":
        pytest.importorskip("safetensors.numpy").save_file(arrays, "data")
    elif kind == "parquet":
        save_table({name: array.ravel() for name, array in arrays.items()}, write_page_checksum=True)
    else:
        with open("data", "wb") as file:
            {"npz": np.savez, "compressed": np.savez_compressed}[kind](file, **arrays)


def save_table(columns, path="data", **options):
    pa = pytest.importorskip("pyarrow")
    pytest.importorskip("pyarrow.parquet").write_table(pa.table(columns), path, **options)


@pytest.mark.sampled
@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("kind", ["npz", "compressed", "safetensors"])
@pytest.mark.parametrize("axis", [0, 2, None])
def test_any_axis_of_a_named_array(run, monkeypatch, kind, axis):
    save(kind, before=X + 1, x=np.asfortranarray(X) if kind == "compressed" else X, z=X[0])
    if kind == "safetensors":
        monkeypatch.setattr("ptokit.ops.chunked.formats.safetensors._MOST_MAPPED", 400)
    rows, options = X.ravel() if axis is None else np.moveaxis(X, axis, -1), f"data --name x --axis {axis}"
    best = [np.moveaxis(array, -1, axis or 0) for array in expected_best(rows, Best(3, True))]
    assert_same(results(run, f"topk {options} -k 3"), best)
    assert_same(results(run, f"kthvalue {options} -k 4"), [array[..., 0] for array in expected_ranks(rows, [3])])


@pytest.mark.usefixtures("small_chunks")
def test_a_file_with_no_room_to_unpack_is_streamed_if_it_can_be(run, monkeypatch):
    save("compressed", x=X)
    usage = shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert results(run, "quantile data -q 0.3")[0] == np.quantile(X, [0.3])
    assert "set TMPDIR" in refusal(run, "median data --axis 0")
    save("parquet", x=X)
    assert results(run, "quantile data -q 0.3")[0] == np.quantile(X, [0.3])


@pytest.mark.usefixtures("small_chunks")
def test_files_of_different_formats_are_one_row(run):
    kinds = ["compressed", "parquet", "npz", "safetensors", "compressed"]
    for number, kind in enumerate(kinds):
        save(kind, x=X[number:] if number else np.array(7, "f4"))
        Path("data").rename(str(number))
    row = np.concatenate([np.float32([7]), *(X[number:].ravel() for number in range(1, 5))])
    assert_same(results(run, "kthvalue 0 1 2 3 4 -k 99"), [array[0] for array in expected_ranks(row, [98])])


@slow
def test_bfloat16_needs_no_torch(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    save("safetensors", w=np.array([1.5, np.nan, -np.inf, 3], ml_dtypes.bfloat16))
    found = json.loads(run("sort data --json")[1])
    assert (found["dtype"], found["values"]) == ("bfloat16", ["-Infinity", 1.5, 3, "NaN"])
    assert run("topk data -k 1 --skip-nans")[1].split()[-2:] == ["3", "3"]
    for _ in range(2):  # The second replaces the first.
        np.testing.assert_array_equal(results(run, "topk data -k 2 --skip-nans")[0], np.float32([3, 1.5]), strict=True)


@pytest.mark.parametrize(("chunk_bytes", "run_rows"), [(200, 80), (1 << 20, 10)])
@pytest.mark.parametrize("dtype", ["Float32", *(pytest.param(t, marks=slow) for t in ("Int64", "M8[us]", "m8[us]"))])
def test_a_column_with_nulls_in_many_row_groups_agrees_with_pandas(run, monkeypatch, chunk_bytes, run_rows, dtype):
    pd, random = pytest.importorskip("pandas"), np.random.default_rng(0)
    column = pd.Series(random.integers(0, 99, 400) * 1000).astype(dtype).mask(random.random(400) < 0.2)
    column[100:220] = None
    save_table({"x.y": column, "x": [{"y": "text"}] * 400}, row_group_size=37)
    monkeypatch.setattr("ptokit.ops.chunked.files.CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr("ptokit.ops.chunked.formats.parquet._BATCH", 30)
    monkeypatch.setattr("ptokit.ops.chunked.formats.parquet._RUN", run_rows)
    up, down = (column.sort_values(kind="stable", ascending=way) for way in (True, False))
    count = column.count()
    assert results(run, "sort data --name x.y")[1].tolist() == up.index.tolist()
    for k in (20, count + 2):
        values, indices = results(run, f"topk data --name x.y -k {k}")
        assert indices.tolist() == [*down.index[:count], -1, -1][:k]
        assert pd.Series(values[:20]).tolist() == down.iloc[:20].tolist()
    assert results(run, "median data --name x.y")[1] == up.index[(count - 1) // 2]
    assert results(run, f"kthvalue data --name x.y -k {count + 1}")[1] == -1
    quantiles, _ = results(run, "quantile data --name x.y -q 0.25,0.5,1")
    assert pd.Series(quantiles).tolist() == column.quantile([0.25, 0.5, 1]).tolist()


@pytest.mark.parametrize("files", ["data", "data data"])
def test_a_column_of_nulls(run, files):
    pa = pytest.importorskip("pyarrow")
    save_table({"x": pa.nulls(3, pa.float32())})
    assert json.loads(run(f"quantile {files} -q 0.5 --json")[1])["values"] == ["NaN"]
    assert run(f"median {files}")[1].split()[-2:] == ["-", "-"]


@pytest.mark.parametrize("chunk_bytes", [12, 1 << 20])
def test_topk_skips_nans(run, monkeypatch, chunk_bytes):
    monkeypatch.setattr("ptokit.ops.chunked.files.CHUNK_BYTES", chunk_bytes)
    save("npz", x=np.float32([[np.nan, 2, -np.inf, np.nan, 5, 2, 1], [np.nan] * 5 + [-np.inf, np.nan]]))
    assert results(run, "topk data -k 2 --skip-nans")[1].tolist() == [[4, 1], [5, -1]]
    assert results(run, "topk data -k 2")[1].tolist() == [[0, 3], [0, 1]]


@slow
def test_times_are_printed_as_times(run):
    pa = pytest.importorskip("pyarrow")
    ticks = [1_700_000_000_000_000_001, None, -1_500_000_000]
    save_table({"at": pa.array(ticks, pa.timestamp("ns", "Asia/Tokyo")), "took": pa.array(ticks, pa.duration("ns"))})
    _, output, errors = run("topk data --name at -k 1 --json")
    assert json.loads(output)["values"] == ["2023-11-14T22:13:20.000000001"] and "in UTC" in errors
    assert json.loads(run("median data --name at --json")[1])["values"] == "1969-12-31T23:59:58.500000000"
    found = json.loads(run("sort data --name took --json")[1])
    assert (found["dtype"], found["values"]) == ("timedelta64[ns]", [ticks[2], ticks[0], "NaT"])
    assert json.loads(run("median data --name took --json")[1])["values"] == ticks[2]
    assert " -1.500000000 seconds" in run("median data --name took")[1]
    np.save("days.npy", np.array(["2020-01-03", "NaT", "2020-01-01"], ">M8[D]"))
    assert run("quantile days.npy days.npy -q 0.5 --skip-nans")[1].split()[-1] == "2020-01-02"


@pytest.mark.parametrize("kind", ["npz", "safetensors", "parquet"])
def test_names_are_listed_and_stay_text(run, kind):
    name = "[red]:smile:\x1b[2J\n"
    save(kind, **{name: X}, **{f"layer{number}": X for number in range(20)})
    listed = refusal(run, "median data")
    assert "has 21 " in listed and "--name" in listed and "13 more" in listed and r"[red]:smile:\x1b[2J\n" in listed
    assert "one of 'layer17'" in refusal(run, "median data --name Layer17")
    assert r"'[red]:smile:\x1b[2J\n' in data" in run("topk data -k 1 --name", name)[1]


@pytest.mark.parametrize("kind", ["npz", "compressed", "safetensors", "parquet"])
@pytest.mark.parametrize("command", ["topk data -k 1 --axis none", "median data --axis 0"])
def test_a_truncated_or_corrupt_file_gets_one_line(run, monkeypatch, kind, command):
    monkeypatch.setattr("ptokit.ops.chunked.files.CHUNK_BYTES", 8000)
    save(kind, x=np.random.default_rng(0).random((2, 2000), "f4"))
    good = Path("data").read_bytes()
    at = 12 if kind == "safetensors" else len(good) // 2  # Its data has no checksum.
    for bad in (good[:-1], good[:9000], good[:20], good[:at] + b"\xff" * 8 + good[at + 8 :]):
        Path("data").write_bytes(bad)
        assert "data is a truncated or damaged" in refusal(run, command)


@pytest.mark.parametrize(("kind", "library"), [("safetensors", "safetensors"), ("parquet", "pyarrow")])
def test_a_missing_extra_is_named(run, monkeypatch, kind, library):
    Path(f"x.{kind}").touch()
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"ptokit.ops.chunked.formats.{kind}", raising=False)
    assert f"pip install {library}, or install ptokit[{kind}]" in refusal(run, f"median x.{kind}")


def test_what_holds_no_numbers_gets_one_line(run):
    Path("x.csv").write_text("1,2,3\n", encoding="utf-8")
    assert "save the data as .npy, .npz, .safetensors or Parquet" in refusal(run, "median x.csv")
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("data.pkl", "")
    assert "no .npy arrays" in refusal(run, "median model.pt")
    np.save("x.npy", X)
    assert "leave out --name" in refusal(run, "median x.npy --name x")
    save("npz", x=np.array([None]))
    assert "'x' in data holds pickled" in refusal(run, "median data")
    save("safetensors", x=X.astype(ml_dtypes.float8_e5m2))
    assert "holds F8_E5M2" in refusal(run, "median data")
    pa = pytest.importorskip("pyarrow")
    for kind in (pa.string(), pa.decimal128(5, 2), pa.list_(pa.float32(), 2), pa.null()):
        save_table({"x": pa.array([], kind)})
        assert "choose a column of integers" in refusal(run, "median data")
    save_table(pa.table([[1], [2]], names=["x", "x"]))
    assert "2 columns named 'x'" in refusal(run, "median data --name x")
