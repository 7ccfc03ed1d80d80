"""`ptokit profile`: where the cycles of a call would go on a chip."""

import math
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from ptokit.cli import options
from ptokit.cli.text import printable

_MOST_ELEMENTS = 1 << 23


def profile(
    operator: options.Operator,
    shape: options.Shape,
    dtype: options.ElementType = "float32",
    k: options.K = None,
    axis: options.Axis = -1,
    target: Annotated[str, typer.Option(help="a5 or a2a3.")] = "a5",
    cores: options.Cores = None,
    smallest: options.Smallest = False,
    unsorted: options.Unsorted = False,
    descending: options.Descending = False,
    index_dtype: options.IndexType = "int64",
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A directory for trace.json and profile.html.")
    ] = None,
    double_buffer: Annotated[bool, typer.Option(help="Give the tiles of streaming loops two addresses.")] = True,
    large: Annotated[bool, typer.Option("--large", help="Accept a shape that takes many minutes to simulate.")] = False,
) -> None:
    """Estimate a call's time on an Ascend chip by simulating it on random data."""
    from ptokit.backends.export_files import check_free
    from ptokit.backends.sim.timing.report import PICTURES
    from ptokit.isa.targets import TARGETS
    from ptokit.ops.profiling import profile_plan
    from ptokit.ops.workloads import MOST_SIMULATED, describe

    if target not in TARGETS:
        raise ValueError(f"only the Ascend chips have a timing model: the target must be a5 or a2a3, not {target!r}")
    workload = describe(operator, shape, dtype, k, axis, target, cores, smallest, unsorted, descending, index_dtype)
    # Sorts and 64-bit types each take about four times the instructions.
    most = _MOST_ELEMENTS // (4 if operator == "sort" else 1) // (4 if workload.dtype.itemsize == 8 else 1)
    if math.prod(workload.shape) > most and not large:
        raise ValueError(
            f"{math.prod(workload.shape):,} elements are too many to simulate soon; give a shape with at most "
            f"{most:,}, or pass --large for up to {MOST_SIMULATED:,}"
        )
    if output is not None:
        check_free(output, PICTURES)
    plan = workload.choice().plan
    name = f"{workload} ({type(plan).__name__})"
    with Console(stderr=True).status("simulating"):
        report = profile_plan(plan, workload.job(), target, name, checks=False, double_buffer=double_buffer)
        paths = [] if output is None else report.save(output)
    print(report)
    if paths:
        print(f"\nwrote {' and '.join(printable(str(path)) for path in paths)}")
