"""`ptokit demo`: one top-k in the simulator and as native code."""

import time
from collections.abc import Callable

import numpy as np
import typer
from rich.table import Table

import ptokit
from ptokit.cli.text import console
from ptokit.dtypes import Array

COUNT, K = 131072, 2048


def demo() -> None:
    """Take the top 2048 of 131072 uint16 values in the simulator and natively, check both, and race NumPy."""
    x = np.random.default_rng(0).integers(0, 1 << 16, COUNT, dtype=np.uint16)
    expected = np.argsort(~x, kind="stable")[:K]
    output = console()
    output.print(f"The top {K} of {COUNT} random uint16 values, with their indices:\n")
    table = Table("run by", "first call", "later calls", "against a stable sort", box=None)
    later, right = {}, True
    for name, call, repeats in (
        ("ptokit, simulator", lambda: ptokit.topk(x, K, backend="sim"), 1),
        ("ptokit, native", lambda: ptokit.topk(x, K, backend="cpu"), 51),
        ("NumPy", lambda: _numpy_topk(x), 51),
    ):
        first, later[name] = _seconds(call, 1), _seconds(call, repeats)
        values, indices = call()
        same_values, same_indices = np.array_equal(values, x[expected]), np.array_equal(indices, expected)
        verdict = "WRONG" if not same_values else "same values and indices" if same_indices else "same values only"
        right &= same_values and (same_indices or name == "NumPy")
        table.add_row(name, f"{first * 1e3:,.2f} ms", f"{later[name] * 1e3:,.2f} ms", verdict)
    output.print(table)
    ratio = later["NumPy"] / later["ptokit, native"]
    output.print(f"\nNative code ran at {ratio:.1f} times the speed of NumPy's argpartition and argsort.")
    output.print("A first call compiles its kernels, or loads them from the cache.")
    if not right:
        raise typer.Exit(1)


def _numpy_topk(x: Array) -> tuple[Array, Array]:
    best = np.argpartition(x, -K)[-K:]
    indices = best[np.argsort(x[best])[::-1]]
    return x[indices], indices


def _seconds(call: Callable[[], object], repeats: int) -> float:
    """The median time of some calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2]
