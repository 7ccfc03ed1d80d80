"""The guides' code prints what they say that it does."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from ptokit.cli import main

DOCS = ROOT / "docs"


def blocks(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("page", "needs"),
    [
        ("operators.md", ()),
        ("numpy.md", ()),
        pytest.param("columns.md", ("pyarrow", "xarray", "dask"), marks=pytest.mark.slow),
        pytest.param("groups.md", ("pandas",), marks=pytest.mark.slow),
        pytest.param("windows.md", (), marks=pytest.mark.slow),
        pytest.param("jax.md", ("jax",), marks=pytest.mark.slow),
        pytest.param("torch.md", ("torch",), marks=pytest.mark.slow),
        ("beyond-memory.md", ("dask.dataframe", "xarray", "zarr")),
    ],
)
def test_python(page, needs, tmp_path, monkeypatch, capsys):
    for name in needs:
        pytest.importorskip(name)
    monkeypatch.chdir(tmp_path)
    Path("guide.py").write_text("\n".join(blocks(page, "python")))
    runpy.run_path("guide.py")
    assert capsys.readouterr().out == "".join(blocks(page, "text")) != ""


def test_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("scores.npy", np.float32([[3, 9, -1, 9, 5], [0.5, np.nan, 7, 2, 1]]))
    (session,) = blocks("cli.md", "console")
    for turn in session.split("$ ptokit ")[1:]:
        command, _, shown = turn.partition("\n")
        assert main(command.split()) == 0
        assert capsys.readouterr().out.split() == shown.split()
