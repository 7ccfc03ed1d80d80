"""Columns with nulls, in chunks or of durations, against a plain one and against polars, DuckDB and pandas."""

import argparse
import functools
from collections.abc import Callable

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from timing import seconds, table

import ptokit

K, Q = 100, [0.5, 0.9, 0.99]
OURS = {
    "median": ptokit.median,
    "quantiles": lambda x: ptokit.quantile(x, Q),
    "topk": lambda x: ptokit.topk(x, K),
    "kthvalue": lambda x: ptokit.kthvalue(x, len(x) // 4),
    "sort": ptokit.sort,
}


def in_chunks(x: np.ndarray, nulls: np.ndarray) -> pl.Series:
    """Each has memory of its own, and the size of one of DuckDB's row groups."""
    parts = [slice(at, at + 122_880) for at in range(0, x.size, 122_880)]
    return pl.from_arrow(pa.chunked_array([pa.array(x[at].copy(), mask=nulls[at]) for at in parts]), rechunk=False)


def columns_of(n: int, seed: int) -> dict[str, tuple[object, object, object]]:
    """Each kind of column, one like it of plain numbers, and a NumPy array of those."""
    random = np.random.default_rng(seed)
    x, nulls = random.lognormal(15, 2, n), random.random(n) < 0.1
    ticks = x.astype(np.int64)
    return {
        "Arrow, a tenth null": (pa.array(x, mask=nulls), pa.array(x), x),
        "polars, the same in chunks": (in_chunks(x, nulls), in_chunks(x, nulls & False), x),
        "pandas, a tenth null": (pd.Series(pd.arrays.FloatingArray(x, nulls)), pd.Series(x), x),
        "pandas, durations": (pd.Series(ticks.view("m8[ns]")), pd.Series(ticks), ticks),
    }


def peers_of(column: object) -> dict[str, dict[str, Callable[[], object]]]:
    """Each library's call for each operator, on the same elements in its own kind of column."""
    polars = pl.Series("x", column)
    pandas = column if isinstance(column, pd.Series) else polars.to_pandas()
    database, quarter = duckdb.connect(), len(polars) // 4 / polars.count()
    database.from_arrow(pa.table({"x": polars.to_arrow()})).create("t")
    calls = {
        "median": (polars.median, pandas.median, "select median(x) from t"),
        "quantiles": (
            lambda: polars.quantile(Q, "linear"),
            lambda: pandas.quantile(Q),
            f"select quantile_disc(x, {Q}) from t",
        ),
        "topk": (lambda: polars.top_k(K), lambda: pandas.nlargest(K), f"select x from t order by x desc limit {K}"),
        "kthvalue": (
            lambda: polars.quantile(quarter, "lower"),
            lambda: pandas.quantile(quarter, "lower"),
            f"select quantile_disc(x, {quarter}) from t",
        ),
        "sort": (
            lambda: polars.arg_sort(nulls_last=True),
            lambda: pandas.sort_values(kind="stable"),
            "select x, rowid from t order by x",
        ),
    }
    return {
        name: {"polars": first, "pandas": second, "DuckDB": lambda sql=sql: database.sql(sql).to_arrow_table()}
        for name, (first, second, sql) in calls.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[4_700_000])
    parser.add_argument("--operators", nargs="+", choices=OURS, default=list(OURS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=0.08, help="seconds for each timing")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    headings, rows = ["Elements", "Column", "Call", "ptokit, ms", "Over a plain column", "Over an array"], []
    for n in arguments.sizes:
        for kind, (column, *plain) in columns_of(n, arguments.seed).items():
            peers = None if arguments.no_peers else peers_of(column)
            for name in arguments.operators:
                ours, *bases = (seconds(functools.partial(OURS[name], x), arguments.budget) for x in (column, *plain))
                rows.append([f"{n:,}", kind, name, f"{1e3 * ours:.2f}", *(f"{ours / base:.2f}" for base in bases)])
                if peers:
                    best, peer = min((seconds(call, arguments.budget), peer) for peer, call in peers[name].items())
                    rows[-1] += [f"{1e3 * best:.1f} ({peer})", f"{best / ours:.1f}"]
    print(table(headings if arguments.no_peers else [*headings, "Fastest peer, ms", "Speed-up"], rows))


if __name__ == "__main__":
    main()
