"""`ptokit plan`: the route that a call would take."""

import inspect
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from rich.table import Table

from ptokit.cli import options
from ptokit.cli.text import console


def plan(
    operator: options.Operator,
    shape: options.Shape,
    dtype: options.ElementType = "float32",
    k: options.K = None,
    axis: options.Axis = -1,
    target: Annotated[str, typer.Option(help="cpu, a5, a2a3 or cuda.")] = "cpu",
    cores: options.Cores = None,
    smallest: options.Smallest = False,
    unsorted: options.Unsorted = False,
    descending: options.Descending = False,
    index_dtype: options.IndexType = "int64",
) -> None:
    """Show the route that a call would take, its parameters, and why it was chosen."""
    from ptokit.ops.workloads import describe

    workload = describe(operator, shape, dtype, k, axis, target, cores, smallest, unsorted, descending, index_dtype)
    route, reason = workload.choice()
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_row("call", str(workload))
    table.add_row("target", f"{target}, {workload.cores} core{'s' * (workload.cores > 1)}")
    table.add_row("route", type(route).__name__)
    table.add_row("method", " ".join((inspect.getdoc(route) or "").split()))
    table.add_row("reason", reason)
    table.add_row("parameters", "\n".join(_parameters(route)) or "none")
    console().print(table)


def _parameters(route: Any, prefix: str = "") -> Iterator[str]:
    """A line for each field. A route that is made of others has theirs too."""
    for name, value in route._asdict().items():
        if hasattr(value, "_asdict"):
            yield f"{prefix}{name} = {type(value).__name__}"
            yield from _parameters(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name} = {value}"
