"""The benchmark's cases: what is called, on what data, and how the answer is checked."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import ptokit

Array = np.ndarray[Any, Any]
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class Case(NamedTuple):
    use: str
    call: str  # topk, smallest, kthvalue, sort, median, nanmedian or quantile; the last three are NumPy's.
    shape: tuple[int, ...]
    dtype: str
    data: str
    k: int = 0
    axis: int | None = -1

    def describe(self) -> str:
        call = f"{self.call} {self.k}" if self.k else self.call if self.axis in (-1, None) else f"{self.call}, axis 0"
        return f"{call}, {' × '.join(map(str, self.shape))} {self.dtype}, {self.data}"


CASES = (
    Case("Top-k of 16-bit scores", "topk", (1, 131072), "uint16", "uniform", 2048),
    Case("LLM sampling", "topk", (8, 128256), "float32", "normal", 50),
    Case("LLM sampling, batched", "topk", (64, 151936), "bfloat16", "normal", 256),
    Case("Sparse-attention indexer", "topk", (64, 65536), "float32", "normal", 2048),
    Case("The same, clustered", "topk", (16, 262144), "float32", "clustered", 2048),
    Case("Expert routing", "topk", (4096, 256), "float32", "normal", 8),
    Case("Nearest neighbours", "smallest", (16, 1000000), "float32", "uniform", 100),
    Case("Nearly a sort", "topk", (4800, 1024), "float32", "normal", 1000),
    Case("Pruning threshold", "kthvalue", (2**25,), "float32", "normal", 2**25 // 10),
    Case("Row medians", "kthvalue", (1024, 4096), "float32", "normal", 2048),
    Case("Wide keys", "kthvalue", (2**22,), "int64", "uniform", 2**21),
    Case("Image stack", "median", (11, 4000000), "float32", "uniform", axis=0),
    Case("Gappy time series", "nanmedian", (90, 262144), "float32", "gappy", axis=0),
    Case("Sensor samples", "median", (2**24,), "int16", "normal", axis=None),
    Case("Five quantiles", "quantile", (2**24,), "float64", "normal", axis=None),
    Case("Sort with indices", "sort", (256, 4096), "float32", "normal"),
)

_OTHER_TYPE = {"uint16": "int32", "float32": "float64", "bfloat16": "float16", "int64": "uint32", "int16": "uint8"}


def variant(case: Case, kind: str) -> Case:
    """A case with a neighbouring shape, another dtype or skewed data."""
    if kind == "shapes":
        shape = tuple(
            side * 9 // 7 + 1 if at == len(case.shape) - 1 else side * 3 // 4 + 1 for at, side in enumerate(case.shape)
        )
        return case._replace(shape=shape, k=case.k and case.k * 8 // 7 + 1)
    if kind == "dtypes":
        return case._replace(dtype=_OTHER_TYPE.get(case.dtype, "float32"))
    return case._replace(data="lognormal") if kind == "skewed" and case.data != "gappy" else case


def make_input(case: Case, seed: int) -> Array:
    rng, shape = np.random.default_rng(seed), case.shape
    dtype = np.dtype(ml_dtypes.bfloat16 if case.dtype == "bfloat16" else case.dtype)
    whole = dtype.kind in "iu"
    if case.data == "clustered":
        low_bits = rng.integers(0, 1024, shape, dtype=f"u{dtype.itemsize}")
        return (np.array(2.5, dtype).view(low_bits.dtype) >> 10 << 10 | low_bits).view(dtype)
    if case.data == "uniform" and whole:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    real = np.float64 if dtype.itemsize == 8 else np.float32
    x = rng.random(shape, real) if case.data == "uniform" else rng.standard_normal(shape, real)
    if case.data == "lognormal":
        x = np.exp(2 * x)
    if whole:
        info = np.iinfo(dtype)
        x = (x * min(info.max / 32, 1e6) + (info.max // 2 if case.data != "lognormal" and not info.min else 0)).clip(
            info.min, min(info.max, 2**30)
        )
    return _arranged(rng, x.astype(dtype), case.data)


def _arranged(rng: np.random.Generator, x: Array, data: str) -> Array:
    if data == "gappy":
        x[rng.random(x.shape, np.float32) < 0.2] = np.nan
    elif data in ("sorted", "reversed"):
        x = np.sort(x)[..., :: 1 if data == "sorted" else -1]
    elif data in ("constant", "two-valued"):
        x = x.ravel()[: 1 if data == "constant" else 2][rng.integers(0, 1 + (data != "constant"), x.shape, np.int8)]
    elif data == "periodic":
        x = x[..., np.arange(x.shape[-1]) % min(1024, max(x.shape[-1] // 4, 2))]
    return np.ascontiguousarray(x)


def ours(case: Case, x: Array) -> Any:
    if case.call in ("topk", "smallest"):
        return ptokit.topk(x, case.k, largest=case.call == "topk")
    if case.call == "kthvalue":
        return ptokit.kthvalue(x, case.k)
    if case.call == "sort":
        return ptokit.sort(x)
    if case.call == "quantile":
        return ptokit.numpy.quantile(x, QUANTILES)
    return getattr(ptokit.numpy, case.call)(x, axis=case.axis)


def check(case: Case, x: Array, result: Any) -> None:
    """Against a stable sort, or against NumPy for NumPy's functions."""
    if case.call == "quantile":
        np.testing.assert_allclose(result, np.quantile(x.astype(np.float64), QUANTILES), rtol=1e-6)
        return
    if case.call in ("median", "nanmedian"):
        np.testing.assert_array_equal(result, getattr(np, case.call)(x, axis=case.axis))
        return
    keys = x if x.dtype.kind in "iuf" else x.astype(np.float32)
    if case.call == "kthvalue":
        value, index = np.asarray(result.values)[..., None], np.asarray(result.indices)[..., None]
        rank = (keys < value).sum(-1) + ((keys == value) & (np.arange(x.shape[-1]) < index)).sum(-1)
        assert (rank == case.k - 1).all() and (np.take_along_axis(x, index, -1) == value).all()
        return
    if case.call == "topk":
        keys = ~keys if keys.dtype.kind in "iu" else -keys
    order = np.argsort(keys, kind="stable")[..., : case.k or None]
    assert (
        np.array_equal(result.indices, order) and result.values.tobytes() == np.take_along_axis(x, order, -1).tobytes()
    )
