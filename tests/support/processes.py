"""Run a test's program in a Python of its own, where a hang or an abort costs only that test."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def run_program(*parts, **environment):
    """What the parts, each dedented, print. They are written to a file, since kernels are read from their source."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "program.py")
        script.write_text("\n".join(map(textwrap.dedent, parts)), encoding="utf-8")
        command, variables = [sys.executable, script], os.environ | environment
        result = subprocess.run(command, env=variables, input="", capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()
