"""`ptokit check`, on the example that the README shows."""

from pathlib import Path

import numpy as np
import pytest
from support.cpp_files import needs_compiler
from support.pto_text import flag, function, module

from ptokit.cli import main

pytestmark = needs_compiler

ROOT = Path(__file__).parents[2]
FAULTY = ["check", str(ROOT / "examples" / "double_buffer.cpp"), "--target", "a2a3"]
MENDED = [*FAULTY, "-D", "MENDED"]


def test_a_race_gives_status_1_and_the_report_that_the_guide_shows(capsys):
    assert main([*FAULTY, "f32[1024]", "f32[1024]", "1024"]) == 1
    report = capsys.readouterr().err.replace(f"{ROOT}/", "")
    assert " ".join(report.split()) in " ".join((ROOT / "docs" / "checking.md").read_text("utf-8").split())


def test_a_clean_kernel_gives_status_0_and_writes_its_arrays_and_profile(tmp_path, capsys):
    x, folder = np.arange(1024, dtype=np.float32), tmp_path / "results"
    np.save(tmp_path / "x.npy", x)
    command = [*MENDED, "f32[4,256]", str(tmp_path / "x.npy"), "0x400", "-o", str(folder)]
    assert main(command) == main(command) == 0
    assert "no fault" in capsys.readouterr().out
    assert sorted(path.name for path in folder.iterdir()) == ["arrays.npz", "profile.html", "trace.json"]
    with np.load(folder / "arrays.npz") as arrays:
        np.testing.assert_array_equal(arrays["y"].ravel(), 2 * x)
    np.savez(folder / "arrays.npz", mine=x)
    assert main(command) == 2
    assert "is not as ptokit wrote it" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["", flag("MTE2", "V")])
def test_it_says_when_the_flags_are_not_the_files(tmp_path, capsys, flags):
    (tmp_path / "k.pto").write_text(module(function("k", "", flags)), encoding="utf-8")
    assert main(["check", str(tmp_path / "k.pto")]) == 0
    assert ("inserted its own" in capsys.readouterr().out) == (not flags)


def test_a_negative_number_is_an_argument():
    assert main([*MENDED, "f32[8]", "f32[8]", "-5"]) == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["f32[8]"], "takes 3 arguments, not 1"),
        (["f33[8]"], "f33 is not an element type"),
        (["f32[-1]"], "is not a shape"),
        (["f32[99999999999]"], "too large"),
        (["absent.npy"], "absent.npy"),
        (["--cors", "2"], "there is no option --cors"),
        (["-I", "absent"], "include directory absent"),
    ],
)
def test_status_2_when_nothing_was_checked(capsys, arguments, words):
    assert main([*MENDED, *arguments]) == 2
    assert words in capsys.readouterr().err
