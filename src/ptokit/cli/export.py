"""`ptokit export`: an operator's kernel as source for an Ascend chip or an NVIDIA GPU."""

from pathlib import Path
from typing import Annotated

import typer

from ptokit.cli import options
from ptokit.cli.text import printable

_TARGETS = ("a5", "a2a3", "cuda")


def export(
    operator: options.Operator,
    shape: options.Shape,
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory to write into.")],
    dtype: options.ElementType = "float32",
    k: options.K = None,
    axis: options.Axis = -1,
    target: Annotated[str, typer.Option(help="a5, a2a3 or cuda.")] = "a5",
    cores: options.Cores = None,
    smallest: options.Smallest = False,
    unsorted: options.Unsorted = False,
    descending: options.Descending = False,
    index_dtype: options.IndexType = "int64",
) -> None:
    """Write a call's kernel as PTO C++ or CUDA C++, and list the files."""
    from ptokit.ops import exporting
    from ptokit.ops.workloads import describe

    if target not in _TARGETS:
        raise ValueError(f"the target must be one of {', '.join(_TARGETS)}, not {target!r}")
    workload = describe(operator, shape, dtype, k, axis, target, cores, smallest, unsorted, descending, index_dtype)
    for path in exporting.export(workload, output):
        print(printable(str(path)))
