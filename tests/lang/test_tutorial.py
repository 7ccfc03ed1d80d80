import re
import runpy

import pytest
from support import ROOT


@pytest.mark.parametrize("page", ["docs/tutorial.md", "docs/expressions.md", "README.md"])
def test_the_code_on_the_page_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert any("assert" in block for block in blocks)
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks), encoding="utf-8")
    runpy.run_path(str(script))
