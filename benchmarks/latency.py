"""What a first call costs, what a small call costs, and how long the simulator takes."""

import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np
import torch
from timing import seconds, table

import ptokit

_FIRST_CALL = """
import time
import numpy as np
x = np.random.default_rng(0).integers(0, 65536, {shape}).astype("{dtype}")
start = time.perf_counter()
import ptokit
ptokit.{call}
print(time.perf_counter() - start)
"""
_CALLS = (
    ("topk(x, 2048)", (131072,), "uint16"),
    ("topk(x, 50)", (8, 128256), "float32"),
    ("median(x)", (1024, 4096), "float32"),
    ("kthvalue(x, 1000)", (2**22,), "float64"),
    ("topk(x, 2048, backend='sim')", (131072,), "uint16"),
)


def first_calls() -> str:
    rows = []
    for call, shape, dtype in _CALLS:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", _FIRST_CALL.format(call=call, shape=shape, dtype=dtype)]
            ever, *later = (
                float(subprocess.check_output(command, env=os.environ | {"PTOKIT_CACHE_DIR": cache})) for _ in range(4)
            )
        rows.append(
            [f"`{call}`, {' × '.join(map(str, shape))} {dtype}", f"{ever:.2f}", f"{statistics.median(later):.2f}"]
        )
    return table(["Import and first call, s", "Empty cache", "Later process"], rows)


def small_calls() -> str:
    x = np.random.default_rng(0).standard_normal(100, np.float32)
    t = torch.from_numpy(x)
    calls = {
        "`torch.topk`": lambda: torch.topk(t, 10),
        "`ptokit.topk` of an array": lambda: ptokit.topk(x, 10),
        "`ptokit.topk` of a tensor": lambda: ptokit.topk(t, 10),
        "`ptokit.median` of an array": lambda: ptokit.median(x),
    }
    return table(["100 float32", "µs"], [[name, f"{1e6 * seconds(call):.1f}"] for name, call in calls.items()])


if __name__ == "__main__":
    print(first_calls(), small_calls(), sep="\n\n")
