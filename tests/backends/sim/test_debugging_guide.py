"""The guides' code prints what they say that it does."""

import re
import runpy

import pytest
from support import ROOT


def words(text):
    return re.sub(r'File ".*", line \d+', "File", text).split()


@pytest.mark.parametrize(("page", "outputs"), [("debugging.md", 3), ("cores.md", 4)])
def test_the_guide_s_output(page, outputs, tmp_path, capsys):
    guide = (ROOT / "docs" / page).read_text(encoding="utf-8")
    code, shown = (re.findall(rf"```{kind}\n(.*?)```", guide, re.DOTALL) for kind in ("python", "text"))
    script = tmp_path / "double.py"
    script.write_text("\n".join(code[: len(shown)]))
    runpy.run_path(str(script))
    assert len(shown) == outputs and words(capsys.readouterr().out) == words("\n".join(shown))
