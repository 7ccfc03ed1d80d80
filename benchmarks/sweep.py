"""Time topk and kthvalue for n from 8 to 2^26 and k from 1 to n, to show the seams between routes."""

import argparse
import functools
import json
from pathlib import Path

import numpy as np
from timing import seconds, table

import ptokit

LEAST_ELEMENTS = 1 << 22  # Short rows come in batches of this size, so that the call's own cost does not show.
K_OF_N = {
    "k = 1": lambda n: 1,
    "k = √n": lambda n: round(n**0.5),
    "k = n/64": lambda n: max(n // 64, 1),
    "k = n/4": lambda n: n // 4,
    "k = n": lambda n: n,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write the figures here, for plot.py")
    options, data = parser.parse_args(), np.random.default_rng(0).standard_normal(1 << 26, np.float32)
    print("Nanoseconds per element of normal float32.\n")
    print(table(["n", *K_OF_N, "kthvalue n/2"], []))
    results = {}
    for n in (1 << power for power in range(3, 27)):
        x = data[: max(n, LEAST_ELEMENTS)].reshape(-1, n)
        calls = {name: functools.partial(ptokit.topk, x, k(n)) for name, k in K_OF_N.items()}
        calls["kthvalue n/2"] = functools.partial(ptokit.kthvalue, x, n // 2)
        results[n] = {name: 1e9 * seconds(call, 0.3) / x.size for name, call in calls.items()}
        print(f"| {n} | {' | '.join(f'{time:.2f}' for time in results[n].values())} |", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
