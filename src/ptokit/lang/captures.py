"""What a kernel read from outside itself when it was compiled, so that a change is noticed."""

from collections.abc import Callable
from typing import Any

import numpy as np


def snapshot(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return (value.dtype, value.shape, value.tobytes())
    if isinstance(value, float):
        return value.hex()
    if isinstance(value, list | tuple | set):
        return (type(value), [snapshot(part) for part in value])
    if isinstance(value, dict):
        return (type(value), [(key, snapshot(part)) for key, part in value.items()])
    return (type(value), value)


class Captures:
    def __init__(self) -> None:
        self._seen: list[tuple[Callable[[], Any], Any]] = []

    def read(self, getter: Callable[[], Any]) -> Any:
        value = getter()
        self._seen.append((getter, snapshot(value)))
        return value

    def unchanged(self) -> bool:
        try:
            return all(snapshot(getter()) == before for getter, before in self._seen)
        except Exception:  # Compiling again reports it at its source line.
            return False
