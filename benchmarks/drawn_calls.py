"""Ordinary calls, drawn from a seed: what is asked, of what data, and how ptokit is asked it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import torch

import ptokit
import ptokit.numpy
import ptokit.torch

Array = np.ndarray[Any, Any]
_OPERATORS = ("topk", "topk", "topk", "kthvalue", "median", "nanmedian", "sort", "quantile", "nanquantile")
FUNCTIONS = {
    "arrays": _OPERATORS,
    "tensors": _OPERATORS,
    "numpy": ("median", *ptokit.numpy.__all__),
    "torch": (*_OPERATORS, "argsort", "msort"),
}
_TYPES = {"float32": 8, "float64": 6, "int64": 3, "int32": 2, "int16": 1, "uint8": 1, "float16": 1, "bfloat16": 1}
_PATTERNS = {"normal": 7, "uniform": 3, "lognormal": 2, "few values": 2, "sorted": 1, "nearly sorted": 1, "reversed": 1}


class Call(NamedTuple):
    interface: str
    function: str
    shape: tuple[int, ...]
    axis: int
    dtype: str
    pattern: str
    k: int  # Also a rank, counted from 1, or the number of quantiles.
    largest: bool

    @property
    def n(self) -> int:
        return self.shape[self.axis]

    @property
    def on_tensors(self) -> bool:
        return self.interface in ("tensors", "torch")

    @property
    def q(self) -> Any:
        return 0.9 if self.k == 1 else np.linspace(0, 1, self.k + 2)[1:-1].tolist()

    def describe(self) -> str:
        module = {"numpy": "numpy.", "torch": "torch."}.get(self.interface, "")
        k = "" if not self.k else f" ×{self.k}" if "ile" in self.function else f" {self.k}"
        axis = f", axis {self.axis}" if self.axis != len(self.shape) - 1 else ""
        data = f"{' × '.join(map(str, self.shape))} {self.dtype}{' tensor' * self.on_tensors}"
        return f"{module}{self.function}{k}{axis}, {data}, {self.pattern}"


def _one_of(rng: np.random.Generator, weights: dict[Any, int]) -> Any:
    return list(weights)[rng.choice(len(weights), p=np.divide(list(weights.values()), sum(weights.values())))]


def _between(rng: np.random.Generator, least: float, most: float) -> int:
    """Evenly on a logarithmic scale."""
    return round(math.exp(rng.uniform(math.log(least), math.log(max(most, least)))))


def draw(seed: int, number: int, least: int, most: int) -> Call:
    rng = np.random.default_rng([seed, number])
    interface = _one_of(rng, {"arrays": 3, "tensors": 1, "numpy": 4, "torch": 2})
    function = str(rng.choice(FUNCTIONS[interface]))
    size, layout = _between(rng, least, most), _one_of(rng, {"one row": 9, "rows": 8, "columns": 2, "middle": 1})
    n = size if layout == "one row" else _between(rng, 3, size / 2)
    rows = max(size // n, 1)
    side = math.isqrt(rows)
    layouts = {"one row": ((n,), 0), "rows": ((rows, n), 1), "columns": ((n, rows), 0), "middle": ((side, n, side), 1)}
    shape, axis = layouts[layout]
    if function == "msort":
        shape, axis = (n,) if rows == 1 else (n, rows), 0

    types = dict(_TYPES) if interface != "numpy" else {name: w for name, w in _TYPES.items() if name != "bfloat16"}
    if function.startswith("nan"):
        types = {name: weight for name, weight in types.items() if "float" in name}
    if "ile" in function:
        types.pop("bfloat16", None)
        if interface in ("tensors", "torch"):
            types = {name: types[name] for name in ("float32", "float64")}
    k = 0
    if function == "topk":
        k = _one_of(rng, {1: 2, _between(rng, 2, min(n, 64)): 5, _between(rng, 2, n): 3})
    elif function in ("kthvalue", "partition", "argpartition"):
        k = int(rng.integers(1, n + 1)) if rng.random() < 0.6 else _between(rng, 1, n)
    elif "ile" in function:  # Never more results than elements.
        k = min(_one_of(rng, {1: 4, int(rng.integers(2, 8)): 4, _between(rng, 10, 500): 2}), n)
    return Call(interface, function, shape, axis, _one_of(rng, types), _one_of(rng, _PATTERNS), k, rng.random() < 0.75)


def make_input(call: Call, rng: np.random.Generator) -> Any:
    dtype = np.dtype(ml_dtypes.bfloat16 if call.dtype == "bfloat16" else call.dtype)
    real, shape = np.float64 if dtype.itemsize == 8 else np.float32, call.shape
    if call.pattern == "few values":
        x = rng.integers(0, 12, shape, np.int8).astype(real) / 4
    elif "sorted" in call.pattern or call.pattern == "reversed":
        x = rng.random(shape, real).cumsum(call.axis) * ((-4 if call.pattern == "reversed" else 4) / call.n)
        if call.pattern == "nearly sorted":
            x.flat[rng.integers(0, x.size, x.size // 100 + 1)] = 2 * rng.random(x.size // 100 + 1)
    else:
        x = rng.random(shape, real) * 8 - 4 if call.pattern == "uniform" else rng.standard_normal(shape, real)
        x = np.exp(x) / 8 if call.pattern == "lognormal" else x
    if dtype.kind in "iu":
        x = (x.clip(-4, 4) + 4 * (dtype.kind == "u")) * (np.iinfo(dtype).max / 8.5)
    x = x.astype(dtype, copy=False)
    if call.function.startswith("nan"):
        np.moveaxis(gaps := rng.random(shape, np.float32) < 0.1, call.axis, 0)[0] = False
        x[gaps] = np.nan
    if not call.on_tensors:
        return x
    return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16) if call.dtype == "bfloat16" else torch.from_numpy(x)


def ours(call: Call) -> Callable[[Any], Any]:
    function = getattr({"numpy": ptokit.numpy, "torch": ptokit.torch}.get(call.interface, ptokit), call.function)
    k, axis, largest = call.k, call.axis, call.largest
    if call.function == "topk":
        return lambda x: function(x, k, axis, largest=largest)
    if "ile" in call.function:
        q = np.multiply(call.q, 100).tolist() if "percent" in call.function else call.q
        q = torch.tensor(q, dtype=getattr(torch, call.dtype)) if call.interface == "torch" and k > 1 else q
        return lambda x: function(x, q, axis)
    if k:
        k -= "partition" in call.function
        return lambda x: function(x, k, axis)
    return function if call.function == "msort" else lambda x: function(x, axis)
