"""A tensor of a .safetensors file, a slice at a time."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from ptokit import arrays, dtypes
from ptokit.dtypes import Array
from ptokit.ops.chunked.formats.stored import Elements, Region, Stored, as_damage, chosen, label

# safetensors asks NumPy for bfloat16 by that name, which ml_dtypes has given it.
_TYPES = ("BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64")
_MOST_MAPPED = 1 << 26


@dataclass(frozen=True, kw_only=True)
class _Tensor(Stored):
    def read(self, regions: Iterable[Region]) -> Iterator[Elements]:
        return ((arrays.addressable(self._gathered(*region)), None) for region in regions)

    def _gathered(self, start: tuple[int, ...], shape: tuple[int, ...]) -> Array:
        """The library maps the file, and the pages that a slice touches count as memory until that is closed."""
        step = max(_MOST_MAPPED // (math.prod(self.shape[1:]) * self.dtype.itemsize), 1)
        stop, inner = start[0] + shape[0], [slice(at, at + n) for at, n in zip(start[1:], shape[1:], strict=True)]
        parts = [self._sliced(slice(at, min(at + step, stop)), *inner) for at in range(start[0], stop, step)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _sliced(self, *slices: slice) -> Array:
        with _opened(self.path) as file:
            tensor = file.get_slice(self.name)
            return np.atleast_1d(tensor[slices] if tensor.get_shape() else file.get_tensor(self.name))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with as_damage(path, ".safetensors", safetensors.SafetensorError), safetensors.safe_open(path, "numpy") as file:
        yield file


def open_named(path: Path, name: str | None) -> Stored:
    with _opened(path) as file:
        name = chosen(path, file.keys(), name, "tensor")
        tensor = file.get_slice(name)
        kind, shape = tensor.get_dtype(), tuple(tensor.get_shape())
    if kind not in _TYPES:
        raise TypeError(f"{label(path, name)} holds {kind}, which ptokit does not select among; save it as float32")
    return _Tensor(path=path, name=name, shape=shape or (1,), dtype=getattr(dtypes, kind))
