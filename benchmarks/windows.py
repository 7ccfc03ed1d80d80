"""Race median filters against SciPy, and rolling quantiles against pandas, polars and bottleneck."""

import argparse
import functools
import tracemalloc
from collections.abc import Callable

import bottleneck
import numpy as np
import pandas as pd
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from timing import seconds, table

import ptokit
import ptokit.numpy as pnp

FILTERS = [(side, side) for side in (3, 5, 9, 15)] + [(5, 5, 1), (3, 3, 3)]
DTYPES = ["uint8", "uint16", "float32", "float64"]
WINDOWS = [5, 30, 100, 1000, 10_000, 100_000]


def median_filter(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """With SciPy's edges and result type, both of which are timed."""
    padded = np.pad(image, [(side // 2, side // 2) for side in size], "symmetric")
    return ptokit.quantile(sliding_window_view(padded, size), 0.5, tuple(range(-len(size), 0)), method="lower")


def peak_bytes(call: Callable[[], np.ndarray]) -> int:
    """Beyond the result."""
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - result.nbytes


def filters(rng: np.random.Generator, budget: float) -> None:
    rows = []
    for size in FILTERS:
        side = int(rng.integers(1100, 1400) / size[0] ** 0.7)
        shape = (side, side + 57) if len(size) == 2 else (side, side // 2, 3) if size[2] == 1 else (side // 9,) * 3
        cells, extra = [], 0
        for dtype in DTYPES:
            image = (rng.random(shape) * (255 if dtype == "uint8" else 60_000)).astype(dtype)
            ours, peer = (
                functools.partial(function, image, size) for function in (median_filter, ndimage.median_filter)
            )
            assert np.array_equal(ours(), peer())
            own = seconds(ours, budget)
            cells.append(f"{1e9 * own / image.size:.3g} (**{seconds(peer, budget) / own:.0f}**)")
            extra = max(extra, peak_bytes(ours))
        rows.append([" × ".join(map(str, size)), " × ".join(map(str, shape)), *cells, f"{extra / 2**20:.1f}"])
    print("Median filters: nanoseconds per pixel, and times SciPy's speed.\n")
    print(table(["Window", "Image", *DTYPES, "Extra MiB, with the padded image"], rows))


def rolling(rng: np.random.Generator, budget: float) -> None:
    x, rows = rng.standard_normal(int(rng.integers(400_000, 500_000))), []
    for window in WINDOWS:
        view = sliding_window_view(x, window)
        races = {
            "median": {
                "ptokit": functools.partial(pnp.median, view, -1),
                "bottleneck": functools.partial(bottleneck.move_median, x, window),
                "polars": functools.partial(pl.Series(x).rolling_median, window),
                "pandas": pd.Series(x).rolling(window).median,
            },
            "0.9": {
                "ptokit": functools.partial(ptokit.quantile, view, 0.9),
                "polars": functools.partial(pl.Series(x).rolling_quantile, 0.9, "linear", window),
                "pandas": functools.partial(pd.Series(x).rolling(window).quantile, 0.9),
            },
        }
        for name, calls in races.items():
            assert np.allclose(calls["ptokit"](), np.asarray(calls["polars"]())[window - 1 :], rtol=1e-12, atol=1e-12)
            times = {
                who: 1e9 * seconds(call, budget if who == "ptokit" else 0.01) / x.size for who, call in calls.items()
            }
            own = times.pop("ptokit")
            peers = [f"{times[who]:.0f}" if who in times else "" for who in ("bottleneck", "polars", "pandas")]
            rows.append([f"{window:,}", name, *peers, f"{own:.3g}", f"**{min(times.values()) / own:.1f}**"])
    print(f"\nRolling quantiles of {x.size:,} float64: nanoseconds per element.\n")
    print(table(["Window", "Quantile", "bottleneck", "polars", "pandas", "ptokit", "Times the fastest"], rows))


def main() -> None:
    parts = {"filters": filters, "rolling": rolling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=0.08, help="seconds for each timing")
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        parts[name](np.random.default_rng(options.seed), options.budget)


if __name__ == "__main__":
    main()
