"""A helper is compiled from the text that Python imported, or not at all."""

import importlib
import re
import subprocess
import sys

import pytest
from support.scalar_functions import results

from ptokit import KernelError

ORIGINAL = """\
import math

def helper(a, b):
    for i in range(3):
        if i < a and b:
            a += math.floor(i / 2) + 1
            break
    return a
"""


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "helpers_to_edit.py").write_text(ORIGINAL)
    yield file, importlib.import_module(file.stem).helper
    del sys.modules[file.stem]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ 1", "+ 2"),
        ("+ 1", "+ 1.0"),
        ("i < a", "i > a"),
        ("and", "or "),
        ("break", "pass "),
        ("floor", "trunc"),
        ("(a, b)", "(b, a)"),
        ("    return", "        return"),
        ("def helper", "def helper(a, b): return 0\ndef other"),
        ("return a", "return a +"),
    ],
)
def test_an_edit_after_the_import_is_refused(imported, old, new):
    file, helper = imported
    file.write_text(ORIGINAL.replace(old, new))
    with pytest.raises(KernelError, match=r"helpers_to_edit\.py holds now; reload the module"):
        results(helper)


def test_an_edit_that_changes_no_code_does_no_harm(imported):
    file, helper = imported
    file.write_text(ORIGINAL.replace("+ 1", "+ 1  # Never zero.") + "\ndef unfinished(:\n")
    assert results(helper, pairs=[(2, 1)]) == [helper(2, 1)]


def test_lambdas_on_one_line_are_told_apart():
    for function in (lambda a, b: a + b, lambda a, b: a - b):
        assert results(function, pairs=[(5, 2)]) == [function(5, 2)]


IN_IPYTHON = r"""
import IPython, numpy as np

shell = IPython.InteractiveShell()
shell.run_cell("%%time\n\nimport ptokit.lang as pto\ndef seventh(n):\n    return 7 // n").raise_error()
shell.run_cell("%%time\n@pto.kernel\ndef divide(out: pto.Tensor, n: int):\n    out[0] = seventh(n)\n").raise_error()
out = np.zeros(1)
shell.user_ns["divide"].run(out, 2, backend="sim")
print("quotient", out[0])
try:
    shell.user_ns["divide"].run(out, 0, backend="sim")
except Exception as error:
    print(type(error).__name__, error)
"""


def test_kernels_and_helpers_under_ipythons_cell_magics(tmp_path, monkeypatch):
    """In another process, since a shell changes the built-ins for good, and other libraries notice."""
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    output = subprocess.run([sys.executable, "-c", IN_IPYTHON], capture_output=True, text=True, check=True).stdout
    assert re.search(r"(?s)quotient 3.0.*KernelError division by zero.*out\[0\] = seventh\(n\).*return 7 // n", output)
