"""The arguments with which plan, profile and export describe a call to `ops.workloads.describe`."""

from typing import Annotated

import typer

Operator = Annotated[str, typer.Argument(help="topk, sort, kthvalue, median, nanmedian or quantile.")]
Shape = Annotated[str, typer.Option("--shape", help="The array's shape, such as 64x65536.")]
ElementType = Annotated[str, typer.Option("--dtype", help="The element type, such as int16 or bfloat16.")]
K = Annotated[int | None, typer.Option("-k", help="The k of topk or kthvalue; for quantile, how many quantiles.")]
Axis = Annotated[int, typer.Option("--axis", help="The axis to select along.")]
Cores = Annotated[int | None, typer.Option("--cores", help="How many cores to use. The default is all the target has.")]
Smallest = Annotated[bool, typer.Option("--smallest", help="For topk: take the smallest, not the largest.")]
Unsorted = Annotated[bool, typer.Option("--unsorted", help="For topk: leave the results in the order of the input.")]
Descending = Annotated[bool, typer.Option("--descending", help="For sort: put the largest first.")]
IndexType = Annotated[str, typer.Option("--index-dtype", help="The type of the indices: int64 or int32.")]
