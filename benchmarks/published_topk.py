"""Top-k of one float32 row on one A5 core, beside the vector-busy cycles that pto-isa publishes for its own kernels.

    python benchmarks/published_topk.py

The published figures are from kernels/manual/a5/topk/README.md of hw-native-sys/pto-isa at 45435c06. They come from the
vendor's cycle simulator, and ptokit's from its timing model. Both sides sort their results and give int32 indices.
"""

import statistics

from ptokit import ir
from ptokit.dtypes import F32, I32
from ptokit.ops.profiling import profile_plan
from ptokit.ops.workloads import random_job
from ptokit.selection.planner import choose
from ptokit.selection.plans import Best, Problem

PUBLISHED = {
    (128, 3): 124,
    (256, 8): 352,
    (512, 12): 921,
    (896, 16): 2035,
    (4096, 512): 8668,
    (16384, 256): 12353,
    (16384, 2048): 19408,
}
SEEDS = 5
MANY_ROWS, LONGEST_TILED = 64, 1024


def measure(rows: int, n: int, k: int, seeds: int) -> tuple[str, float, float]:
    """The planner's route, and a row's mean vector-busy and total cycles on normal random numbers."""
    problem = Problem(Best(k, descending=True), 1, rows, n, F32, 1, "a5")
    plan, jobs = choose(problem).plan, (random_job(problem, seed) for seed in range(seeds))
    profiles = [profile_plan(plan, job._replace(indices=job.indices.astype(I32)), "a5", checks=False) for job in jobs]
    busy = statistics.fmean(profile.busy[ir.Pipe.V] * profile.cycles for profile in profiles)
    return type(plan).__name__, busy / rows, statistics.fmean(profile.cycles for profile in profiles) / rows


def main() -> None:
    print(f"| n, k | Published | Route | Vector-busy | Ratio | Total | Vector-busy for each of {MANY_ROWS} rows |")
    print("|---|---:|---|---:|---:|---:|---:|")
    ratios = []
    for (n, k), published in PUBLISHED.items():
        route, busy, total = measure(1, n, k, SEEDS)
        batched = f"{measure(MANY_ROWS, n, k, 1)[1]:,.0f}" if n <= LONGEST_TILED else ""
        ratios.append(busy / published)
        print(f"| {n}, {k} | {published:,} | `{route}` | {busy:,.0f} | {ratios[-1]:.2f} | {total:,.0f} | {batched} |")
    print(f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
