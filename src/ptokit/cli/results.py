"""A command's results as a table or as JSON."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Column, Table

from ptokit.cli.inputs import Inputs
from ptokit.cli.output import check_output, save
from ptokit.cli.text import console, printable
from ptokit.dtypes import BF16, F32, I64, Array, is_time

MOST_LINES = 100
_DECIMALS = {"ms": 3, "us": 6, "ns": 9, "ps": 12, "fs": 15, "as": 18}
_HEADINGS = {"values": "value", "indices": "index"}


@dataclass
class Report:
    """Made before the work starts, so that an output that cannot be written is refused at once."""

    operator: str
    inputs: Inputs
    output: Path | None
    as_json: bool

    def __post_init__(self) -> None:
        if self.output:
            check_output(self.output, [file.path for file in self.inputs.files])

    def give(self, arrays: dict[str, Array], along: int | None) -> None:
        """`along` is the axis on which one row's results lie, if it has several."""
        if self.output:
            save(self.output, arrays)
        if self.as_json:
            about = {"operator": self.operator, "axis": self.inputs.axis, "dtype": arrays["values"].dtype.name}
            print(json.dumps(about | {name: _listed(array) for name, array in arrays.items()}, allow_nan=False))
            return
        screen, count = console(), arrays["values"].size
        screen.print(printable(f"{self.operator} of {self.inputs}"), soft_wrap=True)
        screen.print(_table(arrays, along))
        if count > MOST_LINES:
            screen.print(f"... and {count - MOST_LINES:,} more{'' if self.output else '; -o or --json gives them all'}")
        if self.output:
            screen.print(printable(f"wrote {' and '.join(arrays)} to {self.output}"), soft_wrap=True)


def _listed(array: Array) -> Any:
    """JSON has no numbers for NaN and the infinities, so they are the strings that Python and JavaScript parse.

    A time is a string in ISO 8601, and a duration a count of its type's unit.
    """
    if array.dtype.kind == "M":
        return np.asarray(np.datetime_as_string(array)).tolist()
    if is_time(array.dtype):
        return np.where(np.isnat(array), "NaT", array.view(I64).astype(object)).tolist()
    array = array.astype(F32) if array.dtype == BF16 else array
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array.tolist()
    items = array.astype(object)
    items[np.isnan(array)], items[np.isposinf(array)], items[np.isneginf(array)] = "NaN", "Infinity", "-Infinity"
    return items.tolist()


def _table(arrays: dict[str, Array], along: int | None) -> Table:
    columns = {
        heading: arrays[name][..., None] if along is None else np.moveaxis(arrays[name], along, -1)
        for name, heading in _HEADINGS.items()
        if name in arrays
    }
    *rows, count = columns["value"].shape
    headings = ["row"] * bool(rows) + ["q" if "q" in arrays else "rank"] * (along is not None) + list(columns)
    table = Table(*(Column(heading, justify="right", overflow="fold") for heading in headings), box=None)
    for line in range(min(math.prod(rows) * count, MOST_LINES)):
        *row, place = at = np.unravel_index(line, (*rows, count))
        cells = [",".join(map(str, row))] if rows else []
        if along is not None:
            cells.append(str(arrays["q"][place] if "q" in arrays else place + 1))
        unfilled = "index" in columns and columns["index"][at] < 0
        table.add_row(*cells, *("-" if unfilled else _shown(column[at]) for column in columns.values()))
    return table


def _shown(value: Any) -> str:
    """A duration in a unit finer than seconds is given in seconds, with all its digits."""
    unit, ticks = np.datetime_data(value.dtype) if value.dtype.kind == "m" else ("", 0)
    if unit not in _DECIMALS or np.isnat(value):
        return str(value)
    count = int(value.view(I64)) * ticks
    seconds, fraction = divmod(abs(count), 10 ** _DECIMALS[unit])
    return f"{'-' * (count < 0)}{seconds}.{fraction:0{_DECIMALS[unit]}} seconds"
