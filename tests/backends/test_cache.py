"""The compile cache may be corrupt, unwritable or contested, and is never stale."""

import concurrent.futures
import os

import numpy as np
import pytest
from support.processes import run_program

import ptokit
from ptokit.backends import cache
from ptokit.backends.cpu import jit

SCRIPT = """
import numpy as np
import ptokit.lang as pto
from ptokit.backends.cpu import jit

compiled, compile_ = [], jit.object_code
jit.object_code = lambda *args, **options: compiled.append(1) or compile_(*args, **options)
SCALE = {scale}

def helper(value):
    return value * SCALE + {offset}

@pto.kernel
def write(out: pto.Tensor, n: int):
    out[0] = helper(n)

out = np.zeros(1, np.int64)
write.run(out, 10)
print(out[0], len(compiled))
"""


def run_script(folder, scale=1, offset=0):
    """The result, and how many modules were compiled."""
    printed = run_program(SCRIPT.format(scale=scale, offset=offset), PTOKIT_CACHE_DIR=str(folder / "cache"))
    return tuple(map(int, printed.split()))


@pytest.mark.portable
def test_processes_share_code_until_a_helper_or_a_constant_changes(tmp_path):
    with concurrent.futures.ThreadPoolExecutor() as executor:
        assert [result for result, _ in executor.map(run_script, [tmp_path] * 2)] == [10, 10]
    assert run_script(tmp_path) == (10, 0)
    assert run_script(tmp_path, scale=2) == (20, 1)
    assert run_script(tmp_path, offset=3) == (13, 1)
    assert not list((tmp_path / "cache").glob("*.partial*"))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"!", lambda b: b + b"\0"])
def test_a_damaged_entry_is_built_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("PTOKIT_CACHE_DIR", str(tmp_path))
    cache.cached("key", lambda: b"first")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached("key", lambda: b"second") == b"second"
    assert cache.cached("key", lambda: b"third") == b"second"


def test_a_cache_that_cannot_be_written_is_harmless(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PTOKIT_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert cache.cached("key", lambda: b"code") == b"code"


@pytest.mark.parametrize(("limit", "value"), [("MOST_ENTRIES", 20), ("MOST_BYTES", 20 * 1032)])
def test_the_cache_keeps_what_was_used_last_and_spares_other_files(limit, value, tmp_path, monkeypatch):
    monkeypatch.setenv("PTOKIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, limit, value)
    foreign = tmp_path / ("0" * 64)
    foreign.write_bytes(b"somebody's")
    os.utime(foreign, (0, 0))
    cache.cached("favourite", lambda: b"first")
    counts = []
    for number in range(300):
        for entry in tmp_path.iterdir():  # Files' clocks are too coarse to tell these entries apart.
            os.utime(entry, (max(entry.stat().st_mtime - 10, 0),) * 2)
        assert cache.cached("favourite", lambda: b"again") == b"first"
        cache.cached(str(number), lambda: bytes(1000))
        counts.append(len(list(tmp_path.iterdir())))
    assert min(counts[200:]) == 21 and max(counts) < 100
    assert foreign.exists()


def test_a_new_shape_or_k_on_the_same_route_compiles_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    ptokit.topk(rng.random((3, 1000), np.float32), 5)
    ptokit.kthvalue(rng.random((3, 1000), np.float32), 5)
    monkeypatch.setattr(jit, "cached", lambda *args: pytest.fail("looked for new code"))
    for shape, k in [((777,), 2), ((2, 5, 40_000), 300), ((9, 129), 17)]:
        x = rng.random(shape, np.float32)
        assert ptokit.topk(x, k).values.shape[-1] == k
        np.testing.assert_array_equal(ptokit.kthvalue(x, k).values, np.sort(x)[..., k - 1])
