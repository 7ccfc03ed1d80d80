"""Turn a core's Print statements into text, exactly as Python and NumPy would write it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL
from ptokit.errors import KernelError


class Transcript:
    def __init__(self) -> None:
        self._fault = ""
        self._array: tuple[ir.Print, Sequence[int]] | None = None
        self._elements: list[Any] = []

    def add(self, statement: ir.Print, *values: Any) -> None:
        """Write to standard output, or add to the message of a fault, and raise that at its end."""
        match statement.shows:
            case ir.Shows.TEXT:
                pairs = zip(values, statement.values, strict=True)
                self._write(statement, statement.text.format(*(bool(v) if e.dtype == BOOL else v for v, e in pairs)))
            case ir.Shows.ARRAY:
                self._array, self._elements = (statement, values), []
            case ir.Shows.ELEMENT:
                self._elements += values
            case ir.Shows.END_OF_FAULT:
                raise KernelError(self._fault, statement.location) from None
        if self._array and len(self._elements) == math.prod(self._array[1]):
            (heading, shape), self._array = self._array, None
            self._write(heading, _as_text(np.array(self._elements, heading.dtype).reshape(shape), heading.text))

    def _write(self, statement: ir.Print, text: str) -> None:
        if statement.is_fault:
            self._fault += text
        else:
            print(text, end="")


def _as_text(array: Any, spec: str) -> str:
    formatter: Any = {"all": lambda element: format(element.item(), spec)}
    return np.array2string(array, formatter=formatter) if spec else str(array)
