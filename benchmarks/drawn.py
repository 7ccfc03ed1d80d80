"""Race calls that are drawn from a seed against the best way to get each answer, and print the worst first."""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import best_ways
import faiss
import numpy as np
import torch
from drawn_calls import Array, Call, draw, make_input, ours
from timing import seconds, table

import ptokit

LEAST_PEER_TIME = 3e-6
_IN_TURN = 1 << 15  # Elements of the different inputs that a small call gets, so that no branch learns its answer.
_TRIAL = 1 << 18  # Peers first race on so many elements of a larger input, and only the close ones go on.


class Result(NamedTuple):
    number: int
    call: Call
    peer: str
    peer_time: float
    time: float

    @property
    def ratio(self) -> float:
        return max(self.peer_time, LEAST_PEER_TIME) / self.time


def _time(way: Callable[[Any], Any], inputs: list[Any], budget: float) -> float:
    def each() -> None:
        for x in inputs:
            way(x)

    return seconds(each, budget) / len(inputs)


def _on_threads(threads: int) -> None:
    torch.set_num_threads(threads)
    faiss.omp_set_num_threads(threads)


def _contenders(call: Call, rng: np.random.Generator) -> list[tuple[str, int]]:
    """The peers, with their threads, that come within twice the time of the best in a trial."""
    excess = math.prod(call.shape) / _TRIAL
    shape = list(call.shape)
    for at in sorted(range(len(shape)), key=lambda at: at == call.axis):  # Fewer rows first, then shorter ones.
        shape[at] = min(max(int(shape[at] / excess), 4), shape[at])
        excess *= shape[at] / call.shape[at]
    n = shape[call.axis]
    k = call.k if "ile" in call.function or call.k <= min(n, 64) else max(call.k * n // call.n, 1)
    trial = call._replace(shape=tuple(shape), k=k)
    inputs, times = [make_input(trial, rng) for _ in range(3)], {}
    for name, way in best_ways.ways(trial).items():
        for threads in {1, ptokit.get_num_threads()} if name.startswith(("torch", "faiss")) else {1}:
            _on_threads(threads)
            for x in inputs:
                start = time.perf_counter()
                way(x)
                times[name, threads] = min(time.perf_counter() - start, times.get((name, threads), math.inf))
    return [peer for peer, taken in times.items() if taken <= 2 * min(times.values())]


def _numbers(result: Any) -> Array:
    result = result[0] if isinstance(result, tuple) else result
    if isinstance(result, torch.Tensor):
        result = (result.float() if result.dtype == torch.bfloat16 else result).numpy()
    numbers = np.asarray(result)
    return numbers.astype(np.float32) if numbers.dtype.kind == "V" else numbers


def check(call: Call, x: Any, ours: Any, theirs: Any) -> None:
    """The values are the peer's, and the indices are theirs. The tests see to the order of ties."""
    numbers, axis = _numbers(x), call.axis

    def values(result: Any) -> Array:
        found = _numbers(result)
        found = np.take_along_axis(numbers, found, axis) if call.function.startswith("arg") else found
        return found.take(call.k - 1, axis) if "partition" in call.function else found

    got, wanted = values(ours).ravel(), values(theirs).ravel()
    if best_ways.averages(call):
        rounding = 8 * np.finfo(np.float16 if call.dtype == "float16" else np.float32).eps
        tolerance = float(np.nanmax(np.abs(wanted))) * rounding + 1e-3 * (call.dtype == "float32")
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), 0, tolerance, err_msg=call.describe())
    else:
        assert np.array_equal(got, wanted), call.describe()
    if isinstance(ours, tuple):
        indices = _numbers(ours[1]).reshape(*call.shape[:axis], -1, *call.shape[axis + 1 :])
        assert np.array_equal(np.take_along_axis(numbers, indices, axis).ravel(), got), call.describe()


def measure(number: int, call: Call, budget: float) -> Result:
    rng, ways, own = np.random.default_rng(number), best_ways.ways(call), ours(call)
    inputs = [make_input(call, rng) for _ in range(min(_IN_TURN // math.prod(call.shape) + 1, 64))]
    times = {}
    for name, threads in _contenders(call, rng):
        if name in ways:
            _on_threads(threads)
            times[name] = min(_time(ways[name], inputs, budget), times.get(name, math.inf))
    fastest = min(times, key=times.__getitem__)
    check(call, inputs[0], own(inputs[0]), ways[fastest](inputs[0]))
    _on_threads(1)
    return Result(number, call, fastest, times[fastest], _time(own, inputs, budget))


def summary(label: str, results: list[Result]) -> list[object]:
    ratios = [result.ratio for result in results]
    return [
        label,
        len(ratios),
        f"{statistics.geometric_mean(ratios):.1f}",
        f"{min(ratios):.2f}",
        sum(r < 1 for r in ratios),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="only these of the draws")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--least", type=float, default=10, help="elements")
    parser.add_argument("--most", type=float, default=1e8, help="elements")
    parser.add_argument("--only", default="", help="only the calls whose description has this text")
    parser.add_argument("--show", type=int, default=15, help="how many of the worst to print")
    parser.add_argument("--budget", type=float, default=0.02, help="seconds for each timing")
    options = parser.parse_args()

    calls = {n: draw(options.seed, n, options.least, options.most) for n in options.numbers or range(options.calls)}
    results = [measure(n, call, options.budget) for n, call in calls.items() if options.only in call.describe()]
    worst = [
        [r.number, r.call.describe(), r.peer, f"{r.peer_time * 1e6:,.1f}", f"{r.time * 1e6:,.1f}", f"{r.ratio:.2f}"]
        for r in sorted(results, key=lambda result: result.ratio)[: options.show]
    ]
    print(table(["#", "Call", "Best peer", "Its µs", "ptokit's µs", "Ratio"], worst), end="\n\n")
    groups = {"All": results}
    for label, low, high in (("Under 1,000", 0, 1e3), ("1,000 to 100,000", 1e3, 1e5), ("From 100,000", 1e5, 1e9)):
        groups[f"{label} elements"] = [r for r in results if low <= math.prod(r.call.shape) < high]
    for word in ("topk", "kthvalue", "median", "ile", "sort", "partition"):
        groups["quantile" if word == "ile" else word] = [r for r in results if word in r.call.function]
    rows = [summary(label, members) for label, members in groups.items() if members]
    print(table(["Calls", "Number", "Geometric mean", "Least", "Slower than the peer"], rows))


if __name__ == "__main__":
    main()
