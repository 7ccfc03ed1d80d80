import os
import tempfile

import pytest

import ptokit


def pytest_configure(config):
    """Tests verify the IR after every pass. They share one fresh compile cache, and leave the user's alone."""
    os.environ["PTOKIT_VERIFY"] = "1"
    if "PTOKIT_CACHE_DIR" not in os.environ:
        directory = tempfile.TemporaryDirectory(prefix="ptokit-tests-")
        config.add_cleanup(directory.cleanup)
        os.environ["PTOKIT_CACHE_DIR"] = directory.name


@pytest.fixture
def threads():
    """`ptokit.set_num_threads`, undone after the test."""
    before = ptokit.get_num_threads()
    yield ptokit.set_num_threads
    ptokit.set_num_threads(before)
