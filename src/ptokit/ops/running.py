"""Runs the selection from a host array on the back end that the caller named."""

from __future__ import annotations

import numpy as np

from ptokit.backends.device import CPU, Checked, Device
from ptokit.dtypes import Array
from ptokit.selection import calls
from ptokit.selection.layouts import Layout
from ptokit.selection.plans import NO_INDICES, Job, Ranks


def check_backend(backend: str | None) -> None:
    if backend not in (None, "cpu", "cuda", "sim"):
        raise ValueError(f"backend must be 'cpu', 'cuda', 'sim' or None, not {backend!r}")


def device_for(backend: str | None) -> Device:
    if backend == "cuda":
        raise ValueError("a Dask array is selected from on the CPU; leave out backend, or pass x.compute()")
    if backend == "sim":
        from ptokit.backends.sim import NO_LIMIT

        return Checked("sim", step_limit=NO_LIMIT)
    return CPU


def run(backend: str | None, job: Job, valid: Array | None = None, missing_last: bool = False) -> None:
    """As `calls.run`."""
    if backend == "cuda":
        from ptokit.ops.gpu.copies import run_on_copy

        run_on_copy(job, valid, missing_last)
    else:
        calls.run(device_for(backend), job, valid, missing_last)


def order_statistics(backend: str | None, rows: Array, ranks: Array, goal: Ranks, layout: Layout) -> Array:
    """As `calls.order_statistics`. For a GPU, the layout has at most bools."""
    if backend != "cuda":
        return calls.order_statistics(device_for(backend), rows, ranks, goal, None if layout.is_plain else layout)
    values = np.empty((goal.count, *rows.shape[:2]), rows.dtype)
    run(backend, Job(goal, values.transpose(1, 2, 0), NO_INDICES, rows, ranks), layout.marks)
    return values
