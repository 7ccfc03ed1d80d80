"""The guide's code prints what the guide says that it does."""

import re
import runpy

from support import ROOT

GUIDE = ROOT / "docs" / "debugging.md"


def words(text):
    return re.sub(r'File ".*", line \d+', "File", text).split()


def test_the_guide_s_output(tmp_path, capsys):
    code, shown = (re.findall(rf"```{kind}\n(.*?)```", GUIDE.read_text(), re.DOTALL) for kind in ("python", "text"))
    script = tmp_path / "double.py"
    script.write_text("\n".join(code[: len(shown)]))
    runpy.run_path(str(script))
    assert len(shown) == 3 and words(capsys.readouterr().out) == words("\n".join(shown))
