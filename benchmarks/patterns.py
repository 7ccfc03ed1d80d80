"""Rows that are not random: their cost beside a random row's, and beside the fastest peer's on the same rows."""

import functools

import peers
from timing import seconds, table
from workloads import CASES, check, make_input, ours

PATTERNS = ("sorted", "reversed", "constant", "two-valued", "clustered", "periodic")
BUDGET = 0.05


def main() -> None:
    print("Time as a multiple of a random row's, then speed as a multiple of the fastest peer's.\n")
    print(table(["Call", *PATTERNS], []))
    quarter = CASES[8]._replace(shape=(2**23,), k=2**23 // 10)
    for case in (*(CASES[number - 1] for number in (1, 2, 4, 6, 7)), quarter, CASES[9], CASES[10], CASES[15]):
        usual, cells = seconds(functools.partial(ours, case, make_input(case, 0)), BUDGET), []
        without = "torch" if case.call == "kthvalue" else ""  # Too slow on some of these rows to wait for.
        for pattern in PATTERNS:
            patterned = case._replace(data=pattern)
            x = make_input(patterned, 0)
            check(case, x, ours(case, x))
            own = seconds(functools.partial(ours, case, x), BUDGET)
            cells.append(f"{own / usual:.1f}, {min(peers.race(patterned, x, 0, BUDGET, without).values()) / own:.1f}")
        print(f"| {case.describe().rpartition(',')[0]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
