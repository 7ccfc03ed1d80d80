"""Race this checkout against another, in turns: the sixteen cases, small calls, or first calls with an empty cache.

Each checkout has a process of its own. A ratio above 1 means that this one is faster.
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import seconds, table

SMALL_CALLS = (
    "ptokit.topk(x, 10)",
    "ptokit.sort(x)",
    "ptokit.median(x)",
    "ptokit.kthvalue(x, 7)",
    "ptokit.topk(x.reshape(10, 10), 3, axis=0)",
    "ptokit.numpy.median(x)",
    "ptokit.numpy.quantile(x, 0.3)",
)
_REPEATS = 100  # Of a small call in one timing, which would otherwise be mostly the clock's.


def _enter(checkout: Path, cache: str | None) -> None:
    sys.path.insert(0, str(checkout / "src"))
    if cache:
        os.environ["PTOKIT_CACHE_DIR"] = cache


def _worker(checkout: Path, cache: str | None = None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _enter, (checkout, cache))


@functools.lru_cache(maxsize=1)
def _case(number: int, changed: str | None) -> Callable[[], object]:
    from workloads import CASES, make_input, ours, variant

    case = variant(CASES[number - 1], changed)
    return functools.partial(ours, case, make_input(case, 0))


def _time_case(number: int, changed: str | None, budget: float) -> float:
    return seconds(_case(number, changed), budget)


def _time_small(call: str, budget: float) -> float:
    import numpy as np

    import ptokit

    names = {"ptokit": ptokit, "x": np.random.default_rng(0).standard_normal(100, np.float32)}
    return seconds(eval(f"lambda: [{call} for _ in range({_REPEATS})]", names), budget) / _REPEATS


def _time_first(number: int, changed: str | None) -> float:
    """Processor time, so that it holds on a busy machine. Importing ptokit counts, and making the input does not."""
    import numpy  # noqa: F401

    start = time.process_time()
    import ptokit  # noqa: F401

    importing, call = time.process_time() - start, _case(number, changed)
    start = time.process_time()
    call()
    return importing + time.process_time() - start


def _first_call(checkout: Path, number: int, changed: str | None) -> float:
    with tempfile.TemporaryDirectory() as cache, _worker(checkout, cache) as worker:
        return worker.submit(_time_first, number, changed).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("cases", nargs="*", type=int, default=range(1, 17))
    parser.add_argument("--calls", choices=("cases", "small", "first"), default="cases")
    parser.add_argument("--variant", choices=("shapes", "dtypes", "skewed"), help="change every case in this way")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each checkout, of which the best counts")
    parser.add_argument("--budget", type=float, default=0.05, help="seconds for each turn")
    options = parser.parse_args()
    if not (options.other / "src" / "ptokit").is_dir():
        parser.error(f"{options.other} has no src/ptokit")

    checkouts = (options.other.resolve(), Path(__file__).resolve().parents[1])
    workers, ratios = {checkout: _worker(checkout) for checkout in checkouts}, []

    def turn(checkout: Path, entry: int | str) -> float:
        if options.calls == "first":
            return _first_call(checkout, entry, options.variant)
        timed = (_time_small, entry) if options.calls == "small" else (_time_case, entry, options.variant)
        return workers[checkout].submit(*timed, options.budget).result()

    print(table(["Call", "The other, ms", "This, ms", "Ratio"], []))
    for entry in SMALL_CALLS if options.calls == "small" else options.cases:
        rounds = [[turn(checkout, entry) for checkout in checkouts] for _ in range(options.rounds)]
        other, this = map(min, zip(*rounds, strict=True))
        ratios.append(other / this)
        print(f"| {entry} | {1e3 * other:.4g} | {1e3 * this:.4g} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}.")


if __name__ == "__main__":
    main()
