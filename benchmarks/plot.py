"""Draw the figures that selection.py and sweep.py wrote."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("cases", "sweep", "picture"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    cases, sweep = json.loads(options.cases.read_text()), json.loads(options.sweep.read_text())
    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5), layout="constrained")

    for offset, label, peer, own in ((-0.2, "all threads", "peer", "all"), (0.2, "one thread each", "peer_one", "one")):
        ratios = [case[peer] / case[own] for case in cases.values()]
        left.barh([at + offset for at in range(len(cases))], ratios, 0.4, label=label)
    left.set_yticks(range(len(cases)), [f"{number}. {case['use']}" for number, case in cases.items()])
    left.axvline(1, color="black", linewidth=1)
    left.set(title="Speed as a multiple of the fastest peer's", ylim=(len(cases) - 0.4, -0.6), xscale="log")
    left.xaxis.set_major_formatter("{x:g}")

    for name in next(iter(sweep.values())):
        right.plot(list(map(int, sweep)), [times[name] for times in sweep.values()], ".-", label=name)
    right.set_xscale("log", base=2)
    right.set(title="topk and kthvalue of float32", xlabel="row length n", ylabel="ns per element", yscale="log")
    for axes in (left, right):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3)
    figure.savefig(options.picture, dpi=80)


if __name__ == "__main__":
    main()
