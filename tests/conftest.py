import collections
import math
import os
import tempfile
import zlib

import pytest

import ptokit


def pytest_configure(config):
    """Tests verify the IR after every pass. They share one fresh compile cache, and leave the user's alone."""
    os.environ["PTOKIT_VERIFY"] = "1"
    if "PTOKIT_CACHE_DIR" not in os.environ:
        directory = tempfile.TemporaryDirectory(prefix="ptokit-tests-")
        config.add_cleanup(directory.cleanup)
        os.environ["PTOKIT_CACHE_DIR"] = directory.name


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A third of a `sampled` test's quick cases stay quick. They are picked by a hash, which no grid lines up with."""
    cases = collections.defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and not any(map(item.get_closest_marker, ("slow", "portable"))):
            cases[item.function].append(item)
    for group in cases.values():
        for item in sorted(group, key=lambda case: zlib.crc32(case.name.encode()))[math.ceil(len(group) / 3) :]:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def threads():
    """`ptokit.set_num_threads`, undone after the test."""
    before = ptokit.get_num_threads()
    yield ptokit.set_num_threads
    ptokit.set_num_threads(before)
