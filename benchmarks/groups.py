"""Medians and top-k by group, beside the fastest of polars, DuckDB and pandas.

The peers get their own tables ready-made, and return groups in any order, without indices. ptokit's median is the
interpolated one that they compute. Each answer is checked against polars' before it is timed.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from timing import seconds, table

import ptokit

SKEWS = ("even", "zipf", "giant", "sorted", "shifted")
Call = Callable[[], object]


def make_input(n: int, groups: int, skew: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x, labels = rng.standard_normal(n), rng.integers(0, groups, n)
    if skew == "zipf":  # The commonest labels come first, as pandas.factorize tends to give them.
        labels = (groups ** rng.random(n)).astype(np.int64) - 1
    elif skew == "giant":
        labels[rng.random(n) < 0.5] = groups // 3
    elif skew == "sorted":
        labels.sort()
    elif skew == "shifted":  # Each group has a scale of its own, and a long tail.
        x = np.exp(x) * rng.lognormal(0, 3, groups)[labels]
    return x, labels


def contestants(x: np.ndarray, labels: np.ndarray, k: int | None) -> tuple[Call, dict[str, Call]]:
    """For the median, or with k for the top k."""
    frame, series = pl.DataFrame({"label": labels, "x": x}), pd.Series(x)
    database = duckdb.connect()
    database.register("rows", frame.to_arrow())
    query = f"SELECT label, {'median(x)' if k is None else f'max(x, {k})'} FROM rows GROUP BY label"
    column = pl.col("x").median() if k is None else pl.col("x").top_k(k)
    peers: dict[str, Call] = {
        "polars": lambda: frame.group_by("label").agg(column),
        "DuckDB": lambda: database.sql(query).to_arrow_table(),
    }
    if k is None:
        peers["pandas"] = lambda: series.groupby(labels, sort=False).median()
        return functools.partial(ptokit.quantile, x, 0.5, groups=labels), peers
    if x.size <= 100_000:  # It has to sort everything, which is far behind the others on more.
        peers["pandas"] = lambda: series.sort_values(ascending=False).groupby(pd.Series(labels), sort=False).head(k)
    return functools.partial(ptokit.topk, x, k, groups=labels), peers


def check(ours: object, theirs: pl.DataFrame) -> None:
    labels, answers = theirs["label"].to_numpy(), theirs["x"]
    if isinstance(ours, ptokit.Selection):
        found = ours.values[labels][ours.indices[labels] >= 0]
        np.testing.assert_array_equal(found, answers.list.sort(descending=True).explode().to_numpy())
    else:
        np.testing.assert_allclose(ours[labels], answers.to_numpy(), atol=1e-12)


def once(call: Call) -> tuple[float, object]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def race(x: np.ndarray, labels: np.ndarray, k: int | None) -> tuple[float, str, float]:
    """Our time, and the fastest peer with its time. On a large input only a peer that comes close is timed again."""
    ours, peers = contestants(x, labels, k)
    firsts = {name: once(call) for name, call in peers.items()}
    check(ours(), firsts["polars"][1])
    times = {name: taken for name, (taken, _) in firsts.items()}
    for name, first in list(times.items()):
        if first < 0.05:
            times[name] = seconds(peers[name], 0.05)
        elif first < 1.3 * min(times.values()):
            times[name] = min(first, once(peers[name])[0])
    best = min(times, key=times.__getitem__)
    return seconds(ours, 0.1), best, times[best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", type=float, default=[100, 10_000, 1_000_000])
    parser.add_argument("--n", type=float, default=1e7, help="the number of float64 values")
    parser.add_argument("--k", type=int, default=2)
    parser.add_argument("--skew", nargs="+", choices=SKEWS, default=SKEWS[:1])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    n, ratios = int(options.n), []
    print(table(["Call", "Groups", "Labels", "ptokit, ns an element", "Fastest peer", "Ratio"], []))
    for skew in options.skew:
        for groups in map(int, options.groups):
            x, labels = make_input(n, groups, skew, options.seed)
            for name, k in (("Median", None), (f"Top {options.k}", options.k)):
                ours, peer, theirs = race(x, labels, k)
                ratios.append(theirs / ours)
                cells = name, f"{groups:,}", skew, f"{ours / n * 1e9:.1f}", f"{peer} {theirs / n * 1e9:.1f}"
                print(f"| {' | '.join(cells)} | {ratios[-1]:.1f} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}.")


if __name__ == "__main__":
    main()
