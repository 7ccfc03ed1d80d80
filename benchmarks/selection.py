"""Race the selection operators against the fastest peer on sixteen cases. Each answer is checked first."""

import argparse
import functools
import json
import statistics
import time
from pathlib import Path

import peers
from timing import seconds, table
from workloads import CASES, Case, check, make_input, ours, variant

import ptokit


def measure(case: Case, seed: int, budget: float) -> dict[str, object]:
    x, threads = make_input(case, seed), ptokit.get_num_threads()
    call = functools.partial(ours, case, x)
    start = time.perf_counter()
    result = call()
    first = time.perf_counter() - start
    check(case, x, result)
    times = peers.race(case, x, seed, budget)
    fastest = min(times, key=times.__getitem__)
    timed = {"all": seconds(call, budget), "peer": times[fastest]}
    ptokit.set_num_threads(1)
    timed |= {"one": seconds(call, budget), "peer_one": min(t for (_, count), t in times.items() if count == 1)}
    ptokit.set_num_threads(threads)
    timed["read"] = seconds(x.view(f"i{min(x.itemsize, 4)}").max, budget)
    return {name: 1e9 * value / x.size for name, value in timed.items()} | {"name": fastest[0], "first": first}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=int, default=range(1, len(CASES) + 1))
    parser.add_argument("--variant", choices=("shapes", "dtypes", "skewed"), help="change every case in this way")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=0.3, help="seconds for each timing")
    parser.add_argument("--json", type=Path, help="also write the figures here, for plot.py")
    options = parser.parse_args()

    print(f"Nanoseconds per input element, on {ptokit.get_num_threads()} threads and on one.\n")
    print(table(["#", "Call", "Fastest peer", "ptokit", "Ratio", "One thread", "Ratio", "Read", "First call, s"], []))
    results = {}
    for number in options.cases:
        case = variant(CASES[number - 1], options.variant)
        r = results[number] = measure(case, options.seed, options.budget) | {"use": case.use}
        together = f"{r['name']} {r['peer']:.3g} | {r['all']:.3g} | **{r['peer'] / r['all']:.1f}**"
        alone = f"{r['one']:.3g} | {r['peer_one'] / r['one']:.1f} | {r['read']:.2g} | {r['first']:.2f}"
        print(f"| {number} | {case.describe()} | {together} | {alone} |", flush=True)
    for label, peer, own in (("All threads", "peer", "all"), ("One thread each", "peer_one", "one")):
        ratios = [r[peer] / r[own] for r in results.values()]
        print(f"\n{label}: geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}.", end="")
    print()
    if options.json:
        options.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
