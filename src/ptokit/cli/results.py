"""A command's results as a table, as JSON, and in a file."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Column, Table

from ptokit.cli.inputs import Inputs
from ptokit.cli.text import console, printable
from ptokit.dtypes import Array

MOST_LINES = 100
_HEADINGS = {"values": "value", "indices": "index"}


@dataclass
class Report:
    """Made before the work starts, so that an output that cannot be written is refused at once."""

    operator: str
    inputs: Inputs
    output: Path | None
    as_json: bool

    def __post_init__(self) -> None:
        path = self.output
        if path is None:
            return
        if path.exists() and any(path.samefile(file.path) for file in self.inputs.files):
            raise ValueError(f"{path} is an input; write the results to another file")
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a regular file; -o takes the name of a .npz file")
        if path.suffix == ".npy":
            raise ValueError(f"the results are several arrays; name the output {path.with_suffix('.npz')}")
        if not path.resolve().parent.is_dir() or not os.access(path.resolve().parent, os.W_OK):
            raise ValueError(f"{path} cannot be written: its directory is missing or read-only")

    def give(self, arrays: dict[str, Array], along: int | None) -> None:
        """`along` is the axis on which one row's results lie, if it has several."""
        if self.output:
            _save(self.output.resolve(), arrays)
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


def _save(path: Path, arrays: dict[str, Any]) -> None:
    partial = path.with_name(f".ptokit-{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _listed(array: Array) -> Any:
    """JSON has no numbers for NaN and the infinities, so they are the strings that Python and JavaScript parse."""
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
        table.add_row(*cells, *(str(column[at]) for column in columns.values()))
    return table
