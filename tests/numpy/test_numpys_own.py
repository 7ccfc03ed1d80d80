import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

WHEEL = Path(np.__file__).parent / "lib" / "tests"
CLASSES = [
    *(f"test_function_base.py::Test{name}" for name in ("Median", "Percentile", "Quantile")),
    *(f"test_nanfunctions.py::TestNanFunctions_{name}" for name in ("Median", "Percentile", "Quantile")),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "least"), [(CLASSES[:1], 15), pytest.param(CLASSES, 500, marks=pytest.mark.slow)], ids=["median", "all"]
)
def test_numpys_tests_pass_with_our_functions(classes, least, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    command = [sys.executable, "-m", "pytest", "-q", "-c", "pytest.ini", "-p", "support.numpys_own"]
    paths = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    done = subprocess.run(
        [*command, *(f"{WHEEL}/{name}" for name in classes)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= least
