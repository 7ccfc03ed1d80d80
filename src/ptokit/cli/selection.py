"""The operators on users' .npy files."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ptokit.backends.device import CPU
from ptokit.cli.inputs import Inputs
from ptokit.cli.results import Report
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best

Files = Annotated[list[Path], typer.Argument(help="A .npy file, or several to be taken as one flat array.")]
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
    output: Output = None,
    json: Json = False,
) -> None:
    """The k largest elements and their indices, best first."""
    inputs = Inputs.of(files, axis)
    if not 0 <= k <= inputs.n:
        raise ValueError(f"k must be from 0 to {inputs.n}, the length of the axis, not {k}")
    _best(Report("topk", inputs, output, json), Best(k, not smallest))


def sort(
    files: Files,
    axis: Axis = None,
    descending: Annotated[bool, typer.Option("--descending", help="Put the largest first.")] = False,
    output: Output = None,
    json: Json = False,
) -> None:
    """A stable sort, with indices. The result must fit in memory."""
    inputs = Inputs.of(files, axis)
    _best(Report("sort", inputs, output, json), Best(inputs.n, descending))


def kthvalue(
    files: Files,
    k: Annotated[int, typer.Option("-k", help="The rank, where 1 is the smallest.")],
    axis: Axis = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """The k-th smallest element and its index."""
    inputs = Inputs.of(files, axis).not_empty()
    if not 1 <= k <= inputs.n:
        raise ValueError(f"k counts from 1 and must be at most {inputs.n}, the length of the axis, not {k}")
    _one_rank(Report("kthvalue", inputs, output, json), k - 1, Nans.ORDERED)


def median(files: Files, axis: Axis = None, output: Output = None, json: Json = False) -> None:
    """The lower middle element and its index; for a row with a NaN, its first NaN."""
    inputs = Inputs.of(files, axis).not_empty()
    _one_rank(Report("median", inputs, output, json), (inputs.n - 1) // 2, Nans.PROPAGATE)


def nanmedian(files: Files, axis: Axis = None, output: Output = None, json: Json = False) -> None:
    """The lower middle of the elements that are not NaN, and its index."""
    _one_rank(Report("nanmedian", Inputs.of(files, axis).not_empty(), output, json), 0, Nans.MEDIAN_OF_REST)


def quantile(
    files: Files,
    q: Annotated[list[str], typer.Option("-q", help="From 0 to 1. Repeat it, or join several with commas.")],
    axis: Annotated[str, typer.Option("--axis", help="The axis to work along, or 'none' to flatten.")] = "none",
    method: Annotated[str, typer.Option(help="One of numpy.quantile's methods.")] = "linear",
    skip_nans: Annotated[bool, typer.Option("--skip-nans", help="Leave NaNs out, as nanquantile does.")] = False,
    output: Output = None,
    json: Json = False,
) -> None:
    """Exact quantiles, as numpy.quantile defines them."""
    from ptokit.numpy.reduction import statistic_for

    try:
        fractions = np.array([float(part) for text in q for part in text.split(",")])
    except ValueError:
        raise ValueError(f"-q takes numbers from 0 to 1, not {','.join(q)!r}") from None
    asked = statistic_for("nanquantile" if skip_nans else "quantile", fractions, method)
    assert asked is not None
    report = Report("quantile", Inputs.of(files, axis).not_empty(), output, json)
    (values,) = report.inputs.answer(asked[0])
    report.give({"q": fractions, "values": values}, 0)


def _best(report: Report, goal: Best) -> None:
    from ptokit.ops.chunked.questions import BestOf

    along = report.inputs.axis or 0
    values, indices = (np.moveaxis(array, 0, along) for array in report.inputs.answer(BestOf(CPU, goal)))
    report.give({"values": values, "indices": indices}, along)


def _one_rank(report: Report, rank: int, nans: Nans) -> None:
    from ptokit.ops.chunked.questions import RankOf

    values, indices = report.inputs.answer(RankOf(CPU, report.inputs.n, rank, nans))
    report.give({"values": values[0, ...], "indices": indices[0, ...]}, None)
