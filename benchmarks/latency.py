"""What a first call costs, what a small call costs, and how long the simulator takes."""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timing import table

import ptokit
import ptokit.numpy
import ptokit.torch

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
    ("sort(x)", (256, 4096), "float32"),
    ("sort(x)", (2**21,), "float64"),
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
    """The best round, since a neighbour on a shared processor can double a time. Each call gets other data."""
    arrays = list(np.random.default_rng(0).standard_normal((200, 100), np.float32))
    tensors = list(map(torch.from_numpy, arrays))

    def microseconds(call: Callable[[Any], object], inputs: list[Any]) -> str:
        rounds = timeit.repeat(lambda: all(call(x) is not None for x in inputs), number=1, repeat=600)
        return f"{1e6 * min(rounds) / len(inputs):.1f}"

    on_tensors = {
        "topk(x, 10)": lambda library: lambda x: library.topk(x, 10),
        "topk(x, 1)": lambda library: lambda x: library.topk(x, 1),
        "median(x)": lambda library: lambda x: library.median(x),
        "sort(x)": lambda library: lambda x: library.sort(x),
    }
    on_arrays = {
        "median(x)": on_tensors["median(x)"],
        "sort(x)": on_tensors["sort(x)"],
        "nanquantile(x, 0.9)": lambda library: lambda x: library.nanquantile(x, 0.9),
        "partition(x, 10)": lambda library: lambda x: library.partition(x, 10),
    }
    libraries = {
        "`ptokit`, array": (ptokit, arrays),
        "`ptokit.torch`": (ptokit.torch, tensors),
        "torch": (torch, tensors),
    }
    rows = [
        [f"`{name}`", *(microseconds(call(library), inputs) for library, inputs in libraries.values())]
        for name, call in on_tensors.items()
    ]
    numpys = [
        [f"`{name}`", *(microseconds(call(library), arrays) for library in (ptokit.numpy, np))]
        for name, call in on_arrays.items()
    ]
    heading = "100 float32, µs"
    return f"{table([heading, *libraries], rows)}\n\n{table([heading, '`ptokit.numpy`', 'NumPy'], numpys)}"


if __name__ == "__main__":
    print(first_calls(), small_calls(), sep="\n\n")
