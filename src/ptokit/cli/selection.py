"""The operators on users' files."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ptokit.cli.inputs import Inputs
from ptokit.cli.results import Report

Files = Annotated[
    list[Path], typer.Argument(help="A .npy, .npz, .safetensors or Parquet file, or several as one flat array.")
]
Name = Annotated[str | None, typer.Option("--name", help="The array or column, if a file has several.")]
Axis = Annotated[
    str | None, typer.Option("--axis", help="The axis to work along, or 'none' to flatten. The default is the last.")
]
Output = Annotated[Path | None, typer.Option("-o", "--output", help="Write the results to this .npz file.")]
Json = Annotated[bool, typer.Option("--json", help="Print every result as JSON, in place of the table.")]


def topk(
    files: Files,
    k: Annotated[int, typer.Option("-k", help="How many elements to take.")],
    axis: Axis = None,
    smallest: Annotated[bool, typer.Option("--smallest", help="Take the smallest, not the largest.")] = False,
    skip_nans: Annotated[bool, typer.Option("--skip-nans", help="Leave out NaNs, which are the greatest.")] = False,
    name: Name = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """The k largest elements and their indices, best first."""
    report = Report("topk", Inputs.of(files, name, axis), output, json)
    _select(report, skip_nans, k=k, largest=not smallest, ordered=True)


def sort(
    files: Files,
    axis: Axis = None,
    descending: Annotated[bool, typer.Option("--descending", help="Put the largest first.")] = False,
    name: Name = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """A stable sort, with indices. The result must fit in memory."""
    _select(Report("sort", Inputs.of(files, name, axis), output, json), descending=descending)


def kthvalue(
    files: Files,
    k: Annotated[int, typer.Option("-k", help="The rank, where 1 is the smallest.")],
    axis: Axis = None,
    name: Name = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """The k-th smallest element and its index."""
    _select(Report("kthvalue", Inputs.of(files, name, axis).not_empty(), output, json), k=k, keepdims=False)


def median(files: Files, axis: Axis = None, name: Name = None, output: Output = None, json: Json = False) -> None:
    """The lower middle element and its index; for a row with a NaN, its first NaN."""
    _select(Report("median", Inputs.of(files, name, axis).not_empty(), output, json), keepdims=False)


def nanmedian(files: Files, axis: Axis = None, name: Name = None, output: Output = None, json: Json = False) -> None:
    """The lower middle of the elements that are not NaN, and its index."""
    _select(Report("nanmedian", Inputs.of(files, name, axis).not_empty(), output, json), keepdims=False)


def quantile(
    files: Files,
    q: Annotated[list[str], typer.Option("-q", help="From 0 to 1. Repeat it, or join several with commas.")],
    axis: Annotated[str, typer.Option("--axis", help="The axis to work along, or 'none' to flatten.")] = "none",
    method: Annotated[str, typer.Option(help="One of numpy.quantile's methods.")] = "linear",
    skip_nans: Annotated[bool, typer.Option("--skip-nans", help="Leave NaNs out, as nanquantile does.")] = False,
    name: Name = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """Exact quantiles, as numpy.quantile defines them."""
    from ptokit.ops.quantiles.reduction import statistic_for

    try:
        fractions = np.array([float(part) for text in q for part in text.split(",")])
    except ValueError:
        raise ValueError(f"-q takes numbers from 0 to 1, not {','.join(q)!r}") from None
    asked = statistic_for("nanquantile" if skip_nans else "quantile", fractions, method)
    assert asked is not None
    report = Report("quantile", Inputs.of(files, name, axis).not_empty(), output, json)
    (values,) = report.inputs.answer(asked[0])
    report.give({"q": fractions, "values": values}, 0)


def _select(report: Report, skip_nans: bool = False, **options: object) -> None:
    """Run the report's operator. The options are those of its function in `ops.requests`."""
    from ptokit.backends.device import CPU
    from ptokit.ops.chunked.questions import question_for
    from ptokit.ops.requests import OPERATORS

    request = OPERATORS[report.operator](shape=(report.inputs.n,), axis=0, **options)
    found = report.inputs.answer(question_for(CPU, request, skip_nans))
    along = (report.inputs.axis or 0) if request.shape else None
    values, indices = (array[0, ...] if along is None else np.moveaxis(array, 0, along) for array in found)
    report.give({"values": values, "indices": indices}, along)
