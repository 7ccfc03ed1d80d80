"""`ptokit export`: an operator's kernel as source for an Ascend chip or an NVIDIA GPU."""

import importlib
from pathlib import Path
from typing import Annotated

import typer

from ptokit.cli import options
from ptokit.cli.text import printable

_EXPORTERS = {"a5": "ascend", "a2a3": "ascend", "cuda": "gpu"}


def export(
    operator: options.Operator,
    shape: options.Shape,
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory to write into.")],
    dtype: options.ElementType = "float32",
    k: options.K = None,
    axis: options.Axis = -1,
    target: Annotated[str, typer.Option(help="a5, a2a3 or cuda.")] = "a5",
    cores: options.Cores = None,
) -> None:
    """Write a call's kernel as PTO C++ or CUDA C++, and list the files."""
    from ptokit.ops.workloads import describe

    if target not in _EXPORTERS:
        raise ValueError(f"the target must be one of {', '.join(_EXPORTERS)}, not {target!r}")
    workload = describe(operator, shape, dtype, k, axis, target, cores)
    for path in importlib.import_module(f"ptokit.ops.{_EXPORTERS[target]}.exporting").export(workload, output):
        print(printable(str(path)))
